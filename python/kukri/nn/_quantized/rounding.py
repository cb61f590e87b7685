"""Rounds weights to the nearest codes of a format, with each group's scale of the least squared error."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from kukri import _core

Levels = Callable[[Tensor], Tensor]


class Grid(NamedTuple):
    """The values that codes stand for."""

    encoding: str
    bits: int
    # A group's largest magnitude over each of these is tried as its scale. Those above the largest value clip, and
    # negative ones meet the sign of that weight, since integers have one more value on that side.
    divisors: tuple[float, ...]
    nearest: Levels  # The values, in float32.
    code_of: Levels  # Of those, in uint8.


def _integers(bits: int, divisors: tuple[float, ...]) -> Grid:
    half = 1 << (bits - 1)
    return Grid("integer", bits, divisors, lambda x: x.round_().clamp_(-half, half - 1), lambda x: (x + half).byte())


def _table(encoding: str, divisors: tuple[float, ...]) -> Grid:
    values, codes = torch.tensor(_core.code_values(encoding), dtype=torch.float32, device="cpu").sort(stable=True)
    middles = (values[1:] + values[:-1]) / 2

    def look_up(table: Tensor) -> Levels:
        return lambda x: table.to(x.device)[torch.bucketize(x.contiguous(), middles.to(x.device), out_int32=True)]

    return Grid(encoding, 4, divisors, look_up(values), look_up(codes.byte()))


def _as_fp8(x: Tensor) -> Tensor:
    return x.clamp(-448, 448).to(torch.float8_e4m3fn)


# Clipping by more than about 5% lowers the error further, but raises the perplexity: large weights matter most.
GRIDS = {
    "int4": _integers(4, (-7.0, -7.25, -7.5, -7.75, -8.0, -8.2, -8.4)),
    "int8": _integers(8, (127, 130, 134)),
    "fp8": Grid("e4m3", 8, (448,), lambda x: _as_fp8(x).float(), lambda x: _as_fp8(x).view(torch.uint8)),
    "mxfp4": _table("e2m1", (4, 8)),  # The specification's power of two, and the next larger.
    "nvfp4": _table("e2m1", (4, 4.4, 5, 5.5, 6, 6.4)),
    "nf4": _table("nf4", (0.88, 0.92, 0.96, 1, 1.03, 1.06)),
}


def stored_scales(scales: Tensor, dtype: Any) -> Tensor:
    """uint8 is E8M0. Its power of two is the next one down from twice the scale."""
    if dtype == torch.uint8:
        return ((scales.view(torch.int32) >> 23) + 1).clamp_(1, 252).byte()
    return _as_fp8(scales) if dtype == torch.float8_e4m3fn else scales.to(dtype)


def _values_of(scales: Tensor) -> Tensor:
    return (scales.int() << 23).view(torch.float32) if scales.dtype == torch.uint8 else scales.float()


def round_groups(groups: Tensor, grid: Grid, scale_dtype: Any) -> tuple[Tensor, Tensor]:
    """For float32 with the groups along the last axis: the codes, and the scales as they are stored."""

    def nearest(scales: Tensor) -> Tensor:
        return grid.nearest(groups / torch.where(scales == 0, torch.inf, scales))

    low, high = groups.aminmax(dim=-1, keepdim=True)
    extreme = torch.where(-low > high, low, high)
    best = least = None
    for divisor in grid.divisors:
        tried = (extreme if divisor < 0 else extreme.abs()) / divisor
        scales = _values_of(stored_scales(tried, scale_dtype))
        error = torch.linalg.vector_norm(torch.addcmul(groups, nearest(scales), scales, value=-1), dim=-1, keepdim=True)
        best = tried if least is None else torch.where(error < least, tried, best)
        least = error if least is None else torch.minimum(error, least)
    stored = stored_scales(best, scale_dtype)
    return grid.code_of(nearest(_values_of(stored))), stored.squeeze(-1)
