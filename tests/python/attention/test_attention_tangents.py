"""Attention in PyTorch's forward mode, against its formula in double precision."""

import pytest

import kukri
from kukri import _core

from .reference import band, formula, heads

torch = pytest.importorskip("torch")
forward_ad = torch.autograd.forward_ad


def inputs(device):
    """q, k, v, an added mask and sinks."""
    shapes = (2, 4, 70, 32), (2, 2, 90, 32), (2, 2, 90, 24), (4, 1, 90), (4,)
    return tuple(torch.tensor(heads(*shape), device=device).half() for shape in shapes)


def tangents(function, primals, given):
    """They do not depend on the kernel's results, so none is compiled or launched."""
    with _core.KernelSet():
        return torch.func.jvp(function, primals, given)[1]


def assert_near(found, exact):
    assert found.shape == exact.shape
    assert (found - exact).norm() < 1e-3 * exact.norm()


def doubles(tensors):
    return tuple(each.double() for each in tensors)


@pytest.mark.parametrize(
    ("options", "seen"),
    [
        ({}, band(70, 90)),
        ({"is_causal": True, "softcap": 2.0}, band(70, 90, right=0)),
        ({"is_causal": True, "bottom_right": True, "window": (9, None)}, band(70, 90, 9, 0, shift=20)),
        ({"window": (0, 2), "scale": 0.25}, band(70, 90, 0, 2)),
    ],
)
def test_tangents_of_every_input(device, options, seen):
    def ours(q, k, v, added, sinks):
        return kukri.attention(q, k, v, added, sinks=sinks, enable_gqa=True, return_lse=True, **options)

    def exact(q, k, v, added, sinks):
        def change(x):
            x = x * 32**0.5 * options.get("scale", 32**-0.5)
            x = 2 * torch.tanh(x / 2) if "softcap" in options else x
            return (x + added).masked_fill(~torch.tensor(seen, device=device), -torch.inf)

        return formula(q, k, v, change, sinks, torch)

    primals, given = inputs(device), inputs(device)
    wanted = torch.func.jvp(exact, doubles(primals), doubles(given))[1]
    for found, each in zip(tangents(ours, primals, given), wanted, strict=True):
        assert_near(found, each)


def test_a_query_that_sees_no_key_and_tokens_first(device):
    (q, k, v, *_), dq = inputs(device), inputs(device)[0]
    q, seen = q.transpose(1, 2).contiguous().transpose(1, 2), torch.tensor(heads(2, 1, 70, 90) > 0, device=device)
    seen[:, :, 4:8] = False
    with torch.autocast(device.type, torch.half):
        found = tangents(lambda q: kukri.attention(q, k, v, seen, enable_gqa=True), (q,), (dq,))

    def exact(q):
        return formula(q, *doubles((k, v)), lambda x: x.masked_fill(~seen, -torch.inf), module=torch)[0]

    assert_near(found, torch.func.jvp(exact, (q.double(),), (dq.double(),))[1])
    assert not found[:, :, 4:8].any()


def test_a_dual_tensor_and_the_gradient_of_its_tangent(device):
    def results(attend, q, k, v, dk):
        with forward_ad.dual_level():
            output, tangent = forward_ad.unpack_dual(attend(q.requires_grad_(), forward_ad.make_dual(k, dk), v))
        return output, tangent, *torch.autograd.grad(tangent, q, tangent.detach())

    tensors = *inputs(device)[:3], inputs(device)[1]
    wanted = results(lambda *each: formula(*each, module=torch)[0], *doubles(tensors))
    for found, exact in zip(
        results(lambda *each: kukri.attention(*each, enable_gqa=True), *tensors), wanted, strict=True
    ):
        assert_near(found, exact)


def test_what_has_no_tangent_is_refused(device):
    q = torch.ones(1, 2, 8, 32, device=device).half()
    ends, narrow = torch.tensor([0, 2], device=device, dtype=torch.int32), q.to(torch.float8_e4m3fn)
    calls = {
        "dropout": lambda x: kukri.attention(x, q, q, dropout_p=0.5),
        "score_mod": lambda x: kukri.attention(x, q, q, score_mod="x * x"),
        "offsets": lambda x: kukri.varlen_attention(x[0], q[0], q[0], ends, ends),
        "key_lengths": lambda x: kukri.attention(x, q, q, key_lengths=ends[1:]),
        "pages": lambda x: kukri.paged_attention(x, q.transpose(1, 2), q.transpose(1, 2), ends[None, :1], ends[1:]),
        "float8": lambda x: kukri.attention(x, narrow, narrow),
    }
    for name, call in calls.items():
        with pytest.raises(NotImplementedError, match=f"{name} .*no forward-mode"):
            tangents(call, (q,), (q,))
