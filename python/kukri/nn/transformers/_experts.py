"""experts_implementation="kukri": two grouped products, which gather and scatter the tokens themselves."""

import contextlib
from types import MethodType
from typing import Any

import torch
from torch import Tensor
from transformers.activations import GELUActivation, GELUTanh, SiLUActivation
from transformers.integrations import moe

from kukri._backends.torch.precision import HALVES, autocast_dtype
from kukri.nn import _fp8
from kukri.nn._blocks.outline import has_global_hooks, has_hooks, has_other_forward
from kukri.nn._checkpoint import as_at_first, watched_as_at_first
from kukri.nn._quantized.schemes import Scheme, quantized_layer
from kukri.nn._quantized.warm_up import SAMPLED_TOKENS
from kukri.nn._route import autocast, takes
from kukri.nn.transformers import _quantized_experts
from kukri.nn.transformers._mix import mix_gated, mix_in_fp8, mix_unfused

_GATES = {torch.nn.SiLU: "swiglu", SiLUActivation: "swiglu", GELUTanh: "geglu_tanh", GELUActivation: "geglu"}


def are_experts(module: Any) -> bool:
    return all(hasattr(module, name) for name in ("is_transposed", "has_gate", "down_proj", "config"))


def why_not(experts: Any) -> str | None:
    return "it has a norm after each expert" if getattr(experts, "has_post_expert_norm", False) else None


def weight_names(experts: Any) -> tuple[str, str]:
    return "gate_up_proj" if experts.has_gate else "up_proj", "down_proj"


def _gate_of(experts: Any) -> Any:
    """None if the module's own code has to run."""
    method = experts._apply_gate if experts.has_gate else None
    if not (isinstance(method, MethodType) and method.__func__ is moe._default_apply_gate):
        return None
    function = experts.act_fn
    gate = _GATES.get(type(function))
    is_plain = gate is not None and not (has_hooks(function) or has_other_forward(function) or has_global_hooks())
    return gate if as_at_first(experts, is_plain) else None


def check_quantizable(name: str, experts: Any) -> None:
    if (reason := why_not(experts)) is not None:
        raise NotImplementedError(f"kukri cannot run {name} quantised: {reason}")


def quantize_experts(experts: Any, scheme: Scheme) -> None:
    names = weight_names(experts)
    weights = [getattr(experts, name) for name in names]
    layers = [quantized_layer(each.mT if experts.is_transposed else each, scheme) for each in weights]
    _quantized_experts.install(experts, names, layers, weights[0].dtype)


def why_not_fp8(experts: Any) -> str | None:
    if _quantized_experts.is_quantized(experts):
        return "it is quantised"
    if experts.has_bias or _gate_of(experts) is None or why_not(experts) is not None:
        return "FP8 needs the default gate, with SiLU or GELU and no biases"
    return _fp8.choice.why_no_faster(experts.down_proj)


def _wants_fp8(experts: Any) -> bool:
    return getattr(experts, "_why_not_fp8", "") is None and not experts._batch_invariant


def _mix(experts: Any, x: Tensor, chosen: Tensor, shares: Tensor, weights: list[Tensor], biases: list[Any]) -> Tensor:
    dtype, gate, invariant = x.dtype, _gate_of(experts), getattr(experts, "_batch_invariant", False)
    (x, up), (_, down) = autocast(x, weights[0]), autocast(x, weights[1])
    if gate is not None and not experts.has_bias and x.dtype == up.dtype == down.dtype:
        return mix_gated(x, chosen, shares, up, down, gate, experts.is_transposed, invariant).to(dtype)
    if not experts.is_transposed:
        up, down = up.mT, down.mT
    activation = experts._apply_gate if experts.has_gate else experts.act_fn
    return mix_unfused(x, chosen, shares, up, down, biases, activation, invariant).to(dtype)


def _biases(experts: Any) -> list[Any]:
    return [getattr(experts, f"{name}_bias") if experts.has_bias else None for name in weight_names(experts)]


def _in_fp8(experts: Any, x: Tensor, chosen: Tensor, shares: Tensor, weights: list[Tensor]) -> Tensor | None:
    gate, choice = _gate_of(experts), _fp8.choice
    is_taken = gate is not None and choice.takes(x, weights, [], weights[0].shape[2 - experts.is_transposed])
    if not as_at_first(experts, is_taken and choice.pays(x, chosen.numel(), weights[1])):
        return None
    form = _fp8.passes.Form(gate, experts.is_transposed, autocast_dtype(x) or x.dtype)
    return mix_in_fp8(x, chosen, shares, weights, form).to(x.dtype)


@watched_as_at_first
def forward(experts: Any, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor) -> Tensor:
    if _quantized_experts.is_quantized(experts):
        call = hidden_states, top_k_index, top_k_weights
        return _quantized_experts.mix(experts, *call, _biases(experts), _gate_of(experts))
    weights = [getattr(experts, name) for name in weight_names(experts)]
    if _wants_fp8(experts) and (y := _in_fp8(experts, hidden_states, top_k_index, top_k_weights, weights)) is not None:
        return y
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
    if _quantized_experts.is_quantized(experts):
        _quantized_experts.rehearse(experts, like, _biases(experts), _gate_of(experts))
        return
    top_k = getattr(experts.config, "num_experts_per_tok", 2)
    stock = [getattr(experts, name) for name in weight_names(experts)]
    weights = [like.new_empty(each.shape[1:]).expand(each.shape).requires_grad_(each.requires_grad) for each in stock]
    biases = [
        None if each is None else torch.empty(each.shape, dtype=each.dtype, device=like.device)
        for each in _biases(experts)
    ]
    if _wants_fp8(experts):
        form = _fp8.passes.Form(_gate_of(experts), experts.is_transposed, like.dtype)
        _fp8.rehearse(stock, biases, form, like, gradients, like.new_zeros(len(stock[0]), dtype=torch.int32))
    width = stock[1].shape[2 if experts.is_transposed else 1]
    for tokens in SAMPLED_TOKENS:
        x = like.new_empty(tokens, width).requires_grad_()
        chosen, shares = like.new_zeros(tokens, top_k, dtype=torch.int64), like.new_zeros(tokens, top_k)
        shares.requires_grad_()
        with contextlib.suppress(torch.OutOfMemoryError):
            with torch.no_grad():
                _mix(experts, x, chosen, shares, weights, biases)
            if gradients:
                y = _mix(experts, x, chosen, shares, weights, biases)
                torch.autograd.grad(y, [each for each in (x, shares, *weights) if each.requires_grad], y.detach())
