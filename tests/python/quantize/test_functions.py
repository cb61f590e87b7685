"""Activations, their gradients and RMSNorm inside kukri.quantize, against PyTorch in double precision."""

import pytest

import kukri
from frameworks import refused

torch = pytest.importorskip("torch")
F = torch.nn.functional

E4M3 = torch.float8_e4m3fn
WHOLE = (None, None)
PLAIN = {"relu": F.relu, "gelu": F.gelu, "silu": F.silu, "gelu_tanh": lambda x: F.gelu(x, approximate="tanh")}
GATES = {"swiglu": "silu", "geglu": "gelu", "geglu_tanh": "gelu_tanh"}
EMULATED = ("swiglu", "gelu")
ACTIVATIONS = [pytest.param(each, marks=[] if each in EMULATED else pytest.mark.own_kernel) for each in PLAIN | GATES]


def activate(name, x):
    return PLAIN[name](x) if name in PLAIN else PLAIN[GATES[name]](x.chunk(2, -1)[0]) * x.chunk(2, -1)[1]


def assert_quantized(results, exact, block):
    """Each scale is its block's, and each value within half a step."""
    for values, scales, wanted in zip(results[::2], results[1::2], (exact, exact.mT), strict=False):
        sides = [side or extent for side, extent in zip(block, wanted.shape[-2:], strict=True)]
        largest = F.max_pool2d(wanted.abs()[None], sides, ceil_mode=True)[0]
        torch.testing.assert_close(scales.double(), largest / 448, rtol=1e-4, atol=1e-8)
        spread = scales.repeat_interleave(sides[0], -2).repeat_interleave(sides[1], -1)
        spread = spread[..., : wanted.shape[-2], : wanted.shape[-1]]
        assert values.shape == wanted.shape
        assert ((values.double() * spread - wanted).abs() <= 0.0626 * wanted.abs() + spread / 1000 + 2e-6).all()


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_activations_and_their_gradients(device, activation):
    for shape, block in (((2, 131, 144), WHOLE), ((5, 266), (1, 128)), ((3, 2, 26), (None, 1))):
        x = torch.randn(shape, device=device).bfloat16()
        wide = x.double().requires_grad_()
        y = activate(activation, wide)
        dy = torch.randn_like(y).bfloat16()
        options = {"block": block, "transposed": True, "activation": activation}
        assert_quantized(kukri.quantize(x, E4M3, **options), y.detach(), block)
        assert_quantized(kukri.quantize(x, E4M3, dy=dy, **options), *torch.autograd.grad(y, wide, dy.double()), block)


def test_swiglu_with_a_scale_for_each_row_and_any_strides(device):
    x = torch.randn(1072, 3, device=device).bfloat16().T
    for each in (x, x.contiguous()):
        assert_quantized(kukri.quantize(each, E4M3, activation="swiglu"), activate("swiglu", x.double()), (1, None))


@pytest.mark.parametrize(("block", "transposed"), [((1, None), False), (WHOLE, True), ((1, 128), True)])
def test_rms_norm(device, block, transposed):
    for width in (520, 523):
        x, weight = torch.randn(2, 5, width, device=device).bfloat16(), torch.randn(width, device=device).bfloat16()
        x[0, 0] = 0
        x[0, 1] *= 1e30
        x[0, 2] *= 1e-3
        found = kukri.quantize(x, E4M3, block=block, transposed=transposed, norm_weight=weight, eps=1e-5)
        assert_quantized(found, F.rms_norm(x.double(), (width,), weight.double(), 1e-5), block)


def test_a_given_amax_saturates_but_hides_nothing(device):
    x = torch.tensor([[1, -7, 2e38, torch.inf, -torch.inf, torch.nan]], device=device).bfloat16()
    values, scales = kukri.quantize(x, E4M3, block=WHOLE, amax=torch.tensor(7.0, device=device))
    assert scales.item() == 1 / 64
    assert values.float()[0, :3].tolist() == [64, -448, 448]
    assert values.float()[0, 3:].isnan().all()
    assert kukri.quantize(x[:, :2], E4M3, block=WHOLE, amax=torch.tensor(torch.inf, device=device))[1].isnan().all()


def test_compiled(device):
    x = torch.randn(5, 48, device=device).bfloat16()
    run = torch.compile(kukri.quantize, backend="aot_eager", fullgraph=True, dynamic=True)
    found = run(x, E4M3, block=WHOLE, transposed=True, activation="swiglu")
    assert_quantized(found, activate("swiglu", x.double()), WHOLE)


def test_mistakes(device):
    x = torch.randn(4, 24, device=device).bfloat16()
    for kind, message, keywords in (
        (ValueError, "dy is given: it needs an activation", {"dy": x}),
        (ValueError, "dy has the shape (4, 24)", {"dy": x, "activation": "swiglu"}),
        (TypeError, "dy has the dtype float32", {"dy": x.float(), "activation": "silu"}),
        (ValueError, "a call takes one of them", {"norm_weight": x[0], "activation": "silu"}),
        (ValueError, "eps is 0", {"norm_weight": x[0], "eps": 0}),
        (ValueError, "with one scale for the whole matrix", {"amax": x.float().amax()}),
        (ValueError, "activation is 'swish'", {"activation": "swish"}),
    ):
        with refused(kind, message):
            kukri.quantize(x, E4M3, **keywords)
    with refused(ValueError, "x has 23 columns"):
        kukri.quantize(x[:, 1:], E4M3, activation="swiglu")
