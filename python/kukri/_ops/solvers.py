"""Factorisations and solves, with the conventions of torch.linalg.

All arrays of a call are of one kind, on one device and of one dtype: float32, float64, complex64 or complex128. They
may have any strides, and their batch dimensions broadcast. `precision` is for the products inside a float32 or
complex64 call.
"""

from typing import Any

from kukri._base.adapter import Adapter
from kukri._base.checks import check_indices, check_kind, check_out, misfit
from kukri._base.op import Array, Precision
from kukri._dispatch import backend_of
from kukri._solvers import CholeskyInfo, LUFactors, LUFactorsInfo, RefinedSolution, SolutionInfo
from kukri._specs.routine import ROUTINE, RoutineCall, check_matrix, is_vector, run_beside, run_routine, shape_beside

__all__ = ["cholesky", "cholesky_ex", "cholesky_solve", "lu_factor", "lu_factor_ex", "lu_solve"]
__all__ += ["refined_solve", "solve", "solve_ex", "solve_triangular"]


def _outs(adapter: Adapter, out: Any, count: int) -> tuple[Any, ...]:
    """The `out` of a function with several results."""
    if out is None:
        return (None,) * count
    if not isinstance(out, (tuple, list)) or len(out) != count:
        raise TypeError(f"out has the type {type(out).__name__}: it must be a tuple of {count} arrays")
    for array in out:
        check_kind(adapter, "an element of out", array)
    return tuple(out)


def _factor(routine: str, a: Any, **fields: Any) -> list[Any]:
    backend = backend_of(a)
    check_matrix("a", a, square=routine == "cholesky")
    check_out(backend.adapter, fields.get("out"), a.shape)
    return backend.run(ROUTINE, RoutineCall(routine, tuple(a.shape), start=a, **fields))


def cholesky(a: Array, *, upper: bool = False, precision: Precision | None = None, out: Array | None = None) -> Array:
    """The L of a = L @ L^H, or with `upper` the U of a = U^H @ U. Its other triangle is zero.

    Only that triangle of a counts. `out` may be a. The call waits for its stream, which cholesky_ex() does not.

    Raises:
        LinAlgError: A matrix is not positive definite.
    """
    factor: Array = _factor("cholesky", a, upper=upper, checks=True, precision=precision, out=out)[0]
    return factor


def cholesky_ex(
    a: Array,
    *,
    upper: bool = False,
    check_errors: bool = False,
    precision: Precision | None = None,
    out: tuple[Array, Array] | None = None,
) -> CholeskyInfo:
    """As cholesky(), with an int32 `info` for each matrix: 0, or the first pivot that is not positive, from 1."""
    d, info = _outs(backend_of(a).adapter, out, 2)
    return CholeskyInfo(
        *_factor("cholesky", a, upper=upper, checks=check_errors, precision=precision, out=d, out_info=info)
    )


def cholesky_solve(
    b: Array, factor: Array, upper: bool = False, *, precision: Precision | None = None, out: Array | None = None
) -> Array:
    """The x of a @ x = b, given cholesky(a, upper=upper). b is (..., N, K) or (N,), and may be `out`."""
    backend = backend_of(factor, "factor")
    return run_beside(backend, "cholesky_solve", factor, b, "factor", upper=upper, precision=precision, out=out)


def lu_factor(a: Array, *, precision: Precision | None = None, out: tuple[Array, Array] | None = None) -> LUFactors:
    """Factors a of (..., M, N) with partial pivoting, as LAPACK's getrf does.

    LU holds U, and below it L without its unit diagonal. Row i changed places with row pivots[i] - 1, and the pivots
    are int32. out[0] may be a. The call waits for its stream, which lu_factor_ex() does not.

    Raises:
        LinAlgError: A pivot is zero.
    """
    d, pivots = _outs(backend_of(a).adapter, out, 2)
    return LUFactors(*_factor("lu_factor", a, checks=True, precision=precision, out=d, out_record=pivots)[:2])


def lu_factor_ex(
    a: Array,
    *,
    check_errors: bool = False,
    precision: Precision | None = None,
    out: tuple[Array, Array, Array] | None = None,
) -> LUFactorsInfo:
    """As lu_factor(), with an int32 `info` for each matrix: 0, or the first pivot that is zero, from 1."""
    d, pivots, info = _outs(backend_of(a).adapter, out, 3)
    return LUFactorsInfo(
        *_factor("lu_factor", a, checks=check_errors, precision=precision, out=d, out_record=pivots, out_info=info)
    )


