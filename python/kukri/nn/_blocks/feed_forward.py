"""Recognises a feed-forward block: one or two linear layers, an activation or a gate, and usually a last layer."""

import contextlib
import itertools
import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from kukri._backends.torch.epilogue import UNGATED
from kukri._backends.torch.precision import HALVES, autocast_dtype
from kukri.nn import _fp8
from kukri.nn._blocks import quantized
from kukri.nn._blocks.outline import LINEAR, Outline, UnrecognisedError, as_function, random_values
from kukri.nn._blocks.passes import passes_of
from kukri.nn._blocks.recorded import feed_forward
from kukri.nn._layer import without_fp8
from kukri.nn._linear import shape_of
from kukri.nn._products import plan_text
from kukri.nn._quantized import warm_up
from kukri.nn._quantized.layer import QuantizedLinear
from kukri.nn._route import are_plain, autocast, records, takes

# By their definitions, since a program may have replaced PyTorch's functions.
_PLAIN: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": lambda x: x.clamp(min=0),
    "gelu": lambda x: x * (1 + (x / math.sqrt(2)).erf()) / 2,
    "gelu_tanh": lambda x: x * (1 + (math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)).tanh()) / 2,
    "silu": lambda x: x * x.sigmoid(),
}
_TOLERANCE = 4e-6  # Of the operands' magnitudes. The two kinds of GELU are 40 times as far apart.


def _sides(layer: Any) -> tuple[Any, ...]:
    """Its outputs and inputs."""
    return layer.shape[::-1] if isinstance(layer, QuantizedLinear) else shape_of(layer).weight[:2]


def _operand_kind(layer: Any) -> Any:
    return (type(layer), layer.activations, layer.has_blocks()) if isinstance(layer, QuantizedLinear) else None


class FeedForward(NamedTuple):
    outline: Outline
    activation: str
    firsts: tuple[str, ...]  # The names of layers. Of two, the gate's comes first.
    last: tuple[str, ...]  # One, or none.
    inner_dropouts: tuple[str, ...]
    outer_dropouts: tuple[str, ...]  # In their order, after the last layer.
    shapes: tuple[Any, ...] = ()  # Of the layers' weights.

    def why_not(self, block: Any, dtype: Any, weights: list[Tensor] | None = None) -> str | None:
        """For operands of this dtype."""
        weights = weights or [block._modules[name].weight for name in self.firsts + self.last]
        if tuple([tuple(each.shape) for each in weights]) != self.shapes:
            return "a weight's shape has changed since optimize()"
        if dtype not in HALVES:
            return "it needs float16 or bfloat16"
        if not self.last and block._modules[self.firsts[0]].precision == "fp8":
            return "its layers run in FP8, which fuses only a block that has a last layer"
        for name in self.inner_dropouts:
            if block._modules[name].training and block._modules[name].p != 0:
                return f"{name} drops values between its products"
        return None

    def _plan(self, layer: Any) -> str:
        form = f"{self.activation} {len(self.firsts)} {layer._transposed}"
        return f"{form} {plan_text(layer._peers, without_fp8(layer.precision), layer.batch_invariant)}"

    def run(self, block: Any, x: Tensor) -> Tensor | None:
        layers = [block._modules[name] for name in self.firsts + self.last]
        weights, biases = [each.weight for each in layers], [each.bias for each in layers]
        dtype = autocast_dtype(x)
        is_taken, wants_fp8 = takes(x, *weights, *biases), layers[0].precision == "fp8"
        if not (is_taken or (wants_fp8 and are_plain(x, *weights))):  # FP8 also runs under dispatch modes.
            return None
        if self.why_not(block, dtype or x.dtype, weights) is not None:
            return None
        y = _fp8.multiply(layers, x, self.activation) if wants_fp8 else None
        if isinstance(layers[0], QuantizedLinear):
            if any(records(x, *pair) for pair in zip(weights, biases, strict=True)):
                return None
            y = quantized.expand(layers[: len(self.firsts)], x, self.activation)
            y = layers[-1](y) if self.last else y
        elif y is None:
            if not is_taken:
                return None
            if dtype is not None:
                x = x.to(dtype)
                weights = [autocast(x, each)[1] for each in weights]
            y = feed_forward(x, weights, biases, self._plan(layers[0]))
        for name in self.outer_dropouts:
            y = block._modules[name](y)
        return y

    def rehearse(self, block: Any, like: Tensor, gradients: bool) -> None:
        layers = [block._modules[name] for name in self.firsts + self.last]
        if isinstance(layers[0], QuantizedLinear):
            work = partial(
                quantized.expand, layers[: len(self.firsts)], activation=self.activation, multiply=warm_up.prepare
            )
            warm_up.rehearse(layers[0], like, work)
            return
        if layers[0].precision == "fp8":
            _fp8.rehearse_layers(layers, like, gradients, self.activation)
        shapes = [each.weight.shape for each in layers]
        biases = [each.bias if each.bias is None else like.new_empty((), dtype=each.bias.dtype) for each in layers]
        with contextlib.suppress(torch.OutOfMemoryError):
            passes_of(self._plan(layers[0])).rehearse(like, shapes, biases, gradients, layers[-1].weight.requires_grad)


