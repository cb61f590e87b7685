"""Lays out codes and scales as kukri.pack_weights() does, on their own device."""

import functools

import torch
from torch import Tensor

from kukri import _core
from kukri._packed import ENCODINGS, SCALE_DTYPES
from kukri.nn._quantized.rounding import Grid

PANEL, DEPTH = 64, 128  # A block's outputs and inputs.


def format_of(grid: Grid, inputs: int, outputs: int, group: int, scale_dtype: torch.dtype) -> tuple[int, ...]:
    """As PackedWeights.packing."""
    encoding, scales = ENCODINGS.index(grid.encoding), SCALE_DTYPES.index(str(scale_dtype).removeprefix("torch."))
    return 2 if encoding else 1, inputs, outputs, grid.bits, min(group, DEPTH), encoding, scales, 0


@functools.cache
def _orders(packing: tuple[int, ...], device: torch.device) -> list[Tensor]:
    return [torch.tensor(places, device=device).argsort() for places in _core.packed_places(packing)]


def _in_blocks(matrix: Tensor, width: int, order: Tensor) -> Tensor:
    return matrix.unflatten(1, (-1, width)).unflatten(0, (-1, PANEL)).transpose(1, 2).flatten(2)[..., order]


def panels_of(codes: Tensor, scales: Tensor, packing: tuple[int, ...]) -> Tensor:
    """The bytes of outputs x inputs codes that fill whole blocks. `scales` has one for each stored group."""
    of_codes, of_scales = _orders(packing, codes.device)
    values = _in_blocks(codes, DEPTH, of_codes)
    if packing[3] == 4:
        values = values[..., ::2] | (values[..., 1::2] << 4)
    words = scales.view(torch.uint8 if scales.itemsize == 1 else torch.int16)
    return torch.cat(
        [values, _in_blocks(words, DEPTH // packing[4], of_scales).contiguous().view(torch.uint8)], 2
    ).flatten()
