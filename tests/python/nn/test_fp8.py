"""precision="fp8" against the same recipe in PyTorch's operators."""

import copy
import gc

import pytest

import kukri
from frameworks import refused

torch = pytest.importorskip("torch")

from torch.utils.checkpoint import checkpoint  # noqa: E402

from kukri.nn import _accumulation, _warm_up  # noqa: E402
from kukri.nn._fp8 import weights  # noqa: E402

from .models import (  # noqa: E402
    assert_near,
    assert_same_step,
    kernels_of,
    poisoned_allocations,
    selectively_checkpointed,
    tokens,
    twins,
)
from .test_optimize import all_of  # noqa: E402


def rounded(x, dtype):
    scale = (x.abs().amax().double() / torch.finfo(dtype).max).float()
    return (x.float() * (1 / scale.double()).float()).to(dtype).double() * scale


class Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, weight):
        ctx.save_for_backward(*(rounded(each, torch.float8_e4m3fn) for each in (x, weight)))
        return rounded(x, torch.float8_e4m3fn) @ rounded(weight, torch.float8_e4m3fn).T

    @staticmethod
    def backward(ctx, dy):
        (x, weight), dy = ctx.saved_tensors, rounded(dy, torch.float8_e5m2)
        return dy @ weight, dy.flatten(0, -2).T @ x.flatten(0, -2)


class Reference(torch.nn.Linear):
    def forward(self, x):
        return (Product.apply(x, self.weight) + (0 if self.bias is None else self.bias)).to(x.dtype)


class Gated(torch.nn.Module):
    def __init__(self, bias=False):
        super().__init__()
        self.gate, self.up = torch.nn.Linear(32, 48, bias), torch.nn.Linear(32, 48, bias)
        self.down = torch.nn.Linear(48, 32, bias)

    def forward(self, x):
        return self.down(torch.nn.functional.silu(self.gate(x)) * self.up(x))


def layers(device, inputs=32, outputs=48, bias=False, dtype=torch.bfloat16):
    ours = kukri.nn.Linear(inputs, outputs, bias, device, dtype, precision="fp8")
    theirs = Reference(inputs, outputs, bias, device, dtype)
    theirs.load_state_dict(ours.state_dict())
    return ours, theirs


def step(model, x, dy=None):
    x = x.detach().requires_grad_()
    y = model(x)
    return y, *torch.autograd.grad(y, [x, *model.parameters()], y.detach() if dy is None else dy)


def assert_same_results(found, expected, tolerance=0.004):
    for each, other in zip(found, expected, strict=True):
        assert_near(each, other, tolerance)


@pytest.mark.parametrize(("shape", "outputs"), [((1, 32), 48), ((3, 45, 32), 48), ((7, 29), 37)])
def test_a_layer_follows_the_recipe(device, shape, outputs):
    ours, theirs = layers(device, shape[-1], outputs, bias=shape[-1] == 29)
    x, dy = (torch.randn(*shape[:-1], width, device=device).bfloat16() for width in (shape[-1], outputs))
    with poisoned_allocations():
        found = step(ours, x, dy)
    assert_same_results(found, step(theirs, x, dy))


def test_no_tokens_zeros_and_infinities(device):
    ours, _ = layers(device)
    assert not step(ours, tokens(device, 0))[2].any()
    assert not any(each.any() for each in step(ours, 0 * tokens(device, 5)))
    dy = torch.ones(5, 48, device=device).bfloat16()
    dy[1, 1] = torch.inf
    assert all(each.isnan().all() for each in step(ours, tokens(device, 5), dy)[1:])


@pytest.mark.own_kernel
def test_autocast_quantises_the_master_weights(device):
    ours, theirs = layers(device, dtype=torch.float32)
    x, dy = tokens(device, 9, dtype=torch.float32), torch.randn(9, 48, device=device).bfloat16()
    with torch.autocast(device.type, torch.bfloat16):
        y, *gradients = step(ours, x, dy)
    expected, *others = step(theirs, x, dy.float())
    assert_same_results((y, *gradients), (expected.bfloat16(), *others))


