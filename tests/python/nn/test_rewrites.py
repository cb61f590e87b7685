"""What torch.compile's default back end makes of kukri's linear layers and their neighbours."""

import re

import pytest

import kukri

torch = pytest.importorskip("torch")

from torch._inductor.utils import run_and_get_code  # noqa: E402

from .models import assert_near, assert_same_step, tokens, twins  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore:.*deprecated")


class Mixer(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.q, self.k, self.v, self.o = (torch.nn.Linear(32, width) for width in (40, 32, 32, 32))

    def forward(self, x):
        return x + self.o(self.q(x)[..., 8:] * self.k(x).tanh() - self.v(x).sin())


def operators(run):
    torch.compiler.reset()
    with torch._inductor.config.patch(fx_graph_cache=False), torch._functorch.config.patch(enable_autograd_cache=False):
        result, codes = run_and_get_code(run)
    return result, re.findall(r"= torch\.ops\.kukri\.linear_(\w+)\.default\(", codes[0])


def test_residuals_and_like_layers_share_kernels(device):
    ours, theirs = twins(Mixer().to(device, torch.bfloat16))
    ours.compile(fullgraph=True, dynamic=True)
    x = tokens(device, 3, 5)
    _, found = operators(lambda: assert_same_step(ours, theirs, lambda model: model(x)))
    assert sorted(found) == ["add", "forward", "pair"]


def test_other_sums_and_a_changed_input_stay_apart(device):
    def run(model, x):
        y = model.k(x)
        row = model.o(x + 1) + x[0]
        scaled = model.q(x)[..., 8:] + x
        x = x.clone().mul_(2)
        return y + x, y * 2, row, scaled, torch.add(model.v(x), x, alpha=2), model.o(y) + x.float(), model.k(row) + 1

    ours, theirs = twins(Mixer().to(device, torch.bfloat16))
    x = tokens(device, 15)
    with torch.no_grad():
        results, found = operators(lambda: torch.compile(run, fullgraph=True)(ours, x))
        assert set(found) == {"forward"}
        for each in zip(results, run(theirs, x), strict=True):
            assert_near(*each)


def test_no_kernel_is_added_while_compiling_is_forbidden(device):
    ours, _ = twins(Mixer().to(device, torch.bfloat16))
    x = tokens(device, 15)
    with torch.no_grad():
        ours(x)
        kukri.forbid_compiling()
        try:
            assert operators(lambda: torch.compile(ours)(x))[1] == ["forward"] * 4
        finally:
            kukri.forbid_compiling(False)
