"""Attention under PyTorch's autocast and forward mode."""

from typing import Any

import torch
from torch import Tensor

from kukri._backends.torch import attention_tangents
from kukri._backends.torch.binding import Binding, Tensors


class _Attention(Binding):
    def autocast(self, call: Any, names: tuple[str, ...]) -> Any:
        """A cache of FP8 stays as it is."""
        return Binding.autocast(self, call, ("q",) if call.k.element_size() == 1 else names)

    def tangents(self, call: Any, results: list[Any], given: Tensors) -> tuple[Tensor, ...]:
        with torch.autocast(call.q.device.type, enabled=False):
            return attention_tangents.tangents(call, given)


BINDING = _Attention
