"""Each mistake raises ValueError or TypeError with what was found. None launches a kernel."""

from functools import partial

import numpy as np
import pytest

import kukri
from frameworks import emulator, refused, values


@pytest.mark.parametrize(
    ("a_shape", "b_shape", "message"),
    [
        ((4, 5), (6, 7), "a has the shape (4, 5) and b (6, 7): b needs as many rows"),
        ((5,), (6,), "a has the shape (5,) and b (6,)"),
        ((), (1, 1), "at least one dimension"),
        ((2, 4, 5), (3, 5, 6), "batch dimensions must be equal, or 1"),
        ((1,) * 17, (1, 1), "a has 17 dimensions"),
    ],
)
def test_shapes(xp, a_shape, b_shape, message):
    with refused(ValueError, message):
        kukri.matmul(xp.put(values(*a_shape)), xp.put(values(*b_shape)))


@pytest.mark.parametrize(
    ("a_type", "b_type", "message"),
    [
        ("float32", "float16", "a has the dtype float32 and b float16"),
        ("int32", "int32", "a has the dtype int32 and b int32"),
        ("int64", "int64", "a has the dtype int64: kukri takes float16"),
        ("float32", "bool", "b has the dtype bool"),
    ],
)
def test_types(xp, a_type, b_type, message):
    with refused(TypeError, message):
        kukri.matmul(xp.put(values(4, 4), a_type), xp.put(values(4, 4), b_type))


class Shape(tuple):
    """Stands for an array of float32."""


def _arrays(xp, options):
    return {
        name: xp.put(values(*value))
        if isinstance(value, Shape)
        else _arrays(xp, value)
        if isinstance(value, dict)
        else value
        for name, value in options.items()
    }


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"bias": Shape([4])}, ValueError, "bias has the shape (4,), which does not broadcast to (4, 7)"),
        ({"c": Shape([2, 4, 7]), "beta": 1}, ValueError, "c has the shape (2, 4, 7)"),
        ({"bias": [1.0] * 7}, TypeError, "bias has the type list"),
        ({"beta": 1.5}, ValueError, "beta is 1.5, and there is no c"),
        ({"c": Shape([4, 7])}, ValueError, "c is given, and beta is not"),
        ({"alpha": "2"}, TypeError, "alpha has the type str"),
        ({"alpha": None}, TypeError, "alpha has the type NoneType"),
        ({"alpha": Shape([2])}, ValueError, "alpha has the shape (2,): it must have one element"),
        ({"scale_a": 2.0}, TypeError, "scale_a is 2.0: it must be an array"),
        ({"scale_a": Shape([4, 3])}, ValueError, "(4, 1) for one to a row"),
        ({"scale_b": Shape([4])}, ValueError, "(1, 7) for one to a column"),
        ({"activation": "tanh"}, ValueError, "activation is 'tanh': it must be None or one of none, relu, gelu"),
        ({"activation": abs}, TypeError, "activation has the type"),
        ({"activation": "swiglu"}, ValueError, "an even number of columns"),
        ({"precision": "high"}, ValueError, "precision is 'high': it must be None or one of f32"),
        ({"precision": "f16_sums"}, ValueError, "f16_sums"),
        ({"clamp": 6}, TypeError, "clamp is 6: it must be (low, high)"),
        ({"clamp": (1, 0)}, ValueError, "low must not be above high"),
        ({"operands": {"gain": Shape([7])}}, ValueError, "no epilogue"),
        ({"epilogue": "x", "operands": {"gain": Shape([5])}}, ValueError, "gain has the shape (5,)"),
        ({"epilogue": "x", "operands": dict.fromkeys("abcdefg", Shape())}, ValueError, "there are 7 operands"),
        ({"max_sms": -1}, ValueError, "max_sms is -1"),
        ({"max_sms": 1.5}, TypeError, "max_sms is 1.5"),
        ({"batch_invariant": "no"}, TypeError, "batch_invariant is 'no'"),
        ({"stream": "main"}, TypeError, "stream is 'main'"),
    ],
    ids=lambda value: "-".join(value) if isinstance(value, dict) else "",
)
@pytest.mark.parametrize("function", [kukri.matmul, kukri.matmul_workspace])
def test_keywords(xp, function, options, kind, message):
    with refused(kind, message):
        function(xp.put(values(4, 5)), xp.put(values(5, 7)), **_arrays(xp, options))


