"""PyTorch's other machinery: autocast, tracing, streams, graphs, layers and ranks."""

import copy
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import kukri
from kukri import _core
from kukri._specs.matmul import MATMUL, MatmulCall

torch = pytest.importorskip("torch")
assert_close = torch.testing.assert_close

M, N, K = 19, 22, 13


def whole(device, *shape, dtype=torch.float32):
    return torch.randint(-3, 4, shape).to(device, dtype)


def test_autocast(device):
    a, b = whole(device, M, K), whole(device, K, N)
    with torch.autocast(device.type, torch.bfloat16):
        found = kukri.matmul(a, b, precision="tf32")
        written = kukri.matmul(a, b, out=torch.empty(M, N, device=device))
    assert_close(found, (a @ b).bfloat16())
    assert_close(written, a @ b)


@pytest.mark.own_kernel
@pytest.mark.parametrize("compiled", [False, True])
def test_autocast_gradients_have_the_parameters_type(device, compiled):
    layer = kukri.nn.Linear(72, 67, device=device)
    x = torch.randn(2, 70, 72, device=device)
    run = torch.compile(layer, fullgraph=True, backend="aot_eager") if compiled else layer
    with torch.autocast(device.type, torch.bfloat16):
        y = run(x)
    assert y.dtype == torch.bfloat16
    y.sum().backward()
    assert_close(layer.weight.grad, x.sum((0, 1)).expand(67, 72), rtol=0.02, atol=0.2)
    assert_close(layer.bias.grad, torch.full_like(layer.bias, 140))


@pytest.mark.own_kernel
def test_lazy_conjugates(device):
    a, b = (torch.complex(whole(device, *shape), whole(device, *shape)) for shape in ((M, K), (K, N)))
    assert_close(kukri.matmul(a.conj(), b), a.conj() @ b)
    assert_close(kukri.matmul(a, b.conj(), out=torch.empty_like(a @ b).conj()), a @ b.conj())


@pytest.mark.parametrize("compiled", [False, True])
def test_c_needs_a_beta_beside_gradients(device, compiled):
    a = whole(device, 4, 4).requires_grad_()
    run = torch.compile(kukri.matmul, backend="eager") if compiled else kukri.matmul
    with pytest.raises(ValueError, match="c is given, and beta is not"):
        run(a, a, c=a)
    torch.compiler.reset()


