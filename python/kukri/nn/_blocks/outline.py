"""All that a module's result depends on besides tensors, for a module whose code is a plain formula.

Such code has no branch and no effect, and names only a few elementwise operators. So trying it on random numbers tells
which function it is, and that holds for as long as the module fits its outline.
"""

import dis
import functools
import math
from collections.abc import Callable, Iterator
from types import FunctionType, MethodType, SimpleNamespace
from typing import Any, NamedTuple

import torch
from torch.nn import functional

from kukri.nn._layer import SETTINGS
from kukri.nn._linear import Product
from kukri.nn._quantized.layer import QuantizedLinear
from kukri.nn._stand_in import StandIn

LINEAR = Product, QuantizedLinear

_GLOBALS = (torch, torch.nn, functional, math)
_FUNCTIONS = (functional.gelu, functional.relu, functional.silu, torch.relu)
_WORDS = {
    *("add", "chunk", "contiguous", "dtype", "erf", "float", "float32", "functional", "gelu", "mean", "mul", "nn"),
    *("pi", "pow", "relu", "rsqrt", "shape", "sigmoid", "silu", "split", "sqrt", "square", "tanh", "to", "type_as"),
}
_EFFECTS = ("STORE_", "DELETE_", "IMPORT_", "MAKE_", "RAISE_", "LOAD_DEREF")
_SCALARS = (bool, int, float, str)
_OTHER = "something else"

has_global_hooks = torch.nn.modules.module._has_any_global_hook


class UnrecognisedError(Exception):
    """Its text is for report()."""


class Outline(NamedTuple):
    kind: Any
    method: Any  # The class's forward().
    values: tuple[tuple[str, Any], ...]  # Of the attributes that it reads, as _comparable() has them.
    parameters: tuple[str, ...]
    children: tuple[tuple[str, "Outline"], ...]
    is_sequence: bool = False


def _comparable(value: Any) -> Any:
    if value is None or isinstance(value, _SCALARS):
        return value
    if isinstance(value, functools.partial):
        keywords = [(name, _comparable(each)) for name, each in value.keywords.items()]
        return (_comparable(value.func), len(value.args), *keywords)
    if isinstance(value, MethodType):
        return value.__func__
    return value if callable(value) and not isinstance(value, torch.nn.Module) else _OTHER


def _is_among(value: Any, allowed: tuple[Any, ...]) -> bool:
    return any(value is each for each in allowed)


def _attributes_read(function: Any) -> Iterator[str]:
    """Those of its `self`."""
    if not isinstance(function, FunctionType):
        raise UnrecognisedError("its forward() is no plain function")
    own, previous = function.__code__.co_varnames[:1], None
    for step in dis.get_instructions(function):
        name = step.argval
        if step.opcode in dis.hasjrel or (step.opname.startswith(_EFFECTS) and "FAST" not in step.opname):
            raise UnrecognisedError("its code has a branch, a loop or a side effect")
        if step.opname == "LOAD_GLOBAL" and not _is_among(function.__globals__.get(name), _GLOBALS + _FUNCTIONS):
            raise UnrecognisedError(f"its code uses {name}")
        if step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            if previous == own:
                yield name
            elif name not in _WORDS:
                raise UnrecognisedError(f"its code uses {name}")
        # Newer versions of Python load two variables in one step.
        previous = (name[-1:] if isinstance(name, tuple) else (name,)) if "LOAD_FAST" in step.opname else None


def _is_constant(value: Any) -> bool:
    if isinstance(value, functools.partial):
        return not value.args and all(map(_is_constant, (value.func, *value.keywords.values())))
    return value is None or isinstance(value, _SCALARS) or _is_among(value, _FUNCTIONS)


def _outline(module: Any, **parts: Any) -> Outline:
    return Outline(type(module), type(module).forward, (), (), ())._replace(**parts)


def has_hooks(module: Any) -> bool:
    return bool(
        module._forward_hooks or module._forward_pre_hooks or module._backward_hooks or module._backward_pre_hooks
    )


def has_other_forward(module: Any) -> bool:
    """torch.compile guards these questions, and not one about the module's __dict__."""
    method = module.forward
    if not isinstance(method, MethodType):
        return True
    return method.__func__ is not type(module).forward and not isinstance(method.__self__, StandIn)


