"""What the extension asks of an array library. Every operation shares it."""

import struct
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

HOST = -1


class Description(NamedTuple):
    """An array's memory, where DLPack is slower or cannot say it: NumPy and CuPy export no float8, for one."""

    address: int
    dtype: str
    shape: Sequence[int]
    strides: Sequence[int] | None  # In bytes. None means packed.
    device: int  # A GPU's number, or HOST.
    writable: bool = True
    conjugate: bool = False


def order_with_last(rank: int, axis: int) -> list[int]:
    """The order of the axes when one moves to the end."""
    return [*range(axis), *range(axis + 1, rank), axis]


class Adapter(ABC):
    name: str  # Of the array type, for messages.
    array_type: type[Any]

    @abstractmethod
    def describe(self, name: str, array: Any) -> Any:
        """A Description or a DLPack capsule, of the argument that has this name."""

    @abstractmethod
    def dtype_name(self, dtype: Any) -> str:
        """Such as "bfloat16"."""

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> Any:
        """A packed array on the device of `like`."""
        raise NotImplementedError

    def empty_moved(self, like: Any, shape: Sequence[int], dtype: str, axis: int) -> Any:
        """The same, with one axis moved to the end in memory."""
        order = order_with_last(len(shape), axis)
        moved = self.empty(like, tuple(shape[index] for index in order), dtype)
        return moved.transpose([order.index(index) for index in range(len(shape))])

    def moved_last(self, array: Any, axis: int) -> Any:
        """With one axis moved to the end, and packed: a copy if it has to be."""
        return array.transpose(order_with_last(array.ndim, axis)).astype(array.dtype, order="C", copy=False)

    def strides(self, array: Any) -> Sequence[int] | None:
        """In any unit. None means packed."""
        return tuple(array.strides)

    def is_tracing(self) -> bool:
        """Whether a compiler is tracing the Python code, which then must not use a cache."""
        return False

    def allows_tf32(self, operation: str, device: int) -> bool:
        """Whether the library's own "matmul" or "conv" would now multiply float32 as TF32."""
        return False

    def scratch(self, like: Any, size: int) -> Any:
        """An array of this many bytes that may be dropped while the current stream still uses it, or None."""
        return self.empty(like, (size,), "uint8")

    def contiguous_int32(self, array: Any) -> Any:
        """The array itself if it is so, and else a copy that is made on its device."""
        return array.astype("int32", order="C", copy=False)

    def saturated_int32(self, array: Any) -> Any:
        """The same for int32 or int64, without wrapping: an index that is out of range stays so."""
        is_wide = self.dtype_name(array.dtype) == "int64"
        return self.contiguous_int32(array.clip(-(2**31), 2**31 - 1) if is_wide else array)

    def converted(self, array: Any, dtype: str) -> Any:
        """The array itself if it has that dtype. Gradients pass through it."""
        return array if self.dtype_name(array.dtype) == dtype else array.astype(dtype)

    def as_bytes(self, array: Any) -> Any:
        """Booleans as uint8, without a copy if it can be."""
        return array.view("uint8")

    def int32_vector(self, like: Any, values: list[int]) -> Any:
        """On the device of `like`."""
        return self.from_bytes(like, bytearray(struct.pack(f"{len(values)}i", *values)), "int32")

    def random_seed(self, like: Any) -> Any:
        """Two int32 from the library's global generator, on the device of `like`."""
        raise ValueError(f"dropout of a {self.name} needs a seed, such as jax.random.key_data(key)")

    def assign(self, array: Any, source: Any) -> None:
        """Copies a number, or an array that broadcasts."""
        array[...] = source

    def padded(self, array: Any, after: Sequence[int]) -> Any:
        """A copy with that many zeros behind each of its last axes."""
        raise NotImplementedError

    def keep_triangle(self, array: Any, upper: bool) -> None:
        """Sets the other triangle of each square matrix to zero."""
        raise NotImplementedError

    def detached(self, array: Any) -> Any:
        """The same values, which no gradient reaches."""
        return array

    def integers(self, array: Any) -> Any:
        """A vector's values as Python's, unless only a compiler will know them."""
        return array.tolist()

    def on_host(self, array: Any) -> Any:
        """Its values in a NumPy array or a CPU tensor."""
        return array

    @abstractmethod
    def from_bytes(self, like: Any, data: bytearray, dtype: str) -> Any:
        """A vector that holds a copy of them, on the device of `like`."""

    def stream(self, device: int) -> int:
        """The handle of the current stream on this GPU."""
        raise NotImplementedError

    def on_stream(self, stream: Any) -> AbstractContextManager[Any]:
        """Makes one of the framework's streams the current one. None changes nothing."""
        return nullcontext() if stream is None else self.stream_context(stream)

    def stream_context(self, stream: Any) -> Any:
        raise TypeError(f"stream is {stream!r}: a call with a {self.name} takes none")

    def wrote(self, array: Any) -> None:  # noqa: B027
        """Called after a kernel has changed this array."""
