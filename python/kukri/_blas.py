"""BLAS routines. solve_triangular() is trsm.

All arrays of a call are of one kind, on one device and of one dtype: float32, float64, complex64 or complex128. They
may have any strides, and their batch dimensions broadcast. The keywords that matmul() has too mean the same.
"""

from typing import Any

from kukri._fronts import Front, front_of
from kukri._matmul import Array, Precision
from kukri._options import RoutineOptions, beta_for
from kukri._routine_shapes import (
    batch_of,
    broadcast,
    check_kind,
    check_like,
    check_matrix,
    check_out,
    is_vector,
    misfit,
    run_beside,
    run_on_vectors,
    shape_beside,
)


def _accumulate(front: Front, call: RoutineOptions, vectors: bool = False) -> Any:
    """Runs a routine that adds to c, which is its `start`."""
    c = call.start
    call = call._replace(beta=beta_for(c, call.beta))
    check_out(front.adapter, call.out, call.shape)
    if c is not None:
        check_kind(front.adapter, "c", c)
        if broadcast(c.shape, call.shape) != call.shape:
            raise ValueError(f"c has the shape {tuple(c.shape)}, which does not broadcast to {call.shape}")
        if c.ndim == 0:
            call = call._replace(start=c[None])
    return (run_on_vectors(front, call) if vectors else front.routine(call))[0]


def _gemv(a: Any, x: Any, c: Any, **fields: Any) -> Any:
    front = front_of(a)
    check_matrix("a", a, square=False)
    check_like(front.adapter, "x", x, a)
    if x.ndim == 0 or x.shape[-1] != a.shape[-1]:
        raise misfit(a, x, f"x needs {a.shape[-1]} elements", ("a", "x"))
    shape = (*batch_of(a, x, 1, ("a", "x")), a.shape[-2])
    return _accumulate(front, RoutineOptions("gemv", shape, a, x, c, **fields), vectors=True)


def _update(routine: str, a: Any, b: Any, c: Any, **fields: Any) -> Any:
    front = front_of(a)
    check_matrix("a", a, square=False)
    batch = tuple(a.shape[:-2])
    if routine in ("syr2k", "her2k"):
        check_like(front.adapter, "b", b, a)
        if tuple(b.shape[-2:]) != tuple(a.shape[-2:]):
            raise misfit(a, b, "their matrices need the same shape")
        batch = batch_of(a, b, 2)
    return _accumulate(front, RoutineOptions(routine, (*batch, a.shape[-2], a.shape[-2]), a, b, c, **fields))


def _symmetric_product(routine: str, a: Any, b: Any, c: Any, **fields: Any) -> Any:
    front = front_of(a)
    shape = shape_beside(front.adapter, a, b, fields["left"], is_vector(b))
    return _accumulate(front, RoutineOptions(routine, shape, a, b, c, **fields), is_vector(b))


# Each spells out its keywords, for editors.
# fmt: off
def gemv(
    a: Array, x: Array, *, c: Array | None = None, alpha: complex | Array = 1.0, beta: complex | Array | None = None,
    precision: Precision | None = None, out: Array | None = None,
) -> Array:
    """alpha * a @ x + beta * c, for a of (..., M, K) and x of (..., K)."""
    d: Array = _gemv(a, x, c, alpha=alpha, beta=beta, precision=precision, out=out)
    return d


def syrk(
    a: Array, *, upper: bool = False, c: Array | None = None, alpha: complex | Array = 1.0,
    beta: complex | Array | None = None, precision: Precision | None = None, out: Array | None = None,
    out_dtype: Any = None,
) -> Array:
    """One triangle of alpha * a @ a^T + beta * c. The other is c's, also if beta is 0, or zero without c.

    So with `out=c` the other triangle is neither read nor written. a may also be float16 or bfloat16, with a result of
    that dtype or of float32. By default the result has c's dtype, or else a's.
    """
    if out_dtype is None and out is None:
        out_dtype = getattr(c, "dtype", None)
    d: Array = _update("syrk", a, None, c, upper=upper, alpha=alpha, beta=beta, precision=precision, out=out,
                       out_dtype=out_dtype)
    return d


def herk(
    a: Array, *, upper: bool = False, c: Array | None = None, alpha: float | Array = 1.0,
    beta: float | Array | None = None, precision: Precision | None = None, out: Array | None = None,
) -> Array:
    """As syrk(), of alpha * a @ a^H + beta * c for real alpha and beta. The diagonal is read and written as real."""
    d: Array = _update("herk", a, None, c, upper=upper, alpha=alpha, beta=beta, precision=precision, out=out)
    return d


def syr2k(
    a: Array, b: Array, *, upper: bool = False, c: Array | None = None, alpha: complex | Array = 1.0,
    beta: complex | Array | None = None, precision: Precision | None = None, out: Array | None = None,
) -> Array:
    """As syrk(), of alpha * a @ b^T + alpha * b @ a^T + beta * c."""
    d: Array = _update("syr2k", a, b, c, upper=upper, alpha=alpha, beta=beta, precision=precision, out=out)
    return d


def her2k(
    a: Array, b: Array, *, upper: bool = False, c: Array | None = None, alpha: complex | Array = 1.0,
    beta: float | Array | None = None, precision: Precision | None = None, out: Array | None = None,
) -> Array:
    """As herk(), of alpha * a @ b^H + conj(alpha) * b @ a^H + beta * c for a real beta."""
    d: Array = _update("her2k", a, b, c, upper=upper, alpha=alpha, beta=beta, precision=precision, out=out)
    return d


def symm(
    a: Array, b: Array, *, upper: bool = False, left: bool = True, c: Array | None = None, alpha: complex | Array = 1.0,
    beta: complex | Array | None = None, precision: Precision | None = None, out: Array | None = None,
) -> Array:
    """alpha * a @ b + beta * c, or unless `left` with b @ a, for the symmetric matrix that has one triangle of a."""
    d: Array = _symmetric_product("symm", a, b, c, upper=upper, left=left, alpha=alpha, beta=beta, precision=precision,
                                  out=out)
    return d


def hemm(
    a: Array, b: Array, *, upper: bool = False, left: bool = True, c: Array | None = None, alpha: complex | Array = 1.0,
    beta: complex | Array | None = None, precision: Precision | None = None, out: Array | None = None,
) -> Array:
    """As symm(), for a Hermitian matrix, whose diagonal is read as real."""
    d: Array = _symmetric_product("hemm", a, b, c, upper=upper, left=left, alpha=alpha, beta=beta, precision=precision,
                                  out=out)
    return d


def trmm(
    a: Array, b: Array, *, upper: bool, left: bool = True, unitriangular: bool = False, alpha: complex | Array = 1.0,
    precision: Precision | None = None, out: Array | None = None,
) -> Array:
    """alpha * a @ b, or unless `left` alpha * b @ a, with the arguments of solve_triangular()."""
    d: Array = run_beside(front_of(a), "trmm", a, b, upper=upper, left=left, unit=unitriangular, alpha=alpha,
                          precision=precision, out=out)
    return d
# fmt: on
