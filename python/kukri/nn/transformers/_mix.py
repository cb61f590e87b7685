"""Each token's weighted sum of its experts' results: under autograd, and as operators for torch.compile."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from kukri._backends.torch.epilogue import activate
from kukri._backends.torch.transforms import one_at_a_time
from kukri._core import __version__
from kukri._ops.grouped import grouped_matmul
from kukri.nn._fp8 import passes as fp8
from kukri.nn._products import implement, is_only_traced
from kukri.nn._route import are_plain, takes
from kukri.nn.transformers._gated_experts import Kept, passes_of, route


def weighed(rows: Tensor, shares: Tensor) -> Tensor:
    return (rows.unflatten(0, shares.shape) * shares[..., None]).sum(1)


def mix_unfused(
    x: Tensor, chosen: Tensor, shares: Tensor, up: Tensor, down: Tensor, biases: Sequence[Tensor | None],
    activation: Callable[[Tensor], Tensor], batch_invariant: bool,
) -> Tensor:  # fmt: skip
    """The weights are (experts, inputs, outputs). Rows that are in no group stay zero."""
    order, offsets = route(chosen, len(up))
    product = partial(grouped_matmul, offsets=offsets, batch_invariant=batch_invariant)
    hidden = activation(product(x, up, gather=order // chosen.shape[1], bias=biases[0]))
    return weighed(product(hidden, down, scatter=order, bias=biases[1]), shares)


def mix_in_fp8(x: Tensor, chosen: Tensor, shares: Tensor, weights: list[Tensor], form: fp8.Form) -> Tensor:
    """Rows move by scattering, whose gradient is a gather and so needs no atomics."""
    order, offsets = route(chosen, len(weights[0]))
    places = torch.empty_like(order).index_put_((order,), torch.arange(len(order), dtype=order.dtype, device=x.device))
    rows = x.new_empty(len(order), x.shape[1]).index_put_((places.view(chosen.shape),), x[:, None])
    results = fp8.run(rows, weights, [None, None], form, offsets)
    return weighed(torch.empty_like(results).index_put_((order,), results), shares)


def _unfused(x: Tensor, chosen: Tensor, shares: Tensor, up: Tensor, down: Tensor, *settings: Any) -> Tensor:
    gate, transposed, batch_invariant = settings
    weights = (up, down) if transposed else (up.mT, down.mT)
    return mix_unfused(x, chosen, shares, *weights, (None, None), partial(activate, gate), batch_invariant).to(x.dtype)


# As kukri::linear does, kukri::experts falls apart into the others.
_OPERANDS = "Tensor x, Tensor chosen, Tensor shares, Tensor up, Tensor down"
_SETTINGS = "str gate, bool transposed, bool batch_invariant"
_LIBRARY = torch.library.Library("kukri", "FRAGMENT")
_LIBRARY.define(f"experts({_OPERANDS}, {_SETTINGS}, str version) -> Tensor")
_LIBRARY.define(f"experts_forward({_OPERANDS}, bool keeps, {_SETTINGS}) -> Tensor[]")
_LIBRARY.define(
    f"experts_gradients(Tensor dy, Tensor up, Tensor down, Tensor[] kept, bool[] needs, {_SETTINGS}) -> Tensor[]"
)
_OPS = torch.ops.kukri


def _forward(*arguments: Any) -> list[Tensor]:
    passes = passes_of(*arguments[6:])
    if not arguments[5]:
        return [passes.infer(*arguments[:5])]
    y, kept = passes.forward(*arguments[:5])
    return [y, *kept]


def _gradients(dy: Tensor, up: Tensor, down: Tensor, kept: list[Tensor], needs: Any, *settings: Any) -> list[Tensor]:
    return passes_of(*settings).gradients(dy, up, down, Kept(*kept), needs)


def _fake_forward(x: Tensor, chosen: Tensor, _shares: Tensor, up: Tensor, _down: Tensor, *others: Any) -> list[Tensor]:
    keeps, _, transposed, _ = others
    rows, width = chosen.numel(), up.shape[1 + transposed]
    indices = [x.new_empty(count, dtype=torch.int32) for count in (rows, len(up), rows)]
    matrices = [x.new_empty(rows, cols) for cols in (x.shape[1], width, width // 2)]
    return [x.new_empty(x.shape), *([*indices, x.new_empty(rows, 1, dtype=torch.float32), *matrices] if keeps else [])]


def _fake_gradients(dy: Tensor, up: Tensor, down: Tensor, kept: list[Tensor], needs: Any, *_: Any) -> list[Tensor]:
    dshares = dy.new_empty(kept[0].shape, dtype=torch.float32).view(dy.shape[0], -1)
    found = dy.new_empty(dy.shape), dshares, dy.new_empty(up.shape), dy.new_empty(down.shape)
    return [each for each, need in zip(found, needs, strict=True) if need]


class _Recorded(torch.autograd.Function):
    """Gives a result that has been made already its place in the graph."""

    @staticmethod
    def forward(ctx: Any, state: tuple[list[Tensor], Tensor, Any, bool], *operands: Tensor) -> Tensor:
        (y, *kept), chosen, ctx.settings, ctx.is_traced = state
        ctx.save_for_backward(chosen, *operands, *kept)
        return y

    @staticmethod
    @one_at_a_time
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        """The unfused form makes the gradients that are differentiated again."""
        chosen, x, shares, up, down, *kept = ctx.saved_tensors
        needs = list(ctx.needs_input_grad[1:])
        if torch.is_grad_enabled():
            # The shares come from x, and views keep that path out of x's gradient.
            operands = [each.view_as(each) for each in (x, shares, up, down)]
            y = _unfused(operands[0], chosen, *operands[1:], *ctx.settings)
            wanted = [each for each, need in zip(operands, needs, strict=True) if need]
            found = list(torch.autograd.grad(y, wanted, dy, create_graph=True))
        else:
            is_direct = not (ctx.is_traced or is_dynamo_compiling()) and takes(dy)
            found = (_gradients if is_direct else _OPS.experts_gradients)(dy, up, down, kept, needs, *ctx.settings)
        return None, *[found.pop(0) if need else None for need in needs]


_apply = super(torch.autograd.Function, _Recorded).apply


def _run(operands: tuple[Tensor, ...], settings: tuple[Any, ...], is_traced: bool) -> Tensor:
    x, chosen, shares, up, down = operands
    forward = _OPS.experts_forward if is_traced else _forward
    if not (torch.is_grad_enabled() and any(each.requires_grad for each in operands)):
        return forward(*operands, False, *settings)[0]
    with torch.no_grad():
        made = forward(*operands, True, *settings)
    return _apply((made, chosen, settings, is_traced), x, shares, up, down)


def _experts(*arguments: Any) -> Tensor:
    x, _, *others = operands = arguments[:5]
    is_plain = are_plain(x, *others) and takes(x)
    if is_plain or is_only_traced(x):
        return _run(operands, arguments[5:-1], not is_plain)
    return _unfused(*arguments[:-1])


def mix_gated(*arguments: Any) -> Tensor:
    """The arguments are those of kukri::experts but for the version, and kukri takes x and the weights."""
    if is_dynamo_compiling():
        return _OPS.experts(*arguments, __version__)
    return _run(arguments[:5], arguments[5:], False) if takes(arguments[2]) else _unfused(*arguments)


_LIBRARY.impl("experts", _experts, "CompositeImplicitAutograd")
implement(_LIBRARY, "experts_forward", _forward, _fake_forward)
implement(_LIBRARY, "experts_gradients", _gradients, _fake_gradients)
