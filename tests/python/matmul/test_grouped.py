"""Grouped products in every framework, against a loop over the groups."""

import numpy as np
import pytest

import kukri
from frameworks import Jax, check, emulator, refused, values

# The unmarked tests share their kernels with examples/moe_layer.py.
ROWS, N, K = 74, 40, 24
ENDS = [0, 5, 5, 74]
SHORT = [9, 9, 30, 61]
G = len(ENDS)


def spans(ends):
    return [slice(start, end) for start, end in zip([0, *ends], ends, strict=False)]


def by_rows(a, b, ends, rest=0.0):
    d = np.full((len(a), b.shape[-1]), rest)
    for rows, matrix in zip(spans(ends), b, strict=True):
        d[rows] = a[rows] @ matrix
    return d


def operands(xp, dtype="bfloat16", rows=ROWS, groups=G):
    """b lies as a Linear's weights do, where the framework has strides."""
    a, b = values(rows, K), values(groups, N, K)
    return a, b.transpose(0, 2, 1), xp.put(a, dtype), xp.permuted(xp.put(b, dtype), 0, 2, 1)


@pytest.mark.parametrize("index_type", ["int32", "int64"])
def test_rows(xp, index_type):
    a, b, left, right = operands(xp)
    check(xp, kukri.grouped_matmul(left, right, xp.put(ENDS, index_type)), by_rows(a, b, ENDS))


@pytest.mark.parametrize("ends", [SHORT, [0, 0, 0, 0], []], ids=str)
def test_unused_rows_are_zero(xp, ends):
    a, b, left, right = operands(xp, groups=len(ends))
    expected = by_rows(a, b, ends)
    xp.poisoned(ROWS, N, dtype="bfloat16")  # The allocator may hand this memory out next.
    check(xp, kukri.grouped_matmul(left, right, xp.put(ends, "int32")), expected)
    if xp.mutable:
        out = xp.poisoned(ROWS, N, dtype="bfloat16")
        check(xp, kukri.grouped_matmul(left, right, xp.put(ends, "int32"), out=out, zero_unused=True), expected)


def test_a_scatter_of_no_rows_gives_zeros(xp):
    _, _, left, right = operands(xp)
    none = xp.put([], "int32")
    found = kukri.grouped_matmul(left, right, xp.put(ENDS, "int32"), gather=none, scatter=none, out_rows=5)
    check(xp, found, np.zeros((5, N)))


def test_int64_indices_do_not_wrap(mutable):
    a, b, left, right = operands(mutable)
    beyond = np.arange(ROWS) % 3 == 2
    indices = np.arange(ROWS) + np.where(beyond, (-1) ** np.arange(ROWS) * 2**32, 0)
    ends, far = mutable.put([-(2**32) + 9, 5, 2**32, 2**32 + 1], "int64"), mutable.put(indices, "int64")
    expected = np.where(beyond[:, None], 0, by_rows(a, b, [0, 5, ROWS, ROWS]))
    check(mutable, kukri.grouped_matmul(left, right, ends, gather=far), expected)
    check(mutable, kukri.grouped_matmul(left, right, ends, scatter=far), expected)


def test_out_keeps_its_other_rows(mutable):
    a, b, left, right = operands(mutable)
    out = mutable.put(np.full((ROWS, N), 7), "bfloat16")
    strided = mutable.put(np.repeat(SHORT, 2), "int32")[::2]
    assert kukri.grouped_matmul(left, right, strided, out=out) is out
    check(mutable, out, by_rows(a, b, SHORT, 7.0))


def test_offsets_that_decrease_or_overrun(xp):
    a, b, left, right = operands(xp)
    check(xp, kukri.grouped_matmul(left, right, xp.put([-4, 20, 11, 9999], "int32")), by_rows(a, b, [0, 20, 20, ROWS]))