def _child_outline(name: str, child: Any) -> Outline:
    if type(child).__call__ is not torch.nn.Module.__call__ or has_other_forward(child):
        raise UnrecognisedError(f"something has replaced the forward() of {name}")
    if isinstance(child, LINEAR) and not child._modules and child.activation is None:
        if "forward" not in vars(child) and type(child).forward is not type(child)._forward:
            raise UnrecognisedError(f"{name} is a subclass, which may compute something else")
        names = SETTINGS if isinstance(child, Product) else (*SETTINGS, "activations", "in_features", "out_features")
        return _outline(child, values=tuple((each, getattr(child, each)) for each in names))
    if type(child) is torch.nn.Dropout:
        return _outline(child)
    if next(child.parameters(), None) is not None:
        raise UnrecognisedError(f"{name} is a {type(child).__module__}.{type(child).__name__}")
    return outline_of(child)


def outline_of(module: Any) -> Outline:
    if any(getattr(type(module), name) is not getattr(object, name) for name in ("__reduce__", "__reduce_ex__")):
        raise UnrecognisedError("it is pickled in a way of its own")
    is_sequence = type(module).forward is torch.nn.Sequential.forward
    if is_sequence and type(module).__iter__ is not torch.nn.Sequential.__iter__:
        raise UnrecognisedError("it has an order of its own")
    names = list(module._modules if is_sequence else dict.fromkeys(_attributes_read(type(module).forward)))
    values, parameters, children = [], [], []
    for name in names:  # A method adds to them.
        value = getattr(module, name, None)
        if name in module._modules and value is not None:
            children.append((name, _child_outline(name, value)))
        elif isinstance(value, torch.nn.Parameter):
            parameters.append(name)
        elif isinstance(value, MethodType) and value.__self__ is module:
            names += [each for each in dict.fromkeys(_attributes_read(value.__func__)) if each not in names]
            values.append((name, _comparable(value)))
        elif _is_constant(value) and not isinstance(getattr(type(module), name, None), property):
            values.append((name, _comparable(value)))
        else:
            raise UnrecognisedError(f"its code uses {name}")
    return _outline(
        module, values=tuple(values), parameters=tuple(parameters), children=tuple(children), is_sequence=is_sequence
    )


def misfit(module: Any, outline: Outline) -> str | None:
    """Why the module may not compute what it did when the outline was made, or must call its children."""
    if (
        functional.gelu is not _FUNCTIONS[0]
        or functional.relu is not _FUNCTIONS[1]
        or functional.silu is not _FUNCTIONS[2]
    ):
        return "something has replaced an activation of torch.nn.functional"
    return _misfit(module, outline)


def _misfit(module: Any, outline: Outline) -> str | None:
    if type(module).forward is not outline.method:
        return f"something has replaced {type(module).__name__}.forward()"
    for name, value in outline.values:
        if _comparable(getattr(module, name, _OTHER)) != value:
            return f"{name} has changed since optimize()"
    children = module._modules
    if outline.is_sequence and list(children) != [name for name, _ in outline.children]:
        return "its modules have changed since optimize()"
    for name, inner in outline.children:
        child = children.get(name)
        if type(child) is not inner.kind:
            return f"{name} has another class, as under an adapter, a parametrization or fully_shard"
        if has_hooks(child):
            return f"{name} has hooks"
        if has_other_forward(child):
            return f"something has replaced the forward() of {name}"
        if (reason := _misfit(child, inner)) is not None:
            return reason
    return None


def as_function(module: Any, outline: Outline, given: dict[str, Any]) -> Callable[..., Any]:
    """The module's own code, with what is `given` in place of those attributes. It touches no module and no hook."""
    own = SimpleNamespace(**given)
    for name, _ in outline.values:
        value = getattr(module, name)
        setattr(own, name, MethodType(value.__func__, own) if isinstance(value, MethodType) else value)
    for name, inner in outline.children:
        if name not in given:
            setattr(own, name, as_function(module._modules[name], inner, {}))
    if outline.is_sequence:
        return MethodType(outline.method, [getattr(own, name) for name, _ in outline.children])
    return MethodType(outline.method, own)


def random_values(generator: torch.Generator, *shape: int) -> torch.Tensor:
    """Of either sign, with magnitudes from 0.001 to 1000."""
    exponents, signs = torch.rand(2, *shape, generator=generator, dtype=torch.float64, device="cpu")
    return 10 ** (6 * exponents - 3) * (signs - 0.5).sign()
