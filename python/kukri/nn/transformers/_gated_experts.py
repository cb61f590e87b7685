"""The two passes of gated experts without biases, with the gate and the tokens' shares inside the products.

A row is one of a token's choices. Under expert parallelism the others' experts have larger numbers, so their rows are
in no group: the products neither read nor write those.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from kukri._backends.torch.adapter import TORCH
from kukri._backends.torch.epilogue import UNGATED, activate, through_activation
from kukri._ops.grouped import grouped_matmul
from kukri._specs.matmul import MATMUL, MatmulCall
from kukri.nn._fused import fused_product


def route(chosen: Tensor, experts: int) -> tuple[Tensor, Tensor]:
    """The choices in the order of their experts, and where each expert's end."""
    dtype = torch.int16 if experts < 2**15 else chosen.dtype  # A sort takes a pass for each byte.
    numbers, order = chosen.flatten().to(dtype).sort(stable=True)
    ends = torch.arange(experts, dtype=dtype, device=chosen.device)
    return order.int(), torch.searchsorted(numbers, ends, right=True, out_int32=True)


def _summed(rows: Tensor, tokens: int) -> Tensor:
    return rows.view(tokens, -1, rows.shape[1]).sum(1, dtype=rows.dtype)  # Autocast would widen it.


class Kept(NamedTuple):
    """For the gradients. Rows are in the order of the experts."""

    order: Tensor
    offsets: Tensor
    tokens: Tensor
    factors: Tensor  # Each row's share.
    x: Tensor
    pre: Tensor  # The gate's columns, and then the others.
    hidden: Tensor  # Times its factor.


class Passes:
    """`up` and `down` are (experts, outputs, inputs), or if `transposed` (experts, inputs, outputs)."""

    def __init__(self, gate: str, transposed: bool, batch_invariant: bool) -> None:
        self.gate, self.transposed, self.batch_invariant = gate, transposed, batch_invariant
        f = UNGATED[gate]
        self._expands = fused_product(("share",), (f"{f}(x) * y * share", "x", "y"), batch_invariant, True)
        texts = f"{f}_backward(x * share * u, g)", f"x * share * {f}(g)", f"x * {f}(g) * u"
        self._shrinks = fused_product(("g", "u", "share"), texts, batch_invariant, True)

    def _product(self, rows: Tensor, weight: Tensor, forward: bool, offsets: Tensor, **others: Any) -> Tensor:
        b = weight if self.transposed == forward else weight.mT
        call = MatmulCall(rows, b, batch_invariant=self.batch_invariant, offsets=offsets, **others)
        return TORCH.run(MATMUL.native, call)[0]

    def _weight_gradient(self, x: Tensor, dy: Tensor, offsets: Tensor) -> Tensor:
        a, b = (x, dy) if self.transposed else (dy, x)
        return grouped_matmul(a.t(), b, offsets)

    def _rows(self, chosen: Tensor, shares: Tensor, experts: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        order, offsets = route(chosen, experts)
        return order, offsets, order // chosen.shape[1], shares.reshape(-1, 1).index_select(0, order).float()

    def infer(self, x: Tensor, chosen: Tensor, shares: Tensor, up: Tensor, down: Tensor) -> Tensor:
        order, offsets, tokens, factors = self._rows(chosen, shares, len(up))
        hidden = self._product(x, up, True, offsets, gather=tokens, activation=self.gate)
        return _summed(self._product(hidden, down, True, offsets, scatter=order, scale_a=factors), len(x))

    def forward(self, x: Tensor, chosen: Tensor, shares: Tensor, up: Tensor, down: Tensor) -> tuple[Tensor, Kept]:
        order, offsets, tokens, factors = self._rows(chosen, shares, len(up))
        rows, halves = x.index_select(0, tokens), up.chunk(2, 1 + self.transposed)
        width = halves[0].shape[1 + self.transposed]
        pre, hidden = x.new_empty(len(rows), 2 * width), x.new_empty(len(rows), width)
        if not self._expands.run(rows, halves, self.transposed, (factors,), (), (hidden, *pre.chunk(2, 1)), offsets):
            pre = self._product(rows, up, True, offsets)
            hidden = (activate(self.gate, pre) * factors).to(x.dtype)
        y = _summed(self._product(hidden, down, True, offsets, scatter=order), len(x))
        return y, Kept(order, offsets, tokens, factors, rows, pre, hidden)

    def _shrink(self, dy: Tensor, down: Tensor, kept: Kept) -> tuple[Tensor, Tensor]:
        """The gradient of `pre`, and the terms of each factor's."""
        dpre, terms = torch.empty_like(kept.pre), torch.empty_like(kept.hidden)
        operands, results = (*kept.pre.chunk(2, 1), kept.factors), (*dpre.chunk(2, 1), terms)
        if self._shrinks.run(dy, (down,), not self.transposed, operands, (), results, kept.offsets):
            return dpre, terms
        dhidden = self._product(dy, down, False, kept.offsets)
        dpre = through_activation(self.gate, kept.pre, (dhidden * kept.factors).to(dy.dtype))
        return dpre, dhidden * activate(self.gate, kept.pre)

    def gradients(self, dy: Tensor, up: Tensor, down: Tensor, kept: Kept, needs: Sequence[bool]) -> list[Tensor]:
        """Those that it `needs` of x, the shares in float32, `up` and `down`."""
        rows, found = dy.index_select(0, kept.tokens), []
        if any(needs[:3]):
            dpre, terms = self._shrink(rows, down, kept)
            if needs[0]:
                found.append(_summed(self._product(dpre, up, False, kept.offsets, scatter=kept.order), len(dy)))
            if needs[1]:
                sums = terms.sum(1, dtype=torch.float32)
                sums.masked_fill_(torch.arange(len(sums), device=sums.device) >= kept.offsets[-1:], 0)
                found.append(torch.empty_like(sums).index_put_((kept.order,), sums).view(len(dy), -1))
            del terms
            if needs[2]:
                found.append(self._weight_gradient(kept.x, dpre, kept.offsets))
            del dpre
        return [*found, self._weight_gradient(kept.hidden, rows, kept.offsets)] if needs[3] else found


passes_of = functools.cache(Passes)
