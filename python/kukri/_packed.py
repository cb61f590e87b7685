"""Weights of 4 or 8 bits, packed as the kernels read them."""

import dataclasses
import operator
import struct
import traceback
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from kukri import _core
from kukri._adapter import Adapter
from kukri._fronts import front_of

Source = Literal["integers", "gptq", "gptq_v2", "awq"]
_SOURCES = ("integers", "gptq", "gptq_v2", "awq")
_PACKING_FIELDS = 8


def matrix_shape(data: Any, packing: Sequence[int] | None) -> tuple[int, ...]:
    """The shape of the b that an array stands for. Without a packing that is its own."""
    return tuple(data.shape) if packing is None else (*data.shape[:-1], packing[1], packing[2])


@dataclasses.dataclass(frozen=True, eq=False)
class PackedWeights:
    """A b for matmul() and grouped_matmul(), from pack_weights() or from_state_dict()."""

    data: Any  # uint8: the integers, scales and zero points of a matrix, or a row of those for each expert.
    permutation: Any  # int32, or None: the column of a that each packed row multiplies.
    # The format's version, K, N, the bits and the rows to a stored scale. Then 0 or 1 each for whether there are zero
    # points, bfloat16 scales and a permutation. Weights that float16 cannot hold have one more field, which is worked
    # out from the data and never stored in a state_dict: the bits of such a scale, as a float32.
    packing: tuple[int, ...]

    @property
    def version(self) -> int:
        return self.packing[0]

    @property
    def bits(self) -> int:
        return self.packing[3]

    @property
    def shape(self) -> tuple[int, ...]:
        """(K, N), or (experts, K, N)."""
        return matrix_shape(self.data, self.packing)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def to(self, device: Any) -> "PackedWeights":
        """PyTorch's tensors, on that device."""
        permutation = None if self.permutation is None else self.permutation.to(device=device)
        return PackedWeights(self.data.to(device=device), permutation, self.packing)

    def state_dict(self, prefix: str = "") -> dict[str, Any]:
        """Nothing but integer arrays: "data", "format", and "permutation" if there is one."""
        numbers = bytearray(struct.pack(f"={_PACKING_FIELDS}i", *self.packing[:_PACKING_FIELDS]))
        packing = front_of(self.data).adapter.from_bytes(self.data, numbers, "int32")
        state = {"data": self.data, "format": packing, "permutation": self.permutation}
        return {prefix + name: array for name, array in state.items() if array is not None}

    @staticmethod
    def from_state_dict(state: Mapping[str, Any], prefix: str = "") -> "PackedWeights":
        """Raises ValueError for a format version that this release does not know, and for arrays that no packing gives.

        It reads the arrays on the CPU.
        """
        data, stored = state[prefix + "data"], state[prefix + "format"]
        packing = tuple(front_of(stored, prefix + "format").adapter.on_host(stored).reshape(-1).tolist())
        permutation = state.get(prefix + "permutation")
        return PackedWeights(data, permutation, _checked(data, permutation, packing, prefix))

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Checks what a pickle holds, as from_state_dict() does."""
        data, permutation, packing = state["data"], state["permutation"], state["packing"]
        if _has_values(data):
            packing = _checked(data, permutation, packing[:_PACKING_FIELDS])
        self.__dict__.update(data=data, permutation=permutation, packing=packing)


def _has_values(array: Any) -> bool:
    """A meta tensor has none, and a file in torch.save's legacy format fills its tensors only after unpickling."""
    callers = (frame.f_code.co_name for frame, _ in traceback.walk_stack(None))
    return not getattr(array, "is_meta", False) and "_legacy_load" not in callers


