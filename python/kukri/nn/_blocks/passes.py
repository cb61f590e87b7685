"""A feed-forward block's two passes, with its activation and that one's gradient inside the products.

The first layers make `pre`, which for a gate is the gate's columns and then the others. The activation makes `hidden`
from it. Only `pre` is kept for the gradients: the product that makes its gradient also makes `hidden` again.
"""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from kukri._backends.torch.epilogue import UNGATED, activate, through_activation
from kukri.nn import _products
from kukri.nn._fused import fused_product, with_biases

Biases = Sequence[Tensor | None]


@functools.cache
def _expands(function: str, has_biases: tuple[bool, ...], batch_invariant: bool, saves: bool) -> Any:
    names, pre = with_biases(has_biases)
    hidden = " * ".join((f"{function}({pre[0]})", *pre[1:]))
    return fused_product(names, (hidden, *pre) if saves else (hidden,), batch_invariant, saves)


class Passes:
    """`plan` has the activation, the number of first layers, whether weights are transposed, and the layers' plan."""

    def __init__(self, plan: str) -> None:
        self.plan = plan
        self.activation, firsts, transposed, self.linear = plan.split(" ", 3)
        self.firsts, self.transposed = int(firsts), transposed == "True"
        self._function = UNGATED.get(self.activation, self.activation)
        self._halves = 2 if self.activation in UNGATED else 1
        self._batch_invariant = _products.settings_of(self.linear).batch_invariant
        function, gradient = self._function, f"{self._function}_backward"
        gated = f"{gradient}(x * u, g)", f"x * {function}(g)", f"{function}(g) * u"
        texts = gated if self._halves == 2 else (f"{gradient}(x, g)", f"{function}(g)")
        operands = ("g", "u")[: self._halves]
        self._shrinks = [fused_product(operands, each, self._batch_invariant, True) for each in (texts[:-1], texts)]
        self._accumulates = fused_product(("before",), ("x + before",), self._batch_invariant, True)

    def _split(self, pre: Tensor) -> tuple[Tensor, ...]:
        return pre.chunk(2, -1) if self._halves == 2 else (pre,)

    def results(self, x: Tensor, weights: Sequence[Tensor], saves: bool) -> list[Tensor]:
        """Room for those of expand()."""
        tokens, width = x.shape[:-1], weights[0].shape[self.transposed] * self.firsts
        hidden = x.new_empty((*tokens, width // self._halves))
        return [hidden, x.new_empty((*tokens, width))] if saves else [hidden]

    def pre(self, x: Tensor, weights: Sequence[Tensor], biases: Biases, linear: Any) -> Tensor:
        parts = [linear(x, weights[i], biases[i], self.transposed, self.linear) for i in range(self.firsts)]
        return parts[0] if self.firsts == 1 else torch.cat(parts, -1)

    def expand(self, x: Tensor, weights: Sequence[Tensor], biases: Biases, saves: bool) -> list[Tensor]:
        """`hidden`, and if it `saves` also `pre`, from the first layers' parameters."""
        halves, vectors = tuple(weights), biases
        if self._halves > self.firsts:
            halves = weights[0].chunk(2, int(self.transposed))
            vectors = (None, None) if biases[0] is None else biases[0].chunk(2)
        made = self.results(x, weights, saves)
        product = _expands(self._function, tuple([each is not None for each in vectors]), self._batch_invariant, saves)
        present = tuple([each for each in vectors if each is not None])
        if product.run(
            x, halves, self.transposed, (), present, (made[0], *self._split(made[1])) if saves else (*made,)
        ):
            return made
        pre = self.pre(x, weights, biases, _products.linear_forward)
        return [activate(self.activation, pre), pre][: 1 + saves]

    def _shrink(self, dy: Tensor, pre: Tensor, weight: Tensor, remakes: bool) -> list[Tensor] | None:
        """The gradient of `pre` from that of the last layer's result, and if it `remakes` also `hidden`."""
        made = [pre.new_empty(pre.shape)]
        halves = self._split(pre)
        if remakes:
            made.append(pre.new_empty(halves[0].shape))
        results = *self._split(made[0]), *made[1:]
        return made if self._shrinks[remakes].run(dy, (weight,), not self.transposed, halves, (), results) else None

    def gradients(
        self,
        dy: Tensor,
        outer_dpre: Tensor | None,
        x: Any,
        pre: Tensor,
        weights: Sequence[Any],
        needs: Sequence[bool],
        bias_dtype: Any,
        existing: Sequence[Tensor | None] = (),
    ) -> list[Tensor]:
        """Those that it `needs`: of x, and of each layer's weight and bias. With grad mode on they are PyTorch's.

        `outer_dpre` is any gradient that reaches `pre` from elsewhere. `existing` has the weights' existing_gradient().
        """
        ours = not torch.is_grad_enabled()

        def data_gradient(dy: Tensor, weight: Tensor) -> Tensor:
            if ours:
                return _products.linear_data_gradient(dy, weight, self.transposed, self.linear)
            return _products.data_gradient(dy, weight, self.transposed)

        def of_layer(index: int, x: Any, dy: Tensor) -> list[Tensor]:
            dtype = bias_dtype if needs[2 * index + 2] else None
            if not needs[2 * index + 1]:
                return [] if dtype is None else [_products.bias_gradient(dy, dtype)]
            if ours:
                arguments = x, dy, dtype, self.transposed
                into = existing[index] if existing else None
                made = _products.accumulated(_products.products_of(self.linear), into, *arguments)
                return list(made or _products.linear_weight_gradient(*arguments, self.linear))
            return _products.weight_gradient(x, dy, dtype, self.transposed)

        of_last: list[Tensor] = []
        if len(weights) == self.firsts:
            dpre = through_activation(self.activation, pre, dy)
        else:
            made = self._shrink(dy, pre, weights[-1], needs[-2]) if ours else None
            if made is None:
                made = [through_activation(self.activation, pre, data_gradient(dy, weights[-1]))]
                made += [activate(self.activation, pre)] if needs[-2] else []
            of_last = of_layer(self.firsts, made.pop() if needs[-2] else None, dy)
            dpre = made[0]
        parts = (dpre if outer_dpre is None else dpre + outer_dpre).chunk(self.firsts, -1)
        found = [data_gradient(parts[0], weights[0])] if needs[0] else []
        if found and self.firsts == 2:
            dx = found[0]
            if not (ours and self._accumulates.run(parts[1], (weights[1],), not self.transposed, (dx,), (), (dx,))):
                found = [dx + data_gradient(parts[1], weights[1])]
        for index, part in enumerate(parts):
            found += of_layer(index, x, part)
        return found + of_last

    def rehearse(self, like: Tensor, shapes: Sequence[Any], biases: Biases, gradients: bool, remakes: bool) -> None:
        """Makes each kind of fused call, with stand-ins for weights of these shapes and biases of these dtypes."""
        memory = like.new_empty(max(each.numel() for each in shapes))
        weights = [memory[: each.numel()].view(each) for each in shapes]
        firsts = weights[: self.firsts]
        outputs, inputs = reversed(shapes[0]) if self.transposed else shapes[0]
        vectors = [None if each is None else each.new_empty(outputs) for each in biases[: self.firsts]]
        x = like.new_empty(2, inputs)
        self.expand(x, firsts, vectors, False)
        if not gradients:
            return
        _, pre = self.expand(x, firsts, vectors, True)
        if len(weights) > self.firsts:
            dy = like.new_empty(len(x), shapes[-1][self.transposed])
            self._shrink(dy, pre, weights[-1], remakes)
        if self.firsts == 2:
            self._accumulates.run(self._split(pre)[1], (weights[1],), not self.transposed, (x,), (), (x,))


passes_of = functools.cache(Passes)
