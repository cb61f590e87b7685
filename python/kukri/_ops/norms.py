"""RMSNorm, with an optional residual."""

import math
from typing import Any, NamedTuple

from kukri import _dispatch
from kukri._base.checks import check_kind, check_shape
from kukri._base.op import Input, Meta, Op, OptionalInput, Run

__all__ = ["prepare_rms_norm", "rms_norm"]


class RmsNormCall(NamedTuple):
    x: Input
    weight: OptionalInput
    residual: OptionalInput
    eps: float
    max_sms: int | None


class RmsNormBackwardCall(NamedTuple):
    h: Input
    weight: OptionalInput
    dy: Input
    dsum: OptionalInput
    eps: float
    max_sms: int | None
    with_dweight: bool


def _like(*arrays: Any) -> list[Meta]:
    return [Meta(array.shape, array.dtype) for array in arrays if array is not None]


def _backward(run: Run, call: RmsNormCall, results: list[Any], grads: list[Any], wanted: set[str]) -> dict[str, Any]:
    dy, dsum = (*grads, None)[:2]
    if dy is None:
        return {"x": dsum, "residual": dsum}
    # PyTorch's may be expanded or transposed, which would take a slower kernel, and one that is not prepared.
    dy, dsum = (grad.contiguous() if grad is not None and hasattr(grad, "contiguous") else grad for grad in (dy, dsum))
    h = call.x if call.residual is None else results[1]
    backward = RmsNormBackwardCall(h, call.weight, dy, dsum, call.eps, call.max_sms, "weight" in wanted)
    dx, *dweight = run(RMS_NORM_BACKWARD, backward)
    return {"x": dx, "residual": dx} | ({"weight": dweight[0]} if dweight else {})


RMS_NORM = Op("rms_norm", RmsNormCall, lambda _, call: _like(call.x, call.residual), _backward, ("x", "weight", 1))
RMS_NORM_BACKWARD = Op(
    "rms_norm_backward", RmsNormBackwardCall, lambda _, call: _like(call.h, call.weight if call.with_dweight else None)
)


def _call(x: Any, weight: Any, eps: float, residual: Any, max_sms: int | None) -> RmsNormCall:
    """With all leading dimensions as the rows of one matrix."""
    adapter = _dispatch.backend_of(x, "x").adapter
    if isinstance(eps, adapter.array_type):
        raise TypeError("eps is an array: it must be a number")
    if x.ndim == 0:
        raise ValueError("x has no dimensions: it needs at least one, the last of which is normalised")
    for name, array, shape in (("weight", weight, x.shape[-1:]), ("residual", residual, x.shape)):
        if array is not None:
            check_kind(adapter, name, array, "x")
            check_shape(name, array, shape)
    if x.ndim != 2:
        rows = (math.prod(x.shape[:-1]), x.shape[-1])
        x, residual = x.reshape(rows), None if residual is None else residual.reshape(rows)
    return RmsNormCall(x, weight, residual, eps, max_sms)


def rms_norm(
    x: Any,
    weight: Any = None,
    eps: float = 1e-6,
    *,
    residual: Any = None,
    max_sms: int | None = None,
    stream: Any = None,
) -> Any:
    """Normalises the last dimension: x / sqrt(mean(x ** 2) + eps) * weight, rounded once to x's dtype.

    With `residual` it normalises h = x + residual in place of x, and returns the pair (y, h).

    Args:
        x: of float16, bfloat16, float32 or float64, with any strides.
        weight: a vector as long as the last dimension, of x's dtype or float32.
        eps: finite, and not negative.
        residual: of x's shape and dtype.
        max_sms: leaves the GPU's other SMs free.
        stream: in place of the framework's current stream.
    """
    if stream is not None:  # A reshape may be a copy, which belongs in that stream too.
        with _dispatch.backend_of(x, "x").adapter.on_stream(stream):
            return rms_norm(x, weight, eps, residual=residual, max_sms=max_sms)
    results = _dispatch.run(RMS_NORM, _call(x, weight, eps, residual, max_sms), name="x")
    if x.ndim != 2:
        results = [result.reshape(x.shape) for result in results]
    return results[0] if residual is None else tuple(results)


def prepare_rms_norm(
    x: Any,
    weight: Any = None,
    eps: float = 1e-6,
    *,
    residual: Any = None,
    max_sms: int | None = None,
    stream: Any = None,
) -> None:
    """Compiles and loads the kernels of that call, and of the gradients of PyTorch tensors that require them."""
    _dispatch.plan(RMS_NORM, _call(x, weight, eps, residual, max_sms), True, stream, "x")
