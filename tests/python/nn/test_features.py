"""Whatever works on a stock model works on a converted one."""

import contextlib
import functools

import pytest

import kukri

torch = pytest.importorskip("torch")

from torch.utils import checkpoint  # noqa: E402
from torch.utils.flop_counter import FlopCounterMode  # noqa: E402

from .models import assert_near, assert_same_step, kernels_of, mlp, tokens, twins  # noqa: E402


@pytest.fixture(params=["linear", "optimized", "conv", "transposed"])
def case(request, device):
    """A converted model, its stock twin and an input."""
    if request.param in ("linear", "optimized"):
        return *twins(mlp(device), kukri.nn.replace_linear if request.param == "linear" else None), tokens(device, 3, 5)
    kind = torch.nn.Conv2d if request.param == "conv" else torch.nn.ConvTranspose2d
    model = torch.nn.Sequential(kind(8, 8, 3, bias=False), torch.nn.Tanh()).to(device).bfloat16()
    return *twins(model, kukri.nn.replace_conv), torch.randn(2, 8, 6, 6, device=device).bfloat16()


@pytest.mark.parametrize("compiled", [False, True])
def test_on_a_cpu(compiled):
    torch.compiler.reset()
    layers = torch.nn.Conv1d(32, 32, 2), torch.nn.ConvTranspose1d(32, 32, 2), mlp("cpu", torch.float32)
    ours, theirs = twins(torch.nn.Sequential(*layers), batch_invariant=True)
    if compiled:
        ours.compile(backend="aot_eager", fullgraph=True)
    x = torch.randn(2, 32, 32)
    assert_same_step(ours, theirs, lambda model: model(x), 1e-6)


def test_torch_func(case):
    def derivatives(model, x):
        def loss(parameters, sample):
            return torch.func.functional_call(model, parameters, sample).float().square().sum()

        each = torch.func.vmap(torch.func.grad(loss), (None, 0))(dict(model.named_parameters()), x)
        return each["0.weight"], torch.func.jvp(model, (x,), (x,))[1]

    ours, theirs, x = case
    torch.testing.assert_close(derivatives(ours, x), derivatives(theirs, x))


def test_forward_mode(case):
    ours, theirs, x = case
    forward_ad = torch.autograd.forward_ad
    with forward_ad.dual_level():
        assert_near(*(forward_ad.unpack_dual(model(forward_ad.make_dual(x, x))).tangent for model in (ours, theirs)))


def test_gradients_of_gradients_and_batches_of_them(device):
    x = tokens(device, 15).requires_grad_()
    ours, theirs = twins(mlp(device))
    assert_same_step(ours, theirs, lambda model: torch.autograd.grad(model(x).sum(), x, create_graph=True)[0])
    dy = tokens(device, 2, 15)
    assert_near(
        *(torch.autograd.grad(model(x), model[0].weight, dy, is_grads_batched=True)[0] for model in (ours, theirs))
    )


@pytest.mark.filterwarnings("ignore:.*torch.jit.*deprecated")
@pytest.mark.parametrize("way", ["fx", "script", "trace", "export", "strict export"])
def test_a_recording_has_only_pytorchs_operators(case, way):
    ours, theirs, x = case
    if way in ("script", "trace") and not hasattr(torch.jit, way):
        pytest.skip("this PyTorch has no TorchScript")
    if way == "fx":
        recorded = torch.fx.symbolic_trace(ours)
    elif way in ("script", "trace"):
        recorded = torch.jit.script(ours) if way == "script" else torch.jit.trace(ours, x, check_trace=False)
    else:
        recorded = torch.export.export(ours, (x,), strict=way != "export").module()
    assert (len(kernels_of(lambda: recorded(x))) > 0) == (way == "fx")  # Its graph calls the layers themselves.
    assert_near(recorded(2 * x), theirs(2 * x))


