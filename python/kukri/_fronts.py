"""Finds the code that serves a kind of array. No framework is imported before its first array arrives."""

import sys
from typing import TYPE_CHECKING, Any, NamedTuple

from kukri import _core
from kukri._adapter import Adapter
from kukri._options import ConvOptions, Matmul, RoutineOptions
from kukri._versions import require_supported

if TYPE_CHECKING:
    from collections.abc import Callable


class Front(NamedTuple):
    """A framework's way into each operation."""

    adapter: Adapter
    matmul: Matmul
    plan_matmul: "Callable[[Any, Any, tuple[Any, ...], bool, int | None], tuple[tuple[int, ...], str, int]]"
    convolve: "Callable[[Any, Any, ConvOptions], Any]"
    plan_convolve: "Callable[[Any, Any, ConvOptions, bool], tuple[tuple[int, ...], str, int]]"
    routine: "Callable[[RoutineOptions], list[Any]]"


def plain_front(adapter: Adapter) -> Front:
    """For a library that neither traces nor differentiates, so that calls go straight to the extension."""
    core = _core.Framework(adapter)
    return Front(adapter, core.matmul, core.plan_matmul, core.convolve, core.plan_convolve, core.routine)


_FRONTS: dict[type, Front] = {}


def _is_from(module: str, kind: str, array: object) -> bool:
    return module in sys.modules and isinstance(array, getattr(sys.modules[module], kind))


def _find(array: object, name: str) -> Front:
    if _is_from("torch", "Tensor", array):
        from kukri._torch import FRONT
    elif _is_from("numpy", "ndarray", array):
        from kukri._numpy import FRONT
    elif _is_from("cupy", "ndarray", array):
        from kukri._cupy import FRONT
    elif _is_from("jax", "Array", array):
        require_supported("JAX", sys.modules["jax"].__version__)
        from kukri._jax import FRONT
    else:
        raise TypeError(
            f"{name} has the type {type(array).__name__}: it must be a torch.Tensor, cupy.ndarray, jax.Array or "
            "numpy.ndarray"
        )
    return FRONT


def front_of(array: object, name: str = "a") -> Front:
    # torch.compile must see neither sys.modules, which grows while it traces, nor the table, which grows later.
    if hasattr(array, "__torch_function__"):
        from kukri._supported_torch import is_dynamo_compiling

        if is_dynamo_compiling():
            from kukri._torch import FRONT

            return FRONT
    front = _FRONTS.get(type(array))
    if front is None:
        front = _FRONTS[type(array)] = _find(array, name)
    return front