def test_a_weight_is_quantised_again_only_if_its_values_change(device):
    ours, theirs = layers(device)
    x = tokens(device, 9)
    before = ours(x)
    (entry,) = weights._entries[ours.weight.untyped_storage()].values()
    entry.quantized.scales.mul_(2)
    assert torch.equal(ours(x), 2 * before)
    for model in (ours, theirs):
        model.weight.data[47, 31] *= -1
    assert_same_results(step(ours, x, before), step(theirs, x, before))
    count = len(weights._entries)
    del ours, before
    gc.collect()
    assert len(weights._entries) < count


def test_other_weights_between_the_passes_do_not_reach_the_gradients(device):
    ours, _ = layers(device)
    x = tokens(device, 9).requires_grad_()
    expected = step(ours, x)[1]
    y = ours(x)
    with torch.no_grad():
        ours.weight.data.neg_()
        ours(x)
        ours.weight.data.neg_()
    assert torch.equal(*torch.autograd.grad(y, x, y.detach()), expected)


def test_micro_batches_add_up(device, monkeypatch):
    monkeypatch.setattr(_accumulation, "SMALLEST", 1)
    ours, theirs = layers(device)
    for x in tokens(device, 3, 9):
        for model in (ours, theirs):
            model(x).sum().backward()
    assert_near(ours.weight.grad, theirs.weight.grad, 0.01)


@pytest.mark.parametrize("bias", [False, pytest.param(True, marks=pytest.mark.own_kernel)])
@pytest.mark.usefixtures("always_pays")
def test_a_gated_block(device, bias):
    ours, theirs = twins(Gated(bias).to(device, torch.bfloat16), precision="fp8")
    x, dy = tokens(device, 2, 3, 47)
    with poisoned_allocations():
        found = step(ours, x, dy)
    assert_same_results(found, step(theirs, x, dy), 0.13)
    assert (found[0] - theirs(x)).norm() > 0.02 * found[0].norm()
    assert_near(ours(x[0, :3]), theirs(x[0, :3]))


@pytest.mark.parametrize("frozen", ["gate", "down", "gate up"])
@pytest.mark.usefixtures("always_pays")
def test_frozen_layers(device, frozen):
    model = Gated().to(device, torch.bfloat16)
    for name in frozen.split():
        model.get_submodule(name).requires_grad_(False)
    x = tokens(device, 47)
    assert_same_step(*twins(model, precision="fp8"), lambda each: each(x), 0.08)


@pytest.mark.parametrize("way", ["compiled", "checkpointed", "reentrant", "compiled and checkpointed"])
@pytest.mark.usefixtures("always_pays")
def test_the_same_bits_whichever_way_it_runs(device, way):
    torch.compiler.reset()
    model = torch.nn.Sequential(Gated(), torch.nn.Linear(32, 32, False)).to(device, torch.bfloat16)
    kukri.nn.optimize(model, precision="fp8")
    run = model if way == "compiled" else lambda x: checkpoint(model, x, use_reentrant=way == "reentrant")
    if "compiled" in way:
        run = torch.compile(run, fullgraph=True, dynamic=True, backend="inductor" if way == "compiled" else "aot_eager")
    for count in (21, 130):
        x = tokens(device, count).requires_grad_()
        expected, y = step(model, x), run(x)
        model.zero_grad()
        y.backward(y.detach())
        assert all(map(torch.equal, (y, x.grad, *(each.grad for each in model.parameters())), expected))


@pytest.mark.usefixtures("always_pays")
def test_it_stays_in_fp8_under_a_dispatch_mode(device):
    ours = kukri.nn.optimize(Gated().to(device, torch.bfloat16), precision="fp8")
    x = tokens(device, 9)
    y = selectively_checkpointed(ours, x)
    y.backward(y.detach())
    assert all(map(torch.equal, (y, ours.gate.weight.grad), step(ours, x)[::2]))


