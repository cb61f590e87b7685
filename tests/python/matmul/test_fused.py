"""fused_matmul in each framework. The values are small whole numbers, so the results are exact."""

import numpy as np
import pytest

import kukri
from frameworks import check, refused, torch_on, values
from kukri import Result

M, N, K = 19, 72, 16
RESULTS = ["x + g", Result("x - y"), Result("x * x", reduce="sum"), Result("y", reduce="max", block=(None, 64))]


def arrays(xp, *batch):
    given = values(*batch, M, K), values(K, N), values(K, N), values(N)
    return given, [xp.put(each, "float16") for each in given]


def fused(a, b, right, g, results=RESULTS):
    return kukri.fused_matmul(a, (b, right), results, operands={"g": g})


def expected(a, b, right, g):
    x, y = a @ b, a @ right
    maxima = np.stack([part.max((-1, -2)) for part in (y[..., :64], y[..., 64:])], -1)
    return x + g, x - y, (x * x).sum(-1, keepdims=True), maxima[..., None, :]


@pytest.mark.parametrize("batch", [(), (2,)])
def test_pairs_with_several_results(xp, batch):
    given, on_device = arrays(xp, *batch)
    found = fused(*on_device)
    assert [each.dtype for each in found] == [xp.dtype(name) for name in ("float16",) * 2 + ("float32",) * 2]
    for each, wanted in zip(found, expected(*given), strict=True):
        check(xp, each, wanted)


@pytest.mark.parametrize("compiles", [False, True])
def test_results_in_the_callers_tensors(device, compiles):
    xp = torch_on(device.type)
    torch = xp.module
    given, on_device = arrays(xp)
    both = xp.poisoned(M, 2, N, dtype="float16")

    def into(both, *on_device):
        halves = [Result("x + g", out=both[:, 0]), Result("x - y", out=both[:, 1])]
        return fused(*on_device, [*halves, *RESULTS[2:]])[2:]

    function = torch.compile(into, fullgraph=True, backend="aot_eager") if compiles else into
    reduced = function(both, *on_device)
    for each, wanted in zip((*both.unbind(1), *reduced), expected(*given), strict=True):
        check(xp, each, wanted)


def test_jit(jax_xp):
    given, on_device = arrays(jax_xp)
    for each, wanted in zip(jax_xp.module.jit(fused)(*on_device), expected(*given), strict=True):
        check(jax_xp, each, wanted)


def test_mistakes(xp):
    _, (a, b, right, g) = arrays(xp)
    for kind, message, results in [
        (ValueError, "it must be a list of 1 to 5", "x"),
        (ValueError, "it must be a list of 1 to 5", ["x"] * 6),
        (ValueError, "results[0] is a reduction", RESULTS[2:]),
        (ValueError, "results[1].reduce is 'mean'", ["x", Result("x", reduce="mean")]),
        (ValueError, "results[1] has a block, and no reduce", ["x", Result("x", block=(1, 64))]),
        (ValueError, "results[1].block is (0, 64)", ["x", Result("x", reduce="sum", block=(0, 64))]),
        (ValueError, "has blocks of 1 x 48", ["x", Result("x", reduce="sum", block=(1, 48))]),
        (ValueError, "results[1].block is 64", ["x", Result("x", reduce="sum", block=64)]),
        (ValueError, "results[1] ", ["x", Result("x", reduce="sum", block=(2, 2))]),
        (TypeError, "results[1] has the text 3", ["x", 3]),
    ]:
        with refused(kind, message):
            fused(a, b, right, g, results)
    with refused(ValueError, f"g has the shape (71,): it must broadcast to ({M}, {N})"):
        fused(a, b, right, g[1:])
    with refused(ValueError, "they must be (M, K) and (K, N)"):
        fused(a[:, 1:], b, right, g)
    with refused(ValueError, "b[1] has the shape"):
        fused(a, b, right[:, 1:], g)
    if xp.mutable:
        out = xp.poisoned(M, N + 8, dtype="float16")
        with refused(ValueError, "results[1].out overlaps results[0].out"):
            fused(a, b, right, g, [Result("x", out=out[:, :N]), Result("y", out=out[:, 8:])])


def test_gradients_are_refused(device):
    _, (a, *others) = arrays(torch_on(device.type))
    with refused(ValueError, "an expression has no derivative"):
        fused(a.requires_grad_(), *others)
