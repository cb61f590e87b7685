"""Lets a weight's gradient be added to `.grad` inside its product, where nothing can tell the difference."""

import functools
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor

SMALLEST = 1 << 21  # Elements. For fewer, the checks cost the host more than the GPU saves.


def _has_hooks(register: Any) -> bool:
    """A node shows its own hooks only to another one's handle."""
    with register(lambda *_gradients: None) as handle:
        return len(handle.hooks_dict_ref()) > 1


def _is_intercepted(source: Any, node: Any) -> bool:
    """Whether a hook would get the gradient on its way."""
    ways = source.register_hook, node.register_prehook, node.register_hook
    return bool(node.variable._backward_hooks) or any(map(_has_hooks, ways))


def weight_edges(parameters: Sequence[Tensor | None]) -> list[int]:
    """For a node whose inputs are x and then each layer's weight and bias. An absent bias has no edge."""
    return [*accumulate((1 if each is None else 2 for each in parameters[1:-1:2]), initial=1)]


def existing_gradient(source: Any, edge: int) -> Tensor | None:
    """While the node `source` runs, the tensor to which autograd is going to add what leaves along this edge."""
    node = source.next_functions[edge][0]
    gradient: Any = getattr(getattr(node, "variable", None), "grad", None)
    if type(gradient) is not Tensor or gradient.layout != torch.strided or gradient.numel() < SMALLEST:
        return None
    if gradient.requires_grad or not gradient.is_contiguous() or torch.is_anomaly_enabled():
        return None
    if not node.variable.requires_grad or _is_intercepted(source, node):
        return None
    # Layers that share a weight could add to it at once in different streams.
    if gradient.is_cuda and torch._C._cuda_getCurrentRawStream(gradient.get_device()) != 0:
        return None
    try:
        return gradient if torch._C._will_engine_execute_node(node) else None
    except RuntimeError:  # torch.autograd.grad() has asked for it.
        return None


@functools.cache
def _zeros(shape: torch.Size, dtype: torch.dtype, device: torch.device) -> Tensor:
    return torch.zeros(shape, dtype=dtype, device=device, layout=torch.sparse_coo)


def nothing_more_for(gradient: Tensor) -> Tensor:
    """What the node gets once `gradient` has been added to. Unlike None, it makes the node's hooks wait and run."""
    torch.autograd.graph.increment_version(gradient)
    return _zeros(gradient.shape, gradient.dtype, gradient.device)
