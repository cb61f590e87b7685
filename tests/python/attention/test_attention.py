"""Attention in each framework, against its formula in double precision."""

import numpy as np
import pytest

import kukri
from frameworks import check, refused

from .reference import band, formula, heads, hiding

HALF, TOLERANCE = "float16", 3e-3


def inputs(queries=70, keys=90, batch=2, kv_heads=2):
    return heads(batch, 4, queries, 32), heads(batch, kv_heads, keys, 32), heads(batch, kv_heads, keys, 24)


def put(xp, arrays):
    return [xp.put(each, HALF) for each in arrays]


@pytest.mark.parametrize(
    ("options", "seen"),
    [
        ({}, band(70, 90)),
        ({"is_causal": True}, band(70, 90, right=0)),
        ({"is_causal": True, "bottom_right": True}, band(70, 90, right=0, shift=20)),
        ({"window": (9, None)}, band(70, 90, left=9)),
        ({"window": [0, 2], "bottom_right": True}, band(70, 90, 0, 2, shift=20)),
    ],
)
def test_bands(xp, options, seen):
    arrays = inputs()
    found = kukri.attention(*put(xp, arrays), enable_gqa=True, return_lse=True, **options)
    for each, wanted in zip(found, formula(*arrays, hiding(seen)), strict=True):
        check(xp, each, wanted, TOLERANCE)


def test_the_output_has_the_order_of_q_in_memory(mutable):
    arrays = inputs(kv_heads=1)
    moved = [mutable.put(each.swapaxes(1, 2), HALF).swapaxes(1, 2) for each in arrays]
    output = kukri.attention(*moved)
    check(mutable, output, formula(*arrays)[0], TOLERANCE)
    strides = output.stride() if hasattr(output, "stride") else output.strides
    assert strides[2] > strides[1]


def test_masks_caps_sinks_and_expressions(xp):
    arrays, sinks, slopes = inputs(), heads(4), np.array([0.5, 0.25, 0.125, 0])[:, None, None]
    seen, documents = heads(2, 1, 70, 90) > -1, np.arange(90) // 25
    seen[:, :, 4:8] = False
    distance = np.abs(np.arange(70)[:, None] - np.arange(90))

    def change(scores):
        return hiding(seen & (documents[:70, None] == documents))(3 * np.tanh(scores / 3) - slopes * distance)

    output = kukri.attention(
        *put(xp, arrays),
        xp.put(seen, "bool"),
        enable_gqa=True,
        softcap=3,
        sinks=xp.put(sinks, HALF),
        score_mod="mine == theirs ? x - slope * abs(query - key) : -INFINITY",
        operands={
            "slope": xp.put(slopes),
            "mine": xp.put(documents[:70, None], "int32"),
            "theirs": xp.put(documents, "int32"),
        },
    )
    check(xp, output, formula(*arrays, change, sinks)[0], TOLERANCE)
    assert not xp.get(output)[:, :, 4:8].any()


def test_sequences_of_different_lengths(xp):
    q_offsets, k_offsets = [0, 0, 70, 75, 75], [0, 33, 103, 103, 233]
    q, k, v = heads(80, 4, 32), heads(240, 1, 32), heads(240, 1, 32)
    q[75:] = k[233:] = v[233:] = np.nan
    wanted = np.zeros(q.shape)
    second = q[:70].swapaxes(0, 1), k[33:103].swapaxes(0, 1), v[33:103].swapaxes(0, 1)
    wanted[:70] = formula(*second, hiding(band(70, 70, right=0)))[0].swapaxes(0, 1)
    offsets = xp.put(q_offsets, "int32"), xp.put(k_offsets, "int64")
    output, lse = kukri.varlen_attention(*put(xp, (q, k, v)), *offsets, is_causal=True, return_lse=True)
    check(xp, output, wanted, TOLERANCE)
    assert tuple(lse.shape) == (4, 80)


