"""Grouped products with autograd, torch.compile and CUDA graphs, against a loop in PyTorch's own operators."""

import runpy
from pathlib import Path

import pytest

import kukri
from matmul.test_grouped import ENDS, ROWS, SHORT, G, K, N, spans

torch = pytest.importorskip("torch")
assert_close = torch.testing.assert_close

EXAMPLE = runpy.run_path(str(Path(__file__).parents[3] / "examples" / "moe_layer.py"))


def finish(x, activation):
    if activation == "swiglu":
        return torch.nn.functional.silu(x[:, : N // 2]) * x[:, N // 2 :]
    return torch.nn.functional.gelu(x) if activation else x


def of_group(term, group, column=False):
    """Of a bias or a scale."""
    if not torch.is_tensor(term) or term.dim() < 2:
        return term
    term = term[group % len(term)]
    return term[:, None] if column and term.dim() == 1 else term


def looped(a, b, offsets=None, counts=None, gather=None, scatter=None, out_rows=None, activation=None, **terms):
    """It never touches a row outside the groups, and gives NaN for those of the result."""
    given = {"alpha": 1, "beta": 0, "c": 0, "bias": 0, "scale_a": 1, "scale_b": 1, "scale_d": 1} | terms

    def formula(product, group, rows, scale_a, c):
        bias = of_group(given["bias"], group)
        bias = bias[rows] if torch.is_tensor(bias) and bias.dim() == 2 and len(bias) > 1 else bias
        x = given["alpha"] * scale_a * product * of_group(given["scale_b"], group) + given["beta"] * c + bias
        return finish(x, activation) * given["scale_d"]

    def pick(term, *index):
        return term[index] if torch.is_tensor(term) else term

    if b.dim() == 2:
        products = [a[:, part] @ b[part] for part in spans(offsets.tolist())]
        scales = [of_group(given["scale_a"], group, True) for group in range(len(products))]
        return torch.stack([formula(x, g, slice(None), scales[g], pick(given["c"], g)) for g, x in enumerate(products)])
    width = N // 2 if activation == "swiglu" else N
    if counts is not None:
        d = a.new_full((*a.shape[:2], width), torch.nan)
        for group, count in enumerate(counts.tolist()):
            rows = slice(count)
            scale_a = pick(given["scale_a"], group, rows, None)
            d[group, rows] = formula(a[group, rows] @ b[group], group, rows, scale_a, pick(given["c"], group, rows))
        return d
    sources = torch.arange(len(a)) if gather is None else gather
    places = torch.arange(len(sources)) if scatter is None else scatter
    d = a.new_full((out_rows or len(sources), width), torch.nan)
    for group, rows in enumerate(spans(offsets.tolist())):
        exists = (sources[rows] >= 0)[:, None]
        scale_a = pick(given["scale_a"], sources[rows], None)
        x = formula(torch.where(exists, a[sources[rows]], 0) @ b[group], group, rows, scale_a, pick(given["c"], rows))
        d[places[rows][places[rows] >= 0]] = x[places[rows] >= 0]
    return d


def compare(device, shapes, indices, dtype=torch.float32, function=kukri.grouped_matmul, twice=False, **settings):
    """The result and every gradient. NaN fills the unwritten rows of the result's gradient, and those of a and c."""
    inputs = {name: torch.randn(shape).to(dtype) for name, shape in shapes.items()}
    indices = {name: torch.as_tensor(numbers) for name, numbers in indices.items()}
    for name in {"a", "c"} & set(shapes):
        if "counts" in indices:
            inputs[name][torch.arange(shapes[name][1]) >= indices["counts"][:, None]] = torch.nan
        elif len(shapes["b"]) == 3 and not (name == "a" and "gather" in indices):
            inputs[name][indices["offsets"][-1] :] = torch.nan
    results = []
    for run, place, wide in ((looped, "cpu", torch.float64), (function, device, dtype)):
        leaves = {name: tensor.to(place, wide, copy=True).requires_grad_() for name, tensor in inputs.items()}
        d = run(**leaves, **{name: tensor.to(place) for name, tensor in indices.items()}, **settings)
        if run is looped:
            unwritten = d.isnan()
            of_d = torch.randn(d.shape).to(dtype).masked_fill(unwritten, torch.nan)
        grads = torch.autograd.grad(d, list(leaves.values()), of_d.to(place, wide), create_graph=twice)
        if twice:
            grads = torch.autograd.grad(sum(grad.square().sum() for grad in grads), list(leaves.values()))
        results.append(dict(zip(["d", *leaves], [d.cpu().masked_fill(unwritten, 0), *grads], strict=True)))
    for name, expected in results[0].items():
        found = results[1][name]
        assert (found.dtype, found.shape) == (dtype, expected.shape), name
        assert (found.cpu() - expected).norm() <= (2e-2 if dtype == torch.bfloat16 else 1e-4) * expected.norm(), name


PLAIN = {"a": (ROWS, K), "b": (G, K, N)}
SCALARS = {"alpha": (), "beta": (), "scale_d": ()}
REORDERED = {
    "offsets": SHORT,
    "gather": [row * 7 % 21 - 1 for row in range(ROWS)],
    "scatter": [row * 11 % 80 - 1 for row in range(ROWS)],
}


def test_the_example(device):
    assert EXAMPLE["main"](["--emulate"] * (device.type == "cpu")) == 0


def test_the_example_compiles_whole(device):
    layer = EXAMPLE["MoE"](40, 24, G, 2).to(device, torch.bfloat16)
    layer.compile(fullgraph=True, backend="aot_eager")
    errors = EXAMPLE["errors"](layer, torch.randn(37, 40, device=device, dtype=torch.bfloat16))
    assert all(error < 0.02 for error in errors.values()), errors


def test_gradients_ignore_the_other_rows(device):
    def linear(a, b, offsets):
        return kukri.grouped_matmul(a, b.mT.contiguous().mT, offsets)

    compare(device, PLAIN, {"offsets": SHORT}, torch.bfloat16, linear)


@pytest.mark.own_kernel
@pytest.mark.parametrize("bias", [(N,), (G, N), (1, ROWS, 1), (G, ROWS, N)], ids=str)
def test_gradients_of_a_bias(device, bias):
    compare(device, PLAIN | {"bias": bias}, {"offsets": SHORT}, activation="gelu")


@pytest.mark.own_kernel
def test_a_bias_in_bfloat16(device):
    compare(device, PLAIN | {"bias": (G, N)}, {"offsets": SHORT}, torch.bfloat16, activation="swiglu")


@pytest.mark.own_kernel
def test_second_derivatives(device):
    compare(device, PLAIN | {"a": (20, K), "bias": (G, N)}, REORDERED, twice=True, activation="gelu", out_rows=80)


FORMS = {
    "rows": ({"a": (20, K), "b": (G, K, N), "c": (ROWS, N), "scale_a": (20,)}, REORDERED, {"out_rows": 80}),
    "slots": ({"a": (G, 19, K), "b": (G, K, N), "c": (G, 19, N), "scale_a": (G, 19)}, {"counts": [19, 0, 7, 1]}, {}),
    "along_k": ({"a": (19, ROWS), "b": (ROWS, N), "c": (G, 19, N), "scale_a": (G, 19)}, {"offsets": SHORT}, {}),
}


@pytest.mark.own_kernel
@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("form", FORMS)
def test_gradients_of_every_term(device, form, compiled):
    torch.compiler.reset()
    shapes, indices, settings = FORMS[form]
    function = kukri.grouped_matmul
    if compiled:
        function = torch.compile(function, fullgraph=True, backend="aot_eager")
    shapes = shapes | SCALARS | {"bias": (G, N), "scale_b": (G, N)}
    compare(device, shapes, indices, function=function, activation="swiglu", **settings)


def whole(device, *shape):
    return torch.randint(-3, 4, shape).to(device, torch.bfloat16)


@pytest.mark.parametrize("scatters", [False, True])
def test_a_compiled_call_keeps_the_other_rows_of_out(device, scatters):
    a, b, offsets = whole(device, ROWS, K), whole(device, G, N, K).mT, torch.tensor(SHORT, device=device)
    indices = {"scatter": torch.tensor(REORDERED["scatter"], device=device)} if scatters else {}
    eager, compiled = (torch.full((80 if scatters else ROWS, N), 7.0).to(a) for _ in range(2))
    kukri.grouped_matmul(a, b, offsets, out=eager, **indices)
    torch.compile(kukri.grouped_matmul, fullgraph=True, backend="aot_eager")(a, b, offsets, out=compiled, **indices)
    assert torch.equal(compiled, eager)


def test_the_number_of_rows_may_be_dynamic(device):
    graphs = []
    compiled = torch.compile(
        lambda a, b, ends, order: kukri.grouped_matmul(a, b, ends, scatter=order, out_rows=len(a)),
        fullgraph=True,
        dynamic=True,
        backend=lambda graph, _: graphs.append(graph) or graph,
    )
    b = whole(device, G, N, K).mT
    for rows in (ROWS, ROWS - 3):
        a, ends = whole(device, rows, K), torch.tensor([0, 0, 0, rows], device=device)
        assert torch.equal(compiled(a, b, ends, torch.arange(rows, device=device).flip(0)), (a @ b[-1]).flip(0))
    assert len(graphs) == 1


def test_a_graph_is_replayed_with_other_sizes(gpu):
    a, b, offsets = whole(gpu, ROWS, K), whole(gpu, G, N, K).mT, torch.tensor(ENDS, device=gpu)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        found = kukri.grouped_matmul(a, b, offsets)
    for ends in (ENDS, SHORT, [0] * G):
        offsets.copy_(torch.tensor(ends))
        graph.replay()
        assert_close(found.cpu().double(), looped(a.cpu().double(), b.cpu().double(), offsets.cpu()).nan_to_num())


def test_a_training_step_never_waits_for_the_gpu(gpu):
    layer = EXAMPLE["MoE"](40, 24, G, 2).to(gpu, torch.bfloat16)
    x = torch.randn(37, 40, device=gpu, dtype=torch.bfloat16, requires_grad=True)
    torch.cuda.set_sync_debug_mode("error")
    try:
        layer(x).sum().backward()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert x.grad.isfinite().all()