def test_c_needs_a_beta(xp):
    a, image = xp.put(values(4, 4)), xp.put(values(4, 4, 4))
    calls = [
        lambda: kukri.grouped_matmul(a, image, xp.put([1, 2, 3, 4], "int32"), c=a),
        lambda: kukri.conv1d(image, image[..., :1], c=image),
        lambda: kukri.conv2d(image, image[..., :1, None], c=image),
        lambda: kukri.conv3d(image[..., None], image[..., :1, None, None], c=image[..., None]),
        lambda: kukri.convolve_workspace(image, image[..., :1], c=image),
        lambda: kukri.gemv(a, a[0], c=a[1]),
        *(partial(routine, a, c=a) for routine in (kukri.syrk, kukri.herk)),
        *(partial(routine, a, a, c=a) for routine in (kukri.syr2k, kukri.her2k, kukri.symm, kukri.hemm)),
    ]
    for call in calls:
        with refused(ValueError, "c is given, and beta is not"):
            call()


def test_masked_elements():
    a = np.ones((4, 4), np.float32)
    with emulator(), refused(TypeError, "b has masked elements"):
        kukri.matmul(a, np.ma.masked_array(a, np.eye(4)))


def test_outputs(mutable):
    a, b, d = (mutable.put(values(4, 4)) for _ in range(3))
    with refused(ValueError, "out has the shape (3, 4): it must be (4, 4)"):
        kukri.matmul(a, b, out=d[:3])
    with refused(TypeError, "out has the dtype float32, and out_dtype is float16"):
        kukri.matmul(a, b, out=d, out_dtype=mutable.dtype("float16"))
    with refused(TypeError, "amax has the dtype float16"):
        kukri.matmul(a, b, amax=mutable.put(0, "float16"))
    with refused(ValueError, "workspace has the shape (4, 4)"):
        kukri.matmul(a, b, workspace=d)
    with refused(ValueError, "out overlaps a"):
        kukri.matmul(a, b, out=a)
    with refused(ValueError, "out overlaps c"):
        kukri.matmul(a, b, c=d.T, beta=1, out=d)
    with refused(ValueError, "pre_activation overlaps out"):
        kukri.matmul(a, b, pre_activation=d, out=d)


def test_batch_has_no_meaning_across_launches(xp):
    with refused(ValueError, "the epilogue uses `batch`"):
        kukri.matmul(xp.put(values(2, 1, 4, 5)), xp.put(values(3, 5, 7)), epilogue="x + batch")


@pytest.mark.own_kernel
def test_an_epilogue_that_does_not_compile(mutable):
    with refused(ValueError, "undefined_name"):
        kukri.matmul(mutable.put(values(4, 5)), mutable.put(values(5, 7)), epilogue="x + undefined_name")


def test_what_only_numpy_can_express():
    a = np.ones((4, 4), np.float32)
    with emulator():
        with refused(ValueError, "out is read-only"):
            kukri.matmul(a, a, out=np.broadcast_to(a.copy(), (4, 4)))
        with refused(ValueError, "out overlaps itself"):
            kukri.matmul(a, a, out=np.lib.stride_tricks.as_strided(a.copy(), strides=(4, 4)))
        with refused(TypeError, "b has the dtype >f4"):
            kukri.matmul(a, a.astype(">f4"))
        with refused(ValueError, "b has strides of (20, 5) bytes"):
            kukri.matmul(a, np.zeros((4, 4), "f4,i1")["f0"])


def test_host_arrays_need_the_emulator(monkeypatch):
    monkeypatch.delenv("KUKRI_DEVICE", raising=False)
    a = np.ones((4, 4), np.float32)
    with emulator(), emulator():
        pass
    with refused(
        ValueError,
        "move it there, or make the call inside `with kukri.emulate():`",
    ):
        kukri.matmul(a, a)


def test_what_is_no_array():
    with refused(TypeError, "a has the type list: it must be a torch.Tensor"):
        kukri.matmul([[1.0]], [[1.0]])
