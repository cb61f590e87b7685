"""Measures kukri's speed, and writes docs/performance.md, its plot and the README's headline.

The exit status is 1 if a part failed or was wrong, and 2 if nothing could be done.
"""

import argparse
import os
import random
import signal
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from report.measure import BENCH, Settings, measure
from report.parts import PARTS
from report.results import ReportError

NAMES = [part.name for part in PARTS]


def part_names(text: str) -> list[str]:
    names = text.split(",")
    for name in names:
        if name not in NAMES:
            raise argparse.ArgumentTypeError(f"'{name}' is not one of {', '.join(NAMES)}")
    return names


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number above 0")
    return int(text)


def command_line() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("scripts/report", description=__doc__)
    steps = parser.add_subparsers(dest="step", required=True)
    both = steps.add_parser("all", help="both steps, which is the default", allow_abbrev=False)
    measuring = steps.add_parser("measure", help="run the benchmarks, and keep their raw outputs", allow_abbrev=False)
    rendering = steps.add_parser("render", help="write the page, the plot and the headline from raw outputs")
    rendering.add_argument("folder", type=Path, help="of raw outputs")
    build = Path(os.environ.get("KUKRI_BUILD_DIR") or BENCH.parent / "build")
    for step in (both, measuring):
        add = step.add_argument
        add("folder", type=Path, nargs="?", help="for the raw outputs (default: a new one in the build folder)")
        add("--build", type=Path, default=build, help="a finished build to use as it is")
        add("--parts", type=part_names, default=NAMES, help=f"which to run, in order (default: {', '.join(NAMES)})")
        add("--skip", type=part_names, default=[], help="parts not to run")
        add("--timeout", type=positive, help="seconds for each part (default: 180 to 600, by the part)")
        add("--seed", type=int, default=random.randrange(10**6), help="of the random shapes (default: a fresh one)")
        add("--candidates", type=positive, default=32, help="kernels that tuning tries for each case (default: 32)")
        add("--overwrite", action="store_true", help="replace the folder's earlier outputs of these parts")
    for step in (both, rendering):
        step.add_argument("--into", type=Path, default=BENCH.parent, help="the folder with README.md and docs/")
    return parser


def main(words: Sequence[str] | None = None) -> int:
    asked = command_line().parse_args(words)
    folder = asked.folder or asked.build / time.strftime("report-%Y%m%d-%H%M%S")
    flawless = True
    try:
        if asked.step != "render":
            parts = [PARTS[NAMES.index(name)] for name in dict.fromkeys(asked.parts) if name not in asked.skip]
            settings = Settings(asked.build, asked.seed, asked.candidates, asked.timeout, asked.overwrite)
            flawless = measure(parts, folder, settings)
        if asked.step != "measure":
            from report.render import render  # Only this step needs matplotlib.

            flawless = render(folder, asked.into) and flawless
    except (ReportError, OSError) as error:
        print(f"kukri: {error}", file=sys.stderr)
        return 2
    return 0 if flawless else 1


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # So that the running part is ended too.
    sys.exit(main())
