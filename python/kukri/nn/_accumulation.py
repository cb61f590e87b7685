"""Lets a weight's gradient be added to `.grad` inside its product, where nothing can tell the difference."""

import functools
from typing import Any

import torch
from torch import Tensor

SMALLEST = 1 << 21  # Elements. For fewer, the checks cost the host more than the GPU saves.


def _is_intercepted(node: Any) -> bool:
    """Whether a hook would get the gradient on its way. A node shows its own hooks only to another one's handle."""
    with node.register_prehook(lambda _gradients: None) as handle:
        return bool(node.variable._backward_hooks or len(handle.hooks_dict_ref()) > 1)


def existing_gradient(node: Any) -> Tensor | None:
    """During a backward pass, the tensor to which `node` is going to add what it gets."""
    gradient = getattr(getattr(node, "variable", None), "grad", None)
    if type(gradient) is not Tensor or gradient.layout != torch.strided or gradient.numel() < SMALLEST:
        return None
    if gradient.requires_grad or not gradient.is_contiguous() or torch.is_anomaly_enabled() or _is_intercepted(node):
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
