"""Factorisations and solves in every framework, against NumPy."""

import pickle

import numpy as np
import pytest

import kukri
from frameworks import CuPy, Jax, check, emulator, refused
from matrices import COMPLEX, REAL, K, N, adjoint, close, definite, general, normal, only, triangle

both_dtypes = pytest.mark.parametrize("dtype", [REAL, COMPLEX])
both_triangles = pytest.mark.parametrize("upper", [False, True])
both_sides = pytest.mark.parametrize("left", [True, False])


def solution(a, b, left=True):
    return np.linalg.solve(a, b) if left else adjoint(np.linalg.solve(adjoint(a), adjoint(b)))


def right_hand_side(left, *batch, dtype=REAL):
    return normal(*batch, *((N, K) if left else (K, N)), dtype=dtype)


def with_zero_pivot(a, pivot):
    a = a.copy()
    a[:, pivot - 1] = 0
    return a


@both_dtypes
@both_triangles
def test_cholesky_and_its_solve(xp, dtype, upper):
    a, b = definite(2, dtype=dtype), normal(N, K, dtype=dtype)
    given, rhs = xp.put(only(a, upper), dtype), xp.put(b, dtype)
    factor = kukri.cholesky(given, upper=upper)
    low = np.linalg.cholesky(a)
    close(xp, factor, adjoint(low) if upper else low)
    assert not triangle(xp.get(factor), not upper, strict=True).any()
    close(xp, kukri.cholesky_solve(rhs, xp.put(only(xp.get(factor), upper), dtype), upper), solution(a, b))
    np.testing.assert_array_equal(xp.get(given), only(a, upper))
    check(xp, rhs, b)


@pytest.mark.parametrize("shape", [(N, N), (N, K), (K, N), (2, 3, N, N)])
def test_lu_factor(xp, shape):
    a = normal(*shape)
    given = xp.put(a, REAL)
    factors, pivots = kukri.lu_factor(given)
    check(xp, given, a)
    rows, cols = shape[-2:]
    steps = min(rows, cols)
    assert pivots.dtype == xp.dtype("int32")
    assert tuple(pivots.shape) == (*shape[:-2], steps)
    for index in np.ndindex(shape[:-2]):
        both, swapped = xp.get(factors)[index], a[index].copy()
        for row, pivot in enumerate(xp.get(pivots)[index].astype(int) - 1):
            swapped[[row, pivot]] = swapped[[pivot, row]]
        low = np.tril(both, -1)[:, :steps] + np.eye(rows, steps)
        assert abs(low).max() <= 1
        np.testing.assert_allclose(low @ np.triu(both)[:steps], swapped, atol=1e-12)


@both_sides
@pytest.mark.parametrize("adjoined", [False, True])
def test_lu_solve(xp, left, adjoined):
    a, b = general(2, dtype=COMPLEX), right_hand_side(left, 2, dtype=COMPLEX)
    factors = kukri.lu_factor(xp.put(a, COMPLEX))
    found = kukri.lu_solve(factors.LU, factors.pivots, xp.put(b, COMPLEX), left=left, adjoint=adjoined)
    close(xp, found, solution(adjoint(a) if adjoined else a, b, left))


@both_sides
@pytest.mark.parametrize(
    ("of_a", "of_b"), [((), ()), ((3,), ()), ((), (2, 3)), ((2, 1), (3,)), ((3, 1, 2), (1, 2, 1)), ((1,), (2, 1))]
)
def test_batches_broadcast(xp, left, of_a, of_b):
    a, b = general(*of_a), right_hand_side(left, *of_b)
    close(xp, kukri.solve(xp.put(a, REAL), xp.put(b, REAL), left=left), solution(a, b, left))


@both_sides
@pytest.mark.parametrize(("of_a", "of_b"), [((), ()), ((3,), ()), ((3,), (3,)), ((N,), (N,))])
def test_vectors(xp, left, of_a, of_b):
    a, b = general(*of_a), normal(*of_b, N)
    expected = np.linalg.solve(a if left else adjoint(a), b[..., None])[..., 0]
    close(xp, kukri.solve(xp.put(a, REAL), xp.put(b, REAL), left=left), expected)


