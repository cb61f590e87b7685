"""A plain convolutional layer's three passes, at little cost to the host: eager, and under autograd."""

import functools
from typing import Any

import torch
from torch import Tensor

from kukri import _core
from kukri._backends.torch.adapter import ADAPTER, TORCH
from kukri._backends.torch.direct import has_function_mode
from kukri._specs.conv import fit, is_channels_last
from kukri.nn._route import autocast, records, takes

_is_autocasting = torch._C._is_any_autocast_enabled
_count_function_modes = torch._C._len_torch_function_stack


def _fit(x: Tensor, weight: Tensor, window: tuple[Any, ...]) -> tuple[Any, ...]:
    """Each gradient lies in memory as its tensor does."""
    dimensions = x.dim() - 2
    y, y_is_last, *_ = fit(dimensions, x.shape, x.stride(), weight.shape, weight.stride(), *window)
    return y, y_is_last, *(is_channels_last(each.shape, each.stride(), dimensions) for each in (x, weight))


@functools.cache
def _passes_for(precision: str | None, batch_invariant: bool) -> Any:
    return _core.ConvolutionalLayers(TORCH, _fit, precision, batch_invariant)


def _gradients_by_pytorch(dy: Tensor, x: Tensor, weight: Tensor, window: tuple[Any, ...], needs: Any) -> Any:
    stride, padding, dilation, groups = window
    geometry = stride, padding, dilation, False, (0,) * len(stride), groups
    return torch.ops.aten.convolution_backward(dy, x, weight, weight.shape[:1], *geometry, needs)


class _Recorded(torch.autograd.Function):
    """Gives a result that has been made already its place in the graph."""

    @staticmethod
    def forward(ctx: Any, state: tuple[Tensor, Any, Any], x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        y, passes, window = state
        ctx.state = passes, window, None if bias is None else bias.dtype
        ctx.save_for_backward(x, weight)
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        """PyTorch makes the gradients that are watched, batched or differentiated again, and those without `passes`."""
        passes, window, bias_dtype = ctx.state
        x, weight = ctx.saved_tensors
        _, needs_x, needs_weight, needs_bias = needs = ctx.needs_input_grad
        made = None
        if not (passes is None or torch.compiler.is_dynamo_compiling() or torch.is_grad_enabled()):
            made = passes.gradients(dy, x, weight, window, needs_x, needs_weight, bias_dtype if needs_bias else None)
        if made is None:
            return None, *_gradients_by_pytorch(dy, x, weight, window, needs[1:])
        dx = made.pop(0) if needs_x else None
        if not needs_weight:
            return None, dx, None, dy.sum((0, *range(2, dy.dim())), dtype=bias_dtype) if needs_bias else None
        return None, dx, made[0], made[1] if needs_bias else None


_apply = super(torch.autograd.Function, _Recorded).apply


def _has_faster_gradients(layer: Any, y: Tensor) -> bool:
    """cuDNN reads channels first in TF32 where kukri has to copy."""
    if layer.precision or layer.batch_invariant or layer.groups != 1:
        return True
    return not (y.is_contiguous() and ADAPTER.allows_tf32("conv", y.get_device()))


def convolve(layer: Any, x: Any, weight: Any, bias: Any) -> Tensor | None:
    """None unless kukri takes the tensors, x has a batch, and the padding is a number for each axis."""
    if _count_function_modes() and has_function_mode():
        return None
    if _is_autocasting():
        if not takes(x, weight, bias):
            return None
        x, weight = autocast(x, weight)
    passes = _passes_for(layer.precision, layer.batch_invariant)
    window = layer.stride, layer.padding, layer.dilation, layer.groups
    y = passes.forward(x, weight, bias, window)
    if y is None or not records(weight, x, bias):
        return y
    is_wanted = y.dtype is not torch.float32 or not layer._where_faster or _has_faster_gradients(layer, y)
    return _apply((y, passes if is_wanted else None, window), x, weight, bias)
