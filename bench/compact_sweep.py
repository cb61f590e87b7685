#!/usr/bin/env python3
"""Prints the output of `kukri profile --sweep` in the short form that bench/sweep.hpp reads.

It keeps the products without an epilogue or groups, whose D is row-major and has the inputs' type, or bf16 for FP8.
"""

import argparse
import csv
import math
from collections import defaultdict
from pathlib import Path

EXTRAS = ("epilogue", "groups", "beta")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sweep", type=Path, metavar="FILE.csv")
    parser.add_argument("--within", type=float, default=math.inf, help="leave out times over this multiple of the best")
    options = parser.parse_args()

    cases: defaultdict[str, list[tuple[float, str]]] = defaultdict(list)
    with options.sweep.open(newline="", encoding="utf-8") as file:
        for row in csv.DictReader(file):
            (dtype, a_order), (b_type, b_order) = row["A"].split(":"), row["B"].split(":")
            d_type = "bf16" if dtype in ("e4m3", "e5m2") else dtype
            plain = all(row[name] in ("none", "0") for name in EXTRAS) and (b_type, row["D"]) == (
                dtype,
                f"{d_type}:row",
            )
            if plain and row["check"] == "ok":
                sizes = (row[name] for name in ("m", "n", "k", "batch"))
                extras = (row[name] for name in ("scales", "weights") if row[name] != "none")
                case = " ".join(("case", *sizes, dtype, a_order[0] + b_order[0], row["precision"], *extras))
                cases[case].append((float(row["kukri_us"]), row["config"]))
    for case, times in cases.items():
        print(case)
        for time, config in sorted(times):
            if time <= options.within * min(times)[0]:
                print(time, config)


if __name__ == "__main__":
    main()
