"""NumPy arrays, for the emulator."""

import importlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from kukri._base.adapter import HOST, Adapter, Description
from kukri._base.op import Backend


def dtype_named(name: str) -> Any:
    """NumPy, CuPy and JAX all get bfloat16 and float8 from the package ml_dtypes."""
    return np.dtype(name if hasattr(np, name) else getattr(importlib.import_module("ml_dtypes"), name))


class NumPyTypes(Adapter):
    """For the libraries whose dtypes are NumPy's."""

    module: Any = np

    def padded(self, array: Any, after: Sequence[int]) -> Any:
        return self.module.pad(array, [(0, 0)] * (array.ndim - len(after)) + [(0, count) for count in after])

    def keep_triangle(self, array: Any, upper: bool) -> None:
        below = self.module.tri(array.shape[-1], k=-1, dtype=bool)
        self.module.copyto(array, 0, where=below if upper else below.T)

    def dtype_name(self, dtype: Any) -> str:
        dtype = np.dtype(dtype)
        return str(dtype.name if dtype.isnative else dtype.str)

    def from_bytes(self, like: Any, data: bytearray, dtype: str) -> Any:
        return np.frombuffer(data, dtype).copy()


class _NumPy(NumPyTypes):
    name = "numpy.ndarray"
    array_type = np.ndarray

    def describe(self, name: str, array: Any) -> Description:
        if type(array) is not np.ndarray and np.ma.is_masked(array):
            raise TypeError(f"{name} has masked elements, which kukri cannot leave out: pass {name}.filled(0)")
        dtype = self.dtype_name(array.dtype)
        return Description(array.ctypes.data, dtype, array.shape, array.strides, HOST, array.flags.writeable)

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> Any:
        return np.empty(shape, dtype_named(dtype))

    def random_seed(self, like: Any) -> Any:
        return np.random.randint(-(2**31), 2**31, 2, "int32")


BACKEND = Backend(_NumPy())
