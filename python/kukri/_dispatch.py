"""Finds the backend for a kind of array. No framework is imported before its first array arrives."""

import sys
from typing import Any

from kukri._base.op import Backend, Op
from kukri._versions import require_supported

_BACKENDS: dict[type, Backend] = {}


def _is_from(module: str, kind: str, array: object) -> bool:
    return module in sys.modules and isinstance(array, getattr(sys.modules[module], kind))


def _find(array: object, name: str) -> Backend:
    if _is_from("torch", "Tensor", array):
        return _torch_backend()
    if _is_from("numpy", "ndarray", array):
        from kukri._backends.numpy import BACKEND
    elif _is_from("cupy", "ndarray", array):
        from kukri._backends.cupy import BACKEND
    elif _is_from("jax", "Array", array):
        require_supported("JAX", sys.modules["jax"].__version__)
        from kukri._backends.jax.backend import BACKEND
    else:
        raise TypeError(
            f"{name} has the type {type(array).__name__}: it must be a torch.Tensor, cupy.ndarray, jax.Array or "
            "numpy.ndarray"
        )
    return BACKEND


def _torch_backend() -> Backend:
    from kukri._backends.torch.backend import BACKEND

    return BACKEND


def backend_of(array: object, name: str = "a") -> Backend:
    # torch.compile must see neither sys.modules, which grows while it traces, nor the table, which grows later.
    if hasattr(array, "__torch_function__"):
        from kukri._backends.supported_torch import is_dynamo_compiling

        if is_dynamo_compiling():
            return _torch_backend()
    backend = _BACKENDS.get(type(array))
    if backend is None:
        backend = _BACKENDS[type(array)] = _find(array, name)
    return backend


def run(op: Op, call: tuple[Any, ...], stream: Any = None, name: str = "a") -> list[Any]:
    """Runs a call in the framework of its first field, which the caller knows by this name."""
    backend = backend_of(call[0], name)
    if stream is None:
        return backend.run(op, call)
    with backend.adapter.on_stream(stream):
        return backend.run(op, call)


def plan(op: Op, call: Any, prepares: bool, stream: Any = None, name: str = "a") -> int:
    """The bytes of workspace for the same call. With `prepares` it also compiles and loads the kernels."""
    backend = backend_of(call[0], name)
    with backend.adapter.on_stream(stream):
        return backend.plan(op, call, prepares)
