"""Importing this lets transformers take "kukri" as an implementation of attention and experts, and as a quantiser."""

import inspect
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface, AttentionMaskInterface, PreTrainedModel, pytorch_utils
from transformers.integrations.moe import ExpertsInterface

from kukri._backends.torch.precision import HALVES, autocast_dtype
from kukri.nn._linear import TransposedLinear
from kukri.nn._route import has_kernels, is_tuned_for, weight_of
from kukri.nn._warm_up import operand_for
from kukri.nn.transformers import _attention, _experts, _masks
from kukri.nn.transformers._experts import quantize_experts, weight_names  # noqa: F401
from kukri.nn.transformers._quantized_experts import is_quantized
from kukri.nn.transformers._quantizer import mark_quantized, register_formats  # noqa: F401

NAME = "kukri"
AttentionInterface.register(NAME, _attention.forward)
AttentionMaskInterface.register(NAME, _masks.make_mask)
ExpertsInterface.register(NAME, _experts.forward)

# Those that transformers chooses by itself. Any other is the user's choice, and stays.
_DEFAULT_EXPERTS = ("auto", "grouped_mm", "batched_mm")

REPLACEMENTS = {pytorch_utils.Conv1D: TransposedLinear}


class Registered:
    """A model holds this class, so that loading its pickle imports this module."""


def _uses_attention_interface(module: Any) -> bool:
    code = getattr(inspect.unwrap(type(module).forward), "__code__", None)
    return code is not None and "ALL_ATTENTION_FUNCTIONS" in code.co_names and hasattr(module, "config")


def is_switchable(module: Any) -> bool:
    """Whether it is attention or experts whose implementation its config chooses."""
    return _uses_attention_interface(module) or _experts.are_experts(module)


def dense_experts(model: torch.nn.Module) -> list[Any]:
    """Those that kukri can quantise."""
    found = filter(_experts.are_experts, model.modules())
    return [each for each in found if not is_quantized(each) and _experts.why_not(each) is None]


def convert(model: torch.nn.Module, batch_invariant: bool, fp8: bool) -> None:
    for module in filter(is_quantized, model.modules()):  # No other implementation knows those.
        module.config._experts_implementation_internal, module._kukri = NAME, Registered
    devices = {each.device for each in model.parameters()}
    if not batch_invariant and not all(is_tuned_for(each) for each in devices if has_kernels(each)):
        return
    # A model with attention of its own may choose that by the name "sdpa".
    fixed = [
        each.config
        for each in model.modules()
        if isinstance(each, PreTrainedModel) and not each._can_set_attn_implementation()
    ]
    modules = list(filter(is_switchable, model.modules()))
    for module in modules:  # That ignores a soft cap and sinks, and the results must stay as they are.
        module._was_sdpa = module.config._attn_implementation == "sdpa" or getattr(module, "_was_sdpa", False)
    for module in modules:
        config = module.config
        module._batch_invariant = batch_invariant
        module._kukri = Registered
        if _experts.are_experts(module):
            if config._experts_implementation in _DEFAULT_EXPERTS:
                config._experts_implementation_internal = NAME
            if fp8:
                module._why_not_fp8 = _experts.why_not_fp8(module)
        elif config._attn_implementation == "sdpa" and not any(config is each for each in fixed):
            config._attn_implementation_internal = NAME


def why_not(module: Any) -> str | None:
    """Why a module that is_switchable() does not run on kukri."""
    field = "experts_implementation" if _experts.are_experts(module) else "attn_implementation"
    if (chosen := getattr(module.config, f"_{field}")) != NAME:
        return f"its {field} is {chosen!r}"
    weight = weight_of(module)
    if (autocast_dtype(weight) or weight.dtype) not in HALVES:
        return "it needs float16 or bfloat16"
    return _experts.why_not(module) if _experts.are_experts(module) else _attention.why_not(module)


def rehearse(model: torch.nn.Module, gradients: bool) -> Iterable[tuple[Tensor, Callable[[], None]]]:
    """For each kind of the model's attention and experts, a function that makes every kind of its calls."""
    works: dict[Any, tuple[Tensor, Callable[[], None]]] = {}
    for module in filter(is_switchable, model.modules()):
        if why_not(module) is not None or (like := operand_for(module)) is None:
            continue
        if _experts.are_experts(module):
            kind: Any = type(module), *(each.shape for each in (module.down_proj, *module.buffers()))
            works[kind, like.device, like.dtype] = like, partial(_experts.rehearse, module, like, gradients)
        elif (kind := _attention.heads_of(module)) is not None:
            works[kind, like.device, like.dtype] = like, partial(_attention.rehearse, kind, like, gradients)
    return works.values()
