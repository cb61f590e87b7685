"""The quantiser through which from_pretrained() and save_pretrained() know kukri's layers."""

import re
from typing import Any

import torch
from transformers import PreTrainedModel
from transformers.quantizers import auto
from transformers.quantizers.base import HfQuantizer
from transformers.utils.quantization_config import QuantizationConfigMixin

from kukri.nn._convert import optimize
from kukri.nn._quantized.layer import QuantizedLinear
from kukri.nn._quantized.schemes import Scheme
from kukri.nn.transformers._checkpoints import Checkpoint
from kukri.nn.transformers._formats import FORMATS

METHOD = "kukri"


@auto.register_quantization_config(METHOD)
class StoredConfig(QuantizationConfigMixin):
    """A checkpoint's quantization_config as it stands. Each of kukri's own layers stores its format itself."""

    def __init__(self, **fields: Any) -> None:
        self.__dict__.update(fields)


@auto.register_quantizer(METHOD)
class Quantizer(HfQuantizer):
    requires_calibration = is_trainable = is_compileable = True
    _checkpoint: Any = None

    def is_serializable(self, *_arguments: Any, **_keywords: Any) -> bool:
        return True

    def update_dtype(self, dtype: Any) -> Any:
        return dtype or torch.bfloat16

    def _process_model_before_weight_loading(self, model: Any, checkpoint_files: Any = None, **_others: Any) -> None:
        config = self.quantization_config.to_dict()
        form = None if config["quant_method"] == METHOD else FORMATS[config["quant_method"]](config)
        self._checkpoint = Checkpoint(checkpoint_files or (), form)
        taken = self._checkpoint.make_room(model)
        # transformers renames a key before it reports it, so only its end is known.
        ends = {rf"(^|\.){re.escape(key.rpartition('.')[2])}$" for key in taken} | {r"experts\.\w*_proj\w*$"}
        known = model._keys_to_ignore_on_load_unexpected
        model._keys_to_ignore_on_load_unexpected = type(known or set())([*(known or ()), *ends])

    def _process_model_after_weight_loading(self, model: Any, **_others: Any) -> Any:
        if any(hasattr(each, "placements") for each in model.parameters()):
            raise NotImplementedError("kukri's quantised layers cannot be loaded under a tp_plan or fully_shard")
        places = {str(each) for each in getattr(model, "hf_device_map", {}).values()}
        if "disk" in places or ("cpu" in places and len(places) > 1):
            raise NotImplementedError(
                f"the device_map has {sorted(places)}: kukri's quantised layers cannot be offloaded"
            )
        self._checkpoint.load(model)
        self._checkpoint = None
        if not any(isinstance(each, QuantizedLinear) for each in model.modules()):
            self.remove_quantization_config(model)
            return model
        mark_quantized(model)
        with torch.no_grad():
            return optimize(model)


def mark_quantized(model: torch.nn.Module, scheme: Scheme | None = None) -> None:
    """So that save_pretrained() writes kukri's layers as they are, and says so in the config."""
    models = [each for each in model.modules() if isinstance(each, PreTrainedModel)]
    if not models:
        return
    for each in models:
        each._weight_conversions = []
    outermost = models[0]
    config = StoredConfig(quant_method=METHOD, **(scheme._asdict() if scheme else {}))
    if scheme is None and getattr(outermost.config.quantization_config, "quant_method", None) == METHOD:
        config = outermost.config.quantization_config
    outermost.config.quantization_config, outermost.hf_quantizer = config, Quantizer(config)
    outermost.is_quantized, outermost.quantization_method = True, METHOD


def register_formats(*methods: str) -> None:
    """From now on from_pretrained() opens checkpoints of these `quant_method`s with kukri's layers.

    By default that is all of "gptq", "awq", "compressed-tensors", "fp8" and "mxfp4".
    """
    if unknown := [each for each in methods if each not in FORMATS]:
        raise ValueError(f"a method is {unknown[0]!r}: it must be one of {', '.join(FORMATS)}")
    for method in methods or FORMATS:
        auto.AUTO_QUANTIZATION_CONFIG_MAPPING[method], auto.AUTO_QUANTIZER_MAPPING[method] = StoredConfig, Quantizer
