"""Packs quantised weights."""

import math
import operator
from typing import Any, Literal, get_args

from kukri import _core
from kukri._dispatch import backend_of
from kukri._packed import PackedWeights, on_host

__all__ = ["pack_weights"]

Source = Literal["integers", "gptq", "gptq_v2", "awq", "e4m3", "e2m1", "nf4"]
_DTYPES = {"integers": ("int8", "uint8"), "e4m3": ("float8_e4m3fn", "uint8"), "e2m1": ("uint8",), "nf4": ("uint8",)}


def _narrowed(name: str, array: Any, holds_words: bool = False) -> Any:
    """int64 on the host as int32. The words of a checkpoint may also be given without a sign."""
    if array is None or backend_of(array).adapter.dtype_name(array.dtype) != "int64":
        return array
    outside = array[(array < -(2**31)) | (array >= (2**32 if holds_words else 2**31))]
    if len(outside):
        raise ValueError(f"{name} has {int(outside[0])}: it must fit in 32 bits")
    return backend_of(array).adapter.contiguous_int32((array + 2**31) % 2**32 - 2**31)


def _groups_of_shard(first_row: int, rows: int, group: int, count: int) -> tuple[int, list[int]]:
    """A size of groups at which the shard starts, and for each of those the whole matrix's group."""
    if group <= 0:
        return group, [0]
    size = math.gcd(group, first_row, 128)
    if first_row < 0 or size < min(group, 32):
        raise ValueError(f"first_row is {first_row}: it must be a multiple of {min(group, 32)}, from 0 on")
    if first_row + rows > count * group:
        raise ValueError(f"the shard ends at row {first_row + rows}, and scales has {count} groups of {group}")
    return size, [row // group for row in range(first_row, first_row + rows, size)]


def pack_weights(
    values: Any,
    scales: Any,
    zero_points: Any = None,
    *,
    bits: int | None = None,
    group_size: int | None = 128,
    source: Source = "integers",
    g_idx: Any = None,
    scale_dtype: Any = None,
    first_row: int | None = None,
) -> PackedWeights:
    """Packs a K by N matrix, whose weight (k, n) is (values[k, n] - zero_points[g, n]) * scales[g, n] for k's group g.

    A first dimension of experts makes a stack. The CPU does the work, and the result is on the device of `values`.

    Args:
        values: int8 or uint8, one to an element. Or a checkpoint's qweight.
        scales: float16, bfloat16 or float32, with a row for each group.
        zero_points: Integers shaped as scales, or a checkpoint's qzeros. Without them int8 has 0, and uint8 has 8 or
            128.
        bits: 4 or 8. The default is 4, or 8 for e4m3.
        group_size: Rows that share a scale: 32, 64 or a multiple of 128, or for floats 16. None or -1 means a whole
            column.
        source: "gptq", "gptq_v2" or "awq" for the tensors of such a checkpoint. "e4m3", "e2m1" or "nf4" if `values` are
            the codes of those floats. e2m1 may also have scales of float8_e4m3fn, or of uint8 for E8M0.
        g_idx: GPTQ's group for each row. Stacked experts must all have the same.
        scale_dtype: float16, the default, or bfloat16, to which float32 scales are rounded. A scale that would
            not keep that type's full precision is refused.
        first_row: For a shard of K that may start inside a group: its place in the whole matrix, a multiple of 32.
            `scales` and `zero_points` are still the whole matrix's.

    Raises:
        TypeError, ValueError: An argument is wrong, or a value is out of range.
    """
    if source not in get_args(Source):
        raise ValueError(f"source is {source!r}: it must be one of {', '.join(get_args(Source))}")
    if g_idx is not None and not source.startswith("gptq"):
        raise ValueError(f"g_idx is given, and source is {source!r}: only GPTQ has one")
    if bits is None:
        bits = 8 if source == "e4m3" else 4
    if bits not in (4, 8):
        raise ValueError(f"bits is {bits!r}: it must be 4 or 8")
    adapter = backend_of(values, "values").adapter
    dtype, wanted = adapter.dtype_name(values.dtype), _DTYPES.get(source, ("int32",))
    if dtype not in wanted:
        raise TypeError(f"values has the dtype {dtype}: with source={source!r} it must be {' or '.join(wanted)}")
    if values.ndim not in (2, 3):
        raise ValueError(f"values has the shape {tuple(values.shape)}: it must be a matrix, or a stack of them")
    rounded_to = "float16" if scale_dtype is None else adapter.dtype_name(scale_dtype)
    if rounded_to not in ("float16", "bfloat16"):
        raise TypeError(f"scale_dtype is {rounded_to}: it must be float16 or bfloat16")

    if values.ndim == 3 and getattr(g_idx, "ndim", 0) == 2:
        g_idx = g_idx[:, None, :]
    given = {"values": values, "scales": scales, "zero_points": zero_points, "g_idx": g_idx}
    q, s, z, order = (on_host(adapter, name, array) for name, array in given.items())
    z, order = _narrowed("zero_points", z, holds_words=source != "integers"), _narrowed("g_idx", order)
    group = 0 if group_size is None else operator.index(group_size)
    if first_row is not None:
        if order is not None:
            raise ValueError("first_row and g_idx are given: a shard of act-order weights has no whole groups")
        rows = q.shape[-2] * (32 // bits if source.startswith("gptq") else 1)
        group, groups = _groups_of_shard(operator.index(first_row), rows, group, s.shape[-2])
        s, z = s[..., groups, :], None if z is None else z[..., groups, :]
    as_bf16 = rounded_to == "bfloat16"
    data, permutation, packing = _core.pack(backend_of(q).core, source, q, s, z, order, bits, group, as_bf16)
    packed = adapter.from_bytes(values, data, "uint8")
    if values.ndim == 3:
        packed = packed.reshape(values.shape[0], len(data) // max(values.shape[0], 1))
    return PackedWeights(packed, adapter.from_bytes(values, permutation, "int32") if permutation else None, packing)
