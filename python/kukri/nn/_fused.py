"""Layers' products with an epilogue of expressions."""

import functools
from typing import Any

from torch import Tensor

from kukri import _core
from kukri._backends.torch.adapter import TORCH
from kukri.nn import _ahead

# Training on fewer uses the kernels of this many, so fewer are compiled. Its weights take most of its time anyway.
FEWEST_TRAINING_TOKENS = 256


def load(kernels: Any, like: Tensor) -> None:
    _ahead.load([kernels], like)


@functools.cache
def fused_product(
    operands: tuple[str, ...], results: tuple[str, ...], batch_invariant: bool, trains: bool = False
) -> Any:
    """See python/src/ops/linear/fused.cpp."""
    return _core.FusedProduct(TORCH, load, operands, results, batch_invariant, FEWEST_TRAINING_TOKENS if trains else 1)


@functools.cache
def with_biases(has_biases: tuple[bool, ...]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """For one product or a pair: the names of the biases, and the text of each layer's result."""
    sums = list(zip("xy", has_biases, strict=False))
    names = tuple(f"{name}_bias" for name, has in sums if has)
    return names, tuple(f"({name} + {name}_bias)" if has else name for name, has in sums)
