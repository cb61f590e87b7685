"""Every term of the formula and every element type, for every framework."""

import math

import numpy as np
import pytest

import kukri
from frameworks import check, values

M, N, K = 19, 22, 13


def _gelu(x):
    return x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2


def _gelu_tanh(x):
    return x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2


def _silu(x):
    return x / (1 + np.exp(-x))


def _gated(function):
    return lambda x: function(np.split(x, 2, -1)[0]) * np.split(x, 2, -1)[1]


ACTIVATIONS = {
    "relu": lambda x: np.maximum(x, 0),
    "gelu": _gelu,
    "gelu_tanh": _gelu_tanh,
    "silu": _silu,
    "swiglu": _gated(_silu),
    "geglu": _gated(_gelu),
    "geglu_tanh": _gated(_gelu_tanh),
}


def own_kernel(*case):
    return pytest.param(*case, marks=pytest.mark.own_kernel)


@pytest.mark.parametrize("shape", [(2, M, N), (M, N), own_kernel((N,)), own_kernel((2, 1, 1))], ids=str)
def test_c_broadcasts(xp, shape):
    a, b, c = values(2, M, K), values(K, N), values(*shape)
    check(xp, kukri.matmul(xp.put(a), xp.put(b), c=xp.put(c), alpha=0.5, beta=-2), 0.5 * a @ b - 2 * c)


def test_c_is_not_read_while_beta_is_zero(xp):
    a, b = values(M, K), values(K, N)
    check(xp, kukri.matmul(xp.put(a), xp.put(b), c=xp.poisoned(M, N), beta=0, alpha=np.int64(2)), 2 * a @ b)


def test_c_may_be_out(mutable):
    a, b, c = values(2, M, K), values(K, N), values(2, M, N)
    out = mutable.put(c)
    kukri.matmul(mutable.put(a), mutable.put(b), c=out, beta=1, out=out)
    check(mutable, out, a @ b + c)


@pytest.mark.parametrize("shape", [(N,), (2, 1, N), own_kernel((M, 1)), own_kernel(()), own_kernel((2, M, N))], ids=str)
def test_bias_broadcasts(xp, shape):
    a, b, bias = values(2, M, K), values(K, N), values(*shape)
    check(xp, kukri.matmul(xp.put(a), xp.put(b), bias=xp.put(bias)), a @ b + bias)


@pytest.mark.own_kernel
def test_terms_of_a_product_with_a_vector(xp):
    a, b, bias = values(2, M, K), values(K), values(M)
    check(xp, kukri.matmul(xp.put(a), xp.put(b), bias=xp.put(bias, "float16")), a @ b + bias)


@pytest.mark.parametrize("name", [name if name == "swiglu" else own_kernel(name) for name in ACTIVATIONS])
def test_activations(xp, name):
    a, b, bias = values(2, M, K), values(K, N), values(N)
    found = kukri.matmul(xp.put(a), xp.put(b), alpha=0.125, bias=xp.put(bias), activation=name)
    check(xp, found, ACTIVATIONS[name](a @ b / 8 + bias), 1e-5)


def test_the_whole_formula(mutable):
    a, b, c, bias, gain = values(2, M, K), values(K, N), values(2, M, N), values(N), values(M, 1)
    scale_a, scale_b = values(2, M, 1), values(N)
    x, amax, put = mutable.poisoned(2, M, N), mutable.put(0), mutable.put
    found = kukri.matmul(
        put(a),
        put(b),
        alpha=put(0.5),
        scale_a=put(scale_a),
        scale_b=put(scale_b),
        beta=put(2, "float64"),
        c=put(c, "float16"),
        bias=put(bias),
        pre_activation=x,
        activation="relu",
        clamp=(None, 40),
        epilogue="x * gain + row + 100 * col + 10000 * batch",
        operands={"gain": put(gain, "int8")},
        amax=amax,
        scale_d=put([0.25]),
    )
    expected_x = 0.5 * (scale_a * a) @ (scale_b * b) + 2 * c + bias
    batch, row, col = np.indices((2, M, N))
    finished = np.clip(expected_x, 0, 40) * gain + row + 100 * col + 10000 * batch
    check(mutable, x, expected_x)
    check(mutable, amax, np.abs(finished).max())
    check(mutable, found, finished / 4)