def test_subclasses_modes_and_meta_tensors(device):
    class Tagged(torch.Tensor):
        pass

    seen = []

    class Watch(torch.utils._python_dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            seen.append(function)
            return function(*args, **(kwargs or {}))

    a, b = whole(device, M, K), whole(device, K, N)
    tagged = kukri.matmul(a, b.as_subclass(Tagged))
    assert isinstance(tagged, Tagged)
    assert_close(tagged.as_subclass(torch.Tensor), a @ b)
    with Watch():
        kukri.matmul(a, b)
    assert seen == [torch.ops.kukri.matmul.default]
    assert kukri.matmul(a.to("meta"), b.to("meta"), activation="swiglu").shape == (M, N // 2)


def test_inference_mode(device):
    with torch.inference_mode():
        a, b = whole(device, M, K), whole(device, K, N)
        assert_close(kukri.matmul(a, b, out=torch.empty(M, N, device=device)), a @ b)


def test_versions_of_pytorch_without_the_shortcuts(device):
    from kukri._backends.torch.adapter import ADAPTER

    a, b = whole(device, 2, M, K + 1)[..., 1:], whole(device, K, N)
    assert_close(_core.Torch(ADAPTER, shortcuts=False).run(MATMUL.native, MatmulCall(a, b))[0], a @ b)


def test_foreign_arguments(device):
    a = whole(device, 4, 4)
    with pytest.raises(TypeError, match=r"b has the type numpy\.ndarray: it must be a torch\.Tensor"):
        kukri.matmul(a, a.cpu().numpy())
    with pytest.raises(TypeError, match=r"b is a torch\.sparse_coo tensor"):
        kukri.matmul(a, a.to_sparse())
    with pytest.raises(TypeError, match=r"out_dtype is 'float16': it must be a torch\.dtype"):
        kukri.matmul(a, a, out_dtype="float16")


def test_other_kinds_of_array_cause_no_new_compile(device, monkeypatch):
    monkeypatch.setattr("kukri._dispatch._BACKENDS", {})
    graphs = []
    compiled = torch.compile(kukri.matmul, fullgraph=True, backend=lambda graph, _: graphs.append(graph) or graph)
    a, b = whole(device, M, K), whole(device, K, N)
    for _ in range(2):
        assert_close(compiled(a, b), kukri.matmul(a, b))
    assert len(graphs) == 1


def test_compiled_calls_may_write_their_arguments(device):
    def accumulate(a, b, total):
        return kukri.matmul(a, b, c=total, beta=1.0, out=total) + 1

    a, b, total = whole(device, M, K), whole(device, K, N), whole(device, M, N)
    expected = a @ b + total
    assert_close(torch.compile(accumulate, fullgraph=True, backend="aot_eager")(a, b, total), expected + 1)
    assert_close(total, expected)


@pytest.mark.own_kernel
def test_compiled_epilogue_and_amax(device):
    def finish(a, b, gain, amax):
        return kukri.matmul(a, b, clamp=(None, 9), epilogue="x * gain", operands={"gain": gain}, amax=amax)

    a, b, gain, amax = whole(device, M, K), whole(device, K, N), whole(device, N), torch.zeros(1, device=device)
    expected = (a @ b).clamp(max=9) * gain
    assert_close(torch.compile(finish, fullgraph=True, backend="aot_eager")(a, b, gain, amax), expected)
    assert amax == expected.abs().max()


def test_the_operator_agrees_with_its_fake_kernel(device):
    from kukri._backends.torch.backend import BACKEND

    for a_shape, b_shape in (((2, 1, M, K), (3, K, N)), ((K,), (2, K, N)), ((M, K), (K,)), ((K,), (K,))):
        call = BACKEND.bindings["matmul"].arguments_of(MatmulCall(whole(device, *a_shape), whole(device, *b_shape)))
        torch.library.opcheck(torch.ops.kukri.matmul, tuple(call), test_utils=("test_schema", "test_faketensor"))


def test_linear_is_a_torch_linear(device):
    layer = kukri.nn.Linear(K, N, device=device, activation="gelu")
    plain = torch.nn.Linear(K, N, device=device)
    plain.load_state_dict(layer.state_dict())
    x = torch.randn(2, M, K, device=device)
    assert_close(layer(x), torch.nn.functional.gelu(plain(x)), rtol=1e-4, atol=1e-4)
    assert repr(layer) == "Linear(in_features=13, out_features=22, bias=True, activation='gelu')"


def test_replace_linear_keeps_the_model(device):
    class Doubled(torch.nn.Linear):
        def forward(self, x):
            return 2 * super().forward(x)

    model = torch.nn.Sequential(torch.nn.Embedding(N, K), Doubled(K, K), torch.nn.Linear(K, N, bias=False)).to(device)
    model[2].weight = model[0].weight
    original, parameters = copy.deepcopy(model), list(model.parameters())
    assert kukri.nn.replace_linear(model) is model
    assert [type(layer) for layer in model] == [torch.nn.Embedding, Doubled, torch.nn.Linear]
    assert [isinstance(layer, kukri.nn.Linear) for layer in model] == [False, False, True]
    assert all(x is y for x, y in zip(model.parameters(), parameters, strict=True))
    assert model[2].weight is model[0].weight
    assert list(model.state_dict()) == list(original.state_dict())
    assert isinstance(pickle.loads(pickle.dumps(model[2])), kukri.nn.Linear)

    tokens = torch.arange(M, device=device)
    for each in (model, original):
        each(tokens).square().mean().backward()
    assert_close(model[0].weight.grad, original[0].weight.grad)


def test_replace_linear_takes_conv1d(device):
    layer = pytest.importorskip("transformers.pytorch_utils").Conv1D(N, K).to(device)
    torch.nn.init.normal_(layer.bias)
    x = torch.randn(2, M, K, device=device)
    expected = layer(x)
    assert isinstance(kukri.nn.replace_linear(layer), kukri.nn.TransposedLinear)
    assert_close(layer(x), expected)


def test_two_ranks(device, tmp_path):
    example = Path(__file__).parents[2] / "examples" / "tensor_parallel_mlp.py"
    command = [sys.executable, example, f"--store=file://{tmp_path}/store", *["--emulate"] * (device.type == "cpu")]
    environment = os.environ | {"WORLD_SIZE": "2", "GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
    ranks = [
        subprocess.Popen(
            command, env=environment | {"RANK": rank, "LOCAL_RANK": rank}, stdout=subprocess.PIPE, text=True
        )
        for rank in "01"
    ]
    try:
        for rank in ranks:
            assert "match" in rank.communicate(timeout=180)[0]
            assert rank.returncode == 0
    finally:
        for rank in ranks:
            rank.kill()


def unaligned(gpu):
    """A product that needs a workspace, since B has no stride of 1."""
    return whole(gpu, 1031, 1029, dtype=torch.bfloat16), whole(gpu, 1029, 2054, dtype=torch.bfloat16)[:, ::2]


def exact_product(a, b):
    return (a.double() @ b.double()).to(a.dtype)


def test_the_current_stream(gpu):
    a, b = unaligned(gpu)
    kukri.prepare_matmul(a, b)
    late, stream = torch.zeros_like(a), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(50_000_000)
        late.copy_(a)
        inside = kukri.matmul(late, b)
    named = kukri.matmul(late, b, stream=stream)
    torch.cuda.synchronize()
    assert_close(inside, exact_product(a, b))
    assert_close(named, inside)


def test_the_workspace_is_pytorchs(gpu):
    a, b = unaligned(gpu)
    out = kukri.matmul(a, b)
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    kukri.matmul(a, b, out=out)
    assert torch.cuda.max_memory_allocated() - before >= kukri.matmul_workspace(a, b) > 0
    assert torch.cuda.memory_allocated() <= before


def test_cuda_graphs(gpu):
    a, b = unaligned(gpu)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        found = kukri.matmul(a, b)
    for _ in range(2):
        a.copy_(whole(gpu, *a.shape))
        graph.replay()
        assert_close(found, exact_product(a, b))


def test_one_device(gpu):
    with pytest.raises(ValueError, match="b is on the CPU and a on GPU 0"):
        kukri.matmul(whole(gpu, 4, 4), whole("cpu", 4, 4))


def test_a_gpu_that_is_not_the_current_one(gpu):
    if torch.cuda.device_count() < 2:
        pytest.skip("there is one GPU")
    a, b = unaligned("cuda:1")
    assert_close(kukri.matmul(a, b), exact_product(a, b))
    assert torch.cuda.current_device() == 0


def test_a_thread_that_has_no_context(gpu):
    a, b = unaligned(gpu)
    out = torch.zeros(len(a), b.shape[1], device=gpu, dtype=a.dtype)
    with ThreadPoolExecutor(1) as pool:
        for _ in range(2):
            pool.submit(kukri.matmul, a, b, out=out.zero_()).result()
            assert_close(out, exact_product(a, b))


def test_a_new_thread_makes_no_context_on_the_first_gpu(gpu):
    if torch.cuda.device_count() < 2:
        pytest.skip("there is one GPU")
    program = """
import concurrent.futures, kukri, torch
a = torch.ones(8, 8, device="cuda:1")
d = concurrent.futures.ThreadPoolExecutor().submit(kukri.matmul, a, a).result()
print(d.sum().item(), torch._C._cuda_hasPrimaryContext(0))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "512.0 False\n"
