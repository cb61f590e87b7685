"""Attention under PyTorch's autocast."""

from typing import Any

from kukri._backends.torch.binding import Binding


class _Attention(Binding):
    def autocast(self, call: Any, names: tuple[str, ...]) -> Any:
        """A cache of FP8 stays as it is."""
        return Binding.autocast(self, call, ("q",) if call.k.element_size() == 1 else names)


BINDING = _Attention
