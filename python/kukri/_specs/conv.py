"""One pass of a convolution, and the shape and memory format of its result by the rules of torch.nn.functional.

Those rules are plain Python on integers, so torch.compile traces them with symbolic extents.
"""

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

from kukri._base.op import DType, Extent, Extents, Follows, Input, Meta, Number, Op, OptionalInput, Out, Written

# The passes (fprop, dgrad and wgrad), as kukri::Pass numbers them.
FORWARD, DATA_GRADIENT, WEIGHT_GRADIENT = range(3)

# Each pass makes one of y, x and w from the other two, and is linear in both. So the gradient of an operand is the
# pass that makes that operand, with the result's gradient in the result's place, and that holds to any order.
# Here a pass stands for the tensor that it makes, and gives those of its a and b.
OPERANDS = {
    FORWARD: (DATA_GRADIENT, WEIGHT_GRADIENT),
    DATA_GRADIENT: (FORWARD, WEIGHT_GRADIENT),
    WEIGHT_GRADIENT: (DATA_GRADIENT, FORWARD),
}


class ConvCall(NamedTuple):
    a: Input
    b: Input
    which: int  # The pass.
    shape: Extents  # Of the result.
    channels_last: bool  # Whether a new result is.
    stride: Extents  # These four have a number for each spatial axis.
    padding: Extents
    padding_after: Extents
    dilation: Extents
    groups: Extent
    precision: str | None = None
    batch_invariant: bool = False
    max_sms: int | None = None
    bias: OptionalInput = None
    c: OptionalInput = None  # Packed, with its channel axis moved to the end.
    beta: Number = 0.0
    activation: str | None = None
    out_dtype: DType = None
    out: Out = None
    workspace: Written = None
    keeps_x: bool = False  # If set, the second result is the value before the activation, laid out like c.
    bias_dtype: DType = None  # If given to a weight gradient, its last result is the gradient of a bias of this dtype.


def channel_axis(call: ConvCall) -> int:
    return len(call.shape) - len(call.stride) - 1


def _results(xp: Any, call: ConvCall) -> list[Meta]:
    shape, dtype, axis = call.shape, call.out_dtype or call.a.dtype, channel_axis(call)
    results = [Meta(shape, dtype, axis if call.channels_last else None)]
    if call.keeps_x:
        results.append(Meta((*shape[:axis], *shape[axis + 1 :], shape[axis]), dtype))
    return results if call.bias_dtype is None else [*results, Meta(shape[:1], call.bias_dtype)]


def _follows(call: ConvCall, y: Any) -> list[Follows]:
    """The batch comes from the input, and the channels from the weight."""
    batch = channel_axis(call)
    channels = range(1, 2) if call.which == DATA_GRADIENT else range(1)
    return [(call.a, range(batch), batch), (call.b, channels, batch + 1)]


CONVOLVE = Op("convolve", ConvCall, _results, autocast=("a", "b"), contiguous=("c",), follows=_follows)

Axes = Sequence[int]
Geometry = tuple[Axes, bool, Axes, Axes, Axes, Axes, int]  # The fields of ConvCall from `shape` to `groups`.

_LARGEST = 2**31 - 1


def is_channels_last(shape: Axes, strides: Axes | None, dimensions: int) -> bool:
    """Whether the strides grow from the channels, through the spatial axes from the last, to the batch.

    As in PyTorch, gaps are allowed, and an array whose strides say nothing counts as channels first.
    """
    if strides is None:
        return False
    channels = len(shape) - dimensions - 1
    step = abs(strides[channels])
    spanned = step * shape[channels]
    for axis in range(len(shape) - 1, channels, -1):
        if abs(strides[axis]) < spanned:
            return False
        spanned = abs(strides[axis]) * shape[axis]
    if spanned == 0 or step == 0 or spanned == step:
        return False
    if channels == 1 and (shape[0] == 0 or abs(strides[0]) < spanned):  # noqa: SIM103  A symbolic one is no bool.
        return False
    return True


def _number(name: str, given: Any, value: Any, least: int) -> int:
    """`value` is the argument `given`, or a part of it."""
    if not isinstance(value, int):
        try:
            value = operator.index(value)
        except TypeError:
            raise TypeError(f"{name} is {given!r}: it must be made of ints") from None
    if not least <= value <= _LARGEST:
        raise ValueError(f"{name} is {given!r}: each number must be from {least} to {_LARGEST}")
    return value  # type: ignore[no-any-return]


def _per_axis(name: str, given: Any, dimensions: int) -> list[Any]:
    values = list(given) if isinstance(given, (tuple, list)) else [given]
    if len(values) not in (1, dimensions):
        hint = ". An entry may be a pair, as in ((3, 0),)" if name == "padding" else ""
        raise ValueError(f"{name} is {given!r}: conv{dimensions}d needs one entry, or one for each spatial axis{hint}")
    return values * dimensions if len(values) == 1 else values


def _steps(name: str, given: Any, dimensions: int, least: int = 1) -> Axes:
    return tuple([_number(name, given, value, least) for value in _per_axis(name, given, dimensions)])


