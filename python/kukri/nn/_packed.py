"""The layer of packed weights."""

import copy
from typing import Any

import torch

from kukri._base.op import Activation
from kukri._ops.grouped import grouped_matmul
from kukri._ops.matmul import matmul
from kukri._packed import PackedWeights


class PackedLinear(torch.nn.Module):
    """A layer of packed weights, which are its buffers. For stacked experts it takes grouped_matmul's keywords."""

    def __init__(
        self, weights: PackedWeights, bias: torch.Tensor | None = None, *, activation: Activation | None = None
    ) -> None:
        super().__init__()
        state = weights.state_dict()
        for name in ("data", "permutation", "format"):
            self.register_buffer(name, state.get(name))
        self.register_parameter("bias", None if bias is None else torch.nn.Parameter(bias))
        self.activation = activation
        self._packing = weights.packing  # What the buffer `format` says. Reading that would wait for the device.

    @property
    def weights(self) -> PackedWeights:
        return PackedWeights(self.data, self.permutation, self._packing)

    def forward(self, x: torch.Tensor, **keywords: Any) -> torch.Tensor:
        multiply: Any = matmul if self.data.dim() == 1 else grouped_matmul
        return multiply(x, self.weights, bias=self.bias, activation=self.activation, **keywords)

    def extra_repr(self) -> str:
        return f"shape={self.weights.shape}, bits={self.weights.bits}, activation={self.activation!r}"

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Unpickled weights are checked, like those of a state_dict."""
        super().__setstate__(state)
        self._packing = copy.copy(self.weights).packing

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
        """Weights of this layer's shape may come in another format, and so need other buffers."""
        if prefix + "data" in state_dict:
            loaded = PackedWeights.from_state_dict(state_dict, prefix)
            if loaded.shape != self.weights.shape:
                raise ValueError(f"{prefix}data holds weights of {loaded.shape}: this layer has {self.weights.shape}")
            for name, tensor in (("data", loaded.data), ("permutation", loaded.permutation)):
                if getattr(tensor, "shape", None) != getattr(getattr(self, name), "shape", None):
                    setattr(self, name, None if tensor is None else torch.empty_like(tensor, device=self.format.device))
            self._packing = loaded.packing
        super()._load_from_state_dict(state_dict, prefix, *rest)
