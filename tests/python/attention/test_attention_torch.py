"""Attention under PyTorch's autograd, autocast, compiler and graphs, against scaled_dot_product_attention."""

from functools import partial

import pytest

import kukri
from frameworks import refused

torch = pytest.importorskip("torch")
sdpa = torch.nn.functional.scaled_dot_product_attention


def tensors(device, *shapes, dtype=torch.bfloat16):
    return [torch.randn(shape, device=device).to(dtype).requires_grad_() for shape in shapes]


def with_gradients(function, inputs, grad, dtype=None):
    inputs = [each.detach().to(dtype or each.dtype).requires_grad_() for each in inputs]
    output = function(*inputs)
    return [output, *torch.autograd.grad(output, inputs, grad.to(output.dtype))]


def error(found, wanted):
    return ((found.double() - wanted).norm() / wanted.norm()).item()


@pytest.mark.parametrize("spread", [1, 4])
@pytest.mark.parametrize("is_causal", [False, True])
def test_the_error_is_close_to_that_of_rounding_the_weights(device, is_causal, spread):
    q, k, v, grad = tensors(device, *[(1, 2, 400, 128)] * 4)
    inputs = (q * spread, k, v)
    found = with_gradients(lambda *each: kukri.attention(*each, is_causal=is_causal), inputs, grad)
    wanted = with_gradients(lambda *each: sdpa(*each, is_causal=is_causal), inputs, grad, torch.float64)
    peer = with_gradients(lambda *each: sdpa(*each, is_causal=is_causal), inputs, grad)
    for ours, theirs, exact in zip(found, peer, wanted, strict=True):
        assert error(ours, exact) <= 1.5 * error(theirs, exact)


@pytest.mark.parametrize(("tokens", "size"), [(424, 256), (200, 128), (850, 256)])
def test_many_short_sequences_have_the_bits_of_a_few(device, tokens, size):
    """Their tiles are dealt out in another order."""
    if device != "cuda":
        pytest.skip("the emulator has too few SMs")
    *inputs, grad = tensors(device, *[(40, 16, tokens, size)] * 4)
    for invariant in (False, True):
        attend = partial(kukri.attention, is_causal=True, batch_invariant=invariant)
        found = with_gradients(attend, inputs, grad)
        wanted = with_gradients(partial(sdpa, is_causal=True), inputs, grad, torch.float32)
        assert max(map(error, found, wanted)) < 0.01
    few = with_gradients(attend, [each[-1:] for each in inputs], grad[-1:])
    assert all(each[-1:].equal(alone) for each, alone in zip(found, few, strict=True))


def block(attend):
    """As a model has it: the heads are views of one projection, and there are a learnt bias and padding."""

    def run(x, bias):
        q, k, v = x.unflatten(-1, (8, 32)).transpose(1, 2).split([4, 2, 2], 1)
        padded = attend(q, k, v, torch.arange(x.shape[1], device=x.device)[None] < 60, enable_gqa=True)
        return (attend(q, k, v, bias, enable_gqa=True) + padded).transpose(1, 2).flatten(2)

    return run


@pytest.mark.parametrize("mode", ["eager", "compiled", "checkpointed"])
def test_gradients_in_a_model(device, mode):
    function = block(kukri.attention)
    if mode == "compiled":
        function = torch.compile(function, fullgraph=True, dynamic=True, backend="aot_eager")
    if mode == "checkpointed":
        from torch.utils.checkpoint import checkpoint

        function = lambda *each: checkpoint(block(kukri.attention), *each, use_reentrant=False)  # noqa: E731
    for length in (70, 77):
        *inputs, grad = tensors(device, (2, length, 256), (1, 4, length, length), (2, length, 128), dtype=torch.half)
        wanted = with_gradients(block(sdpa), inputs, grad, torch.float64)
        for found, exact in zip(with_gradients(function, inputs, grad), wanted, strict=True):
            assert error(found, exact) < 1e-3


