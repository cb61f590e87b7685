"""The manual's Python code, and the script that ties the manual to its examples."""

import runpy
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
CUT = "<!-- examples/tour.py -->\n```python\n{}\n```\n"


def test_tour(device, capsys):
    runpy.run_path(str(ROOT / "examples" / "tour.py"))["main"](device.type)
    assert capsys.readouterr().out.count("is right") == 7


def test_fused_tour(device, capsys):
    runpy.run_path(str(ROOT / "examples" / "fused_tour.py"))["main"](device.type)
    assert "the fusions are right" in capsys.readouterr().out


def test_attention_tour(device, capsys):
    runpy.run_path(str(ROOT / "examples" / "attention_tour.py"))["main"](device.type)
    assert capsys.readouterr().out.count("is right") == 4


@pytest.mark.parametrize(
    ("text", "error"),
    [
        (CUT.format("import kukri\n\nx = kukri.solve(a, b)"), None),
        (CUT.format("x = kukri.solve(a, b)\n\nimport kukri"), "not in this order"),
        (CUT.format("x = kukri.solve(a,"), "does not have these lines"),
        (CUT.format("import os").replace("tour", "none"), "no file examples/none.py"),
        ("```cpp\nint f();\n```\n", "on the line before"),
        ("<!-- signature -->\n```cpp\nint f();\n```\n```sh\n[a](none.md)\n```\n`f[0](x)`", None),
        ("[a](page.md#the-kukri-page) [b](#the-kukri-page) [c](https://example.org)", None),
        ("[a](none.md)", "no file none.md"),
        ("[a](#none)", "no heading for #none"),
    ],
)
def test_check_docs(tmp_path, text, error):
    page = tmp_path / "page.md"
    page.write_text("# The `kukri` page\n\n" + text)
    result = subprocess.run(
        [sys.executable, ROOT / "scripts" / "check-docs.py", page], capture_output=True, text=True, check=False
    )
    assert result.returncode == (error is not None), result.stderr
    assert error is None or (f"{page}:3: " in result.stderr and error in result.stderr)
