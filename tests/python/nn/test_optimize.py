"""What kukri.nn.optimize sends to kukri, and that it compiles all of that ahead."""

import copy
import pickle
from functools import partial

import pytest

import kukri
from kukri import _core

torch = pytest.importorskip("torch")

from kukri.nn import _warm_up  # noqa: E402

from .models import assert_near, assert_same_step, kernels_of, mlp, tokens, twins  # noqa: E402


def all_of(found):
    kernels = _core.KernelSet()
    for each in next(iter(found.values())):
        kernels.update(each)
    return kernels


@pytest.mark.parametrize(
    "arrange",
    [lambda x: x, lambda x: x[0, 0], lambda x: x.transpose(0, 1), lambda x: x[:, -1], lambda x: x[:1].expand_as(x)],
    ids=["packed", "vector", "permuted", "last token", "expanded"],
)
def test_a_step_is_the_stock_models(device, arrange):
    ours, theirs = twins(mlp(device))
    x = arrange(tokens(device, 3, 5))
    assert len(kernels_of(lambda: ours(x))) > 0
    assert_same_step(ours, theirs, lambda model: model(x))


def test_it_leaves_other_models_alone(device):
    _, theirs = twins(mlp(device))
    assert len(kernels_of(lambda: theirs(tokens(device, 5)).sum().backward())) == 0


@pytest.mark.parametrize("frozen", ["2.weight", "2.bias", "0.weight 0.bias"])
def test_frozen_parameters(device, frozen):
    model = mlp(device)
    for name in frozen.split():
        model.get_parameter(name).requires_grad_(False)
    x = tokens(device, 15)
    assert_same_step(*twins(model), lambda model: model(x))


def test_results_may_be_changed_in_place(device):
    x = tokens(device, 3, 5)
    assert_same_step(*twins(mlp(device)), lambda model: model(x).mul_(2).sum(0))


def test_no_tokens_and_mistakes_are_pytorchs(device):
    ours, _ = twins(mlp(device))
    ours(tokens(device, 0)).sum().backward()
    assert not ours[0].weight.grad.any()
    with pytest.raises(RuntimeError, match="cannot be multiplied"):
        ours(tokens(device, 2)[:, :31])
    with pytest.raises(RuntimeError, match="dtype"):
        ours(tokens(device, 2).float())


def test_few_kernels_serve_every_number_of_tokens(device):
    shapes = [(4096, 4096), (4096, 1024), (4096, 14336), (14336, 4096)]
    with torch.device("meta"):
        model = torch.nn.ModuleList(torch.nn.Linear(*shape, bias=False, dtype=torch.bfloat16) for shape in shapes)
    kukri.nn.optimize(model).to_empty(device=device)
    ahead = all_of(_warm_up.kernels_for(model))
    assert len(ahead) <= 40

    def steps():
        for count in [*range(1, 20), *(2 ** (4 + 10 * torch.rand(60))).int().tolist()]:
            for layer in model:
                x = torch.empty(count, layer.in_features, device=device, dtype=torch.bfloat16, requires_grad=True)
                y = layer(x)
                torch.autograd.grad(y, (x, layer.weight), y.detach())

    used = kernels_of(steps)
    assert len(used) > 10
    assert ahead.covers(used)


def test_nothing_compiles_after_it(gpu):
    model = kukri.nn.optimize(torch.nn.Sequential(torch.nn.Linear(520, 1032), torch.nn.Linear(1032, 77)).to(gpu).half())
    kukri.forbid_compiling()
    try:
        for count in (1, 2, 17, 100, 333, 4099, 100000):
            model(torch.randn(count, 520, device=gpu).half()).sum().backward()
    finally:
        kukri.forbid_compiling(False)


def test_an_example_input_covers_convolutions_and_changes_nothing(device):
    layers = torch.nn.Conv2d(8, 8, 3, bias=False), torch.nn.BatchNorm2d(8), torch.nn.ConvTranspose2d(8, 8, 2, 2)
    model, x = torch.nn.Sequential(*layers).to(device).bfloat16(), torch.randn(2, 8, 6, 6, device=device).bfloat16()
    before = copy.deepcopy(model.state_dict())
    kukri.nn.optimize(model, example_input=x)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert all(each.training and not each._forward_pre_hooks for each in model.modules())
    assert all(each.grad is None for each in model.parameters())
    used = kernels_of(lambda: model(x).square().sum().backward())
    assert len(used) > 0
    assert all_of(_warm_up.kernels_for(model, x)).covers(used)


def test_copies_and_pickles_give_the_same_bits(device):
    ours, _ = twins(mlp(device))
    x = tokens(device, 15)
    stored = pickle.dumps(ours)
    assert b"kukri.nn._" not in stored
    for other in (pickle.loads(stored), copy.deepcopy(ours)):
        assert len(kernels_of(lambda other=other: other(x))) > 0
        assert torch.equal(other(x), ours(x))


