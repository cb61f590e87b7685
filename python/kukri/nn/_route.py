"""Which calls of a layer go to kukri.

There is one rule. kukri takes plain tensors on a GPU while nothing watches PyTorch's operators. Any other call runs
PyTorch's own code, so tensor subclasses, dispatch modes, torch.func, tracers and exporters see the stock layer.
"""

import functools
import itertools
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from kukri import _core
from kukri._backends.torch.adapter import TORCH
from kukri._backends.torch.direct import has_function_mode
from kukri._backends.torch.precision import AUTOCAST, autocast_dtype
from kukri._backends.torch.tracing import is_exporting, read_once

_PLAIN = (Tensor, torch.nn.Parameter)


@read_once
def has_kernels(device: torch.device) -> bool:
    return bool(device.type == "cuda" or (device.type == "cpu" and _core.is_emulating()))


@functools.cache
def _capability(gpu: int | None) -> tuple[int, int]:
    return torch.cuda.get_device_capability(gpu)  # type: ignore[no-any-return]


@read_once
def is_tuned_for(device: torch.device) -> bool:
    """kukri has been measured against PyTorch only on Hopper, which the emulator stands for."""
    return device.type != "cuda" or _capability(device.index) == (9, 0)


@read_once
def records_only_aten() -> bool:
    """Whether TorchScript's tracer or the ONNX exporter is at work."""
    return bool(torch.jit.is_tracing() or (is_exporting() and torch.onnx.is_in_onnx_export()))


class ByPytorch(torch.overrides.TorchFunctionMode):
    """It changes nothing, but as any mode does it leaves the layers' calls to PyTorch."""

    def __torch_function__(self, function: Any, _types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        return function(*arguments, **(keywords or {}))


def is_watched() -> bool:
    if is_dynamo_compiling():
        return bool(is_exporting() or torch._C._are_functorch_transforms_active())
    return TORCH.is_watched() or (torch._C._len_torch_function_stack() > 0 and has_function_mode())


def are_plain(first: Any, *others: Any) -> bool:
    """Whether they are dense tensors that kukri has kernels for. The others may be None."""
    for each in (first, *others):
        if each is not None and not (
            type(each) in _PLAIN and each.dtype in AUTOCAST and each.layout == torch.strided and not each.is_nested
        ):
            return False
    return first is not None and has_kernels(first.device)


def takes(first: Any, *others: Any) -> bool:
    if is_dynamo_compiling():
        return are_plain(first, *others) and not is_watched()
    return TORCH.takes(first, *others) and not (torch._C._len_torch_function_stack() > 0 and has_function_mode())


def weight_of(module: Any) -> Tensor:
    """A tensor that stands for the module's dtype and device. Tools may keep a weight as a buffer or an attribute."""
    plain = (each for inner in module.modules() for each in vars(inner).values() if isinstance(each, Tensor))
    return next(itertools.chain(module.parameters(), module.buffers(), plain))


def records(first: Tensor, second: Tensor, third: Tensor | None) -> bool:
    """Whether autograd records a call with these operands."""
    learns = first.requires_grad or second.requires_grad or (third is not None and third.requires_grad)
    return bool(learns and torch.is_grad_enabled())


def autocast(x: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    """As PyTorch's own layers have them. A weight is cast once while autocast is on, however many calls use it."""
    dtype = autocast_dtype(x) if torch._C._is_any_autocast_enabled() else None
    if dtype is None:
        return x, weight
    if weight.dtype != dtype and not is_dynamo_compiling():
        # Autocast's cache has no interface, but this view goes through it.
        weight = torch._VF.einsum("...", (weight,))
    return x.to(dtype), weight.to(dtype)
