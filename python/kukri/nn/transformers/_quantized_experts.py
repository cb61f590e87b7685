"""Experts whose two stacks of weights are quantised layers. Markers keep the dense weights' names."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from kukri.nn._blocks.quantized import expand
from kukri.nn._quantized import warm_up
from kukri.nn._quantized.layer import QuantizedLinear, marker
from kukri.nn._route import records
from kukri.nn.transformers._gated_experts import route
from kukri.nn.transformers._mix import weighed

LAYERS = ("quantized_up", "quantized_down")


def is_quantized(experts: Any) -> bool:
    return LAYERS[0] in experts._modules


def install(experts: Any, names: Sequence[str], layers: Sequence[Any], dtype: Any) -> None:
    for name, own, layer in zip(names, LAYERS, layers, strict=True):
        delattr(experts, name)
        experts.register_buffer(name, marker(layer.format.device, dtype))
        layer.weight = marker(layer.format.device, dtype)
        experts.add_module(own, layer)


def mix(experts: Any, x: Tensor, chosen: Tensor, shares: Tensor, biases: Sequence[Any], gate: str | None) -> Tensor:
    """Without a `gate`, the module's own code activates."""
    up, down = experts.quantized_up, experts.quantized_down
    if not (isinstance(up, QuantizedLinear) and isinstance(down, QuantizedLinear)):
        raise NotImplementedError(f"quantised experts take no adapter: leave {' and '.join(LAYERS)} out of its targets")
    order, offsets = route(chosen, up.shape[0])
    first = {"offsets": offsets, "gather": order // chosen.shape[1], "bias": biases[0]}
    if gate is None or records(x, up.weight, biases[0]):
        hidden = (experts._apply_gate if experts.has_gate else experts.act_fn)(up(x, **first))
    else:
        hidden = expand([up], x, gate, **first)
    return weighed(down(hidden, offsets=offsets, scatter=order, bias=biases[1]), shares).to(x.dtype)


@torch.no_grad()
def rehearse(experts: Any, like: Tensor, biases: Sequence[Any], gate: str | None) -> None:
    top_k = getattr(experts.config, "num_experts_per_tok", 2)
    for tokens in warm_up.SAMPLED_TOKENS:
        chosen, shares = like.new_zeros(tokens, top_k, dtype=torch.int64), like.new_zeros(tokens, top_k)
        mix(experts, like.new_empty(tokens, experts.quantized_up.in_features), chosen, shares, biases, gate)
