"""The layer whose weights and activations both have 8 bits."""

from typing import Any

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from kukri.nn._quantized.layer import BLOCK, NARROW, Operand, QuantizedLinear, quantized_operand
from kukri.nn._route import records

_VERSION = 1


def check_version(state: Any, prefix: str = "") -> None:
    if (found := state[prefix + "format"].tolist()) != [_VERSION]:
        raise ValueError(f"{prefix}format is {found}: this kukri reads 8-bit layers of version {_VERSION}")


class ScaledLinear(QuantizedLinear):
    """`values` is outputs x inputs of float8_e4m3fn or int8, or a stack of those, and `scales` is its `scale_b`.

    That has one for each output, or for FP8 a row for each 128 inputs. The activations get scales of the same kind.
    """

    def __init__(self, values: Tensor, scales: Tensor, bias: Tensor | None = None) -> None:
        kinds = [name for name, dtype in NARROW.items() if dtype == values.dtype]
        if not kinds or values.dim() not in (2, 3):
            raise TypeError(f"values is {values.dtype} of {tuple(values.shape)}: it must be FP8 or int8 matrices")
        *stack, outputs, inputs = values.shape
        in_blocks = [(*stack, -(-inputs // BLOCK), cols) for cols in (outputs, -(-outputs // BLOCK))]
        shapes = [(*stack, outputs), *(in_blocks if kinds == ["fp8"] else ())]
        if scales.shape not in shapes:
            raise ValueError(f"scales has the shape {tuple(scales.shape)}: it must be one of {shapes}")
        version = torch.tensor([_VERSION], dtype=torch.int32, device=values.device)
        super().__init__(
            {"values": values.contiguous().view(torch.int8), "format": version}, bias, None, scales, *kinds
        )

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.values.mT.shape)

    def has_blocks(self) -> bool:
        return bool(self.scales.dim() == self.values.dim())

    def _matrices(self) -> Tensor:
        return self.values.view(NARROW[self.activations]).mT  # type: ignore[index]

    def dequantized(self, dtype: Any) -> Tensor:
        """Inputs x outputs."""
        scales: Any = self.factors
        if not self.has_blocks():
            return (self._matrices().float() * scales.unsqueeze(-2)).to(dtype)
        if scales.shape[-1] != self.out_features:
            scales = scales.repeat_interleave(BLOCK, -1)[..., : self.out_features]
        return (self._matrices().float() * scales.repeat_interleave(BLOCK, -2)[..., : self.in_features, :]).to(dtype)

    def operand(self, x: Tensor) -> Operand:
        wide = self.wide_operand(x)
        if records(x, self.weight, self.bias):
            return wide
        return quantized_operand(x, self.activations, wide.dtype, self.has_blocks())  # type: ignore[arg-type]

    def _b(self, operand: Operand) -> dict[str, Any]:
        if operand.scales is None:
            return {"b": self.dequantized(operand.a.dtype)}
        return {"b": self._matrices(), "scale_b": self.factors}

    def product(self, operand: Operand, multiply: Any = None, **keywords: Any) -> Any:
        """With gradients the weights are expanded for each pass, so that no dense copy stays between them."""
        product = super().product
        if operand.scales is not None or multiply is not None:
            return product(operand, multiply, **keywords)
        return checkpoint(product, operand, use_reentrant=False, preserve_rng_state=False, **keywords)

    def extra_repr(self) -> str:
        return f"shape={self.shape}, activations={self.activations!r}"

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
        if getattr(state_dict.get(prefix + "values"), "shape", None) == self.values.shape:
            check_version(state_dict, prefix)
            self._adopt(state_dict, prefix, ())
        super()._load_from_state_dict(state_dict, prefix, *rest)
