"""kukri.nn.quantize and its layers, against the dense weights."""

import copy
import pickle

import pytest

import kukri
from frameworks import refused

torch = pytest.importorskip("torch")

from torch.nn.utils import prune  # noqa: E402

from kukri.nn import _warm_up  # noqa: E402
from kukri.nn._quantized import packing, rounding, schemes  # noqa: E402

from .models import assert_near, kernels_of, poisoned_allocations, tokens, twins  # noqa: E402
from .test_fp8 import Gated  # noqa: E402
from .test_optimize import all_of  # noqa: E402

# The relative error of normally distributed weights.
ERRORS = {"int4": 0.107, "int8": 0.0075, "fp8": 0.028, "mxfp4": 0.114, "nvfp4": 0.086, "nf4": 0.092}


def quantized(weight, *arguments, group_size=None):
    return schemes.quantized_layer(weight, schemes.scheme_of(*(*arguments, None)[:2], group_size))


@pytest.mark.parametrize("weights", ERRORS)
@pytest.mark.parametrize(("dtype", "size"), [(torch.bfloat16, 1e-12), (torch.float16, 1e-4), (torch.float32, 1e4)])
def test_each_format_has_its_error_at_any_magnitude(device, monkeypatch, weights, dtype, size):
    monkeypatch.setattr(schemes, "_AT_ONCE", 64 * 300)
    weight = (size * torch.randn(2, 75, 300, device=device)).to(dtype)
    weight[0, 3] = weight[1, 5, :128] = 0
    found = quantized(weight, weights).dequantized(torch.float32)
    assert 0.8 < (found - weight.mT).norm() / weight.float().norm() / ERRORS[weights] < 1
    assert not found[0, :, 3].any()


@pytest.mark.parametrize(
    ("name", "group", "scales"),
    [
        ("int4", 32, torch.bfloat16),
        ("nvfp4", 16, torch.float8_e4m3fn),
        ("nf4", 64, torch.float16),
        ("fp8", 128, torch.bfloat16),
    ],
)
def test_the_device_packs_as_the_host_does(device, name, group, scales):
    grid = rounding.GRIDS[name]
    codes, factors = rounding.round_groups(torch.randn(128, 256 // group, group, device=device), grid, scales)
    source = "integers" if name == "int4" else grid.encoding
    packed = kukri.pack_weights(codes.flatten(1).T, factors.T, group_size=group, source=source)
    assert packed.packing == packing.format_of(grid, 256, 128, group, scales)
    assert torch.equal(packing.panels_of(codes.flatten(1), factors, packed.packing), packed.data)


@pytest.mark.parametrize(
    "scheme",
    [("int4",), ("nvfp4",), ("fp8", "fp8"), pytest.param(("int8", "int8"), marks=pytest.mark.own_kernel)],
    ids=str,
)
def test_a_block_stays_fused_and_passes_gradients(device, scheme):
    ours, theirs = twins(Gated().to(device, torch.bfloat16), lambda model: kukri.nn.quantize(model, *scheme))
    for name in ("gate", "up", "down"):
        getattr(theirs, name).weight.data = getattr(ours, name).dequantized(torch.bfloat16).T
    x = tokens(device, 2, 5)
    tolerance = 0.06 if scheme[1:] else 0.02
    with torch.no_grad(), poisoned_allocations():
        assert_near(ours(x), theirs(x), tolerance)
        assert ours._fusion.run(ours, x) is not None
        assert_near(torch.compile(ours, backend="aot_eager", fullgraph=True)(x), ours(x))
    x.requires_grad_()
    assert_near(*(torch.autograd.grad(model(x), x, x.detach())[0] for model in (ours, theirs)))


@pytest.mark.parametrize("activations", ["fp8", pytest.param("int8", marks=pytest.mark.own_kernel)])
def test_int4_narrows_the_activations_of_many_tokens(device, activations):
    layer, x = quantized(torch.randn(48, 32, device=device).bfloat16(), "int4", activations), tokens(device, 64)
    exact = (x.float() @ layer.dequantized(torch.float32)).bfloat16()
    assert [layer.operand(each).a.itemsize for each in (x, x[1:])] == [1, 2]
    assert_near(layer(x), exact, 0.05)


@pytest.mark.parametrize("scheme", [("int4", "fp8"), ("fp8", "fp8")], ids=str)
def test_no_number_of_tokens_needs_another_kernel(device, scheme):
    block = kukri.nn.quantize(Gated().to(device, torch.bfloat16), *scheme)
    ahead = all_of(_warm_up.kernels_for(block))
    with torch.no_grad():
        for count in (1, 7, 64, 333, 20000):
            assert ahead.covers(kernels_of(lambda count=count: block(tokens(device, count))))


def test_layers_keep_their_identity_and_come_back_whole(device):
    model = torch.nn.Sequential(*(torch.nn.Linear(*each) for each in ((32, 48), (48, 48), (48, 48), (48, 2))))
    model, calls = kukri.nn.optimize(model.to(device, torch.bfloat16)), []
    bias, handle = model[0].bias, model[0].register_forward_hook(lambda *_: calls.append(1))
    kukri.nn.quantize(model, "int4", skip=["1", "2"])
    kukri.nn.quantize(model, "fp8", "fp8", skip="2")
    assert [type(each).__name__ for each in model] == ["PackedLinear", "ScaledLinear", "Linear", "Linear"]
    x = tokens(device, 3)
    with torch.no_grad():
        y = model[:2](x)
        assert (calls, model[0].bias is bias) == ([1], True)
        handle.remove()
        blank = copy.deepcopy(model)
        blank[0].data.zero_()
        blank[1].scales.zero_()
        blank.load_state_dict(model.state_dict())
        for other in (blank, pickle.loads(pickle.dumps(model)), model.float().bfloat16()):
            assert torch.equal(other[:2](x), y)


def test_mistakes_change_nothing(device):
    model = Gated().to(device, torch.bfloat16)
    for message, keywords in (
        ("weights is 'int3'", {"weights": "int3"}),
        ("activations is 'fp8': with weights of nf4", {"weights": "nf4", "activations": "fp8"}),
        ("group_size is 64: with weights of mxfp4", {"weights": "mxfp4", "group_size": 64}),
        ("skip has 'ate'", {"skip": ["ate"]}),
        ("no layer that kukri would quantise", {"skip": "*"}),
    ):
        with refused(ValueError, message):
            kukri.nn.quantize(model, **keywords)
    model.down.weight.data[3, 3] = torch.nan
    with refused(ValueError, "down.weight has an infinity or a NaN"):
        kukri.nn.quantize(model)
    prune.identity(model.gate, "weight")
    with refused(ValueError, "gate.weight is worked out from other tensors"):
        kukri.nn.quantize(model)
    assert {type(each) for each in model.children()} == {torch.nn.Linear}
