"""Feed-forward blocks and norms that optimize() fuses, and those that it must leave alone."""

import copy
import pickle

import pytest

import kukri

torch = pytest.importorskip("torch")

from torch.nn import functional as F  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402

from kukri.nn import _blocks, _warm_up  # noqa: E402

from .models import assert_near, assert_same_step, kernels_of, tokens, twins  # noqa: E402
from .test_optimize import all_of  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore:.*deprecated")
MANY = 259  # Fewer share the kernels of 256.


class Gated(torch.nn.Module):
    def __init__(self, bias=False, width=32, inner=40):
        super().__init__()
        self.up, self.gate = (torch.nn.Linear(width, inner, bias=bias) for _ in range(2))
        self.down = torch.nn.Linear(inner, width, bias=bias)
        self.act, self.drop = torch.nn.SiLU(), torch.nn.Dropout(0.0)

    def forward(self, x):
        return self.down(self.drop(self.up(x) * self.act(self.gate(x))))


class Joined(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.both, self.down = torch.nn.Linear(32, 80), torch.nn.Linear(40, 32)

    def forward(self, x):
        gate, up = self.both(x).chunk(2, dim=-1)
        return self.down(F.gelu(gate, approximate="tanh") * up)


class Norm(torch.nn.Module):
    def __init__(self, offset=0.0):
        super().__init__()
        self.gain, self.offset, self.eps = torch.nn.Parameter(torch.randn(32)), offset, 0.25

    def _scaled(self, x):
        return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + self.eps)

    def forward(self, x):
        return (self._scaled(x.float()) * (self.offset + self.gain.float())).type_as(x)


def plain(*others):
    return torch.nn.Sequential(torch.nn.Linear(32, 40), torch.nn.GELU(), *others)


BLOCKS = {
    "gated": Gated,
    "joined": Joined,
    "plain": lambda: plain(torch.nn.Linear(40, 32)),
    "first half": plain,
    "norm": Norm,
    "norm plus one": lambda: Norm(1.0),
}


def made(device, make=Gated, **settings):
    return twins(make().to(device, torch.bfloat16), **settings)


def is_fused(block, x):
    """A fused block uses no operator of PyTorch's for its activation or its norm."""
    with torch.no_grad(), torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        kernels_of(lambda: block(x))
    return not {each.name for each in profile.events()} & {"aten::mul", "aten::gelu", "aten::silu", "aten::relu"}


def assert_same_gradients(ours, theirs, x, run=lambda model, x: model(x)):
    """Each on its own, and against float32."""
    dy, found = None, []
    for model, dtype in ((ours, x.dtype), (copy.deepcopy(theirs).float(), torch.float32)):
        leaf = x.detach().to(dtype).requires_grad_()
        y = run(model, leaf)
        dy = torch.randn_like(y) if dy is None else dy.float()
        leaves = [each for each in (leaf, *model.parameters()) if each.requires_grad]
        found.append([y, *torch.autograd.grad(y, leaves, dy)])
    for mine, exact in zip(*found, strict=True):
        assert_near(mine, exact.to(x.dtype), 0.01)


@pytest.mark.parametrize("name", BLOCKS)
def test_a_fused_block_gives_the_stock_results(device, name):
    ours, theirs = made(device, BLOCKS[name])
    x = 3 * tokens(device, 1, MANY)
    assert is_fused(ours, x)
    assert_same_gradients(ours, theirs, x)
    if name in ("gated", "norm"):
        with torch.no_grad():
            assert_near(ours(x[0, ::4]), theirs(x[0, ::4]))


@pytest.mark.parametrize("frozen", ["down.weight", "gate.weight up.bias", "gate.weight gate.bias up.weight up.bias"])
def test_frozen_parameters_and_few_tokens(device, frozen):
    ours, theirs = made(device, lambda: Gated(bias=True))
    for model in (ours, theirs):
        for name in frozen.split():
            model.get_parameter(name).requires_grad_(False)
    assert_same_gradients(ours, theirs, tokens(device, 15))
    x = tokens(device, 15)
    assert_same_step(ours, theirs, lambda model: model(x).mul_(2))


def variant(forward, base=Gated):
    return type("Variant", (base,), {"forward": forward})


def keeps(self, x):
    self.kept = self.act(self.gate(x))
    return self.down(self.kept * self.up(x))


def adds_in_place(self, x):
    y = self.down(self.act(self.gate(x)) * self.up(x))
    y += 1e-3
    return y


