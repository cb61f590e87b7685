"""Gradients of 16-bit calls that fit their type, though something on the way to them does not."""

import pytest

import kukri
from matmul.test_autograd import ACTIVATIONS

torch = pytest.importorskip("torch")
F = torch.nn.functional
f16, bf16, f32 = torch.float16, torch.bfloat16, torch.float32

K = 16


def formula(product, c=0, alpha=1, beta=0, bias=0, scale_a=1, scale_b=1, activation=None, clamp=None, scale_d=1, **_):
    x = alpha * scale_a * scale_b * product + beta * c + bias
    d = F.silu(x[..., :1]) * x[..., 1:] if activation == "swiglu" else ACTIVATIONS[activation](x)
    return (d if clamp is None else d.clamp(*clamp)) * scale_d


def full(value, *shape, dtype=f16):
    return torch.as_tensor(value, dtype=torch.float64).expand(shape).to(dtype).contiguous()


def compare(device, a, b, grad, function=kukri.matmul, product=torch.matmul, **terms):
    """Each element of each gradient must be the true one, rounded to its type. It returns those of a."""
    tensors = {"a": a, "b": b} | {name: term for name, term in terms.items() if torch.is_tensor(term)}
    ours = {name: tensor.to(device, copy=True).requires_grad_() for name, tensor in tensors.items()}
    exact = {name: tensor.double().requires_grad_() for name, tensor in tensors.items()}
    leaves = list(ours.values()), list(exact.values())
    d = function(ours.pop("a"), ours.pop("b"), **(terms | ours))
    grad = full(grad, *d.shape, dtype=d.dtype)
    found = torch.autograd.grad(d, leaves[0], grad.to(device))
    expected = torch.autograd.grad(
        formula(product(exact.pop("a"), exact.pop("b")), **(terms | exact)), leaves[1], grad.double()
    )
    for name, value, true in zip(tensors, found, expected, strict=True):
        info = torch.finfo(value.dtype)
        tolerances = {"rtol": max(info.eps, 1e-5), "atol": info.smallest_normal * info.eps}
        torch.testing.assert_close(
            value.cpu(), true.to(value.dtype), **tolerances, msg=f"{name}: {value} is not {true}"
        )
    return found[0].cpu()


@pytest.mark.parametrize("activation", ["gelu", "gelu_tanh", "silu"])
def test_the_slope_where_x_overflows_float16(device, activation):
    found = compare(device, full(16, 1, K), full([-300, 1], K, 2), 1, activation=activation)
    assert torch.equal(found, full(1, 1, K))


def test_a_gated_half_beyond_float16(device):
    compare(device, full(16, 1, K), full([2**-12, 300], K, 2), 2**-8, activation="swiglu")


def test_a_float32_gradient_beyond_float16(device):
    found = compare(device, full(1, 1, K), full(1, K, 1), 1e5, alpha=1e-3, out_dtype=f32)
    assert torch.equal(found, full(100, 1, K))


def test_a_small_scale(device):
    found = compare(device, full(1, 1, K), full(1000, K, 1), 1e-3, scale_b=full(1e-5, dtype=f32), out_dtype=f32)
    assert torch.equal(found, full(1e-5, 1, K))


def test_a_pre_activation_beyond_float16(device):
    found = compare(device, full(100, 1, K), full(100, K, 1), 1, activation="gelu", scale_d=1 / 64)
    assert torch.equal(found, full(1.5625, 1, K))


def own(*values):
    return pytest.param(*values, marks=pytest.mark.own_kernel)


# The elements of a and b, the result's gradient, and the terms, for a product of 2 x K by K x 2.
PRODUCTS = {
    "cancelling": (1, 1, [1000.25, -1000], {"out_dtype": f32}),
    "scale_d_large": (1e-3, 1e-3, 1000, {"scale_d": 1000.0}),
    "scale_d_small": (1000, 1000, 1e-3, {"scale_d": 1e-6}),
    "gelu_far_left": (100, -100, 1, {"activation": "gelu", "scale_d": 1 / 64}),
    "column_scales": own(1000, 1000, 1e-3, {"scale_b": full([1e-5, 2e-5], 2, dtype=f32)}),
    "row_scales": own(1e-3, 1e-3, 1000, {"scale_a": full([[1e3], [2e3]], 2, 1, dtype=f32)}),
    "learnt_scalars": own(100, 100, 1e-3, {"alpha": full(1e-4), "scale_d": full(1e-3)}),
    "learnt_beta": own(1, 1, 300, {"c": full(300, 2, 2), "beta": full(1e-3, dtype=f32)}),
    "wide_c": own(1, 1, 1e-3, {"c": full(1, 2, 2, dtype=f32), "beta": 1e-6}),
    "broadcast_c": own(0, 0, [[1000], [-999]], {"c": full(1, 2), "beta": 100.0}),
    "wide_bias": own(0.1, -2, 1e-4, {"bias": full(0.5, 2, dtype=f32), "activation": "silu"}),
    "relu_near_0": own(1e-5, 1e-5, 1, {"activation": "relu", "scale_d": 1e5}),
    "clamp_edge": own(1, 0.375, 1, {"bias": full([1e-3, -1e-3], 2), "clamp": (0, 6)}),
    "gated": own(100, [1e-3, 100], 1, {"activation": "swiglu", "scale_d": 1e-4}),
}


@pytest.mark.parametrize(("a", "b", "grad", "terms"), PRODUCTS.values(), ids=PRODUCTS)
def test_products(device, a, b, grad, terms):
    compare(device, full(a, 2, K), full(b, K, 2), grad, **terms)


