"""attn_implementation="kukri"."""

import inspect
import itertools
import math
from typing import Any, NamedTuple

import torch
from torch import Tensor
from transformers.integrations.sdpa_attention import repeat_kv, sdpa_attention_forward

from kukri._backends.torch.precision import HALVES, autocast_dtype
from kukri._backends.torch.tracing import read_once
from kukri.nn._checkpoint import watched_as_at_first
from kukri.nn._route import takes
from kukri.nn.transformers._attend import Options, attend
from kukri.nn.transformers._masks import Structure, structure_of


def _suits(size: int) -> bool:
    return size % 8 == 0 and size <= 256


@read_once
def _may_fuse() -> bool:
    """Programs that need second derivatives ask for sdpa_kernel(SDPBackend.MATH)."""
    backends = torch.backends.cuda
    return bool(backends.flash_sdp_enabled() or backends.mem_efficient_sdp_enabled() or backends.cudnn_sdp_enabled())


def _joined(bias: Tensor, mask: Tensor | None, key: Tensor) -> Tensor:
    """Such a mask is read score by score, which only pays with its gradient."""
    if mask is None:
        return bias[..., : key.shape[2]]
    lowest = max(torch.finfo(key.dtype).min, torch.finfo(bias.dtype).min)
    return torch.where(mask, bias, lowest) if mask.dtype == torch.bool else bias + mask


