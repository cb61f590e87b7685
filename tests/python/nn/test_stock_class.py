"""A converted layer keeps its class, and has kukri's methods as attributes of its own."""

import copy
import gc
import inspect
import io
import weakref

import pytest

import kukri

torch = pytest.importorskip("torch")

from torch.fx.experimental.optimization import fuse  # noqa: E402

from .models import assert_near, kernels_of, mlp, tokens, twins  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore:.*deprecated", "ignore:Please use quant_min")


def classes(model):
    return [type(each) for each in model.modules()]


def normalised():
    layers = torch.nn.Conv1d(8, 8, 3), torch.nn.BatchNorm1d(8), torch.nn.Flatten(), torch.nn.Linear(32, 8)
    model = torch.nn.Sequential(*layers, torch.nn.BatchNorm1d(8))
    model(torch.randn(5, 8, 6))
    return model.eval()


def quantize_dynamic(model):
    return torch.ao.quantization.quantize_dynamic(model)


def quantize(model):
    quantization = torch.ao.quantization
    model = quantization.QuantWrapper(quantization.fuse_modules(model, [["0", "1"], ["3", "4"]]))
    model.qconfig = quantization.default_qconfig
    return quantization.quantize(model, lambda each: each(torch.linspace(-2, 2, 96).view(2, 8, 6)), ())


@pytest.mark.parametrize("tool", [fuse, quantize_dynamic, quantize])
def test_tools_that_look_for_the_exact_class(tool):
    if tool is not fuse and not hasattr(getattr(torch.ao, "quantization", None), "quantize_dynamic"):
        pytest.skip("this PyTorch has no quantisation")
    model = normalised()
    ours, theirs = map(tool, twins(model))
    assert classes(ours)[1:] == classes(theirs)[1:] != classes(model)[1:]
    x = torch.randn(2, 8, 6)
    assert torch.equal(ours(x), theirs(x))


def test_fused_layers_stay_with_kukri(device):
    model = torch.nn.Sequential(torch.nn.Linear(32, 32), torch.nn.BatchNorm1d(32)).to(device, torch.bfloat16)
    x = tokens(device, 15)
    model(3 * x + 1)
    ours, theirs = twins(model.eval())
    fused = fuse(ours)
    assert len(kernels_of(lambda: fused(x))) > 0
    assert_near(fused(x), theirs(x))


def test_a_layer_with_an_activation_is_not_taken_for_the_stock_one():
    model = torch.nn.Sequential(kukri.nn.Linear(8, 8, activation="relu"), torch.nn.BatchNorm1d(8)).eval()
    assert torch.nn.BatchNorm1d in classes(fuse(kukri.nn.optimize(model)))


def stored(layer):
    file = io.BytesIO()
    torch.save(layer, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


def replica(layer):
    """As DataParallel makes one."""
    made = layer._replicate_for_data_parallel()
    made.bias = layer.bias.detach()
    return made


def parametrized(layer):
    """Its class has a __deepcopy__ of its own."""
    parametrize = torch.nn.utils.parametrize
    return copy.deepcopy(parametrize.register_parametrization(layer, "bias", torch.nn.Identity()))


@pytest.mark.parametrize("way", [copy.copy, copy.deepcopy, stored, replica, parametrized])
def test_a_copy_runs_with_its_own_weight(device, way):
    ours, theirs = twins(mlp(device)[0])
    other = way(ours)
    other._parameters = dict(other._parameters)
    other.weight = theirs.weight = torch.nn.Parameter(-theirs.weight)
    x = tokens(device, 15)
    assert isinstance(other, kukri.nn.Linear)
    assert len(kernels_of(lambda: other(x))) > 0
    assert_near(other(x), theirs(x))


def test_a_deleted_model_is_freed_at_once():
    model = kukri.nn.optimize(normalised())
    weights, method = [weakref.ref(each) for each in model.parameters()], model[0].forward
    gc.disable()
    try:
        del model
        assert all(each() is None for each in weights)
    finally:
        gc.enable()
    with pytest.raises(ReferenceError, match="keep the layer"):
        method(torch.ones(2, 8, 6))


def test_methods_that_a_program_replaces_later():
    class Doubled(torch.nn.Linear):
        def forward(self, x):
            return 2 * super().forward(x)

    ours, theirs = twins(normalised())
    assert inspect.signature(ours[3].forward) == inspect.signature(theirs[3].forward)
    for model in (ours, theirs):
        model[0]._conv_forward = lambda x, weight, _bias: torch.nn.functional.conv1d(x.flip(-1), weight)
        model[3].__class__ = Doubled
    x = torch.randn(2, 8, 6)
    assert torch.equal(ours(x), theirs(x))


def test_optimizing_again_changes_only_the_settings():
    model = kukri.nn.optimize(kukri.nn.optimize(normalised()), batch_invariant=True)
    assert classes(model) == classes(normalised())
    assert repr(model).count("batch_invariant=True") == 2


@pytest.mark.parametrize("part", ["model", "layer"])
def test_the_compiler_tells_converted_layers_from_stock_ones(device, part):
    torch.compiler.reset()
    graphs, x = [], tokens(device, 15)

    def backend(graph, _inputs):
        graphs.append("kukri" in graph.code)
        return graph

    for convert in (copy.copy, kukri.nn.optimize, kukri.nn.optimize, copy.copy):
        ours, theirs = twins(mlp(device) if part == "model" else mlp(device)[0], convert)
        assert_near(torch.compile(ours, backend=backend, fullgraph=True)(x), theirs(x))
    assert graphs == [False, True]
