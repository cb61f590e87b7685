"""Makes a quantised layer from dense weights."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from kukri._packed import PackedWeights
from kukri.nn._quantized.layer import LIMITS, NARROW, QuantizedLinear
from kukri.nn._quantized.packed import PackedLinear
from kukri.nn._quantized.packing import DEPTH, PANEL, format_of, panels_of
from kukri.nn._quantized.rounding import GRIDS, round_groups
from kukri.nn._quantized.scaled import ScaledLinear

_GROUPS = {"int4": (128, 64, 32), "nf4": (64, 128, 32, 16), "mxfp4": (32,), "nvfp4": (16,)}  # The default is first.
_BYTE_SCALES = {"mxfp4": torch.uint8, "nvfp4": torch.float8_e4m3fn}
_AT_ONCE = 1 << 25  # Weights. The search holds a few copies of them in float32.
_TINY = torch.finfo(torch.float32).tiny


class Scheme(NamedTuple):
    weights: str
    activations: str | None
    group_size: int | None  # None is all of an output's weights.


def scheme_of(weights: str, activations: str | None, group_size: int | None) -> Scheme:
    if weights not in GRIDS:
        raise ValueError(f"weights is {weights!r}: it must be one of {', '.join(GRIDS)}")
    takes = [None, *(each for each in NARROW if weights in (each, "int4"))]
    if activations not in takes:
        raise ValueError(f"activations is {activations!r}: with weights of {weights} it must be one of {takes}")
    groups = _GROUPS.get(weights, (None,))
    if group_size is not None and group_size not in groups:
        raise ValueError(f"group_size is {group_size!r}: with weights of {weights} it must be one of {list(groups)}")
    return Scheme(weights, activations, int(group_size) if group_size else groups[0])


def _by_outputs(weight: Tensor, name: str) -> tuple[Tensor, Tensor]:
    """8-bit codes, with a scale in float32 for each output."""
    rows = weight.flatten(0, -2)
    parts = [
        round_groups(each.float(), GRIDS[name], torch.float32) for each in rows.split(1 + _AT_ONCE // rows.shape[1])
    ]
    codes, scales = map(torch.cat, zip(*parts, strict=True))
    return codes.view(weight.shape), scales.view(weight.shape[:-1])


def _factors_for(weight: Tensor, scheme: Scheme, dtype: Any) -> Tensor | None:
    """For each output, what brings its weights into the range that their scales or their product need."""
    if scheme.activations is None and scheme.weights != "nvfp4" and dtype != torch.float16:
        return None
    largest = torch.linalg.vector_norm(weight, torch.inf, -1).float()
    if scheme.weights == "nvfp4":  # A block's scale is at most 448, even where its largest weight becomes a 4.
        return (largest.amax(-1, keepdim=True) / (448 * 4)).clamp(min=_TINY).expand_as(largest)
    if scheme.activations is not None:
        return (largest / LIMITS[scheme.activations]).clamp(min=_TINY)
    return (largest / 1024).clamp(min=_TINY).log2().round().exp2()


def _packed_rows(rows: Tensor, factors: Tensor | None, scheme: Scheme, packing: Any, scale_dtype: Any) -> Tensor:
    """Of whole panels, but for the matrix's last."""
    grid, group = GRIDS[scheme.weights], packing[4]
    outputs, inputs = rows.shape
    padding = 0, -inputs % DEPTH, 0, -outputs % PANEL
    if scheme.group_size is None:
        codes = torch.nn.functional.pad(rows, padding, value=128 if grid.encoding == "integer" else 0)
        scales = codes.new_ones(len(codes), codes.shape[1] // group, dtype=scale_dtype)
    else:
        wide = torch.nn.functional.pad(rows.float() if factors is None else rows / factors[:, None], padding)
        codes, scales = round_groups(wide.unflatten(1, (-1, group)), grid, scale_dtype)
    bits = scales.view(torch.uint8 if scales.itemsize == 1 else torch.int16)
    if scale_dtype == torch.uint8 and factors is not None:  # With float16, what lies under its range is 0.
        bits.masked_fill_(bits < 127 - 23, 0)
    bits[outputs:] = bits[:, -(-inputs // group) :] = 0
    return panels_of(codes.flatten(1), scales, packing)


@torch.no_grad()
def quantized_layer(weight: Tensor, scheme: Scheme) -> QuantizedLinear:
    """`weight` is outputs x inputs, or a stack of those. It works on that device."""
    dtype = torch.float16 if weight.dtype == torch.float16 else torch.bfloat16
    if scheme.group_size is None:
        weight, factors = _by_outputs(weight, scheme.weights)
        if scheme.activations is not None:
            signed = weight ^ 128 if scheme.weights == "int8" else weight
            return ScaledLinear(signed.view(NARROW[scheme.weights]), factors)
    else:
        factors = _factors_for(weight, scheme, dtype)
    *stack, outputs, inputs = weight.shape
    scale_dtype = _BYTE_SCALES.get(scheme.weights, dtype)
    packing = format_of(GRIDS[scheme.weights], inputs, outputs, scheme.group_size or DEPTH, scale_dtype)
    step = max(_AT_ONCE // inputs // PANEL, 1) * PANEL
    places = [
        (*index, slice(first, first + step))
        for index in torch.ones(stack).nonzero().tolist()
        for first in range(0, outputs, step)
    ]
    parts = [
        _packed_rows(weight[at], None if factors is None else factors[at], scheme, packing, scale_dtype)
        for at in places
    ]
    state = {"data": torch.cat(parts).view(*stack, -1), "format": torch.tensor(packing, device="cpu")}
    return PackedLinear(PackedWeights.from_state_dict(state), scales=factors, activations=scheme.activations)