class _Call(NamedTuple):
    """Each tensor comes with a copy, since the block may go on to change it in place."""

    name: str
    given: Tensor
    given_values: Tensor
    result: Tensor
    result_values: Tensor

    def gave(self, tensor: Any) -> bool:
        return tensor is self.result and torch.equal(tensor, self.result_values)


def _names(calls: Iterable[_Call]) -> tuple[str, ...]:
    return tuple(each.name for each in calls)


def _calls_made(block: Any, outline: Outline, x: Tensor) -> tuple[list[_Call], list[_Call], Any]:
    """Those of linear layers, which here give random numbers, and of dropouts, and then the block's result."""
    products: list[_Call] = []
    dropouts: list[_Call] = []
    generator = torch.Generator().manual_seed(x.dim())

    def note(calls: list[_Call], name: str, width: int | None, given: Tensor) -> Tensor:
        result = given.clone() if width is None else random_values(generator, *x.shape[:-1], width)
        calls.append(_Call(name, given, given.clone(), result, result.clone()))
        return result

    stand_ins: dict[str, Any] = {}
    for name, inner in outline.children:
        if isinstance(child := block._modules[name], LINEAR):
            stand_ins[name] = partial(note, products, name, _sides(child)[0])
        elif inner.kind is torch.nn.Dropout:
            stand_ins[name] = partial(note, dropouts, name, None)
    return products, dropouts, as_function(block, outline, stand_ins)(x)


def _is_activation(name: str, pre: Tensor, hidden: Tensor) -> bool:
    gate, up = pre.chunk(2, -1) if name in UNGATED else (pre, 1)
    expected, scale = _PLAIN[UNGATED.get(name, name)](gate) * up, gate * up
    return hidden.shape == expected.shape and bool(((hidden - expected).abs() <= _TOLERANCE * scale.abs()).all())


def _try(block: Any, outline: Outline, x: Tensor) -> FeedForward:
    before = x.clone()
    products, dropouts, y = _calls_made(block, outline, x)
    outer: tuple[str, ...] = ()
    while dropouts and dropouts[-1].gave(y) and torch.equal(y, dropouts[-1].given):
        outer = (dropouts[-1].name, *outer)
        y = dropouts.pop().given
    last = [products.pop()] if len(products) > 1 and products[-1].gave(y) else []
    hidden = last[0].given_values if last else y
    is_wired = all(each.given is x for each in products) and len(set(_names(products + last))) == len(products + last)
    if is_wired and len(products) <= 2 and torch.equal(x, before) and (last or hidden.dtype == torch.float64):
        for firsts in itertools.permutations(products):
            pre = torch.cat([each.result_values for each in firsts], -1)
            halves = len({each.result.shape for each in firsts}) == 1 and pre.shape[-1] % 2 == 0
            for activation in (*(_PLAIN if len(firsts) == 1 else ()), *(UNGATED if halves else ())):
                if _is_activation(activation, pre, hidden):
                    return FeedForward(outline, activation, _names(firsts), _names(last), _names(dropouts), outer)
    raise UnrecognisedError("it computes something other than an activation or a gate that kukri has")


def is_candidate(module: Any) -> bool:
    return 1 <= sum(isinstance(each, LINEAR) for each in module._modules.values()) <= 3


def shapes_of(block: Any) -> tuple[Any, ...]:
    return tuple(
        (each.weight.shape, each._transposed)
        for each in block._modules.values()
        if isinstance(each, LINEAR) and not each._modules
    )


def recognise(block: Any, outline: Outline) -> FeedForward:
    """x has another dtype than the products, as under autocast. Two ranks show up code that counts axes."""
    layers = [block._modules[name] for name, _ in outline.children if isinstance(block._modules[name], LINEAR)]
    settings = {(each._transposed, each.precision, each.batch_invariant, _operand_kind(each)) for each in layers}
    if len(settings) != 1:
        raise UnrecognisedError("its layers differ in their class or their settings")
    generator, width = torch.Generator().manual_seed(0), _sides(layers[0])[1]
    found, other = (_try(block, outline, random_values(generator, *each, width).bfloat16()) for each in ((3,), (2, 3)))
    if found != other:
        raise UnrecognisedError("what it computes depends on the rank")
    if found.activation == "relu" and not found.last:
        raise UnrecognisedError("fusing it would keep one more tensor for the gradients")
    return found._replace(shapes=tuple(tuple(block._modules[name].weight.shape) for name in found.firsts + found.last))
