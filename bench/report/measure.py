"""Runs parts of the report, and keeps their raw outputs. It needs nothing beyond Python's standard library."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from report.parts import Part
from report.results import RECORD_FILE, Record, ReportError, load

BENCH = Path(__file__).resolve().parent.parent
VERSIONS: Sequence[str] = ("kukri", "Driver", "CUDA runtime", "NVRTC", "cuBLASLt")
PRELUDE = 'python3() { command "$KUKRI_PYTHON" "$@"; }'


@dataclass(frozen=True)
class Settings:
    build: Path
    seed: int
    candidates: int
    timeout: float | None = None  # In place of each part's own.
    overwrite: bool = False

    def filled(self, commands: Sequence[str]) -> list[str]:
        return [command.format(seed=self.seed, candidates=self.candidates) for command in commands]

    def environment(self) -> dict[str, str]:
        """Without the variables that would make the figures those of a tuned library, or of no GPU."""
        names = {name: value for name, value in os.environ.items() if name not in ("KUKRI_TUNING_FILE", "KUKRI_DEVICE")}
        build = self.build.resolve()
        for name, first in (("PATH", build / "bin"), ("PYTHONPATH", build / "python")):
            names[name] = os.pathsep.join(filter(None, [str(first), names.get(name)]))
        return names | {"PYTHONUNBUFFERED": "1", "KUKRI_PYTHON": names.get("KUKRI_PYTHON") or sys.executable}


def describe_machine(settings: Settings) -> dict[str, str]:
    """The GPU and the versions that `kukri info` gives, and the CPU."""
    kukri = settings.build.resolve() / "bin" / "kukri"
    if not kukri.is_file():
        raise ReportError(f"there is no {kukri}: --build must name a folder in which kukri was built")
    info = subprocess.run([kukri, "info"], env=settings.environment(), capture_output=True, text=True, check=False)
    if info.returncode != 0:
        raise ReportError(f"`kukri info` failed: {info.stderr.strip()}")
    fields = {name: value.strip() for name, _, value in (line.partition("  ") for line in info.stdout.splitlines())}
    if "GPU 0" not in fields:
        raise ReportError(f"measuring needs a GPU, and `kukri info` finds {fields.get('GPU', 'none')}")
    machine = {name: fields[name] for name in VERSIONS if name in fields}
    machine["GPU"] = fields["GPU 0"].partition(", compute capability")[0]
    for line in Path("/proc/cpuinfo").read_text().splitlines():
        name, _, value = map(str.strip, line.partition(":"))
        if name == "model name" and value != "unknown":
            machine["CPU"] = value
    return machine


def run(commands: Sequence[str], folder: Path, timeout: float, settings: Settings) -> str:
    """Stops at the first command that fails, and gives what went wrong, if anything. No process outlives it."""
    link = folder / "bench"
    link.symlink_to(BENCH)
    with (folder / "stdout.txt").open("w") as stdout, (folder / "stderr.txt").open("w") as stderr:
        process = subprocess.Popen(
            ["bash", "-e", "-c", "\n".join([PRELUDE, *settings.filled(commands)])],
            cwd=folder,
            env=settings.environment(),
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
        )
    try:
        status = process.wait(timeout)
        return f"failed with exit status {status}" if status else ""
    except subprocess.TimeoutExpired:
        return f"did not finish in {timeout:g} s"
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        link.unlink()


def compile_ahead(parts: Sequence[Part], settings: Settings) -> None:
    """So that nothing is timed on a busy host. A part that fails here compiles for itself, and reports any error."""

    def compile_part(part: Part) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            if failure := run(part.ahead, Path(scratch), settings.timeout or part.timeout, settings):
                print(f"Compiling ahead for {part.name} {failure}.", flush=True)

    # Each uses all cores while it has kernels enough. A few at once fill the gaps, and seldom repeat a kernel.
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(compile_part, [part for part in parts if part.ahead]))


def measure(parts: Sequence[Part], folder: Path, settings: Settings) -> bool:
    """Says whether every part gave figures."""
    for place in (folder / part.name for part in parts):
        if place.exists() and not (place / RECORD_FILE).exists():
            raise ReportError(f"{place} is in the way, and is not an earlier measurement: name another folder")
        if place.exists() and not settings.overwrite:
            raise ReportError(f"{place} holds an earlier measurement: name another folder, or add --overwrite")
    machine = describe_machine(settings)
    folder.mkdir(parents=True, exist_ok=True)

    start = time.monotonic()

    def say(name: str, outcome: str) -> None:
        print(f"[{time.monotonic() - start:4.0f} s] {name:<17}{outcome}", flush=True)

    print(f"Measuring on {machine['GPU']} into {folder}", flush=True)
    compile_ahead(parts, settings)
    say("kernels", "compiled")
    flawless = True
    for part in parts:
        place = folder / part.name
        if place.exists():
            shutil.rmtree(place)
        place.mkdir()
        record = Record(settings.filled(part.commands), machine, "was interrupted")
        record.save(place)
        record.failure = run(part.commands, place, settings.timeout or part.timeout, settings)
        record.save(place)
        result = load(part, place)
        flawless = flawless and not isinstance(result, str)
        say(part.name, f"{result}: see {place}" if isinstance(result, str) else "ok")
    return flawless
