"""linear_cross_entropy in each framework, against NumPy and PyTorch's own in float64."""

import os
import subprocess
import sys

import numpy as np
import pytest

import kukri
from frameworks import refused
from matrices import REAL, close, normal

CLASSES, WIDTH = 11, 6
SETTINGS = {"label_smoothing": 0.125, "softcap": 3.0, "max_tokens": 4}


def inputs(*leading):
    target = np.arange(np.prod(leading, dtype=int)).reshape(leading) * 5 % CLASSES
    return normal(*leading, WIDTH), normal(CLASSES, WIDTH), np.where(target == 4, -100, target)


def on(xp, x, weight, target):
    return xp.put(x, REAL), xp.put(weight, REAL), xp.put(target, "int64")


def tensors(device, *leading, dtype=REAL, learning=(True, True)):
    import torch

    x, weight, target = (torch.tensor(each, device=device) for each in inputs(*leading))
    floats = (each.to(getattr(torch, dtype)) for each in (x, weight))
    return *(each.requires_grad_(learns) for each, learns in zip(floats, learning, strict=True)), target


def stock(x, weight, target, softcap=None, max_tokens=None, **settings):
    import torch

    logits = x.double() @ weight.double().T
    logits = logits if softcap is None else softcap * torch.tanh(logits / softcap)
    loss = torch.nn.functional.cross_entropy(logits.flatten(0, -2), target.flatten(), **settings)
    return loss.view(target.shape) if loss.ndim else loss


@pytest.mark.parametrize("leading", [(), (7,), (2, 5), (0, 3)])
def test_any_leading_dimensions(xp, leading):
    x, weight, target = inputs(*leading)
    logits = x @ weight.T
    chosen = np.take_along_axis(logits, np.maximum(target, 0)[..., None], -1)[..., 0]
    losses = np.where(target < 0, 0, np.log(np.exp(logits).sum(-1)) - chosen)
    arrays = on(xp, x, weight, target)
    close(xp, kukri.linear_cross_entropy(*arrays, reduction="none"), losses)
    close(xp, kukri.linear_cross_entropy(*arrays, reduction="sum"), losses.sum())


def test_a_target_beyond_32_bits_is_no_class(xp):
    x, weight, target = inputs(3)
    target[1] = 2**32 + 1
    found = xp.get(kukri.linear_cross_entropy(*on(xp, x, weight, target), reduction="none"))
    assert np.isnan(found).tolist() == [False, True, False]


def test_mistakes(xp):
    x, weight, target = on(xp, *inputs(3))
    for kind, message, arguments, keywords in [
        (ValueError, "they must be (..., width) and (classes, width)", (x, weight.T, target), {}),
        (ValueError, "target has the shape (2,): it must be (3,)", (x, weight, target[1:]), {}),
        (TypeError, f"target has the dtype {REAL}", (x, weight, x[:, 0]), {}),
        (TypeError, "weight has the dtype float16", (x, xp.put(normal(3, WIDTH), "float16"), target), {}),
        (ValueError, "reduction is None", (x, weight, target), {"reduction": None}),
        (ValueError, "label_smoothing is 2", (x, weight, target), {"label_smoothing": 2.0}),
        (ValueError, "ignore_index is 4294967296", (x, weight, target), {"ignore_index": 2**32}),
    ]:
        with refused(kind, message):
            kukri.linear_cross_entropy(*arguments, **keywords)


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("learning", [(True, True), (True, False), (False, True)])
@pytest.mark.parametrize("compiles", [False, True])
def test_pytorch_gradients(device, compiles, learning, reduction):
    import torch

    arguments = tensors(device, 2, 5, learning=learning)
    dloss = torch.tensor(normal(*[2, 5] * (reduction == "none")), device=device)

    def results(function):
        loss = function(*arguments, reduction=reduction, **SETTINGS)
        return loss, torch.autograd.grad(loss, [each for each in arguments if each.requires_grad], dloss)

    torch._dynamo.reset()
    ours = kukri.linear_cross_entropy
    ours = torch.compile(ours, fullgraph=True, backend="aot_eager") if compiles else ours
    torch.testing.assert_close(results(ours), results(stock))


def test_a_mean_of_no_tokens_is_nan_and_has_gradients_of_zero(device):
    x, weight, target = tensors(device, 7)
    loss = kukri.linear_cross_entropy(x, weight, target * 0 + 3, ignore_index=3)
    loss.backward()
    assert loss.isnan()
    assert not x.grad.any()
    assert not weight.grad.any()


