"""PyTorch's tensors, allocator and streams. python/src/common/torch.hpp has quicker ways to most of this."""

import os
from collections.abc import Sequence
from typing import Any

import torch

from kukri import _core
from kukri._backends.torch.precision import has_tf32
from kukri._base.adapter import HOST, Adapter, Description, order_with_last

_FORBIDS_TF32 = os.environ.get("NVIDIA_TF32_OVERRIDE") == "0"  # cuBLAS and cuDNN then ignore PyTorch's switches.


def is_lazy(value: Any) -> bool:
    """Whether it is a tensor whose memory does not hold its values: a negated view, or zeros that have none."""
    return isinstance(value, torch.Tensor) and bool(value.is_neg() or value._is_zerotensor())


def as_dispatched(value: Any) -> Any:
    """For a plan: a tensor with the strides of the copy that the dispatcher would give an operator for this one."""
    if isinstance(value, dict):
        return {name: as_dispatched(item) for name, item in value.items()}
    is_copied = is_lazy(value) or (isinstance(value, torch.Tensor) and value.is_conj())
    return torch.empty_like(value) if is_copied else value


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

    def allows_tf32(self, operation: str, device: int) -> bool:
        # The older switches set these too. Reading those raises an error once a program has set one of these.
        switch = torch.backends.cudnn.conv if operation == "conv" else torch.backends.cuda.matmul
        return bool(switch.fp32_precision == "tf32") and not _FORBIDS_TF32 and has_tf32(device)

    def contiguous_int32(self, array: Any) -> Any:
        return (array if array.dtype == torch.int32 else array.int()).contiguous()

    def converted(self, array: Any, dtype: str) -> Any:
        return array.to(getattr(torch, dtype))

    def as_bytes(self, array: Any) -> Any:
        # In a compiled kernel a boolean is a bit, which has no view as a byte.
        is_traced = torch.compiler.is_compiling() or type(array) is not torch.Tensor
        return array.to(torch.uint8) if is_traced else array.view(torch.uint8)

    def int32_vector(self, like: Any, values: list[int]) -> Any:
        # Unlike a copy from the host, this can be captured in a graph.
        return torch.stack([like.new_full((), value, dtype=torch.int32) for value in values])

    def random_seed(self, like: Any) -> Any:
        return torch.randint(-(2**31), 2**31, (2,), dtype=torch.int32, device=like.device)

    def assign(self, array: Any, source: Any) -> None:
        if isinstance(source, torch.Tensor):
            array.copy_(source)
        else:
            array.fill_(source)

    def padded(self, array: Any, after: Sequence[int]) -> Any:
        return torch.nn.functional.pad(array, [side for count in reversed(after) for side in (0, count)])

    def keep_triangle(self, array: Any, upper: bool) -> None:
        if upper:
            array.triu_()
        else:
            array.tril_()

    def detached(self, array: Any) -> Any:
        return array.detach()

    def on_host(self, array: Any) -> Any:
        array = array.detach().cpu()
        return array.clone() if is_lazy(array) else array

    def from_bytes(self, like: Any, data: bytearray, dtype: str) -> Any:
        if not data:
            return self.empty(like, (0,), dtype)
        return torch.frombuffer(data, dtype=getattr(torch, dtype)).to(like.device, copy=True)

    def stream(self, device: int) -> int:
        return int(torch.cuda.current_stream(device).cuda_stream)

    def stream_context(self, stream: Any) -> Any:
        if not isinstance(stream, torch.cuda.Stream):
            raise TypeError(f"stream is {stream!r}: it must be a torch.cuda.Stream")
        return torch.cuda.stream(stream)

    def wrote(self, array: Any) -> None:
        # Autograd then notices if it had saved the old values.
        if not array.is_inference():
            torch.autograd.graph.increment_version(array)


ADAPTER = _Torch()
TORCH = _core.Torch(ADAPTER)
