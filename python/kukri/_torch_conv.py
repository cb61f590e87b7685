"""Convolution for PyTorch: straight to the kernel if nothing watches, and else through autograd or the operator."""

from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_compiling, is_dynamo_compiling

from kukri._conv_shapes import is_channels_last
from kukri._options import DATA_GRADIENT, FORWARD, WEIGHT_GRADIENT, ConvOptions, Plan
from kukri._torch_adapter import TORCH, as_dispatched, is_lazy
from kukri._torch_conv_op import FIELDS, OPERATOR, channel_axis, empty_result, through_operator, with_pre_activation
from kukri._torch_gradients import any_requires_grad, summed_to, through_activation
from kukri._torch_op import check_shape, refuse_tangents, result_dtype
from kukri._torch_precision import (
    AUTOCAST,
    HALVES,
    autocast_dtype,
    autocasts,
    matched,
    precision_for,
    stays_narrow,
    times,
    widened,
)

_try_convolve = TORCH.try_convolve

# Each pass makes one of y, x and w from the other two, and is linear in both. So the gradient of an operand is the
# pass that makes that operand, with the result's gradient in the result's place, and that holds to any order.
# Here a pass stands for the tensor that it makes, and gives those of its a and b.
_OPERANDS = {
    FORWARD: (DATA_GRADIENT, WEIGHT_GRADIENT),
    DATA_GRADIENT: (FORWARD, WEIGHT_GRADIENT),
    WEIGHT_GRADIENT: (DATA_GRADIENT, FORWARD),
}


def _gradient_call(which: int, a: Tensor, b: Tensor, grad: Tensor, call: ConvOptions) -> tuple[Any, Any, ConvOptions]:
    """The arguments of the pass `which`, that gives the gradient of a or of b."""
    left, right = _OPERANDS[call.which]
    tensors = {left: a, right: b, call.which: grad if grad.dtype == a.dtype else widened(grad)}
    like = tensors[which]
    shape = like.shape
    channels_last = is_channels_last(shape, like.stride(), len(call.stride))
    invariant = call.batch_invariant and which != WEIGHT_GRADIENT
    left, right = _OPERANDS[which]
    first, second, precision = matched(tensors[left], tensors[right], call.precision)
    # fmt: off
    options = ConvOptions(which, shape, channels_last, call.stride, call.padding, call.padding_after, call.dilation,
                          call.groups, precision, invariant, call.max_sms)
    # fmt: on
    return first, second, options


def _needs_x(options: ConvOptions) -> bool:
    """Whether the gradients need the value before the activation. For ReLU the result serves."""
    return options.activation not in (None, "none", "relu")


def _rounds_late(a: Tensor, options: ConvOptions) -> bool:
    """Whether a 16-bit result is made in float32 and then cast, so that its activation is differentiated in float32."""
    dtype = options.out_dtype or a.dtype
    if options.activation in (None, "none") or dtype not in HALVES:
        return False
    if options.activation == "relu":  # It only keeps or drops each element of the gradient.
        return bool(dtype != a.dtype)
    return not stays_narrow(a, dtype, (options.beta or 1,), (options.bias, options.c))


def _remember(ctx: Any, a: Tensor, b: Tensor, options: ConvOptions, results: Any) -> None:
    """No gradient needs the values of c or the bias. So they may change, or be freed."""
    ctx.set_materialize_grads(False)
    ctx.bias_dtype = None if options.bias is None else options.bias.dtype
    ctx.c_dtype = None if options.c is None else options.c.dtype
    has_arrays = options.bias is not None or options.c is not None or options.workspace is not None
    ctx.options = options._replace(bias=None, c=None, workspace=None) if has_arrays else options
    ctx.save_for_backward(a, b, results[-1] if len(results) > 1 or options.activation == "relu" else None)


def _gradients(ctx: Any, wanted: Any, of_d: Tensor | None, of_x: Tensor | None = None) -> list[Tensor | None]:
    """Of a, b, the bias and c, as far as they are wanted. x has a gradient of its own only in a second derivative."""
    a, b, kept = ctx.saved_tensors
    options = ctx.options
    axis = channel_axis(options)
    grad = of_d
    if _needs_x(options):
        if kept is None:
            raise RuntimeError("this convolution was traced without gradients, and lacks what its activation needs")
        kept = kept.movedim(-1, axis)
    if grad is not None and kept is not None:
        grad = through_activation(options.activation, kept, grad)
    if of_x is not None:
        grad = of_x.movedim(-1, axis) if grad is None else grad + of_x.movedim(-1, axis)
    found: list[Tensor | None] = [None] * 4
    if grad is None:
        return found
    if wanted[2]:
        found[2] = summed_to(grad, (grad.shape[axis], *[1] * len(options.stride)), ctx.bias_dtype).flatten()
    if wanted[3]:
        found[3] = times(grad, options.beta, is_final=grad.dtype == ctx.c_dtype).movedim(axis, -1)
    for index, which in enumerate(_OPERANDS[options.which]):
        if wanted[index]:
            found[index] = _run(*_gradient_call(which, a, b, grad, options))
    return found


