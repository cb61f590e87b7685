"""scripts/report, on made-up programs and outputs. No figure here was measured."""

import csv
import shutil
import subprocess
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest

from report.__main__ import main
from report.parts import PARTS
from report.results import Record

ROOT = Path(__file__).resolve().parents[2]
SVG = "{http://www.w3.org/2000/svg}"
CARD = "Made-up <GPU> & $5$ | *card*"
ESCAPED_CARD = r"Made-up \<GPU\> \& \$5\$ \| \*card\*"
INFO = "printf '%-17s%s\\n' 'GPU 0' 'Made-up GPU, compute capability 9.0' cuBLASLt 0.0.1"


def product(speed_up, **changes):
    case = {"suite": "large", "m": 64, "n": 128, "k": 192, "batch": 1, "A": "bf16:row", "B": "bf16:column"}
    case |= {"precision": "full", "scales": "none", "epilogue": "none", "groups": 0, "weights": "none"}
    return case | figures(speed_up) | changes


def figures(speed_up):
    times = {"kukri_us": "11.11", "tflops": "22.22", "peer_us": "33.33" if speed_up else "", "speed_up": speed_up}
    return times | {"rms_error": "", "peer_rms_error": "", "check": "ok", "gpu": CARD}


class MadeUp:
    """A folder of raw outputs, a build, and a repository to write into."""

    def __init__(self, folder):
        self.raw, self.build, self.root = folder / "made-up raw", folder / "made-up build", folder
        (self.build / "bin").mkdir(parents=True)
        shutil.copy(ROOT / "README.md", folder)
        self.program("kukri", INFO)

    def output(self, part, rows=(), text="", failure="", origin=f"{CARD}, cuBLASLt 0.0.1"):
        folder = self.raw / part
        folder.mkdir(parents=True)
        Record([f"made-up {part}"], {}, failure).save(folder)
        (folder / "stdout.txt").write_text(f"{origin}\n{text}")
        with (folder / "cases.csv").open("w", newline="") as file:
            csv.writer(file).writerows([rows[0], *(row.values() for row in rows)] if rows else [])

    def program(self, name, script):
        (self.build / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.build / "bin" / name).chmod(0o755)

    def measure(self, *options):
        return main(["measure", str(self.raw), f"--build={self.build}", *options])

    def render(self):
        pytest.importorskip("matplotlib")
        return main(["render", str(self.raw), f"--into={self.root}"])

    def read(self, name="docs/performance.md"):
        return (self.root / name).read_text()


@pytest.fixture
def made_up(tmp_path):
    return MadeUp(tmp_path)


def test_page_has_each_case_under_its_own_command_and_card(made_up):
    made_up.output("large", [product("8.000"), product("0.500", batch=3, epilogue="a|b_"), product("", m=7)])
    made_up.output("medium", [product("1.250", gpu="Other")], origin="Other, cuBLASLt 0.0.2")
    made_up.output("gpt2_step", text="unquoted\n``` made up\n<b>|\n")
    assert made_up.render() == 0

    page = made_up.read().replace("\N{MULTIPLICATION SIGN}", "x")
    assert r"| large | cuBLASLt | 2 | 1 | 2.000 | **0.500** | 64x128x192, bf16, rc, batch 3, a\|b\_ |" in page
    assert "| 64x128x192, bf16, rc | 11.11 | 22.22 | 33.33 | 8.000 |" in page
    assert "| 7x128x192, bf16, rc | 11.11 | 22.22 |  | no peer |" in page
    assert f"made-up large\n```\n\nOn {ESCAPED_CARD}, cuBLASLt 0.0.1:" in page
    assert "made-up medium\n```\n\nOn Other, cuBLASLt 0.0.2:" in page
    assert "````text\n``` made up\n<b>|\n````" in page and "unquoted" not in page
    assert "Not measured, and so left out: `drawn`, " in page and "## Decode" not in page and "{{" not in page


