"""Linear layers."""

from typing import Any

import torch
from torch import Tensor

from kukri._backends.torch.epilogue import activate
from kukri._base.op import Activation, Precision
from kukri._ops.matmul import matmul
from kukri.nn._layer import Layer
from kukri.nn._plan import Shape
from kukri.nn._products import by_pytorch, multiply
from kukri.nn._route import are_plain, autocast, is_tuned_for


class Product(Layer):
    _transposed = False  # The weight is inputs x outputs.
    _peers = "[]"  # See _plan.py.

    def _shape(self) -> Shape:
        outputs, inputs = reversed(self.weight.shape) if self._transposed else self.weight.shape
        return Shape((outputs, inputs, self._transposed), self.bias is not None, self.weight.requires_grad)

    def _multiply(self, x: Tensor) -> Tensor:
        weight, bias = self.weight, self.bias
        is_wanted = not self._where_faster or (isinstance(weight, Tensor) and is_tuned_for(weight.device))
        if is_wanted and (self.activation is None or self._activation() is None):
            y = multiply(x, weight, bias, self._transposed, self._peers, self.precision, self.batch_invariant)
            if y is not None:
                return y
        if not self._needs_operator(x):
            return activate(self._activation(), by_pytorch(x, weight, bias, self._transposed))
        if are_plain(x, weight):
            x, weight = autocast(x, weight)
        return matmul(
            x,
            weight if self._transposed else weight.t(),
            bias=bias,
            activation=self._activation(),
            precision=self._precision_for(x),
            batch_invariant=self.batch_invariant,
        )


class Linear(Product, torch.nn.Linear):
    """A torch.nn.Linear whose product, bias and activation are one kernel.

    A gated activation halves the output: `out_features` counts the rows of the weight. Without a `precision`, float32
    follows PyTorch's TF32 switches at each call.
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
        precision: Precision | None = None,
        batch_invariant: bool = False,
    ) -> None:
        super().__init__(in_features, out_features, bias, device, dtype)
        self.activation = activation
        self.precision = precision
        self.batch_invariant = batch_invariant

    def forward(self, input: Tensor) -> Tensor:
        if torch.jit.is_scripting():
            return torch.nn.functional.linear(input, self.weight, self.bias)
        return self._multiply(input)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}{self._settings()}"


class TransposedLinear(Product):
    """What replace_linear makes of transformers' Conv1D, whose weight is in_features by out_features."""

    _transposed = True

    def forward(self, x: Tensor) -> Tensor:
        if torch.jit.is_scripting():
            return torch.nn.functional.linear(x, self.weight.t(), self.bias)
        return self._multiply(x)

    def extra_repr(self) -> str:
        return f"in_features={self.weight.shape[0]}, out_features={self.weight.shape[1]}{self._settings()}"
