"""A product with several results."""

import operator
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from kukri import _core, _dispatch
from kukri._base.adapter import Adapter
from kukri._base.checks import are_sides, check_kind, check_like, check_shape, misfit
from kukri._base.op import Extents, Input, Meta, Op, OptionalInput, Out, Precision

__all__ = ["Result", "fused_matmul"]

_MOST_OPERANDS, _MOST_RESULTS = 6, 5
_ALL = 2**31 - 1  # As the side of a block.
_REDUCTIONS = (None, "sum", "max")
_BETWEEN_TEXTS = "\x1e"


class Result(NamedTuple):
    """One of the results of fused_matmul()."""

    text: str  # A C++ expression, which is worked out at each element.
    dtype: Any = None
    reduce: Literal["sum", "max"] | None = None
    block: tuple[int | None, int | None] | None = None  # The rows and columns that one value covers. None is all.
    out: Any = None


class FusedCall(NamedTuple):
    a: Input
    b: Input
    b_right: OptionalInput
    operand0: OptionalInput
    operand1: OptionalInput
    operand2: OptionalInput
    operand3: OptionalInput
    operand4: OptionalInput
    operand5: OptionalInput
    operand_names: str  # With spaces between them, as are the dtypes, of which any may be "default".
    texts: str
    dtypes: str
    blocks: Extents  # For each result: its place in _REDUCTIONS, and its block's sides or zeros.
    precision: str | None
    batch_invariant: bool
    max_sms: int | None
    out: Out = None
    out1: Out = None
    out2: Out = None
    out3: Out = None
    out4: Out = None


def _batch_of(a: Any, b: Any) -> tuple[int, ...]:
    return tuple(b.shape[:1] if b.ndim == 3 and (a.ndim == 2 or a.shape[0] == 1) else a.shape[:-2])


def _default_dtype(name: str, reduces: bool) -> str:
    if reduces:
        return "float64" if name in ("float64", "complex128") else "float32"
    return str(_core.default_result_dtype(name, True))


def _results(xp: Any, call: FusedCall) -> list[Meta]:
    metas = []
    for index, dtype in enumerate(call.dtypes.split()):
        reduces, *sides = call.blocks[3 * index : 3 * index + 3]
        extents = zip((call.a.shape[-2], call.b.shape[-1]), sides, strict=True)
        shape = [
            1 if side == _ALL else extent if side <= 1 else (extent + side - 1) // side for extent, side in extents
        ]
        name = _default_dtype(str(call.a.dtype).rpartition(".")[2], reduces != 0) if dtype == "default" else dtype
        metas.append(Meta((*_batch_of(call.a, call.b), *shape), getattr(xp, name)))
    return metas


FUSED = Op("fused_matmul", FusedCall, _results, autocast=("a", "b", "b_right"))


def _check_factors(adapter: Adapter, a: Any, b: Any, b_right: Any) -> None:
    check_kind(adapter, "b", b)
    batches = [each.shape[0] for each in (a, b) if each.ndim == 3 and each.shape[0] != 1]
    if a.ndim not in (2, 3) or b.ndim not in (2, 3) or a.shape[-1] != b.shape[-2] or batches[:1] != batches[-1:]:
        raise misfit(a, b, "they must be (M, K) and (K, N), and either may have one batch dimension in front")
    if b_right is not None:
        check_like(adapter, "b[1]", b_right, b, "b[0]")
        check_shape("b[1]", b_right, b.shape)


def _check_operands(adapter: Adapter, operands: dict[str, Any], shape: tuple[int, ...]) -> None:
    if len(operands) > _MOST_OPERANDS:
        raise ValueError(f"operands has {len(operands)} arrays: it may have {_MOST_OPERANDS}")
    for name, array in operands.items():
        if not isinstance(name, str) or not name.isidentifier():
            raise ValueError(f"operands has the key {name!r}: each must be a C++ name")
        check_kind(adapter, name, array)
        if array.ndim > len(shape) or any(array.shape[~i] not in (1, shape[~i]) for i in range(array.ndim)):
            raise ValueError(f"{name} has the shape {tuple(array.shape)}: it must broadcast to {shape}")


