"""The few kernels with which a model's linear layers serve every number of tokens.

Layers of one model share them, so each layer knows the shapes of its peers. It keeps those as text, which a pickle and
a compiled graph can hold.
"""

import functools
import itertools
import json
from collections.abc import Iterable
from typing import Any, NamedTuple

from torch import Tensor

from kukri import _core
from kukri._backends.torch.adapter import ADAPTER, TORCH
from kukri._specs.conv import DATA_GRADIENT, FORWARD, WEIGHT_GRADIENT
from kukri.nn import _accumulation, _ahead

_ACCUMULATION = 3  # The weight gradient that is added to an existing one.

Weight = tuple[int, int, bool]  # Its outputs and inputs, and whether it is stored as inputs x outputs.


class Shape(NamedTuple):
    weight: Weight
    has_bias: bool
    learns: bool


def describe(shapes: Iterable[Shape]) -> str:
    return json.dumps(sorted(set(shapes)), separators=(",", ":"))


class Plan:
    def __init__(self, peers: str, precision: str | None, batch_invariant: bool) -> None:
        self._shapes = [Shape(tuple(weight), *rest) for weight, *rest in json.loads(peers)]
        self._sets: dict[tuple[Any, ...], Any] = {}
        self.products = _core.Layers(TORCH, self._load, precision, batch_invariant)

    def _weights(self, which: int, has_bias: bool) -> tuple[Weight, ...]:
        """Of the layers whose kernels are alike in this pass."""
        alike = (shape for shape in self._shapes if which == DATA_GRADIENT or shape.has_bias == has_bias)
        weights = {shape.weight for shape in alike if which < WEIGHT_GRADIENT or shape.learns}
        smallest = _accumulation.SMALLEST if which == _ACCUMULATION else 0
        return tuple(sorted(each for each in weights if each[0] * each[1] >= smallest))

    def _cover(self, like: Tensor, which: int, bias: str | None, precision: int, weights: tuple[Weight, ...]) -> Any:
        key = like.device, like.dtype, which, bias, precision, weights
        if key not in self._sets:
            self._sets[key] = self.products.cover(like, which, bias, precision, weights)
        return self._sets[key]

    def _load(self, like: Tensor, which: int, bias: str | None, precision: int, weight: Weight) -> Any:
        """For the first call of its kind. A weight that has been cut or thawed since gets kernels of its own."""
        weights = self._weights(which, bias is not None)
        kernels = self._cover(like, which, bias, precision, weights if weight in weights else (weight,))
        _ahead.load([kernels], like)
        return kernels

    def kernels(self, like: Tensor, bias_dtype: Any, gradients: bool) -> list[Any]:
        """The KernelSets of all the layers, for operands of the dtype and the device of `like`."""
        biases = (None, ADAPTER.dtype_name(bias_dtype))
        kinds = [(FORWARD, bias) for bias in biases]
        if gradients:
            passes = (WEIGHT_GRADIENT, _ACCUMULATION) if bias_dtype == like.dtype else (WEIGHT_GRADIENT,)
            kinds += [(DATA_GRADIENT, None), *itertools.product(passes, biases)]
        precision = self.products.precision_for(like)
        return [self._cover(like, which, bias, precision, self._weights(which, bool(bias))) for which, bias in kinds]


plan_for = functools.cache(Plan)
