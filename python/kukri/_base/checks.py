"""Checks of arguments that many operations share. Each check_*() raises TypeError or ValueError."""

from collections.abc import Sequence
from typing import Any

from kukri._base.adapter import Adapter


def are_sides(value: Any) -> bool:
    """Whether it is a tuple or a list, each of whose items is an integer or None."""
    return isinstance(value, (tuple, list)) and all(side is None or hasattr(side, "__index__") for side in value)


def check_kind(adapter: Adapter, name: str, array: Any, first: str = "a") -> None:
    if not isinstance(array, adapter.array_type):
        raise TypeError(f"{name} has the type {type(array).__name__}: it must be a {adapter.name}, like {first}")


def check_like(adapter: Adapter, name: str, array: Any, a: Any, first: str = "a") -> None:
    check_kind(adapter, name, array, first)
    if array.dtype != a.dtype:
        found, wanted = adapter.dtype_name(array.dtype), adapter.dtype_name(a.dtype)
        raise TypeError(f"{name} has the dtype {found} and {first} {wanted}: they must have the same")


def check_shape(name: str, array: Any, shape: Sequence[int]) -> None:
    if array is not None and tuple(array.shape) != tuple(shape):
        raise ValueError(f"{name} has the shape {tuple(array.shape)}: it must be {tuple(shape)}")


def check_out(adapter: Adapter, out: Any, shape: Sequence[int], first: str = "a") -> None:
    if out is not None:
        check_kind(adapter, "out", out, first)
        check_shape("out", out, shape)


def check_indices(adapter: Adapter, name: str, array: Any, first: str = "a") -> None:
    check_kind(adapter, name, array, first)
    if adapter.dtype_name(array.dtype) not in ("int32", "int64"):
        raise TypeError(f"{name} has the dtype {adapter.dtype_name(array.dtype)}: it must be int32 or int64")


def misfit(a: Any, b: Any, rule: str, names: tuple[str, str] = ("a", "b")) -> ValueError:
    return ValueError(f"{names[0]} has the shape {tuple(a.shape)} and {names[1]} {tuple(b.shape)}: {rule}")


def beta_for(c: Any, beta: Any) -> Any:
    """The coefficient of c, for which there is no default."""
    if beta is None and c is not None:
        raise ValueError("c is given, and beta is not: pass beta=1 to add c, or beta=0 to leave it unread")
    return 0.0 if beta is None else beta