OTHERS = {
    "clamped": variant(lambda self, x: self.down(self.act(self.gate(x)) * self.up(x).clamp(max=7e4))),
    "detached": variant(lambda self, x: self.down(self.act(self.gate(x)).detach() * self.up(x))),
    "scaled": variant(lambda self, x: self.down(self.act(self.gate(x)) * self.up(x) * 1.001)),
    "scaled input": variant(lambda self, x: self.down(self.act(self.gate(x)) * self.up(2 * x))),
    "residual": variant(lambda self, x: x + self.down(self.act(self.gate(x)) * self.up(x))),
    "cast": variant(lambda self, x: self.down(self.act(self.gate(x)) * self.up(x)).to(x.dtype)),
    "one layer twice": variant(lambda self, x: self.down(self.act(self.gate(x)) * self.gate(x))),
    "branch": variant(lambda self, x: self.down(self.act(self.gate(x)) * self.up(x)) if x.dim() < 4 else x),
    "side effect": variant(keeps),
    "in place": variant(adds_in_place),
    "quick gelu": variant(lambda self, x: self.down((h := self.gate(x)) * torch.sigmoid(1.702 * h))),
    "fixed axis": variant(lambda self, x: self.down(F.silu((h := self.both(x).chunk(2, 1))[0]) * h[1]), Joined),
    "offset": lambda: Norm(0.5),
    "narrow sums": variant(lambda self, x: self._scaled(x) * self.gain, Norm),
    "wide result": variant(lambda self, x: self._scaled(x.float()) * self.gain, Norm),
    "centred": variant(lambda self, x: (self._scaled(x.float() - x.mean(-1, True)) * self.gain).type_as(x), Norm),
    "eps outside": variant(
        lambda self, x: ((h := x.float()) / (h.pow(2).mean(-1, True).sqrt() + 1e-12) * self.gain).type_as(x), Norm
    ),
    "scale": variant(lambda self, x: x * self.gain, Norm),
}


@pytest.mark.parametrize("name", OTHERS)
def test_other_computations_are_left_alone(name):
    block = kukri.nn.optimize(OTHERS[name]())
    assert "forward" not in vars(block)
    assert not hasattr(block, "kept")


CHANGES = {
    "gate has hooks": lambda block: block.gate.register_forward_hook(lambda _, __, y: 2 * y),
    "act has hooks": lambda block: block.act.register_forward_pre_hook(lambda _, x: -x[0]),
    "down has hooks": lambda block: block.down.register_full_backward_hook(lambda *_: None),
    "act has another class, as under an adapter, a parametrization or fully_shard": lambda block: setattr(
        block, "act", torch.nn.ReLU()
    ),
    "something has replaced the forward() of act": lambda block: setattr(block.act, "forward", torch.relu),
    "inplace has changed since optimize()": lambda block: setattr(block.act, "inplace", True),
    "a weight's shape has changed since optimize()": lambda block: setattr(
        block.up.weight, "data", block.up.weight.data[:1]
    ),
    "drop drops values between its products": lambda block: setattr(block.drop, "p", 1.0),
}


@pytest.mark.parametrize("reason", CHANGES)
def test_a_changed_block_runs_unfused(device, reason, capsys):
    ours, theirs = made(device)
    for model in (ours, theirs):
        CHANGES[reason](model)
    x = tokens(device, 15)
    assert not is_fused(ours, x)
    assert_near(ours(x), theirs(x))
    kukri.nn.report(ours)
    assert f"PyTorch 1 Gated the model {reason}" in " ".join(capsys.readouterr().out.split())


def test_other_changes_are_followed(device):
    x = tokens(device, 15)
    ours, theirs = made(device, Norm)
    ours.eps = theirs.eps = 9.0
    assert_near(ours(x), theirs(x))
    assert is_fused(kukri.nn.optimize(ours), x)
    assert_near(ours(x), theirs(x))

    ours, theirs = made(device, lambda: plain(torch.nn.Linear(40, 32), torch.nn.Dropout(1.0)))
    assert is_fused(ours.eval(), x)
    assert not ours.train()(x).any()
    assert not is_fused(ours.eval().append(torch.nn.Identity()), x)

    ours, _ = made(device)
    with torch.nn.modules.module.register_module_forward_hook(lambda *_: None):
        assert not is_fused(ours, x)
    assert is_fused(ours, x)


@pytest.mark.parametrize("make", [Gated, Norm])
def test_copies_scripts_and_other_derivatives(device, make):
    ours, theirs = made(device, make)
    x = tokens(device, 15).requires_grad_()
    stored = pickle.dumps(ours)
    assert b"kukri.nn._" not in stored
    for other in (pickle.loads(stored), copy.deepcopy(ours)):
        assert is_fused(other, x)
        assert torch.equal(other(x), ours(x))
    if hasattr(torch.jit, "script"):
        assert torch.equal(torch.jit.script(ours)(x), theirs(x))
    assert torch.equal(torch.func.vmap(ours)(x), torch.func.vmap(theirs)(x))

    def penalty(model):
        return torch.autograd.grad(model(model(x)).square().sum(), x, create_graph=True)[0]

    def batch(model):
        return torch.autograd.grad(model(x), x, torch.stack([x, -x]).detach(), is_grads_batched=True)[0]

    assert_same_step(ours, theirs, penalty, 0.04)
    assert_near(batch(ours), batch(theirs))


def test_a_replaced_function_is_followed(device, monkeypatch):
    ours, theirs = made(device)
    monkeypatch.setattr(F, "silu", lambda x, inplace: x.relu())
    x = tokens(device, 15)
    assert_near(ours(x), theirs(x))
    assert_near(kukri.nn.optimize(ours)(x), theirs(x))