@pytest.mark.filterwarnings("ignore:.*torch.jit.*deprecated")
def test_an_activation_is_never_lost():
    layer, x = kukri.nn.Linear(4, 8, activation="swiglu"), torch.randn(3, 4)
    gate, value = torch.nn.functional.linear(x, layer.weight, layer.bias).chunk(2, -1)
    torch.testing.assert_close(layer(x), torch.nn.functional.silu(gate) * value)
    if hasattr(torch.jit, "script"):
        with pytest.raises(NotImplementedError, match="swiglu"):
            torch.jit.script(layer)


def test_onnx_export(device):
    pytest.importorskip("onnxscript")
    model = torch.nn.Sequential(torch.nn.Conv1d(32, 32, 1), mlp(device, torch.float32)).to(device).eval()
    kukri.nn.optimize(model, batch_invariant=True)
    program = torch.onnx.export(model, (torch.randn(2, 32, 32, device=device),), verbose=False)
    assert {"Conv", "MatMul"} <= {node.op_type for node in program.model_proto.graph.node}


def test_attributes_with_the_names_of_settings(device):
    model = mlp(device)
    model[0].activation = torch.nn.GELU()
    model[0].register_forward_hook(lambda layer, _inputs, y: layer.activation(y))
    model[2].register_forward_hook(lambda layer, _inputs, y: setattr(layer, "activation", y.detach()))
    ours, theirs = twins(model)
    x = tokens(device, 15)
    for _ in range(2):
        assert_near(ours(x), theirs(x))
    assert repr(ours) == repr(theirs)


def test_jagged_tensors(device):
    x = torch.nested.nested_tensor([tokens(device, 3), tokens(device, 5)], layout=torch.jagged)
    assert_same_step(*twins(mlp(device)), lambda model: model(x).values())


def test_counting_flops(case):
    ours, theirs, x = case
    counts = []
    for model in (ours, theirs):
        with FlopCounterMode(display=False) as counter:
            model(x).sum().backward()
        counts.append(counter.get_total_flops())
    assert counts[0] == counts[1] > 0


def test_a_default_device_changes_nothing(case):
    ours, _, x = case
    with x.device:
        assert len(kernels_of(lambda: ours(x))) > 0


@pytest.mark.parametrize("watched", ["forward", "backward"])
def test_checkpointing_with_a_mode_for_one_pass(case, watched):
    def gradient(model):
        leaf = x.detach().requires_grad_()
        with FlopCounterMode(display=False) if watched == "forward" else contextlib.nullcontext():
            y = checkpoint.checkpoint(model, leaf, use_reentrant=False)
        with FlopCounterMode(display=False) if watched == "backward" else contextlib.nullcontext():
            y.backward(y.detach())
        return leaf.grad

    ours, theirs, x = case
    assert_near(gradient(ours), gradient(theirs), 0.04)


@pytest.mark.parametrize("compiled", [False, True])
def test_selective_checkpointing_saves_products(device, compiled):
    saved = []

    def policy(_context, operator, *_arguments, **_keywords):
        saved.append(operator is torch.ops.aten.addmm.default)
        return checkpoint.CheckpointPolicy.MUST_SAVE if saved[-1] else checkpoint.CheckpointPolicy.PREFER_RECOMPUTE

    def run(model):
        contexts = functools.partial(checkpoint.create_selective_checkpoint_contexts, policy)
        return checkpoint.checkpoint(model, x, use_reentrant=False, context_fn=contexts)

    torch.compiler.reset()
    x = tokens(device, 15)
    ours, theirs = twins(mlp(device))
    step = torch.compile(run, backend="aot_eager", fullgraph=True) if compiled else run
    step(ours)
    assert sum(saved) >= 2
    assert_same_step(ours, theirs, step)


@pytest.mark.parametrize("compiled", [False, True])
def test_plain_checkpointing_stays_with_kukri(device, compiled):
    def run(model):
        return checkpoint.checkpoint(model, x, use_reentrant=False)

    torch.compiler.reset()
    x = tokens(device, 15)
    ours, theirs = twins(mlp(device))
    step = torch.compile(run, backend="aot_eager", fullgraph=True) if compiled else run
    assert_same_step(ours, theirs, step)
    assert len(kernels_of(lambda: step(ours))) > 0


