"""experts_implementation="kukri": two grouped products, which gather and scatter the tokens themselves."""

import contextlib
from typing import Any

import torch
from torch import Tensor
from transformers.integrations import moe

from kukri._backends.torch.precision import HALVES, autocast_dtype
from kukri._ops.grouped import grouped_matmul
from kukri.nn._checkpoint import watched_as_at_first
from kukri.nn._route import autocast, takes

_GATES = {"SiLU": "swiglu", "SiLUActivation": "swiglu", "GELUTanh": "geglu_tanh", "GELUActivation": "geglu"}


def are_experts(module: Any) -> bool:
    return all(hasattr(module, name) for name in ("is_transposed", "has_gate", "down_proj", "config"))


def why_not(experts: Any) -> str | None:
    return "it has a norm after each expert" if getattr(experts, "has_post_expert_norm", False) else None


def _names(experts: Any) -> tuple[str, str]:
    return "gate_up_proj" if experts.has_gate else "up_proj", "down_proj"


def _fused_gate(experts: Any, x: Tensor) -> Any:
    """The gradient of a fused gate in float16 would take products in float32."""
    is_usual = experts.has_gate and type(experts)._apply_gate is moe._default_apply_gate
    if not is_usual or (x.dtype == torch.float16 and torch.is_grad_enabled()):
        return None
    return _GATES.get(type(experts.act_fn).__name__)


def _mix(experts: Any, x: Tensor, chosen: Tensor, shares: Tensor, weights: list[Tensor], biases: list[Any]) -> Tensor:
    tokens, top_k = chosen.shape
    dtype = x.dtype
    (x, up), (_, down) = (autocast(x, each) for each in weights)
    if not experts.is_transposed:
        up, down = up.mT, down.mT
    # Under expert parallelism the others' experts have larger numbers. Their rows are in no group, and stay zero.
    numbers, order = chosen.flatten().sort(stable=True)
    offsets = torch.searchsorted(numbers, torch.arange(len(up), device=x.device), right=True, out_int32=True)
    order = order.int()
    settings: dict[str, Any] = {"batch_invariant": getattr(experts, "_batch_invariant", False)}

    gate = _fused_gate(experts, x)
    inner = grouped_matmul(x, up, offsets, gather=order // top_k, bias=biases[0], activation=gate, **settings)
    if gate is None:
        inner = experts._apply_gate(inner) if experts.has_gate else experts.act_fn(inner)
    if biases[1] is not None:
        outer = grouped_matmul(inner, down, offsets, scatter=order, bias=biases[1], **settings)
        return (outer.view(tokens, top_k, -1) * shares[..., None]).sum(1).to(dtype)
    factors = shares.flatten()[order, None]
    if torch.is_grad_enabled():
        inner = inner * factors.to(inner.dtype)
    else:
        settings["scale_a"] = factors.float()
    return grouped_matmul(inner, down, offsets, scatter=order, **settings).view(tokens, top_k, -1).sum(1).to(dtype)


def _biases(experts: Any) -> list[Any]:
    return [getattr(experts, f"{name}_bias") if experts.has_bias else None for name in _names(experts)]


@watched_as_at_first
def forward(experts: Any, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor) -> Tensor:
    weights = [getattr(experts, name) for name in _names(experts)]
    if (
        takes(hidden_states, *weights)
        and (autocast_dtype(hidden_states) or hidden_states.dtype) in HALVES
        and len(hidden_states) > 0
        and why_not(experts) is None
    ):
        return _mix(experts, hidden_states, top_k_index, top_k_weights, weights, _biases(experts))
    return moe.grouped_mm_experts_forward(experts, hidden_states, top_k_index, top_k_weights)


def rehearse(experts: Any, like: Tensor, gradients: bool) -> None:
    """With stand-ins for the weights, which may be elsewhere. Without room for their gradients it leaves those out."""
    top_k = getattr(experts.config, "num_experts_per_tok", 2)
    stock = [getattr(experts, name) for name in _names(experts)]
    weights = [like.new_empty(each.shape[1:]).expand(each.shape).requires_grad_(each.requires_grad) for each in stock]
    biases = [
        None if each is None else torch.empty(each.shape, dtype=each.dtype, device=like.device)
        for each in _biases(experts)
    ]
    width = stock[1].shape[2 if experts.is_transposed else 1]
    for tokens in (round(1.4**power) for power in range(28)):
        x = like.new_empty(tokens, width).requires_grad_()
        chosen, shares = like.new_zeros(tokens, top_k, dtype=torch.int64), like.new_zeros(tokens, top_k)
        with contextlib.suppress(torch.OutOfMemoryError):
            with torch.no_grad():
                _mix(experts, x, chosen, shares, weights, biases)
            if gradients:
                y = _mix(experts, x, chosen, shares, weights, biases)
                torch.autograd.grad(y, [each for each in (x, *weights) if each.requires_grad], y.detach())
