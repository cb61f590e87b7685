#!/usr/bin/env python3
"""Times products of a few rows and 4-bit weights beside a kernel that only reads as many bytes."""

import dataclasses
import importlib
from collections.abc import Sequence
from functools import partial

from pure_read import ROTATED_BYTES, reading
from timing import Call, median_seconds

# Imported by name, so that the type checker needs neither.
torch = importlib.import_module("torch")
kukri = importlib.import_module("kukri")

ROWS = (1, 16)


def main() -> None:
    print(torch.cuda.get_device_name())
    for n, k in ((28672, 4096), (4096, 14336), (4096, 4096)):
        values = torch.randint(-8, 8, (k, n), dtype=torch.int8, device="cuda")
        packed = kukri.pack_weights(values, torch.rand(k // 128, n, device="cuda").bfloat16())
        size = packed.data.numel()
        copies = [dataclasses.replace(packed, data=packed.data.clone()) for _ in range(1 + ROTATED_BYTES // size)]
        contenders: list[Sequence[Call]] = [
            [reading(*torch.randn(2, size // 4, device="cuda").bfloat16()) for _ in copies] * 4
        ]
        for m in ROWS:
            x = torch.randn(m, k, device="cuda").bfloat16()
            contenders.append([partial(kukri.matmul, x, weights) for weights in copies] * 4)
        read, *products = median_seconds(contenders)
        shares = (f"M={m} {each * 1e6:5.2f} us, {read / each:.0%}" for m, each in zip(ROWS, products, strict=True))
        print(f"{n:5} x {k:5}: a read of {size / 1e6:4.1f} MB takes {read * 1e6:5.2f} us", *shares, sep="; ")


if __name__ == "__main__":
    main()