def test_logits_far_apart(device):
    import torch

    x, weight, target = tensors(device, 7)

    def results(function):
        loss = function(x * 1e4, weight, target)
        return loss, torch.autograd.grad(loss, (x, weight))

    torch.testing.assert_close(results(kukri.linear_cross_entropy), results(stock))


def test_a_retained_graph_gives_the_same_gradients_again(device):
    import torch

    x, weight, target = tensors(device, 7)
    loss = kukri.linear_cross_entropy(x, weight, target) / 3
    first = torch.autograd.grad(loss, (x, weight), retain_graph=True)
    torch.testing.assert_close(torch.autograd.grad(loss, (x, weight)), first, rtol=0, atol=0)


@pytest.mark.parametrize("reduction", ["sum", "none"])
def test_second_derivatives_are_refused(device, reduction):
    import torch

    x, weight, target = tensors(device, 7)
    loss = kukri.linear_cross_entropy(x, weight, target, reduction=reduction).sum()
    (dx,) = torch.autograd.grad(loss, x, create_graph=True)
    with refused(NotImplementedError, "only first derivatives"):
        dx.square().sum().backward()


def test_pytorch_transforms_and_operator(device):
    import torch

    x, weight, target = tensors(device, 2, 5)
    found, wanted = (
        torch.func.vmap(torch.func.grad(each, (0, 1)), (0, None, 0))(x, weight, target)
        for each in (kukri.linear_cross_entropy, stock)
    )
    torch.testing.assert_close(found, wanted)
    settings = -100, "mean", 0.0, 0.0, None, None, None, None, False, False
    torch.library.opcheck(torch.ops.kukri.linear_cross_entropy, (x[0], weight, target[0].int(), *settings))


@pytest.mark.own_kernel
@pytest.mark.parametrize(("dtype", "factor"), [("bfloat16", 1 / 3), ("float16", 2.0**12)])
def test_autocast_is_as_exact_as_pytorch(device, dtype, factor):
    """Without the factor, most gradients of the logits would underflow in float16."""
    import torch

    torch.manual_seed(0)
    x, weight = (torch.randn(rows, 64, device=device).mul(0.5).requires_grad_() for rows in (256, 2048))
    target = torch.randint(64, (256,), device=device)

    def gradients(function):
        with torch.autocast(device.type, getattr(torch, dtype)):
            loss = function(x, weight, target)
        dx, dweight = torch.autograd.grad(loss * factor, (x, weight))
        return dx, dweight[:64], dweight[64:]

    theirs = gradients(lambda x, weight, target: torch.nn.functional.cross_entropy((x @ weight.T).float(), target))
    for ours, their, exact in zip(gradients(kukri.linear_cross_entropy), theirs, gradients(stock), strict=True):
        assert (ours - exact).norm() <= 1.5 * (their - exact).norm()


PREPARED = """
import sys, torch, kukri
x, weight = (torch.randn(rows, 8, device=sys.argv[1], dtype=torch.float64).requires_grad_() for rows in (7, 11))
with kukri.emulate():
    for reduction in ("mean", "none"):
        arguments = x, weight, torch.arange(7, device=x.device)
        kukri.forbid_compiling(False)
        kukri.prepare_linear_cross_entropy(*arguments, reduction=reduction)
        kukri.forbid_compiling()
        kukri.linear_cross_entropy(*arguments, reduction=reduction).sum().backward()
"""


@pytest.mark.own_kernel
def test_preparing_covers_the_gradients(device, tmp_path):
    environment = os.environ | {"KUKRI_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", PREPARED, device.type], check=True, env=environment)


def test_jax_gradients(jax_xp):
    jax, (x, weight, target) = jax_xp.module, on(jax_xp, *inputs(2, 5))

    def formula(x, weight, target):
        chosen = (jax.nn.log_softmax(x @ weight.T) * jax.nn.one_hot(target, CLASSES)).sum()
        return -chosen / (target >= 0).sum()

    ours, theirs = (
        jax.jit(jax.grad(each, (0, 1)))(x, weight, target) for each in (kukri.linear_cross_entropy, formula)
    )
    for found, wanted in zip(ours, theirs, strict=True):
        close(jax_xp, found, np.asarray(wanted))