def _remember_operator(ctx: Any, inputs: tuple[Any, ...], output: list[Tensor]) -> None:
    _remember(ctx, inputs[0], inputs[1], ConvOptions(*inputs[2:-1]), output)


def _differentiate_operator(ctx: Any, grads: list[Tensor | None]) -> tuple[Any, ...]:
    places = (0, 1, 2 + FIELDS.index("bias"), 2 + FIELDS.index("c"))
    found = dict(zip(places, _gradients(ctx, [ctx.needs_input_grad[place] for place in places], *grads), strict=True))
    return tuple(found.get(place) for place in range(len(FIELDS) + 3))


OPERATOR.register_autograd(_differentiate_operator, setup_context=_remember_operator)


class _RecordedConvolution(torch.autograd.Function):
    """An eager call with gradients, at a fraction of the operator's cost to the host."""

    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor, bias: Tensor | None, c: Tensor | None, options: ConvOptions) -> Any:
        keeps_x = _needs_x(options)
        call = with_pre_activation(a, options) if keeps_x else options
        d = _try_convolve(a, b, call, False)
        if d is None:
            results = through_operator(a, b, options, keeps_x)
        else:
            results = [d, call.pre_activation] if keeps_x else [d]
        _remember(ctx, a, b, options, results)
        return tuple(results) if keeps_x else results[0]

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> tuple[Any, ...]:
        return (*_gradients(ctx, ctx.needs_input_grad, *grads), None)


def _records(a: Tensor, b: Tensor, options: ConvOptions) -> bool:
    return any_requires_grad((b, a, options.bias, options.c, options.out))


def _observed(a: Tensor, b: Tensor, options: ConvOptions) -> Tensor:
    refuse_tangents((a, b, options.bias, options.c, options.out))
    records = _records(a, b, options)
    if records and options.out is not None:
        raise ValueError("an argument requires a gradient, and out is given: detach it, or call under torch.no_grad()")
    if records and _rounds_late(a, options):
        return _observed(a, b, options._replace(out_dtype=torch.float32)).to(options.out_dtype or a.dtype)
    if is_compiling() or not records:
        return through_operator(a, b, options, records and _needs_x(options))[0]
    result = _RecordedConvolution.apply(a, b, options.bias, options.c, options)
    return result[0] if type(result) is tuple else result


def _run(a: Tensor, b: Tensor, options: ConvOptions) -> Tensor:
    """Without autocast."""
    d = None if is_dynamo_compiling() else _try_convolve(a, b, options, False)
    return _observed(a, b, options) if d is None else d


def _autocast(x: Tensor, w: Tensor, options: ConvOptions) -> tuple[Tensor, Tensor, ConvOptions]:
    """By the rules of the matrix product."""
    dtype = autocast_dtype(x)
    if dtype is None or options.out is not None or w.dtype not in AUTOCAST:
        return x, w, options
    return x.to(dtype), w.to(dtype), options._replace(precision=precision_for(dtype, options.precision))


def convolve(x: Tensor, w: Tensor, options: ConvOptions) -> Tensor:
    d = None if is_dynamo_compiling() else _try_convolve(x, w, options, True)
    if d is not None:
        return d
    return _run(*_autocast(x, w, options)) if autocasts(x) else _observed(x, w, options)


def _plan_launch(a: Tensor, b: Tensor, options: ConvOptions, prepares: bool) -> Plan:
    """With a lazy tensor a call is the operator's, which reads copies and writes a new tensor."""
    if any(map(is_lazy, (a, b, *options))):
        out_dtype = result_dtype(options.out, options.out_dtype)
        if options.out is not None:
            check_shape("out", options.out, options.shape)
        options = options._replace(out=None, out_dtype=out_dtype, workspace=None)
        a, b, options = as_dispatched(a), as_dispatched(b), ConvOptions._make(map(as_dispatched, options))
    return TORCH.plan_convolve(a, b, options, prepares)


def plan_convolve(x: Tensor, w: Tensor, options: ConvOptions, prepares: bool) -> Plan:
    """It prepares the gradients for a result's gradient that lies in memory as the result does."""
    x, w, options = _autocast(x, w, options)
    records = _records(x, w, options)
    if records and options.out is None and _rounds_late(x, options):
        options = options._replace(out_dtype=torch.float32)
    plan = _plan_launch(x, w, with_pre_activation(x, options) if records and _needs_x(options) else options, prepares)
    if records and prepares:
        grad = empty_result(x, options)
        for which, tensor in zip(_OPERANDS[FORWARD], (x, w), strict=True):
            if tensor.requires_grad:
                _plan_launch(*_gradient_call(which, x, w, grad, options), True)
    return plan
