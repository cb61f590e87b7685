"""Weights of 4 or 8 bits, packed as the kernels read them. Users' pickles name this module."""

import dataclasses
import operator
import struct
import traceback
from collections.abc import Mapping
from typing import Any

from kukri import _core
from kukri._base.adapter import Adapter
from kukri._base.checks import check_kind
from kukri._base.op import CONTAINERS
from kukri._dispatch import backend_of
from kukri._specs.matmul import matrix_shape

_PACKING_FIELDS = 8
ENCODINGS = ("integer", "e4m3", "e2m1", "nf4")
SCALE_DTYPES = ("float16", "bfloat16", "float8_e4m3fn", "uint8")
# For each version, what the last three stored fields may be.
_KINDS = {1: (range(2), range(2), range(2)), 2: (range(1, 4), range(4), range(2))}


@dataclasses.dataclass(frozen=True, eq=False)
class PackedWeights:
    """A b for matmul() and grouped_matmul(), from pack_weights() or from_state_dict()."""

    data: Any  # uint8: the codes, scales and zero points of a matrix, or a row of those for each expert.
    permutation: Any  # int32, or None: the column of a that each packed row multiplies.
    # The format's version, K, N, the bits and the rows to a stored scale. Then in version 1 whether there are zero
    # points, and in version 2 the place in ENCODINGS. Then the place in SCALE_DTYPES, and whether there is a
    # permutation. Weights that float16 cannot hold have one more field, which is worked out from the data and never
    # stored in a state_dict: the bits of such a scale, as a float32.
    packing: tuple[int, ...]

    @property
    def version(self) -> int:
        return self.packing[0]

    @property
    def bits(self) -> int:
        return self.packing[3]

    @property
    def encoding(self) -> str:
        return ENCODINGS[0 if self.version == 1 else self.packing[5]]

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
        packing = backend_of(self.data).adapter.from_bytes(self.data, numbers, "int32")
        state = {"data": self.data, "format": packing, "permutation": self.permutation}
        return {prefix + name: array for name, array in state.items() if array is not None}

    @staticmethod
    def from_state_dict(state: Mapping[str, Any], prefix: str = "") -> "PackedWeights":
        """Raises ValueError for a format version that this release does not know, and for arrays that no packing gives.

        It reads the arrays on the CPU.
        """
        data, stored = state[prefix + "data"], state[prefix + "format"]
        packing = tuple(backend_of(stored, prefix + "format").adapter.on_host(stored).reshape(-1).tolist())
        permutation = state.get(prefix + "permutation")
        return PackedWeights(data, permutation, _checked(data, permutation, packing, prefix))

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Checks what a pickle holds, as from_state_dict() does."""
        data, permutation, packing = state["data"], state["permutation"], state["packing"]
        if _has_values(data):
            packing = _checked(data, permutation, packing[:_PACKING_FIELDS])
        self.__dict__.update(data=data, permutation=permutation, packing=packing)


CONTAINERS[PackedWeights] = ("data", "permutation")


def _has_values(array: Any) -> bool:
    """A meta tensor has none, and a file in torch.save's legacy format fills its tensors only after unpickling."""
    callers = (frame.f_code.co_name for frame, _ in traceback.walk_stack(None))
    return not getattr(array, "is_meta", False) and "_legacy_load" not in callers


def _checked(data: Any, permutation: Any, packing: tuple[int, ...], prefix: str = "") -> tuple[int, ...]:
    """The packing of stored weights, as pack_weights() gave it."""
    if packing and packing[0] not in _KINDS:
        raise ValueError(
            f"the packed weights are of format version {packing[0]}: this kukri reads version 1 and version 2"
        )
    are_integers = len(packing) == _PACKING_FIELDS and all(isinstance(number, int) for number in packing)
    if not are_integers or not all(map(operator.contains, _KINDS[packing[0]], packing[-3:])):
        raise ValueError(
            f"{prefix}format is {packing}: it must be the {_PACKING_FIELDS} integers of state_dict(), of which the "
            "last three are 0 or 1, or in version 2 up to 3"
        )
    if packing[-1] and permutation is None:
        raise ValueError(f"{prefix}permutation is missing, and {prefix}format says that the weights have one")
    if not packing[-1] and permutation is not None:
        raise ValueError(f"{prefix}permutation is given, and {prefix}format says that the weights have none")
    adapter = backend_of(data, prefix + "data").adapter
    data, permutation = (on_host(adapter, *each) for each in (("data", data), ("permutation", permutation)))
    try:
        return tuple(_core.check_stored(backend_of(data).core, data, permutation, packing))
    except ValueError as mistake:
        raise ValueError(f"in {prefix}*: {mistake}" if prefix else str(mistake)) from None


def on_host(adapter: Adapter, name: str, array: Any) -> Any:
    if array is None:
        return None
    check_kind(adapter, name, array, "the weights")
    return adapter.on_host(array)
