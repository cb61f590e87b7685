"""The derivatives of the solvers. They are made of calls that have derivatives too, and so hold to any order."""

from typing import Any

import torch
from torch import Tensor

from kukri._fronts import front_of
from kukri._matmul import matmul
from kukri._options import RoutineOptions
from kukri._routine_shapes import run_beside

_SOLVES = ("trsm", "cholesky_solve", "lu_solve")


def saved_for(call: RoutineOptions, result: Tensor) -> tuple[Tensor | None, ...]:
    """No gradient needs the right-hand side, or the matrix that Cholesky factored."""
    if call.routine == "cholesky":
        return (result,)
    return (result, call.a, call.pivots, call.original) if call.routine in _SOLVES else ()


def _product(x: Tensor, y: Tensor, precision: Any) -> Tensor:
    with torch.autocast("cuda" if x.is_cuda else "cpu", enabled=False):
        return matmul(x, y, precision=precision)


def _solve(routine: str, a: Tensor, b: Tensor, call: RoutineOptions, **fields: Any) -> Tensor:
    return run_beside(front_of(a), routine, a, b, precision=call.precision, out=None, **fields)


def _triangle(x: Tensor, upper: bool, strict: bool = False) -> Tensor:
    return x.triu(int(strict)) if upper else x.tril(-int(strict))


def _of_cholesky(call: RoutineOptions, factor: Tensor, grad: Tensor) -> Tensor:
    """The Hermitian gradient L^-H S L^-1, where S is half of the Hermitian matrix with the lower triangle of L^H G."""
    low, grad = (factor.mH, grad.mH) if call.upper else (factor, grad)
    half = 0.5 * _product(low.mH, grad, call.precision).tril()
    inner = _solve("trsm", low.mH, half + half.tril(-1).mH, call, upper=True)
    return _solve("trsm", low, inner, call, upper=False, left=False)


def _of_matrix(call: RoutineOptions, a: Tensor, x: Tensor, of_b: Tensor) -> Tensor:
    """For A X = B it is -(B's gradient) X^H, and on the right -X^H (B's gradient)."""
    u, v = (of_b.mT, x.mT.conj()) if call.left else (x.conj(), of_b)
    if a.dim() == 2:  # One long product, in place of a matrix for each of the batch.
        u, v = u.flatten(0, -2), v.flatten(0, -2)
    return -_product(u.mT, v, call.precision).sum_to_size(a.shape)


def _of_solve(call: RoutineOptions, saved: tuple[Any, ...], grad: Tensor, wanted: set[str]) -> dict[str, Tensor]:
    x, a, pivots, original = saved
    if call.routine == "trsm":
        of_b = _solve("trsm", a.mH, grad, call, upper=not call.upper, left=call.left, unit=call.unit)
    elif call.routine == "cholesky_solve":
        of_b = _solve("cholesky_solve", a, grad, call, upper=call.upper)
    else:
        of_b = _solve(
            "lu_solve", a, grad, call, pivots=pivots, original=original, left=call.left, adjoint=not call.adjoint
        )
    found = {"start": of_b} if "start" in wanted else {}
    if not wanted & {"a", "original"}:
        return found
    of_matrix = _of_matrix(call, a, x, of_b)
    if call.routine == "lu_solve":
        found["original"] = of_matrix.mH if call.adjoint else of_matrix
        return found
    if call.routine == "cholesky_solve":
        both, factor = of_matrix + of_matrix.mH, _triangle(a, call.upper)
        of_matrix = _product(factor, both, call.precision) if call.upper else _product(both, factor, call.precision)
    found["a"] = _triangle(of_matrix, call.upper, call.unit)
    return found


def gradients(call: RoutineOptions, saved: tuple[Any, ...], grad: Tensor, wanted: set[str]) -> dict[str, Tensor]:
    """By the fields of RoutineOptions. That of `start` has the result's shape."""
    if call.routine == "cholesky":
        return {"start": _of_cholesky(call, saved[0], grad)}
    if call.routine == "lu_solve" and "a" in wanted:
        raise NotImplementedError("kukri.lu_solve has no derivative for LU: detach it, or use kukri.solve")
    if call.routine in _SOLVES:
        return _of_solve(call, saved, grad, wanted)
    others = "kukri.solve" if call.routine in ("lu_factor", "refined_solve") else "kukri.matmul"
    raise NotImplementedError(f"kukri.{call.routine} has no derivative: detach its arguments, or use {others}")