@both_sides
@both_triangles
@pytest.mark.parametrize("unit", [False, True])
def test_solve_triangular(xp, left, upper, unit):
    a, b = definite() / N, right_hand_side(left, 2)
    given = xp.put(only(a, upper, unit), REAL)
    found = kukri.solve_triangular(given, xp.put(b, REAL), upper=upper, left=left, unitriangular=unit)
    close(xp, found, solution(triangle(a, upper, unit) + unit * np.eye(N), b, left))


@pytest.mark.own_kernel
@pytest.mark.parametrize("precision", ["f32", "f32x3"])
def test_large_matrices_of_float32(xp, precision):
    n = 150 if xp.emulated else 1100
    a, b = definite(n=n).astype("float32"), normal(n, K).astype("float32")
    expected = solution(a.astype(REAL), b)
    factor = kukri.cholesky(xp.put(a), precision=precision)
    for found in (
        kukri.cholesky_solve(xp.put(b), factor, precision=precision),
        kukri.solve(xp.put(a), xp.put(b), precision=precision),
    ):
        assert abs(xp.get(found) - expected).max() < 5e-5 * abs(expected).max()


def test_empty_sizes(xp):
    def zeros(*shape):
        return xp.put(np.zeros(shape), REAL)

    factor, info = kukri.cholesky_ex(zeros(2, 0, 0))
    check(xp, factor, np.zeros((2, 0, 0)))
    check(xp, info, [0, 0])
    check(xp, kukri.cholesky(zeros(0, N, N)), np.zeros((0, N, N)))
    factors, pivots, info = kukri.lu_factor_ex(zeros(N, 0))
    assert (tuple(factors.shape), tuple(pivots.shape), xp.get(info)) == ((N, 0), (0,), 0)
    check(xp, kukri.solve(zeros(0, 0), zeros(0, K)), np.zeros((0, K)))
    check(xp, kukri.solve(xp.put(general(), REAL), zeros(N, 0)), np.zeros((N, 0)))
    assert kukri.refined_solve(zeros(0, 0), zeros(0))[1:] == (False, 0)


def test_strides(mutable):
    a, b = general(3, 2), normal(2, 3, N, K)
    wide = mutable.put(np.repeat(a, 2, axis=-1), REAL)
    given = mutable.permuted(wide[..., ::2], 1, 0, 3, 2)
    close(mutable, kukri.solve(given, mutable.put(b, REAL)), solution(a.transpose(1, 0, 3, 2), b))


def test_out_with_batches_that_do_not_lie_evenly(mutable):
    a = general(3, 2)
    whole, pivots, info = (
        mutable.poisoned(3, 3, N, N, dtype=REAL),
        *(mutable.put(np.full(shape, -1), "int32") for shape in ((3, 2, N), (3, 2))),
    )
    out = (whole[:, :2], pivots, info)
    found = kukri.lu_factor_ex(mutable.put(a, REAL), out=out)
    assert all(x is y for x, y in zip(found, out, strict=True))
    assert np.isnan(mutable.get(whole[:, 2])).all()
    check(mutable, info, np.zeros((3, 2)))
    b = normal(N, K)
    close(mutable, kukri.lu_solve(out[0], pivots, mutable.put(b, REAL)), solution(a, b))


def test_in_place(mutable):
    a, b = definite(), normal(N)
    factor, x = mutable.put(a, REAL), mutable.put(b, REAL)
    assert kukri.cholesky(factor, out=factor) is factor
    close(mutable, factor, np.linalg.cholesky(a))
    assert kukri.cholesky_solve(x, factor, out=x) is x
    close(mutable, x, solution(a, b))


def test_failures_name_the_pivot(xp):
    a = definite(2, 3)
    a[1, 0] = with_zero_pivot(a[1, 0], 5)
    a[1, 2] = with_zero_pivot(a[1, 2], 2)
    given, b = xp.put(a, REAL), xp.put(normal(N, K), REAL)
    with refused(kukri.LinAlgError, "batch element [1, 0] of a is not positive definite: pivot 5 ") as caught:
        kukri.cholesky(given)
    assert (caught.value.pivot, caught.value.batch_index) == (5, (1, 0))
    with refused(np.linalg.LinAlgError, "batch element [1, 0] of a is singular: pivot 5 "):
        kukri.solve(given, b)
    with refused(RuntimeError, "a is singular: pivot 2 "):
        kukri.lu_factor(given[1, 2])
    with refused(kukri.LinAlgError, "pivot 5 "):
        kukri.solve_ex(given, b, check_errors=True)
    for results in (kukri.cholesky_ex(given), kukri.lu_factor_ex(given), kukri.solve_ex(given, b)):
        assert results.info.dtype == xp.dtype("int32")
        check(xp, results.info, [[0, 0, 0], [5, 0, 2]])


