"""BLAS routines and solvers for PyTorch: straight to the kernels if nothing watches, and else through the operator."""

from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from kukri._options import RoutineOptions
from kukri._torch_adapter import TORCH
from kukri._torch_op import call_operator, check_no_tangents, refuse_tangents, result_dtype, split_scalar
from kukri._torch_routine_gradients import gradients, saved_for

# The fields of RoutineOptions up to `out_dtype`, and then the scalars that are tensors. It changes no argument.
_SCHEMA = """(str routine, SymInt[] shape, Tensor? a, Tensor? b, Tensor? start, Tensor? pivots, Tensor? original,
    Scalar alpha, Scalar beta, bool upper, bool left, bool unit, bool adjoint, bool checks, str? precision,
    ScalarType? out_dtype, Tensor? alpha_tensor, Tensor? beta_tensor) -> Tensor[]"""
_FIELDS = RoutineOptions._fields[: RoutineOptions._fields.index("out")]


def _options_of(values: tuple[Any, ...]) -> RoutineOptions:
    *fields, alpha, beta = values
    call = RoutineOptions(*fields)
    return call._replace(alpha=call.alpha if alpha is None else alpha, beta=call.beta if beta is None else beta)


def _compute(*values: Any) -> list[Tensor]:
    check_no_tangents()
    call = _options_of(values)
    if call.pivots is not None:  # A compiler may have chosen other strides for them.
        call = call._replace(pivots=call.pivots.contiguous())
    return TORCH.routine(call)


def _outline(*values: Any) -> list[Tensor]:
    call = _options_of(values)
    like = call.start if call.a is None else call.a
    *batch, rows, cols = call.shape
    integers = {
        "cholesky": [batch],
        "lu_factor": [[*batch, torch.sym_min(rows, cols)], batch],
        "refined_solve": [[2], batch],
    }.get(call.routine, [])
    d = like.new_empty(call.shape, dtype=call.out_dtype or like.dtype)
    return [d, *(like.new_empty(shape, dtype=torch.int32) for shape in integers)]


def _remember(ctx: Any, inputs: tuple[Any, ...], output: list[Tensor]) -> None:
    call = _options_of(inputs)
    ctx.start_shape = None if call.start is None else call.start.shape
    ctx.call = RoutineOptions._make(None if isinstance(value, Tensor) else value for value in call)
    ctx.save_for_backward(*saved_for(call, output[0]))


def _differentiate(ctx: Any, grads: list[Tensor]) -> tuple[Any, ...]:
    wanted = {name for name, needed in zip(_FIELDS, ctx.needs_input_grad, strict=False) if needed}
    found = gradients(ctx.call, ctx.saved_tensors, grads[0], wanted)
    if "start" in found:
        found["start"] = found["start"].sum_to_size(ctx.start_shape)
    return (*(found.get(name) if name in wanted else None for name in _FIELDS), None, None)


OPERATOR = torch.library.custom_op("kukri::routine", _compute, mutates_args=(), schema=" ".join(_SCHEMA.split()))
OPERATOR.register_fake(_outline)
OPERATOR.register_autograd(_differentiate, setup_context=_remember)


def _check_derivatives(call: RoutineOptions) -> None:
    tensors = [value for value in call if isinstance(value, Tensor)]
    if call.out is not None and torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors):
        raise ValueError("an argument requires a gradient, and out is given: detach it, or call under torch.no_grad()")
    refuse_tangents(tensors)


def _deliver(result: Tensor, out: Tensor | None) -> Tensor:
    return result if out is None else out.copy_(result)


def _check_integer_outs(call: RoutineOptions) -> None:
    """copy_() would convert and broadcast."""
    batch, pivots = tuple(call.shape[:-2]), min(call.shape[-2], call.shape[-1])
    for name, out, shape in (("pivots", call.out_record, (*batch, pivots)), ("info", call.out_info, batch)):
        if out is not None and out.dtype != torch.int32:
            raise TypeError(f"out's {name} has the dtype {out.dtype}: it must be int32")
        if out is not None and tuple(out.shape) != shape:
            raise ValueError(f"out's {name} has the shape {tuple(out.shape)}: it must be {shape}")


def _through_operator(call: RoutineOptions) -> list[Tensor]:
    """Each `out` gets a copy of the operator's result."""
    _check_derivatives(call)
    if call.out_record is not None or call.out_info is not None:
        _check_integer_outs(call)
    alpha_tensor, alpha = split_scalar("alpha", call.alpha)
    beta_tensor, beta = split_scalar("beta", call.beta)
    plain = call._replace(alpha=alpha, beta=beta, out_dtype=result_dtype(call.out, call.out_dtype))
    results = call_operator(torch.ops.kukri.routine, *plain[: len(_FIELDS)], alpha_tensor, beta_tensor)
    outs = (call.out, call.out_record, call.out_info) if len(results) == 3 else (call.out, call.out_info)
    return [_deliver(result, out) for result, out in zip(results, outs[: len(results)], strict=True)]


def routine(call: RoutineOptions) -> list[Tensor]:
    results = None if is_dynamo_compiling() else TORCH.try_routine(call)
    return _through_operator(call) if results is None else results
