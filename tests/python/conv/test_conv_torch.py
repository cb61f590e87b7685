"""Convolutions and their gradients in PyTorch, against torch.nn.functional in double precision."""

import copy
import itertools
import pickle

import pytest

import kukri
from convolutions import is_packed
from frameworks import refused
from kukri import _core
from kukri._ops.conv import geometry_of
from kukri._specs.conv import CONVOLVE, FORWARD, ConvCall, is_channels_last

torch = pytest.importorskip("torch")
F = torch.nn.functional
assert_close = torch.testing.assert_close

pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same' with even kernel")

X, W, Y = (2, 16, 7, 6), (24, 16, 3, 2), (2, 24, 5, 5)
ACTIVATIONS = {None: lambda x: x, "relu": F.relu, "gelu": F.gelu, "silu": F.silu}


@pytest.fixture(autouse=True)
def _layers_use_float32(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)


def last(tensor):
    return tensor.movedim(1, -1).contiguous().movedim(-1, 1)


def whole(device, *shape, dtype=torch.float32):
    return torch.randint(-3, 4, shape).to(device, dtype)


def ours(input, weight, **settings):
    return getattr(kukri, f"conv{weight.dim() - 2}d")(input, weight, **settings)


def theirs(input, weight, c=0, beta=0, activation=None, out_dtype=None, **settings):
    return ACTIVATIONS[activation](getattr(F, f"conv{weight.dim() - 2}d")(input, weight, **settings) + beta * c)


def exact(*tensors, **settings):
    return theirs(*(tensor.detach().cpu().double() for tensor in tensors), **settings).to(tensors[0])


def compare(device, shapes, dtype=torch.float32, function=ours, formula=theirs, twice=False, arrange=None, **settings):
    """Makes a leaf for each shape, and compares the result and all gradients, which it returns."""
    leaves = {name: torch.randn(shape, device=device).to(dtype) / 4 for name, shape in shapes.items()}
    leaves = {name: (arrange or {}).get(name, torch.clone)(leaf).requires_grad_() for name, leaf in leaves.items()}
    wide = {name: leaf.detach().cpu().double().contiguous().requires_grad_() for name, leaf in leaves.items()}
    results = []
    for run, inputs in ((function, leaves), (formula, wide)):
        y = run(**inputs, **settings)
        weights = torch.arange(y.numel(), device=y.device).reshape(y.shape) % 7 - 2
        grads = torch.autograd.grad(y, list(inputs.values()), weights.to(y.dtype), create_graph=twice)
        if twice:
            grads = torch.autograd.grad(sum(grad.square().sum() for grad in grads), list(inputs.values()))
        results.append(dict(zip(["y", *inputs], [y, *grads], strict=True)))
    tolerance = 1e-2 if dtype == torch.bfloat16 else 1e-5
    for name, expected in results[1].items():
        found = results[0][name]
        assert found.dtype == (settings.get("out_dtype", dtype) if name == "y" else dtype), name
        assert found.shape == expected.shape, name
        assert (found.cpu() - expected).norm() <= tolerance * expected.norm(), name
    return results[0]


@pytest.mark.parametrize(
    ("x", "w", "settings"),
    [
        ((2, 16, 19), (24, 16, 4), {"stride": 3, "padding": 2}),
        ((16, 19), (24, 16, 4), {"padding": "same", "dilation": 3}),
        (X, W, {"padding": "valid"}),
        (X, W, {"padding": "same"}),
        (X[1:], W, {"stride": (2, 1), "padding": [1, 2], "dilation": (1, 2)}),
        ((2, 32, 7, 6), (48, 16, 3, 2), {"groups": 2, "stride": [2]}),
        ((2, 16, 4, 5, 3), (24, 16, 2, 3, 2), {"stride": (1, 2, 1), "padding": 1}),
        pytest.param(X, (16, 1, 3, 3), {"groups": 16, "padding": 1}, marks=pytest.mark.own_kernel),
        pytest.param(X, (24, 16, 1, 1), {}, marks=pytest.mark.own_kernel),
        pytest.param((2, 3, 9, 9), (19, 3, 5, 5), {"stride": 2, "padding": 2}, marks=pytest.mark.own_kernel),
    ],
)
def test_gradients(device, x, w, settings):
    compare(device, {"input": x, "weight": w, "bias": w[:1]}, **settings)


def test_gradients_with_uneven_padding(device):
    def padded(input, weight, padding):
        return F.conv2d(F.pad(input, (*padding[1], *padding[0])), weight)

    compare(device, {"input": X, "weight": W}, formula=padded, padding=((0, 3), (2, 1)))


