"""What a call will need, ahead of the call. Each function takes the arguments of that call."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

from kukri._conv import Padding, Steps, conv_options
from kukri._fronts import Front, front_of
from kukri._grouped import read_keywords
from kukri._matmul import Array
from kukri._packed import PackedWeights


def _on_stream(front: Front, keywords: dict[str, Any]) -> AbstractContextManager[Any]:
    """It takes `stream` out of the keywords."""
    stream = keywords.pop("stream", None)
    return nullcontext() if stream is None else front.adapter.on_stream(stream)


def _workspace(a: Any, b: Any, offsets: Any, keywords: dict[str, Any], prepares: bool, min_rows: int | None) -> int:
    front = front_of(a)
    if offsets is not None:
        keywords["offsets"] = offsets
    with _on_stream(front, keywords):
        return front.plan_matmul(a, *read_keywords(front.adapter, a, b, keywords), prepares, min_rows)[2]


def matmul_workspace(a: Array, b: Array | PackedWeights, offsets: Array | None = None, **keywords: Any) -> int:
    """The bytes of workspace that matmul() or grouped_matmul() needs for these arguments. It compiles nothing."""
    return _workspace(a, b, offsets, keywords, False, None)


def prepare_matmul(
    a: Array, b: Array | PackedWeights, offsets: Array | None = None, *, min_rows: int | None = None, **keywords: Any
) -> int:
    """Compiles and loads the kernels that matmul() or grouped_matmul() needs, and gives the bytes of workspace.

    With `min_rows` it covers every number of rows from there up to a's. Threads that call it compile in parallel.
    """
    return _workspace(a, b, offsets, keywords, True, min_rows)


def _convolve_workspace(input: Any, weight: Any, arguments: Any, keywords: dict[str, Any], prepares: bool) -> int:
    front = front_of(input, "input")
    dimensions = min(max(getattr(weight, "ndim", 0) - 2, 1), 3)
    with _on_stream(front, keywords):
        options = conv_options(front.adapter, dimensions, input, weight, *arguments, **keywords)
        return front.plan_convolve(input, weight, options, prepares)[2]


# fmt: off
def convolve_workspace(
    input: Array, weight: Array, bias: Array | None = None, stride: Steps = 1, padding: Padding = 0,
    dilation: Steps = 1, groups: int = 1, **keywords: Any,
) -> int:
    """The bytes of workspace that conv1d(), conv2d() or conv3d() needs for these arguments. It compiles nothing."""
    return _convolve_workspace(input, weight, (bias, stride, padding, dilation, groups), keywords, False)


def prepare_convolve(
    input: Array, weight: Array, bias: Array | None = None, stride: Steps = 1, padding: Padding = 0,
    dilation: Steps = 1, groups: int = 1, **keywords: Any,
) -> int:
    """Compiles and loads the kernels that conv1d(), conv2d() or conv3d() needs, and gives the bytes of workspace.

    It covers the gradients of PyTorch tensors that require them. Threads that call it compile in parallel.
    """
    return _convolve_workspace(input, weight, (bias, stride, padding, dilation, groups), keywords, True)
# fmt: on
