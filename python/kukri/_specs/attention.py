"""The record of attention's two passes, their results, and the way from one to the other."""

from typing import Any, NamedTuple

from kukri._base.op import Input, Meta, Op, OptionalInput, Run

OPERANDS = ("operand0", "operand1", "operand2", "operand3")


class AttentionCall(NamedTuple):
    q: Input
    k: Input
    v: Input
    attn_mask: OptionalInput
    q_offsets: OptionalInput
    k_offsets: OptionalInput
    page_table: OptionalInput
    lengths: OptionalInput
    k_scale: OptionalInput
    v_scale: OptionalInput
    sinks: OptionalInput
    seed: OptionalInput
    operand0: OptionalInput
    operand1: OptionalInput
    operand2: OptionalInput
    operand3: OptionalInput
    score_mod: str | None
    operand_names: str  # With spaces between them.
    scale: float | None
    softcap: float
    dropout_p: float
    is_causal: bool
    bottom_right: bool
    window_left: int
    window_right: int
    tokens_first: bool  # The results that are like q, k or v have the axes (batch, tokens, heads, size).
    batch_invariant: bool
    max_sms: int | None
    # The backward pass alone has these.
    output: OptionalInput = None
    lse: OptionalInput = None
    doutput: OptionalInput = None
    dlse: OptionalInput = None
    with_dmask: bool = False
    with_dsinks: bool = False


def _like(call: AttentionCall, array: Any, size: int) -> Meta:
    *outer, _ = array.shape
    if call.tokens_first:
        outer = [outer[0], outer[2], outer[1]]
    return Meta((*outer, size), call.q.dtype)


def _results(module: Any, call: AttentionCall) -> list[Meta]:
    shape = call.q.shape
    lse = shape[:3] if call.q_offsets is None else (shape[1], shape[0])
    return [_like(call, call.q, call.v.shape[-1]), Meta(lse, module.float32)]


def _gradients(_: Any, call: AttentionCall) -> list[Meta]:
    metas = [_like(call, array, array.shape[-1]) for array in (call.q, call.k, call.v)]
    if call.with_dmask:
        metas.append(Meta((*call.q.shape[:3], call.k.shape[2]), call.attn_mask.dtype))
    if call.with_dsinks:
        metas.append(Meta(call.sinks.shape, call.sinks.dtype))
    return metas


def _summed_to(gradient: Any, shape: Any) -> Any:
    padded = (1,) * (gradient.ndim - len(shape)) + tuple(shape)
    axes = tuple(axis for axis, extent in enumerate(padded) if extent == 1 and gradient.shape[axis] != 1)
    return (gradient.sum(axes) if axes else gradient).reshape(shape)


def _backward(run: Run, call: AttentionCall, results: list[Any], grads: list[Any], wanted: set[str]) -> dict[str, Any]:
    for field, name in zip(OPERANDS, call.operand_names.split(), strict=False):
        if field in wanted:
            raise NotImplementedError(f"the operand {name} has no derivative: detach it, or add its term as attn_mask")
    output, lse = results
    doutput, dlse = grads
    if doutput is None:
        doutput = output * 0
    elif hasattr(doutput, "stride") and doutput.stride(-1) != 1:  # The gradient of a sum is expanded.
        doutput = doutput.contiguous()
    extras = [name for name in ("attn_mask", "sinks") if name in wanted]
    call = call._replace(output=output, lse=lse, doutput=doutput, dlse=dlse)
    dq, dk, dv, *others = run(BACKWARD, call._replace(with_dmask="attn_mask" in extras, with_dsinks="sinks" in extras))
    if call.tokens_first:
        dq, dk, dv = dq.swapaxes(1, 2), dk.swapaxes(1, 2), dv.swapaxes(1, 2)
    summed = {name: _summed_to(grad, getattr(call, name).shape) for name, grad in zip(extras, others, strict=True)}
    return {"q": dq, "k": dk, "v": dv} | summed


_ARRAYS = AttentionCall._fields[: AttentionCall._fields.index("score_mod")]
FORWARD = Op("attention", AttentionCall, _results, _backward, saved=(*_ARRAYS, 0, 1), autocast=("q", "k", "v"))
BACKWARD = Op("attention_backward", AttentionCall, _gradients)
