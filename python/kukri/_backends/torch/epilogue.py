"""The derivatives of the activations and addends that products and convolutions share."""

from typing import Any

import torch
from torch import Tensor

from kukri._backends.torch.precision import widened

_aten = torch.ops.aten
UNGATED = {"swiglu": "silu", "geglu": "gelu", "geglu_tanh": "gelu_tanh"}


def activate(name: str | None, x: Tensor) -> Tensor:
    if name in UNGATED:
        left, right = x.chunk(2, -1)
        return activate(UNGATED[name], left) * right
    if name in ("gelu", "gelu_tanh"):
        return torch.nn.functional.gelu(x, approximate="none" if name == "gelu" else "tanh")
    return getattr(torch.nn.functional, str(name))(x) if name in ("relu", "silu") else x


def through_activation(name: str | None, x: Tensor, grad: Tensor) -> Tensor:
    """In the wider of the two dtypes, unless it only keeps or drops each element of the gradient."""
    if name in (None, "none"):
        return grad
    if name == "relu":
        return _aten.threshold_backward(grad, x, 0) if x.dtype == grad.dtype else grad.masked_fill(x <= 0, 0)
    if x.dtype != grad.dtype:
        x, grad = widened(x), widened(grad)
    if name in UNGATED:
        left, right = x.chunk(2, -1)
        inner = UNGATED[name]
        # A slope is about 1 at most, so the right half times it stays in range, where times the gradient it may not.
        return torch.cat([grad * through_activation(inner, left, right), grad * activate(inner, left)], -1)
    if x.dtype == torch.float16:  # Where x has overflowed the slope is 0 or 1, and not NaN.
        x = x.clamp(-65504, 65504)
    if name != "silu":
        return _aten.gelu_backward(grad, x, approximate="none" if name == "gelu" else "tanh")
    if not torch.is_grad_enabled():
        return _aten.silu_backward(grad, x)
    sigmoid = widened(x).sigmoid()  # PyTorch's own kernel has no derivative.
    return (grad * sigmoid * (1 + x * (1 - sigmoid))).to(grad.dtype)


def summed_to(grad: Tensor, shape: tuple[int, ...], dtype: Any) -> Tensor:
    """Undoes broadcasting, and a real term's promotion to complex."""
    if grad.dtype.is_complex and not dtype.is_complex:
        grad = grad.real
    extra = grad.dim() - len(shape)
    axes = [axis for axis in range(grad.dim()) if axis < extra or shape[axis - extra] == 1]
    if axes:  # A term that is wider than the result gets a sum that is as exact as it can hold.
        grad = grad.sum(axes, dtype=grad.dtype if dtype == grad.dtype else torch.promote_types(grad.dtype, dtype))
    return grad if grad.shape == shape else grad.reshape(shape)
