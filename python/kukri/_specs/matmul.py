"""The matrix product, in its plain, grouped and packed forms."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from kukri import _core
from kukri._base.op import DType, Follows, Input, Meta, Op, OptionalInput, Out, Scalar, Written

GATED = ("swiglu", "geglu", "geglu_tanh")


class MatmulCall(NamedTuple):
    """The arguments of matmul(), then those of grouped_matmul(), and from `packing` on the private ones."""

    a: Input
    b: Input
    c: OptionalInput = None
    alpha: Scalar = 1.0
    beta: Scalar = None
    bias: OptionalInput = None
    activation: str | None = None
    scale_a: OptionalInput = None
    scale_b: OptionalInput = None
    out: Out = None
    out_dtype: DType = None
    precision: str | None = None
    batch_invariant: bool = False
    pre_activation: Written = None
    clamp: Any = None
    epilogue: str | None = None
    operands: Any = None
    amax: Written = None
    scale_d: Scalar = 1.0
    max_sms: int | None = None
    workspace: Written = None
    offsets: OptionalInput = None
    counts: OptionalInput = None
    gather: OptionalInput = None
    scatter: OptionalInput = None
    out_rows: int | None = None
    zero_unused: bool = False
    packing: Any = None  # If set, b is the data of PackedWeights.
    permutation: OptionalInput = None
    x_dtype: DType = None  # If set, the second result is x, the value before the activation.
    finds_amax: bool = False  # If set, the last result is the largest magnitude.
    min_rows: int | None = None  # Only a plan reads it.


def matrix_shape(data: Any, packing: Sequence[int] | None) -> tuple[int, ...]:
    """The shape of the b that an array stands for. Without a packing that is its own."""
    return tuple(data.shape) if packing is None else (*data.shape[:-1], packing[1], packing[2])


def _product_shape(xp: Any, call: MatmulCall) -> list[int]:
    """Before any activation or scatter."""
    left, right = tuple(call.a.shape), matrix_shape(call.b, call.packing)
    if not left or not right or left[-1] != right[-min(len(right), 2)]:
        raise ValueError(f"a has the shape {left} and b {right}: b needs as many rows as a has columns")
    if call.offsets is not None:
        if len(right) == 2:
            return [call.offsets.shape[0], left[0], right[1]]
        return [left[0] if call.gather is None else call.gather.shape[0], right[-1]]
    batch = left[:-2] if len(right) <= 2 else xp.broadcast_shapes(left[:-2], right[:-2])
    return [*batch, *left[-2:-1], *right[1:][-1:]]


def _results(xp: Any, call: MatmulCall) -> list[Meta]:
    shape = _product_shape(xp, call)
    others = [] if call.x_dtype is None else [Meta(tuple(shape), call.x_dtype)]
    if call.finds_amax:
        others.append(Meta((), xp.float32))
    if call.out_rows is not None:
        shape[0] = call.out_rows
    if call.activation in GATED:
        shape[-1] //= 2
    scaled = call.scale_a is not None or call.scale_b is not None
    dtype = call.out_dtype or getattr(xp, _core.default_result_dtype(str(call.a.dtype).rpartition(".")[2], scaled))
    return [Meta(shape, dtype), *others]


def _follows(call: MatmulCall, d: Any) -> list[Follows]:
    """As in jnp.matmul: batches come from either operand, rows from a and columns from b."""
    a, b = call.a, call.b
    parts = [(a, range(a.ndim - 1), d.ndim - (call.packing is not None or b.ndim > 1))]
    if call.packing is None and b.ndim > 1:
        parts += [(b, range(b.ndim - 2), d.ndim - min(a.ndim, 2)), (b, range(b.ndim - 1, b.ndim), d.ndim)]
    return parts


MATMUL = Op("matmul", MatmulCall, _results, autocast=("a", "b"), follows=_follows)
