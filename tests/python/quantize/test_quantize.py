"""kukri.quantize in PyTorch and JAX, and its results in a product."""

import numpy as np
import pytest

import kukri

torch = pytest.importorskip("torch")

E4M3 = torch.float8_e4m3fn
BLOCKS = [(1, None), (None, 1), (None, None), (1, 128), (128, 1), (128, 128)]


def reference(x, block):
    """By PyTorch's operators, a block at a time."""
    x = x.float()
    sides = [side or extent for side, extent in zip(block, x.shape[-2:], strict=True)]
    rows = [[each.abs().amax((-2, -1), True) for each in row.split(sides[1], -1)] for row in x.split(sides[0], -2)]
    scales = (torch.cat([torch.cat(row, -1) for row in rows], -2).double() / 448).float()
    factors = (1 / scales.double()).float().repeat_interleave(sides[0], -2).repeat_interleave(sides[1], -1)
    return (x * factors[..., : x.shape[-2], : x.shape[-1]]).to(E4M3), scales


def assert_same(found, expected):
    for each, other in zip(found, expected, strict=True):
        assert (each.dtype, each.shape, each.is_contiguous()) == (other.dtype, other.shape, True)
        assert torch.equal(each.float(), other.float())


@pytest.mark.parametrize("block", BLOCKS)
def test_both_orientations_of_a_batch(device, block):
    x = torch.randn(2, 1, 131, 24, device=device).bfloat16()
    expected = *reference(x, block), *reference(x.mT, block)
    assert_same(kukri.quantize(x, E4M3, block=block, transposed=True), expected)
    assert_same(kukri.quantize(x, E4M3, block=block), expected[:2])


def test_a_vector_and_no_rows(device):
    x = torch.randn(24, device=device).bfloat16()
    assert_same(kukri.quantize(x, E4M3), [each[0] for each in reference(x[None], (1, None))])
    values, scales, _, turned = kukri.quantize(x.expand(0, 24), E4M3, transposed=True)
    assert (values.shape, scales.shape) == ((0, 24), (0, 1))
    assert (turned == torch.finfo(torch.float32).tiny).all()


@pytest.mark.parametrize("blocks", [((1, None), (1, None)), ((1, 128), (128, 128))])
def test_the_results_suit_matmul_and_hide_nothing(device, blocks):
    x, weight = (torch.randn(rows, 272, device=device).bfloat16() for rows in (16, 144))
    x[1], x[2], x[3, 200] = 0, 1e-39, torch.inf
    (a, scale_a), (b, scale_b) = (
        kukri.quantize(each, E4M3, block=block) for each, block in zip((x, weight), blocks, strict=True)
    )
    y = kukri.matmul(a, b.T, scale_a=scale_a, scale_b=scale_b.T).float()
    assert y[3].isnan().all()
    assert not y[1].any()
    assert y[2].isfinite().all()
    expected = x[4:].float() @ weight.float().T
    assert (y[4:] - expected).norm() < 0.05 * expected.norm()


def test_compiled_with_any_number_of_rows(device):
    torch.compiler.reset()
    run = torch.compile(
        lambda x: kukri.quantize(x, E4M3, block=(1, 128), transposed=True),
        backend="aot_eager",
        fullgraph=True,
        dynamic=True,
    )
    for rows in (5, 130):
        x = torch.randn(rows, 24, device=device).bfloat16()
        assert_same(run(x), (*reference(x, (1, 128)), *reference(x.T, (1, 128))))


def test_jax(jax_xp):
    jax = pytest.importorskip("jax")
    x = torch.randn(3, 5, 24).bfloat16()
    run = jax.jit(lambda x: kukri.quantize(x, jax.numpy.float8_e4m3fn, block=(None, 1)))
    for found, expected in zip(run(jax_xp.put(x.float().numpy(), "bfloat16")), reference(x, (None, 1)), strict=True):
        assert np.array_equal(np.asarray(found, np.float32), expected.float().numpy())


def test_mistakes(device):
    x = torch.randn(4, 24, device=device).bfloat16()
    with pytest.raises(TypeError, match="dtype is uint8"):
        kukri.quantize(x, torch.uint8)
    with pytest.raises(TypeError, match="x has the dtype float64"):
        kukri.quantize(x.double(), E4M3)
    with pytest.raises(ValueError, match=r"block is \(1, 64\)"):
        kukri.quantize(x, E4M3, block=(1, 64))
    with pytest.raises(ValueError, match=r"block is \(1, 128.0\)"):
        kukri.quantize(x, E4M3, block=(1, 128.0))
    with pytest.raises(TypeError, match=r"^dtype is 'int8'"):
        kukri.quantize(x, "int8")
    with pytest.raises(ValueError, match="two dimensions"):
        kukri.quantize(x[0], E4M3, transposed=True)
    with pytest.raises(NotImplementedError, match="no derivative"):
        kukri.quantize(x.requires_grad_(), E4M3)[1].sum().backward()
