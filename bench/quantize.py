#!/usr/bin/env python3
"""kukri.quantize beside a copy that moves as many bytes, and beside the same in PyTorch's compiled operators."""

import argparse
import importlib
import itertools
from functools import partial
from typing import Any

import kukri
from timing import median_seconds

# Imported by name, so that the type checker does not need PyTorch.
torch = importlib.import_module("torch")

BLOCKS = ((1, None), (None, None), (1, 128), (128, 128))
ROTATED_BYTES = 256 << 20  # Calls that go through this much find nothing in L2.


def by_pytorch(x: Any, block: tuple[int | None, int | None], transposed: bool) -> list[Any]:
    """For extents that are multiples of the block's."""
    results: list[Any] = []
    for each in (x, x.T)[: 1 + transposed]:
        rows, cols = (side or extent for side, extent in zip(block, each.shape, strict=True))
        blocks = each.float().unflatten(1, (-1, cols)).unflatten(0, (-1, rows))
        scales = (blocks.abs().amax((1, 3), True) / 448).clamp(min=torch.finfo(torch.float32).tiny)
        results += (
            (blocks * (1 / scales)).to(torch.float8_e4m3fn).reshape(each.shape).contiguous(),
            scales.squeeze((1, 3)),
        )
    return results


def compare(rows: int, cols: int, block: tuple[int | None, int | None], transposed: bool) -> None:
    torch.compiler.reset()
    inputs = torch.randn(
        -(-ROTATED_BYTES // (2 * rows * cols)), rows, cols, device="cuda", dtype=torch.bfloat16
    ).unbind()
    ours = partial(kukri.quantize, dtype=torch.float8_e4m3fn, block=block, transposed=transposed)
    theirs = partial(torch.compile(by_pytorch), block=block, transposed=transposed)
    # A scale may differ in its last bit, since the compiler divides less exactly.
    differing = max(
        (a.float() != b.float()).float().mean()
        for a, b in zip(ours(inputs[0])[::2], theirs(inputs[0])[::2], strict=True)
    )

    def copy(x: Any) -> Any:
        return x[: rows * (3 + transposed) // 4].clone()

    mine, peer, floor = median_seconds([[partial(side, x) for x in inputs] for side in (ours, theirs, copy)])
    print(
        f"{rows} x {cols}, block {block!s:12} transposed {transposed!s:5}: {mine * 1e6:6.1f} us, "
        f"{floor / mine:.0%} of a copy, {peer / mine:.2f}x compiled, {differing:.0e} of values differ"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=8192, help="a multiple of 128")
    parser.add_argument("--cols", type=int, nargs="+", default=[4096, 14336], help="multiples of 128")
    asked = parser.parse_args()
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    for case in itertools.product(asked.cols, BLOCKS, (False, True)):
        compare(asked.rows, *case)


if __name__ == "__main__":
    main()
