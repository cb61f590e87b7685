"""Runs each test on the emulator and on the GPU, for every framework that is installed."""

import os

import pytest

from frameworks import FRAMEWORKS, emulator, torch_on

# JAX would otherwise take most of the GPU's memory from the other frameworks.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
# The CPU's devices make the meshes of test_jax.py where there is no GPU.
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "4")


def pytest_addoption(parser):
    parser.addoption("--all-kernels", action="store_true", help="also emulate the tests marked own_kernel")
    parser.addoption("--oldest", action="store_true", help="require the oldest PyTorch and JAX that kukri accepts")


def _serve(request, framework):
    if not framework.emulated:
        yield framework
        return
    if request.node.get_closest_marker("own_kernel") and not request.config.getoption("--all-kernels"):
        pytest.skip("the emulator runs it with --all-kernels")
    with emulator():
        yield framework


@pytest.fixture(params=FRAMEWORKS)
def xp(request):
    """A framework on a device."""
    yield from _serve(request, FRAMEWORKS[request.param]())


@pytest.fixture
def mutable(xp):
    """One whose arrays can be written and can have strides."""
    if not xp.mutable:
        pytest.skip("its arrays cannot be written")
    return xp


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    """A device of PyTorch's."""
    for framework in _serve(request, torch_on(request.param)):
        framework.module.manual_seed(0)
        yield framework.device


@pytest.fixture
def gpu():
    return torch_on("cuda").device


@pytest.fixture
def jax_xp(request):
    """JAX on its default device."""
    yield from _serve(request, FRAMEWORKS["jax"]())
