#!/usr/bin/env python3
"""Prints the output of `kukri profile --sweep` in the short form that bench/sweep.hpp reads.

It keeps the plain bf16 products with a row-major A and a column-major B, which is what bench/random_cases.py writes.
"""

import argparse
import csv
import math
from collections import defaultdict
from pathlib import Path

PLAIN = {"check": "ok", "A": "bf16:row", "B": "bf16:column", "D": "bf16:row"}
EXTRAS = ("epilogue", "scales", "weights", "groups", "beta")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sweep", type=Path, metavar="FILE.csv")
    parser.add_argument("--within", type=float, default=math.inf, help="leave out times over this multiple of the best")
    options = parser.parse_args()

    cases: defaultdict[str, list[tuple[float, str]]] = defaultdict(list)
    with options.sweep.open(newline="", encoding="utf-8") as file:
        for row in csv.DictReader(file):
            if PLAIN.items() <= row.items() and all(row.get(name, "0") in ("none", "0") for name in EXTRAS):
                cases["case {m} {n} {k} {batch}".format_map(row)].append((float(row["kukri_us"]), row["config"]))
    for case, times in cases.items():
        print(case)
        for time, config in sorted(times):
            if time <= options.within * min(times)[0]:
                print(time, config)


if __name__ == "__main__":
    main()
