"""kukri.nn.quantize: which of a model's layers get quantised weights."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Any

import torch

from kukri._backends.torch.precision import AUTOCAST
from kukri.nn._convert import Module, optimize, transformers_part
from kukri.nn._heads import heads_of
from kukri.nn._linear import Linear, TransposedLinear
from kukri.nn._quantized.layer import QuantizedLinear
from kukri.nn._quantized.schemes import quantized_layer, scheme_of
from kukri.nn._quantized.swap import become

_NARROWEST = 32  # Layers with fewer inputs or outputs are routers, classifiers and the like.


def _skipped(model: torch.nn.Module, patterns: Iterable[str]) -> set[Any]:
    found = set()
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        named = [each for name, each in model.named_modules() if fnmatchcase(f".{name}", f"*.{pattern}")]
        if not named:
            raise ValueError(f"skip has {pattern!r}, and no module's name ends so")
        found |= {inner for each in named for inner in each.modules()}
    return found


def _kept(model: Any, layers: list[Any]) -> set[Any]:
    """Heads, routers, adapters and experts that have one, and what a model of float16 keeps in float32."""
    kept = heads_of(model, layers)
    in_f16 = any(each.weight.dtype == torch.float16 for each in layers)
    for module in model.modules():
        if hasattr(module, "base_layer"):
            kept |= set(module.modules()) - {module.base_layer}.intersection(layers)
        if hasattr(module, "experts"):
            kept |= {each for name, each in module.named_children() if "gate" in name or "router" in name}
        if module in layers and (
            min(module.weight.shape) < _NARROWEST or (in_f16 and module.weight.dtype == torch.float32)
        ):
            kept.add(module)
    return kept


def _check_weight(name: str, module: Any, key: str) -> None:
    weight = getattr(module, key)
    if key not in module._parameters and key not in module._buffers:
        raise ValueError(f"{name} is worked out from other tensors, as under weight_norm or pruning: remove that first")
    if hasattr(weight, "__tensor_flatten__") or weight.is_meta or weight.dtype not in AUTOCAST:
        kind = f"{type(weight).__name__} of {weight.dtype} on {weight.device}"
        raise ValueError(f"{name} is a {kind}: it must be a plain tensor of 16 or 32 bits, in memory")
    if not all(each.isfinite() for each in weight.aminmax()):
        raise ValueError(f"{name} has an infinity or a NaN")


def quantize(
    model: Module,
    weights: str = "int4",
    activations: str | None = None,
    *,
    group_size: int | None = None,
    skip: Iterable[str] = (),
) -> Module:
    """Quantises a model's linear layers and experts in place, each on its own device, and calls optimize().

    Args:
        weights: "int4", "int8", "fp8", "mxfp4", "nvfp4" or "nf4".
        activations: "fp8" or "int8", for weights of that type or of int4. By default they keep their 16 bits.
        group_size: The weights that share a scale. It is 128 for int4 and 64 for nf4, and fixed for the others.
        skip: Modules that stay as they are, by the ends of their names, in which * stands for any text.

    Raises:
        ValueError: An argument or a weight is wrong, or nothing would be quantised. The model is then unchanged.
    """
    scheme, part, skipped = scheme_of(weights, activations, group_size), transformers_part(model), _skipped(model, skip)
    transposed = (TransposedLinear, *(part.REPLACEMENTS if part else ()))
    layers = [each for each in model.modules() if type(each) in (torch.nn.Linear, Linear, *transposed)]
    skipped |= _kept(model, layers)
    layers = [each for each in layers if each not in skipped]
    experts = [each for each in (part.dense_experts(model) if part else ()) if each not in skipped]
    if not layers and not experts:
        if any(isinstance(each, QuantizedLinear) for each in model.modules()):
            raise ValueError("the model is quantised already")
        raise ValueError("the model has no layer that kukri would quantise: it leaves subclasses and narrow layers")
    for name, module in model.named_modules():
        for key in ("weight",) if module in layers else part.weight_names(module) if module in experts else ():
            _check_weight(f"{name}.{key}".lstrip("."), module, key)
    for layer in layers:
        quantized = quantized_layer(layer.weight.t() if isinstance(layer, transposed) else layer.weight, scheme)
        quantized.activation = layer.activation if isinstance(layer, Linear) else None
        become(layer, quantized, layer.weight.dtype)
    for each in experts:
        part.quantize_experts(each, scheme)
    if part is not None:
        part.mark_quantized(model, scheme)
    return optimize(model)
