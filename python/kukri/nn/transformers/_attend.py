"""Attention under a mask's Structure, at little cost to the host: eager, under autograd and compiled."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from kukri._backends.torch.adapter import ADAPTER, TORCH
from kukri._backends.torch.backend import BACKEND
from kukri._backends.torch.transforms import one_at_a_time
from kukri._core import __version__
from kukri._ops.attention import attention, varlen_attention
from kukri._specs.attention import BACKWARD, FORWARD, AttentionCall
from kukri.nn._route import records
from kukri.nn.transformers._masks import Structure

_ABSENT = (None,) * (AttentionCall._fields.index("operand_names") - AttentionCall._fields.index("operand0"))


class Options(NamedTuple):
    """Keywords of attention()."""

    dropout_p: float
    scale: float | None
    softcap: float | None
    sinks: Tensor | None
    batch_invariant: bool


class _Recorded(torch.autograd.Function):
    """Gives an output that has been made already its place in the graph."""

    @staticmethod
    def forward(ctx: Any, state: tuple[Tensor, Tensor, tuple[Any, ...]], q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        output, lse, ctx.fields = state
        ctx.save_for_backward(q, k, v, output, lse)
        return output

    @staticmethod
    @one_at_a_time
    def backward(ctx: Any, doutput: Tensor) -> tuple[Tensor | None, ...]:
        q, k, v, output, lse = ctx.saved_tensors
        call = AttentionCall._make((q, k, v, *ctx.fields, output, lse, doutput.contiguous(), None, False, False))
        return None, *(each.transpose(1, 2) for each in BACKEND.run(BACKWARD, call, False))


_apply = super(torch.autograd.Function, _Recorded).apply


def _attend(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, structure: Structure, options: Options) -> Tensor:
    is_causal, bottom_right, window, keys, lengths, offsets, _ = structure
    sides = (-1, -1) if window is None else (window - 1, 0)
    learns = records(q, k, v)
    if learns:  # Lengths have no backward pass.
        lengths = None
    elif lengths is not None:
        keys = None
    dropout, scale, softcap, sinks, invariant = options
    if mask is offsets is sinks is None and TORCH.takes(q, k, v) and not torch._C._is_any_autocast_enabled():
        # The fields of an AttentionCall from `attn_mask` to `max_sms`. attention() costs the host three times as much.
        fields = (
            None if keys is None else keys.view(torch.uint8), None, None, None, lengths, None, None, None,
            ADAPTER.random_seed(q) if dropout else None, *_ABSENT, "", scale, softcap or 0.0, dropout,
            is_causal, bottom_right, *sides, True, invariant, None,
        )  # fmt: skip
        output, lse = TORCH.run(FORWARD.native, (q, k, v, *fields, None, None, None, None, False, False))
        return _apply((output, lse, fields), q, k, v) if learns else output
    given: dict[str, Any] = dict(options._asdict(), is_causal=is_causal, bottom_right=bottom_right, window=sides)
    if offsets is not None:
        packed_q, packed_k, packed_v = (each.transpose(1, 2).flatten(0, 1) for each in (q, k, v))
        output = varlen_attention(packed_q, packed_k, packed_v, offsets, offsets, **given)
        return output.unflatten(0, (q.shape[0], q.shape[2]))
    output = attention(q, k, v, keys if mask is None else mask, enable_gqa=True, key_lengths=lengths, **given)
    return output.transpose(1, 2).contiguous()


# torch.compile records this operator, and so has no guards on the code behind it to check at each call. It then falls
# apart into attention's own. The compiler's cache on disk holds those, so the version is an argument.
_LIBRARY = torch.library.Library("kukri", "FRAGMENT")
_LIBRARY.define(
    "attend(Tensor q, Tensor k, Tensor v, Tensor? mask, bool is_causal, bool bottom_right, int? window, Tensor? keys, "
    "Tensor? lengths, Tensor? offsets, float dropout_p, float? scale, float? softcap, Tensor? sinks, "
    "bool batch_invariant, str version) -> Tensor"
)
_LIBRARY.impl(
    "attend",
    lambda q, k, v, mask, *others: _attend(q, k, v, mask, Structure(*others[:6]), Options(*others[6:-1])),
    "CompositeImplicitAutograd",
)
_OPS = torch.ops.kukri


def attend(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, structure: Structure, options: Options) -> Tensor:
    """A `mask` is read score by score. The result is (batch, tokens, heads, size)."""
    if structure.filled is not None:
        k, v = k[:, :, : structure.filled], v[:, :, : structure.filled]
    if is_dynamo_compiling():
        return _OPS.attend(q, k, v, mask, *structure[:6], *options, __version__)
    return _attend(q, k, v, mask, structure, options)
