"""The cross-entropy of a linear layer's logits, which are never all in memory."""

import math
import operator
from typing import Any, Literal, NamedTuple

from kukri import _dispatch
from kukri._base.checks import check_indices, check_kind, check_shape, misfit
from kukri._base.op import Input, Meta, Op, OptionalInput, Precision, Run
from kukri._specs.matmul import MATMUL, MatmulCall

__all__ = ["linear_cross_entropy", "prepare_linear_cross_entropy"]

Reduction = Literal["mean", "sum", "none"]


class CrossEntropyCall(NamedTuple):
    """The results are the loss, and then the gradients that the last two fields ask for."""

    x: Input
    weight: Input
    target: Input
    ignore_index: int
    reduction: str
    label_smoothing: float
    softcap: float
    precision: str | None
    max_tokens: int | None
    max_sms: int | None
    dloss: OptionalInput = None
    with_dx: bool = False
    with_dweight: bool = False


def _gradient_names(call: CrossEntropyCall) -> list[str]:
    return ["x"] * call.with_dx + ["weight"] * call.with_dweight


def _results(xp: Any, call: CrossEntropyCall) -> list[Meta]:
    loss = Meta(
        call.x.shape[:1] if call.reduction == "none" else (), xp.float64 if call.x.dtype == xp.float64 else xp.float32
    )
    return [loss, *(Meta(getattr(call, name).shape, call.x.dtype) for name in _gradient_names(call))]


def _scaled(run: Run, matrix: Any, factor: Any, max_sms: int | None) -> Any:
    """A product with nothing to sum scales in float32, where the frameworks would round the factor first."""
    return run(MATMUL, MatmulCall(matrix[:, :0], matrix[:0], matrix, beta=factor, max_sms=max_sms))[0]


def _backward(run: Run, call: CrossEntropyCall, results: list[Any], grads: list[Any], wanted: set[str]) -> Any:
    dloss, *others = grads
    if any(grad is not None for grad in others):
        raise NotImplementedError("kukri.linear_cross_entropy has only first derivatives, in reverse mode")
    if dloss is None:
        return {}
    made = dict(zip(_gradient_names(call), results[1:], strict=True))
    if wanted <= made.keys():
        return {name: _scaled(run, made[name], dloss, call.max_sms) for name in made if name in wanted}
    call = call._replace(dloss=dloss, with_dx="x" in wanted, with_dweight="weight" in wanted)
    return dict(zip(_gradient_names(call), run(CROSS_ENTROPY, call)[1:], strict=True))


CROSS_ENTROPY = Op(
    "linear_cross_entropy", CrossEntropyCall, _results, _backward, ("x", "weight", "target", 1, 2), ("x", "weight"),
    contiguous=("target",),
)  # fmt: skip


def _call(x: Any, weight: Any, target: Any, ignore_index: int, *settings: Any) -> CrossEntropyCall:
    """With all leading dimensions as the rows of one matrix."""
    adapter = _dispatch.backend_of(x, "x").adapter
    check_kind(adapter, "weight", weight, "x")
    check_indices(adapter, "target", target, "x")
    if x.ndim == 0 or weight.ndim != 2 or x.shape[-1] != weight.shape[1]:
        raise misfit(x, weight, "they must be (..., width) and (classes, width)", ("x", "weight"))
    check_shape("target", target, x.shape[:-1])
    if not hasattr(ignore_index, "__index__"):
        raise TypeError(f"ignore_index is {ignore_index!r}: it must be an integer")
    if abs(operator.index(ignore_index)) >= 2**31 - 1:  # Targets beyond 32 bits saturate.
        raise ValueError(f"ignore_index is {ignore_index}: its magnitude must be under {2**31 - 1}")
    if settings[0] not in ("mean", "sum", "none"):
        raise ValueError(f"reduction is {settings[0]!r}: it must be 'mean', 'sum' or 'none'")
    tokens = math.prod(x.shape[:-1])
    rows, classes = x.reshape((tokens, x.shape[-1])), adapter.saturated_int32(target.reshape((tokens,)))
    return CrossEntropyCall(rows, weight, classes, operator.index(ignore_index), *settings)


def linear_cross_entropy(
    x: Any,
    weight: Any,
    target: Any,
    *,
    ignore_index: int = -100,
    reduction: Reduction = "mean",
    label_smoothing: float = 0.0,
    softcap: float | None = None,
    precision: Precision | None = None,
    max_tokens: int | None = None,
    max_sms: int | None = None,
    stream: Any = None,
) -> Any:
    """cross_entropy(linear(x, weight), target), with logits for only a chunk of the tokens at a time.

    The result is float32, or float64 for float64.

    Args:
        x: (..., width), of float16, bfloat16, float32 or float64.
        weight: (classes, width), of x's dtype.
        target: (...), of int32 or int64. One that is neither a class nor `ignore_index` gives NaN.
        ignore_index: Tokens with this target have no loss and no gradient, and do not count in a mean.
        reduction: "none" gives the loss of each token, in the shape of `target`.
        label_smoothing: The share of the target that is spread evenly over all classes.
        softcap: A logit z counts as softcap * tanh(z / softcap).
        precision: Of float32 products, as for matmul().
        max_tokens: In a chunk. By default the chunk takes up to about 2.2 GB.
        max_sms: Leaves the GPU's other SMs free.
        stream: In place of the framework's current stream.
    """
    settings = reduction, label_smoothing, 0.0 if softcap is None else softcap, precision, max_tokens, max_sms
    if stream is None:
        loss = _dispatch.run(CROSS_ENTROPY, _call(x, weight, target, ignore_index, *settings), name="x")[0]
    else:  # _call() may copy, which belongs in that stream too.
        with _dispatch.backend_of(x, "x").adapter.on_stream(stream):
            loss = _dispatch.run(CROSS_ENTROPY, _call(x, weight, target, ignore_index, *settings), name="x")[0]
    return loss.reshape(target.shape) if reduction == "none" else loss


def prepare_linear_cross_entropy(
    x: Any,
    weight: Any,
    target: Any,
    *,
    ignore_index: int = -100,
    reduction: Reduction = "mean",
    label_smoothing: float = 0.0,
    softcap: float | None = None,
    precision: Precision | None = None,
    max_tokens: int | None = None,
    max_sms: int | None = None,
    stream: Any = None,
) -> None:
    """Compiles and loads the kernels of that call, and of the gradients of PyTorch tensors that require them."""
    settings = reduction, label_smoothing, 0.0 if softcap is None else softcap, precision, max_tokens, max_sms
    _dispatch.plan(CROSS_ENTROPY, _call(x, weight, target, ignore_index, *settings), True, stream, "x")
