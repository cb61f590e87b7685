"""The oldest frameworks that the package accepts."""

import importlib
import subprocess
import sys

import pytest

from frameworks import refused
from kukri._versions import OLDEST, require_supported


@pytest.mark.parametrize(("module", "framework"), [("torch", "PyTorch"), ("jax", "JAX")])
def test_the_oldest_is_installed(request, module, framework):
    if not request.config.getoption("--oldest"):
        pytest.skip("it runs with --oldest")
    assert f"{importlib.import_module(module).__version__}.".startswith(f"{OLDEST[framework]}.")


@pytest.mark.parametrize("version", ["2.9.0", "2.9.0a0+git1234", "2.10.0.dev20260101+cu130", "3.0"])
def test_later_releases_are_accepted(version):
    require_supported("PyTorch", version)
    with refused(RuntimeError, "PyTorch is version 2.8.1+cu129: kukri needs PyTorch 2.9 or later"):
        require_supported("PyTorch", "2.8.1+cu129")


# A framework of which only the array type and the version exist: nothing else may be asked of one that is too old.
PROGRAM = """
import sys, types
import kukri
module = sys.modules["{module}"] = types.ModuleType("{module}")
module.__version__ = "{version}"
module.Tensor = type("Tensor", (), {{"__torch_function__": None}})
module.Array = type("Array", (), {{}})
{use}
"""


@pytest.mark.parametrize(
    ("module", "version", "use", "message"),
    [
        ("torch", "2.8.0", "kukri.matmul(module.Tensor(), None)", "2.8.0: kukri needs PyTorch 2.9 or later"),
        ("torch", "2.0.1", "import kukri.nn", "2.0.1: kukri needs PyTorch 2.9 or later"),
        ("jax", "0.6.2", "kukri.cholesky(module.Array())", "0.6.2: kukri needs JAX 0.7 or later"),
    ],
)
def test_an_older_one_is_refused_at_its_first_use(module, version, use, message):
    program = PROGRAM.format(module=module, version=version, use=use)
    errors = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False).stderr
    assert errors.strip().endswith(message)
