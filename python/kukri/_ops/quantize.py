"""Quantisation to FP8 and int8."""

import math
from typing import Any, NamedTuple

from kukri import _dispatch
from kukri._base.checks import are_sides, check_kind, check_shape
from kukri._base.op import Activation, Input, Meta, Op, OptionalInput
from kukri._specs.matmul import GATED

__all__ = ["prepare_quantize", "quantize"]

Block = tuple[int | None, int | None]

_NARROW = ("float8_e4m3fn", "float8_e5m2", "int8")
_BLOCKS = ((1, None), (None, 1), (None, None), (1, 128), (128, 1), (128, 128))


class QuantizeCall(NamedTuple):
    x: Input
    narrow: str
    block_rows: int  # 0 is all.
    block_cols: int
    transposed: bool
    power_of_two: bool
    max_sms: int | None
    activation: str | None
    dy: OptionalInput
    norm_weight: OptionalInput
    eps: float
    amax: OptionalInput


def _results(xp: Any, call: QuantizeCall) -> list[Meta]:
    *batch, m, n = call.x.shape
    if call.activation in GATED and call.dy is None:
        n //= 2
    metas: list[Meta] = []
    for extents in ((m, n), (n, m))[: 1 + call.transposed]:
        sides = zip(extents, (call.block_rows, call.block_cols), strict=True)
        blocks = [(extent + side - 1) // side if side else 1 for extent, side in sides]
        metas += Meta((*batch, *extents), getattr(xp, call.narrow)), Meta((*batch, *blocks), xp.float32)
    return metas


QUANTIZE = Op("quantize", QuantizeCall, _results)


def _call(x: Any, dtype: Any, block: Block, transposed: bool, *others: Any) -> QuantizeCall:
    """Leading dimensions become rows where each row stands alone, and otherwise one batch."""
    adapter = _dispatch.backend_of(x, "x").adapter
    try:
        narrow = adapter.dtype_name(dtype)
    except TypeError:
        raise TypeError(f"dtype is {dtype!r}: it must be a dtype of the library that x is from") from None
    if narrow not in _NARROW:
        raise TypeError(f"dtype is {narrow}: it must be one of {', '.join(_NARROW)}")
    if not are_sides(block) or tuple(block) not in _BLOCKS:
        raise ValueError(f"block is {block!r}: it must be one of {', '.join(map(str, _BLOCKS))}")
    by_rows = block[0] == 1 and not transposed
    if x.ndim < 2 - by_rows:
        needed = "a dimension" if by_rows else "two dimensions, unless block starts with 1 and nothing is transposed"
        raise ValueError(f"x has the shape {tuple(x.shape)}: it needs {needed}")
    call = QuantizeCall(x, narrow, int(block[0] or 0), int(block[1] or 0), transposed, *others)
    width = x.shape[-1] // 2 if call.activation in GATED else x.shape[-1]
    for name, shape in (("dy", (*x.shape[:-1], width)), ("norm_weight", x.shape[-1:]), ("amax", None)):
        if (array := getattr(call, name)) is not None:
            check_kind(adapter, name, array, "x")
            check_shape(name, array, array.shape if shape is None else shape)
    if x.ndim == 2:
        return call
    kept = 1 if by_rows else 2
    leading = math.prod(x.shape[:-kept]), *x.shape[-kept:-1]
    dy = None if call.dy is None else call.dy.reshape((*leading, width))
    return call._replace(x=x.reshape((*leading, x.shape[-1])), dy=dy)


def quantize(
    x: Any,
    dtype: Any,
    *,
    block: Block = (1, None),
    transposed: bool = False,
    power_of_two: bool = False,
    activation: Activation | None = None,
    dy: Any = None,
    norm_weight: Any = None,
    eps: float = 1e-6,
    amax: Any = None,
    max_sms: int | None = None,
    stream: Any = None,
) -> tuple[Any, ...]:
    """Gives `values, scales`, where x is about each value times the scale of its block. It has no derivative.

    Args:
        x: Of float16, bfloat16 or float32, with any strides. Its last two dimensions are a matrix.
        dtype: Of the values: float8_e4m3fn, float8_e5m2 or int8. The scales are float32.
        block: The rows and columns that share a scale, where None is all: (1, None), (None, 1), (None, None),
            (1, 128), (128, 1) or (128, 128).
        transposed: Two more results follow, which are those of the transposed matrix.
        power_of_two: Each scale is rounded up to a power of two.
        activation: Its result is quantised in place of x. A gated one halves the columns.
        dy: The gradient of that result. The gradient of x is then quantised.
        norm_weight, eps: rms_norm(x, norm_weight, eps) is quantised in place of x.
        amax: One float32 that stands for the largest magnitude, with block=(None, None) and FP8. It saves a read of x.
        max_sms, stream: As for matmul().
    """
    arguments = x, dtype, block, transposed, power_of_two, max_sms, activation, dy, norm_weight, eps, amax
    if stream is None:
        results = _dispatch.run(QUANTIZE, _call(*arguments), name="x")
    else:  # A reshape may be a copy, which belongs in that stream too.
        with _dispatch.backend_of(x, "x").adapter.on_stream(stream):
            results = _dispatch.run(QUANTIZE, _call(*arguments), name="x")
    if x.ndim == 2:
        return tuple(results)
    return tuple([each.reshape((*x.shape[: 1 - each.ndim], *each.shape[1:])) for each in results])


def prepare_quantize(
    x: Any,
    dtype: Any,
    *,
    block: Block = (1, None),
    transposed: bool = False,
    power_of_two: bool = False,
    activation: Activation | None = None,
    dy: Any = None,
    norm_weight: Any = None,
    eps: float = 1e-6,
    amax: Any = None,
    max_sms: int | None = None,
    stream: Any = None,
) -> None:
    """Compiles and loads the kernels of that call, which serve any number of rows."""
    call = _call(x, dtype, block, transposed, power_of_two, max_sms, activation, dy, norm_weight, eps, amax)
    _dispatch.plan(QUANTIZE, call, True, stream, "x")
