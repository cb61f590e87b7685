"""PyTorch's tensors, allocator and streams. python/src/torch.hpp has quicker ways to most of this."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import torch

from kukri import _core
from kukri._adapter import HOST, Adapter, Description, order_with_last

AUTOCAST = (torch.float32, torch.float16, torch.bfloat16)  # The dtypes that autocast changes.


class _Torch(Adapter):
    name = "torch.Tensor"
    array_type = torch.Tensor

    def describe(self, name: str, array: Any) -> Description:
        if array.layout != torch.strided or array.is_nested or not (array.is_cuda or array.is_cpu):
            kind = "nested" if array.is_nested else array.layout
            raise TypeError(f"{name} is a {kind} tensor on {array.device}: it must be dense, and on a CUDA device")
        strides = [stride * array.element_size() for stride in array.stride()]
        device = array.get_device() if array.is_cuda else HOST
        dtype = self.dtype_name(array.dtype)
        return Description(array.data_ptr(), dtype, array.shape, strides, device, conjugate=array.is_conj())

    def dtype_name(self, dtype: Any) -> str:
        if not isinstance(dtype, torch.dtype):
            raise TypeError(f"out_dtype is {dtype!r}: it must be a torch.dtype")
        return str(dtype).removeprefix("torch.")

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> Any:
        return torch.empty(shape, dtype=getattr(torch, dtype), device=like.device)

    def empty_moved(self, like: Any, shape: Sequence[int], dtype: str, axis: int) -> Any:
        # Not a view: autograd forbids writing to one that an autograd.Function returns.
        order = order_with_last(len(shape), axis)
        return torch.empty_permuted(shape, order, dtype=getattr(torch, dtype), device=like.device)

    def moved_last(self, array: Any, axis: int) -> Any:
        return array.movedim(axis, -1).contiguous()

    def strides(self, array: Any) -> Any:
        return array.stride()

    def is_tracing(self) -> Any:
        return torch.compiler.is_dynamo_compiling()

    def contiguous_int32(self, array: Any) -> Any:
        return (array if array.dtype == torch.int32 else array.int()).contiguous()

    def assign(self, array: Any, source: Any) -> None:
        if isinstance(source, torch.Tensor):
            array.copy_(source)
        else:
            array.fill_(source)

    def keep_triangle(self, array: Any, upper: bool) -> None:
        if upper:
            array.triu_()
        else:
            array.tril_()

    def detached(self, array: Any) -> Any:
        return array.detach()

    def on_host(self, array: Any) -> Any:
        return array.detach().cpu().resolve_neg()

    def from_bytes(self, like: Any, data: bytearray, dtype: str) -> Any:
        if not data:
            return self.empty(like, (0,), dtype)
        return torch.frombuffer(data, dtype=getattr(torch, dtype)).to(like.device, copy=True)

    def stream(self, device: int) -> int:
        return int(torch.cuda.current_stream(device).cuda_stream)

    def on_stream(self, stream: Any) -> AbstractContextManager[Any]:
        if not isinstance(stream, torch.cuda.Stream):
            raise TypeError(f"stream is {stream!r}: it must be a torch.cuda.Stream")
        context: AbstractContextManager[Any] = torch.cuda.stream(stream)
        return context

    def wrote(self, array: Any) -> None:
        # Autograd then notices if it had saved the old values.
        if not array.is_inference():
            torch.autograd.graph.increment_version(array)


ADAPTER = _Torch()
TORCH = _core.Torch(ADAPTER)
