"""The two passes in FP8 of one linear layer, or of a feed-forward block's first layers, activation and last layer.

Only the first layers' results and the gradient of the activation's result are ever stored in a wider type: the
activation and its gradient are inside the quantiser.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from kukri._backends.torch.epilogue import through_activation
from kukri._backends.torch.transforms import one_at_a_time
from kukri._core import __version__
from kukri._specs.matmul import GATED
from kukri.nn._accumulation import existing_gradient, nothing_more_for, weight_edges
from kukri.nn._fp8.matrices import GRADIENTS, VALUES, Quantized
from kukri.nn._fp8.products import DIRECT, OPERATORS
from kukri.nn._products import bias_gradient
from kukri.nn._route import takes

_STEEPEST = 1.2  # No activation's slope is larger, and none exceeds its argument's magnitude.


class Form(NamedTuple):
    activation: str | None  # With one, the last of the weights comes after it.
    transposed: bool  # The weights are inputs x outputs.
    dtype: Any  # Of the results.

    def by_outputs(self, weights: Sequence[Tensor]) -> list[Tensor]:
        return [each.mT for each in weights] if self.transposed else list(weights)


class _Kept(NamedTuple):
    """For the gradients. The transposes are there if the weights that met them learn."""

    offsets: Any
    x_scales: Tensor
    x_transposed: Any
    pre: Any = None  # The activation's argument.
    pre_amax: Any = None
    hidden_scales: Any = None  # Of its result.
    hidden_transposed: Any = None


class _Gradients:
    """One run of the backward pass. `found` has a place for x, and for each layer's weight and bias."""

    def __init__(self, ctx: Any, dy: Tensor) -> None:
        saved = ctx.saved_tensors
        self._ctx, self._form, self._needs = ctx, ctx.form, ctx.needs_input_grad[1:]
        self._kept, self._weights = _Kept(*saved[: len(_Kept._fields)]), saved[len(_Kept._fields) :]
        self._ops = DIRECT if not (ctx.is_traced or is_dynamo_compiling()) and takes(dy) else OPERATORS
        self._tokens = dy.numel() // dy.shape[-1]
        self.found: list[Any] = [None] * len(self._needs)

    def _of_weight(self, index: int, dy: tuple[Tensor, Tensor], x: tuple[Tensor, Tensor]) -> Tensor:
        arguments = (
            *(x + dy if self._form.transposed else dy + x),
            self._kept.offsets,
            self._ctx.dtypes[2 * index + 1],
            self._tokens,
        )
        into = existing_gradient(self._ctx, self._ctx.weight_places[index]) if self._ops is DIRECT else None
        if into is None:
            return self._ops.weight_gradient(*arguments)
        return nothing_more_for(self._ops.weight_gradient(*arguments, into))

    def _of_layers(self, layers: range, dy: Tensor, x: tuple[Tensor, Any], *through: Any) -> Quantized:
        """Those of their parameters. It gives dy in FP8, which `through` may first take through the activation."""
        learns = [self._needs[2 * index + 1] for index in layers]
        quantized = Quantized(*self._ops.quantize(dy, GRADIENTS, any(learns), *(through or [None] * 3)))
        for place, index in enumerate(layers):
            if learns[place]:
                part = quantized.transposed.chunk(len(layers))[place]
                self.found[2 * index + 1] = self._of_weight(index, (quantized.scales, part), x)
            if self._needs[2 * index + 2]:
                self.found[2 * index + 2] = bias_gradient(
                    dy.chunk(len(layers), 1)[place], self._ctx.dtypes[2 * index + 2]
                )
        return quantized

    def _of_input(self, layers: range, dy: Quantized, x_scales: Tensor, dtype: Any, finds_amax: bool) -> Any:
        weights = self._form.by_outputs([self._weights[index] for index in layers])
        return self._ops.data_gradient(*dy[:2], weights, x_scales, self._kept.offsets, dtype, finds_amax)

    def run(self, dy: Tensor) -> None:
        kept, activation, count = self._kept, self._form.activation, len(self._weights)
        firsts = range(count - (activation is not None))
        through: tuple[Any, ...] = ()
        if activation is not None:
            last = range(count - 1, count)
            quantized = self._of_layers(last, dy, (kept.hidden_scales, kept.hidden_transposed))
            if not any(self._needs[:-2]):
                return
            dhidden, amax = self._of_input(last, quantized, kept.hidden_scales, kept.pre.dtype, True)
            if any(self._needs[2:-2:2]):  # A bias's gradient is summed before the rounding.
                dy = through_activation(activation, kept.pre, dhidden)
            else:  # A bound saves a read, and e5m2 has the range for its slack.
                bound = _STEEPEST * amax * kept.pre_amax if activation in GATED else _STEEPEST * amax
                dy, through = kept.pre, (activation, dhidden, bound)
            del dhidden
        quantized = self._of_layers(firsts, dy, (kept.x_scales, kept.x_transposed), *through)
        del dy, through
        if self._needs[0]:
            (dx,) = self._of_input(firsts, quantized, kept.x_scales, self._ctx.dtypes[0], False)
            self.found[0] = dx.view(self._ctx.x_shape)


