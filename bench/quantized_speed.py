#!/usr/bin/env python3
"""Times quantised layers and models.

A few rows of each format stand beside a kernel that only reads as many bytes, and many rows of int4 with 8-bit
activations beside cuBLAS in bf16. The models are those of decoders.py, after kukri.nn.quantize.
"""

import argparse
import copy
import time
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch

import kukri
from decoders import decoding_step, prefill, sides_of
from pure_read import ROTATED_BYTES, reading
from timing import Call, median_seconds, worst_row_error

FORMATS = ("int4", "int8", "fp8", "mxfp4", "nvfp4", "nf4")
SHAPES = ((28672, 4096), (4096, 14336))
FEW, MANY = (1, 16), (256, 512, 1024, 4096)


def random(*shape: int) -> torch.Tensor:
    return torch.randn(shape, device="cuda", dtype=torch.bfloat16)


def layers_of(n: int, k: int, *scheme: str) -> tuple[list[Any], Any]:
    """Enough copies that L2 holds none, and the dense layer."""
    dense = torch.nn.Linear(k, n, False, "cuda", torch.bfloat16)
    layer = kukri.nn.quantize(copy.deepcopy(dense), *scheme)
    return [copy.deepcopy(layer) for _ in range(1 + ROTATED_BYTES // layer.data.numel())], dense


def few_rows(n: int, k: int, weights: str) -> None:
    layers, dense = layers_of(n, k, weights)
    size, inputs = layers[0].data.numel(), [random(m, k) for m in FEW]
    contenders: list[Sequence[Call]] = [[reading(*random(2, size // 4)) for _ in layers] * 4]
    read, *products = median_seconds(contenders + [[partial(each, x) for each in layers] * 4 for x in inputs])
    shares = (f"M={m} {each * 1e6:5.2f} us, {read / each:.0%}" for m, each in zip(FEW, products, strict=True))
    error = worst_row_error(layers[0](inputs[-1]), dense(inputs[-1]))
    print(f"{weights:5} {n:5} x {k:5}: {size / 1e6:5.1f} MB", *shares, f"error {error:.3f}", sep="; ", flush=True)


def many_rows(n: int, k: int, activations: str) -> None:
    layers, dense = layers_of(n, k, "int4", activations)
    for m in MANY:
        x = random(m, k)
        operand = layers[0].operand(x)
        calls = [partial(each.product, operand) for each in layers], [partial(each, x) for each in layers]
        bare, whole, peer = median_seconds([*calls, [partial(dense, x)] * len(layers)], 9)
        error = worst_row_error(layers[0](x), dense(x))
        ratios = f"{peer / bare:.3f}x, {peer / whole:.3f}x with quantising"
        print(f"int4 by {activations:4} {m:4} x {n:5} x {k:5}: {ratios}; error {error:.3f}", flush=True)


def timed_quantize(model: Any, scheme: list[str]) -> Any:
    """The first call compiles the kernels."""
    kukri.nn.quantize(copy.deepcopy(model), *scheme)
    billions, start = sum(each.numel() for each in model.model.layers.parameters()) / 1e9, time.perf_counter()
    kukri.nn.quantize(model, *scheme)
    torch.cuda.synchronize()
    print(
        f"{'+'.join(scheme):9} takes {(time.perf_counter() - start) / billions:.2f} s for a billion weights", end="; "
    )
    return model


def whole_model(scheme: str) -> None:
    torch.compiler.reset()
    sides = [each.eval() for each in sides_of("llama", False, partial(timed_quantize, scheme=scheme.split("+")))]
    ours, theirs = median_seconds([[decoding_step(each, 1)] for each in sides])
    print(f"decoding {ours * 1e3:.3f} ms, {theirs / ours:.3f}x; prefill {prefill(sides)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--formats", nargs="*", choices=FORMATS, default=FORMATS)
    parser.add_argument("--activations", nargs="*", choices=("fp8", "int8"), default=("fp8", "int8"))
    parser.add_argument("--models", nargs="*", default=("int4", "int4+fp8", "fp8+fp8"), metavar="WEIGHTS[+ACTIVATIONS]")
    asked = parser.parse_args()
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    torch.set_grad_enabled(False)
    for n, k in SHAPES:
        for weights in asked.formats:
            few_rows(n, k, weights)
        for activations in asked.activations:
            many_rows(n, k, activations)
    for scheme in asked.models:
        whole_model(scheme)


if __name__ == "__main__":
    main()
