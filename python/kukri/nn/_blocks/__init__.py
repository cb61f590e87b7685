"""Blocks of a model that run as fewer kernels. They are known by what they compute, and not by their names."""

import contextlib
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor

from kukri._backends.torch.precision import autocast_dtype
from kukri.nn._blocks import feed_forward, norm
from kukri.nn._blocks.outline import UnrecognisedError, has_global_hooks, misfit, outline_of
from kukri.nn._checkpoint import as_at_first, watched_as_at_first
from kukri.nn._route import is_tuned_for, weight_of
from kukri.nn._stand_in import StandIn, is_stand_in

# report() says why a module of such a class is not fused.
_USUAL_NAMES = re.compile(r"(MLP|Mlp|FeedForward|FFN|ActDense|Intermediate|RMSNorm|RmsNorm|T5LayerNorm)$")

_known: dict[Any, Any] = {}  # Like blocks share one, so that a graph that is compiled for one suits the others.


def _recognise(block: Any) -> Any:
    """A FeedForward or a Norm."""
    kind: Any = norm if norm.is_candidate(block) else feed_forward
    try:
        if not kind.is_candidate(block):
            wanted = (
                "one to three converted linear layers of its own" if block._modules else "one weight as its parameter"
            )
            raise UnrecognisedError(f"it does not have {wanted}")
        outline = outline_of(block)
        key = outline, kind.shapes_of(block)
        if key not in _known:
            with torch.no_grad():
                _known[key] = kind.recognise(block, outline)
    except UnrecognisedError:
        raise
    except Exception as error:  # The block's code has run on other tensors than it was written for.
        raise UnrecognisedError(f"it fails on other inputs, with {type(error).__name__}") from error
    return _known[key]


def _refresh(block: Any) -> None:
    vars(block)["_fusion"] = None
    with contextlib.suppress(UnrecognisedError):
        vars(block)["_fusion"] = _recognise(block)


@watched_as_at_first
def _run(block: Any, fusion: Any, x: Tensor) -> Any:
    """None if the block has to run its own code."""
    fits = not has_global_hooks() and misfit(block, fusion.outline) is None
    return fusion.run(block, x) if as_at_first(block, fits) else None


class Fused:
    """What a block acts as, whose attribute `_fusion` says how. Pickles store neither."""

    def _forward(self: Any, *arguments: Any, **keywords: Any) -> Any:
        fusion = self._fusion
        if fusion is not None and len(arguments) == 1 and not keywords:
            x = arguments[0]
            if type(x) is Tensor and is_tuned_for(x.device) and (y := _run(self, fusion, x)) is not None:
                return y
        return type(self).forward(self, *arguments, **keywords)


class BlockStandIn(StandIn):
    METHODS = ("forward", "__reduce_ex__", "_replicate_for_data_parallel")

    def __init__(self, block: Any, stock: type) -> None:
        super().__init__(block, stock, Fused)

    def __reduce__(self) -> tuple[Any, ...]:
        return BlockStandIn, (self.layer(), self.stock)

    def reduce(self, _protocol: int) -> tuple[Any, ...]:
        state = self.state()
        del state["_fusion"]
        return blank_block, (type(self.layer()), self.stock), state


def blank_block(cls: Any, stock: type) -> Any:
    """A block that is recognised afresh once it has its state, since its class may have other code by then."""
    block = cls.__new__(cls)
    BlockStandIn(block, stock).install()

    def set_state(state: Any) -> None:
        del vars(block)["__setstate__"]
        block.__setstate__(state)
        _refresh(block)

    vars(block)["__setstate__"] = set_state
    return block


def fuse(model: torch.nn.Module) -> None:
    for block in model.modules():
        if "_fusion" in vars(block):
            _refresh(block)
        elif norm.is_candidate(block) or feed_forward.is_candidate(block):
            with contextlib.suppress(UnrecognisedError):
                vars(block)["_fusion"] = _recognise(block)
                BlockStandIn(block, type(block)).take_over()


def _fusion_of(module: Any) -> Any:
    return vars(module).get("_fusion")


def is_block(module: Any) -> bool:
    """Whether report() has a line for it."""
    if "_fusion" in vars(module):
        return True
    return bool(_USUAL_NAMES.search(type(module).__name__)) and not any(map(_fusion_of, module.modules()))


def why_not(block: Any) -> str | None:
    fusion = _fusion_of(block)
    if fusion is None:
        try:
            _recognise(block)
        except UnrecognisedError as error:
            return str(error)
        return "optimize() has not seen it"
    if not is_stand_in(vars(block).get("_old_forward", block.forward)):
        return "something has replaced its forward()"
    weight = weight_of(block)
    return misfit(block, fusion.outline) or fusion.why_not(block, autocast_dtype(weight) or weight.dtype)


def rehearsals(
    model: torch.nn.Module, gradients: bool, operand_for: Callable[[Any], Tensor | None]
) -> Iterator[tuple[Tensor, Callable[[], None]]]:
    """For each kind of fused block, a function that makes every kind of its calls."""
    seen = set()
    for block in filter(_fusion_of, model.modules()):
        if why_not(block) is None and (like := operand_for(block)) is not None and is_tuned_for(like.device):
            kind = (
                block._fusion,
                like.device,
                *((each.shape, each.dtype, each.requires_grad) for each in block.parameters()),
            )
            if kind not in seen:
                seen.add(kind)
                yield like, partial(block._fusion.rehearse, block, like, gradients)