@pytest.mark.parametrize("names", [(), ("input",), ("weight",), ("input", "weight")])
def test_gradients_have_their_tensors_format(device, names):
    found = compare(device, {"input": X, "weight": W}, arrange=dict.fromkeys(names, last))
    assert is_packed(found["y"], bool(names))
    assert all(is_packed(found[name], name in names) for name in ("input", "weight"))


def test_the_format_is_the_one_that_pytorch_sees():
    for shape in itertools.product((1, 3), repeat=4):
        for order in itertools.permutations(range(4)):
            packed = torch.empty_permuted(shape, order)
            for x in (packed, packed[:, :2, :2], packed[:, :1].expand(shape)):
                suggested = torch._prims_common.suggest_memory_format(x)
                assert is_channels_last(x.shape, x.stride(), 2) == (suggested == torch.channels_last)


@pytest.mark.parametrize("activation", ["relu", "gelu", pytest.param("silu", marks=pytest.mark.own_kernel)])
def test_gradients_through_an_activation(device, activation):
    compare(device, {"input": X, "weight": W, "bias": W[:1]}, activation=activation)


def test_the_gradient_of_a_residual(device):
    compare(device, {"input": X, "weight": W, "c": Y}, beta=0.5)


def test_second_derivatives(device):
    compare(device, {"input": X, "weight": W}, twice=True, stride=2, padding=1)
    compare(device, {"input": X, "weight": W, "bias": W[:1]}, twice=True, activation="gelu")


@pytest.mark.own_kernel
@pytest.mark.parametrize("settings", [{}, {"out_dtype": torch.float32}])
def test_gradients_in_bfloat16(device, settings):
    compare(device, {"input": X, "weight": W}, torch.bfloat16, arrange={"input": last, "weight": last}, **settings)


def test_gradients_of_a_sum_and_of_no_images(device):
    for count in (2, 0):
        x, w = whole(device, count, *X[1:]), whole(device, *W).requires_grad_()
        kukri.conv2d(x, w).sum().backward()
        assert_close(w.grad, x.unfold(2, 5, 1).unfold(3, 5, 1).sum((0, 4, 5)).expand(W))


