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
    transposed: Any = None  # With its padding, since a compiled graph would depend on whether a stride hid any.

    def fill(
        self, x: Tensor, activation: Any = None, dy: Any = None, amax: Any = None, fingerprints: Any = None
    ) -> None:
        """With `fingerprints` of the same values it changes nothing."""
        turned = (None, None) if self.transposed is None else (self.transposed[..., : x.shape[-2]], self.scales[1])
        _core.quantize_into(TORCH, x, activation, dy, amax, self.values, self.scales[0], *turned, fingerprints)


def _pitch(length: int) -> int:
    return (length + _PITCH - 1) // _PITCH * _PITCH  # type: ignore[no-any-return]


def room_for(x: Tensor, dtype: Any, transposes: bool, activation: Any = None, dy: Any = None, _amax: Any = None) -> Any:
    """The arrays of a Quantized."""
    *batch, rows, cols = x.shape
    if activation in GATED and dy is None:
        cols //= 2
    strides = *[rows * _pitch(cols) for _ in batch], _pitch(cols), 1
    scales = x.new_empty((1 + transposes, *batch, 1, 1), dtype=torch.float32)
    arrays = [scales, x.new_empty_strided((*batch, rows, cols), strides, dtype=dtype)]
    return [*arrays, x.new_empty((*batch, cols, _pitch(rows)), dtype=dtype)] if transposes else arrays


def quantize(x: Tensor, dtype: Any, transposes: bool, activation: Any = None, dy: Any = None, amax: Any = None) -> Any:
    """As kukri.quantize(), it gives the arrays of a Quantized."""
    arrays = room_for(x, dtype, transposes, activation, dy)
    Quantized(*arrays).fill(x, activation, dy, amax)
    return arrays
