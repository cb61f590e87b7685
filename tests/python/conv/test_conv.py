"""Convolutions in every framework. The values are whole numbers, so the results are exact."""

import numpy as np
import pytest

import kukri
from convolutions import is_packed, put_channels_last, reference
from frameworks import Jax, check, emulator, refused, values

FUNCTIONS = {3: kukri.conv1d, 4: kukri.conv2d, 5: kukri.conv3d}
X, W = (2, 16, 7, 6), (24, 16, 3, 2)
Y = (2, 24, 5, 5)


@pytest.mark.parametrize(
    ("x", "w", "settings"),
    [
        ((2, 16, 19), (24, 16, 4), {"stride": 2, "padding": ((3, 1),)}),
        (X, W, {}),
        (X, W, {"stride": (2, 1), "padding": ((0, 2), (1, 0)), "dilation": [1, 2]}),
        ((2, 5, 7, 6), (19, 5, 3, 3), {"padding": 1}),
        ((2, 32, 7, 6), (48, 16, 3, 2), {"groups": 2}),
        ((2, 16, 4, 5, 3), (24, 16, 2, 3, 2), {"stride": (1, 2, 1), "padding": 1}),
    ],
)
def test_shapes(xp, x, w, settings):
    x, w = values(*x), values(*w)
    expected = reference(x, w, **settings)
    check(xp, FUNCTIONS[w.ndim](xp.put(x), xp.put(w), **settings), expected)
    check(xp, FUNCTIONS[w.ndim](xp.put(x[1]), xp.put(w), **settings), expected[1])


@pytest.mark.parametrize("x_last", [False, True])
@pytest.mark.parametrize("w_last", [False, True])
@pytest.mark.parametrize(("x", "w"), [((2, 16, 9), (24, 16, 3)), (X, W), ((2, 16, 3, 4, 3), (24, 16, 2, 2, 2))])
def test_memory_formats(mutable, x, w, x_last, w_last):
    x, w = values(*x), values(*w)
    arrays = [
        put_channels_last(mutable, each) if last else mutable.put(each) for each, last in ((x, x_last), (w, w_last))
    ]
    found = FUNCTIONS[w.ndim](*arrays)
    check(mutable, found, reference(x, w))
    assert is_packed(found, x_last or w_last)


def test_slices(mutable):
    x, w = values(3, 20, 9, 12), values(*W)
    part = np.s_[::2, 3:19, 1:8, ::2]
    check(mutable, kukri.conv2d(put_channels_last(mutable, x)[part], mutable.put(w)), reference(x[part], w))


def test_no_images(xp):
    check(xp, kukri.conv2d(xp.put(values(0, *X[1:])), xp.put(values(*W))), np.zeros((0, *Y[1:])))


def test_bias_and_activation(xp):
    x, w, bias = values(*X), values(*W), values(24)
    found = kukri.conv2d(xp.put(x), xp.put(w), xp.put(bias), activation="relu", max_sms=2)
    check(xp, found, np.maximum(reference(x, w) + bias[:, None, None], 0))


def test_a_residual(xp):
    x, w, c = values(*X), values(*W), values(*Y)
    check(xp, kukri.conv2d(xp.put(x), xp.put(w), c=xp.put(c), beta=-2), reference(x, w) - 2 * c)
    check(xp, kukri.conv2d(xp.put(x), xp.put(w), c=xp.poisoned(*Y), beta=0), reference(x, w))


@pytest.mark.parametrize("channels_last", [False, True])
def test_out_may_be_the_residual(mutable, channels_last):
    x, w, c = values(*X), values(*W), values(*Y)
    out = put_channels_last(mutable, c) if channels_last else mutable.put(c)
    assert kukri.conv2d(mutable.put(x), mutable.put(w), c=out, beta=1, out=out) is out
    check(mutable, out, reference(x, w) + c)


def test_out_may_be_some_channels_of_a_larger_array(mutable):
    x, w, expected = values(*X), values(*W), np.full((2, 40, 5, 5), np.nan)
    whole = put_channels_last(mutable, expected)
    kukri.conv2d(mutable.put(x), mutable.put(w), out=whole[:, 8:32])
    expected[:, 8:32] = reference(x, w)
    np.testing.assert_array_equal(mutable.get(whole), expected)


@pytest.mark.own_kernel
@pytest.mark.parametrize(
    ("dtype", "precision"), [("float16", None), ("bfloat16", None), ("float32", "tf32"), ("float32", "f32x3")]
)
def test_types(xp, dtype, precision):
    x, w = values(*X), values(*W)
    found = kukri.conv2d(xp.put(x, dtype), xp.put(w, dtype), precision=precision, out_dtype=xp.dtype("float32"))
    assert found.dtype == xp.dtype("float32")
    check(xp, found, reference(x, w))


def test_float32_keeps_all_its_bits(xp):
    x, w = values(*X) * (1 + 2**-13), values(*W)
    check(xp, kukri.conv2d(xp.put(x), xp.put(w)), reference(x, w))


