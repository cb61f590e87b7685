"""The gradients of a convolution under PyTorch."""

from collections.abc import Container
from typing import Any

import torch
from torch import Tensor

from kukri._backends.torch.binding import Binding, Tensors
from kukri._backends.torch.epilogue import summed_to, through_activation
from kukri._backends.torch.precision import AUTOCAST, HALVES, matched, stays_narrow, times, widened
from kukri._specs.conv import FORWARD, OPERANDS, WEIGHT_GRADIENT, ConvCall, channel_axis, is_channels_last


def _gradient_call(which: int, call: ConvCall, grad: Tensor, with_bias: bool = False) -> ConvCall:
    """The pass `which`, that gives the gradient of a or of b, and if asked and able that of the bias too."""
    left, right = OPERANDS[call.which]
    tensors = {left: call.a, right: call.b, call.which: grad if grad.dtype == call.a.dtype else widened(grad)}
    like = tensors[which]
    shape = like.shape
    channels_last = is_channels_last(shape, like.stride(), len(call.stride))
    invariant = call.batch_invariant and which != WEIGHT_GRADIENT
    left, right = OPERANDS[which]
    first, second, precision = matched(tensors[left], tensors[right], call.precision)
    # It sums the dy that it multiplies, so that must not have been rounded.
    fuses = with_bias and (call.which, which) == (FORWARD, WEIGHT_GRADIENT) and second.dtype == grad.dtype
    bias_dtype = call.bias.dtype if fuses and call.bias.dtype in AUTOCAST and first.numel() > 0 else None
    # fmt: off
    return ConvCall(first, second, which, shape, channels_last, call.stride, call.padding, call.padding_after,
                    call.dilation, call.groups, precision, invariant, call.max_sms, bias_dtype=bias_dtype)
    # fmt: on


def _in_each_layout(result: Tensor, axis: int) -> tuple[Tensor, ...]:
    """Autograd chooses how a result's gradient lies: with channels first, with channels last, or as one value."""
    first = result.new_empty(result.shape)
    last = first.view(result.movedim(axis, -1).shape).movedim(-1, axis)
    return first, last, result.new_empty(()).expand(result.shape)


def _needs_x(call: ConvCall) -> bool:
    """Whether the gradients need the value before the activation. For ReLU the result serves."""
    return call.activation not in (None, "none", "relu")


def _rounds_late(call: ConvCall) -> bool:
    """Whether a 16-bit result is made in float32 and then cast, so that its activation is differentiated in float32."""
    a, dtype = call.a, call.out_dtype or call.a.dtype
    if call.activation in (None, "none") or dtype not in HALVES:
        return False
    if call.activation == "relu":  # It only keeps or drops each element of the gradient.
        return bool(dtype != a.dtype)
    return not stays_narrow(a, dtype, (call.beta or 1,), (call.bias, call.c))


class _Convolve(Binding):
    optional = ("bias_dtype",)

    def record(self, call: ConvCall, tensors: Tensors) -> list[Tensor]:
        if call.activation is None:
            return Binding.record(self, call, tensors)
        if _rounds_late(call):
            return [self.record(call._replace(out_dtype=torch.float32), tensors)[0].to(call.out_dtype or call.a.dtype)]
        return Binding.record(self, call._replace(keeps_x=True) if _needs_x(call) else call, tensors)

    def run_mapped(self, call: ConvCall, mapped: set[str]) -> list[Tensor] | None:
        """Mapped images are more images."""
        if mapped != {"a"} or call.which == WEIGHT_GRADIENT or call.c is not None:
            return None
        outer, inner = call.a.shape[: -len(call.stride) - 1], call.shape[channel_axis(call) :]
        images = call.a.flatten(0, len(outer) - 1)
        results = self.backend.run(self.op, call._replace(a=images, shape=(len(images), *inner)), False)
        return [each.unflatten(0, outer) for each in results]

    def saved(self, call: ConvCall) -> Container[str | int]:
        return ("a", "b", 1) if call.keeps_x or call.activation != "relu" else ("a", "b", 0)

    def gradients(self, call: ConvCall, results: list[Any], grads: list[Any], wanted: set[str]) -> Tensors:
        """x has a gradient of its own only in a second derivative."""
        if call.bias_dtype is not None:
            raise NotImplementedError("a fused bias gradient has no derivative: use create_graph=True for the first")
        axis, kept = channel_axis(call), results[-1]
        grad, of_x = grads if call.keeps_x else (grads[0], None)
        if call.keeps_x:
            kept = kept.movedim(-1, axis)
        elif _needs_x(call):
            raise RuntimeError("this convolution was traced without gradients, and lacks what its activation needs")
        if grad is not None and kept is not None:
            grad = through_activation(call.activation, kept, grad)
        if of_x is not None:
            grad = of_x.movedim(-1, axis) if grad is None else grad + of_x.movedim(-1, axis)
        found: Tensors = {}
        if grad is None:
            return found
        if "c" in wanted:
            found["c"] = times(grad, call.beta, is_final=grad.dtype == call.c.dtype).movedim(axis, -1)
        with_bias = "bias" in wanted and not torch.is_grad_enabled()  # A fused one has no derivative of its own.
        for name, which in zip("ab", OPERANDS[call.which], strict=True):
            if name in wanted:
                made = self.backend.run(self.op, _gradient_call(which, call, grad, with_bias), False)
                found.update(zip((name, "bias"), made, strict=False))
        if "bias" in wanted and "bias" not in found:
            found["bias"] = summed_to(grad, (grad.shape[axis], *[1] * len(call.stride)), call.bias.dtype).flatten()
        return found

    def plan_recorded(self, call: ConvCall, tensors: Tensors, prepares: bool) -> int:
        if call.out is None and _rounds_late(call):
            call = call._replace(out_dtype=torch.float32)
        workspace = self.plan_launch(call._replace(keeps_x=_needs_x(call)), prepares)
        with_bias = call.bias is not None and call.bias.requires_grad
        for which, tensor in zip(OPERANDS[call.which], (call.a, call.b), strict=True):
            if prepares and tensor.requires_grad:
                for grad in _in_each_layout(self.fake(call)[0], channel_axis(call)):
                    self.plan_launch(_gradient_call(which, call, grad, with_bias), True)
        return workspace


BINDING = _Convolve
