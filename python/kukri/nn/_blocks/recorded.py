"""A feed-forward block's passes under autograd, and as the operators that torch.compile records."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from kukri._backends.torch.epilogue import activate
from kukri.nn import _products
from kukri.nn._accumulation import existing_gradient, weight_edges
from kukri.nn._blocks.passes import Biases, Passes, passes_of
from kukri.nn._route import are_plain

# As kukri::linear does, kukri::feed_forward falls apart into the others. The last layer's product stays an operator of
# its own, so that checkpointing need not make it again.
_LIBRARY = torch.library.Library("kukri", "FRAGMENT")
_LIBRARY.define("feed_forward(Tensor x, Tensor[] weights, Tensor?[] biases, str plan) -> Tensor")
_LIBRARY.define("feed_forward_expand(Tensor x, Tensor[] weights, Tensor?[] biases, bool saves, str plan) -> Tensor[]")
_LIBRARY.define(
    "feed_forward_gradients(Tensor dy, Tensor? dpre, Tensor? x, Tensor pre, Tensor?[] weights, bool[] needs, "
    "ScalarType? bias_dtype, str plan) -> Tensor[]"
)
_OPS = torch.ops.kukri


class _Recorded(torch.autograd.Function):
    """Gives a result its place in the graph, and `pre` too, which only the gradients of gradients use.

    The parameters are each layer's weight and bias. It keeps no input that the stock block would not.
    """

    @staticmethod
    def forward(ctx: Any, state: tuple[Tensor, Tensor, Passes, bool], x: Tensor, *parameters: Tensor | None) -> Any:
        y, pre, passes, ctx.is_traced = state
        needs, count = ctx.needs_input_grad[1:], passes.firsts
        dtypes = [each.dtype for each in parameters[1::2] if each is not None]
        ctx.plan, ctx.shape, ctx.bias_dtype = passes.plan, y.shape, dtypes[0] if dtypes else None
        weights = [each if needs[0] or index >= count else None for index, each in enumerate(parameters[::2])]
        ctx.save_for_backward(x if any(needs[1 : 2 * count : 2]) else None, pre, *weights)
        ctx.weight_places = weight_edges(parameters)
        ctx.set_materialize_grads(False)
        return y, pre

    @staticmethod
    def backward(ctx: Any, dy: Tensor | None, dpre: Tensor | None) -> tuple[Tensor | None, ...]:
        x, pre, *weights = ctx.saved_tensors
        needs = list(ctx.needs_input_grad[1:])
        arguments = pre.new_zeros(ctx.shape) if dy is None else dy, dpre, x, pre, weights, needs, ctx.bias_dtype
        if ctx.is_traced or is_dynamo_compiling():
            found = _OPS.feed_forward_gradients(*arguments, ctx.plan)
        else:
            existing = [existing_gradient(ctx, place) for place in ctx.weight_places]
            found = passes_of(ctx.plan).gradients(*arguments, existing)
        return None, *[found.pop(0) if need else None for need in needs]


_apply = super(torch.autograd.Function, _Recorded).apply


def _run(passes: Passes, x: Tensor, weights: Sequence[Tensor], biases: Biases, is_traced: bool) -> Tensor:
    count = passes.firsts
    firsts = weights[:count], biases[:count]
    saves = torch.is_grad_enabled() and any(
        each is not None and each.requires_grad for each in (x, *firsts[0], *firsts[1])
    )
    expand = functools.partial(_OPS.feed_forward_expand, plan=passes.plan) if is_traced else passes.expand
    if not saves:
        (hidden,) = expand(x, *firsts, False)
        if len(weights) == count:
            return hidden
        return _products.linear(hidden, weights[-1], biases[-1], passes.transposed, passes.linear)
    with torch.no_grad():
        hidden, pre = expand(x, *firsts, True)

    def record(y: Tensor) -> Tensor:
        parameters = [each for pair in zip(weights, biases, strict=True) for each in pair]
        return _apply((y, pre, passes, is_traced), x, *parameters)[0]

    if len(weights) == count:
        return record(hidden)
    last = hidden, weights[-1], biases[-1], passes.transposed
    products = _products.Operators(passes.linear) if is_traced else _products.products_of(passes.linear)
    y = products.forward(*last, record)
    if y is not None:
        return y
    with torch.no_grad():
        y = _products.forward_by_pytorch(*last).detach()
    return record(y)


def feed_forward(x: Tensor, weights: list[Tensor], biases: Biases, plan: str) -> Tensor:
    """For operands that kukri takes."""
    if is_dynamo_compiling():
        return _OPS.feed_forward(x, weights, biases, plan)
    return _run(passes_of(plan), x, weights, biases, False)


def _feed_forward(x: Tensor, weights: list[Tensor], biases: Biases, plan: str) -> Tensor:
    passes = passes_of(plan)
    is_plain = are_plain(x, *weights, *biases)
    if is_plain or _products.is_only_traced(x):
        return _run(passes, x, weights, biases, not is_plain)
    y = activate(passes.activation, passes.pre(x, weights, biases, _products.forward_by_pytorch))
    if len(weights) == passes.firsts:
        return y
    return _products.forward_by_pytorch(y, weights[-1], biases[-1], passes.transposed)


def _fake_expand(x: Tensor, weights: list[Tensor], _biases: Biases, saves: bool, plan: str) -> list[Tensor]:
    passes = passes_of(plan)
    inputs = weights[0].shape[1 - passes.transposed]
    torch._check(x.shape[-1] == inputs, lambda: f"{x.shape} does not suit a weight of {weights[0].shape}")
    return passes.results(x, weights, saves)


def _fake_gradients(_dy: Tensor, _dpre: Any, x: Any, pre: Tensor, *others: Any) -> list[Tensor]:
    weights, needs, bias_dtype, plan = others
    passes = passes_of(plan)
    found = [pre.new_empty((*pre.shape[:-1], weights[0].shape[1 - passes.transposed]))] if needs[0] else []
    for index, weight in enumerate(weights):
        outputs = pre.shape[-1] // passes.firsts if index < passes.firsts else weight.shape[passes.transposed]
        if needs[2 * index + 1]:
            inputs = x.shape[-1] if index < passes.firsts else weight.shape[1 - passes.transposed]
            found.append(pre.new_empty((inputs, outputs) if passes.transposed else (outputs, inputs)))
        if needs[2 * index + 2]:
            found.append(pre.new_empty(outputs, dtype=bias_dtype))
    return found


def _expand(x: Tensor, weights: list[Tensor], biases: Biases, saves: bool, plan: str) -> list[Tensor]:
    return passes_of(plan).expand(x, weights, biases, saves)


def _gradients(*arguments: Any) -> list[Tensor]:
    with torch.no_grad():
        return [each.contiguous() for each in passes_of(arguments[-1]).gradients(*arguments[:-1])]


_LIBRARY.impl("feed_forward", _feed_forward, "CompositeImplicitAutograd")
_products.implement(_LIBRARY, "feed_forward_expand", _expand, _fake_expand)
_products.implement(_LIBRARY, "feed_forward_gradients", _gradients, _fake_gradients)
