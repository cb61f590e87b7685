"""The types in which PyTorch's calls and their gradients are worked out."""

import functools
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

AUTOCAST = (torch.float32, torch.float16, torch.bfloat16)  # The dtypes that autocast changes.
HALVES = (torch.float16, torch.bfloat16)

_DTYPE_OF_PRECISION = dict.fromkeys(("f32", "tf32", "f32x3", "fma"), torch.float32) | {"f16_sums": torch.float16}


@functools.cache
def has_tf32(gpu: int) -> bool:
    """A negative number is the emulator, which has."""
    return gpu < 0 or bool(torch.cuda.get_device_capability(gpu) >= (8, 0))


def autocasts(tensor: Tensor) -> bool:
    """Whether autocast is on for its device."""
    return bool(torch.is_autocast_enabled("cuda" if tensor.is_cuda else "cpu"))


def autocast_dtype(tensor: Tensor) -> Any:
    """What autocast makes of this operand. None if it is off, or leaves the operand alone."""
    if not autocasts(tensor) or tensor.dtype not in AUTOCAST:
        return None
    return torch.get_autocast_dtype("cuda" if tensor.is_cuda else "cpu")


def precision_for(dtype: Any, precision: Any) -> Any:
    """Drops a precision that is for other operands than those of this dtype. A mistake stays, and is refused later."""
    return None if isinstance(precision, str) and _DTYPE_OF_PRECISION.get(precision, dtype) != dtype else precision


def wide_dtype(dtype: Any) -> Any:
    """The dtype in which kernels work out the formula for operands of this one."""
    return dtype if dtype == torch.float64 or dtype.is_complex else torch.float32


def widened(tensor: Tensor) -> Tensor:
    return tensor.to(wide_dtype(tensor.dtype))


def is_one(scalar: Any) -> bool:
    return (type(scalar) is float or not isinstance(scalar, Tensor)) and bool(scalar == 1)


def times(grad: Tensor, factor: Any, is_final: bool = False) -> Tensor:
    """In at least float32, unless the product `is_final` and so rounded only once."""
    if is_one(factor):
        return grad
    return (grad if is_final and not isinstance(factor, Tensor) else widened(grad)) * factor


def stays_narrow(a: Tensor, out_dtype: Any, scalars: Iterable[Any], addends: Iterable[Any]) -> bool:
    """Whether a call is a layer of 16-bit training, whose activation is differentiated in that type, as PyTorch's is.

    That needs a result of a's type, and no factor that could bring a value back from beyond its range, which for
    bfloat16 is that of float32. The addends that learn have the type too, unless autocast has chosen it.
    """
    if a.dtype not in HALVES or out_dtype not in (None, a.dtype):
        return False
    for scalar in scalars:
        if not is_one(scalar) and (a.dtype == torch.float16 or isinstance(scalar, Tensor)):
            return False
    for addend in addends:
        if getattr(addend, "requires_grad", False) and addend.dtype != a.dtype and not autocasts(a):
            return False
    return True


def matched(left: Tensor, right: Tensor, precision: Any) -> tuple[Tensor, Tensor, Any]:
    """The operands and precision for a product in which a float32 gradient may meet a 16-bit operand.

    bfloat16 has the range of float32, so the gradient is rounded to it, as PyTorch's is. In float16 it could overflow
    or underflow, so the operand is widened.
    """
    if left.dtype == right.dtype or torch.float32 not in (left.dtype, right.dtype):
        return left, right, precision
    if torch.bfloat16 in (left.dtype, right.dtype):
        return left.bfloat16(), right.bfloat16(), precision
    return left.float(), right.float(), "f32x3" if has_tf32(left.device.index if left.is_cuda else -1) else "f32"
