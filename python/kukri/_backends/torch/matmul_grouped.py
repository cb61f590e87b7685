"""The gradients of grouped products.

Rows outside every group may hold anything, NaN too, in the inputs, in x and in the result's gradient. So they are
either left to grouped products, which do not read them, or replaced: never multiplied by 0.
"""

from typing import Any

import torch
from torch import Tensor

from kukri._backends.torch.matmul_gradients import Backward
from kukri._backends.torch.matmul_rows import add_rows, group_of_each_row, rows_in_groups, rows_in_slots, take_rows
from kukri._backends.torch.precision import wide_dtype
from kukri._specs.matmul import MatmulCall


class _AlongK(Backward):
    """The rows of b, and of a's transpose, are in groups."""

    def _to_factor(self, name: str, a: Tensor, b: Tensor, grad: Tensor, **groups: Any) -> None:
        super()._to_factor(name, a, b, grad, offsets=self._call.offsets)

    def _to_operands(self, a: Tensor, b: Tensor, grad: Tensor, alpha: Any) -> None:
        options = {"alpha": alpha, "offsets": self._call.offsets}
        if "a" in self._wanted:
            self._found["a"] = self._product(b.conj(), grad.mT, **options).mT
        if "b" in self._wanted:
            self._found["b"] = self._product(a.mH, grad, **options)


class _SomeRows(Backward):
    """A product that writes only some of its rows."""

    def _masked(self, tensor: Tensor) -> Tensor:
        """With zeros in the other rows."""
        raise NotImplementedError

    def _groups(self) -> dict[str, Any]:
        return {"offsets": self._call.offsets, "counts": self._call.counts}

    def gradients(self, of_d: Tensor | None, of_x: Tensor | None) -> dict[str, Tensor]:
        if torch.is_grad_enabled():  # A second derivative would multiply those rows by 0.
            self._x, of_d, of_x = (None if each is None else self._masked(each) for each in (self._x, of_d, of_x))
        return super().gradients(of_d, of_x)

    def _summed(self, name: str, grad: Tensor, shape: tuple[int, ...], dtype: Any) -> Tensor:
        return super()._summed(name, self._masked(grad), shape, dtype)

    def _to_factor(self, name: str, a: Tensor, b: Tensor, grad: Tensor, **groups: Any) -> None:
        super()._to_factor(name, a, b, grad, gather=self._call.gather, **self._groups())

    def _of_rows(self, b: Tensor, grad: Tensor, **options: Any) -> Tensor:
        return self._product(grad, b.mH, batch_invariant=self._call.batch_invariant, **options, **self._groups())


class _Slots(_SomeRows):
    def _masked(self, tensor: Tensor) -> Tensor:
        return torch.where(rows_in_slots(self._call.counts, tensor.shape[1]), tensor, 0)

    def _to_operands(self, a: Tensor, b: Tensor, grad: Tensor, alpha: Any) -> None:
        if "a" in self._wanted:
            self._found["a"] = self._of_rows(b, grad, alpha=alpha)
        if "b" in self._wanted:
            self._found["b"] = self._of_weights(self._masked(a), b, self._masked(grad), alpha=alpha)


class _Rows(_SomeRows):
    def _masked(self, tensor: Tensor) -> Tensor:
        return torch.where(rows_in_groups(self._call.offsets, tensor.shape[-2]), tensor, 0)

    def _follows_gather(self, name: str, shape: tuple[int, ...]) -> bool:
        return name == "scale_a" and self._call.gather is not None and len(shape) > 1 and shape[-2] != 1

    def gradients(self, of_d: Tensor | None, of_x: Tensor | None) -> dict[str, Tensor]:
        if of_d is not None and self._call.scatter is not None:
            of_d = take_rows(of_d, self._call.scatter)
        return super().gradients(of_d, of_x)

    def _factor(self, name: str) -> Tensor:
        factor = super()._factor(name)
        if self._follows_gather(name, factor.shape):
            factor = take_rows(factor, self._call.gather)
        if factor.dim() < 3:
            return factor
        offsets, rows = self._call.offsets, (self._call.a if self._call.gather is None else self._call.gather).shape[0]
        if factor.shape[0] <= 1:
            return factor.sum(0) if factor.shape[0] == 1 else factor.new_zeros(())
        groups = group_of_each_row(offsets, rows).clamp(max=offsets.shape[0] - 1)
        return factor[groups, 0 if factor.shape[1] == 1 else torch.arange(rows, device=offsets.device)]

    def _summed(self, name: str, grad: Tensor, shape: tuple[int, ...], dtype: Any) -> Tensor:
        offsets, rows = self._call.offsets, grad.shape[0]
        if len(shape) < 3 or shape[0] == 1:
            grad = self._masked(grad)
        elif shape[1] == 1:  # A product sums each group's rows, and unlike atomic additions in a fixed order.
            grad = self._matmul(grad.new_ones(1, rows), grad, offsets=offsets, out_dtype=wide_dtype(grad.dtype))
        else:
            groups = torch.arange(shape[0], device=offsets.device)[:, None, None]
            grad = torch.where(group_of_each_row(offsets, rows)[:, None] == groups, grad, 0)
        if self._follows_gather(name, shape):
            grad = add_rows(grad.sum(-1, keepdim=True), self._call.gather, shape[-2])
        return Backward._summed(self, name, grad, shape, dtype)

    def _to_operands(self, a: Tensor, b: Tensor, grad: Tensor, alpha: Any) -> None:
        gather = self._call.gather
        if "a" in self._wanted and gather is None:
            self._found["a"] = self._of_rows(b, grad, alpha=alpha)
        elif "a" in self._wanted:  # A row that is gathered many times gets a sum, whose parts must not be rounded.
            total = add_rows(self._of_rows(b, grad, alpha=alpha, out_dtype=wide_dtype(a.dtype)), gather, a.shape[0])
            self._found["a"] = total.to(a.dtype)
            del total  # The gradient of b can use its memory.
        if "b" in self._wanted:
            rows = a if gather is None else take_rows(a, gather)
            self._found["b"] = self._of_weights(rows, b, grad, alpha=alpha, offsets=self._call.offsets)


def backward_of(call: MatmulCall) -> type[Backward]:
    if call.counts is not None:
        return _Slots
    if call.offsets is not None:
        return _Rows if call.b.dim() == (3 if call.packing is None else 2) else _AlongK
    return Backward
