"""Which layers and which calls run in FP8."""

from typing import Any, get_args

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling
from torch.fx.experimental.symbolic_shapes import guard_or_true

from kukri._backends.torch.direct import has_function_mode
from kukri._backends.torch.precision import autocast_dtype
from kukri._backends.torch.tracing import is_exporting
from kukri._base.op import Precision
from kukri.nn._heads import heads_of
from kukri.nn._route import are_plain, is_tuned_for, records_only_aten

# Quantising costs in proportion to the matrices' sizes, and FP8 saves in proportion to the products' volume. On an
# H100 that is about 2 ps for an element and 4 fs for three multiply-adds. So it pays if the reciprocals of the tokens,
# the inputs and the outputs add up to less than that of this number.
BREAK_EVEN = 500
_PRECISIONS = (*get_args(Precision), "fp8")


def check_settings(precision: Any, batch_invariant: bool) -> None:
    if precision not in (None, *_PRECISIONS):
        raise ValueError(f"precision is {precision!r}: it must be None or one of {', '.join(_PRECISIONS)}")
    if precision == "fp8" and batch_invariant:
        raise ValueError("precision is 'fp8', which cannot be batch_invariant: all tokens share a scale")


def why_no_faster(weight: Tensor) -> str | None:
    rows, cols = weight.shape[-2:]
    return None if rows * cols > BREAK_EVEN * (rows + cols) else "it is too narrow for FP8 to pay"


def pays(x: Tensor, tokens: int, weight: Tensor) -> bool:
    """A weight with a matrix for each expert shares the tokens among those."""
    *experts, rows, cols = weight.shape
    gain, cost = rows * cols - BREAK_EVEN * (rows + cols), BREAK_EVEN * rows * cols * (experts[0] if experts else 1)
    return bool(guard_or_true(tokens * gain > cost) and is_tuned_for(x.device))


def choose(model: torch.nn.Module, layers: list[Any]) -> None:
    """Each of these layers gets the precision, or else the reason for report().

    The gradients of logits are mostly far smaller than the largest, and would vanish under one scale.
    """
    heads = heads_of(model, layers)
    for layer in layers:
        if layer.precision != "fp8":
            is_head = layer in heads
            layer._why_not_fp8 = (
                "it makes the logits, where FP8 is not safe" if is_head else why_no_faster(layer.weight)
            )
            layer.precision = layer.precision if layer._why_not_fp8 else "fp8"


def _can_record() -> bool:
    """Dispatch modes may watch, since they see kukri's operators."""
    if is_exporting() or torch._C._are_functorch_transforms_active():
        return False
    return is_dynamo_compiling() or not (records_only_aten() or forward_ad._current_level >= 0 or has_function_mode())


def takes(x: Any, weights: list[Any], biases: list[Any], inputs: int) -> bool:
    """Any other call is PyTorch's to make, or to refuse."""
    if not (are_plain(x, *weights, *biases) and _can_record() and x.dim() > 0 and x.shape[-1] == inputs):
        return False
    casts = autocast_dtype(x) is not None
    others = [each for each in (*weights, *biases) if each is not None]
    return all(each.device == x.device and (casts or each.dtype == x.dtype) and each.numel() > 0 for each in others)
