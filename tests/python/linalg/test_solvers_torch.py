"""The solvers against torch.linalg: results, gradients, compiling and CUDA graphs."""

import pytest

import kukri
from frameworks import refused
from matrices import COMPLEX, REAL, K, N, definite, general, normal

torch = pytest.importorskip("torch")
assert_close = torch.testing.assert_close


def tensor(device, values, requires_grad=False):
    return torch.tensor(values, device=device, requires_grad=requires_grad)


def gradients(function, inputs, order):
    """The result, and the first or second derivatives of a fixed function of it."""
    inputs = [x.detach().requires_grad_() for x in inputs]
    found = results = (function(*inputs),)
    for step in range(order):
        loss = sum((x * torch.arange(x.numel(), device=x.device).view(x.shape).cos()).sin().real.sum() for x in found)
        found = torch.autograd.grad(loss, inputs, create_graph=step + 1 < order)
    return [x.detach().resolve_conj() for x in (*results, *found)]


def check_gradients(ours, theirs, *inputs, order=1):
    assert_close(gradients(ours, inputs, order), gradients(theirs, inputs, order), rtol=1e-9, atol=1e-11)


def test_lu_is_pytorchs(device):
    a, b = tensor(device, normal(2, N, N)), tensor(device, normal(2, N, K))
    ours, theirs = kukri.lu_factor(a), torch.linalg.lu_factor(a)
    assert_close(tuple(ours), tuple(theirs))
    assert_close(kukri.lu_solve(theirs.LU, theirs.pivots.long(), b), torch.linalg.solve(a, b))
    shared = theirs.LU[0].expand(2, N, N), theirs.pivots[0].expand(2, N)
    assert_close(kukri.lu_solve(*shared, b), torch.linalg.solve(a[0], b))


def test_the_failure_is_pytorchs(device):
    with refused(torch.linalg.LinAlgError, "pivot 1 "):
        kukri.cholesky(tensor(device, -definite(), requires_grad=True))


def test_lazy_conjugates_and_negations(device):
    a, b = tensor(device, definite(dtype=COMPLEX)), tensor(device, normal(N, K, dtype=COMPLEX))
    assert_close(kukri.cholesky(a.conj()), torch.linalg.cholesky(a.conj()))
    assert_close(kukri.solve(a.mH, b.conj()), torch.linalg.solve(a.mH, b.conj()))
    expected = torch.linalg.solve_triangular(a.conj(), b, upper=True)
    assert_close(kukri.solve_triangular(a.conj(), b, upper=True), expected)
    assert_close(kukri.solve_triangular(a.conj(), b, upper=True, out=torch.empty_like(b).conj()), expected)
    assert_close(kukri.solve(a.real, b.conj().imag), torch.linalg.solve(a.real, -b.imag))


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("upper", [False, True])
def test_gradients_of_cholesky_and_its_solve(device, upper, order):
    a, b = tensor(device, definite(2, dtype=COMPLEX)), tensor(device, normal(N, K, dtype=COMPLEX))
    check_gradients(
        lambda a: kukri.cholesky(a, upper=upper), lambda a: torch.linalg.cholesky(a, upper=upper), a, order=order
    )
    check_gradients(
        lambda factor, b: kukri.cholesky_solve(b, factor, upper),
        lambda factor, b: torch.cholesky_solve(b, factor.triu() if upper else factor.tril(), upper),
        a / N,
        b,
        order=order,
    )


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize(
    ("left", "of_a", "of_b"), [(True, (), (2, N, K)), (False, (), (2, K, N)), (False, (2,), (K, N)), (True, (2,), (N,))]
)
def test_gradients_of_solve(device, left, of_a, of_b, order):
    a, b = tensor(device, general(*of_a, dtype=COMPLEX)), tensor(device, normal(*of_b, dtype=COMPLEX))
    check_gradients(
        lambda a, b: kukri.solve(a, b, left=left), lambda a, b: torch.linalg.solve(a, b, left=left), a, b, order=order
    )


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize(("upper", "left", "unit"), [(False, True, False), (True, False, True)])
def test_gradients_of_solve_triangular(device, upper, left, unit, order):
    a = tensor(device, definite(dtype=COMPLEX) / (4 * N))
    b = tensor(device, normal(2, *((N, K) if left else (K, N)), dtype=COMPLEX) / 10)
    keywords = {"upper": upper, "left": left, "unitriangular": unit}
    check_gradients(
        lambda a, b: kukri.solve_triangular(a, b, **keywords),
        lambda a, b: torch.linalg.solve_triangular(a, b, **keywords),
        a,
        b,
        order=order,
    )


