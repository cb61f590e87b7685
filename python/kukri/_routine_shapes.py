"""How the arguments of a BLAS routine or a solver fit each other. Each function raises TypeError or ValueError."""

from collections.abc import Sequence
from typing import Any

from kukri._adapter import Adapter
from kukri._fronts import Front
from kukri._options import RoutineOptions


def check_kind(adapter: Adapter, name: str, array: Any, first: str = "a") -> None:
    if not isinstance(array, adapter.array_type):
        raise TypeError(f"{name} has the type {type(array).__name__}: it must be a {adapter.name}, like {first}")


def check_like(adapter: Adapter, name: str, array: Any, a: Any, first: str = "a") -> None:
    check_kind(adapter, name, array, first)
    if array.dtype != a.dtype:
        found, wanted = adapter.dtype_name(array.dtype), adapter.dtype_name(a.dtype)
        raise TypeError(f"{name} has the dtype {found} and {first} {wanted}: they must have the same")


def check_out(adapter: Adapter, out: Any, shape: Sequence[int], first: str = "a") -> None:
    if out is not None:
        check_kind(adapter, "out", out, first)
        if tuple(out.shape) != tuple(shape):
            raise ValueError(f"out has the shape {tuple(out.shape)}: it must be {tuple(shape)}")


def check_matrix(name: str, array: Any, square: bool) -> None:
    if array.ndim < 2 or (square and array.shape[-1] != array.shape[-2]):
        kind = "a square matrix" if square else "a matrix"
        raise ValueError(f"{name} has the shape {tuple(array.shape)}: it must be {kind}, or a batch of them")


def broadcast(x: Sequence[int], y: Sequence[int]) -> tuple[int, ...] | None:
    """None if they do not."""
    rank = max(len(x), len(y))
    shape = []
    for of_x, of_y in zip((1,) * (rank - len(x)) + tuple(x), (1,) * (rank - len(y)) + tuple(y), strict=True):
        if of_x != 1 and of_y != 1 and of_x != of_y:
            return None
        shape.append(of_y if of_x == 1 else of_x)
    return tuple(shape)


def misfit(a: Any, b: Any, rule: str, names: tuple[str, str] = ("a", "b")) -> ValueError:
    return ValueError(f"{names[0]} has the shape {tuple(a.shape)} and {names[1]} {tuple(b.shape)}: {rule}")


def batch_of(a: Any, b: Any, b_axes: int, names: tuple[str, str] = ("a", "b")) -> tuple[int, ...]:
    """`b_axes` of b's are not batch dimensions."""
    batch = broadcast(a.shape[:-2], b.shape[:-b_axes])
    if batch is None:
        raise misfit(a, b, "their batch dimensions must be equal, or 1", names)
    return batch


def shape_beside(adapter: Adapter, a: Any, b: Any, left: bool, vectors: bool, name: str = "a") -> tuple[int, ...]:
    """The shape of A B, or on the right of B A, for a square A."""
    check_matrix(name, a, square=True)
    check_like(adapter, "b", b, a, name)
    axes = 1 if vectors else 2
    if b.ndim < axes or b.shape[-axes if left else -1] != a.shape[-1]:
        parts = "elements" if vectors else "rows" if left else "columns"
        raise misfit(a, b, f"b needs {a.shape[-1]} {parts}", (name, "b"))
    return (*batch_of(a, b, axes, (name, "b")), *b.shape[-axes:])


def run_on_vectors(front: Front, call: RoutineOptions) -> list[Any]:
    """For a call whose b, start and result are vectors. On the left they are columns, and on the right rows."""

    def widened(array: Any) -> Any:
        return None if array is None else array[..., None] if call.left else array[..., None, :]

    shape = (*call.shape, 1) if call.left else (*call.shape[:-1], 1, call.shape[-1])
    d, *others = front.routine(
        call._replace(shape=shape, b=widened(call.b), start=widened(call.start), out=widened(call.out))
    )
    return [call.out if call.out is not None else d[..., 0] if call.left else d[..., 0, :], *others]


def is_vector(array: Any) -> bool:
    return getattr(array, "ndim", None) == 1


def run_beside(front: Front, routine: str, a: Any, b: Any, name: str = "a", **fields: Any) -> Any:
    """Runs a routine that turns B into A B or B A, or the same with the inverse of A."""
    vectors = fields.pop("vectors", False) or is_vector(b)
    shape = shape_beside(front.adapter, a, b, fields.get("left", True), vectors, name)
    check_out(front.adapter, fields["out"], shape, name)
    call = RoutineOptions(routine, shape, a, start=b, **fields)
    return (run_on_vectors(front, call) if vectors else front.routine(call))[0]