@pytest.mark.parametrize("unused", [0, -1])
def test_no_page_outside_the_window_is_read(xp, unused):
    pages = np.full((14, 16, 1, 32), np.nan)
    pages.reshape(-1, 32)[16 + 160 : 16 + 200] = np.arange(40)[:, None]
    table = np.where(np.arange(13) < 10, unused, np.arange(1, 14))[None]
    q, k_pages, v_pages = put(xp, (np.zeros((1, 4, 1, 32)), pages * 0, pages))
    cache = k_pages, v_pages, xp.put(table, "int32"), xp.put([200], "int32")
    check(xp, kukri.paged_attention(q, *cache, window=(39, 0)), np.full(q.shape, 19.5))
    assert np.isnan(xp.get(kukri.paged_attention(q, *cache, window=(40, 0)))).all()


def test_a_padded_batch_is_no_cache(xp):
    arrays, lengths = inputs(keys=70, kv_heads=4), np.array([70, 25])
    output = kukri.attention(*put(xp, arrays), is_causal=True, key_lengths=xp.put(lengths, "int32"))
    seen = band(70, 70, right=0) & (np.arange(70) < lengths[:, None, None, None])
    check(xp, output, formula(*arrays, hiding(seen))[0], TOLERANCE)


@pytest.mark.parametrize("queries", [1, 70])
def test_a_length_that_the_cache_cannot_have_gives_nan(xp, queries):
    arrays, lengths = inputs(queries, 300, batch=3, kv_heads=4), xp.put([301, 300, -1], "int32")
    output = xp.get(kukri.attention(*put(xp, arrays), key_lengths=lengths))
    assert np.isnan(output[[0, 2]]).all()
    np.testing.assert_allclose(output[1], formula(*arrays)[0][1], atol=TOLERANCE)


def test_the_bits_of_a_query_depend_on_no_other(xp):
    q, k, v = inputs(keys=600, kv_heads=4)
    others = np.where(np.arange(70)[:, None] % 3 == 0, q, 100 * q)
    calm, wild = (xp.get(kukri.attention(*put(xp, (each, k, v)))) for each in (q, others))
    np.testing.assert_array_equal(calm[:, :, ::3], wild[:, :, ::3])


def test_a_contiguous_cache_of_float8(xp):
    q, k, v = inputs(queries=3, keys=600)
    cache, scales, lengths = [xp.put(each, "float8_e4m3fn") for each in (k, v)], np.array([0.5, 1.5]), [600, 35]
    options = {"k_scale": xp.put(scales), "v_scale": xp.put(np.array(2.0)), "key_lengths": xp.put(lengths, "int32")}
    output = kukri.attention(xp.put(q, HALF), *cache, is_causal=True, enable_gqa=True, **options)
    seen = np.stack([band(3, 600, right=0, shift=length - 3) for length in lengths])[:, None]
    wanted = formula(q, xp.get(cache[0]) * scales[:, None, None], xp.get(cache[1]) * 2, hiding(seen))[0]
    check(xp, output, wanted, TOLERANCE)


@pytest.mark.parametrize("queries", [1, 10, 70])
def test_batch_invariance(xp, queries):
    q, k, v = put(xp, inputs(queries, 2100, batch=3))
    lengths, options = xp.put([900, 2100, 0], "int32"), {"enable_gqa": True, "batch_invariant": True}
    together = kukri.attention(q, k, v, key_lengths=lengths, **options)
    alone = kukri.attention(q[:1], k[:1, :, :1000], v[:1, :, :1000], key_lengths=lengths[:1], **options)
    check(xp, alone, xp.get(together)[:1])