def _checked(data: Any, permutation: Any, packing: tuple[int, ...], prefix: str = "") -> tuple[int, ...]:
    """The packing of stored weights, as pack_weights() gave it."""
    if packing and packing[0] != _core.packing_version:
        raise ValueError(
            f"the packed weights are of format version {packing[0]}: this kukri reads version {_core.packing_version}"
        )
    are_integers = len(packing) == _PACKING_FIELDS and all(isinstance(number, int) for number in packing)
    if not are_integers or not set(packing[-3:]) <= {0, 1}:
        raise ValueError(
            f"{prefix}format is {packing}: it must be the {_PACKING_FIELDS} integers of state_dict(), of which the "
            "last three are 0 or 1"
        )
    if packing[-1] and permutation is None:
        raise ValueError(f"{prefix}permutation is missing, and {prefix}format says that the weights have one")
    if not packing[-1] and permutation is not None:
        raise ValueError(f"{prefix}permutation is given, and {prefix}format says that the weights have none")
    adapter = front_of(data, prefix + "data").adapter
    data, permutation = (_on_host(adapter, *each) for each in (("data", data), ("permutation", permutation)))
    try:
        return _core.Framework(front_of(data).adapter).check_stored(data, permutation, packing)
    except ValueError as mistake:
        raise ValueError(f"in {prefix}*: {mistake}" if prefix else str(mistake)) from None


def _on_host(adapter: Adapter, name: str, array: Any) -> Any:
    if array is None:
        return None
    if not isinstance(array, adapter.array_type):
        raise TypeError(f"{name} has the type {type(array).__name__}: it must be a {adapter.name}, like the weights")
    return adapter.on_host(array)


def _narrowed(name: str, array: Any, holds_words: bool = False) -> Any:
    """int64 on the host as int32. The words of a checkpoint may also be given without a sign."""
    if array is None or front_of(array).adapter.dtype_name(array.dtype) != "int64":
        return array
    outside = array[(array < -(2**31)) | (array >= (2**32 if holds_words else 2**31))]
    if len(outside):
        raise ValueError(f"{name} has {int(outside[0])}: it must fit in 32 bits")
    return front_of(array).adapter.contiguous_int32((array + 2**31) % 2**32 - 2**31)


def pack_weights(
    values: Any,
    scales: Any,
    zero_points: Any = None,
    *,
    bits: int = 4,
    group_size: int | None = 128,
    source: Source = "integers",
    g_idx: Any = None,
    scale_dtype: Any = None,
) -> PackedWeights:
    """Packs a K by N matrix, whose weight (k, n) is (values[k, n] - zero_points[g, n]) * scales[g, n] for k's group g.

    A first dimension of experts makes a stack. The CPU does the work, and the result is on the device of `values`.

    Args:
        values: int8 or uint8, one to an element. Or a checkpoint's qweight.
        scales: float16, bfloat16 or float32, with a row for each group.
        zero_points: Integers shaped as scales, or a checkpoint's qzeros. Without them int8 has 0, and uint8 has 8 or
            128.
        bits: 4 or 8.
        group_size: Rows that share a scale: 32, 64 or a multiple of 128. None or -1 means a whole column.
        source: "gptq", "gptq_v2" or "awq" for the tensors of such a checkpoint.
        g_idx: GPTQ's group for each row. Stacked experts must all have the same.
        scale_dtype: float16, the default, or bfloat16, to which float32 scales are rounded. A scale that would
            not keep that type's full precision is refused.

    Raises:
        TypeError, ValueError: An argument is wrong, or a value is out of range.
    """
    if source not in _SOURCES:
        raise ValueError(f"source is {source!r}: it must be one of {', '.join(_SOURCES)}")
    if g_idx is not None and not source.startswith("gptq"):
        raise ValueError(f"g_idx is given, and source is {source!r}: only GPTQ has one")
    if bits not in (4, 8):
        raise ValueError(f"bits is {bits!r}: it must be 4 or 8")
    adapter = front_of(values, "values").adapter
    dtype, wanted = adapter.dtype_name(values.dtype), ("int8", "uint8") if source == "integers" else ("int32",)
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
    q, s, z, order = (_on_host(adapter, name, array) for name, array in given.items())
    z, order = _narrowed("zero_points", z, holds_words=source != "integers"), _narrowed("g_idx", order)
    group = 0 if group_size is None else operator.index(group_size)
    packer = _core.Framework(front_of(q).adapter)
    data, permutation, packing = packer.pack(source, q, s, z, order, bits, group, rounded_to == "bfloat16")
    packed = adapter.from_bytes(values, data, "uint8")
    if values.ndim == 3:
        packed = packed.reshape(values.shape[0], len(data) // max(values.shape[0], 1))
    return PackedWeights(packed, adapter.from_bytes(values, permutation, "int32") if permutation else None, packing)
