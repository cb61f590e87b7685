"""Transposed convolutions. Each is the data gradient of a convolution."""

from typing import Any

from kukri._base.adapter import Adapter
from kukri._base.checks import beta_for
from kukri._base.op import Array
from kukri._dispatch import backend_of
from kukri._ops.conv import Padding, Steps, geometry_of, with_addends
from kukri._specs.conv import CONVOLVE, DATA_GRADIENT, Axes, ConvCall, Geometry, fit_transposed

__all__ = [
    "conv_transpose1d",
    "conv_transpose2d",
    "conv_transpose3d",
    "conv_transpose_workspace",
    "prepare_conv_transpose",
]

_KEYWORDS = ("activation", "precision", "out_dtype", "c", "beta", "out", "batch_invariant", "max_sms", "workspace")


def _call(
    adapter: Adapter, dimensions: int, x: Any, w: Any, bias: Any, window: tuple[Any, ...], keywords: dict[str, Any]
) -> ConvCall:
    for name in keywords:
        if name not in _KEYWORDS:
            raise TypeError(f"conv_transpose{dimensions}d has no keyword {name!r}")
    fitted: tuple[Geometry, Axes] = geometry_of(adapter, dimensions, x, w, window, fit_transposed)
    geometry, zeros = fitted
    if any(zeros):
        x = adapter.padded(x, zeros)
    fields = {**keywords, "beta": beta_for(keywords.get("c"), keywords.get("beta"))}
    return with_addends(adapter, ConvCall(x, w, DATA_GRADIENT, *geometry, bias=bias, **fields))


def _run(dimensions: int, x: Array, w: Any, bias: Any, *window: Any, stream: Any = None, **keywords: Any) -> Array:
    backend = backend_of(x, "input")
    if stream is not None:
        with backend.adapter.on_stream(stream):
            return _run(dimensions, x, w, bias, *window, **keywords)
    result: Array = backend.run(CONVOLVE, _call(backend.adapter, dimensions, x, w, bias, window, keywords))[0]
    return result


def _plan(prepares: bool, x: Any, w: Any, bias: Any, *window: Any, stream: Any = None, **keywords: Any) -> int:
    backend = backend_of(x, "input")
    dimensions = min(max(getattr(w, "ndim", 0) - 2, 1), 3)
    with backend.adapter.on_stream(stream):
        return backend.plan(CONVOLVE, _call(backend.adapter, dimensions, x, w, bias, window, keywords), prepares)


# fmt: off
def conv_transpose1d(
    input: Array, weight: Array, bias: Array | None = None, stride: Steps = 1, padding: Padding = 0,
    output_padding: Steps = 0, groups: int = 1, dilation: Steps = 1, **keywords: Any,
) -> Array:
    """As conv_transpose2d(), for an input of (N, C, L) or (C, L) and a weight of (C, K / groups, S)."""
    return _run(1, input, weight, bias, stride, padding, output_padding, groups, dilation, **keywords)


def conv_transpose2d(
    input: Array, weight: Array, bias: Array | None = None, stride: Steps = 1, padding: Padding = 0,
    output_padding: Steps = 0, groups: int = 1, dilation: Steps = 1, **keywords: Any,
) -> Array:
    """As torch.nn.functional.conv_transpose2d, with the keywords of conv2d().

    Args:
        input: (N, C, H, W) or (C, H, W), of float16, bfloat16 or float32.
        weight: (C, K / groups, R, S), of the same dtype.
        bias: (K,).
        stride, dilation: An int, or one for each spatial axis.
        padding: The pixels that are cut off each end of the result. Any axis may have a pair (before, after).
        output_padding: The pixels that are added to its far end. They are fewer than the stride or the dilation.
    """
    return _run(2, input, weight, bias, stride, padding, output_padding, groups, dilation, **keywords)


def conv_transpose3d(
    input: Array, weight: Array, bias: Array | None = None, stride: Steps = 1, padding: Padding = 0,
    output_padding: Steps = 0, groups: int = 1, dilation: Steps = 1, **keywords: Any,
) -> Array:
    """As conv_transpose2d(), for an input of (N, C, D, H, W), N optional, and a weight of (C, K / groups, T, R, S)."""
    return _run(3, input, weight, bias, stride, padding, output_padding, groups, dilation, **keywords)


def conv_transpose_workspace(
    input: Array, weight: Array, bias: Array | None = None, stride: Steps = 1, padding: Padding = 0,
    output_padding: Steps = 0, groups: int = 1, dilation: Steps = 1, **keywords: Any,
) -> int:
    """As convolve_workspace(), for a transposed convolution."""
    return _plan(False, input, weight, bias, stride, padding, output_padding, groups, dilation, **keywords)


def prepare_conv_transpose(
    input: Array, weight: Array, bias: Array | None = None, stride: Steps = 1, padding: Padding = 0,
    output_padding: Steps = 0, groups: int = 1, dilation: Steps = 1, **keywords: Any,
) -> int:
    """As prepare_convolve(), for a transposed convolution."""
    return _plan(True, input, weight, bias, stride, padding, output_padding, groups, dilation, **keywords)
# fmt: on