def test_bfloat16_takes_any_float32_gradient_to_its_own_tensor_cores(device):
    a, b = full(1, 2, K, dtype=bf16), full(1, K, 2, dtype=bf16)
    compare(device, a, b, 2.0**100, alpha=2.0**-90, out_dtype=f32)
    weights = full(1, K, 2 * K, dtype=bf16).to(device)
    d = kukri.matmul(a[:1].to(device).requires_grad_(), weights, out_dtype=f32)
    grad = torch.ones_like(d)
    with Dtypes() as dtypes:
        d.backward(grad)
    assert dtypes.seen == {bf16}


@pytest.mark.own_kernel
def test_float32_operands_of_a_narrow_result(device):
    a, b = full(100, 2, K, dtype=f32), full([100, -0.002], K, 2, dtype=f32)
    compare(device, a, b, 1e-3, activation="silu", out_dtype=f16)


@pytest.mark.own_kernel
@pytest.mark.parametrize(("dtype", "x"), [(f16, torch.inf), (torch.int8, 127), (torch.float8_e4m3fn, 448)])
def test_a_narrow_pre_activation_of_the_callers(device, dtype, x):
    kept = torch.empty(1, 1, dtype=dtype, device=device)

    def function(a, b, **terms):
        return kukri.matmul(a, b, pre_activation=kept, **terms)

    compare(device, full(100, 1, K), full(100, K, 1), 1, function, activation="gelu", scale_d=1 / 64)
    assert kept.float().item() == x


def test_a_broadcast_operand(device):
    compare(device, full(1, 1, K), full(100, 2, K, 1), [[[1000]], [[-999]]])


def test_compiled(device):
    function = torch.compile(lambda a, b, **terms: kukri.matmul(a, b, **terms), fullgraph=True, backend="aot_eager")
    compare(device, full(100, 1, K), full(100, K, 1), 1, function, activation="gelu", scale_d=1 / 64)


def test_packed_weights(device):
    weights = kukri.pack_weights(full(1, 128, K, dtype=torch.int8), full(1, 1, K)).to(device)
    a = full(1, 1, 128).to(device).requires_grad_()
    d = kukri.matmul(a, weights, alpha=1e-3, out_dtype=f32)
    d.backward(torch.full_like(d, 1e5))
    assert torch.equal(a.grad.cpu(), full(100 * K, 1, 128))


@pytest.mark.parametrize("form", ["rows", own("slots"), own("along_k")])
def test_groups(device, form):
    a, b, indices, product = {
        "rows": ((2, K), (1, K, 2), {"offsets": [2]}, lambda a, b: a @ b[0]),
        "slots": ((1, 2, K), (1, K, 2), {"counts": [2]}, torch.matmul),
        "along_k": ((2, K), (K, 2), {"offsets": [K]}, lambda a, b: (a @ b)[None]),
    }[form]

    def function(a, b, **terms):
        return kukri.grouped_matmul(
            a, b, **{name: torch.tensor(ends).to(device) for name, ends in indices.items()}, **terms
        )

    compare(device, full(1, *a), full(1, *b), 1e5, function, product, alpha=1e-3, out_dtype=f32)


@pytest.mark.own_kernel
def test_a_row_that_is_gathered_many_times(device):
    def function(a, b):
        ends, gather = torch.tensor([3], device=device), torch.zeros(3, dtype=torch.int32, device=device)
        return kukri.grouped_matmul(a, b, ends, gather=gather)

    compare(device, full(1, 1, K), full(100, 1, K, 1), [[1000], [-999], [2]], function, lambda a, b: a[[0] * 3] @ b[0])


CONVOLUTIONS = {
    "wide_result": (f16, 1e-3, 1e-3, 1e5, {"out_dtype": f32}),
    "cancelling": own(f16, 1, 1, [[1000.25], [-1000]], {"out_dtype": f32}),
    "narrow_gelu": own(f32, 100, -100, 1, {"out_dtype": f16, "activation": "gelu"}),
    "narrow_relu": own(f32, 1e-5, 1e-5, 1, {"out_dtype": f16, "activation": "relu"}),
    "wide_c": own(f16, 1, 1, 1e-3, {"c": full(1, 1, 2, 1, dtype=f32), "beta": 1e-6}),
}


@pytest.mark.parametrize(("dtype", "x", "w", "grad", "terms"), CONVOLUTIONS.values(), ids=CONVOLUTIONS)
def test_convolutions(device, dtype, x, w, grad, terms):
    compare(device, full(x, 1, K, 2, dtype=dtype), full(w, 2, K, 2, dtype=dtype), grad, kukri.conv1d, F.conv1d, **terms)


class Dtypes(torch.utils._python_dispatch.TorchDispatchMode):
    """Collects those of every matrix that is made."""

    def __init__(self):
        super().__init__()
        self.seen = set()

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        tensors = result if isinstance(result, (list, tuple)) else [result]
        self.seen.update(tensor.dtype for tensor in tensors if torch.is_tensor(tensor) and tensor.numel() > K)
        return result


@pytest.mark.parametrize("dtype", [f16, own(bf16)])
def test_a_plain_layer_makes_nothing_wider(device, dtype):
    layer = kukri.nn.Linear(K, K, activation="gelu", device=device, dtype=dtype)
    x = torch.ones(K, K, device=device, dtype=dtype, requires_grad=True)
    with Dtypes() as dtypes:
        layer(x).backward(torch.ones_like(x))
    assert dtypes.seen == {dtype}
