"""Gradients, against those of the same formula in PyTorch's own operators in double precision."""

import contextlib

import pytest

import kukri

torch = pytest.importorskip("torch")
F = torch.nn.functional

M, N, K = 19, 22, 13

ACTIVATIONS = {
    None: lambda x: x,
    "relu": F.relu,
    "gelu": F.gelu,
    "gelu_tanh": lambda x: F.gelu(x, approximate="tanh"),
    "silu": F.silu,
    "swiglu": lambda x: F.silu(x[..., : N // 2]) * x[..., N // 2 :],
    "geglu": lambda x: F.gelu(x[..., : N // 2]) * x[..., N // 2 :],
    "geglu_tanh": lambda x: F.gelu(x[..., : N // 2], approximate="tanh") * x[..., N // 2 :],
}


def formula(a, b, c=0, alpha=1, beta=0, bias=0, scale_a=1, scale_b=1, activation=None, clamp=None, scale_d=1):
    d = ACTIVATIONS[activation](alpha * (scale_a * a) @ (scale_b * b) + beta * c + bias)
    return (d if clamp is None else d.clamp(*clamp)) * scale_d


def compare(device, shapes, dtype=torch.float32, function=kukri.matmul, twice=False, **settings):
    """Makes a leaf for each shape, and compares the result and all gradients."""
    leaves = {
        name: torch.randn(shape, dtype=dtype, device=device, requires_grad=True) for name, shape in shapes.items()
    }
    wide = torch.complex128 if dtype.is_complex else torch.float64
    exact = {name: leaf.detach().cpu().to(wide).requires_grad_() for name, leaf in leaves.items()}
    results = []
    for run, inputs in ((function, leaves), (formula, exact)):
        d = run(**inputs, **settings)
        weights = torch.arange(d.numel(), device=d.device).reshape(d.shape) % 5 - 2
        grads = torch.autograd.grad(d, list(inputs.values()), weights.to(d.dtype), create_graph=twice)
        if twice:
            grads = torch.autograd.grad(sum(grad.square().sum() for grad in grads), list(inputs.values()))
        results.append(dict(zip(["d", *inputs], [d, *grads], strict=True)))
    tolerance = 2e-2 if dtype == torch.bfloat16 else 1e-4
    for name, expected in results[1].items():
        found = results[0][name]
        assert (found.dtype, found.shape) == (dtype, expected.shape), name
        assert (found.cpu() - expected).norm() <= tolerance * expected.norm(), name


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((M, K), (K, N)),
        ((2, 3, M, K), (K, N)),
        ((M, K), (3, K, N)),
        ((2, 1, M, K), (3, K, N)),
        ((K,), (K,)),
        ((K,), (2, K, N)),
        ((2, M, K), (K,)),
        ((0, K), (K, N)),
    ],
    ids=str,
)
def test_operands(device, a, b):
    compare(device, {"a": a, "b": b}, alpha=0.5)


def test_c_and_bias(device):
    compare(device, {"a": (2, M, K), "b": (K, N), "c": (M, N)}, beta=-2)
    compare(device, {"a": (2, M, K), "b": (K, N), "bias": (N,)})


@pytest.mark.parametrize("twice", [False, True])
@pytest.mark.parametrize(
    "name",
    [name if name == "gelu" else pytest.param(name, marks=pytest.mark.own_kernel) for name in list(ACTIVATIONS)[1:]],
)
def test_activations(device, name, twice):
    shapes = {"a": (2, M, K), "b": (K, N)} | ({} if twice and name == "relu" else {"bias": (N,)})
    compare(device, shapes, twice=twice, activation=name)


@pytest.mark.own_kernel
def test_every_term(device):
    shapes = {"a": (2, M, K), "b": (K, N), "c": (2, M, N), "bias": (M, 1), "scale_a": (M, 1), "scale_b": (N,)}
    compare(device, shapes | {"alpha": (), "beta": (), "scale_d": (1,)}, activation="silu", clamp=(-0.1, 2))


@pytest.mark.own_kernel
def test_complex(device):
    shapes = {"a": (M, K), "b": (K, N), "c": (M, N), "alpha": ()}
    compare(device, shapes, torch.complex64, beta=1 - 2j)


@pytest.mark.own_kernel
def test_bfloat16(device):
    compare(device, {"a": (2, 70, 72), "b": (72, 67), "bias": (67,)}, torch.bfloat16, activation="gelu")


@pytest.mark.own_kernel
def test_a_large_unaligned_gradient(device, monkeypatch):
    monkeypatch.setattr("kukri._backends.torch.matmul_gradients.LARGE_GRADIENT", 0)
    compare(device, {"a": (2, 70, 72), "b": (72, 67)}, torch.bfloat16)


def test_an_aligned_copy(device):
    from kukri import _core
    from kukri._backends.torch.adapter import TORCH

    if device.type == "cuda" and torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("only Hopper's kernels need one")
    matrix = torch.randn(70, 67, device=device).bfloat16()
    copy = _core.try_aligned_copy(TORCH, matrix)
    assert torch.equal(copy, matrix)
    assert copy.stride() == (128, 1)
    assert _core.try_aligned_copy(TORCH, copy) is None


def test_compiled(device):
    backend = "inductor" if device.type == "cuda" else "aot_eager"

    def layer(a, b, bias, activation):
        return kukri.matmul(a, b, bias=bias, activation=activation)

    compiled = torch.compile(layer, fullgraph=True, backend=backend, dynamic=True)
    for rows in (M, M + 1):
        compare(device, {"a": (2, rows, K), "b": (K, N), "bias": (N,)}, function=compiled, activation="gelu")


def test_the_gradient_of_a_weight_lies_as_the_weight_does(device):
    weight = torch.randn(N, K, device=device, requires_grad=True)
    (grad,) = torch.autograd.grad(kukri.matmul(torch.randn(M, K, device=device), weight.t()).sum(), weight)
    assert grad.is_contiguous()


def test_pre_activation_beside_gradients(device):
    a, b, bias = (torch.randn(shape, device=device, requires_grad=True) for shape in ((M, K), (K, N), (N,)))
    x = torch.full((M, N), torch.nan, device=device)
    kukri.matmul(a, b, bias=bias, activation="gelu", pre_activation=x).sum().backward()
    torch.testing.assert_close(x, a @ b + bias)
    torch.testing.assert_close(bias.grad, torch.autograd.grad(F.gelu(a @ b + bias).sum(), bias)[0])
    assert not x.requires_grad


def test_autograd_notices_an_overwritten_input(device):
    a, b = torch.randn(M, K, device=device), torch.randn(K, N, device=device, requires_grad=True)
    d = kukri.matmul(a, b)
    kukri.matmul(a.clone(), torch.eye(K, device=device), out=a)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        d.sum().backward()


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        (lambda a: {"out": torch.empty_like(a)}, "out is given"),
        (lambda a: {"epilogue": "x * x"}, "an epilogue has no derivative"),
        (lambda a: {"out_dtype": torch.int8}, "out_dtype is torch.int8"),
        (lambda a: {"scale_a": a[:, :2]}, "scales in blocks"),
    ],
)
def test_what_has_no_gradient_is_refused(device, options, reason):
    a = torch.ones(256, 256, device=device, requires_grad=True)
    with pytest.raises(ValueError, match=f"requires a gradient, and {reason}"):
        kukri.matmul(a, a, **options(a))


def test_a_program_that_was_traced_without_gradients_refuses_them(device):
    layer, x = kukri.nn.Linear(K, N, device=device, activation="gelu"), torch.ones(M, K, device=device)
    with torch.no_grad():
        program = torch.export.export(layer, (x,)).module()
    with pytest.raises(RuntimeError, match="traced without gradients"):
        program(x).sum().backward()


@pytest.mark.parametrize("function", [kukri.matmul, kukri.conv1d, kukri.symm], ids=lambda function: function.__name__)
def test_a_traced_program_refuses_tangents(device, function):
    a = torch.ones(4, 4, 4, device=device)
    forward_ad = torch.autograd.forward_ad

    class Program(torch.nn.Module):
        def forward(self, x):
            return function(x, a).sum() + x

    exported = torch.export.export(Program(), (a,)).module()
    with pytest.raises(NotImplementedError, match="jvp"):
        torch.func.jvp(exported, (a,), (a,))
    expected = function(a, a)
    with forward_ad.dual_level():
        assert torch.equal(function(a, a), expected)
        for program in (exported, torch.compile(Program(), backend="aot_eager")):
            with pytest.raises(NotImplementedError, match="jvp"):
                program(forward_ad.make_dual(a, a))
    torch.compiler.reset()


@pytest.mark.parametrize("function", [kukri.matmul, kukri.conv1d, kukri.symm], ids=lambda function: function.__name__)
def test_no_tangent_is_lost_in_silence(device, function):
    a = torch.ones(4, 4, 4, device=device)

    def tangent(x):
        return torch.func.jvp(lambda x: function(x, a), (x,), (x,))[1]

    def outer_tangent(x):
        return torch.func.jvp(lambda x: torch.func.jvp(lambda y: function(x, a).sum() * y, (a,), (a,))[1], (x,), (x,))

    for run in (torch.compile(tangent, backend="aot_eager"), outer_tangent):
        with contextlib.suppress(NotImplementedError):
            assert torch.utils._pytree.tree_leaves(run(a))[-1].all()
    torch.compiler.reset()