def test_the_gradient_of_lu_solve_reaches_only_b(device):
    factors, pivots = torch.linalg.lu_factor(tensor(device, general()))
    b = tensor(device, normal(N, K))
    check_gradients(
        lambda b: kukri.lu_solve(factors, pivots, b), lambda b: torch.linalg.lu_solve(factors, pivots, b), b
    )
    with refused(NotImplementedError, "kukri.lu_solve has no derivative for LU"):
        kukri.lu_solve(factors.requires_grad_(), pivots, b).sum().backward()


def test_no_gradient_is_dropped(device):
    a, x = tensor(device, general(), requires_grad=True), tensor(device, normal(N))
    results = {
        "lu_factor": kukri.lu_factor(a).LU,
        "refined_solve": kukri.refined_solve(a, x).result,
        "gemv": kukri.gemv(a.detach(), x, alpha=a[0, 0]),
    }
    for name, result in results.items():
        with refused(NotImplementedError, f"kukri.{name} has no derivative"):
            result.sum().backward()
    with refused(ValueError, "requires a gradient, and out is given"):
        kukri.solve(a, x, out=torch.empty_like(x))


def test_autograd_notices_a_write(device):
    a = tensor(device, definite())
    product = tensor(device, normal(N, N), requires_grad=True) * a
    kukri.lu_factor(a, out=(a, torch.empty(N, dtype=torch.int32, device=device)))
    with refused(RuntimeError, "modified by an inplace operation"):
        product.sum().backward()


def everything(linalg, cholesky_solve):
    def function(a, b):
        factor = linalg.cholesky(a)
        x = linalg.solve_triangular(factor, cholesky_solve(b, factor), upper=False)
        return linalg.solve(a, x) + linalg.solve_ex(a, b[:, 0]).result[:, None]

    return function


@pytest.mark.parametrize("dynamic", [False, True])
def test_compiling(device, dynamic):
    torch.compiler.reset()
    ours = torch.compile(everything(kukri, kukri.cholesky_solve), fullgraph=True, backend="aot_eager", dynamic=dynamic)
    a, b = tensor(device, definite(dtype=COMPLEX)), tensor(device, normal(N, K, dtype=COMPLEX))
    check_gradients(ours, everything(torch.linalg, torch.cholesky_solve), a, b)
    with refused(torch.linalg.LinAlgError, "pivot 1 "):
        ours((-a).requires_grad_(), b.requires_grad_())


def test_compiled_calls_may_write_their_arguments(device):
    def step(a, pivots, x, total):
        factors = kukri.lu_factor(a, out=(a, pivots))
        return kukri.gemv(a, kukri.lu_solve(*factors, x), c=total, beta=x[0], out=total)

    a, x, total = (tensor(device, values) for values in (general(), normal(N), normal(N)))
    pivots = torch.zeros(N, dtype=torch.int32, device=device)
    factors = torch.linalg.lu_factor(a)
    expected = factors.LU @ torch.linalg.solve(a, x) + x[0] * total
    assert_close(torch.compile(step, fullgraph=True, backend="aot_eager")(a, pivots, x, total), expected)
    assert_close((a, pivots, total), (*factors, expected))


def test_meta_tensors():
    found = kukri.lu_factor_ex(torch.empty(2, N, K, device="meta"))
    assert [(x.shape, x.dtype) for x in found] == [
        ((2, N, K), torch.float32),
        ((2, K), torch.int32),
        ((2,), torch.int32),
    ]


def test_inductor(gpu):
    a, b = tensor(gpu, definite(n=200)), tensor(gpu, normal(200, K))
    ours = torch.compile(everything(kukri, kukri.cholesky_solve), fullgraph=True)
    check_gradients(ours, everything(torch.linalg, torch.cholesky_solve), a, b)


@pytest.mark.parametrize("n", [N, 700])
def test_cuda_graphs(gpu, n):
    a, b = tensor(gpu, definite(n=n, dtype=REAL)), tensor(gpu, normal(n, K))

    def run():
        return kukri.cholesky_ex(a), kukri.lu_factor_ex(a), kukri.solve_ex(a, b)

    run()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        cholesky, lu, solved = run()
        with refused(RuntimeError, "cannot be captured in a CUDA graph"):
            kukri.cholesky(a)
    a.mul_(2)
    graph.replay()
    assert_close(
        (cholesky.L, lu.LU, solved.result),
        (torch.linalg.cholesky(a), torch.linalg.lu_factor(a).LU, torch.linalg.solve(a, b)),
    )
    assert [int(x.info) for x in (cholesky, lu, solved)] == [0, 0, 0]
    a[:, 4] = 0
    graph.replay()
    assert [int(x.info) for x in (cholesky, lu, solved)] == [5, 5, 5]