class _Recorded(torch.autograd.Function):
    """Gives a result its place in the graph. The parameters are each layer's weight and bias."""

    @staticmethod
    def forward(ctx: Any, state: tuple[Tensor, _Kept, Form, bool], x: Tensor, *parameters: Any) -> Tensor:
        y, kept, ctx.form, ctx.is_traced = state
        ctx.x_shape, ctx.dtypes = x.shape, [None if each is None else each.dtype for each in (x, *parameters)]
        ctx.weight_places = weight_edges(parameters)
        weights, needs = list(parameters[::2]), ctx.needs_input_grad[1:]
        used = [needs[0]] * len(weights)
        if ctx.form.activation is not None:
            used[-1] = any(needs[:-2])
        ctx.save_for_backward(*kept, *[each if use else None for each, use in zip(weights, used, strict=True)])
        return y

    @staticmethod
    @one_at_a_time
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            raise NotImplementedError(
                "a layer of kukri's with precision='fp8' has no second derivative, which create_graph=True asks for"
            )
        gradients = _Gradients(ctx, dy)
        gradients.run(dy.reshape(-1, dy.shape[-1]))
        return None, *gradients.found


_apply = super(torch.autograd.Function, _Recorded).apply


def _run(x: Tensor, weights: Sequence[Tensor], biases: Sequence[Any], offsets: Any, *settings: Any) -> Tensor:
    form = Form(*settings[:3])
    is_traced = not takes(x)
    ops, matrices = OPERATORS if is_traced else DIRECT, form.by_outputs(weights)
    parameters = [each for pair in zip(weights, biases, strict=True) for each in pair]
    needs = [torch.is_grad_enabled() and each is not None and each.requires_grad for each in (x, *parameters)]
    with torch.no_grad():
        count = len(weights) - (form.activation is not None)
        a = Quantized(
            *ops.quantize(x.reshape(-1, x.shape[-1]), VALUES, any(needs[1 : 2 * count : 2]), None, None, None)
        )
        kept, keeps = _Kept(offsets, a.scales, a.transposed), needs[0]
        if form.activation is not None:
            keeps = any(needs[:-2])
            firsts = matrices[:count], biases[:count], offsets, needs[0], form.dtype
            pre, *amax = ops.forward(*a[:2], *firsts, keeps and form.activation in GATED)
            a = Quantized(*ops.quantize(pre, VALUES, needs[-2], form.activation, None, None))
            kept = _Kept(*kept[:3], pre if keeps else None, amax[0] if amax else None, a.scales, a.transposed)
            del pre
    made: list[Tensor] = []

    def record(rows: Tensor) -> None:
        # A view could not be changed in place once it is recorded.
        y = torch.ops.aten._unsafe_view(rows, (*x.shape[:-1], rows.shape[1]))
        with torch.set_grad_enabled(any(needs)):
            made.append(_apply((y, kept, form, is_traced), x, *parameters) if any(needs) else y)

    last = *a[:2], matrices[-1:], biases[-1:], offsets, keeps, form.dtype, False
    with torch.no_grad():
        if is_traced:
            record(ops.forward(*last)[0])
        else:  # Checkpointing stops its second run once all is saved, and so spares this product.
            ops.forward(*last, record)
    return made[0]


# As kukri::linear does, it falls apart into other operators.
_LIBRARY = torch.library.Library("kukri", "FRAGMENT")
_LIBRARY.define(
    "fp8_layers(Tensor x, Tensor[] weights, Tensor?[] biases, Tensor? offsets, str? activation, bool transposed, "
    "ScalarType dtype, str version) -> Tensor"
)
_LIBRARY.impl("fp8_layers", _run, "CompositeImplicitAutograd")


def run(x: Tensor, weights: list[Tensor], biases: list[Any], form: Form, offsets: Tensor | None = None) -> Tensor:
    """For plain operands that fit each other."""
    if is_dynamo_compiling():
        return torch.ops.kukri.fp8_layers(x, weights, biases, offsets, *form, __version__)
    return _run(x, weights, biases, offsets, *form)
