"""What a call will need, ahead of the call."""

from typing import Any

from kukri._conv import conv_options
from kukri._fronts import front_of
from kukri._grouped import read_keywords
from kukri._matmul import Array
from kukri._packed import PackedWeights


def _workspace(a: Any, b: Any, keywords: dict[str, Any], prepares: bool, min_rows: int | None) -> int:
    front = front_of(a)
    return front.plan_matmul(a, *read_keywords(front.adapter, a, b, keywords), prepares, min_rows)[2]


def matmul_workspace(a: Array, b: Array | PackedWeights, **keywords: Any) -> int:
    """The bytes of workspace that matmul() or grouped_matmul() needs for these arguments. It compiles nothing."""
    return _workspace(a, b, keywords, False, None)


def prepare_matmul(a: Array, b: Array | PackedWeights, *, min_rows: int | None = None, **keywords: Any) -> int:
    """Compiles and loads the kernels that matmul() or grouped_matmul() needs, and gives the bytes of workspace.

    With `min_rows` it covers every number of rows from there up to a's. Threads that call it compile in parallel.
    """
    return _workspace(a, b, keywords, True, min_rows)


def _convolve_workspace(input: Any, weight: Any, arguments: Any, keywords: dict[str, Any], prepares: bool) -> int:
    front = front_of(input, "input")
    dimensions = min(max(getattr(weight, "ndim", 0) - 2, 1), 3)
    keywords.pop("stream", None)
    options = conv_options(front.adapter, dimensions, input, weight, *arguments, **keywords)
    return front.plan_convolve(input, weight, options, prepares)[2]


def convolve_workspace(input: Array, weight: Array, *arguments: Any, **keywords: Any) -> int:
    """The bytes of workspace that conv1d(), conv2d() or conv3d() needs for these arguments. It compiles nothing."""
    return _convolve_workspace(input, weight, arguments, keywords, False)


def prepare_convolve(input: Array, weight: Array, *arguments: Any, **keywords: Any) -> int:
    """Compiles and loads the kernels that conv1d(), conv2d() or conv3d() needs, and gives the bytes of workspace.

    It covers the gradients of PyTorch tensors that require them. Threads that call it compile in parallel.
    """
    return _convolve_workspace(input, weight, arguments, keywords, True)
