"""Finds the layers that make a model's logits, which keep their precision."""

from typing import Any

import torch

_PADDING = 256  # A head may have up to this many more words than the embedding.


def heads_of(model: torch.nn.Module, layers: list[Any]) -> set[Any]:
    """Those that the model names, with any that an adapter wraps, that are tied, or that have the words' shape."""
    named = [each.get_output_embeddings() for each in model.modules() if hasattr(each, "get_output_embeddings")]
    heads = {inner for each in named if isinstance(each, torch.nn.Module) for inner in each.modules()}
    tables = [each.weight for each in model.modules() if isinstance(each, torch.nn.Embedding)]
    heads |= {layer for layer in layers if any(layer.weight is each for each in tables)}
    if tables and not heads:
        words, width = max(each.shape for each in tables)
        shapes = {(words + more, width) for more in range(_PADDING)}
        heads.update([layer for layer in layers if layer.weight.shape in shapes][-1:])
    return heads
