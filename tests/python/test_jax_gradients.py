"""Derivatives of products and convolutions under JAX, beside JAX's own."""

import numpy as np
import pytest

import kukri

jax = pytest.importorskip("jax")
jnp = jax.numpy


def double_precision():
    return (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64(True)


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


@pytest.mark.parametrize("case", CASES)
def test_tangents_match_float64(jax_xp, case):
    ours, theirs, shapes = CASES[case]
    dice = np.random.default_rng(0)
    values, tangents = ([dice.normal(size=shape) / 2 for shape in shapes] for _ in range(2))
    given = ([jax_xp.put(each, "float32") for each in arrays] for arrays in (values, tangents))
    found = jax.jit(lambda *each: jax.jvp(ours, *each))(*given)
    with double_precision():
        expected = jax.jvp(theirs, values, tangents)
    assert expected[1].dtype == np.float64
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)


def sharing_b(function):
    mesh, spec = jax.sharding.Mesh(jax.devices()[:2], "x"), jax.sharding.PartitionSpec
    return jax.shard_map(function, mesh=mesh, in_specs=(spec("x"), spec()), out_specs=spec("x"))


def gradients(function):
    return jax.grad(lambda *each: jnp.sin(function(*each)).sum(), (0, 1))


TRANSFORMS = {
    "jacfwd": lambda f: jax.jacfwd(f, 1),
    "hessian": lambda f: jax.hessian(lambda a, b: jnp.sin(f(a, b)).sum(), 1),
    "jvp of jvp": lambda f: lambda a, b: jax.jacfwd(jax.jacfwd(lambda s: f(s * a, s * b)))(0.5),
    "grad of vmap": lambda f: gradients(lambda a, b: jax.vmap(f, (1, None))(a.swapaxes(0, 1), b)),
    "grad of shard_map": lambda f: gradients(sharing_b(f)),
}


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_transforms_nest(jax_xp, transform):
    dice = np.random.default_rng(0)
    values = [dice.normal(size=shape) / 2 for shape in CASES["layer"][2]]
    found = jax.jit(TRANSFORMS[transform](kukri.matmul))(*(jnp.asarray(each, "float32") for each in values))
    with double_precision():
        expected = jax.jit(TRANSFORMS[transform](matmul))(*values)
    for ours, exact in zip(*map(jax.tree.leaves, (found, expected)), strict=True):
        np.testing.assert_allclose(ours, exact, rtol=1e-4, atol=1e-5)


def test_a_gradient_runs_three_of_kukris_products_and_none_of_jaxs(jax_xp):
    a, b = (jax_xp.put(np.ones(shape), "float32") for shape in CASES["layer"][2])
    program = str(jax.make_jaxpr(gradients(kukri.matmul))(a, b))
    assert program.count("kukri_bilinear[") + program.count("buffer_callback[") == 3
    assert "dot_general" not in program


def test_what_has_no_derivative(jax_xp):
    a = jax_xp.put(np.ones((4, 4)), "float32")
    with pytest.raises(NotImplementedError, match="epilogue"):
        jax.grad(lambda a: kukri.matmul(a, a, epilogue="x * x").sum())(a)
    with pytest.raises(NotImplementedError, match="epilogue"):
        jax.jvp(lambda y: kukri.matmul(a, a, epilogue="x * y", operands={"y": y}), (a,), (a,))
    with pytest.raises(NotImplementedError, match="scale_a"):
        jax.jvp(lambda scale: kukri.matmul(a, a, scale_a=scale), (a[0],), (a[0],))
    with pytest.raises(NotImplementedError, match="fused_matmul has no derivative"):
        jax.grad(lambda a: kukri.fused_matmul(a, a, ["x"])[0].sum())(a)
    with pytest.raises(NotImplementedError, match="only first derivatives"):
        jax.grad(lambda a: jax.grad(lambda a: kukri.rms_norm(a).sum())(a).sum())(a)
    with pytest.raises(TypeError, match="forward-mode"):
        jax.jit(lambda a: jax.jvp(kukri.rms_norm, (a,), (a,)))(a)
