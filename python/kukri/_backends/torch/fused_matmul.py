"""A product with several results, under autograd."""

from typing import Any

from torch import Tensor

from kukri._backends.torch.binding import Binding, Tensors, no_gradient


class _Fused(Binding):
    def record(self, call: Any, tensors: Tensors) -> list[Tensor]:
        raise no_gradient("an expression has no derivative")


BINDING = _Fused
