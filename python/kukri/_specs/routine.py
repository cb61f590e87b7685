"""One call of a BLAS routine or a solver, and how its arguments must fit each other."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from kukri._base.adapter import Adapter
from kukri._base.checks import check_like, check_out, misfit
from kukri._base.op import Array, Backend, DType, Extents, Meta, Op, OptionalInput, Out, Scalar


class RoutineCall(NamedTuple):
    routine: str  # As kukri::Routine spells it.
    shape: Extents  # Of the matrices that it writes.
    a: OptionalInput = None  # These two are only read.
    b: OptionalInput = None
    start: OptionalInput = None  # The result starts as a copy of this.
    pivots: OptionalInput = None
    original: OptionalInput = None  # The matrix whose LU factors are `a`. Only autograd needs it.
    alpha: Scalar = 1.0
    beta: Scalar = 0.0
    upper: bool = False
    left: bool = True
    unit: bool = False
    adjoint: bool = False
    checks: bool = False  # Whether to wait for info, and raise a failure.
    precision: str | None = None
    out_dtype: DType = None
    out: Out = None
    out_record: Out = None  # The record is lu_factor's pivots, or refined_solve's fell_back and iterations.
    out_info: Out = None


def _results(xp: Any, call: RoutineCall) -> list[Meta]:
    *batch, rows, cols = call.shape
    integers = {
        "cholesky": [batch],
        "lu_factor": [[*batch, getattr(xp, "sym_min", min)(rows, cols)], batch],
        "refined_solve": [[2], batch],
    }.get(call.routine, [])
    dtype = call.out_dtype or (call.start if call.a is None else call.a).dtype
    return [Meta(call.shape, dtype), *(Meta(shape, xp.int32) for shape in integers)]


ROUTINE = Op("routine", RoutineCall, _results, contiguous=("pivots",))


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


def run_routine(backend: Backend, call: RoutineCall, vectors: bool) -> list[Any]:
    """With `vectors`, b, start and the result are vectors: on the left they are columns, and on the right rows."""
    if not vectors:
        return backend.run(ROUTINE, call)

    def widened(array: Any) -> Any:
        return None if array is None else array[..., None] if call.left else array[..., None, :]

    shape = (*call.shape, 1) if call.left else (*call.shape[:-1], 1, call.shape[-1])
    d, *others = backend.run(
        ROUTINE, call._replace(shape=shape, b=widened(call.b), start=widened(call.start), out=widened(call.out))
    )
    return [call.out if call.out is not None else d[..., 0] if call.left else d[..., 0, :], *others]


def is_vector(array: Any) -> bool:
    return getattr(array, "ndim", None) == 1


def run_beside(backend: Backend, routine: str, a: Array, b: Any, name: str = "a", **fields: Any) -> Array:
    """Runs a routine that turns B into A B or B A, or the same with the inverse of A."""
    vectors = fields.pop("vectors", False) or is_vector(b)
    shape = shape_beside(backend.adapter, a, b, fields.get("left", True), vectors, name)
    check_out(backend.adapter, fields["out"], shape, name)
    call = RoutineCall(routine, shape, a, start=b, **fields)
    d: Array = run_routine(backend, call, vectors)[0]
    return d