def _dtype_of(adapter: Adapter, name: str, result: Result) -> str:
    dtype = "default" if result.dtype is None else adapter.dtype_name(result.dtype)
    if result.out is None:
        return dtype
    check_kind(adapter, f"{name}.out", result.out)
    if dtype not in ("default", adapter.dtype_name(result.out.dtype)):
        raise TypeError(f"{name}.out has the dtype {adapter.dtype_name(result.out.dtype)}, and its dtype is {dtype}")
    return adapter.dtype_name(result.out.dtype)


def _block_of(name: str, result: Result) -> list[int]:
    if result.reduce not in _REDUCTIONS:
        raise ValueError(f"{name}.reduce is {result.reduce!r}: it must be 'sum', 'max' or None")
    if result.reduce is None:
        if result.block is not None:
            raise ValueError(f"{name} has a block, and no reduce")
        return [0, 0, 0]
    block = (1, None) if result.block is None else result.block
    sides = [_ALL if side is None else min(operator.index(side), _ALL) for side in block] if are_sides(block) else []
    if len(sides) != 2 or min(sides) < 1:
        raise ValueError(f"{name}.block is {block!r}: it must be (rows, columns), each positive or None for all")
    return [_REDUCTIONS.index(result.reduce), *sides]


def fused_matmul(
    a: Any,
    b: Any,
    results: Sequence[str | Result],
    *,
    operands: dict[str, Any] | None = None,
    precision: Precision | None = None,
    batch_invariant: bool = False,
    max_sms: int | None = None,
    stream: Any = None,
) -> list[Any]:
    """Multiplies a by b, and gives up to five results that are expressions of the product, from the same kernel.

    An expression sees `x`, the sum at an element, and `row`, `col`, `batch` and the operands. It has no derivative.

    Args:
        a, b: Matrices, either of which may have one batch dimension. For a pair (b0, b1) with the same shape and
            strides, `x` is from a @ b0 and `y` from a @ b1.
        results: Each is a Result, or just its text. The first is no reduction.
        operands: Up to six named arrays that broadcast to the product.
        precision, batch_invariant, max_sms, stream: As for matmul().
    """
    adapter = _dispatch.backend_of(a).adapter
    b, b_right = b if isinstance(b, (tuple, list)) and len(b) == 2 else (b, None)
    operands = operands or {}
    _check_factors(adapter, a, b, b_right)
    _check_operands(adapter, operands, (*_batch_of(a, b), a.shape[-2], b.shape[-1]))
    if isinstance(results, (str, Result)) or not 1 <= len(results) <= _MOST_RESULTS:
        raise ValueError(f"results is {results!r}: it must be a list of 1 to {_MOST_RESULTS}")
    wanted = [each if isinstance(each, Result) else Result(each) for each in results]
    if wanted[0].reduce is not None:
        raise ValueError("results[0] is a reduction: the first must have a value at each element, such as 'x'")
    dtypes, blocks = [], []
    for index, result in enumerate(wanted):
        name = f"results[{index}]"
        if not isinstance(result.text, str) or not result.text or _BETWEEN_TEXTS in result.text:
            raise TypeError(f"{name} has the text {result.text!r}: it must be a C++ expression in a str")
        dtypes.append(_dtype_of(adapter, name, result))
        blocks += _block_of(name, result)
    arrays = (*operands.values(), *(None,) * (_MOST_OPERANDS - len(operands)))
    texts = " ".join(operands), _BETWEEN_TEXTS.join([each.text for each in wanted]), " ".join(dtypes)
    settings = tuple(blocks), precision, batch_invariant, max_sms
    return _dispatch.run(FUSED, (a, b, b_right, *arrays, *texts, *settings, *[each.out for each in wanted]), stream)