@pytest.mark.parametrize("eps", [0.0, 1e-30, 1e-12])
def test_a_norm_keeps_its_eps_and_the_layout(device, eps):
    norm = Norm()
    norm.eps = eps
    ours, theirs = made(device, lambda: norm)
    x = tokens(device, 4, 3, 5).permute(1, 2, 0, 3)
    x[0] = 0
    assert is_fused(ours, x)
    assert ours(x).stride() == theirs(x).stride()
    torch.testing.assert_close(ours(x), theirs(x), equal_nan=True)


@pytest.mark.parametrize("frozen", [False, True])
def test_a_residual_may_be_added_in_place(device, frozen):
    def gradient(model):
        h = 2 * x
        h += model(h)
        return torch.autograd.grad(h, x, x.detach())[0]

    make = (lambda: Gated().requires_grad_(False)) if frozen else (lambda: torch.nn.Sequential(Norm(), Gated()))
    x = tokens(device, 15).requires_grad_()
    assert_near(*map(gradient, made(device, make)))


@pytest.mark.parametrize("hooked", ["forward", "backward"])
def test_checkpointing_with_a_hook_for_one_pass(device, hooked):
    """All its tensors have one shape, so checkpointing would not notice if it got one for another."""

    def run(model, x):
        hook = model.down.register_forward_hook(lambda *_: None)
        if hooked == "backward":
            hook.remove()
        y = checkpoint(model, x, use_reentrant=False)
        hook.remove()
        if hooked == "backward":
            model.down.register_forward_hook(lambda *_: None)
        return y

    assert_same_gradients(*made(device, lambda: Gated(inner=32)), tokens(device, 32), run)


def test_autocast(device):
    x = tokens(device, MANY, dtype=torch.float32)
    run = torch.autocast(device.type, torch.bfloat16)(lambda model: model(x))
    assert_same_step(*twins(torch.nn.Sequential(Norm(), Gated()).to(device)), run)


@pytest.mark.parametrize("backend", ["eager", "inductor"])
def test_compiled_blocks_share_a_graph(device, backend):
    torch.compiler.reset()
    with torch._dynamo.config.patch(error_on_recompile=True):
        for count in (MANY, 15):
            ours, theirs = made(device)
            ours.compile(backend=backend, fullgraph=True, dynamic=True)
            x = tokens(device, count)
            assert_same_gradients(ours, theirs, x)
    with torch.no_grad():
        assert_near(ours(x), theirs(x))


def test_a_compiled_block_is_fused_until_it_changes(device):
    torch.compiler.reset()
    graphs = []
    ours, _ = made(device)
    ours.compile(backend=lambda graph, _: graphs.append(graph.code) or graph, fullgraph=True)
    x = tokens(device, 15)
    kernels_of(lambda: ours(x))
    ours.act.forward = torch.relu
    kernels_of(lambda: ours(x))
    assert ["feed_forward" in each for each in graphs] == [True, False]


@pytest.mark.parametrize("fused", [False, True])
def test_checkpointing_spares_the_last_product(device, fused):
    """Only that has the kernel which adds a bias."""
    block = Gated()
    block.down = torch.nn.Linear(40, 32)
    (kukri.nn.optimize if fused else kukri.nn.replace_linear)(block.to(device, torch.bfloat16))
    x = tokens(device, 15)
    y = checkpoint(block, x, use_reentrant=False)
    with torch.no_grad():
        last = kernels_of(lambda: block.down(x.new_empty(15, 40)))
    assert not kernels_of(lambda: y.sum().backward()).covers(last)


def test_training_keeps_two_thirds_of_the_inner_values(device):
    def kept(model):
        sizes = {}
        with torch.autograd.graph.saved_tensors_hooks(lambda t: sizes.update({t.data_ptr(): t.numel()}) or t, id):
            y = model(x)
        assert y.requires_grad
        return sum(size for size in sizes.values() if size % (MANY * 40) == 0)

    x = tokens(device, MANY)
    assert kept(made(device)[0]) == 2 * MANY * 40


@pytest.mark.parametrize("batch_invariant", [False, True])
def test_few_kernels_serve_every_number_of_tokens(device, batch_invariant):
    with torch.device("meta"):
        model = torch.nn.ModuleList([Gated(width=1024, inner=3584), Norm(1.0)]).bfloat16()
    kukri.nn.optimize(model, batch_invariant=batch_invariant).to_empty(device=device)
    assert all(_blocks.why_not(each) is None for each in model)
    ahead = all_of(_warm_up.kernels_for(model))

    def steps():
        for count in [*range(1, 20), 255, 256, *(2 ** (4 + 9 * torch.rand(30))).int().tolist()]:
            for block, width in zip(model, (1024, 32), strict=True):
                x = torch.empty(count, width, device=device, dtype=torch.bfloat16, requires_grad=True)
                with torch.no_grad():
                    block(x)
                torch.autograd.grad(block(x), (x, *block.parameters()), x.detach())

    assert ahead.covers(kernels_of(steps))
