"""Finds the kernels that a model can need, and compiles them."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor

from kukri import _core
from kukri._backends.torch.precision import AUTOCAST, HALVES, autocast_dtype
from kukri.nn import _ahead, _blocks, _fp8
from kukri.nn._conv import Convolution
from kukri.nn._layer import activation_of, without_fp8
from kukri.nn._linear import Product, shape_of
from kukri.nn._plan import plan_for
from kukri.nn._quantized import warm_up as quantized
from kukri.nn._quantized.layer import QuantizedLinear
from kukri.nn._route import ByPytorch, has_kernels, is_tuned_for, weight_of

# For a model's other parts, with or without gradients: functions that make their calls, each with an operand_for() it.
Rehearse = Callable[[torch.nn.Module, bool], Iterable[tuple[Tensor, Callable[[], None]]]]


def device_of(layer: torch.nn.Module) -> torch.device:
    """Where it computes, which behind accelerate's hooks is not where its weights are kept."""
    hooks = [getattr(module, "_hf_hook", None) for module in layer.modules()]
    for each in (inner for hook in hooks for inner in getattr(hook, "hooks", (hook,))):
        if getattr(each, "execution_device", None) is not None:
            return torch.device(each.execution_device)  # type: ignore[union-attr]
    return weight_of(layer).device


def as_it_computes(model: torch.nn.Module) -> Any:
    """A context in which the layers have the dtype that fully_shard's mixed precision gives them, if it is 16-bit."""
    for module in model.modules():
        if hasattr(module, "_get_fsdp_state") and (dtype := module._get_fsdp_state()._mp_policy.param_dtype) in HALVES:
            return torch.autocast("cuda" if device_of(module).type == "cuda" else "cpu", dtype)
    return contextlib.nullcontext()


def operand_for(layer: Any) -> Tensor | None:
    """One of the dtype and on the device that the layer's operands would have now, if kukri would take them."""
    device, dtype = device_of(layer), weight_of(layer).dtype
    if (
        dtype not in AUTOCAST
        or not has_kernels(device)
        or (getattr(layer, "_where_faster", False) and not is_tuned_for(device))
    ):
        return None
    like = torch.empty(1, dtype=dtype, device=device)
    return like.to(autocast_dtype(like) or like.dtype)


@contextlib.contextmanager
def _rehearsing(device: torch.device) -> Iterator[Any]:
    """Gives the KernelSet of the calls inside, which launch none of them, and leave the generators as they were.

    Backward passes stay on this thread.
    """
    with (
        (kernels := _core.KernelSet()),
        torch.random.fork_rng([device] if device.type == "cuda" else []),
        torch.autograd.set_multithreading_enabled(False),
        torch.autograd.set_detect_anomaly(False),
    ):
        yield kernels


def _images_met(model: torch.nn.Module, example: Any) -> list[tuple[Any, tuple[Any, ...]]]:
    """Each convolution with its arguments, whose tensors are on the meta device. No statistics or generator change."""
    met = []

    def note(layer: Any, arguments: tuple[Any, ...]) -> None:
        if arguments:
            x = arguments[0]
            met.append(
                (layer, (torch.empty_strided(x.shape, x.stride(), dtype=x.dtype, device="meta"), *arguments[1:]))
            )

    with contextlib.ExitStack() as stack, torch.no_grad(), ByPytorch():
        for module in model.modules():
            stack.callback(setattr, module, "training", module.training)
            module.training = False
            if isinstance(module, Convolution):
                stack.enter_context(module.register_forward_pre_hook(note))
        if isinstance(example, Mapping):
            model(**example)
        else:
            model(*(example if isinstance(example, tuple) else (example,)))
    return met


def _rehearse_convolution(layer: Any, arguments: tuple[Any, ...], gradients: bool) -> None:
    meta, *rest = arguments
    x = torch.empty_strided(meta.shape, meta.stride(), dtype=meta.dtype, device=device_of(layer))
    y = layer.forward(x.requires_grad_(gradients), *rest)
    if gradients:
        leaves = [each for each in (x, *layer.parameters()) if each.requires_grad]
        torch.autograd.grad(y, leaves, y.detach(), allow_unused=True)


def kernels_for(
    model: torch.nn.Module, example: Any = None, rehearse: Rehearse | None = None
) -> dict[torch.device, list[Any]]:
    """The KernelSets for each device."""
    gradients = torch.is_grad_enabled() and any(each.requires_grad for each in model.parameters())
    found: dict[torch.device, list[Any]] = {}
    kinds = {}
    works: dict[Any, tuple[Tensor, Callable[[], None]]] = {}
    for layer in model.modules():
        if isinstance(layer, QuantizedLinear) and len(layer.shape) == 2 and (like := operand_for(layer)) is not None:
            works[quantized.kind_of(layer), like.device] = like, partial(quantized.rehearse, layer, like)
        if not isinstance(layer, Product) or (like := operand_for(layer)) is None:
            continue
        if layer.precision == "fp8":
            work: Callable[[], None] = partial(_fp8.rehearse_layers, [layer], like, gradients)
            works[shape_of(layer), like.device, layer.weight.dtype] = like, work
        if activation_of(layer) is None and (layer.precision != "fp8" or layer._where_faster):
            plan = plan_for(layer._peers, without_fp8(layer.precision), layer.batch_invariant)
            kinds[plan, like.device, like.dtype, layer.weight.dtype] = like
    for (plan, device, _, bias_dtype), like in kinds.items():
        found.setdefault(device, []).extend(plan.kernels(like, bias_dtype, gradients))
    others = [] if rehearse is None else rehearse(model, gradients)
    for like, work in (*works.values(), *_blocks.rehearsals(model, gradients, operand_for), *others):
        with _rehearsing(like.device) as kernels:
            work()
        found.setdefault(like.device, []).append(kernels)
    for layer, arguments in [] if example is None else _images_met(model, example):
        if (like := operand_for(layer)) is not None and not hasattr(layer.weight, "placements"):
            with _rehearsing(like.device) as kernels:
                _rehearse_convolution(layer, arguments, gradients)
            found.setdefault(like.device, []).append(kernels)
    return found


def compile_for(model: torch.nn.Module, example: Any = None, rehearse: Rehearse | None = None) -> None:
    with as_it_computes(model):
        found = kernels_for(model, example, rehearse)
    for device, sets in found.items():
        # The products' come first, and take longest, so no core is idle at the end.
        _ahead.load(sets, torch.empty(1, device=device))
