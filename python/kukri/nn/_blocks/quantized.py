"""A feed-forward block of quantised layers, without gradients. The activation is inside the first products."""

from typing import Any

from torch import Tensor

from kukri._backends.torch.epilogue import UNGATED, activate
from kukri.nn._quantized.packing import PANEL


def expand(firsts: list[Any], x: Tensor, activation: str, multiply: Any = None, **keywords: Any) -> Any:
    """The activation's result. A gate's two layers share their quantised input."""
    operand, layer = firsts[0].operand(x), firsts[-1]
    if len(firsts) == 2:
        gate = firsts[0].product(operand, multiply, activation=UNGATED[activation])
        if multiply is not None:
            gate = x.new_empty(len(x), layer.out_features, dtype=operand.dtype)
        return layer.product(operand, multiply, epilogue="x * gate", operands={"gate": gate})
    if activation not in UNGATED or layer.out_features % (4 * PANEL) == 0:
        return layer.product(operand, multiply, activation=activation, **keywords)
    pre = layer.product(operand, multiply, **keywords)  # The gate's half ends inside a block of the weights.
    return pre if multiply is not None else activate(activation, pre)
