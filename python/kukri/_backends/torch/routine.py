"""The derivatives of the solvers. They are made of calls that have derivatives too, and so hold to any order."""

from collections.abc import Container
from typing import Any

from torch import Tensor

from kukri._backends.torch.binding import Binding, Tensors
from kukri._specs.matmul import MATMUL, MatmulCall
from kukri._specs.routine import RoutineCall, run_beside

_SOLVES = ("trsm", "cholesky_solve", "lu_solve")


def _triangle(x: Tensor, upper: bool, strict: bool = False) -> Tensor:
    return x.triu(int(strict)) if upper else x.tril(-int(strict))


class _Routine(Binding):
    records_eagerly = False

    def destinations(self, call: RoutineCall, count: int) -> list[tuple[str, Any]]:
        record = [("out's pivots", call.out_record)] if count == 3 else []
        return [("out", call.out), *record, ("out's info", call.out_info)]

    def saved(self, call: RoutineCall) -> Container[str | int]:
        """No gradient needs the right-hand side, or the matrix that Cholesky factored."""
        return (0, "a", "pivots", "original") if call.routine in (*_SOLVES, "cholesky") else ()

    def _product(self, x: Tensor, y: Tensor, precision: Any) -> Tensor:
        return self.backend.run(MATMUL, MatmulCall(x, y, precision=precision), False)[0]

    def _solve(self, routine: str, a: Tensor, b: Tensor, call: RoutineCall, **fields: Any) -> Tensor:
        return run_beside(self.backend, routine, a, b, precision=call.precision, out=None, **fields)

    def _of_cholesky(self, call: RoutineCall, factor: Tensor, grad: Tensor) -> Tensor:
        """The Hermitian L^-H S L^-1, where S is half of the Hermitian matrix with the lower triangle of L^H G."""
        low, grad = (factor.mH, grad.mH) if call.upper else (factor, grad)
        half = 0.5 * self._product(low.mH, grad, call.precision).tril()
        inner = self._solve("trsm", low.mH, half + half.tril(-1).mH, call, upper=True)
        return self._solve("trsm", low, inner, call, upper=False, left=False)

    def _of_matrix(self, call: RoutineCall, a: Tensor, x: Tensor, of_b: Tensor) -> Tensor:
        """For A X = B it is -(B's gradient) X^H, and on the right -X^H (B's gradient)."""
        u, v = (of_b.mT, x.mT.conj()) if call.left else (x.conj(), of_b)
        if a.dim() == 2:  # One long product, in place of a matrix for each of the batch.
            u, v = u.flatten(0, -2), v.flatten(0, -2)
        return -self._product(u.mT, v, call.precision).sum_to_size(a.shape)

    def _of_solve(self, call: RoutineCall, x: Tensor, grad: Tensor, wanted: set[str]) -> Tensors:
        a = call.a
        if call.routine == "trsm":
            of_b = self._solve("trsm", a.mH, grad, call, upper=not call.upper, left=call.left, unit=call.unit)
        elif call.routine == "cholesky_solve":
            of_b = self._solve("cholesky_solve", a, grad, call, upper=call.upper)
        else:
            factors = {"pivots": call.pivots, "original": call.original}
            of_b = self._solve("lu_solve", a, grad, call, left=call.left, adjoint=not call.adjoint, **factors)
        found = {"start": of_b.sum_to_size(call.start.shape)} if "start" in wanted else {}
        if not wanted & {"a", "original"}:
            return found
        of_matrix = self._of_matrix(call, a, x, of_b)
        if call.routine == "lu_solve":
            found["original"] = of_matrix.mH if call.adjoint else of_matrix
            return found
        if call.routine == "cholesky_solve":
            both, factor = of_matrix + of_matrix.mH, _triangle(a, call.upper)
            of_matrix = (
                self._product(factor, both, call.precision)
                if call.upper
                else self._product(both, factor, call.precision)
            )
        found["a"] = _triangle(of_matrix, call.upper, call.unit)
        return found

    def gradients(self, call: RoutineCall, results: list[Any], grads: list[Any], wanted: set[str]) -> Tensors:
        if grads[0] is None:
            return {}
        if call.routine == "cholesky":
            return {"start": self._of_cholesky(call, results[0], grads[0])}
        if call.routine == "lu_solve" and "a" in wanted:
            raise NotImplementedError("kukri.lu_solve has no derivative for LU: detach it, or use kukri.solve")
        if call.routine in _SOLVES:
            return self._of_solve(call, results[0], grads[0], wanted)
        others = "kukri.solve" if call.routine in ("lu_factor", "refined_solve") else "kukri.matmul"
        raise NotImplementedError(f"kukri.{call.routine} has no derivative: detach its arguments, or use {others}")


BINDING = _Routine
