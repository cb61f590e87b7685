"""Attention over dense batches, sequences of different lengths, and paged caches."""

import operator
from collections.abc import Callable
from typing import Any

from kukri import _dispatch
from kukri._base.adapter import Adapter
from kukri._base.checks import are_sides, check_indices, check_kind
from kukri._specs.attention import FORWARD, OPERANDS, AttentionCall

__all__ = [
    "attention",
    "paged_attention",
    "prepare_attention",
    "prepare_paged_attention",
    "prepare_varlen_attention",
    "varlen_attention",
]


def _indices(adapter: Adapter, name: str, array: Any) -> Any:
    check_indices(adapter, name, array, "q")
    return array if adapter.dtype_name(array.dtype) == "int32" else adapter.saturated_int32(array)


def _floats(adapter: Adapter, name: str, array: Any) -> Any:
    if array is None:
        return None
    check_kind(adapter, name, array, "q")
    return adapter.converted(array, "float32")


def _broadcast(adapter: Adapter, name: str, array: Any, integer: str) -> Any:
    """Narrowing 64 bits could change what a mask hides, or make two numbers equal, so those types are refused."""
    check_kind(adapter, name, array, "q")
    dtype = adapter.dtype_name(array.dtype)
    if dtype not in ("bool", integer, "float16", "bfloat16", "float32"):
        raise TypeError(f"{name} has the dtype {dtype}: it must be bool, {integer}, float16, bfloat16 or float32")
    return adapter.as_bytes(array) if dtype == "bool" else array


def _is_bottom_right(bias: Any, q: Any, k: Any) -> bool:
    """For PyTorch's CausalBias, which is a tensor whose elements mean nothing."""
    if (bias.seq_len_q, bias.seq_len_kv) != (q.shape[-2], k.shape[-2]):
        found = f"{bias.seq_len_q} queries and {bias.seq_len_kv} keys"
        raise ValueError(f"attn_mask is a CausalBias for {found}: there are {q.shape[-2]} and {k.shape[-2]}")
    return bool(bias.variant.name == "LOWER_RIGHT")


def _operands(adapter: Adapter, score_mod: str | None, operands: dict[str, Any]) -> list[Any]:
    if score_mod is None:
        raise ValueError("operands are given, and there is no score_mod to use them")
    if len(operands) > len(OPERANDS):
        raise ValueError(f"operands has {len(operands)} arrays: it may have {len(OPERANDS)}")
    for name in operands:
        if not isinstance(name, str) or not name.isidentifier():
            raise ValueError(f"operands has the key {name!r}: each must be a C++ name")
    return [_broadcast(adapter, name, array, "int32") for name, array in operands.items()]


def _window(window: Any) -> tuple[int, int]:
    if not are_sides(window) or len(window) != 2:
        raise TypeError(f"window is {window!r}: it must be (left, right), the keys that a query sees besides its own")
    left, right = (-1 if side is None else min(operator.index(side), 2**31) for side in window)
    return left, right


def _seed(adapter: Adapter, q: Any, seed: Any) -> Any:
    if seed is None:
        return adapter.random_seed(q)
    is_array = isinstance(seed, adapter.array_type)
    if not is_array and hasattr(seed, "__index__"):
        number = operator.index(seed)
        return adapter.int32_vector(q, [((number >> shift) + 2**31) % 2**32 - 2**31 for shift in (0, 32)])
    if not is_array or not str(seed.dtype).endswith("int32"):
        found = seed.dtype if is_array else type(seed).__name__
        raise TypeError(f"seed is of {found}: it must be an int, or two int32 or uint32, as from jax.random.key_data()")
    return adapter.converted(seed, "int32")


