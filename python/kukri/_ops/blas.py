"""BLAS routines. solve_triangular() is trsm.

All arrays of a call are of one kind, on one device and of one dtype: float32, float64, complex64 or complex128. They
may have any strides, and their batch dimensions broadcast. The keywords that matmul() has too mean the same.
"""

from typing import Any

from kukri._base.checks import beta_for, check_kind, check_like, check_out, misfit
from kukri._base.op import Array, Precision
from kukri._dispatch import backend_of
from kukri._specs.routine import (
    RoutineCall,
    batch_of,
    broadcast,
    check_matrix,
    is_vector,
    run_beside,
    run_routine,
    shape_beside,
)

__all__ = ["gemv", "hemm", "her2k", "herk", "symm", "syr2k", "syrk", "trmm"]


def _accumulate(c: Array | None, call: RoutineCall, vectors: bool = False) -> Array:
    """Runs a routine that adds to c."""
    backend = backend_of(call.a)
    call = call._replace(start=c, beta=beta_for(c, call.beta))
    check_out(backend.adapter, call.out, call.shape)
    if c is not None:
        check_kind(backend.adapter, "c", c)
        if broadcast(call.start.shape, call.shape) != call.shape:
            raise ValueError(f"c has the shape {tuple(call.start.shape)}, which does not broadcast to {call.shape}")
        if call.start.ndim == 0:
            call = call._replace(start=call.start[None])
    d: Array = run_routine(backend, call, vectors)[0]
    return d


def _gemv(a: Any, x: Any, c: Array | None, **fields: Any) -> Array:
    backend = backend_of(a)
    check_matrix("a", a, square=False)
    check_like(backend.adapter, "x", x, a)
    if x.ndim == 0 or x.shape[-1] != a.shape[-1]:
        raise misfit(a, x, f"x needs {a.shape[-1]} elements", ("a", "x"))
    shape = (*batch_of(a, x, 1, ("a", "x")), a.shape[-2])
    return _accumulate(c, RoutineCall("gemv", shape, a, x, **fields), vectors=True)


def _update(routine: str, a: Any, b: Any, c: Array | None, **fields: Any) -> Array:
    backend = backend_of(a)
    check_matrix("a", a, square=False)
    batch = tuple(a.shape[:-2])
    if routine in ("syr2k", "her2k"):
        check_like(backend.adapter, "b", b, a)
        if tuple(b.shape[-2:]) != tuple(a.shape[-2:]):
            raise misfit(a, b, "their matrices need the same shape")
        batch = batch_of(a, b, 2)
    return _accumulate(c, RoutineCall(routine, (*batch, a.shape[-2], a.shape[-2]), a, b, **fields))


def _symmetric_product(routine: str, a: Any, b: Any, c: Array | None, **fields: Any) -> Array:
    shape = shape_beside(backend_of(a).adapter, a, b, fields["left"], is_vector(b))
    return _accumulate(c, RoutineCall(routine, shape, a, b, **fields), is_vector(b))


# Each spells out its keywords, for editors.
# fmt: off
def gemv(
    a: Array, x: Array, *, c: Array | None = None, alpha: complex | Array = 1.0, beta: complex | Array | None = None,
    precision: Precision | None = None, out: Array | None = None,
) -> Array:
    """alpha * a @ x + beta * c, for a of (..., M, K) and x of (..., K)."""
    return _gemv(a, x, c, alpha=alpha, beta=beta, precision=precision, out=out)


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
    return _update("syrk", a, None, c, upper=upper, alpha=alpha, beta=beta, precision=precision, out=out,
                   out_dtype=out_dtype)


def herk(
    a: Array, *, upper: bool = False, c: Array | None = None, alpha: float | Array = 1.0,
    beta: float | Array | None = None, precision: Precision | None = None, out: Array | None = None,
) -> Array:
    """As syrk(), of alpha * a @ a^H + beta * c for real alpha and beta. The diagonal is read and written as real."""
    return _update("herk", a, None, c, upper=upper, alpha=alpha, beta=beta, precision=precision, out=out)


def syr2k(
    a: Array, b: Array, *, upper: bool = False, c: Array | None = None, alpha: complex | Array = 1.0,
    beta: complex | Array | None = None, precision: Precision | None = None, out: Array | None = None,
) -> Array:
    """As syrk(), of alpha * a @ b^T + alpha * b @ a^T + beta * c."""
    return _update("syr2k", a, b, c, upper=upper, alpha=alpha, beta=beta, precision=precision, out=out)


def her2k(
    a: Array, b: Array, *, upper: bool = False, c: Array | None = None, alpha: complex | Array = 1.0,
    beta: float | Array | None = None, precision: Precision | None = None, out: Array | None = None,
) -> Array:
    """As herk(), of alpha * a @ b^H + conj(alpha) * b @ a^H + beta * c for a real beta."""
    return _update("her2k", a, b, c, upper=upper, alpha=alpha, beta=beta, precision=precision, out=out)


def symm(
    a: Array, b: Array, *, upper: bool = False, left: bool = True, c: Array | None = None, alpha: complex | Array = 1.0,
    beta: complex | Array | None = None, precision: Precision | None = None, out: Array | None = None,
) -> Array:
    """alpha * a @ b + beta * c, or unless `left` with b @ a, for the symmetric matrix that has one triangle of a."""
    return _symmetric_product("symm", a, b, c, upper=upper, left=left, alpha=alpha, beta=beta, precision=precision,
                              out=out)


def hemm(
    a: Array, b: Array, *, upper: bool = False, left: bool = True, c: Array | None = None, alpha: complex | Array = 1.0,
    beta: complex | Array | None = None, precision: Precision | None = None, out: Array | None = None,
) -> Array:
    """As symm(), for a Hermitian matrix, whose diagonal is read as real."""
    return _symmetric_product("hemm", a, b, c, upper=upper, left=left, alpha=alpha, beta=beta, precision=precision,
                              out=out)


def trmm(
    a: Array, b: Array, *, upper: bool, left: bool = True, unitriangular: bool = False, alpha: complex | Array = 1.0,
    precision: Precision | None = None, out: Array | None = None,
) -> Array:
    """alpha * a @ b, or unless `left` alpha * b @ a, with the arguments of solve_triangular()."""
    return run_beside(backend_of(a), "trmm", a, b, upper=upper, left=left, unit=unitriangular, alpha=alpha,
                      precision=precision, out=out)
# fmt: on