def test_one_graph_serves_every_number_of_tokens(device):
    torch.compiler.reset()
    ours, _ = layers(device)
    run = torch.compile(ours, backend="aot_eager", fullgraph=True)
    for count in (5, 128):
        x = tokens(device, count).requires_grad_()
        torch._dynamo.mark_dynamic(x, 0, min=2, max=4096)
        run(x).sum().backward()
    masked = torch.compile(lambda x: ours(x[x[:, 0] > 0]), backend="aot_eager", fullgraph=True)
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        assert torch.equal(masked(x), ours(x[x[:, 0] > 0]))


def test_batched_gradients(device):
    ours, _ = layers(device)
    x, dys = tokens(device, 3).requires_grad_(), torch.randn(2, 3, 48, device=device).bfloat16()
    assert torch.equal(torch.autograd.grad(ours(x), x, dys, is_grads_batched=True)[0][1], step(ours, x, dys[1])[1])


def test_replace_linear_takes_layers_that_optimize_has_left(device):
    ours, theirs = twins(torch.nn.Linear(32, 48, False, device, torch.bfloat16), precision="fp8")
    x = tokens(device, 3)
    assert_near(kukri.nn.replace_linear(ours, precision="fp8")(x), Reference.forward(theirs, x), 0.004)


def test_fully_shard_keeps_no_gathered_weights(device, mesh):
    from torch.distributed.fsdp import fully_shard

    ours = torch.nn.Sequential(*(layers(device, 32, 32)[0] for _ in range(5)))
    unsharded = copy.deepcopy(ours)
    for module in (*ours, ours):
        fully_shard(module, mesh=mesh)
    weights._entries.clear()
    x = tokens(device, 9)
    ours(x).sum().backward()
    assert len(weights._entries) <= 2
    unsharded(x).sum().backward()
    assert torch.equal(ours[1].weight.grad.full_tensor(), unsharded[1].weight.grad)


def test_ddp(device, mesh):
    ours, theirs = layers(device)
    x = tokens(device, 9)
    for model in (torch.nn.parallel.DistributedDataParallel(ours), theirs):
        model(x).sum().backward()
    assert_near(ours.weight.grad, theirs.weight.grad, 0.004)


@pytest.mark.usefixtures("always_pays")
def test_the_report_says_which_layers_stay(device, capsys):
    sizes = (32, 32), (32, 4), (32, 128), (32, 1)
    model = torch.nn.ModuleList([torch.nn.Embedding(100, 32), *(torch.nn.Linear(*each) for each in sizes)])
    kukri.nn.report(kukri.nn.optimize(model.to(device, torch.bfloat16), precision="fp8"))
    assert [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()[1:]] == [
        "kukri, FP8 1 Linear 1",
        "kukri 2 Linear 2 it is too narrow for FP8 to pay",
        "kukri 1 Linear 3 it makes the logits, where FP8 is not safe",
    ]


def test_no_number_of_tokens_needs_another_kernel(device):
    block = Gated().to(device, torch.bfloat16)
    block.gate, block.up, block.down = (
        torch.nn.Linear(*sizes, False, device, torch.bfloat16) for sizes in ((1024, 2816), (1024, 2816), (2816, 1024))
    )
    kukri.nn.optimize(block, precision="fp8")
    ahead = all_of(_warm_up.kernels_for(block))
    for length in (1023, 1500, 1777, 3000, 4099, 20000):
        x = torch.empty(length, 1024, device=device, dtype=torch.bfloat16)
        assert ahead.covers(kernels_of(lambda x=x: step(block, x)))


def test_mistakes(device):
    with refused(ValueError, "cannot be batch_invariant"):
        kukri.nn.Linear(8, 8, precision="fp8", batch_invariant=True)
    ours, _ = layers(device)
    with refused(ValueError, "cannot be batch_invariant"):
        kukri.nn.optimize(ours, batch_invariant=True)
    with refused(ValueError, "precision is 'fp8'"):
        kukri.nn.replace_conv(ours, precision="fp8")
    with pytest.raises(RuntimeError):
        ours(tokens(device, 3)[:, 1:])
    x = tokens(device, 3).requires_grad_()
    with refused(NotImplementedError, "no second derivative"):
        torch.autograd.grad(ours(x).sum(), x, create_graph=True)
    with refused(ValueError, "fast_sums, fp8"):
        kukri.nn.Linear(8, 8, precision="FP8")