class Watch(torch.utils._python_dispatch.TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.passes = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if function is torch.ops.kukri.convolve.default:
            self.passes.append(args[2])
        return function(*args, **(kwargs or {}))


@pytest.mark.parametrize(("learner", "passes"), [(0, [0, 1]), (1, [0, 2]), (2, [0])])
def test_only_the_gradients_that_are_needed(device, learner, passes):
    tensors = whole(device, *X), whole(device, *W), whole(device, 24)
    tensors[learner].requires_grad_()
    with Watch() as watch:
        kukri.conv2d(*tensors).sum().backward()
    assert watch.passes == passes


def test_the_result_may_be_changed_in_place(device):
    compare(
        device,
        {"input": X, "weight": W},
        function=lambda **tensors: ours(**tensors).relu_(),
        formula=lambda **tensors: theirs(**tensors).relu(),
        arrange={"input": last},
    )


def test_what_has_no_derivative(device):
    x, w = whole(device, *X), whole(device, *W)
    with refused(ValueError, "requires a gradient, and out is given"):
        kukri.conv2d(x, w.requires_grad_(), out=whole(device, *Y))


@pytest.mark.own_kernel
@pytest.mark.parametrize("compiled", [False, True])
def test_autocast(device, compiled):
    layer = kukri.nn.Conv2d(16, 24, (3, 2), bias=False, device=device, precision="tf32")
    layer.weight.data = last(whole(device, *W))
    x = last(whole(device, *X))
    run = torch.compile(layer, fullgraph=True, backend="aot_eager") if compiled else layer
    with torch.autocast(device.type, torch.bfloat16):
        y = run(x)
    assert_close(y, exact(x, layer.weight).bfloat16())
    y.backward(torch.ones_like(y))
    assert_close(layer.weight.grad, x.unfold(2, 5, 1).unfold(3, 5, 1).sum((0, 4, 5)).expand(W))


@pytest.mark.parametrize("dynamic", [False, True])
def test_compiled_gradients(device, dynamic):
    torch.compiler.reset()
    compiled = torch.compile(ours, fullgraph=True, dynamic=dynamic, backend="aot_eager")
    shapes = {"input": X, "weight": W, "bias": W[:1]}
    found = compare(device, shapes, function=compiled, arrange={"input": last}, activation="gelu", stride=2, padding=1)
    assert is_packed(found["y"], True)
    compare(device, {"input": X, "weight": W, "c": (2, 24, 7, 6)}, function=compiled, beta=0.5, padding="same")


def test_a_compiled_layer_serves_every_size(device):
    graphs = []
    layer = kukri.nn.Conv2d(16, 24, 3, 2, 1, bias=False, device=device).requires_grad_(False)
    compiled = torch.compile(
        layer, fullgraph=True, dynamic=True, backend=lambda graph, _: graphs.append(graph) or graph
    )
    for shape in ((5, 16, 7, 6), (4, 16, 9, 8)):
        x = last(torch.randn(shape, device=device))
        assert_close(compiled(x), exact(x, layer.weight, stride=2, padding=1))
    assert len(graphs) == 1


def test_inductors_calls_skip_the_dispatcher(device):
    x, w = (last(torch.randn(shape, device=device)) for shape in (X, W))
    compiled = torch.compile(kukri.conv2d, fullgraph=True)
    assert_close(compiled(x, w), kukri.conv2d(x, w))
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        compiled(x, w)
    assert not [each.name for each in profile.events() if each.name.startswith("kukri::")]


def test_a_compiled_call_may_write_out(device):
    x, w, total = whole(device, *X), whole(device, *W), whole(device, *Y)
    expected = exact(x, w) + total
    torch.compile(kukri.conv2d, fullgraph=True, backend="aot_eager")(x, w, c=total, beta=1.0, out=total)
    assert_close(total, expected)


def call_of(x, w, **fields):
    from kukri._backends.torch.adapter import ADAPTER

    return ConvCall(x, w, FORWARD, *geometry_of(ADAPTER, 2, x, w, (1, 0, 1, 1)), **fields)


def test_the_operator_agrees_with_its_fake_kernel(device):
    from kukri._backends.torch.backend import BACKEND

    w, bias = whole(device, *W), whole(device, 24)
    for x in (whole(device, *X), last(whole(device, *X)), last(whole(device, *X))[0]):
        call = call_of(x, w, bias=bias, activation="gelu", keeps_x=True)
        arguments = BACKEND.bindings["convolve"].arguments_of(call)
        torch.library.opcheck(torch.ops.kukri.convolve, arguments, test_utils=("test_schema", "test_faketensor"))
    assert kukri.conv2d(x.to("meta"), w.to("meta")).shape == Y[1:]


def test_versions_of_pytorch_without_the_shortcuts(device):
    from kukri._backends.torch.adapter import ADAPTER

    x, w = last(whole(device, *X)), whole(device, *W)
    (found,) = _core.Torch(ADAPTER, shortcuts=False).run(CONVOLVE.native, call_of(x, w))
    assert_close(found, exact(x, w), check_stride=False)
    assert is_packed(found, True)


@pytest.mark.own_kernel
def test_preparing_covers_the_gradients(device):
    x, w = (last(whole(device, *shape, dtype=torch.float16)).requires_grad_() for shape in (X, W))
    kukri.prepare_convolve(x, w, activation="gelu")
    kukri.forbid_compiling()
    try:
        y = kukri.conv2d(x, w, activation="gelu")
        y.backward(torch.ones_like(y))
    finally:
        kukri.forbid_compiling(False)
    assert x.grad.any() and w.grad.any()


@pytest.mark.own_kernel
def test_preparing_covers_each_layout_of_the_gradient(device):
    x, w = (whole(device, *shape, dtype=torch.bfloat16).requires_grad_() for shape in ((2, 24, 9, 7), (24, 1, 3, 3)))
    kukri.prepare_convolve(x, w, groups=24)
    kukri.forbid_compiling()
    try:
        y = kukri.conv2d(x, w, groups=24)
        layouts = torch.ones_like(y), last(torch.ones_like(y)), y.new_ones(()).expand_as(y)
        found = [torch.autograd.grad(y, (x, w), dy, retain_graph=True) for dy in layouts]
    finally:
        kukri.forbid_compiling(False)
    assert found[0][0].any()
    assert_close(found[1:], found[:1] * 2)


def test_a_layer_is_a_torch_layer(device):
    layer = kukri.nn.Conv2d(16, 24, 3, padding="same", device=device, activation="relu")
    plain = torch.nn.Conv2d(16, 24, 3, padding="same", dtype=torch.float64)
    plain.load_state_dict(layer.state_dict())
    x = torch.randn(X, device=device)
    assert_close(layer(x), plain(x.cpu().double()).relu().to(x))
    assert repr(layer) == "Conv2d(16, 24, kernel_size=(3, 3), stride=(1, 1), padding=same, activation='relu')"


@pytest.mark.parametrize(("dimensions", "mode"), [(1, "circular"), (2, "reflect"), (2, "zeros"), (3, "replicate")])
def test_replace_conv_keeps_the_model(device, dimensions, mode):
    plain = getattr(torch.nn, f"Conv{dimensions}d")

    class Doubled(plain):
        def forward(self, x):
            return 2 * super().forward(x)

    model = torch.nn.Sequential(plain(16, 24, 2, padding=1, padding_mode=mode), Doubled(24, 2, 1)).to(device)
    original, parameters = copy.deepcopy(model).cpu().double(), list(model.parameters())
    assert kukri.nn.replace_conv(model) is model
    assert [type(layer) for layer in model] == [plain, Doubled]
    assert [isinstance(layer, getattr(kukri.nn, plain.__name__)) for layer in model] == [True, False]
    assert all(x is y for x, y in zip(model.parameters(), parameters, strict=True))
    assert list(model.state_dict()) == list(original.state_dict())
    assert isinstance(pickle.loads(pickle.dumps(model[0])), getattr(kukri.nn, plain.__name__))

    x = torch.randn(2, 16, *[3] * dimensions)
    for layer, input in ((model[0], x.to(device)), (original[0], x.double())):
        layer(input).square().mean().backward()
    assert_close(model[0].weight.grad, original[0].weight.grad.to(device, torch.float32))


def test_the_current_stream(gpu):
    x, w = whole(gpu, *X), whole(gpu, *W)
    kukri.prepare_convolve(x, w)
    late, stream = torch.zeros_like(x), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(50_000_000)
        late.copy_(x)
        inside = kukri.conv2d(late, w)
    named = kukri.conv2d(late, w, stream=stream)
    torch.cuda.synchronize()
    assert_close(inside, exact(x, w))
    assert_close(named, inside)


def test_cuda_graphs(gpu):
    x, w, grad = whole(gpu, *X).requires_grad_(), whole(gpu, *W).requires_grad_(), whole(gpu, *Y)

    def step():
        y = kukri.conv2d(x, w)
        return y.detach(), *torch.autograd.grad(y, (x, w), grad)

    step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        found = step()
    for _ in range(2):
        x.detach().copy_(whole(gpu, *X))
        graph.replay()
        wide = [tensor.detach().cpu().double().requires_grad_() for tensor in (x, w)]
        y = F.conv2d(*wide)
        expected = y, *torch.autograd.grad(y, wide, grad.to(y))
        assert_close(found, expected, check_device=False, check_dtype=False)


@pytest.mark.parametrize(("width", "taps", "stride"), [(1, 5, 2), (16, 3, 1)])
def test_narrow_layers(device, width, taps, stride):
    shapes = {"input": (3, 48, 13, 18), "weight": (48, width, taps, taps)}
    settings = {"stride": stride, "padding": taps // 2, "groups": 48 // width}
    compare(device, shapes, torch.bfloat16, arrange=dict.fromkeys(shapes, last), **settings)


@pytest.mark.parametrize("groups", [1, 16])
@pytest.mark.parametrize("bias_dtype", [torch.bfloat16, torch.float32])
def test_the_weight_gradient_makes_the_bias_gradient(device, groups, bias_dtype):
    x = last(whole(device, *X, dtype=torch.bfloat16))
    w = last(whole(device, 16, 16 // groups, 3, 2, dtype=torch.bfloat16)).requires_grad_()
    bias = whole(device, 16, dtype=bias_dtype).requires_grad_()
    y = kukri.conv2d(x, w, bias, groups=groups)
    dy = last(whole(device, *y.shape, dtype=torch.bfloat16))
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        y.backward(dy)
    assert "aten::sum" not in {event.name for event in profile.events()}
    assert_close(bias.grad, dy.double().sum((0, 2, 3)).to(bias_dtype), rtol=0, atol=0)


def test_programs_exported_without_the_bias_dtype_still_run(device):
    x, w = whole(device, *X), whole(device, *W)
    geometry = (FORWARD, Y, False, (1, 1), (0, 0), (0, 0), (1, 1), 1)
    found = torch.ops.kukri.convolve(x, w, *geometry, None, False, None, None, None, 0.0, None, None, False)
    assert_close(found, [exact(x, w)])
