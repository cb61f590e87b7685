#!/usr/bin/env python3
"""Times the fusions of examples/fused_tour.py beside kukri's plain products with compiled PyTorch around them.

The shapes are those of Llama 3 8B, in bf16.
"""

import runpy
from functools import partial
from pathlib import Path
from typing import Any

import torch

import kukri
from timing import Call, median_seconds

TOUR = runpy.run_path(str(Path(__file__).parent.parent / "examples" / "fused_tour.py"))
WIDTH, HIDDEN, HEADS, SIZE = 4096, 14336, 48, 128
Sides = tuple[Call, Call]  # Apart, and folded.


def random(*shape: int) -> torch.Tensor:
    return torch.randn(shape, device="cuda", dtype=torch.bfloat16) / 8


def norm(tokens: int) -> Sides:
    x, residual, gain = random(tokens, WIDTH), random(tokens, WIDTH), random(WIDTH)
    first, second = random(WIDTH, WIDTH), random(HIDDEN, WIDTH)

    def folded() -> Any:
        _, weighed, factors = TOUR["add_and_weigh"](x, first, residual, gain)
        return kukri.fused_matmul(weighed, second.T, ["x * f"], operands={"f": factors})

    return lambda: kukri.matmul(kukri.rms_norm(kukri.matmul(x, first.T, c=residual, beta=1), gain), second.T), folded


def rope(tokens: int) -> Sides:
    x, weight, bias = random(tokens, WIDTH), random(HEADS * SIZE, WIDTH), random(HEADS * SIZE)
    cos, sin = random(2, tokens, SIZE // 2)
    out, factors = random(HEADS, tokens, SIZE), random(tokens, 1).float()

    @torch.compile(dynamic=False)
    def rotate(y: torch.Tensor) -> torch.Tensor:
        low, high = y.view(tokens, HEADS, 2, -1).permute(2, 1, 0, 3)
        return torch.cat([low * cos - high * sin, high * cos + low * sin], -1)

    folded = partial(TOUR["project_and_rotate"], x, factors, weight, bias, (cos, sin), out)
    return lambda: rotate(kukri.matmul(x, weight.T, bias=bias)), folded


def norm_gradient(tokens: int) -> Sides:
    dy, y, weight = random(tokens, HEADS * SIZE), random(tokens, HEADS * SIZE), random(HEADS * SIZE, WIDTH)
    h, gain, factors = random(tokens, WIDTH), random(WIDTH), random(tokens, 1).float()

    @torch.compile(dynamic=False)
    def finish(dn: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        unit = h * factors
        mean = (dn * gain * unit).mean(1, keepdim=True)
        return (factors * (dn * gain - unit * mean)).bfloat16(), (dn * unit).sum(0)

    folded = torch.compile(TOUR["norm_gradients"], dynamic=False)
    return lambda: finish(kukri.matmul(dy, weight)), partial(folded, dy, y, weight, h, gain, factors)


def accumulation(tokens: int) -> Sides:
    x, dy, gradient = random(tokens, WIDTH), random(tokens, HIDDEN), random(HIDDEN, WIDTH)
    folded = partial(kukri.matmul, dy.T, x, c=gradient, beta=1, out=gradient)
    return lambda: gradient.add_(kukri.matmul(dy.T, x)), folded


def main() -> None:
    print(f"{torch.cuda.get_device_name()}\nfusion,tokens,apart_us,folded_us")
    for fusion, counts in ((norm, (1, 3000)), (rope, (1, 3000)), (norm_gradient, (8192,)), (accumulation, (2048,))):
        for tokens in counts:
            apart, folded = median_seconds([[side] * 8 for side in fusion(tokens)], 9)
            print(f"{fusion.__name__},{tokens},{apart * 1e6:.0f},{folded * 1e6:.0f}", flush=True)


if __name__ == "__main__":
    main()
