"""Tensors whose memory does not hold their values give what plain ones give, in calls and in their plans."""

import pytest

import kukri
from frameworks import refused

torch = pytest.importorskip("torch")
assert_close = torch.testing.assert_close

pytestmark = pytest.mark.filterwarnings("ignore:ComplexHalf support is experimental")

M, N, K = 19, 22, 13
WRITTEN = ("out", "pre_activation", "amax")


def whole(device, *shape, dtype=torch.float16):
    real = torch.randint(1, 4, shape).float()
    return (torch.complex(real, real % 3 + 1) if dtype.is_complex else real).to(device, dtype)


def negated(tensor):
    return torch._neg_view(-tensor)


def conjugated(tensor):
    return tensor.conj().resolve_conj().conj()


def compare(function, view, arguments, **settings):
    """Makes each argument lazy in turn, with the same values."""

    def run(lazy):
        given = {name: view(value) if name == lazy else value.clone() for name, value in arguments.items()}
        return [function(**given, **settings), *(given[name] for name in WRITTEN if name in given)]

    expected = run(None)
    for name in arguments:
        assert_close(run(name), expected, msg=lambda text, name=name: f"{name}: {text}")


def test_the_imaginary_part_of_a_conjugate(device):
    for dtype in (torch.float16, torch.float32):
        z, b = torch.view_as_complex(whole(device, M, K, 2, dtype=dtype)), whole(device, K, N, dtype=dtype)
        assert_close(kukri.matmul(z.conj().imag, b), -z.imag @ b)


def test_negated_terms_of_a_product(device):
    shapes = {"a": (M, K), "b": (K, N), "c": (M, N), "bias": (N,), "out": (M, N), "pre_activation": (M, N)}
    arguments = {name: whole(device, *shape) for name, shape in shapes.items()}
    arguments |= {name: whole(device) for name in ("alpha", "beta", "scale_d")}
    arguments |= {name: whole(device, dtype=torch.float32) for name in ("scale_a", "scale_b", "amax")}
    compare(kukri.matmul, negated, arguments)


def test_negated_bytes(device):
    compare(
        kukri.matmul, negated, {"a": whole(device, M, K, dtype=torch.int8), "b": whole(device, K, N, dtype=torch.int8)}
    )


def test_negated_terms_of_a_convolution(device):
    shapes = {"input": (2, 16, 7, 6), "weight": (24, 16, 3, 2), "bias": (24,), "c": (2, 24, 5, 5), "out": (2, 24, 5, 5)}
    compare(kukri.conv2d, negated, {name: whole(device, *shape) for name, shape in shapes.items()}, beta=1)


def test_a_negated_gradient(device):
    a, b, grad = whole(device, M, K).requires_grad_(), whole(device, K, N), whole(device, M, N)
    assert_close(torch.autograd.grad(kukri.matmul(a, b), a, negated(grad))[0], grad @ b.T)


@pytest.mark.parametrize("view", [negated, conjugated])
def test_arguments_of_routines(device, view):
    a, b, c, out = (whole(device, K, K, dtype=torch.complex128) for _ in range(4))
    scalar = whole(device, dtype=torch.complex128)
    compare(kukri.symm, view, {"a": a, "b": b, "c": c, "out": out}, alpha=1j, beta=2)
    compare(kukri.solve, view, {"a": a + 99 * torch.eye(K, device=device), "b": b, "out": out})
    assert_close(kukri.symm(a, b, c=c, beta=view(scalar)), kukri.symm(a, b, c=c, beta=scalar))


@pytest.mark.own_kernel
def test_conjugated_terms_of_a_product(device):
    shapes = {"a": (M, K), "b": (K, N), "c": (M, N), "bias": (N,), "out": (M, N), "pre_activation": (M, N), "beta": ()}
    compare(
        kukri.matmul, conjugated, {name: whole(device, *shape, dtype=torch.complex64) for name, shape in shapes.items()}
    )


def test_zeros_without_memory(device):
    zeros = torch._efficientzerotensor((M, K), device=device)
    assert_close(kukri.matmul(zeros, whole(device, K, N, dtype=torch.float32)), torch.zeros(M, N, device=device))


def test_sources_of_packed_weights(device):
    values, scales = whole(device, 128, 16, dtype=torch.int8), whole(device, 1, 16)
    compare(lambda **arrays: kukri.pack_weights(**arrays).data, negated, {"values": values, "scales": scales})
    zeros = torch._efficientzerotensor(values.shape, dtype=torch.int8, device=device)
    assert_close(kukri.pack_weights(zeros, scales).data, kukri.pack_weights(0 * values, scales).data)


def test_an_out_that_shares_memory_until_it_is_written(device):
    a, b, original = (whole(device, *shape, dtype=torch.float32) for shape in ((M, K), (K, N), (M, N)))
    before = original.clone()
    assert_close(kukri.matmul(a, b, out=torch._lazy_clone(original)), a @ b)
    assert_close(original, before)


def test_a_lazy_call_checks_out(device):
    a, b = negated(whole(device, M, K)), whole(device, K, N)
    for function in (kukri.matmul, kukri.matmul_workspace):
        with refused(TypeError, "and out_dtype is"):
            function(a, b, out=whole(device, M, N), out_dtype=torch.float32)
        with refused(ValueError, "out has the shape (19, 13): it must be (19, 22)"):
            function(a, b, out=whole(device, M, K))


def test_plans_take_lazy_tensors(device):
    a, b, c, beta = (whole(device, *shape, dtype=torch.complex64) for shape in ((M, K), (K, N), (M, N), ()))
    assert kukri.matmul_workspace(a, b, c=c, beta=beta.conj()) == kukri.matmul_workspace(a, b, c=c, beta=beta)
    a, b = whole(device, M, K, dtype=torch.int8), whole(device, K, N, dtype=torch.int8)
    assert kukri.prepare_matmul(a, negated(b)) == kukri.matmul_workspace(a, b)
    x, w = whole(device, 2, 16, 7, 6), whole(device, 24, 16, 3, 2)
    assert kukri.convolve_workspace(negated(x), w) == kukri.convolve_workspace(x, w) > 0


def test_plans_follow_autocast(device):
    a, b, x, w = (whole(device, *shape) for shape in ((M, K), (K, N), (2, 16, 7, 6), (24, 16, 3, 2)))
    expected = kukri.matmul_workspace(a, b), kukri.convolve_workspace(x, w)
    with torch.autocast(device.type, torch.float16):
        assert (kukri.matmul_workspace(a, b.float()), kukri.convolve_workspace(x, w.float())) == expected


def test_plans_take_a_stream_and_offsets(device):
    a, b, offsets = whole(device, M, K), whole(device, 2, K, N), torch.tensor([3, M], device=device)
    stream = torch.cuda.Stream() if device.type == "cuda" else None
    assert kukri.matmul_workspace(a, b, offsets, stream=stream) == kukri.matmul_workspace(a, b, offsets=offsets)


@pytest.mark.own_kernel
def test_preparing_covers_a_call_that_records(device):
    a, b = whole(device, M, K).requires_grad_(), whole(device, K, N)
    kukri.prepare_matmul(a, b, activation="relu", alpha=2)
    kukri.forbid_compiling()
    try:
        recorded = kukri.matmul(a, b, activation="relu", alpha=2)
        assert_close(kukri.matmul(a.detach(), b, activation="relu", alpha=2), recorded)
    finally:
        kukri.forbid_compiling(False)
