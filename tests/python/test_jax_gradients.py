"""Derivatives of products and convolutions under JAX, beside JAX's own."""

import numpy as np
import pytest

import kukri

jax = pytest.importorskip("jax")
jnp = jax.numpy


def convolution(x, w, **window):
    return jax.lax.conv_general_dilated(x, w, **window, precision="highest")


def matmul(a, b):
    return jnp.matmul(a, b, precision="highest")


def gated(x):
    return jax.nn.silu(x[..., :3]) * x[..., 3:]


# Each has kukri's function, JAX's, and the shapes of their arguments.
CASES = {
    "layer": (kukri.matmul, matmul, [(2, 5, 7), (7, 6)]),
    "broadcast": (kukri.matmul, matmul, [(3, 1, 5, 7), (2, 7, 6)]),
    "vector on the left": (kukri.matmul, matmul, [(7,), (2, 7, 6)]),
    "vector on the right": (
        lambda a, b: kukri.matmul(a, b, alpha=2.0),
        lambda a, b: 2 * matmul(a, b),
        [(2, 5, 7), (7,)],
    ),
    "formula": (
        lambda a, b, c, bias, s: kukri.matmul(
            a, b, c=c, beta=s, bias=bias, activation="swiglu", clamp=(-0.1, None), scale_d=s
        ),
        lambda a, b, c, bias, s: jnp.maximum(gated(matmul(a, b) + s * c + bias), -0.1) * s,
        [(5, 7), (7, 6), (5, 6), (6,), ()],
    ),
    "groups": (
        lambda a, b: kukri.grouped_matmul(a, b, jnp.array([2, 2, 6])),
        lambda a, b: jnp.concatenate([matmul(a[:2], b[0]), matmul(a[2:6], b[2]), jnp.zeros((1, 6))]),
        [(7, 5), (3, 5, 6)],
    ),
    "conv": (
        lambda x, w, bias, c: kukri.conv1d(x, w, bias, 2, ((1, 0),), c=c, beta=0.5, activation="gelu"),
        lambda x, w, bias, c: jax.nn.gelu(
            convolution(x, w, window_strides=(2,), padding=((1, 0),)) + bias[:, None] + c / 2, approximate=False
        ),
        [(2, 4, 9), (8, 4, 3), (8,), (2, 8, 4)],
    ),
    "transposed": (
        lambda x, w: kukri.conv_transpose1d(x, w, stride=2),
        lambda x, w: convolution(
            x, w.swapaxes(0, 1)[..., ::-1], window_strides=(1,), padding=((2, 2),), lhs_dilation=(2,)
        ),
        [(2, 8, 4), (8, 4, 3)],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_two_derivatives_match(jax_xp, case):
    *functions, shapes = CASES[case]
    dice = np.random.default_rng(0)
    arguments = [jax_xp.put(dice.normal(size=shape) / 2, "float32") for shape in shapes]

    def derivatives(function):
        first = jax.grad(lambda each: jnp.sin(function(*each)).sum())
        return jax.jit(first)(arguments), jax.grad(lambda each: jnp.square(first(each)[0]).sum())(arguments)

    for found, expected in zip(*(jax.tree.leaves(derivatives(each)) for each in functions), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-4)


def test_what_has_no_derivative(jax_xp):
    a = jax_xp.put(np.ones((4, 4)), "float32")
    with pytest.raises(NotImplementedError, match="epilogue"):
        jax.grad(lambda a: kukri.matmul(a, a, epilogue="x * x").sum())(a)
