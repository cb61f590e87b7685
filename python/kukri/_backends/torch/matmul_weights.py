"""Packed weights as plain ones, which the gradient of a needs: the kernels read packed weights only along K."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from kukri import _core
from kukri._backends.torch.adapter import TORCH
from kukri._specs.matmul import matrix_shape


def _columns(data: Tensor, packing: Sequence[int], dtype: Any) -> Tensor:
    *stack, rows, cols = matrix_shape(data, packing)
    run = 16 // dtype.itemsize
    return data.new_empty((*stack, cols, (rows + run - 1) // run * run), dtype=dtype)


@torch.library.custom_op(
    "kukri::expand", mutates_args=(), schema="(Tensor data, int[] packing, ScalarType dtype) -> Tensor"
)
def _expand(data: Tensor, packing: Sequence[int], dtype: Any) -> Tensor:
    columns = _columns(data, packing, dtype)
    _core.expand(TORCH, data, tuple(packing), columns)
    return columns


_expand.register_fake(_columns)


def expanded(data: Tensor, packing: Sequence[int], permutation: Tensor | None, dtype: Any) -> Tensor:
    """The K by N matrices, rounded as a product with an a of this dtype rounds them."""
    columns = _expand(data, list(packing), dtype)[..., : packing[1]]
    if permutation is None:
        return columns.mT
    rows, order = permutation.sort()
    columns = columns.index_select(-1, order)
    # If it is no permutation, a NaN in the first column reaches every sum that the gradient of a takes along that row.
    misplaced = rows != torch.arange(packing[1], device=rows.device)
    if dtype.itemsize == 2:  # An a of 8 bits has no gradient.
        columns[..., :1, :].masked_fill_(misplaced, torch.nan)
    return columns.mT