@pytest.mark.own_kernel
def test_scalars_and_operands_on_the_device(xp):
    a, b, old = values(M, K), values(K, N), values(M, N)
    found = kukri.matmul(
        xp.put(a), xp.put(b), alpha=xp.put(3), clamp=[-9, 9], epilogue="x + old", operands={"old": xp.put(old)}
    )
    check(xp, found, np.clip(3 * a @ b, -9, 9) + old)


@pytest.mark.parametrize(
    ("a_type", "b_type", "asked", "d_type"),
    [
        ("bfloat16", "bfloat16", None, "bfloat16"),
        own_kernel("float16", "float16", None, "float16"),
        own_kernel("float16", "float16", "float32", "float32"),
        own_kernel("float64", "float64", None, "float64"),
        own_kernel("float8_e4m3fn", "float8_e5m2", None, "bfloat16"),
        own_kernel("int8", "uint8", None, "int32"),
    ],
)
def test_types(xp, a_type, b_type, asked, d_type):
    a, b = values(M, K), values(K, N, low=0)
    found = kukri.matmul(xp.put(a, a_type), xp.put(b, b_type), out_dtype=asked and xp.dtype(asked))
    assert found.dtype == xp.dtype(d_type)
    check(xp, found, a @ b)


@pytest.mark.own_kernel
def test_scaled_integers_give_float32(xp):
    a, b, scale = values(M, K), values(K, N), values(M)
    found = kukri.matmul(xp.put(a, "int8"), xp.put(b, "int8"), scale_a=xp.put(scale / 8))
    assert found.dtype == xp.dtype("float32")
    check(xp, found, scale[:, None] / 8 * a @ b)


@pytest.mark.own_kernel
@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_complex(xp, dtype):
    a, b = values(M, K) + 1j * values(M, K), values(K, N) + 1j * values(K, N)
    check(xp, kukri.matmul(xp.put(a, dtype), xp.put(b, dtype), alpha=1 - 2j), (1 - 2j) * a @ b)


@pytest.mark.own_kernel
@pytest.mark.parametrize(("precision", "exact"), [("f32", True), ("f32x3", True), ("tf32", False)])
def test_precision(xp, precision, exact):
    a = np.full((M, K), 1 + 2.0**-15)
    found = kukri.matmul(xp.put(a), xp.put(np.eye(K)), precision=precision)
    check(xp, found, a if exact else np.ones((M, K)))


def _spread(scale, shape, blocks):
    """Each factor, repeated over the elements that it covers."""
    for axis, block in zip((-2, -1), blocks, strict=True):
        scale = np.repeat(scale, block, axis)
    return scale[..., : shape[-2], : shape[-1]]


@pytest.mark.parametrize(
    ("a_scales", "a_block", "b_scales", "b_block"),
    [
        own_kernel((), (999, 999), (1,), (999, 999)),
        own_kernel((2, 130, 1), (1, 999), (1, 136), (999, 1)),
        ((2, 130, 2), (1, 128), (2, 2), (128, 128)),
        own_kernel((2, 2, 2), (128, 128), (2, 136), (128, 1)),
    ],
    ids=["tensor", "lines", "blocks", "blocks_swapped"],
)
def test_float8_scales_are_told_by_their_shapes(xp, a_scales, a_block, b_scales, b_block):
    a, b = values(2, 130, 144), values(144, 136)
    scale_a, scale_b = 2.0 ** values(*a_scales, low=1), 2.0 ** -values(*b_scales, low=0)
    found = kukri.matmul(
        xp.put(a, "float8_e4m3fn"),
        xp.put(b, "float8_e4m3fn"),
        scale_a=xp.put(scale_a),
        scale_b=xp.put(scale_b),
        out_dtype=xp.dtype("float32"),
    )
    scaled_a = a * _spread(np.atleast_2d(scale_a), a.shape, a_block)
    check(xp, found, scaled_a @ (b * _spread(np.atleast_2d(scale_b), b.shape, b_block)))
