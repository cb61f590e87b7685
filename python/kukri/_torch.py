"""The product for PyTorch: straight to the kernel if nothing watches, and else through autograd or the operator."""

from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_compiling, is_dynamo_compiling

from kukri._fronts import Front
from kukri._options import Options, Plan
from kukri._packed import PackedWeights
from kukri._torch_adapter import ADAPTER, TORCH, as_dispatched, is_lazy
from kukri._torch_conv import convolve, plan_convolve
from kukri._torch_gradients import TERMS, any_requires_grad, check_differentiable, dtype_to_keep, remember, tensor_terms
from kukri._torch_grouped import backward_of
from kukri._torch_op import (
    OPERATOR,
    Arguments,
    check_shape,
    deliver,
    product_shape,
    refuse_tangents,
    result_dtype,
    through_operator,
)
from kukri._torch_precision import AUTOCAST, autocast_dtype, autocasts, precision_for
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
    tensors = (a, b, *terms.values(), options.out, *(options.operands or {}).values())
    refuse_tangents(tensors)
    records = any_requires_grad(tensors)
    x_dtype = None
    if records:
        check_differentiable(a, b, options, terms)
        x_dtype = dtype_to_keep(a, options, terms)
    if is_compiling() or not records:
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


def _check_b(b: Any) -> None:
    if not isinstance(b, Tensor):
        raise TypeError(f"b has the type {type(b).__name__}: it must be a torch.Tensor, like the first argument")


def _autocast(a: Tensor, b: Tensor, options: Options) -> tuple[Tensor, Tensor, Options]:
    """Only a and b are cast: the kernel reads the other terms in any type. As in PyTorch, `out` turns it off."""
    dtype = autocast_dtype(a)
    if dtype is None or options.out is not None or (b.dtype not in AUTOCAST and options.packing is None):
        return a, b, options
    options = options._replace(precision=precision_for(dtype, options.precision))
    return a.to(dtype), b.to(dtype) if options.packing is None else b, options


def _matmul(a: Tensor, b: Tensor, values: tuple[Any, ...]) -> Tensor:
    if not is_dynamo_compiling():
        d = _try_matmul(a, b, values, True)
        if d is not None:
            return d
    _check_b(b)
    options = Options(*values)
    return _product(*_autocast(a, b, options)) if autocasts(a) else _observed(a, b, options)


def _plan_launch(a: Tensor, b: Tensor, options: Options, prepares: bool, min_rows: int | None) -> Plan:
    """With a lazy tensor a call is the operator's, which reads copies and writes new tensors."""
    operands = options.operands.values() if isinstance(options.operands, dict) else ()
    conjugates = [s for s in (options.alpha, options.beta, options.scale_d) if isinstance(s, Tensor) and s.is_conj()]
    if not conjugates and not any(map(is_lazy, (a, b, *options, *operands))):
        return TORCH.plan_matmul(a, b, options, prepares, min_rows)
    x = options.pre_activation
    call = Options._make(map(as_dispatched, options))._replace(
        pre_activation=x.new_empty(x.shape) if isinstance(x, Tensor) else x,
        workspace=None,
        out=None,
        out_dtype=result_dtype(options.out, options.out_dtype),
    )
    plan = TORCH.plan_matmul(as_dispatched(a), as_dispatched(b), call, prepares, min_rows)
    if options.out is not None:
        check_shape("out", options.out, plan[0])
    return plan


def _plan_matmul(a: Tensor, b: Tensor, values: tuple[Any, ...], prepares: bool, min_rows: int | None) -> Plan:
    """For tensors that require gradients it covers the call both with and without torch.no_grad()."""
    _check_b(b)
    a, b, options = _autocast(a, b, Options(*values))
    plan = _plan_launch(a, b, options, prepares, min_rows)
    terms = tensor_terms(options)
    records = options.out is None and any_requires_grad((a, b, *terms.values()))
    x_dtype = dtype_to_keep(a, options, terms) if records else None
    if x_dtype is None:
        return plan
    options = options._replace(pre_activation=a.new_empty(product_shape(a, b, options), dtype=x_dtype))
    return max(plan, _plan_launch(a, b, options, prepares, min_rows))


FRONT = Front(ADAPTER, _matmul, _plan_matmul, convolve, plan_convolve, routine)
