"""Convolutions."""

import functools
from collections.abc import Sequence
from typing import Any

from kukri._adapter import Adapter
from kukri._conv_shapes import fit
from kukri._fronts import front_of
from kukri._matmul import Activation, Array, Precision
from kukri._options import FORWARD, ConvOptions, beta_for

Steps = int | Sequence[int]
Padding = str | int | Sequence[int | Sequence[int]]

# A model repeats a few shapes, and fitting them takes longer than the rest of a call.
_fit_again = functools.lru_cache(maxsize=1024, typed=True)(fit)


def _check_kind(adapter: Adapter, name: str, array: Any) -> None:
    if not isinstance(array, adapter.array_type):
        raise TypeError(f"{name} has the type {type(array).__name__}: it must be a {adapter.name}, like the input")


def conv_options(
    adapter: Adapter,
    dimensions: int,
    x: Any,
    w: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    activation: str | None = None,
    precision: str | None = None,
    out_dtype: Any = None,
    c: Any = None,
    beta: float | None = None,
    out: Any = None,
    batch_invariant: bool = False,
    max_sms: int | None = None,
    workspace: Any = None,
) -> ConvOptions:
    _check_kind(adapter, "weight", w)
    key = (dimensions, x.shape, adapter.strides(x), w.shape, adapter.strides(w), stride, padding, dilation, groups)
    geometry = None
    if not adapter.is_tracing():
        try:  # noqa: SIM105  contextlib.suppress is slow.
            geometry = _fit_again(*key)
        except TypeError:  # A list or a symbolic extent has no hash. A mistake is raised again below.
            pass
    if geometry is None:
        geometry = fit(*key)
    if bias is not None:
        _check_kind(adapter, "bias", bias)
    if c is not None:
        _check_kind(adapter, "c", c)
        if tuple(c.shape) != geometry[0]:
            raise ValueError(f"c has the shape {tuple(c.shape)}: it must be {geometry[0]}")
        c = adapter.moved_last(c, c.ndim - dimensions - 1)
    # fmt: off
    return ConvOptions(FORWARD, *geometry, precision, batch_invariant, max_sms, bias, c, beta_for(c, beta), activation,
                       out_dtype, out, workspace)
    # fmt: on


def _convolve(dimensions: int, x: Any, w: Any, stream: Any, *arguments: Any) -> Any:
    front = front_of(x, "input")
    if stream is None:
        return front.convolve(x, w, conv_options(front.adapter, dimensions, x, w, *arguments))
    with front.adapter.on_stream(stream):
        return _convolve(dimensions, x, w, None, *arguments)


# Each spells out its keywords, for editors and because passing them on by name is slow.
# fmt: off
def conv1d(
    input: Array, weight: Array, bias: Array | None = None, stride: Steps = 1, padding: Padding = 0,
    dilation: Steps = 1, groups: int = 1, *, activation: Activation | None = None, precision: Precision | None = None,
    out_dtype: Any = None, c: Array | None = None, beta: float | None = None, out: Array | None = None,
    batch_invariant: bool = False, max_sms: int | None = None, workspace: Array | None = None, stream: Any = None,
) -> Array:
    """As conv2d(), for an input of (N, C, L) or (C, L) and a weight of (K, C / groups, S)."""
    d: Array = _convolve(1, input, weight, stream, bias, stride, padding, dilation, groups, activation, precision,
                         out_dtype, c, beta, out, batch_invariant, max_sms, workspace)
    return d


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
    d: Array = _convolve(2, input, weight, stream, bias, stride, padding, dilation, groups, activation, precision,
                         out_dtype, c, beta, out, batch_invariant, max_sms, workspace)
    return d


def conv3d(
    input: Array, weight: Array, bias: Array | None = None, stride: Steps = 1, padding: Padding = 0,
    dilation: Steps = 1, groups: int = 1, *, activation: Activation | None = None, precision: Precision | None = None,
    out_dtype: Any = None, c: Array | None = None, beta: float | None = None, out: Array | None = None,
    batch_invariant: bool = False, max_sms: int | None = None, workspace: Array | None = None, stream: Any = None,
) -> Array:
    """As conv2d(), for an input of (N, C, D, H, W) or (C, D, H, W) and a weight of (K, C / groups, T, R, S)."""
    d: Array = _convolve(3, input, weight, stream, bias, stride, padding, dilation, groups, activation, precision,
                         out_dtype, c, beta, out, batch_invariant, max_sms, workspace)
    return d
# fmt: on