def test_autocast(device):
    x = tokens(device, 15, dtype=torch.float32)
    assert_same_step(
        *twins(mlp(device, torch.float32)), torch.autocast(device.type, torch.bfloat16)(lambda model: model(x))
    )


def test_autocast_keeps_one_copy_of_a_weight(gpu):
    layer, x = kukri.nn.optimize(torch.nn.Linear(1024, 1024, device=gpu)), torch.randn(1, 1024, device=gpu)
    before = torch.cuda.memory_allocated()
    with torch.autocast("cuda", torch.bfloat16):
        for _ in range(32):
            x = layer(x)
    assert torch.cuda.memory_allocated() - before < 2 * layer.weight.numel() * 2


@pytest.mark.parametrize("backend", ["eager", "aot_eager", "inductor"])
def test_compiled(device, backend):
    torch.compiler.reset()
    ours, theirs = twins(mlp(device))
    ours.compile(backend=backend, fullgraph=True, dynamic=True)
    for count in (5, 3):
        x = tokens(device, 3, count)
        assert_same_step(ours, theirs, lambda model, x=x: model(x))
    assert len(kernels_of(lambda: ours(x).sum().backward())) >= 3
    with torch.inference_mode():
        assert_near(ours(x), theirs(x))
        assert len(kernels_of(lambda: ours(x))) > 0


def test_a_compiled_convolution_keeps_its_layout(device):
    torch.compiler.reset()
    ours, theirs = twins(torch.nn.Conv2d(8, 8, 3, bias=False).to(device).bfloat16())
    x = torch.randn(2, 8, 6, 6, device=device).bfloat16()
    with torch.no_grad():
        assert_near(torch.compile(ours, backend="aot_eager", fullgraph=True)(x).view(2, -1), theirs(x).view(2, -1))


def test_the_report_says_what_runs_where(device, capsys):
    class Doubled(torch.nn.Linear):
        def forward(self, x):
            return 2 * super().forward(x)

    parts = torch.nn.Conv2d(8, 8, 3, groups=8), Doubled(4, 4), torch.nn.MultiheadAttention(8, 2)
    model = kukri.nn.optimize(torch.nn.Sequential(mlp(device), *parts, torch.nn.Linear(4, 4).double()).to(device))
    assert len(kernels_of(lambda: model[1](torch.randn(1, 8, 5, 5, device=device)))) == 0
    kukri.nn.report(model.append(torch.nn.Linear(4, 4)))
    assert [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()] == [
        "Runs on Count Module First Why",
        "kukri 2 Linear 0.0",
        "PyTorch 1 Conv2d 1 narrow groups are no faster in float32 or in three dimensions",
        "PyTorch 1 Doubled 2 a subclass may compute something else",
        "PyTorch 1 MultiheadAttention 3 it does not use transformers' AttentionInterface",
        "PyTorch 1 Linear 4 its dtype is torch.float64",
        "PyTorch 1 Linear 5 it has not been converted",
    ]


def test_a_convolution_follows_changes_of_its_images_and_its_window(device):
    """The extension remembers the shapes of earlier calls. Inside a KernelSet it launches nothing."""
    stock = torch.nn.Conv2d(8, 8, 3).to(device, torch.bfloat16)
    ours = kukri.nn.replace_conv(copy.deepcopy(stock))
    for window in ({}, {"stride": (2, 1)}, {"padding": (1, 2)}, {"dilation": (2, 2)}, {"padding": (0, 0)}):
        for layer in (stock, ours):
            vars(layer).update(window)
        for shape in ((2, 8, 9, 11), (2, 8, 11, 9), (3, 8, 9, 11)):
            for order in (torch.contiguous_format, torch.channels_last):
                x = torch.zeros(shape, device=device, dtype=torch.bfloat16).contiguous(memory_format=order)
                kernels = _core.KernelSet()
                with kernels:
                    y = ours(x)
                assert len(kernels) > 0
                assert (y.shape, y.stride()) == (stock(x).shape, stock(x).stride())


@pytest.mark.parametrize("order", [torch.contiguous_format, torch.channels_last])
def test_convolutions_with_channels_first_are_pytorchs_where_it_spares_copies(device, order):
    layer = kukri.nn.optimize(torch.nn.Conv2d(8, 8, 3, bias=False).to(device, memory_format=order))
    x = torch.zeros(2, 8, 9, 11, device=device).contiguous(memory_format=order)
    is_ours = order == torch.channels_last
    torch.compiler.reset()
    replaced = kukri.nn.replace_conv(torch.nn.Conv2d(8, 8, 3, bias=False).to(device, memory_format=order))
    with torch.no_grad():
        for each in (layer, replaced):
            assert (len(kernels_of(partial(torch.compile(each, backend="eager", fullgraph=True), x))) > 0) == is_ours
    for allows_tf32 in (True, False):
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=allows_tf32):
            forward, both = (kernels_of(each) for each in (lambda: layer(x), lambda: layer(x).sum().backward()))
        assert len(forward) > 0
        assert (len(both) > len(forward)) == (is_ours or not allows_tf32)
