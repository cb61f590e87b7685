"""Many products in one launch, with sizes that only the device knows. And the plans for both kinds of product."""

from typing import Any

from kukri._base.adapter import Adapter
from kukri._base.checks import check_indices
from kukri._base.op import Array
from kukri._dispatch import backend_of
from kukri._packed import PackedWeights
from kukri._specs.matmul import MATMUL, MatmulCall

__all__ = ["grouped_matmul", "matmul_workspace", "prepare_matmul"]

_KEYWORDS = frozenset(MatmulCall._fields[2 : MatmulCall._fields.index("packing")])
_INDICES = ("offsets", "counts", "gather", "scatter")
_GROUPED = (*_INDICES, "out_rows", "zero_unused")


def _indices(adapter: Adapter, name: str, array: Any) -> Any:
    check_indices(adapter, name, array)
    if array.ndim != 1:
        raise ValueError(f"{name} has the shape {tuple(array.shape)}: it must be 1-D")
    return adapter.saturated_int32(array)


def _one_to_a_group(name: str, term: Any, groups: int) -> Any:
    """Gives a matrix with a vector for each group the three dimensions of a batched term."""
    if getattr(term, "ndim", 0) != 2:
        return term
    if term.shape[0] != 1 and term.shape[0] != groups:
        raise ValueError(f"{name} has the shape {tuple(term.shape)}: in 2-D it needs a row for each of {groups} groups")
    return term[:, :, None] if name == "scale_a" else term[:, None, :]


def _read_groups(adapter: Adapter, a: Any, b: Any, given: dict[str, Any]) -> None:
    if (given.get("offsets") is None) == (given.get("counts") is None):
        raise TypeError("give either offsets, which are the groups' ends, or counts, which are the rows in each slot")
    for name in _INDICES:
        if given.get(name) is not None:
            given[name] = _indices(adapter, name, given[name])
    groups = given["offsets" if given.get("counts") is None else "counts"].shape[0]
    groups_rows = a.ndim < getattr(b, "ndim", 0)
    for name in ("bias", "scale_b") if groups_rows else ("bias", "scale_b", "scale_a"):
        if name in given:
            given[name] = _one_to_a_group(name, given[name], groups)

    out = given.get("out")
    if given.get("scatter") is None:
        if given.get("out_rows") is not None:
            raise ValueError("out_rows is given, and there is no scatter")
    elif given.get("out_rows") is None and getattr(out, "ndim", 0) == 2:
        given["out_rows"] = given["out"].shape[0]


def _call(adapter: Adapter, a: Any, b: Any, given: dict[str, Any], min_rows: int | None = None) -> MatmulCall:
    """From the keywords of matmul() or grouped_matmul(), which it changes."""
    grouped = False
    for name in given:
        if name not in _KEYWORDS:
            raise TypeError(f"got an unexpected keyword argument {name!r}")
        grouped = grouped or name in _GROUPED
    if grouped:
        _read_groups(adapter, a, b, given)
    if type(b) is PackedWeights:
        return MatmulCall(a, b.data, **given, packing=b.packing, permutation=b.permutation, min_rows=min_rows)
    return MatmulCall(a, b, **given, min_rows=min_rows)


def grouped_matmul(
    a: Array,
    b: Array | PackedWeights,
    offsets: Array | None = None,
    *,
    counts: Array | None = None,
    gather: Array | None = None,
    scatter: Array | None = None,
    out_rows: int | None = None,
    zero_unused: bool = False,
    stream: Any = None,
    **keywords: Any,
) -> Array:
    """Multiplies each group of a by its own part of b, in one launch and without waiting for the device.

        a                    b                 groups                        result
        (rows, K)            (groups, K, N)    offsets: their end rows       (rows, N)
        (groups, rows, K)    (groups, K, N)    counts: the rows of each      (groups, rows, N)
        (M, K)               (K, N)            offsets: their ends along K   (groups, M, N)

    Rows outside every group are zero in a new result, and `out` keeps what it had there.

    Args:
        b: In the first two forms it may be the result of pack_weights().
        offsets, counts: int32 or int64, one for each group. Groups may be empty.
        gather: For the first form. Grouped row i is a[gather[i]], or zeros if there is no such row.
        scatter: For the first form. Grouped row i goes to row scatter[i] of the result, if there is one. No two may
            go to the same row. c, bias, pre_activation and operands have grouped rows, and scale_a has a's.
        out_rows: The rows of a scattered result. By default they are those of `out`, or as many as scatter has.
        zero_unused: Sets those rows of `out` to zero too.
        keywords: Those of matmul(). A 3-D term has a matrix for each group. A 2-D bias or scale_b is (groups, N), and
            in the last two forms a 2-D scale_a is (groups, rows).

    Raises:
        TypeError, ValueError: An argument is wrong.
    """
    keywords.update(
        offsets=offsets, counts=counts, gather=gather, scatter=scatter, out_rows=out_rows, zero_unused=zero_unused
    )
    backend = backend_of(a)
    if stream is not None:
        with backend.adapter.on_stream(stream):
            return grouped_matmul(a, b, **keywords)
    d: Array = backend.run(MATMUL, _call(backend.adapter, a, b, keywords))[0]
    return d


def _plan(prepares: bool, a: Any, b: Any, offsets: Any, keywords: dict[str, Any], min_rows: int | None = None) -> int:
    backend = backend_of(a)
    if offsets is not None:
        keywords["offsets"] = offsets
    with backend.adapter.on_stream(keywords.pop("stream", None)):
        return backend.plan(MATMUL, _call(backend.adapter, a, b, keywords, min_rows), prepares)


def matmul_workspace(a: Array, b: Array | PackedWeights, offsets: Array | None = None, **keywords: Any) -> int:
    """The bytes of workspace that matmul() or grouped_matmul() needs for these arguments. It compiles nothing."""
    return _plan(False, a, b, offsets, keywords)


def prepare_matmul(
    a: Array, b: Array | PackedWeights, offsets: Array | None = None, *, min_rows: int | None = None, **keywords: Any
) -> int:
    """Compiles and loads the kernels that matmul() or grouped_matmul() needs, and gives the bytes of workspace.

    With `min_rows` it covers every number of rows from there up to a's. Threads that call it compile in parallel.
    """
    return _plan(True, a, b, offsets, keywords, min_rows)