@pytest.mark.parametrize(("left", "adjoined"), [(True, False), (False, False), (True, True)])
@pytest.mark.parametrize(("change", "dtype"), [(-1, "int32"), (N, "int32"), (-99, "int64"), (2**32, "int64")])
def test_pivots_out_of_range(xp, left, adjoined, change, dtype):
    a, b = general(2), right_hand_side(left, 2)
    factors = kukri.lu_factor(xp.put(a, REAL))
    pivots = xp.put(xp.get(factors.pivots) + np.array([[0], [change]]), dtype)

    def solve():
        return kukri.lu_solve(factors.LU, pivots, xp.put(b, REAL), left=left, adjoint=adjoined)

    if xp.emulated:  # JAX wraps the error in its own.
        with refused(Exception if not xp.mutable else ValueError, "Add 1 to pivots that count from 0"):
            xp.get(solve())
    else:
        x = solve()
        close(xp, x[0], solution(adjoint(a) if adjoined else a, b, left)[0])
        assert np.isnan(xp.get(x)[1]).all()


def test_a_failure_leaves_b_and_can_be_pickled(mutable):
    b = normal(N)
    x = mutable.put(b, REAL)
    with pytest.raises(kukri.LinAlgError) as caught:
        kukri.solve(mutable.put(with_zero_pivot(general(), 3), REAL), x, out=x)
    check(mutable, x, b)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (type(copy), str(copy), copy.pivot, copy.batch_index) == (type(caught.value), str(caught.value), 3, ())


def test_refined_solve(xp):
    a, b = general(), normal(N)
    x, fell_back, iterations = kukri.refined_solve(xp.put(a, REAL), xp.put(b, REAL))
    check(xp, x, solution(a, b), 1e-14)
    assert fell_back is False
    assert 1 <= iterations <= 5

    rotation = np.linalg.qr(normal(N, N))[0]
    hard = rotation * np.logspace(0, -12, N) @ rotation.T
    found = kukri.refined_solve(xp.put(hard, REAL), xp.put(b, REAL))
    assert found.fell_back is True
    assert abs(hard @ xp.get(found.result) - b).max() < 1e-14 * abs(xp.get(found.result)).max()
    with refused(kukri.LinAlgError, "a is singular: pivot 4 "):
        kukri.refined_solve(xp.put(with_zero_pivot(a, 4), REAL), xp.put(b, REAL))


def test_mistakes(xp):
    a, b, pivots = xp.put(definite(), REAL), xp.put(normal(N, K), REAL), xp.put(np.ones(N), "int32")
    with refused(ValueError, "a has the shape (13, 6): it must be a square matrix"):
        kukri.cholesky(b)
    with refused(ValueError, "a has the shape (13,): it must be a matrix"):
        kukri.lu_factor(a[0])
    with refused(ValueError, "a has the shape (13, 13) and b (13, 6): b needs 13 columns"):
        kukri.solve(a, b, left=False)
    with refused(ValueError, "factor has the shape (13, 13) and b (6,): b needs 13 elements"):
        kukri.cholesky_solve(b[0], a)
    with refused(ValueError, "their batch dimensions must be equal, or 1"):
        kukri.solve(xp.put(general(2), REAL), xp.put(normal(3, N, K), REAL))
    with refused(ValueError, "LU has the shape (13, 13) and pivots (12,)"):
        kukri.lu_solve(a, pivots[1:], b)
    with refused(ValueError, "refined_solve takes one matrix"):
        kukri.refined_solve(a[None], b)
    with refused(TypeError, "pivots has the dtype float64: it must be int32 or int64"):
        kukri.lu_solve(a, a[0], b)
    with refused(TypeError, "b has the dtype float32 and a float64"):
        kukri.solve(a, xp.put(normal(N)))
    with refused(TypeError, "b has the type list"):
        kukri.solve(a, [1.0] * N)
    with refused(TypeError, "a has the dtype float16: it must be float32, float64"):
        kukri.cholesky(xp.put(definite(), "float16"))
    with refused(TypeError, "a has the dtype float32: it must be float64 or complex128"):
        kukri.refined_solve(xp.put(general()), xp.put(normal(N)))
    with refused(TypeError, "upper is 'U': it must be True or False"):
        kukri.solve_triangular(a, b, upper="U")
    with refused(ValueError, "precision is 'high'"):
        kukri.cholesky(a, precision="high")


