"""The operators that _inductor.py puts in a graph: a layer with a residual, and two layers with one input."""

from typing import Any

import torch
from torch import Tensor

from kukri.nn._fused import fused_product, with_biases
from kukri.nn._products import implement, linear_forward, settings_of

_LIBRARY = torch.library.Library("kukri", "FRAGMENT")
_LIBRARY.define(
    "linear_add(Tensor residual, Tensor x, Tensor weight, Tensor? bias, bool transposed, str plan) -> Tensor"
)
_LIBRARY.define(
    "linear_pair(Tensor x, Tensor weight, Tensor other_weight, Tensor? bias, Tensor? other_bias, bool transposed, "
    "str plan) -> Tensor[]"
)


def _result(x: Tensor, weight: Tensor, transposed: bool) -> Tensor:
    return x.new_empty((*x.shape[:-1], weight.shape[transposed]))


def _add(residual: Tensor, x: Tensor, weight: Tensor, bias: Tensor | None, transposed: bool, plan: str) -> Tensor:
    names, (text,) = with_biases((bias is not None,))
    product = fused_product(("residual", *names), (f"{text} + residual",), settings_of(plan).batch_invariant)
    y = _result(x, weight, transposed)
    if product.run(x, (weight,), transposed, (residual,), () if bias is None else (bias,), (y,)):
        return y
    return linear_forward(x, weight, bias, transposed, plan).add_(residual)


def _pair(x: Tensor, *arguments: Any) -> list[Tensor]:
    weights, biases, (transposed, plan) = arguments[:2], arguments[2:4], arguments[4:]
    has_biases = biases[0] is not None
    product = fused_product(*with_biases((has_biases, has_biases)), settings_of(plan).batch_invariant)
    made = [_result(x, each, transposed) for each in weights]
    if product.run(x, weights, transposed, (), biases if has_biases else (), tuple(made)):
        return made
    return [linear_forward(x, *each, transposed, plan) for each in zip(weights, biases, strict=True)]


implement(_LIBRARY, "linear_add", _add, lambda _r, x, weight, _b, transposed, _p: _result(x, weight, transposed))
implement(_LIBRARY, "linear_pair", _pair, lambda x, *others: [_result(x, each, others[4]) for each in others[:2]])
