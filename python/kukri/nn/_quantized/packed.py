"""The layer of packed weights."""

import copy
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import guard_or_true

from kukri import _core
from kukri._backends.torch.adapter import TORCH
from kukri._base.op import Activation
from kukri._packed import PackedWeights
from kukri.nn._quantized.layer import Operand, QuantizedLinear, plain_buffers, quantized_operand
from kukri.nn._route import records

# With fewer for each matrix, reading the weights takes all the time, and the activations keep their 16 bits.
FEWEST_NARROW_TOKENS = 64


class PackedLinear(QuantizedLinear):
    """A layer of packed weights, which are its buffers. For stacked experts it takes grouped_matmul's keywords.

    `scales` has a further factor for each output. `activations` is "fp8" or "int8", for int4 weights that lie in that
    type's range.
    """

    def __init__(
        self,
        weights: PackedWeights,
        bias: Tensor | None = None,
        *,
        activation: Activation | None = None,
        scales: Tensor | None = None,
        activations: str | None = None,
    ) -> None:
        outputs = (*weights.shape[:-2], weights.shape[-1])
        if scales is not None and scales.shape != outputs:
            raise ValueError(f"scales has the shape {tuple(scales.shape)}: it must be {outputs}")
        if activations is not None and (weights.bits, weights.encoding) != (4, "integer"):
            raise ValueError(f"activations is {activations!r}: among packed weights, only int4 takes that")
        if activations is not None and scales is None:
            raise ValueError(f"activations is {activations!r}: the weights must lie in its range, and scales undo that")
        state = weights.state_dict()
        arrays = {name: state.get(name) for name in ("data", "permutation", "format")}
        super().__init__(arrays, bias, activation, scales, activations)
        self._packing = weights.packing  # What the buffer `format` says. Reading that would wait for the device.

    @property
    def weights(self) -> PackedWeights:
        return PackedWeights(self.data, self.permutation, self._packing)

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.data.shape[:-1], *self._packing[1:3])

    def dequantized(self, dtype: Any) -> Tensor:
        """Inputs x outputs. The CPU works it out."""
        weights, matrices = self.weights.to("cpu"), torch.empty(self.shape, dtype=torch.float32, device="cpu")
        _core.unpack(TORCH, weights.data, weights.permutation, weights.packing, matrices)
        matrices = matrices.to(self.data.device)
        return (matrices if self.factors is None else matrices * self.factors.unsqueeze(-2)).to(dtype)

    def operand(self, x: Tensor) -> Operand:
        wide = self.wide_operand(x)
        if self.activations is None or records(x, self.weight, self.bias):
            return wide
        is_many = guard_or_true(x.numel() >= FEWEST_NARROW_TOKENS * self.data.shape[:-1].numel() * self.in_features)
        return quantized_operand(x, self.activations, wide.dtype) if is_many else wide

    def _b(self, operand: Operand) -> dict[str, Any]:
        keywords = {"b": self.weights} | ({} if self.scales is None else {"scale_b": self.factors})
        # The weights' own error is far larger than that of these sums.
        return keywords | ({"precision": "fast_sums"} if operand.a.dtype == torch.float8_e4m3fn else {})

    def extra_repr(self) -> str:
        weights = self.weights
        form = f"bits={weights.bits}" if weights.encoding == "integer" else f"encoding={weights.encoding!r}"
        narrow = f", activations={self.activations!r}" if self.activations else ""
        return f"shape={self.shape}, {form}{narrow}, activation={self.activation!r}"

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Unpickled weights are checked, like those of a state_dict."""
        super().__setstate__(state)
        self._packing = copy.copy(self.weights).packing
        if "weight" not in self._buffers:  # As 0.1.0 stored it.
            self._buffers.update(plain_buffers(self.data.device), scales=None)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
        if prefix + "data" in state_dict:
            loaded = PackedWeights.from_state_dict(state_dict, prefix)
            if loaded.shape != self.shape:
                raise ValueError(f"{prefix}data holds weights of {loaded.shape}: this layer has {self.shape}")
            self._adopt(state_dict, prefix, ("data", "permutation"))
            self._packing = loaded.packing
        super()._load_from_state_dict(state_dict, prefix, *rest)