def test_a_refused_call_leaves_out_alone(mutable):
    values = definite()
    a, b = mutable.put(values, REAL), mutable.put(normal(N, N), REAL)
    out = mutable.poisoned(N, N, dtype=REAL)
    with refused(ValueError, "out overlaps a: give it memory of its own (only b may be out"):
        kukri.solve_triangular(a, b, upper=False, out=a)
    with refused(ValueError, "out overlaps a"):
        kukri.cholesky(a.T, out=a)
    with refused(ValueError, "out has the shape (13, 13): it must be (13,)"):
        kukri.solve(a, b[0], out=out)
    with refused(ValueError, "precision"):
        kukri.cholesky(a, precision="f32x3", out=out)
    with refused(TypeError, "out has the dtype float32 and a float64"):
        kukri.cholesky(a, out=mutable.poisoned(N, N))
    with refused(TypeError, "it must be a tuple of 2 arrays"):
        kukri.lu_factor(a, out=out)
    with refused(TypeError, "out's pivots has the dtype float64: it must be int32"):
        kukri.lu_factor(a, out=(out, b[0]))
    check(mutable, a, values)
    assert np.isnan(mutable.get(out)).all()


def test_cupy_graphs():
    xp = CuPy()
    a, b = definite(n=200), normal(200, K)
    given, rhs = xp.put(a, REAL), xp.put(b, REAL)
    kukri.solve(given, rhs), kukri.cholesky(given)
    xp.module.cuda.Device().synchronize()
    stream, pool = xp.module.cuda.Stream(non_blocking=True), xp.module.cuda.MemoryPool()
    with stream, xp.module.cuda.using_allocator(pool.malloc):
        kukri.solve_ex(given, rhs), kukri.cholesky_ex(given)  # The pool then has the blocks.
        stream.begin_capture()
        (x, info), factor = kukri.solve_ex(given, rhs), kukri.cholesky_ex(given).L
        graph = stream.end_capture()
        given *= 2
        graph.launch(stream)
    stream.synchronize()
    close(xp, x, solution(2 * a, b))
    close(xp, factor, np.linalg.cholesky(2 * a))
    check(xp, info, 0)


def test_jax_transformations():
    xp = Jax()
    jax = xp.module
    a, b = definite(2), normal(N, K)
    given, rhs = xp.put(a, REAL), xp.put(b, REAL)
    singular = xp.put(with_zero_pivot(a[0], 3), REAL)

    def with_itself(a):
        twice = 2 * a
        return kukri.solve_triangular(twice, twice, upper=False)

    with emulator() if xp.emulated else jax.default_device(None):
        close(xp, jax.jit(lambda a, b: kukri.cholesky_solve(b, kukri.cholesky(a)))(given, rhs), solution(a, b))
        close(xp, jax.vmap(kukri.solve, (0, None))(given, rhs), solution(a, b))
        close(xp, jax.jit(with_itself)(given), solution(np.tril(a), a))
        assert not jax.jit(kukri.refined_solve)(given[0], rhs[:, 0]).fell_back
        check(xp, jax.jit(kukri.lu_factor_ex)(singular).info, 3)
        for program in (lambda: jax.jit(kukri.lu_factor)(singular), jax.jit(lambda: kukri.lu_factor(singular))):
            with refused(RuntimeError, "a is singular: pivot 3 "):
                jax.block_until_ready(program())
        with refused(TypeError, "cannot be written"):
            kukri.cholesky(given, out=given)
    check(xp, given, a)