def _record(
    adapter: Adapter,
    q: Any,
    k: Any,
    v: Any,
    attn_mask: Any,
    sequences: tuple[Any, Any, Any, Any],
    /,
    *,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = True,
    bottom_right: bool | None = None,
    window: Any = None,
    softcap: float | None = None,
    sinks: Any = None,
    dropout_p: float = 0.0,
    seed: Any = None,
    score_mod: str | None = None,
    operands: dict[str, Any] | None = None,
    k_scale: Any = None,
    v_scale: Any = None,
    batch_invariant: bool = False,
    max_sms: int | None = None,
    **unknown: Any,
) -> AttentionCall:
    """`sequences` has the offsets of q and of k, the page table and the lengths, as far as there are any."""
    if unknown:
        raise TypeError(f"this kind of attention takes no keyword {next(iter(unknown))!r}")
    check_kind(adapter, "k", k, "q")
    check_kind(adapter, "v", v, "q")
    if getattr(q, "is_nested", False):
        raise TypeError("q is a nested tensor: give its values() and offsets() to varlen_attention")
    has_offsets = sequences[0] is not None
    if not enable_gqa and q.ndim == k.ndim == 4 - has_offsets:
        heads = k.shape[1 if sequences[2] is None else 2]
        if heads not in (q.shape[1], 1):
            raise ValueError(f"q has {q.shape[1]} heads and k {heads}: pass enable_gqa=True to share them in groups")
    if hasattr(attn_mask, "seq_len_kv"):
        attn_mask, is_causal, bottom_right = None, True, _is_bottom_right(attn_mask, q, k)
    elif attn_mask is not None:
        attn_mask = _broadcast(adapter, "attn_mask", attn_mask, "uint8")
    arrays = _operands(adapter, score_mod, operands) if operands else []
    # A model that has made q by transposing will transpose the output too, which is then free.
    strides = adapter.strides(q) if q.ndim == 4 and q.shape[1] > 1 and q.shape[2] > 1 else None
    # fmt: off
    return AttentionCall._make((
        q, k, v, attn_mask, *sequences,
        _floats(adapter, "k_scale", k_scale), _floats(adapter, "v_scale", v_scale), _floats(adapter, "sinks", sinks),
        _seed(adapter, q, seed) if dropout_p else None,
        *arrays, *(None,) * (len(OPERANDS) - len(arrays)), score_mod, " ".join(operands) if operands else "",
        scale, 0.0 if softcap is None else softcap, dropout_p, is_causal,
        (has_offsets or sequences[3] is not None) if bottom_right is None else bottom_right,
        *((-1, -1) if window is None else _window(window)),
        strides is not None and bool(strides[2] > strides[1]), batch_invariant, max_sms,
        None, None, None, None, False, False,
    ))
    # fmt: on


def _dense(adapter: Adapter, q: Any, k: Any, v: Any, attn_mask: Any = None, **options: Any) -> AttentionCall:
    lengths = options.pop("key_lengths", None)
    if lengths is not None:
        lengths = _indices(adapter, "key_lengths", lengths)
        # With as many queries as slots it is no cache but a padded batch, whose sequences all start together.
        if options.get("bottom_right") is None and q.shape[2:3] == getattr(k, "shape", ())[2:3]:
            options["bottom_right"] = False
    options.setdefault("enable_gqa", False)
    return _record(adapter, q, k, v, attn_mask, (None, None, None, lengths), **options)


def _varlen(adapter: Adapter, q: Any, k: Any, v: Any, q_offsets: Any, k_offsets: Any, **options: Any) -> AttentionCall:
    offsets = _indices(adapter, "q_offsets", q_offsets), _indices(adapter, "k_offsets", k_offsets)
    return _record(adapter, q, k, v, None, (*offsets, None, None), **options)


def _paged(
    adapter: Adapter, q: Any, k_pages: Any, v_pages: Any, page_table: Any, lengths: Any, **options: Any
) -> AttentionCall:
    cache = _indices(adapter, "page_table", page_table), _indices(adapter, "lengths", lengths)
    attn_mask = options.pop("attn_mask", None)
    return _record(adapter, q, k_pages, v_pages, attn_mask, (None, None, *cache), **options)


def _run(
    make: Callable[..., AttentionCall], *arrays: Any, return_lse: bool = False, stream: Any = None, **options: Any
) -> Any:
    backend = _dispatch.backend_of(arrays[0], "q")
    if stream is not None:  # Conversions and the seed belong in that stream too.
        with backend.adapter.on_stream(stream):
            return _run(make, *arrays, return_lse=return_lse, **options)
    call = make(backend.adapter, *arrays, **options)
    output, lse = backend.run(FORWARD, call)
    if call.tokens_first:
        output = output.swapaxes(1, 2)
    return (output, lse) if return_lse else output


def _prepare(make: Callable[..., AttentionCall], *arrays: Any, stream: Any = None, **options: Any) -> None:
    options.pop("return_lse", None)
    options["seed"] = 0  # It leaves the framework's generator as it is.
    _dispatch.plan(FORWARD, make(_dispatch.backend_of(arrays[0], "q").adapter, *arrays, **options), True, stream, "q")