def _by_pytorch(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, is_causal: bool, dropout_p: float, scale: float | None,
    softcap: float | None, sinks: Tensor | None,
) -> Tensor:  # fmt: skip
    """For what scaled_dot_product_attention lacks."""
    k, v = (repeat_kv(each, q.shape[1] // k.shape[1]) for each in (k, v))
    scores = (q @ k.mT).float() * (q.shape[-1] ** -0.5 if scale is None else scale)
    if softcap is not None:
        scores = softcap * torch.tanh(scores / softcap)
    if is_causal:
        mask = torch.ones(scores.shape[2:], dtype=torch.bool, device=q.device).tril()
    if mask is not None:
        scores = scores.masked_fill(~mask, torch.finfo(scores.dtype).min) if mask.dtype == torch.bool else scores + mask
    last = scores.new_full((), -math.inf) if sinks is None else sinks.float().view(1, -1, 1, 1)
    weights = torch.cat([scores, last.expand(*scores.shape[:3], 1)], -1).softmax(-1)[..., :-1]
    return (torch.dropout(weights, dropout_p, True).to(v.dtype) @ v).transpose(1, 2).contiguous()


@watched_as_at_first
def forward(
    module: Any, query: Tensor, key: Tensor, value: Tensor, attention_mask: Tensor | None, dropout: float = 0.0,
    scaling: float | None = None, is_causal: bool | None = None, softcap: float | None = None,
    s_aux: Tensor | None = None, **others: Any,
) -> tuple[Tensor, None]:  # fmt: skip
    """With the meaning of transformers' "sdpa", and also its soft cap and sinks."""
    if getattr(module, "_was_sdpa", False):
        softcap = s_aux = None
    causal = getattr(module, "is_causal", True) if is_causal is None else is_causal
    causal = bool(causal and attention_mask is None and query.shape[2] > 1)
    dtype = query.dtype
    bias = others.get("position_bias")
    if bias is not None:
        bias = others["position_bias"] = bias.contiguous()  # Otherwise PyTorch has no fused kernel for it either.
    if (
        takes(query, key, value)
        and (dtype in HALVES or autocast_dtype(query) in HALVES)
        and _suits(query.shape[-1])
        and _suits(value.shape[-1])
        and (bias is None or (bias.requires_grad and torch.is_grad_enabled()))
        and others.get("cache") is None
        and _may_fuse()
    ):
        if causal and key.shape[2] > query.shape[2]:  # Without its empty slots, a static cache needs no other kernels.
            key, value = key[:, :, : query.shape[2]], value[:, :, : query.shape[2]]
        options = Options(dropout, scaling, softcap, s_aux, getattr(module, "_batch_invariant", False))
        if bias is not None:
            return attend(query, key, value, _joined(bias, attention_mask, key), Structure(causal), options), None
        structure = Structure(causal) if attention_mask is None else structure_of(attention_mask)
        mask = attention_mask if structure is None else None
        return attend(query, key, value, mask, structure or Structure(), options), None
    if softcap is not None or s_aux is not None:
        return _by_pytorch(query, key, value, attention_mask, causal, dropout, scaling, softcap, s_aux), None
    return sdpa_attention_forward(module, query, key, value, attention_mask, dropout, scaling, is_causal, **others)  # type: ignore[no-any-return]


class Heads(NamedTuple):
    """What a module's kernels depend on."""

    queries: int
    keys: int
    size: int
    is_causal: bool
    dropout: float
    softcap: float | None
    batch_invariant: bool


def _first_number(*owners_and_names: tuple[Any, str]) -> Any:
    values = (getattr(owner, name, None) for owner, name in owners_and_names)
    return next((each for each in (getattr(value, "p", value) for value in values) if type(each) in (int, float)), None)


def heads_of(module: Any) -> Heads | None:
    """By the names that transformers' models have in common. None leaves its kernels to their first use."""
    config = module.config
    queries = _first_number((module, "num_heads"), (module, "num_attention_heads"), (config, "num_attention_heads"))
    size = _first_number((module, "head_dim"), (module, "attention_head_size"))
    if queries is None or size is None:
        return None
    dropout = _first_number(
        *((module, name) for name in ("attention_dropout", "attn_dropout", "dropout", "dropout_prob"))
    )
    return Heads(
        queries,
        queries // getattr(module, "num_key_value_groups", 1),
        size,
        bool(getattr(module, "is_causal", True)),
        dropout or 0.0,
        None if getattr(module, "_was_sdpa", False) else getattr(module, "attn_logit_softcapping", None),
        getattr(module, "_batch_invariant", False),
    )


def why_not(module: Any) -> str | None:
    heads = heads_of(module)
    if not module.training and "position_bias" in inspect.unwrap(type(module).forward).__code__.co_varnames:
        return "a bias for every score is faster only while it learns"
    return None if heads is None or _suits(heads.size) else f"its heads have the size {heads.size}"


def rehearse(heads: Heads, like: Tensor, gradients: bool) -> None:
    """Prompts, steps of decoding and of training, without padding and with it at either end, and packed training.

    Windows and static caches use the same kernels.
    """

    def call(batch: int, queries: int, keys: int, padding: str, learns: bool) -> None:
        q, k, v = (
            like.new_empty(batch, tokens, count, heads.size).transpose(1, 2).requires_grad_(learns)
            for tokens, count in ((queries, heads.queries), (keys, heads.keys), (keys, heads.keys))
        )
        structure = Structure(heads.is_causal and queries > 1)
        if padding == "packed":
            structure = structure._replace(offsets=like.new_zeros(batch + 1, dtype=torch.int32))
        elif padding != "none":
            structure = structure._replace(keys=like.new_ones(batch, 1, 1, keys, dtype=torch.bool))
        if padding == "right":
            structure = structure._replace(lengths=like.new_full((batch,), keys, dtype=torch.int32))
        options = Options(heads.dropout if learns else 0.0, None, heads.softcap, None, heads.batch_invariant)
        output = attend(q, k, v, None, structure, options)
        if learns:
            torch.autograd.grad(output, (q, k, v), output.detach())

    lengths = (2, 7, 24, 60, 100, 150, 170, 200, 330, 500, 700, 1000, 2000)
    for batch, tokens in itertools.product((1, 3, 16), lengths):
        if batch * tokens > 6000:
            continue
        for padding in ("none", "left", "right") if heads.is_causal else ("none", "right"):
            call(batch, tokens, tokens, padding, False)
            if gradients and padding != "left":
                call(batch, tokens, tokens, padding, True)
            if heads.is_causal and padding != "right":
                call(batch, 1, tokens, padding, False)
        if gradients and heads.is_causal:
            call(batch, tokens, tokens, "packed", True)
