"""RMSNorm in each framework, against NumPy and the frameworks' own derivatives."""

import numpy as np
import pytest

import kukri
from frameworks import check, refused, values
from matrices import REAL, close, normal

WIDTH, EPS = 22, 0.125


def formula(x, weight, residual):
    h = x + residual
    return h / ((h * h).mean(-1)[..., None] + EPS) ** 0.5 * weight, h


def fused(x, weight, residual):
    return kukri.rms_norm(x, weight, EPS, residual=residual)


def inputs(*leading):
    return normal(*leading, WIDTH), normal(WIDTH), normal(*leading, WIDTH)


@pytest.mark.parametrize("leading", [(), (3,), (2, 3), (0, 3)])
def test_any_leading_dimensions(xp, leading):
    arrays = inputs(*leading)
    for found, wanted in zip(fused(*(xp.put(each, REAL) for each in arrays)), formula(*arrays), strict=True):
        close(xp, found, wanted)
    close(xp, kukri.rms_norm(xp.put(arrays[0], REAL), eps=EPS), formula(arrays[0], 1, 0)[0])


def test_half_precision_with_a_float32_weight_and_strides(xp):
    x, weight = xp.permuted(xp.put(normal(WIDTH, 5) * 300, "float16"), 1, 0), xp.put(normal(WIDTH))
    y = kukri.rms_norm(x, weight, EPS)
    assert y.dtype == x.dtype
    check(xp, y, formula(xp.get(x), xp.get(weight), 0)[0], 1e-3)


@pytest.mark.parametrize(("dtype", "power"), [("float32", 125), ("float32", -125), (REAL, 1020), (REAL, -1020)])
def test_squares_beyond_the_range_of_the_type(device, dtype, power):
    import torch

    dtype = getattr(torch, dtype)
    x, grad = (torch.tensor(values(3, WIDTH, low=1), device=device, dtype=dtype) for _ in range(2))

    def results(scale):
        scaled = (x * scale).requires_grad_()
        y, _ = kukri.rms_norm(scaled, eps=0.0, residual=scaled)
        return y, torch.autograd.grad(y, scaled, grad)[0] * scale

    torch.testing.assert_close(results(2.0**power), results(1.0), rtol=1e-5, atol=1e-5)


def test_mistakes(xp):
    x, weight, _ = (xp.put(each, REAL) for each in inputs(3))
    with refused(ValueError, f"weight has the shape (21,): it must be ({WIDTH},)"):
        kukri.rms_norm(x, weight[1:])
    with refused(ValueError, f"residual has the shape ({WIDTH},)"):
        kukri.rms_norm(x, residual=weight)
    with refused(TypeError, "weight has the dtype float16"):
        kukri.rms_norm(x, xp.put(normal(WIDTH), "float16"))
    with refused(TypeError, "x has the dtype int32"):
        kukri.rms_norm(xp.put(normal(WIDTH), "int32"))
    with refused(TypeError, "eps is an array"):
        kukri.rms_norm(x, eps=weight[:1])
    with refused(ValueError, "eps is -1"):
        kukri.rms_norm(x, eps=-1.0)


@pytest.mark.parametrize("used", [(0,), (1,), (0, 1)])
@pytest.mark.parametrize("compiles", [False, True])
def test_pytorch_gradients(device, compiles, used):
    import torch

    tensors = [torch.tensor(each, device=device, requires_grad=True) for each in inputs(2, 3)]
    grads = [torch.tensor(normal(2, 3, WIDTH), device=device) for _ in used]

    def gradients(function):
        results = function(*tensors)
        return torch.autograd.grad([results[i] for i in used], tensors, grads, materialize_grads=True)

    function = torch.compile(fused, fullgraph=True, backend="aot_eager") if compiles else fused
    torch.testing.assert_close(gradients(function), gradients(formula))


@pytest.mark.parametrize("varied", [(0,), (1,), (2,), (0, 1, 2)])
def test_pytorch_tangents(device, varied):
    import torch

    forward_ad = torch.autograd.forward_ad
    tensors, tangents = ([torch.tensor(each, device=device) for each in inputs(2, 3)] for _ in range(2))
    given = tuple(each if i in varied else 0 * each for i, each in enumerate(tangents))
    with forward_ad.dual_level():
        duals = (forward_ad.make_dual(each, given[i]) if i in varied else each for i, each in enumerate(tensors))
        found = tuple(forward_ad.unpack_dual(each).tangent for each in fused(*duals))
    torch.testing.assert_close(found, torch.func.jvp(formula, tuple(tensors), given)[1])


def test_pytorch_jacobians_where_squares_leave_the_range(device):
    import torch

    x, scale = torch.tensor(normal(3, WIDTH), device=device), 2.0**600
    found = torch.func.jacfwd(lambda x: kukri.rms_norm(x * scale, eps=0.0))(x)
    torch.testing.assert_close(found, torch.func.jacfwd(lambda x: x / x.square().mean(-1, keepdim=True).sqrt())(x))


def test_pytorch_operator(device):
    import torch

    x, weight, residual = (torch.tensor(each, device=device, requires_grad=True) for each in inputs(3))
    assert torch.autograd.gradcheck(kukri.rms_norm, (x, weight), fast_mode=True)
    torch.library.opcheck(torch.ops.kukri.rms_norm, (x, weight, residual, EPS, None))


def test_jax_gradients(jax_xp):
    jax, arrays, grad = jax_xp.module, [jax_xp.put(each, REAL) for each in inputs(2, 3)], normal(2, 3, WIDTH)

    def gradients(function):
        return jax.jit(jax.grad(lambda *each: (sum(function(*each)) * grad).sum(), (0, 1, 2)))(*arrays)

    for found, wanted in zip(gradients(fused), gradients(formula), strict=True):
        close(jax_xp, found, np.asarray(wanted))