def attention(
    q: Any,
    k: Any,
    v: Any,
    attn_mask: Any = None,
    *,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
    **options: Any,
) -> Any:
    """softmax(q @ k^T * scale + attn_mask) @ v, as PyTorch's scaled_dot_product_attention.

    A query that sees no key gets zeros.

    Args:
        q: (batch, heads, queries, size), of float16 or bfloat16, with any strides. Sizes are multiples of 8 up to 256.
        k: (batch, KV heads, keys, size), of q's dtype or float8.
        v: like k, with a size of its own.
        attn_mask: It broadcasts to (batch, heads, queries, keys). False hides a key, and floats are added.
        is_causal: A query sees no key after its own position.
        scale: By default 1 / sqrt(size).
        enable_gqa: Neighbouring heads of q share one of k and v.
        options: The keywords below.

    Keyword Args:
        bottom_right: The last query has the last key's position. Otherwise the first ones match, which is the default
            unless there are key_lengths, and k has more or fewer slots than q has queries.
        window: (left, right), how many keys a query sees before and after its own position. None or -1 is no limit.
        softcap: A score x becomes softcap * tanh(x / softcap).
        sinks: For each head, the score of one more key, whose value is zero.
        dropout_p: The share of weights that become zero.
        seed: For dropout: an int, or an array of two int32. By default the framework's generator draws one.
        score_mod: A C++ expression of `x`, `batch`, `head`, `query`, `key` and the operands. It replaces each score.
        operands: Up to four named arrays that broadcast as attn_mask does.
        key_lengths: How many keys each sequence has, on the device. The other slots of k and v may hold anything.
        k_scale: An array that multiplies a k of float8, with one element or one for each KV head.
        v_scale: The same for v.
        return_lse: Returns (output, lse), where lse is log(sum(exp(scores))) in float32, of (batch, heads, queries).
        batch_invariant: A sequence's bits do not depend on the rest of the batch.
        max_sms: Leaves the GPU's other SMs free.
        stream: In place of the framework's current stream.
    """
    return _run(_dense, q, k, v, attn_mask, is_causal=is_causal, scale=scale, enable_gqa=enable_gqa, **options)


def varlen_attention(q: Any, k: Any, v: Any, q_offsets: Any, k_offsets: Any, **options: Any) -> Any:
    """Attention within each of several sequences, which lie one after another in arrays of (tokens, heads, size).

    Sequence i has the tokens from offsets[i] to before offsets[i + 1]. The offsets stay on the device. Tokens outside
    all sequences get zeros. It takes the keywords of `attention`, with `enable_gqa` and `bottom_right` on by default.
    lse is (heads, tokens).
    """
    return _run(_varlen, q, k, v, q_offsets, k_offsets, **options)


def paged_attention(q: Any, k_pages: Any, v_pages: Any, page_table: Any, lengths: Any, **options: Any) -> Any:
    """Attention to a cache of (pages, page size, KV heads, size), for q of (batch, heads, queries, size).

    Key j of sequence i is slot j % page size of page page_table[i, j // page size], and there are lengths[i] of them,
    the queries' own included. Both arrays stay on the device. It takes the keywords of `attention`, with `enable_gqa`
    and `bottom_right` on by default, and has no derivative.
    """
    return _run(_paged, q, k_pages, v_pages, page_table, lengths, **options)


def prepare_attention(q: Any, k: Any, v: Any, attn_mask: Any = None, **options: Any) -> None:
    """Compiles and loads the kernels of that call, and of the gradients of PyTorch tensors that require them."""
    _prepare(_dense, q, k, v, attn_mask, **options)


def prepare_varlen_attention(q: Any, k: Any, v: Any, q_offsets: Any, k_offsets: Any, **options: Any) -> None:
    """As prepare_attention, for varlen_attention."""
    _prepare(_varlen, q, k, v, q_offsets, k_offsets, **options)


def prepare_paged_attention(q: Any, k_pages: Any, v_pages: Any, page_table: Any, lengths: Any, **options: Any) -> None:
    """As prepare_attention, for paged_attention."""
    _prepare(_paged, q, k_pages, v_pages, page_table, lengths, **options)
