"""precision="fp8": a layer's product and both its gradients in FP8, from and to tensors of the usual dtypes."""

import contextlib
from typing import Any

import torch
from torch import Tensor

from kukri._backends.torch.precision import autocast_dtype
from kukri.nn._checkpoint import as_at_first
from kukri.nn._fp8 import choice, passes


def multiply(layers: list[Any], x: Any, activation: str | None = None) -> Tensor | None:
    """Through one layer, or a block's layers with the activation before the last. None if the call stays as it is."""
    first = layers[0]
    choice.check_settings(first.precision, first.batch_invariant)
    weights, biases = [each.weight for each in layers], [each.bias for each in layers]
    is_taken = (
        all(isinstance(each, Tensor) and each.dim() == 2 for each in weights)
        and choice.takes(x, weights, biases, weights[0].shape[0 if first._transposed else 1])
        and (not first._where_faster or choice.pays(x, x.numel() // x.shape[-1], weights[-1]))
    )
    if not as_at_first(first, is_taken):
        return None
    return passes.run(x, weights, biases, passes.Form(activation, first._transposed, autocast_dtype(x) or x.dtype))


def rehearse(
    weights: list[Tensor], biases: list[Any], form: passes.Form, like: Tensor, gradients: bool, offsets: Any = None
) -> None:
    """Makes each kind of call, with stand-ins for these parameters, which may be elsewhere."""
    stored = like.dtype if hasattr(weights[0], "placements") else weights[0].dtype  # fully_shard casts as it gathers.

    def stand_ins(group: list[Any]) -> list[Any]:
        return [
            None if each is None else like.new_empty(each.shape, dtype=stored).requires_grad_(each.requires_grad)
            for each in group
        ]

    with contextlib.suppress(torch.OutOfMemoryError):
        operands = stand_ins(weights), stand_ins(biases), form, offsets
        for dtype in {like.dtype, stored}:  # Under autocast x may have either.
            x = like.new_empty(2, weights[0].shape[-2 if form.transposed else -1], dtype=dtype).requires_grad_()
            with torch.no_grad():
                passes.run(x, *operands)
            for _ in range(2 if gradients else 0):  # The second adds to the first's.
                y = passes.run(x, *operands)
                y.backward(y.detach())


def rehearse_layers(layers: list[Any], like: Tensor, gradients: bool, activation: str | None = None) -> None:
    form = passes.Form(activation, layers[0]._transposed, like.dtype)
    rehearse([each.weight for each in layers], [each.bias for each in layers], form, like, gradients)