def test_plot_has_a_mark_for_each_case_on_a_log_scale(made_up):
    made_up.output("large", [product(figure) for figure in ("0.500", "1.000", "2.000", "4.000")])
    made_up.render()
    plot = ElementTree.fromstring(made_up.read("docs/speed-up.svg"))
    (half,), (one, two, four) = (
        [float(mark.get("x")) for mark in plot.find(f".//{SVG}g[@id='{kind}-0']").iter(f"{SVG}use")]
        for kind in ("losses", "gains")
    )
    assert one > half and [two - one, four - two] == pytest.approx([one - half] * 2, abs=0.01)
    assert any(text.text.endswith(CARD) for text in plot.iter(f"{SVG}text"))


def test_readme_changes_only_in_its_table_and_only_once(made_up):
    before = made_up.read("README.md")
    bf16 = [product("9.000", suite="layers_decode"), product("4.000", suite="layers_train")]
    made_up.output("drawn", [*bf16, product("0.500", suite="any_c128")])
    made_up.render()
    after, plot = made_up.read("README.md"), made_up.read("docs/speed-up.svg")
    figures = "| bf16 | c128 |\n| --- | --: | --: |\n| Geometric mean | 6.00x | 0.50x |\n| Lowest | 4.00x | 0.50x |"
    assert figures in after.replace("\N{MULTIPLICATION SIGN}", "x") and ESCAPED_CARD in after
    assert after.startswith(before[: before.index("<!-- scripts/report")])
    assert after.endswith(before[before.index("<!-- to here") :])
    made_up.render()
    assert (made_up.read("README.md"), made_up.read("docs/speed-up.svg")) == (after, plot)


def test_other_forms_of_case(made_up):
    made_up.output("random", [product("2.000"), product("0.750", k=65), product("3.000", m=63)])
    made_up.output("tuned", [product("1.500"), product("1.750", suite="decode")])
    layer = {"operation": "conv2d", "images": 2, "channels": 3, "size": "8x8", "filters": 4, "filter_size": "3x3"}
    layer |= {"stride": "1x2", "dilation": "1x1", "groups": 1, "layout": "channels_last"}
    layer |= {"dtype": "f32", "precision": "tf32"}
    passes = {"weight_gradient": "0.250", "forward": "1.100"}
    made_up.output("conv", [layer | {"pass": name} | figures(figure) for name, figure in passes.items()])
    routine = {"operation": "lu_factor", "n": 5, "dtype": "f64", "precision": "", "batch": 1, "order": "row"}
    made_up.output("solver", [routine | figures("1.200") | {"rms_error": "1e-16", "peer_rms_error": "2e-16"}])
    made_up.render()

    page = made_up.read().replace("\N{MULTIPLICATION SIGN}", "x")
    assert "| random, aligned | cuBLASLt | 1 | 0 | 2.000 | 2.000 |" in page
    assert "| random, unaligned | cuBLASLt | 2 | 1 | 1.500 | **0.750** |" in page
    assert "| decode, tuned | cuBLASLt's best of 8 | 1 | 0 | 1.750 |" in page
    assert "| 2x8x8, 3→4, 3x3, tf32, stride 1x2 | 11.11 | 1.100 |  |  | 11.11 | **0.250** |" in page
    assert "| lu_factor, n = 5, f64, order row | 11.11 | 22.22 | 33.33 | 1.200 | 1e-16 | 2e-16 |" in page
    assert "The drawn suites were not measured." in made_up.read("README.md")


@pytest.mark.parametrize(
    ("part", "output", "cause"),
    [
        ("medium", {"rows": [product("7.654")], "failure": "was interrupted"}, "was interrupted"),
        ("medium", {"rows": [product("7.654"), product("1.000", check="WRONG")]}, "has a case that was not"),
        ("medium", {"rows": [product("7.654", kukri_us="")]}, "has a case that was not"),
        ("medium", {"rows": [{"speed_up": "7.654"}]}, "left an output that cannot be read"),
        ("medium", {}, "gave no figures"),
        ("attention", {"text": "7.654 WRONG"}, "gave a WRONG result"),
    ],
)
def test_a_bad_part_is_named_and_gives_no_figure(made_up, part, output, cause):
    made_up.output("large", [product("1.000")])
    made_up.output(part, **output)
    assert made_up.render() == 1
    assert f"`{part}` is left out: it {cause}" in made_up.read()
    assert "7.65" not in made_up.read() + made_up.read("README.md")
    assert "medium" not in made_up.read("docs/speed-up.svg")


