"""JAX on meshes of devices, and JAX's own rules for types. With fewer than four devices the mesh has one."""

import itertools

import numpy as np
import pytest

import kukri
from conv.test_conv import W, X
from convolutions import reference
from frameworks import check, refused, values
from matmul.test_grouped import ENDS, SHORT, by_rows
from matmul.test_grouped import operands as grouped_operands
from matmul.test_packed import Quantized
from matrices import COMPLEX, REAL, K, N, close, definite, general, normal

jax = pytest.importorskip("jax")
jnp, P = jax.numpy, jax.sharding.PartitionSpec


@pytest.fixture
def xp(jax_xp):
    return jax_xp


def mesh_of(kind):
    side = 2 if jax.device_count() >= 4 else 1
    devices = np.array(jax.devices()[: side * side]).reshape(side, side)
    return jax.sharding.Mesh(devices, ("x", "y"), axis_types=(getattr(jax.sharding.AxisType, kind),) * 2)


def place(array, mesh, *spec):
    return jax.device_put(array, jax.sharding.NamedSharding(mesh, P(*spec)))


def type_of(array):
    """Such as float32[4@x,6]{y}: with the explicit axes that it is sharded over, and those that it varies over."""
    return jax.typeof(array).str_short()


def product(xp):
    a, b = values(19, 13), values(13, 21)
    return kukri.matmul, [xp.put(a), xp.put(b)], a @ b


def grouped(xp):
    a, b, left, right = grouped_operands(xp)
    return kukri.grouped_matmul, [left, right, xp.put(ENDS, "int32")], by_rows(a, b, ENDS)


def packed(xp):
    matrix = Quantized()
    a, weights = values(19, len(matrix.weights)), matrix.packed(xp)

    def run(a, data):
        return kukri.matmul(a, kukri.PackedWeights(data, None, weights.packing), out_dtype="float32")

    return run, [xp.put(a, "float16"), weights.data], a @ matrix.weights


def convolution(xp):
    x, w = values(*X), values(*W)
    return kukri.conv2d, [xp.put(x), xp.put(w)], reference(x, w)


def gemv(xp):
    a, x = normal(N, K), normal(K)
    return kukri.gemv, [xp.put(a, REAL), xp.put(x, REAL)], a @ x


def syrk(xp):
    a = normal(N, K, dtype=COMPLEX)
    return kukri.syrk, [xp.put(a, COMPLEX)], np.tril(a @ a.T)


def cholesky(xp):
    a = definite()
    return kukri.cholesky, [xp.put(a, REAL)], np.linalg.cholesky(a)


def solve(xp):
    a, b = general(), normal(N, K)
    return kukri.solve, [xp.put(a, REAL), xp.put(b, REAL)], np.linalg.solve(a, b)


OPERATIONS = [product, grouped, packed, convolution, gemv, syrk, cholesky, solve]


def with_terms(xp):
    def run(a, b, c, bias, alpha, gain):
        return kukri.matmul(a, b, c=c, beta=1.0, bias=bias, alpha=alpha, epilogue="x * gain", operands={"gain": gain})

    return run, [xp.put(values(*shape)) for shape in [(4, 3), (3, 5), (4, 5), (5,), (), (5,)]], None


def with_integers(xp):
    def run(a):
        return kukri.lu_factor_ex(a), kukri.cholesky_ex(a), kukri.refined_solve(a, a)

    return run, [xp.put(definite(), REAL)], None


@pytest.mark.parametrize("operation", [*OPERATIONS, with_terms, with_integers])
def test_results_vary_over_the_axes_of_every_operand(xp, operation):
    run, operands, _ = operation(xp)

    def check_types(*operands):
        zero = sum(operand.sum().real.astype("int8") for operand in operands)
        for result in jax.tree.leaves(run(*operands)):
            assert type_of(result) == type_of(jnp.full(result.shape, zero).astype(result.dtype))

    def trace(axes):
        """Each operand varies over the axis beside it."""

        def body(x, y):
            zeros = {None: 0, "x": x[0], "y": y[0]}
            pairs = zip(operands, axes, strict=True)
            check_types(*(operand + jnp.asarray(zeros[axis], operand.dtype) for operand, axis in pairs))

        jax.eval_shape(
            jax.shard_map(body, mesh=mesh_of("Auto"), in_specs=(P("x"), P("y")), out_specs=None), *[jnp.zeros(2)] * 2
        )

    count = len(operands)
    trace([None] * count)
    trace(list(itertools.islice(itertools.cycle("xy"), count)))
    for index in range(count):
        trace([None] * index + ["x"] + [None] * (count - index - 1))


