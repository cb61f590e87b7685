"""Names the kernels of quantised layers for every number of tokens."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor

from kukri._ops.grouped import prepare_matmul
from kukri.nn._quantized.packed import FEWEST_NARROW_TOKENS

_MOST_TOKENS = 8192  # More take the kernels of these.
SAMPLED_TOKENS = [round(1.4**power) for power in range(28)]  # For experts.
prepare = partial(prepare_matmul, min_rows=1)


def inputs_for(layer: Any, like: Tensor) -> Iterator[Tensor]:
    """A few tokens, which int4 takes in 16 bits, and many."""
    for tokens in (FEWEST_NARROW_TOKENS - 1, _MOST_TOKENS) if layer.activations else (_MOST_TOKENS,):
        yield like.new_empty(tokens, layer.in_features)


@torch.no_grad()
def rehearse(layer: Any, like: Tensor, work: Callable[[Tensor], Any] | None = None) -> None:
    for x in inputs_for(layer, like):
        if work is None:
            layer.product(layer.operand(x), prepare)
        else:
            work(x)


def kind_of(layer: Any) -> Any:
    """Layers of one kind have the same kernels."""
    arrays = [(each.shape, each.dtype) for each in (*layer.buffers(), *layer.parameters())]
    return type(layer), layer.shape, layer.activation, layer.activations, getattr(layer, "_packing", None), *arrays
