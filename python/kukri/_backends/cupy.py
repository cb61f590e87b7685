"""CuPy arrays."""

from typing import Any

import cupy

from kukri._backends.numpy import NumPyTypes, dtype_named
from kukri._base.adapter import Description
from kukri._base.op import Backend


class _CuPy(NumPyTypes):
    name = "cupy.ndarray"
    array_type = cupy.ndarray
    module = cupy

    def describe(self, name: str, array: Any) -> Description:
        memory = array.data
        return Description(memory.ptr, self.dtype_name(array.dtype), array.shape, array.strides, memory.device_id)

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> Any:
        # The extension has made the array's GPU current. CuPy's pool gives a freed block only to the same stream.
        return cupy.empty(shape, dtype_named(dtype))

    def on_host(self, array: Any) -> Any:
        return array.get()

    def from_bytes(self, like: Any, data: bytearray, dtype: str) -> Any:
        with like.device:
            return cupy.asarray(super().from_bytes(like, data, dtype))

    def random_seed(self, like: Any) -> Any:
        with like.device:
            return cupy.random.randint(0, 2**31 - 1, 2, "int32")

    def stream(self, device: int) -> int:
        return int(cupy.cuda.get_current_stream(device).ptr)

    def stream_context(self, stream: Any) -> Any:
        if not isinstance(stream, cupy.cuda.Stream | cupy.cuda.ExternalStream):
            raise TypeError(f"stream is {stream!r}: it must be a cupy.cuda.Stream")
        return stream


BACKEND = Backend(_CuPy())