def test_dropout(xp):
    q, k = put(xp, (np.zeros((2, 2, 128, 32)), np.zeros((2, 2, 32, 32))))
    v = xp.put(np.broadcast_to(np.eye(32) * 24, k.shape), HALF)

    def kept(seed):
        return xp.get(kukri.attention(q, k, v, dropout_p=0.25, seed=seed))

    first = kept(7)
    assert set(first.flat) == {0, 1}
    assert abs(first.mean() - 0.75) < 0.02
    np.testing.assert_array_equal(kept(xp.put([7, 0], "int32")), first)
    for other in (kept(8), kept(7 + 2**32), first[::-1], first[:, ::-1], np.roll(first, 8, 2), np.roll(first, 8, 3)):
        assert abs((first == other).mean() - 0.625) < 0.03
    if xp.mutable:
        assert (kept(None) != kept(None)).any()
    else:
        with refused(ValueError, "needs a seed"):
            kept(None)


def test_empty_arrays(xp):
    for queries, keys in ((0, 5), (5, 0)):
        output = kukri.attention(*put(xp, inputs(queries, keys, kv_heads=4)))
        check(xp, output, np.zeros((2, 4, queries, 24)))


def test_mistakes(xp):
    q, k, v = put(xp, inputs(kv_heads=4))
    offsets = xp.put([0, 2], "int32")
    mistakes = [
        (ValueError, "pass enable_gqa=True", lambda: kukri.attention(q, k[:, :2], v[:, :2])),
        (ValueError, "it must be (batch, heads, length, size)", lambda: kukri.attention(q[0, 0, 0], k, v)),
        (ValueError, "it must be (tokens, heads, size)", lambda: kukri.varlen_attention(q, k, v, offsets, offsets)),
        (ValueError, "like q_offsets", lambda: kukri.varlen_attention(q[0], k[0], v[0], offsets, offsets[:1])),
        (ValueError, "it must broadcast to (2, 4, 70, 90)", lambda: kukri.attention(q, k, v, q)),
        (ValueError, "sinks has the shape (3,)", lambda: kukri.attention(q, k, v, sinks=xp.put(heads(3)))),
        (ValueError, "the key 'a b'", lambda: kukri.attention(q, k, v, score_mod="x", operands={"a b": q})),
        (ValueError, "no score_mod", lambda: kukri.attention(q, k, v, operands={"a": q})),
        (TypeError, "q has the dtype float32", lambda: kukri.attention(xp.put(heads(2, 4, 7, 32)), k, v)),
        (TypeError, "no keyword 'causal'", lambda: kukri.attention(q, k, v, causal=True)),
        (TypeError, "attn_mask has the dtype int64", lambda: kukri.attention(q, k, v, xp.put(np.ones(90), "int64"))),
        (TypeError, "dropout_p is None", lambda: kukri.attention(q, k, v, dropout_p=None)),
        (TypeError, "seed is of float", lambda: kukri.attention(q, k, v, dropout_p=0.5, seed=1.5)),
        (ValueError, "score_mod does not compile", lambda: kukri.prepare_attention(q, k, v, score_mod="y")),
        (TypeError, "window is 5", lambda: kukri.attention(q, k, v, window=5)),
        (TypeError, "scale is nan", lambda: kukri.attention(q, k, v, scale=float("nan"))),
        (TypeError, "key_lengths has the dtype float16", lambda: kukri.attention(q, k, v, key_lengths=q)),
    ]
    for kind, message, call in mistakes:
        with refused(kind, message):
            call()


def test_jax_gradients(jax_xp):
    jax, arrays, grad = jax_xp.module, (*inputs(), heads(70, 90), heads(4)), heads(2, 4, 70, 24)

    def fused(q, k, v, bias, sinks):
        return kukri.attention(q, k, v, bias, sinks=sinks, enable_gqa=True)

    def plain(q, k, v, bias, sinks):
        return formula(q, k, v, lambda scores: scores + bias, sinks, jax.numpy)[0]

    def gradients(function, dtype):
        loss = jax.grad(lambda *each: (function(*each) * grad).sum(), tuple(range(5)))
        return jax.jit(loss)(*(jax_xp.put(each, dtype) for each in arrays))

    for found, wanted in zip(gradients(fused, HALF), gradients(plain, "float64"), strict=True):
        check(jax_xp, found, np.asarray(wanted), 1e-2)
