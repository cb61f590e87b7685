"""Says which parts of a model run on kukri, and why the others do not."""

from collections.abc import Iterator
from typing import Any

import torch

from kukri._backends.torch.precision import AUTOCAST, autocast_dtype
from kukri.nn import _blocks
from kukri.nn._conv import REPLACEMENTS, Convolution, why_no_faster
from kukri.nn._convert import transformers_part
from kukri.nn._layer import SETTINGS, Layer, activation_of, without_fp8
from kukri.nn._quantized.layer import QuantizedLinear
from kukri.nn._route import has_kernels, is_tuned_for, weight_of
from kukri.nn._stand_in import is_stand_in
from kukri.nn._warm_up import as_it_computes, device_of

_STOCK = (torch.nn.Linear, *REPLACEMENTS)


def _why_not_here(module: Any, where_faster: bool = True) -> str | None:
    """For a module that would otherwise run on kukri."""
    weight, device = weight_of(module), device_of(module)
    if hasattr(weight, "__tensor_flatten__") and not hasattr(weight, "placements"):
        return f"its weight is a {type(weight).__name__}"
    if weight.dtype not in AUTOCAST:
        return f"its dtype is {weight.dtype}"
    if not has_kernels(device):
        return f"it is on the device {device}"
    return "kukri is tuned only for Hopper GPUs" if where_faster and not is_tuned_for(device) else None


def _why_not(layer: Any, is_sharded: bool) -> str | None:
    if not isinstance(layer, Layer):
        if taken := [name for name in SETTINGS if hasattr(layer, name)]:
            return f"it has an attribute {taken[0]!r} of its own"
        return "it has not been converted" if type(layer) in _STOCK else "a subclass may compute something else"
    if hasattr(layer.weight, "placements") and not is_sharded:
        return "its weight is a DTensor"
    method = vars(layer).get("_old_forward", vars(layer).get("forward"))
    if method is not None and not is_stand_in(method) and getattr(method, "__func__", None) is not type(layer).forward:
        return "something has replaced its forward()"
    chooses = layer._where_faster and not (
        activation_of(layer) or without_fp8(layer.precision) or layer.batch_invariant
    )
    reason = _why_not_here(layer, chooses)
    if reason is None and chooses and isinstance(layer, Convolution):
        return why_no_faster(layer, autocast_dtype(layer.weight) or layer.weight.dtype)
    return reason


def _parts(model: torch.nn.Module) -> Iterator[tuple[str, str, str | None]]:
    """The kind and the name of each, and why it is PyTorch's if it is."""
    part = transformers_part(model)
    stock = (*_STOCK, *(part.REPLACEMENTS if part else ()))
    sharded = {inner for outer in model.modules() if hasattr(outer, "unshard") for inner in outer.modules()}
    fused = {outer.out_proj for outer in model.modules() if isinstance(outer, torch.nn.MultiheadAttention)}
    for name, module in model.named_modules():
        kind = type(module).__name__
        if isinstance(module, QuantizedLinear):
            yield kind, name, None
        elif isinstance(module, (Layer, *stock)) and module not in fused:
            yield kind, name, _why_not(module, module in sharded)
        elif part is not None and part.is_switchable(module):
            yield kind, name, part.why_not(module) or _why_not_here(module)
        elif _blocks.is_block(module):
            yield kind, name, _blocks.why_not(module) or _why_not_here(module)
        elif kind.endswith("Experts") and next(module.parameters(recurse=False), None) is not None:
            yield kind, name, "it does not use transformers' ExpertsInterface"
        elif kind.endswith("Attention") and not any(
            type(each).__name__.endswith("Attention") for each in module.children()
        ):
            yield kind, name, "it does not use transformers' AttentionInterface"


def _verdict(module: Any, why_not: str | None) -> tuple[str, str]:
    """What it runs on, and why."""
    if why_not is not None:
        return "PyTorch", why_not
    if any(isinstance(each, Layer) and each.precision == "fp8" for each in module.children()) and _blocks.is_block(
        module
    ):
        return "kukri, FP8", ""
    if isinstance(module, Layer) or hasattr(module, "_why_not_fp8"):
        is_fp8 = module.precision == "fp8" if isinstance(module, Layer) else module._why_not_fp8 is None
        return ("kukri, FP8", "") if is_fp8 else ("kukri", getattr(module, "_why_not_fp8", None) or "")
    return "kukri", ""


def report(model: torch.nn.Module) -> None:
    """Prints which of a model's layers, attention, experts and fused blocks run on kukri, and why any do not.

    That is for the model's present device and dtype, and for autocast as it is now.
    """
    groups: dict[tuple[str, ...], list[str]] = {}
    with as_it_computes(model):
        for kind, name, reason in _parts(model):
            groups.setdefault((kind, *_verdict(model.get_submodule(name), reason)), []).append(name or "the model")
    rows = [("Runs on", "Count", "Module", "First", "Why")]
    for (kind, runs_on, why), names in groups.items():
        rows.append((runs_on, str(len(names)), kind, names[0], why))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
