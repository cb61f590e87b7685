"""Matrices in FP8 with one scale each. Products read them along their sums, so training needs both orientations."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from kukri import _core
from kukri._backends.torch.adapter import TORCH
from kukri._specs.matmul import GATED

# Gradients need the range. Everything else gets the extra bit.
VALUES, GRADIENTS = torch.float8_e4m3fn, torch.float8_e5m2
_PITCH = _core.FP8_PITCH


class Quantized(NamedTuple):
    """Of a matrix, or one for each expert."""

    scales: Tensor  # One for each orientation, with the same value.
    values: Tensor
    transposed: Any = None

    def fill(
        self, x: Tensor, activation: Any = None, dy: Any = None, amax: Any = None, fingerprints: Any = None
    ) -> None:
        """With `fingerprints` of the same values it changes nothing."""
        turned = self.transposed, None if self.transposed is None else self.scales[1]
        _core.quantize_into(TORCH, x, activation, dy, amax, self.values, self.scales[0], *turned, fingerprints)


def _padded(like: Tensor, batch: Any, rows: int, cols: int, dtype: Any) -> Tensor:
    pitch = (cols + _PITCH - 1) // _PITCH * _PITCH
    return like.new_empty_strided((*batch, rows, cols), (*[rows * pitch for _ in batch], pitch, 1), dtype=dtype)


def room_for(x: Tensor, dtype: Any, transposes: bool, activation: Any = None, dy: Any = None, _amax: Any = None) -> Any:
    """The arrays of a Quantized."""
    *batch, rows, cols = x.shape
    if activation in GATED and dy is None:
        cols //= 2
    arrays = [x.new_empty((1 + transposes, *batch, 1, 1), dtype=torch.float32), _padded(x, batch, rows, cols, dtype)]
    return [*arrays, _padded(x, batch, cols, rows, dtype)] if transposes else arrays


def quantize(x: Tensor, dtype: Any, transposes: bool, activation: Any = None, dy: Any = None, amax: Any = None) -> Any:
    """As kukri.quantize(), it gives the arrays of a Quantized."""
    arrays = room_for(x, dtype, transposes, activation, dy)
    Quantized(*arrays).fill(x, activation, dy, amax)
    return arrays
