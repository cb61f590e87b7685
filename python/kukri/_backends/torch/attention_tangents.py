"""Attention's forward-mode derivative, by PyTorch's operators. It holds all the scores, in float32."""

import math

import torch
from torch import Tensor

from kukri._specs.attention import AttentionCall


def _check(call: AttentionCall) -> None:
    without_rule = {
        "dropout": call.dropout_p != 0,
        "a score_mod": call.score_mod is not None,
        "offsets": call.q_offsets is not None,
        "pages or key_lengths": call.lengths is not None,
        "float8 keys or their scales": call.k.element_size() == 1
        or call.k_scale is not None
        or call.v_scale is not None,
    }
    for name, is_given in without_rule.items():
        if is_given:
            raise NotImplementedError(f"attention with {name} has no forward-mode derivative (jvp)")


def _hidden(call: AttentionCall) -> Tensor:
    queries, keys, device = call.q.shape[2], call.k.shape[2], call.q.device
    positions = torch.arange(queries, device=device) + (keys - queries if call.bottom_right else 0)
    ahead = torch.arange(keys, device=device) - positions[:, None]
    left = keys + queries if call.window_left < 0 else call.window_left
    right = 0 if call.is_causal else keys + queries if call.window_right < 0 else call.window_right
    hidden = (ahead < -left) | (ahead > right)
    return hidden if call.attn_mask is None or call.attn_mask.is_floating_point() else hidden | (call.attn_mask == 0)


def tangents(call: AttentionCall, given: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
    """Of the output and the log-sum-exp."""
    _check(call)

    def pair(name: str) -> tuple[Tensor, Tensor]:
        value = getattr(call, name).float()
        return value, given[name].float() if name in given else torch.zeros_like(value)

    q, dq = pair("q")
    k, dk, v, dv = (each.repeat_interleave(q.shape[1] // each.shape[1], 1) for each in (*pair("k"), *pair("v")))
    scale = q.shape[-1] ** -0.5 if call.scale is None else call.scale
    x, dx = q @ k.mT * scale, (dq @ k.mT + q @ dk.mT) * scale
    if call.softcap:
        capped = torch.tanh(x / call.softcap)
        x, dx = call.softcap * capped, dx * (1 - capped.square())
    if call.attn_mask is not None and call.attn_mask.is_floating_point():
        added, dadded = pair("attn_mask")
        x, dx = x + added, dx + dadded
    x = x.masked_fill(_hidden(call), -math.inf)
    sinks = (x.new_full((1,), -math.inf), x.new_zeros(1)) if call.sinks is None else pair("sinks")
    x, dx = (
        torch.cat([scores, sink.view(-1, 1, 1).expand(*x.shape[:3], 1)], -1)
        for scores, sink in zip((x, dx), sinks, strict=True)
    )
    is_blind = (x == -math.inf).all(-1, keepdim=True)  # A query that sees no key gets zeros.
    weights = x.masked_fill(is_blind, 0).softmax(-1).masked_fill(is_blind, 0)
    dx = dx.masked_fill(x == -math.inf, 0)
    dlse = (weights * dx).sum(-1)
    doutput = ((weights * (dx - dlse[..., None]))[..., :-1] @ v + weights[..., :-1] @ dv).to(call.q.dtype)
    return doutput.transpose(1, 2) if call.tokens_first else doutput, dlse