def test_preparing_and_the_callers_workspace(mutable):
    x, w = values(*X), values(*W)
    arrays = mutable.put(x), mutable.put(w)
    size = kukri.prepare_convolve(*arrays, None, 2)
    assert size == kukri.convolve_workspace(*arrays, stride=2) > 0
    workspace = mutable.put(np.zeros(size), "uint8")
    kukri.forbid_compiling()
    try:
        check(mutable, kukri.conv2d(*arrays, stride=2, workspace=workspace), reference(x, w, stride=2))
    finally:
        kukri.forbid_compiling(False)
    assert mutable.get(workspace).any()
    with refused(ValueError, f"needs {size}"):
        kukri.conv2d(*arrays, stride=2, workspace=workspace[:16])


def test_jax_transformations():
    xp = Jax()
    x, w = values(*X), values(*W)

    def layer(x, w):
        return kukri.conv2d(x + 1, w) * 2

    with emulator() if xp.emulated else xp.module.default_device(None):
        for run in (xp.module.jit(layer), xp.module.vmap(layer, (0, None))):
            check(xp, run(xp.put(x), xp.put(w)), reference(x + 1, w) * 2)


@pytest.mark.parametrize(
    ("x", "w", "settings", "kind", "message"),
    [
        (X[2:], W, {}, ValueError, "input has the shape (7, 6) and weight (24, 16, 3, 2): conv2d needs 4 dimensions"),
        (X, W[1:], {}, ValueError, "conv2d needs 4 dimensions"),
        (X, W, {"groups": 2}, ValueError, "with groups=2, the input needs 32 channels"),
        (X, W, {"groups": 5}, ValueError, "groups is 5, which must divide the 24 filters"),
        (X, W, {"groups": 0}, ValueError, "groups is 0"),
        (X, (24, 16, 0, 2), {}, ValueError, "a filter needs a tap"),
        (X, W, {"dilation": 4}, ValueError, "axis 0 a filter spans 9 pixels, and the padded input has 7"),
        (X, W, {"stride": 0}, ValueError, "stride is 0: each number must be from 1"),
        (X, W, {"stride": 1.0}, TypeError, "stride is 1.0: it must be made of ints"),
        (X, W, {"stride": (1, 1, 1)}, ValueError, "stride is (1, 1, 1): conv2d needs one entry, or one for each"),
        (X, W, {"padding": (1, -1)}, ValueError, "padding is (1, -1): each number must be from 0"),
        (X, W, {"padding": 2**40}, ValueError, "each number must be from 0 to 2147483647"),
        (X, W, {"padding": [[1, 2, 3], 0]}, ValueError, "an axis takes an int, or a pair"),
        (X, W, {"padding": "full"}, ValueError, "a str must be 'same' or 'valid'"),
        (X, W, {"padding": "same", "stride": 2}, ValueError, "'same' needs a stride of 1"),
        (X, W, {"activation": "swiglu"}, ValueError, "a convolution takes no gated one"),
        (X, W, {"activation": "tanh"}, ValueError, "activation is 'tanh'"),
        (X, W, {"precision": "fast_sums"}, ValueError, "fast_sums"),
        (X, W, {"beta": 1}, ValueError, "there is no c"),
        (X, W, {"beta": "1"}, TypeError, "beta has the type str"),
        (X, W, {"bias": [0] * 24}, TypeError, "bias has the type list"),
    ],
)
def test_mistakes_in_shapes_and_settings(xp, x, w, settings, kind, message):
    with refused(kind, message):
        kukri.conv2d(xp.put(values(*x)), xp.put(values(*w)), **settings)


def test_mistakes_in_arrays(xp):
    x, w = xp.put(values(*X)), xp.put(values(*W))
    with refused(TypeError, "input has the type list"):
        kukri.conv2d([], w)
    with refused(TypeError, "weight has the type NoneType"):
        kukri.conv2d(x, None)
    with refused(TypeError, "input has the dtype float32 and weight float16"):
        kukri.conv2d(x, xp.put(values(*W), "float16"))
    with refused(TypeError, "both must be float16, bfloat16 or float32"):
        kukri.conv2d(xp.put(values(*X), "float64"), xp.put(values(*W), "float64"))
    with refused(TypeError, "the result has the dtype int32"):
        kukri.conv2d(x, w, out_dtype=xp.dtype("int32"))
    with refused(ValueError, "bias has the shape (16,): it must be (24,)"):
        kukri.conv2d(x, w, xp.put(values(16)))
    with refused(ValueError, "c has the shape (2, 16, 7, 6): it must be (2, 24, 5, 5)"):
        kukri.conv2d(x, w, c=x, beta=1)


def test_mistakes_in_out(mutable):
    x, w = mutable.put(values(2, 16, 7, 6)), mutable.put(values(16, 16, 3, 3))
    with refused(ValueError, "out has the shape (2, 16, 7, 6): it must be (2, 16, 5, 4)"):
        kukri.conv2d(x, w, out=mutable.poisoned(*X))
    with refused(ValueError, "out overlaps input"):
        kukri.conv2d(x, w, out=x[:, :, 2:, 1:5])
    with refused(TypeError, "out has the dtype float32, and out_dtype is float16"):
        kukri.conv2d(x, w, out=mutable.poisoned(2, 16, 5, 4), out_dtype=mutable.dtype("float16"))
