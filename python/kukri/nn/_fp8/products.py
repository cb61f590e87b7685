"""The three products of layers that share an input, each as a function and as an operator for torch.compile.

A weight is outputs x inputs, with any strides. With `offsets` it has a matrix for each group of tokens.
"""

import functools
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from kukri import _core
from kukri._backends.torch.adapter import TORCH
from kukri.nn._fp8.matrices import quantize, room_for
from kukri.nn._fp8.weights import quantized_weight
from kukri.nn._fused import FEWEST_TRAINING_TOKENS, load
from kukri.nn._products import implement

_product = functools.partial(_core.Fp8Product, TORCH, load, FEWEST_TRAINING_TOKENS)
_FORWARD = _product(sums_tokens=False, fast_sums=True)
_DATA_GRADIENT = _product(sums_tokens=False, fast_sums=False)
_WEIGHT_GRADIENT = _product(sums_tokens=True, fast_sums=False)


def _results(a: Tensor, width: int, dtype: Any, finds_amax: bool) -> list[Tensor]:
    d = a.new_empty((a.shape[0], width), dtype=dtype)
    return [d, a.new_zeros((), dtype=torch.float32)] if finds_amax else [d]


def _forward_results(_scales: Tensor, x: Tensor, weights: Sequence[Tensor], *others: Any) -> list[Tensor]:
    return _results(x, sum(each.shape[-2] for each in weights), *others[3:5])


def forward(
    scales: Tensor, x: Tensor, weights: Sequence[Tensor], biases: Sequence[Tensor | None], offsets: Tensor | None,
    keeps: bool, dtype: Any, finds_amax: bool, record: Callable[[Tensor], None] | None = None,
) -> list[Tensor]:  # fmt: skip
    """The layers' results side by side, and their largest magnitude. It `keeps` what data_gradient() needs.

    `record(y)` is called before any launch.
    """
    y, *amax = results = _results(x, sum(each.shape[-2] for each in weights), dtype, finds_amax)
    parts = y.split([each.shape[-2] for each in weights], 1)
    if record is not None:
        record(y)
    for weight, bias, part in zip(weights, biases, parts, strict=True):
        w = quantized_weight(weight, keeps, scales)
        _FORWARD.run(x, scales[0], w.values, w.scales[0], part, False, bias, amax[0] if amax else None, offsets)
    return results


def _data_gradient_results(_scales: Tensor, dy: Tensor, weights: Sequence[Tensor], *others: Any) -> list[Tensor]:
    return _results(dy, weights[0].shape[-1], *others[2:4])


def data_gradient(
    scales: Tensor, dy: Tensor, weights: Sequence[Tensor], x_scales: Tensor, offsets: Tensor | None, dtype: Any,
    finds_amax: bool,
) -> list[Tensor]:  # fmt: skip
    """`x_scales` are those that forward() got."""
    dx, *amax = results = _results(dy, weights[0].shape[-1], dtype, finds_amax)
    for index, part in enumerate(dy.split([each.shape[-2] for each in weights], 1)):
        w = quantized_weight(weights[index], True, x_scales, is_backward=True)
        largest = amax[0] if amax else None
        _DATA_GRADIENT.run(
            part, scales[0], w.transposed[..., : part.shape[1]], w.scales[1], dx, index > 0, None, largest, offsets
        )
    return results


def _room_for_weight(
    _scales: Tensor, a: Tensor, _others: Tensor, b: Tensor, offsets: Any, dtype: Any, _tokens: int
) -> Tensor:
    return a.new_empty((*(() if offsets is None else offsets.shape), a.shape[0], b.shape[0]), dtype=dtype)


def weight_gradient(
    a_scales: Tensor, a: Tensor, b_scales: Tensor, b: Tensor, offsets: Tensor | None, dtype: Any,
    tokens: int, into: Tensor | None = None,
) -> Tensor:  # fmt: skip
    """Of the transposes of dy and x, in either order. It is added to `into`, if that is given."""
    dw = _room_for_weight(a_scales, a, b_scales, b, offsets, dtype, tokens) if into is None else into
    _WEIGHT_GRADIENT.run(a[:, :tokens], a_scales[1], b[:, :tokens], b_scales[1], dw, into is not None, offsets=offsets)
    return dw


DIRECT = SimpleNamespace(
    quantize=quantize, forward=forward, data_gradient=data_gradient, weight_gradient=weight_gradient
)

_LIBRARY = torch.library.Library("kukri", "FRAGMENT")
_LAYERS = "Tensor scales, Tensor a, Tensor[] weights"
_PAIR = "Tensor a_scales, Tensor a, Tensor b_scales, Tensor b"
_RESULTS = "ScalarType dtype, bool finds_amax) -> Tensor[]"
_KEEPS_MEMORY = (torch.Tag.cudagraph_unsafe,)  # Inductor's graphs let no operator do that.
for _name, _schema, _fake, _tags in (
    (
        "quantize",
        "(Tensor x, ScalarType dtype, bool transposes, str? activation, Tensor? dy, Tensor? amax) -> Tensor[]",
        room_for,
        (),
    ),
    (
        "forward",
        f"({_LAYERS}, Tensor?[] biases, Tensor? offsets, bool keeps, {_RESULTS}",
        _forward_results,
        _KEEPS_MEMORY,
    ),
    (
        "data_gradient",
        f"({_LAYERS}, Tensor x_scales, Tensor? offsets, {_RESULTS}",
        _data_gradient_results,
        _KEEPS_MEMORY,
    ),
    (
        "weight_gradient",
        f"({_PAIR}, Tensor? offsets, ScalarType dtype, SymInt tokens) -> Tensor",
        _room_for_weight,
        (),
    ),
):
    _LIBRARY.define(f"fp8_{_name}{_schema}", tags=_tags)
    implement(_LIBRARY, f"fp8_{_name}", getattr(DIRECT, _name), _fake)

OPERATORS = SimpleNamespace(**{name: getattr(torch.ops.kukri, f"fp8_{name}") for name in vars(DIRECT)})
