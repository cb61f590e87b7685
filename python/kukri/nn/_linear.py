"""Linear layers."""

from typing import Any

import torch
from torch import Tensor

from kukri._backends.torch.epilogue import activate
from kukri._base.op import Activation, LinearPrecision
from kukri._ops.matmul import matmul
from kukri.nn import _fp8
from kukri.nn._checkpoint import watched_as_at_first
from kukri.nn._layer import Layer, activation_of, describe_settings, needs_operator, precision_of
from kukri.nn._plan import Shape
from kukri.nn._products import by_pytorch, multiply
from kukri.nn._route import are_plain, autocast, is_tuned_for


def shape_of(layer: Any) -> Shape:
    outputs, inputs = reversed(layer.weight.shape) if layer._transposed else layer.weight.shape
    return Shape((outputs, inputs, layer._transposed), layer.bias is not None, layer.weight.requires_grad)


@watched_as_at_first
def _multiply_as_stored(layer: Any, x: Tensor, precision: Any) -> Tensor:
    weight, bias = layer.weight, layer.bias
    is_wanted = not layer._where_faster or (isinstance(weight, Tensor) and is_tuned_for(weight.device))
    if is_wanted and activation_of(layer) is None:
        y = multiply(x, weight, bias, layer._transposed, layer._peers, precision, layer.batch_invariant)
        if y is not None:
            return y
    if not needs_operator(layer, x):
        return activate(activation_of(layer), by_pytorch(x, weight, bias, layer._transposed))
    if are_plain(x, weight):
        x, weight = autocast(x, weight)
    return matmul(
        x,
        weight if layer._transposed else weight.t(),
        bias=bias,
        activation=activation_of(layer),
        precision=precision_of(precision, x),
        batch_invariant=layer.batch_invariant,
    )


def _multiply(layer: Any, x: Tensor) -> Tensor:
    if layer.precision != "fp8":
        return _multiply_as_stored(layer, x, layer.precision)
    y = _fp8.multiply([layer], x)
    return _multiply_as_stored(layer, x, None) if y is None else activate(activation_of(layer), y)


class Product(Layer):
    _transposed = False  # The weight is inputs x outputs.
    _peers = "[]"  # See _plan.py.


class Linear(Product, torch.nn.Linear):
    """A torch.nn.Linear whose product, bias and activation are one kernel.

    A gated activation halves the output: `out_features` counts the rows of the weight. Without a `precision`, float32
    follows PyTorch's TF32 switches at each call. With "fp8", the product and both its gradients run in FP8.
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
        *,
        activation: Activation | None = None,
        precision: LinearPrecision | None = None,
        batch_invariant: bool = False,
    ) -> None:
        _fp8.choice.check_settings(precision, batch_invariant)
        super().__init__(in_features, out_features, bias, device, dtype)
        self.activation = activation
        self.precision = precision
        self.batch_invariant = batch_invariant

    def forward(self, input: Tensor) -> Tensor:
        if torch.jit.is_scripting():
            return torch.nn.functional.linear(input, self.weight, self.bias)
        return _multiply(self, input)

    _forward = forward

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}{describe_settings(self)}"


class TransposedLinear(Product):
    """What a converted Conv1D of transformers acts as, whose weight is in_features by out_features."""

    _transposed = True

    def forward(self, x: Tensor) -> Tensor:
        if torch.jit.is_scripting():
            return torch.nn.functional.linear(x, self.weight.t(), self.bias)
        return _multiply(self, x)

    _forward = forward

    def extra_repr(self) -> str:
        return f"in_features={self.weight.shape[0]}, out_features={self.weight.shape[1]}{describe_settings(self)}"