def _padding(given: Any, spans: Axes, stride: Axes) -> tuple[Axes, Axes]:
    """Before each axis, and after it."""
    if isinstance(given, str):
        if given not in ("same", "valid"):
            raise ValueError(f"padding is {given!r}: a str must be 'same' or 'valid'")
        if given == "valid":
            return (0,) * len(spans), (0,) * len(spans)
        if any(step != 1 for step in stride):
            raise ValueError(f"padding is 'same' and stride {stride}: 'same' needs a stride of 1")
        return tuple([(span - 1) // 2 for span in spans]), tuple([span // 2 for span in spans])
    before, after = [], []
    for value in _per_axis("padding", given, len(spans)):
        pair = value if isinstance(value, (tuple, list)) else (value, value)
        if len(pair) != 2:
            raise ValueError(f"padding is {given!r}: an axis takes an int, or a pair (before, after)")
        before.append(_number("padding", given, pair[0], 0))
        after.append(_number("padding", given, pair[1], 0))
    return tuple(before), tuple(after)


def _mismatch(x: Axes, w: Axes, rule: str) -> ValueError:
    return ValueError(f"input has the shape {tuple(x)} and weight {tuple(w)}: {rule}")


def _window(
    name: str, dimensions: int, x: Axes, w: Axes, stride: Any, dilation: Any, groups: Any
) -> tuple[Axes, Axes, int, Axes]:
    """The stride, the dilation and the groups, checked, and the pixels that a filter spans."""
    if len(w) != dimensions + 2 or len(x) not in (dimensions + 1, dimensions + 2):
        rule = (
            f"{name}{dimensions}d needs {dimensions + 2} dimensions in each, or {dimensions + 1} in an unbatched input"
        )
        raise _mismatch(x, w, rule)
    stride, dilation = _steps("stride", stride, dimensions), _steps("dilation", dilation, dimensions)
    if any(taps == 0 for taps in w[2:]):
        raise _mismatch(x, w, "a filter needs a tap along each axis")
    spans = [(w[2 + axis] - 1) * dilation[axis] + 1 for axis in range(dimensions)]
    return stride, dilation, _number("groups", groups, groups, 1), spans


def fit(
    dimensions: int,
    x: Axes,
    x_strides: Axes | None,
    w: Axes,
    w_strides: Axes | None,
    stride: Any,
    padding: Any,
    dilation: Any,
    groups: Any,
) -> Geometry:
    """Checks the arguments against x and w, the shapes of the input and the weight."""
    stride, dilation, groups, spans = _window("conv", dimensions, x, w, stride, dilation, groups)
    if w[0] % groups != 0:
        raise _mismatch(x, w, f"groups is {groups}, which must divide the {w[0]} filters")
    if x[-dimensions - 1] != groups * w[1]:
        raise _mismatch(x, w, f"with groups={groups}, the input needs {groups * w[1]} channels")
    before, after = _padding(padding, spans, stride)
    shape = [*x[: -dimensions - 1], w[0]]
    for axis in range(dimensions):
        padded = before[axis] + x[axis - dimensions] + after[axis]
        if padded < spans[axis]:
            rule = f"along spatial axis {axis} a filter spans {spans[axis]} pixels, and the padded input has {padded}"
            raise _mismatch(x, w, rule)
        shape.append((padded - spans[axis]) // stride[axis] + 1)
    channels_last = is_channels_last(x, x_strides, dimensions) or is_channels_last(w, w_strides, dimensions)
    return tuple(shape), channels_last, stride, before, after, dilation, groups


def fit_transposed(
    dimensions: int, x: Axes, x_strides: Axes | None, w: Axes, w_strides: Axes | None, *window: Any
) -> tuple[Geometry, Axes]:
    """The convolution whose data gradient it is. `window` is the stride, padding, output_padding, groups and dilation.

    Also the zeros that the input needs behind each axis, where output_padding adds whole strides that no input reaches.
    """
    stride, padding, output_padding, groups, dilation = window
    stride, dilation, groups, spans = _window("conv_transpose", dimensions, x, w, stride, dilation, groups)
    if x[-dimensions - 1] != w[0] or w[0] % groups != 0:
        raise _mismatch(x, w, f"the input needs {w[0]} channels, and groups={groups} must divide them")
    if isinstance(padding, str):
        raise TypeError(f"padding is {padding!r}: a transposed convolution takes numbers")
    before, after = _padding(padding, spans, stride)
    added = _steps("output_padding", output_padding, dimensions, 0)
    shape, behind, zeros = [*x[: -dimensions - 1], w[1] * groups], [], []
    for axis in range(dimensions):
        if added[axis] >= max(stride[axis], dilation[axis]):
            raise ValueError(f"output_padding is {output_padding!r}: it must be less than the stride or the dilation")
        pixels = (x[axis - dimensions] - 1) * stride[axis] + spans[axis] + added[axis] - before[axis] - after[axis]
        if x[axis - dimensions] < 1 or pixels < 1:
            raise _mismatch(
                x, w, f"along spatial axis {axis} both input and result need a pixel, and that has {pixels}"
            )
        shape.append(pixels)
        behind.append(max(after[axis] - added[axis], 0))
        zeros.append(max(added[axis] - after[axis], 0) // stride[axis])
    channels_last = is_channels_last(x, x_strides, dimensions) or is_channels_last(w, w_strides, dimensions)
    return (tuple(shape), channels_last, stride, before, tuple(behind), dilation, groups), tuple(zeros)