def test_along_k(xp):
    a, b = values(ROWS, N), values(ROWS, K)
    a[SHORT[-1] :] = b[SHORT[-1] :] = np.nan
    found = kukri.grouped_matmul(
        xp.permuted(xp.put(a, "bfloat16"), 1, 0), xp.put(b, "bfloat16"), xp.put(SHORT, "int32")
    )
    check(xp, found, np.stack([a[part].T @ b[part] for part in spans(SHORT)]))


def test_float8_along_k(xp):
    a, b, scale_a, scale_b = values(N, 80), values(K, 80), values(G, N), values(G, K)
    a[:, SHORT[-1] :] = b[:, SHORT[-1] :] = np.nan
    found = kukri.grouped_matmul(
        xp.put(a, "float8_e5m2"),
        xp.permuted(xp.put(b, "float8_e4m3fn"), 1, 0),
        xp.put(SHORT, "int32"),
        scale_a=xp.put(scale_a),
        scale_b=xp.put(scale_b),
        out_dtype=xp.dtype("float32"),
    )
    sums = np.stack([a[:, part] @ b[:, part].T for part in spans(SHORT)])
    check(xp, found, scale_a[:, :, None] * sums * scale_b[:, None, :])


@pytest.mark.own_kernel
@pytest.mark.parametrize("counts", [[19, 0, 7], [11]], ids=str)
def test_slots(xp, counts):
    groups = len(counts)
    a, b, bias = values(groups, 19, K), values(groups, K, N), values(groups, N)
    left, right, added = (xp.put(each, "float16") for each in (a, b, bias))
    found = kukri.grouped_matmul(left, right, counts=xp.put(counts, "int32"), bias=added)
    check(xp, found, np.where(np.arange(19)[:, None] < np.array(counts)[:, None, None], a @ b + bias[:, None], 0))


@pytest.mark.own_kernel
def test_gather_and_scatter(xp):
    a, b, left, right = operands(xp, rows=20)
    gather, scatter = np.arange(ROWS) * 7 % 23 - 1, np.random.default_rng(0).permutation(90)[:ROWS] - 3
    gathered = np.where(((gather >= 0) & (gather < 20))[:, None], a[gather % 20], 0)
    lands = (scatter >= 0) & (scatter < 80) & (np.arange(ROWS) < SHORT[-1])
    expected = np.zeros((80, N))
    expected[scatter[lands]] = by_rows(gathered, b, SHORT)[lands]
    indices = {"gather": xp.put(gather, "int64"), "scatter": xp.put(scatter, "int32")}
    check(
        xp,
        kukri.grouped_matmul(left, right, xp.put(SHORT, "int32"), **indices, out_rows=80),
        expected,
    )
    if xp.mutable:
        out, x = xp.put(np.zeros((80, N)), "bfloat16"), xp.put(np.full((ROWS, N), 7), "bfloat16")
        kukri.grouped_matmul(left, right, xp.put(SHORT, "int32"), **indices, out=out, pre_activation=x)
        check(xp, out, expected)
        check(xp, x, by_rows(gathered, b, SHORT, 7.0))


@pytest.mark.own_kernel
@pytest.mark.parametrize("groups", [1, G])
def test_groups_that_share_one_matrix(device, groups):
    torch = pytest.importorskip("torch")
    a, b = (torch.tensor(values(*shape), device=device).bfloat16() for shape in ((ROWS, K), (N, K)))
    ends = torch.tensor(ENDS[-groups:], device=device)
    assert torch.equal(kukri.grouped_matmul(a, b.T.expand(groups, K, N), ends), a @ b.T)


@pytest.mark.own_kernel
@pytest.mark.parametrize("dtype", ["float16", "float8_e4m3fn"])
def test_terms_for_each_group(xp, dtype):
    a, b, left, right = operands(xp, dtype)
    terms = {"scale_a": values(ROWS), "scale_b": values(G, N), "bias": values(G, N), "c": values(ROWS, N)}
    gain, group = values(G, 1, N), np.searchsorted(ENDS, np.arange(ROWS), "right")
    found = kukri.grouped_matmul(
        left,
        right,
        xp.put(ENDS, "int32"),
        **{name: xp.put(term) for name, term in terms.items()},
        beta=2,
        activation="relu",
        epilogue="x * gain + batch",
        operands={"gain": xp.put(gain)},
        out_dtype=xp.dtype("float32"),
    )
    x = (
        terms["scale_a"][:, None] * by_rows(a, b, ENDS) * terms["scale_b"][group]
        + 2 * terms["c"]
        + terms["bias"][group]
    )
    check(xp, found, np.maximum(x, 0) * gain[group, 0] + group[:, None])


