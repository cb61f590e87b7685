"""Gives one layer kukri's forward(), and leaves its class as it is.

Quantisers, fusers and initialisers look for layers with `type(layer) is Linear`, and would skip a subclass. So the
methods of a converted layer are attributes of the object. They reach the layer by a weak reference, since a cycle
would keep a deleted model on the GPU until Python next collects garbage.
"""

import functools
import weakref
from types import FunctionType, MethodType
from typing import Any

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

    # TorchScript compiles the source of `__wrapped__`, and looks for its names among the wrapper's globals.
    # torch.compile allows each code object a few graphs, so each class gets a copy.
    wrapper = FunctionType(forward.__code__.replace(), getattr(theirs, "__globals__", {}), closure=forward.__closure__)
    wrapper.__wrapped__ = theirs  # type: ignore[attr-defined]
    return wrapper


def is_stand_in(method: Any) -> bool:
    return isinstance(getattr(method, "__self__", None), StandIn)


def _without_methods(state: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in state.items() if not (name in _METHODS and is_stand_in(value))}


class StandIn:
    """The `self` of the methods with which a layer of the class `stock` acts as kukri's class `kind`."""

    METHODS: tuple[str, ...] = tuple(_METHODS)

    def __init__(self, layer: Any, stock: Any, kind: type) -> None:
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
        for name in self.METHODS:
            vars(self.layer()).setdefault(name, getattr(self, _METHODS[name]))

    def take_over(self) -> None:
        """accelerate's hooks keep the method that they wrap, and put it back when they are removed."""
        layer = self.layer()
        for name, value in list(vars(layer).items()):
            if getattr(value, "__self__", None) is layer and getattr(value, "__func__", None) is self.stock.forward:
                vars(layer)[name] = self.forward
        self.install()

    @property
    def forward(self) -> Any:
        return MethodType(_forward_for(self.stock, self.kind), self)

    def extra_repr(self) -> str:
        layer = self.layer()
        return f"{type(layer).extra_repr(layer)}{describe_settings(layer)}"

    def prepare_scriptable(self) -> Any:
        return check_scriptable(self.layer())

    def state(self) -> dict[str, Any]:
        return _without_methods(self.layer().__getstate__())

    def reduce(self, _protocol: int) -> tuple[Any, ...]:
        """A copy or a pickle gets methods of its own, as these would run the original."""
        return blank_layer, (type(self.layer()), self.stock, self.kind), self.state()

    def replicate(self) -> Any:
        """So does a replica of DataParallel's."""
        layer = self.layer()
        replica = type(layer)._replicate_for_data_parallel(layer)
        replica.__dict__ = _without_methods(vars(replica))
        cls, (_, *arguments) = self.__reduce__()
        cls(replica, *arguments).install()
        return replica


def blank_layer(cls: Any, stock: type, kind: type) -> Any:
    """A converted layer that has yet to get its state."""
    layer = cls.__new__(cls)
    StandIn(layer, stock, kind).install()
    return layer