@pytest.mark.parametrize("operation", OPERATIONS)
def test_each_device_of_a_shard_map_works_on_its_own_part(xp, operation):
    run, (first, *others), expected = operation(xp)
    mesh = mesh_of("Auto")
    factors = np.array([1.0, 4.0][: mesh.shape["x"]])
    power = {syrk: 2, cholesky: 0.5, solve: -1}.get(operation, 1)
    stack = jnp.stack([first * factor for factor in factors.tolist()])
    mapped = jax.shard_map(lambda part: run(part[0], *others)[None], mesh=mesh, in_specs=P("x"), out_specs=P("x"))
    close(xp, jax.jit(mapped)(stack), np.multiply.outer(factors**power, expected))


def test_a_missing_psum_is_noticed(xp):
    a, b = values(19, 26), values(26, 21)

    def mapped(body):
        return jax.shard_map(body, mesh=mesh_of("Auto"), in_specs=(P(None, "x"), P("x")), out_specs=P())

    with pytest.raises(ValueError, match="out_specs"):
        mapped(kukri.matmul)(xp.put(a), xp.put(b))
    check(xp, mapped(lambda a, b: jax.lax.psum(kukri.matmul(a, b), "x"))(xp.put(a), xp.put(b)), a @ b)


def test_a_shard_map_over_some_of_the_axes(xp):
    a, b, mesh = values(2, 20, 13), values(13, 21), mesh_of("Auto")
    mapped = jax.shard_map(kukri.matmul, mesh=mesh, axis_names={"x"}, in_specs=(P("x"), P()), out_specs=P("x"))
    check(xp, jax.jit(mapped)(place(xp.put(a), mesh, "x", "y"), xp.put(b)), a @ b)


def test_partial_sums_are_refused(xp):
    if jax.device_count() < 4 or jax.__version_info__ < (0, 9):
        pytest.skip("JAX makes no partial sums here")
    mesh, a = mesh_of("Explicit"), xp.put(values(4, 4))
    unreduced = jax.sharding.NamedSharding(mesh, P(unreduced={"x"}))
    partial = jnp.matmul(place(a, mesh, None, "x"), place(a, mesh, "x"), out_sharding=unreduced)
    with refused(ValueError, "a is unreduced over the mesh axes ['x']"):
        kukri.matmul(partial, a)


@pytest.mark.parametrize("kind", ["Manual", "Auto", "Explicit"])
def test_a_result_can_be_the_carry_of_a_scan(xp, kind):
    a, layers = values(38, 13), values(2, 13, 13)

    def run(a, layers):
        return jax.lax.scan(lambda x, w: (kukri.matmul(x, w), None), a, layers)[0]

    mesh = mesh_of("Auto" if kind == "Manual" else kind)
    if kind == "Manual":
        run = jax.shard_map(run, mesh=mesh, in_specs=(P("x"), P()), out_specs=P("x"))
    check(xp, jax.jit(run)(place(xp.put(a), mesh, "x"), place(xp.put(layers), mesh)), a @ layers[0] @ layers[1])


@pytest.mark.parametrize("kind", ["Auto", "Explicit"])
@pytest.mark.parametrize("jitted", [False, True])
def test_sharded_arrays_outside_shard_map(xp, kind, jitted):
    mesh, wrap = mesh_of(kind), jax.jit if jitted else lambda function: function
    a, b = values(38, 26), values(26, 22)
    check(xp, wrap(kukri.matmul)(place(xp.put(a), mesh, "x", "y"), place(xp.put(b), mesh, "y")), a @ b)
    check(xp, wrap(kukri.matmul)(xp.put(a), place(xp.put(b), mesh, None, "y")), a @ b)
    matrices, sides = general(2), normal(2, N, K)
    found = wrap(kukri.solve)(
        place(xp.put(matrices, REAL), mesh, "x"), place(xp.put(sides, REAL), mesh, "x", None, "y")
    )
    close(xp, found, np.linalg.solve(matrices, sides))


def pointwise_convolution(x, w):
    return jnp.matmul(w[..., 0, 0], x[..., 0])[..., None]