def test_tensor_parallelism(device, mesh):
    from torch.distributed.tensor import parallel

    ours, theirs = twins(mlp(device))
    parallel.parallelize_module(ours, mesh, {"0": parallel.ColwiseParallel(), "2": parallel.RowwiseParallel()})
    x = tokens(device, 15)
    assert_near(ours(x), theirs(x))
    ours(x).sum().backward()
    theirs(x).sum().backward()
    assert_near(ours[0].weight.grad.full_tensor(), theirs[0].weight.grad)


def test_layers_under_fully_shard(device, mesh):
    from torch.distributed.fsdp import FSDPModule, fully_shard

    ours, theirs = twins(mlp(device), lambda model: model)
    for module in (ours[0], ours[2], ours):
        fully_shard(module, mesh=mesh)
    kukri.nn.replace_linear(ours)
    assert isinstance(ours[0], FSDPModule)
    x = tokens(device, 15)
    for model in (ours, theirs):
        model(x).sum().backward()
    assert_near(ours[0].weight.grad.full_tensor(), theirs[0].weight.grad)
    with torch.no_grad():
        assert len(kernels_of(lambda: ours(x))) > 0


def test_the_report_follows_fully_shards_mixed_precision(device, mesh, capsys):
    from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard

    model = torch.nn.Sequential(torch.nn.Linear(32, 32), torch.nn.GELU()).to(device)
    fully_shard(model, mesh=mesh, mp_policy=MixedPrecisionPolicy(torch.bfloat16))
    kukri.nn.report(kukri.nn.optimize(model))
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()[1:]] == ["kukri", "kukri"]


def test_a_weight_that_is_a_buffer(device, capsys):
    layer = torch.nn.Linear(32, 32, bias=False).to(device, torch.bfloat16)
    layer.register_buffer("weight", layer._parameters.pop("weight").detach())
    ours, theirs = twins(layer)
    kukri.nn.report(ours)
    assert "kukri" in capsys.readouterr().out
    x = tokens(device, 15)
    assert_near(ours(x), theirs(x))


def test_parametrizations(device):
    model = mlp(device)
    torch.nn.utils.parametrize.register_parametrization(model[2], "weight", torch.nn.Tanh())
    ours, theirs = twins(model)
    x = tokens(device, 15)
    assert_same_step(ours, theirs, lambda model: model(x))
    assert len(kernels_of(lambda: ours[2](x))) > 0
    assert type(torch.nn.utils.parametrize.remove_parametrizations(ours[2], "weight")) is torch.nn.Linear
    assert len(kernels_of(lambda: ours[2](x))) > 0


def test_behind_accelerates_hooks(device):
    accelerate = pytest.importorskip("accelerate")
    ours, theirs = twins(mlp(device), lambda model: accelerate.cpu_offload(model, device))
    x = tokens(device, 15)
    assert len(kernels_of(lambda: ours(x))) == 0
    kukri.nn.replace_linear(ours)
    assert_near(ours(x), theirs(x))
    assert len(kernels_of(lambda: ours(x))) > 0
    accelerate.hooks.remove_hook_from_submodules(ours)
    assert len(kernels_of(lambda: ours(x))) > 0


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
def test_an_encoders_fast_path(device):
    block = torch.nn.TransformerEncoderLayer(32, 2, 32, batch_first=True)
    ours, theirs = twins(torch.nn.TransformerEncoder(block, 1).to(device).bfloat16().eval(), kukri.nn.replace_linear)
    x, padding = tokens(device, 3, 5), torch.arange(5, device=device) > torch.arange(2, 5, device=device)[:, None]
    with torch.no_grad():
        assert len(kernels_of(lambda: ours(x))) > 0
        assert_near(ours(x), theirs(x))
        assert_near(ours(x, src_key_padding_mask=padding), theirs(x, src_key_padding_mask=padding))
