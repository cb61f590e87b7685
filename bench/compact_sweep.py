#!/usr/bin/env python3
"""Prints the output of `kukri profile --sweep` in the short form that bench/sweep.hpp reads.

It keeps the plain products whose three matrices have one type, and whose D is row-major.
"""

import argparse
import csv
import math
from collections import defaultdict
from pathlib import Path

EXTRAS = ("epilogue", "scales", "weights", "groups", "beta")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sweep", type=Path, metavar="FILE.csv")
    parser.add_argument("--within", type=float, default=math.inf, help="leave out times over this multiple of the best")
    options = parser.parse_args()

    cases: defaultdict[str, list[tuple[float, str]]] = defaultdict(list)
    with options.sweep.open(newline="", encoding="utf-8") as file:
        for row in csv.DictReader(file):
            (dtype, a_order), (b_type, b_order) = row["A"].split(":"), row["B"].split(":")
            plain = all(row[name] in ("none", "0") for name in EXTRAS) and (b_type, row["D"]) == (dtype, f"{dtype}:row")
            if plain and row["check"] == "ok":
                sizes = (row[name] for name in ("m", "n", "k", "batch"))
                case = " ".join(("case", *sizes, dtype, a_order[0] + b_order[0], row["precision"]))
                cases[case].append((float(row["kukri_us"]), row["config"]))
    for case, times in cases.items():
        print(case)
        for time, config in sorted(times):
            if time <= options.within * min(times)[0]:
                print(time, config)


if __name__ == "__main__":
    main()
