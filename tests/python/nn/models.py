"""Small models, and ways to compare one with its stock twin."""

import contextlib
import copy
import functools

import torch
from torch.utils.checkpoint import checkpoint, create_selective_checkpoint_contexts

import kukri
from kukri import _core


def mlp(device, dtype=torch.bfloat16):
    return torch.nn.Sequential(torch.nn.Linear(32, 32), torch.nn.Tanh(), torch.nn.Linear(32, 32)).to(device, dtype)


def twins(model, convert=None, **settings):
    """The converted model, and the stock one."""
    return (convert or kukri.nn.optimize)(copy.deepcopy(model), **settings), model


def tokens(device, *shape, dtype=torch.bfloat16):
    return torch.randn(*shape, 32, device=device, dtype=dtype)


@contextlib.contextmanager
def poisoned_allocations():
    """torch.empty() and its kin give NaN."""
    torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)


def selectively_checkpointed(function, *arguments):
    """Under a dispatch mode, which has everything made again."""
    contexts = functools.partial(create_selective_checkpoint_contexts, [])
    return checkpoint(function, *arguments, use_reentrant=False, context_fn=contexts)


def kernels_of(work):
    """Those of kukri's that it would launch. None is launched, so its results mean nothing."""
    kernels = _core.KernelSet()
    with kernels, torch.autograd.set_multithreading_enabled(False):
        work()
    return kernels


def assert_near(found, expected, tolerance=0.02):
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    assert (found.float() - expected.float()).norm() <= tolerance * expected.float().norm() + 1e-6


def assert_same_step(ours, theirs, run, tolerance=0.02):
    """`run(model)` gives a tensor. Compares that, and the gradients that it gives the parameters."""
    results = [run(model) for model in (ours, theirs)]
    assert_near(*results, tolerance)
    dy = torch.randn_like(results[0])
    gradients = []
    for model, y in zip((ours, theirs), results, strict=True):
        found = torch.autograd.grad(
            y, [each for each in model.parameters() if each.requires_grad], dy, allow_unused=True
        )
        gradients.append([each for each in found if each is not None])
    assert_near(*(torch.cat([each.flatten().float() for each in found]) for found in gradients), 2 * tolerance)
    assert [(each.shape, each.dtype) for each in gradients[0]] == [(each.shape, each.dtype) for each in gradients[1]]
