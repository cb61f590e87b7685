"""`kukri compile` fills a cache for a process that may not compile."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import kukri
from frameworks import emulator

PACKAGE = Path(kukri.__file__).parent
SERVER = """
import numpy as np, kukri
a, b = np.full((19, 64), -3 / 64, np.float32), np.ones((72, 64), np.float32).T
kukri.forbid_compiling()
with kukri.emulate():
    print(kukri.matmul(a, b, activation="gelu")[0, 0])
"""


def test_gelu_is_the_exact_form_for_the_tool_too(tmp_path):
    emulator()
    # In a wheel, or in a build folder.
    tools = [path for path in (PACKAGE / "bin/kukri", PACKAGE.parents[1] / "bin/kukri") if path.exists()]
    if not tools:
        pytest.skip("this build has no kukri command")
    settings = {"env": os.environ | {"KUKRI_CACHE_DIR": str(tmp_path)}, "stdout": subprocess.PIPE}
    flags = "--device=emu", "--m=19", "--n=72", "--k=64", "--A=f32", "--epilogue=gelu"
    subprocess.run([tools[0], "compile", *flags], check=True, **settings)
    served = subprocess.run([sys.executable, "-c", SERVER], check=True, **settings)
    assert float(served.stdout) == pytest.approx(-0.0040497, abs=1e-5)  # The tanh form gives -0.0036374.
