"""A plain convolutional layer's three passes, at little cost to the host: eager, and under autograd."""

import functools
from typing import Any, NamedTuple

import torch
from torch import Tensor

from kukri._backends.torch.adapter import TORCH
from kukri._specs.conv import CONVOLVE, DATA_GRADIENT, FORWARD, WEIGHT_GRADIENT, ConvCall, fit, is_channels_last
from kukri.nn._route import records

_run = functools.partial(TORCH.run, CONVOLVE.native)
_BIAS = ConvCall._fields.index("bias")
_AFTER_BIAS = tuple(ConvCall._field_defaults[name] for name in ConvCall._fields[_BIAS + 1 :])


class Window(NamedTuple):
    stride: tuple[int, ...]
    padding: tuple[int, ...]
    dilation: tuple[int, ...]
    groups: int


class Passes(NamedTuple):
    """Each is the fields of a ConvCall after `b`: up to `bias` for the first, and to `bias_dtype` for the others."""

    forward: tuple[Any, ...]
    data_gradient: tuple[Any, ...]
    weight_gradient: tuple[Any, ...]
    window: Window


@functools.lru_cache(maxsize=4096)
def _passes(x: Any, x_strides: Any, w: Any, w_strides: Any, window: Any, precision: Any, invariant: bool) -> Passes:
    """Each gradient lies in memory as its tensor does."""
    dimensions = len(w) - 2
    y, y_is_last, *geometry = fit(dimensions, x, x_strides, w, w_strides, *window)

    def fields(which: int, shape: Any, channels_last: bool) -> tuple[Any, ...]:
        settings = precision, invariant and which != WEIGHT_GRADIENT, None, None
        return which, tuple(shape), channels_last, *geometry, *settings, *_AFTER_BIAS[:-1]

    return Passes(
        fields(FORWARD, y, y_is_last)[: _BIAS - 2],
        fields(DATA_GRADIENT, x, is_channels_last(x, x_strides, dimensions)),
        fields(WEIGHT_GRADIENT, w, is_channels_last(w, w_strides, dimensions)),
        Window(*window),
    )


def _gradients_by_pytorch(dy: Tensor, x: Tensor, weight: Tensor, window: Window, needs: Any) -> Any:
    stride, padding, dilation, groups = window
    geometry = stride, padding, dilation, False, (0,) * len(stride), groups
    return torch.ops.aten.convolution_backward(dy, x, weight, weight.shape[:1], *geometry, needs)


class _Recorded(torch.autograd.Function):
    """Gives a result that has been made already its place in the graph."""

    @staticmethod
    def forward(ctx: Any, state: tuple[Tensor, Passes], x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        y, passes = state
        ctx.state = passes, None if bias is None else bias.dtype
        ctx.save_for_backward(x, weight)
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        """PyTorch makes the gradients that are watched, batched or differentiated again."""
        passes, bias_dtype = ctx.state
        x, weight = ctx.saved_tensors
        _, needs_x, needs_weight, needs_bias = needs = ctx.needs_input_grad
        if torch.compiler.is_dynamo_compiling() or torch.is_grad_enabled() or not TORCH.takes(dy):
            return None, *_gradients_by_pytorch(dy, x, weight, passes.window, needs[1:])
        dx = _run((dy, weight, *passes.data_gradient))[0] if needs_x else None
        if not needs_weight:
            return None, dx, None, dy.sum((0, *range(2, dy.dim())), dtype=bias_dtype) if needs_bias else None
        made = _run((x, dy, *passes.weight_gradient, bias_dtype if needs_bias else None))
        return None, dx, made[0], made[1] if needs_bias else None


_apply = super(torch.autograd.Function, _Recorded).apply


def convolve(x: Tensor, weight: Tensor, bias: Tensor | None, window: Any, precision: Any, invariant: bool) -> Tensor:
    """For tensors that kukri takes, after any autocast. x has a batch, and the padding is numbers."""
    passes = _passes(x.shape, x.stride(), weight.shape, weight.stride(), window, precision, invariant)
    y = _run((x, weight, *passes.forward, bias, *_AFTER_BIAS))[0]
    return _apply((y, passes), x, weight, bias) if records(x, weight, bias) else y
