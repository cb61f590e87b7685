"""Gives one layer kukri's forward(), and leaves its class as it is.

Quantisers, fusers and initialisers look for layers with `type(layer) is Linear`, and would skip a subclass. So the
methods of a converted layer are attributes of the object. They reach the layer by a weak reference, since a cycle
would keep a deleted model on the GPU until Python next collects garbage.
"""

import functools
import weakref
from types import MethodType
from typing import Any, Optional  # noqa: F401

import torch  # noqa: F401
from torch import Tensor  # noqa: F401
from torch.nn import functional as F  # noqa: F401

from kukri.nn._layer import check_scriptable, describe_settings

# The layer's attributes, each with the method of StandIn that it holds.
_METHODS = {
    "forward": "forward",
    "extra_repr": "extra_repr",
    "__prepare_scriptable__": "prepare_scriptable",
    "__reduce_ex__": "reduce",
    "_replicate_for_data_parallel": "replicate",
}


@functools.cache
def _forward_for(stock: Any, kind: Any) -> Any:
    theirs, ours = stock.forward, kind._forward

    def forward(self: "StandIn", *arguments: Any, **keywords: Any) -> Any:
        layer = self.layer()
        method = type(layer).forward  # A tool may have changed the class since.
        return (ours if method is theirs else method)(layer, *arguments, **keywords)

    # TorchScript compiles the source of this, and looks for its names among the imports above.
    forward.__wrapped__ = theirs  # type: ignore[attr-defined]
    return forward


def is_stand_in(method: Any) -> bool:
    return isinstance(getattr(method, "__self__", None), StandIn)


def _without_methods(state: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in state.items() if not (name in _METHODS and is_stand_in(value))}


class StandIn:
    """The `self` of the methods with which a layer of the class `stock` acts as kukri's class `kind`."""

    def __init__(self, layer: Any, stock: type, kind: type) -> None:
        self._layer, self.stock, self.kind = weakref.ref(layer), stock, kind

    def __reduce__(self) -> tuple[Any, ...]:
        return StandIn, (self.layer(), self.stock, self.kind)

    def layer(self) -> Any:
        layer = self._layer()
        if layer is None:
            raise ReferenceError("this method's layer has been deleted: keep the layer, and not just its method")
        return layer

    def install(self) -> None:
        """What the layer has under these names already stays."""
        for name, method in _METHODS.items():
            vars(self.layer()).setdefault(name, getattr(self, method))

    @property
    def forward(self) -> Any:
        return MethodType(_forward_for(self.stock, self.kind), self)

    def extra_repr(self) -> str:
        layer = self.layer()
        return f"{type(layer).extra_repr(layer)}{describe_settings(layer)}"

    def prepare_scriptable(self) -> Any:
        return check_scriptable(self.layer())

    def reduce(self, _protocol: int) -> tuple[Any, ...]:
        """A copy or a pickle gets methods of its own, as these would run the original."""
        layer = self.layer()
        return blank_layer, (type(layer), self.stock, self.kind), _without_methods(layer.__getstate__())

    def replicate(self) -> Any:
        """So does a replica of DataParallel's."""
        layer = self.layer()
        replica = type(layer)._replicate_for_data_parallel(layer)
        replica.__dict__ = _without_methods(vars(replica))
        StandIn(replica, self.stock, self.kind).install()
        return replica


def blank_layer(cls: Any, stock: type, kind: type) -> Any:
    """A converted layer that has yet to get its state."""
    layer = cls.__new__(cls)
    StandIn(layer, stock, kind).install()
    return layer