def lu_solve(
    LU: Array,
    pivots: Array,
    b: Array,
    *,
    left: bool = True,
    adjoint: bool = False,
    precision: Precision | None = None,
    out: Array | None = None,
) -> Array:
    """The x of a @ x = b, or unless `left` of x @ a = b, given lu_factor(a). With `adjoint`, a^H takes a's place.

    b is a matrix, a batch of them or one vector, and may be `out`. Pivots count from 1, so add 1 to SciPy's or JAX's.
    A matrix whose pivots[i] is not between i + 1 and N gets a result of NaN, or for arrays on the host a ValueError.
    """
    backend = backend_of(LU, "LU")
    pivots = _read_pivots(backend.adapter, LU, pivots)
    return run_beside(
        backend, "lu_solve", LU, b, "LU", pivots=pivots, left=left, adjoint=adjoint, precision=precision, out=out
    )


def _read_pivots(adapter: Adapter, factors: Any, pivots: Any) -> Any:
    check_matrix("LU", factors, square=True)
    check_indices(adapter, "pivots", pivots, "LU")
    if tuple(pivots.shape) != tuple(factors.shape[:-1]):
        raise misfit(factors, pivots, "each row of LU needs a pivot", ("LU", "pivots"))
    return adapter.saturated_int32(pivots)


def _solve(a: Any, b: Any, left: bool, checks: bool, precision: Any, out: Any, out_info: Any = None) -> SolutionInfo:
    backend = backend_of(a)
    check_kind(backend.adapter, "b", b)
    vectors = is_vector(b) or (b.ndim == a.ndim - 1 and tuple(b.shape) == tuple(a.shape[:-1]))
    check_out(backend.adapter, out, shape_beside(backend.adapter, a, b, left, vectors))
    # A failure is raised before the solve, which may overwrite b.
    factors, pivots, info = _factor(
        "lu_factor", backend.adapter.detached(a), checks=checks, precision=precision, out_info=out_info
    )
    fields: dict[str, Any] = {"pivots": pivots, "original": a, "left": left, "precision": precision, "out": out}
    return SolutionInfo(run_beside(backend, "lu_solve", factors, b, vectors=vectors, **fields), info)


def solve(
    a: Array, b: Array, *, left: bool = True, precision: Precision | None = None, out: Array | None = None
) -> Array:
    """The x of a @ x = b, or unless `left` of x @ a = b, by LU with partial pivoting.

    b holds vectors if it is 1-D or has the shape a.shape[:-1], and otherwise matrices. It may be `out`. The call waits
    for its stream, which solve_ex() does not.

    Raises:
        LinAlgError: A matrix is singular.
    """
    x: Array = _solve(a, b, left, True, precision, out).result
    return x


def solve_ex(
    a: Array,
    b: Array,
    *,
    left: bool = True,
    check_errors: bool = False,
    precision: Precision | None = None,
    out: tuple[Array, Array] | None = None,
) -> SolutionInfo:
    """As solve(), with the `info` of lu_factor_ex()."""
    x, info = _outs(backend_of(a).adapter, out, 2)
    return _solve(a, b, left, check_errors, precision, x, info)


def solve_triangular(
    a: Array,
    b: Array,
    *,
    upper: bool,
    left: bool = True,
    unitriangular: bool = False,
    precision: Precision | None = None,
    out: Array | None = None,
) -> Array:
    """The x of a @ x = b, or unless `left` of x @ a = b, for one triangle of a: BLAS's trsm.

    With `unitriangular` the diagonal counts as ones. A zero on it gives infinities or NaN, and no error. b is a matrix,
    a batch of them or one vector, and may be `out`.
    """
    return run_beside(
        backend_of(a), "trsm", a, b, upper=upper, left=left, unit=unitriangular, precision=precision, out=out
    )


def refined_solve(
    a: Array, b: Array, *, precision: Precision | None = None, out: Array | None = None
) -> RefinedSolution:
    """Solves a @ x = b for one matrix of float64 or complex128, by a factorisation in single precision.

    It refines x until it is as good as solve()'s, and falls back to full precision if that does not converge.
    `precision` is that of the single-precision products. The call waits for its stream.

    Raises:
        LinAlgError: The matrix is singular.
    """
    backend = backend_of(a)
    shape = shape_beside(backend.adapter, a, b, True, is_vector(b))
    if len(shape) > (1 if is_vector(b) else 2):
        raise misfit(a, b, "refined_solve takes one matrix, and no batch")
    check_out(backend.adapter, out, shape)
    call = RoutineCall("refined_solve", shape, a, b, checks=True, precision=precision, out=out)
    x, record, _ = run_routine(backend, call, is_vector(b))
    fell_back, iterations = backend.adapter.integers(record)
    return RefinedSolution(x, fell_back != 0, iterations)