def test_planning(mutable):
    _, _, left, right = operands(mutable)
    ends = mutable.put(ENDS, "int32")
    needed = kukri.matmul_workspace(left[:, 1:], right[:, 1:], offsets=ends, gather=ends)
    assert needed > 0
    with refused(ValueError, "workspace"):
        kukri.grouped_matmul(left[:, 1:], right[:, 1:], ends, gather=ends, workspace=mutable.put([0] * 16, "uint8"))


def test_under_jit():
    xp = Jax()
    a, b, left, right = operands(xp)
    run = xp.module.jit(lambda ends: kukri.grouped_matmul(left, right, ends))
    with emulator():
        for ends in (ENDS, SHORT):
            check(xp, run(xp.put(ends, "int64")), by_rows(a, b, ends))


@pytest.mark.parametrize(
    ("shapes", "kind", "message"),
    [
        ({}, TypeError, "give either offsets"),
        ({"offsets": (G,), "counts": (G,)}, TypeError, "give either offsets"),
        ({"offsets": (3,)}, ValueError, "offsets has 3 elements: it needs 4, one for each matrix of b"),
        ({"offsets": (G, 1)}, ValueError, "offsets has the shape (4, 1): it must be 1-D"),
        ({"counts": (G,)}, ValueError, "counts need (groups, rows, K)"),
        ({"offsets": (G,), "a": (G, 9, K)}, ValueError, "offsets need (rows, K) by (groups, K, N)"),
        ({"counts": (G,), "a": (1, 9, K)}, ValueError, "a has 1 slots and b 4 matrices"),
        ({"offsets": (G,), "a": (9, K + 1)}, ValueError, "b needs as many rows as a has columns"),
        ({"offsets": (G,), "scatter": (8,)}, ValueError, "scatter has 8 elements: it needs 9"),
        ({"offsets": (G,), "b": (K, N), "gather": (8,)}, ValueError, "gather and scatter need a 2-D a, a 3-D b"),
        (
            {"offsets": (G,), "bias": (9, N)},
            ValueError,
            "bias has the shape (9, 40): in 2-D it needs a row for each of 4",
        ),
        ({"offsets": (G,), "offs": (G,)}, TypeError, "unexpected keyword argument 'offs'"),
    ],
    ids=lambda value: "-".join(value) if isinstance(value, dict) else "",
)
def test_mistaken_shapes(xp, shapes, kind, message):
    shapes = {"a": (9, K), "b": (G, K, N)} | shapes
    dtypes = {"a": "float32", "b": "float32", "bias": "float32"}
    with refused(kind, message):
        kukri.grouped_matmul(**{name: xp.put(np.zeros(shapes[name]), dtypes.get(name, "int32")) for name in shapes})


def test_other_mistakes(mutable):
    _, _, left, right = operands(mutable)
    ends, out = mutable.put(ENDS, "int32"), mutable.poisoned(ROWS, N)
    with refused(TypeError, "offsets has the type list"):
        kukri.grouped_matmul(left, right, ENDS)
    with refused(TypeError, "offsets has the dtype float32: it must be int32 or int64"):
        kukri.grouped_matmul(left, right, mutable.put(ENDS))
    with refused(ValueError, "out_rows is given, and there is no scatter"):
        kukri.grouped_matmul(left, right, ends, out_rows=3)
    with refused(ValueError, "overlaps"):
        kukri.grouped_matmul(left, right, ends, scatter=mutable.put(range(ROWS), "int32"), out=out, c=out, beta=1)