@pytest.mark.parametrize(
    ("ours", "theirs", "shapes", "specs"),
    [
        (kukri.matmul, jnp.matmul, [(4, 6), (6, 8)], [("x",), (None, "y")]),
        (kukri.matmul, jnp.matmul, [(4, 6), (6, 8)], [(("x", "y"),), ()]),
        (kukri.matmul, jnp.matmul, [(2, 4, 6), (2, 6, 8)], [("x", "y"), ("x",)]),
        (kukri.matmul, jnp.matmul, [(4, 6), (2, 6, 8)], [("y",), ("x",)]),
        (kukri.matmul, jnp.matmul, [(2, 4, 6), (6,)], [("x", "y"), ()]),
        (kukri.matmul, jnp.matmul, [(6,), (2, 6, 8)], [(), ("x", None, "y")]),
        (kukri.gemv, jnp.matmul, [(2, 4, 6), (6,)], [("x", "y"), ()]),
        (kukri.conv2d, pointwise_convolution, [(2, 16, 7, 1), (24, 16, 1, 1)], [("x",), ("y",)]),
        (kukri.cholesky, jnp.negative, [(2, 4, 4)], [("x",)]),
        (lambda a: kukri.lu_factor_ex(a).info, lambda a: a.sum((1, 2), "int32"), [(2, 4, 4)], [("x",)]),
        (kukri.solve, lambda a, b: -b, [(4, 4), (4, 6)], [(), (None, "y")]),
    ],
)
def test_results_are_sharded_over_explicit_axes_as_jax_shards_them(xp, ours, theirs, shapes, specs):
    mesh = mesh_of("Explicit")
    operands = [place(xp.put(values(*shape)), mesh, *spec) for shape, spec in zip(shapes, specs, strict=True)]

    def check_types(*operands):
        assert type_of(ours(*operands)) == type_of(theirs(*operands))

    jax.jit(check_types).trace(*operands)


def test_weights_are_packed_from_sharded_arrays(xp):
    matrix, mesh = Quantized(), mesh_of("Auto")
    arrays = xp.put(matrix.q, "uint8"), xp.put(matrix.scales, "float16"), xp.put(matrix.zeros, "int32")
    weights = kukri.pack_weights(*(place(array, mesh, None, "x") for array in arrays))
    weights = kukri.PackedWeights.from_state_dict(weights.state_dict())
    a = values(19, len(matrix.weights))
    check(xp, kukri.matmul(place(xp.put(a, "float16"), mesh), weights, out_dtype="float32"), a @ matrix.weights)


@pytest.mark.parametrize("number", [2, 0.5])
def test_a_traced_number_serves_wherever_a_number_does(xp, number):
    a, b, z = values(19, 13), values(13, 21), normal(N, K, dtype=COMPLEX)
    found = jax.jit(lambda alpha: kukri.matmul(xp.put(a), xp.put(b), alpha=alpha))(number)
    check(xp, found, number * a @ b)
    close(xp, jax.jit(lambda alpha: kukri.syrk(xp.put(z, COMPLEX), alpha=alpha))(number), np.tril(number * z @ z.T))
    found = jax.jit(lambda alpha: kukri.herk(xp.put(z, COMPLEX), alpha=alpha))(number)
    close(xp, found, np.tril(number * z @ z.conj().T))


def test_without_x64(xp):
    a, b = values(19, 13), values(13, 21)
    jax.config.update("jax_enable_x64", False)
    try:
        found = jax.jit(lambda a, b, alpha: kukri.matmul(a, b, alpha=alpha))(a, b, 2)
        assert found.dtype == np.float32
        check(xp, found, 2 * a @ b)
        a, b, left, right = grouped_operands(xp)
        check(xp, kukri.grouped_matmul(left, right, jnp.asarray(ENDS)), by_rows(a, b, ENDS))
    finally:
        jax.config.update("jax_enable_x64", True)


def test_unused_rows_are_zero_in_a_buffer_that_xla_reuses(xp):
    a, b, left, right = grouped_operands(xp)
    found = jax.lax.map(lambda ends: kukri.grouped_matmul(left, right, ends), xp.put([ENDS, SHORT], "int32"))
    check(xp, found, np.stack([by_rows(a, b, ENDS), by_rows(a, b, SHORT)]))


def test_an_int64_index_stays_out_of_range(xp):
    a, b, left, right = grouped_operands(xp)
    check(xp, kukri.grouped_matmul(left, right, xp.put([0, 5, 5, 2**32 + 6], "int64")), by_rows(a, b, ENDS))
