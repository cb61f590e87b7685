"""The cross-entropy under autograd, which makes its gradients while it has the logits."""

from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from kukri._backends.torch import transforms
from kukri._backends.torch.binding import Binding, Tensors
from kukri._backends.torch.tracing import is_exporting


def _with_gradients(call: Any) -> Any:
    """The backward pass then only scales them, which takes one factor for all tokens.

    In float16 that factor is what keeps them from underflowing. An exported program may never need them.
    """
    if call.reduction == "none" or call.x.dtype == torch.float16 or call.with_dx or call.with_dweight or is_exporting():
        return call
    if not is_dynamo_compiling() and transforms.are_active():
        return call
    return call._replace(with_dx=call.x.requires_grad, with_dweight=call.weight.requires_grad)


class _CrossEntropy(Binding):
    def record(self, call: Any, tensors: Tensors) -> list[Tensor]:
        return Binding.record(self, _with_gradients(call), tensors)[: 1 + call.with_dx + call.with_dweight]

    def plan_recorded(self, call: Any, tensors: Tensors, prepares: bool) -> int:
        return Binding.plan_recorded(self, _with_gradients(call), tensors, prepares)

    def rehearsed_gradients(self, results: list[Tensor]) -> list[list[Tensor | None]]:
        return Binding.rehearsed_gradients(self, results)[1:]


BINDING = _CrossEntropy
