"""The product for PyTorch: straight to the kernel if nothing watches, and else through autograd or the operator."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.compiler import is_compiling, is_dynamo_compiling

from kukri._fronts import Front
from kukri._options import Options
from kukri._packed import PackedWeights
from kukri._torch_adapter import ADAPTER, AUTOCAST, TORCH
from kukri._torch_conv import convolve, plan_convolve
from kukri._torch_gradients import TERMS, check_differentiable, dtype_to_keep, remember, tensor_terms
from kukri._torch_grouped import backward_of
from kukri._torch_op import OPERATOR, Arguments, deliver, product_shape, through_operator
from kukri._torch_routine import routine

_try_matmul = TORCH.try_matmul

torch.serialization.add_safe_globals([PackedWeights])


def _remember_operator(ctx: Any, inputs: tuple[Any, ...], output: list[Tensor]) -> None:
    call = Arguments(*inputs)
    options = call.options()
    if call.finds_amax:
        ctx.mark_non_differentiable(output[-1])
    ctx.operand_count = len(call.operands)
    remember(ctx, call.a, call.b, options, tensor_terms(options), None if call.x_dtype is None else output[1])


def _differentiate_operator(ctx: Any, grads: list[Tensor | None]) -> tuple[Any, ...]:
    names = ("a", "b", *TERMS)  # The operator's first arguments.
    wanted = {name for name, needed in zip(names, ctx.needs_input_grad, strict=False) if needed}
    found = backward_of(ctx, wanted, _product).gradients(grads[0], grads[1] if len(grads) > 1 else None)
    return (*map(found.get, names), [None] * ctx.operand_count, *[None] * (len(Arguments._fields) - len(names) - 1))


OPERATOR.register_autograd(_differentiate_operator, setup_context=_remember_operator)


class _Recorded(torch.autograd.Function):
    """An eager call with gradients, at a fraction of the operator's cost to the host."""

    @staticmethod
    def forward(ctx: Any, call: tuple[Options, dict[str, Tensor], Any], a: Tensor, b: Tensor, *_: Tensor) -> Any:
        options, terms, x_dtype = call
        x = None
        if x_dtype is not None:
            x = a.new_empty(product_shape(a, b, options), dtype=x_dtype)
            options = options._replace(pre_activation=x)
        d = _try_matmul(a, b, options, False)
        remember(ctx, a, b, options, terms, x)
        ctx.names = ("a", "b", *terms)
        d = through_operator(a, b, options) if d is None else d
        return d if x is None else (d, x)

    @staticmethod
    def backward(ctx: Any, of_d: Tensor | None, of_x: Tensor | None = None) -> tuple[Any, ...]:
        wanted = {name for name, needed in zip(ctx.names, ctx.needs_input_grad[1:], strict=True) if needed}
        return (None, *map(backward_of(ctx, wanted, _product).gradients(of_d, of_x).get, ctx.names))


def _observed(a: Tensor, b: Tensor, options: Options) -> Tensor:
    terms = tensor_terms(options)
    records = False
    if torch.is_grad_enabled():
        for tensor in (a, b, *terms.values(), options.out, *(options.operands or {}).values()):
            records = records or getattr(tensor, "requires_grad", False)
    x_dtype = None
    if records:
        check_differentiable(a, b, options, terms)
        x_dtype = dtype_to_keep(a, options, terms)
    # Forward mode fails in an autograd.Function, where the operator would lose its derivatives in silence.
    if is_compiling() or not (records or forward_ad._current_level >= 0):
        return through_operator(a, b, options, x_dtype)
    result = _Recorded.apply((options, terms, x_dtype), a, b, *terms.values())
    if x_dtype is None:
        return result
    if options.pre_activation is not None:
        deliver("pre_activation", result[1], options)
    return result[0]


def _product(a: Tensor, b: Tensor, options: tuple[Any, ...]) -> Tensor:
    """Without autocast."""
    d = None if is_dynamo_compiling() else _try_matmul(a, b, options, False)
    return _observed(a, b, Options(*options)) if d is None else d


def _autocast(a: Tensor, b: Tensor, options: Options, device: str) -> Tensor:
    """Only a and b are cast: the kernel reads the other terms in any type. As in PyTorch, `out` turns it off."""
    if options.out is None and a.dtype in AUTOCAST and (b.dtype in AUTOCAST or options.packing is not None):
        dtype = torch.get_autocast_dtype(device)
        a, b = a.to(dtype), b.to(dtype) if options.packing is None else b
        if options.precision in ("f32", "tf32", "f32x3"):
            options = options._replace(precision=None)
    return _product(a, b, options)


def _matmul(a: Tensor, b: Tensor, options: tuple[Any, ...]) -> Tensor:
    if not is_dynamo_compiling():
        d = _try_matmul(a, b, options, True)
        if d is not None:
            return d
    if not isinstance(b, Tensor):
        raise TypeError(f"b has the type {type(b).__name__}: it must be a torch.Tensor, like the first argument")
    device = "cuda" if a.is_cuda else "cpu"
    if torch.is_autocast_enabled(device):
        return _autocast(a, b, Options(*options), device)
    return _observed(a, b, Options(*options))


FRONT = Front(ADAPTER, _matmul, TORCH.plan_matmul, convolve, plan_convolve, routine)