def test_nothing_is_written_without_figures_or_a_place_for_them(made_up, capsys):
    assert made_up.render() == 2
    assert "holds no measured suite" in capsys.readouterr().err
    made_up.output("large", [product("1.000")])
    (made_up.root / "README.md").write_text("Mine")
    assert made_up.render() == 2
    assert made_up.read("README.md") == "Mine" and not (made_up.root / "docs").exists()


def test_every_suite_is_a_part_and_every_part_is_on_the_page():
    names = {part.name for part in PARTS}
    for path in (ROOT / "bench").glob("*.csv"):
        assert {row["suite"] for row in csv.DictReader(path.read_text().splitlines())} <= names
    template = (ROOT / "bench/report/performance.md.in").read_text().splitlines()
    assert {"{{" + name + "}}" for name in names} <= set(template)


def test_measuring_goes_on_after_a_failure_and_a_timeout(made_up, monkeypatch):
    monkeypatch.setenv("KUKRI_TUNING_FILE", "tuned.json")
    made_up.output("large", [product("1.000")])
    made_up.program("bench_first_call", "echo 7.654; exit 3")
    made_up.program("bench_cutlass_compat", "echo 7.654; sleep 600")
    made_up.program("bench_host_cost", 'echo "made up, [$KUKRI_TUNING_FILE]"')
    start = time.monotonic()
    assert made_up.measure("--parts=first_call,cutlass_compat", "--timeout=2") == 1
    assert time.monotonic() - start < 100
    assert made_up.measure("--parts=host_cost,large", "--skip=large") == 0
    made_up.render()
    page = made_up.read()
    assert "`first_call` is left out: it failed with exit status 3." in page
    assert "`cutlass_compat` is left out: it did not finish in 2 s." in page
    assert "On Made-up GPU, " in page and "cuBLASLt 0.0.1:\n\n```text\nmade up, []\n" in page and "7.654" not in page


def test_random_shapes_are_compiled_ahead_and_their_seed_is_kept(made_up):
    made_up.output("large", [product("1.000")])
    calls, cases = made_up.root / "calls", made_up.raw / "large/cases.csv"
    log = f'echo "$1 $(wc -l < shapes.csv)" >> "{calls}"; cp "{cases}" .; echo Made-up GPU'
    made_up.program("kukri", f'if [ "$1" = info ]; then {INFO}; else {log}; fi')
    assert made_up.measure("--parts=random", "--seed=12345") == 0
    assert calls.read_text() == "compile 201\nprofile 201\n"
    made_up.render()
    assert "random_cases.py --seed=12345 " in made_up.read()


def test_measuring_overwrites_only_its_own_outputs_and_only_if_asked(made_up):
    made_up.output("host_cost", text="earlier")
    made_up.program("bench_host_cost", "echo later")
    stdout = made_up.raw / "host_cost/stdout.txt"
    assert made_up.measure("--parts=host_cost") == 2 and "earlier" in stdout.read_text()
    assert made_up.measure("--parts=host_cost", "--overwrite") == 0 and stdout.read_text() == "later\n"
    (made_up.raw / "host_cost/record.json").unlink()
    assert made_up.measure("--parts=host_cost", "--overwrite") == 2 and stdout.exists()


def test_the_script_refuses_to_measure_without_a_gpu(made_up):
    made_up.program("kukri", "echo 'GPU              none: made up'")
    command = [ROOT / "scripts/report", "measure", made_up.raw, f"--build={made_up.build}"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 2 and "measuring needs a GPU" in done.stderr and not made_up.raw.exists()
