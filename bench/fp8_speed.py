#!/usr/bin/env python3
"""Times precision="fp8" in training, with all its quantising, beside PyTorch in bf16.

A layer's two passes are a CUDA graph, in which its weight is always quantised. A model's step is that of decoders.py,
and all its weights change before each. In a further micro-batch they do not.
"""

import argparse
from functools import partial
from typing import Any

import torch

import kukri
import timing
from decoders import SHAPES, TRAINING, ids, learn, sides_of
from whole_models import median_seconds

LAYERS = ["8192x4096x14336", "8192x14336x4096", "8192x4096x4096", "8192x4096x1024", "1024x4096x4096", "8192x1024x1024"]


def both_passes(layer: Any, x: torch.Tensor, dy: torch.Tensor) -> Any:
    leaves = {"weight": layer.weight.detach().requires_grad_()}, x.detach().requires_grad_()
    return torch.autograd.grad(torch.func.functional_call(layer, *leaves), (leaves[0]["weight"], leaves[1]), dy)


def compare_layer(case: str) -> None:
    tokens, inputs, outputs = map(int, case.split("x"))
    x, dy = (torch.randn(tokens, width, device="cuda", dtype=torch.bfloat16) for width in (inputs, outputs))
    theirs = torch.nn.Linear(inputs, outputs, False, "cuda", torch.bfloat16)
    ours = kukri.nn.Linear(inputs, outputs, False, "cuda", torch.bfloat16, precision="fp8")
    ours.weight = theirs.weight
    sides = [partial(both_passes, layer, x, dy) for layer in (ours, theirs)]
    error = max(timing.worst_row_error(*pair) for pair in zip(sides[0](), sides[1](), strict=True))
    mine, peer = timing.median_seconds([[side] * 4 for side in sides])
    print(f"{case:18} {mine * 1e6:6.0f} us, {peer / mine:.3f}x, gradients at most {error:.3f} apart", flush=True)


def step(model: Any, tokens: torch.Tensor) -> Any:
    torch._foreach_neg_([each.data.view(-1)[:1] for each in model.parameters() if each.dim() == 2])
    return learn(model, tokens)


def compare_model(name: str) -> None:
    torch.compiler.reset()
    sides, tokens = sides_of(name, False, partial(kukri.nn.optimize, precision="fp8")), ids(2, TRAINING)
    for title, work in (("a step", step), ("a further micro-batch", learn)):
        mine, peer = median_seconds([partial(work, model.train(), tokens) for model in sides])
        print(f"{name:8} {title:22} {mine * 1e3:.1f} ms, {peer / mine:.3f}x", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", nargs="*", default=LAYERS, metavar="TOKENSxINPUTSxOUTPUTS")
    parser.add_argument("--models", nargs="*", choices=SHAPES, default=["llama", "qwen3"])
    asked = parser.parse_args()
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    torch.manual_seed(0)
    for case in asked.layers:
        compare_layer(case)
    for name in asked.models:
        compare_model(name)


if __name__ == "__main__":
    main()