def test_gradients_with_offsets_and_through_the_lse(device):
    inputs = tensors(device, (100, 2, 32), (120, 1, 32), (120, 1, 32), dtype=torch.half)
    offsets = torch.tensor([[0, 30, 100], [0, 100, 120]], device=device, dtype=torch.int32)
    seen = torch.block_diag(torch.ones(30, 100), torch.ones(70, 20)).to(device).bool()

    def plain(q, k, _):
        scores = q.transpose(0, 1) @ k.permute(1, 2, 0) / 32**0.5
        return scores.masked_fill(~seen, -torch.inf).logsumexp(-1) + 0 * _.sum()

    grad = torch.randn(2, 100, device=device)
    found = with_gradients(lambda *each: kukri.varlen_attention(*each, *offsets, return_lse=True)[1], inputs, grad)
    for ours, exact in zip(found, with_gradients(plain, inputs, grad, torch.float64), strict=True):
        torch.testing.assert_close(ours.double(), exact, rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize("bad", [[0, 70, 30], [-1, 30, 100], [0, 30, 101]])
def test_bad_offsets_make_every_result_nan(device, bad, side):
    *inputs, sinks = tensors(device, (100, 2, 32), (100, 1, 32), (100, 1, 32), (2,), dtype=torch.half)
    offsets = [torch.tensor(bad if each == side else [0, 30, 100], device=device) for each in (0, 1)]
    output, lse = kukri.varlen_attention(*inputs, *offsets, sinks=sinks, return_lse=True)
    for result in (output, lse, *torch.autograd.grad(output, [*inputs, sinks], torch.ones_like(output))):
        assert result.isnan().all()


def test_autocast_and_the_operator(device):
    q, k, v = tensors(device, *[(1, 2, 70, 32)] * 3, dtype=torch.float32)
    with torch.autocast(device.type, torch.half):
        output = kukri.attention(q, k, v)
    assert torch.equal(output, kukri.attention(q.half(), k.half(), v.half()))
    output.sum().backward()
    assert q.grad.dtype == torch.float32
    arguments = (q.half().detach().requires_grad_(), k.half().detach(), v.half().detach(), *[None] * 14, "", None)
    settings = (0.0, 0.0, True, False, -1, -1, True, False, *[None] * 5, False, False)
    torch.library.opcheck(torch.ops.kukri.attention, (*arguments, *settings))


def test_autocast_leaves_a_cache_of_float8(device):
    q, k = (each.detach() for each in tensors(device, (1, 2, 1, 32), (1, 2, 40, 32), dtype=torch.float32))
    k = k.to(torch.float8_e4m3fn)
    with torch.autocast(device.type, torch.half):
        output = kukri.attention(q, k, k)
    assert torch.equal(output, kukri.attention(q.half(), k, k))


def test_a_causal_bias_is_a_causal_mask(device):
    from torch.nn.attention.bias import causal_lower_right, causal_upper_left

    q, k = tensors(device, (1, 2, 70, 32), (1, 2, 90, 32), dtype=torch.half)
    for make, diagonal in ((causal_upper_left, 0), (causal_lower_right, 20)):
        seen = torch.ones(70, 90, dtype=torch.bool, device=device).tril(diagonal)
        assert error(kukri.attention(q, k, k, make(70, 90)), sdpa(q.double(), k.double(), k.double(), seen)) < 1e-3
    with refused(ValueError, "CausalBias for 70 queries and 70 keys"):
        kukri.attention(q, k, k, causal_lower_right(70, 70))


def test_an_expression_is_differentiated(device):
    *inputs, grad = tensors(device, *[(1, 2, 70, 32)] * 4, dtype=torch.half)
    text = "3 * tanh(x / 3) + log(1 + exp(x)) * 0.5 - max(abs(x), 1.f) / (2 + x * x)"

    def plain(q, k, v):
        x = q @ k.mT / 32**0.5
        return (3 * (x / 3).tanh() + x.exp().log1p() / 2 - x.abs().clamp(min=1) / (2 + x * x)).softmax(-1) @ v

    found = with_gradients(lambda *each: kukri.attention(*each, score_mod=text), inputs, grad)
    for ours, exact in zip(found, with_gradients(plain, inputs, grad, torch.float64), strict=True):
        assert error(ours, exact) < 1e-3


def test_dropout_follows_the_generator(device):
    q, k, v = tensors(device, *[(1, 2, 70, 32)] * 3, dtype=torch.half)
    results = []
    for function in (kukri.attention, torch.compile(kukri.attention, fullgraph=True, backend="aot_eager")):
        torch.manual_seed(1)
        results.append(with_gradients(lambda *each, f=function: f(*each, dropout_p=0.5), (q, k, v), v.detach()))
    assert all(map(torch.equal, *results))
    output, _, _, dv = results[0]
    # The output is linear in v, so this holds only if both passes drop the same weights.
    torch.testing.assert_close((output.double() * v).sum(), (dv.double() * v).sum(), rtol=0, atol=0.05)


def test_what_has_no_derivative(device):
    q, slope = tensors(device, (1, 2, 70, 32), (2, 1, 1), dtype=torch.half)
    with refused(NotImplementedError, "the operand slope has no derivative"):
        kukri.attention(q, q, q, score_mod="x + slope * key", operands={"slope": slope}).sum().backward()
    with refused(ValueError, "no backward pass"):
        kukri.attention(q, q, q, key_lengths=torch.tensor([5], device=device)).sum().backward()


def test_a_prepared_call_compiles_nothing(device):
    q, k = tensors(device, (1, 4, 2, 8), (1, 1, 900, 8), dtype=torch.half)
    kukri.prepare_attention(q, k, k, return_lse=True)
    kukri.forbid_compiling(True)
    try:
        kukri.attention(q, k, k).sum().backward()
    finally:
        kukri.forbid_compiling(False)
    assert k.grad.isfinite().all()


def test_a_graph_replays_with_other_lengths_and_seeds(gpu):
    q, pages = (each.detach() for each in tensors(gpu, (2, 8, 1, 128), (256, 16, 2, 128)))
    table = torch.randperm(256, device=gpu).int().view(2, 128)
    lengths = torch.tensor([5, 9], device=gpu, dtype=torch.int32)

    def decode(**options):
        return kukri.paged_attention(q, pages, pages, table, lengths, **options)

    decode(), decode(dropout_p=0.5)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        output, dropped = decode(), decode(dropout_p=0.5)
    for values in ([2048, 700], [0, 17]):
        lengths.copy_(torch.tensor(values))
        graph.replay()
        assert torch.equal(output, decode())
        before = dropped.clone()
        graph.replay()
        assert not torch.equal(dropped, before)
