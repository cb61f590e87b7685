"""Weights' gradients that are added to `.grad` inside their products."""

import pytest

torch = pytest.importorskip("torch")

from kukri.nn import _accumulation, _products  # noqa: E402

from .models import assert_near, tokens, twins  # noqa: E402


@pytest.fixture(autouse=True)
def added(monkeypatch):
    """The gradients that a product has added to."""
    found = []
    monkeypatch.setattr(_accumulation, "SMALLEST", 1)
    monkeypatch.setattr(_products, "nothing_more_for", lambda x: found.append(x) or _accumulation.nothing_more_for(x))
    return found


def models(device, activation=torch.nn.Tanh):
    layers = torch.nn.Linear(32, 32, bias=False), activation(), torch.nn.Linear(32, 32)
    return twins(torch.nn.Sequential(*layers).to(device, torch.bfloat16))


def assert_same_gradients(ours, theirs):
    for mine, stock in zip(ours.parameters(), theirs.parameters(), strict=True):
        assert_near(mine.grad, stock.grad)


@pytest.mark.parametrize("activation", [torch.nn.Tanh, torch.nn.SiLU])
@pytest.mark.parametrize("is_tied", [False, True])
def test_micro_batches_add_up_in_the_same_tensors(device, added, activation, is_tied):
    ours, theirs = models(device, activation)
    calls = []
    for model in (ours, theirs) if is_tied else ():
        model[2].weight = model[0].weight
    ours[0].weight.register_post_accumulate_grad_hook(lambda weight: calls.append(weight.grad.clone()))
    for step, x in enumerate(tokens(device, 3, 9)):
        for model in (ours, theirs):
            (model(x).float().square().sum() + model[0].weight.sum()).backward()
        first = ours[0].weight.grad if step == 0 else first  # noqa: F821
        assert first is ours[0].weight.grad
        assert calls.pop().equal(first)
    assert_same_gradients(ours, theirs)
    assert len(added) == 4


def halve_by_tensor_hook(model, y):
    model[0].weight.register_hook(lambda gradient: gradient / 2)
    y.backward()


def halve_by_node_hook(model, y):
    node = torch.autograd.graph.get_gradient_edge(model[0].weight).node
    node.register_prehook(lambda gradients: (gradients[0] / 2,))
    y.backward()


def ask_for_it(model, y):
    model[0].weight.grad *= 1 + torch.autograd.grad(y, model[0].weight)[0].sign().mean()


def leave_it_out(model, y):
    y.backward(inputs=[model[2].bias])


def halve_at_its_source(model, y):
    node = y.grad_fn
    while "Tanh" not in node.name():
        node = next(each for each, _ in node.next_functions if each and "Accumulate" not in each.name())
    node = node.next_functions[0][0]
    node.register_hook(lambda gradients, _: tuple(each if each is None else each / 2 for each in gradients))
    y.backward()


def watch_it_arrive(model, y):
    node, seen = torch.autograd.graph.get_gradient_edge(model[0].weight).node, []
    node.register_hook(lambda _, gradients: seen.append(gradients[0].any()))
    y.backward()
    assert seen == [True]


def freeze_it(model, y):
    model[0].weight.requires_grad_(False)
    y.backward()


BY_HOOKS = [halve_by_tensor_hook, halve_by_node_hook, halve_at_its_source, watch_it_arrive]


@pytest.mark.parametrize("finish", [*BY_HOOKS, ask_for_it, leave_it_out, freeze_it])
def test_a_gradient_that_is_not_simply_added_is_made_by_itself(device, added, finish):
    ours, theirs = models(device)
    x = tokens(device, 9)
    for model in (ours, theirs):
        model(x).sum().backward()
        finish(model, model(x).sum())
    assert_same_gradients(ours, theirs)
    assert not any(each is ours[0].weight.grad for each in added)


def test_under_ddp(device, added, tmp_path):
    torch.distributed.init_process_group("gloo", f"file://{tmp_path}/store", rank=0, world_size=1)
    try:
        ours, theirs = models(device)
        batches = tokens(device, 4, 9)
        wrapped = torch.nn.parallel.DistributedDataParallel(ours, gradient_as_bucket_view=True)
        for first, second in batches.chunk(2):
            with wrapped.no_sync():
                wrapped(first).sum().backward()
            wrapped(second).sum().backward()
    finally:
        torch.distributed.destroy_process_group()
    theirs(batches).sum().backward()
    assert_same_gradients(ours, theirs)
    assert len(added) == 6
