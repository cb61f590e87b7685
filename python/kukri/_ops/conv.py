"""Convolutions."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from kukri._base.adapter import Adapter
from kukri._base.checks import beta_for, check_kind, check_shape
from kukri._base.op import Activation, Array, Precision
from kukri._dispatch import backend_of
from kukri._specs.conv import CONVOLVE, FORWARD, ConvCall, Geometry, channel_axis, fit

__all__ = ["conv1d", "conv2d", "conv3d", "convolve_workspace", "prepare_convolve"]

Steps = int | Sequence[int]
Padding = str | int | Sequence[int | Sequence[int]]

# A model repeats a few shapes, and fitting them takes longer than the rest of a call.
_fit_again = functools.lru_cache(maxsize=1024, typed=True)(lambda fitter, *key: fitter(*key))


def geometry_of(
    adapter: Adapter, dimensions: int, x: Any, w: Any, window: tuple[Any, ...], fitter: Callable[..., Any] = fit
) -> Any:
    """What `fitter` gives. `window` has its last arguments: for fit() the stride, padding, dilation and groups."""
    check_kind(adapter, "weight", w, "the input")
    key: tuple[Any, ...] = (dimensions, x.shape, adapter.strides(x), w.shape, adapter.strides(w), *window)
    if not adapter.is_tracing():
        try:
            return _fit_again(fitter, *key)
        except TypeError:  # A list or a symbolic extent has no hash. A mistake is raised again below.
            pass
    return fitter(*key)


def with_addends(adapter: Adapter, call: ConvCall) -> ConvCall:
    if call.bias is not None:
        check_kind(adapter, "bias", call.bias, "the input")
    if call.c is None:
        return call
    check_kind(adapter, "c", call.c, "the input")
    check_shape("c", call.c, call.shape)
    return call._replace(c=adapter.moved_last(call.c, channel_axis(call)))


def _convolve(
    dimensions: int, x: Array, w: Any, stream: Any, window: tuple[Any, ...], fields: tuple[Any, ...]
) -> Array:
    """The fields are those of ConvCall from `precision` on."""
    backend = backend_of(x, "input")
    if stream is not None:
        with backend.adapter.on_stream(stream):
            return _convolve(dimensions, x, w, None, window, fields)
    call = ConvCall(x, w, FORWARD, *geometry_of(backend.adapter, dimensions, x, w, window), *fields)
    d: Array = backend.run(CONVOLVE, with_addends(backend.adapter, call))[0]
    return d


def _plan(
    prepares: bool, x: Any, w: Any, bias: Any, *window: Any, stream: Any = None, beta: Any = None, **named: Any
) -> int:
    backend = backend_of(x, "input")
    dimensions = min(max(getattr(w, "ndim", 0) - 2, 1), 3)
    with backend.adapter.on_stream(stream):
        geometry: Geometry = geometry_of(backend.adapter, dimensions, x, w, window)
        beta = beta_for(named.get("c"), beta)
        call = ConvCall(x, w, FORWARD, *geometry, bias=bias, beta=beta, keeps_x=False, bias_dtype=None, **named)
        return backend.plan(CONVOLVE, with_addends(backend.adapter, call), prepares)


# Each spells out its keywords, for editors and because passing them on by name is slow.
# fmt: off
def conv1d(
    input: Array, weight: Array, bias: Array | None = None, stride: Steps = 1, padding: Padding = 0,
    dilation: Steps = 1, groups: int = 1, *, activation: Activation | None = None, precision: Precision | None = None,
    out_dtype: Any = None, c: Array | None = None, beta: float | None = None, out: Array | None = None,
    batch_invariant: bool = False, max_sms: int | None = None, workspace: Array | None = None, stream: Any = None,
) -> Array:
    """As conv2d(), for an input of (N, C, L) or (C, L) and a weight of (K, C / groups, S)."""
    fields = (precision, batch_invariant, max_sms, bias, c, beta_for(c, beta), activation, out_dtype, out, workspace)
    return _convolve(1, input, weight, stream, (stride, padding, dilation, groups), fields)


def conv2d(
    input: Array, weight: Array, bias: Array | None = None, stride: Steps = 1, padding: Padding = 0,
    dilation: Steps = 1, groups: int = 1, *, activation: Activation | None = None, precision: Precision | None = None,
    out_dtype: Any = None, c: Array | None = None, beta: float | None = None, out: Array | None = None,
    batch_invariant: bool = False, max_sms: int | None = None, workspace: Array | None = None, stream: Any = None,
) -> Array:
    """Convolves as torch.nn.functional.conv2d does, and finishes the result in the same kernel:

        activation(conv2d(input, weight) + beta * c + bias)

    All arrays are of one kind and on one device, and may have any strides. Channels last is the fast format, and the
    result has it if the input or the weight does.

    Args:
        input: (N, C, H, W) or (C, H, W), of float16, bfloat16 or float32.
        weight: (K, C / groups, R, S), of the same dtype.
        bias: (K,).
        stride, dilation: An int, or one for each spatial axis.
        padding: The same, where any axis may have a pair (before, after). Or "same" or "valid".
        activation: "relu", "gelu", "gelu_tanh" or "silu".
        precision: For float32 inputs "f32", which is the default, "tf32" or "f32x3".
        out_dtype: By default that of the input.
        c, beta: A residual of the result's shape, which may be `out`, and the number that it needs.
        batch_invariant: The bits of an image's result then do not depend on the other images, or on their number.
        out, max_sms, workspace, stream: As in matmul().

    Raises:
        TypeError, ValueError: An argument is wrong. Nothing was launched.
    """
    fields = (precision, batch_invariant, max_sms, bias, c, beta_for(c, beta), activation, out_dtype, out, workspace)
    return _convolve(2, input, weight, stream, (stride, padding, dilation, groups), fields)


def conv3d(
    input: Array, weight: Array, bias: Array | None = None, stride: Steps = 1, padding: Padding = 0,
    dilation: Steps = 1, groups: int = 1, *, activation: Activation | None = None, precision: Precision | None = None,
    out_dtype: Any = None, c: Array | None = None, beta: float | None = None, out: Array | None = None,
    batch_invariant: bool = False, max_sms: int | None = None, workspace: Array | None = None, stream: Any = None,
) -> Array:
    """As conv2d(), for an input of (N, C, D, H, W) or (C, D, H, W) and a weight of (K, C / groups, T, R, S)."""
    fields = (precision, batch_invariant, max_sms, bias, c, beta_for(c, beta), activation, out_dtype, out, workspace)
    return _convolve(3, input, weight, stream, (stride, padding, dilation, groups), fields)


def convolve_workspace(
    input: Array, weight: Array, bias: Array | None = None, stride: Steps = 1, padding: Padding = 0,
    dilation: Steps = 1, groups: int = 1, **keywords: Any,
) -> int:
    """The bytes of workspace that conv1d(), conv2d() or conv3d() needs for these arguments. It compiles nothing."""
    return _plan(False, input, weight, bias, stride, padding, dilation, groups, **keywords)


def prepare_convolve(
    input: Array, weight: Array, bias: Array | None = None, stride: Steps = 1, padding: Padding = 0,
    dilation: Steps = 1, groups: int = 1, **keywords: Any,
) -> int:
    """Compiles and loads the kernels that conv1d(), conv2d() or conv3d() needs, and gives the bytes of workspace.

    It covers the gradients of PyTorch tensors that require them. Threads that call it compile in parallel.
    """
    return _plan(True, input, weight, bias, stride, padding, dilation, groups, **keywords)
# fmt: on
