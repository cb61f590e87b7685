"""Reads one module's tensors from a quantised checkpoint, in each format that kukri opens."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

from kukri._ops.weights import pack_weights
from kukri._packed import PackedWeights
from kukri.nn._quantized.layer import BLOCK, QuantizedLinear, activations_in
from kukri.nn._quantized.packed import PackedLinear
from kukri.nn._quantized.scaled import ScaledLinear, check_version

Tensors = Mapping[str, Tensor]
_MIDDLES = {4: 0x88888888 - 2**32, 8: 0x80808080 - 2**32}  # A word of zero points for symmetric weights.


class Stored(NamedTuple):
    """As pack_weights() takes a matrix or a stack. The arrays have the outputs along their last axis."""

    source: str  # Or "scaled", for 8 bits on both sides.
    bits: int
    group_size: int | None
    values: Tensor
    scales: Tensor
    zero_points: Any = None
    factors: Any = None  # One for each output.
    g_idx: Any = None

    def layer(self, dtype: Any) -> QuantizedLinear:
        if self.source == "scaled":
            return ScaledLinear(self.values.mT, self.scales)
        options: Any = {"bits": self.bits, "group_size": self.group_size, "source": self.source, "g_idx": self.g_idx}
        rounded_to = torch.float16 if dtype == torch.float16 else torch.bfloat16
        return PackedLinear(pack_weights(*self[3:6], **options, scale_dtype=rounded_to), scales=self.factors)


def _combined(parts: list[Stored], combine: Callable[[list[Tensor]], Tensor]) -> Stored:
    first = parts[0]
    for each in parts:
        if each[:3] != first[:3] or any((a is None) != (b is None) for a, b in zip(each, first, strict=True)):
            raise NotImplementedError("its experts' matrices are not all quantised alike")
        if first.g_idx is not None and not torch.equal(each.g_idx, first.g_idx):
            raise NotImplementedError("its experts have act-order, each with its own g_idx")
    arrays = [
        None if each[0] is None else combine(list(each)) for each in zip(*(part[3:7] for part in parts), strict=True)
    ]
    return Stored(*first[:3], *arrays, first.g_idx)  # type: ignore[call-arg]


def side_by_side(parts: list[Stored]) -> Stored:
    outputs = parts[0].values.shape[-1]
    if len(parts) > 1 and parts[0].source == "scaled" and parts[0].scales.shape[-1] != outputs and outputs % BLOCK != 0:
        parts = [each._replace(scales=each.scales.repeat_interleave(BLOCK, -1)[..., :outputs]) for each in parts]
    return _combined(parts, lambda arrays: torch.cat(arrays, -1))


def stacked(parts: list[Stored]) -> Stored:
    return _combined(parts, torch.stack)


def _group_of(inputs: int, groups: int) -> int | None:
    """The shapes say it, since a config may have exceptions for some layers."""
    sizes = [each for each in (16, 32, 64, *range(128, inputs, 128)) if -(-inputs // each) == groups]
    if groups > 1 and not sizes:
        raise NotImplementedError(
            f"it has {groups} groups of {inputs} inputs: a group must be 32, 64 or a multiple of 128"
        )
    return None if groups == 1 else min(sizes, key=int.bit_count)


def _bits_of(words: int, count: int) -> int:
    if (bits := 32 * words / count) not in (4, 8):
        raise NotImplementedError(f"its weights have {bits:.3g} bits: they must have 4 or 8, and fill whole words")
    return int(bits)


def _gptq(source: str, inputs: int, words: Tensor, scales: Tensor, zeros: Any, g_idx: Any) -> Stored:
    bits = _bits_of(len(words), inputs)
    if zeros is None:
        zeros = words.new_full((len(scales), -(-words.shape[1] * bits // 32)), _MIDDLES[bits])
    order = None if g_idx is None or (g_idx < 0).all() else g_idx  # Writers leave an unused one empty, or all -1.
    return Stored(source, bits, _group_of(inputs, len(scales)), words, scales, zeros, g_idx=order)


def _fp4(pairs: Tensor, scales: Tensor, factor: Any = None) -> Stored:
    codes = torch.stack([pairs & 15, pairs >> 4], -1).flatten(-2).mT
    factors = None if factor is None else factor.float().reshape(1).expand(codes.shape[-1])
    return Stored("e2m1", 4, _group_of(codes.shape[-2], scales.shape[-1]), codes, scales.mT, factors=factors)


def _bytes(values: Tensor, scales: Tensor, in_blocks: bool, narrows_inputs: bool) -> Stored:
    """Outputs x inputs of FP8 or int8. `scales` is one number, or outputs x groups, or blocks of 128 x 128."""
    if values.dtype not in (torch.float8_e4m3fn, torch.int8) or scales.dtype == torch.uint8:
        raise NotImplementedError(f"its weights are {values.dtype} with scales of {scales.dtype}")
    *stack, outputs, inputs = values.shape
    scales = scales.float().reshape(*stack, 1, 1) if scales.numel() == values.shape[:-2].numel() else scales.float()
    scales = (scales[..., None] if scales.dim() < values.dim() else scales).mT
    is_fp8 = values.dtype != torch.int8
    if narrows_inputs and in_blocks and is_fp8:
        return Stored("scaled", 8, BLOCK, values.mT, scales)
    scales = (
        scales.repeat_interleave(BLOCK, -1)[..., :outputs] if in_blocks else scales.expand(*scales.shape[:-1], outputs)
    )
    group = _group_of(inputs, scales.shape[-2])
    if narrows_inputs and group is None:
        return Stored("scaled", 8, None, values.mT, scales.squeeze(-2))
    factors = scales.abs().amax(-2).clamp(min=torch.finfo(torch.float32).tiny)
    return Stored(
        "e4m3" if is_fp8 else "integers", 8, group, values.mT, scales / factors.unsqueeze(-2), factors=factors
    )


def _refuse_unless(config: Mapping[str, Any], field: str, allowed: tuple[Any, ...]) -> None:
    value = config.get(field) or None
    if (value.lower() if isinstance(value, str) else value) not in allowed:
        known = ", ".join(repr(each) for each in allowed if each is not None) or "none"
        raise NotImplementedError(
            f"kukri does not open this checkpoint: its {field} is {value!r}, and kukri takes {known}"
        )


class Format:
    """It refuses a config that has a variant which it does not read."""

    # A module with the first of these is quantised, and has any of the others. They may also follow a weight's name.
    MARKS: tuple[str, ...]
    NAMES: tuple[str, ...]

    def __init__(self, config: Mapping[str, Any]) -> None:
        self.config = config

    def read(self, tensors: Tensors, inputs: int) -> Stored:
        raise NotImplementedError


class Gptq(Format):
    MARKS, NAMES = ("qweight",), ("qzeros", "scales", "g_idx")

    def __init__(self, config: Mapping[str, Any]) -> None:
        for field in ("checkpoint_format", "format"):
            _refuse_unless(config, field, (None, "gptq", "gptq_v2"))
        _refuse_unless(config, "bits", (4, 8))
        _refuse_unless(config, "pack_dtype", (None, "int32"))
        for field in ("is_marlin_format", "rotation", "adapter"):
            _refuse_unless(config, field, (None,))
        self._has_act_order = bool(config.get("desc_act")) and not config.get("static_groups")
        self._source = (config.get("checkpoint_format") or config.get("format") or "gptq").lower()

    def read(self, tensors: Tensors, inputs: int) -> Stored:
        g_idx = tensors["g_idx"] if self._has_act_order else tensors.get("g_idx")
        return _gptq(self._source, inputs, tensors["qweight"], tensors["scales"], tensors["qzeros"], g_idx)


class Awq(Format):
    MARKS, NAMES = ("qweight",), ("qzeros", "scales")

    def __init__(self, config: Mapping[str, Any]) -> None:
        for field in ("version", "format", "checkpoint_format"):
            _refuse_unless(config, field, (None, "gemm"))
        _refuse_unless(config, "bits", (None, 4))

    def read(self, tensors: Tensors, inputs: int) -> Stored:
        scales = tensors["scales"]
        return Stored("awq", 4, _group_of(inputs, len(scales)), tensors["qweight"], scales, tensors["qzeros"])


class Fp8(Format):
    MARKS, NAMES = ("weight_scale_inv", "weight_scale"), ("weight", "input_scale", "activation_scale")

    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__(config)
        _refuse_unless(config, "weight_block_size", (None, [BLOCK, BLOCK], (BLOCK, BLOCK)))

    def read(self, tensors: Tensors, inputs: int) -> Stored:
        scales = next(tensors[name] for name in self.MARKS if name in tensors)
        return _bytes(tensors["weight"], scales, bool(self.config.get("weight_block_size")), True)


class Mxfp4(Format):
    MARKS, NAMES = ("weight_blocks",), ("weight_scales",)

    def read(self, tensors: Tensors, inputs: int) -> Stored:
        return _fp4(tensors["weight_blocks"].flatten(-2), tensors["weight_scales"])


class CompressedTensors(Format):
    MARKS = ("weight_scale",)
    NAMES = (
        *("weight", "weight_packed", "weight_shape", "weight_zero_point", "weight_g_idx", "weight_global_scale"),
        *("input_scale", "input_zero_point", "input_global_scale"),
    )
    _FORMATS = (
        *("pack-quantized", "int-quantized", "float-quantized", "naive-quantized", "mixed-precision"),
        *("nvfp4-pack-quantized", "mxfp4-pack-quantized"),
    )

    def __init__(self, config: Mapping[str, Any]) -> None:
        _refuse_unless(config, "format", self._FORMATS)
        _refuse_unless(config, "transform_config", (None,))
        _refuse_unless(config.get("sparsity_config") or {}, "format", (None, "dense"))
        self._schemes = [
            each for each in config["config_groups"].values() if isinstance(each, dict) and each.get("weights")
        ]
        for scheme in self._schemes:
            _refuse_unless(scheme, "format", (None, *self._FORMATS))
            _refuse_unless(scheme["weights"], "num_bits", (4, 8))
            _refuse_unless(scheme["weights"], "block_structure", (None, [BLOCK, BLOCK]))

    def read(self, tensors: Tensors, inputs: int) -> Stored:
        scales, zeros = tensors["weight_scale"], tensors.get("weight_zero_point")
        if (words := tensors.get("weight_packed")) is not None and words.dtype == torch.uint8:
            return _fp4(words, scales, None if scales.dtype == torch.uint8 else 1 / tensors["weight_global_scale"])
        if words is not None:
            ways = [each["weights"] for each in self._schemes if each["weights"].get("type", "int") == "int"]
            if zeros is None and not any(each.get("symmetric", True) for each in ways):
                raise KeyError("weight_zero_point")
            if "weight_g_idx" not in tensors and all(each.get("actorder") in (True, "group") for each in ways):
                raise KeyError("weight_g_idx")
            scales = scales.reshape(1, 1).expand(len(words), 1) if scales.numel() == 1 else scales
            if zeros is not None and zeros.dtype != torch.int32:
                raise NotImplementedError("its zero points are not packed")
            return _gptq(
                "gptq_v2", inputs, words.T, scales.T, None if zeros is None else zeros.T, tensors.get("weight_g_idx")
            )
        if "weight_g_idx" in tensors or (zeros is not None and zeros.float().any()):
            raise NotImplementedError("its unpacked weights have zero points or act-order")
        kind = "int" if tensors["weight"].dtype == torch.int8 else "float"
        schemes = [each for each in self._schemes if each["weights"].get("type", "int") == kind]
        narrows = all((each.get("input_activations") or {}).get("num_bits") == 8 for each in schemes)
        in_blocks = any(each["weights"].get("strategy") == "block" for each in schemes)
        return _bytes(tensors["weight"], scales, in_blocks and scales.shape[:1] != tensors["weight"].shape[:1], narrows)


FORMATS = {"gptq": Gptq, "awq": Awq, "compressed-tensors": CompressedTensors, "fp8": Fp8, "mxfp4": Mxfp4}
OWN_NAMES = ("format", "data", "permutation", "values", "scales", "parts", "weight")


def own_layer(tensors: Tensors) -> QuantizedLinear:
    """From a quantised layer's state_dict."""
    scales = tensors["scales"].view(torch.float32) if "scales" in tensors else None
    activations = activations_in(tensors)
    if tensors["format"].numel() > 1:
        return PackedLinear(PackedWeights.from_state_dict(tensors), scales=scales, activations=activations)
    check_version(tensors)
    return ScaledLinear(tensors["values"].view(torch.int8 if activations == "int8" else torch.float8_e4m3fn), scales)
