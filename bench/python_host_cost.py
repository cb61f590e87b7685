#!/usr/bin/env python3
"""Times the host's part of a small eager call, beside PyTorch's own. The two take turns, and the medians count.

Without a GPU it times calls with no rows or images: those go through all of the Python package, and launch nothing.
"""

import contextlib
import copy
import statistics
import timeit
from typing import Any

import torch

import kukri

ROUNDS = 31
CALLS = 500  # Few enough that the host never waits for room in the stream.

CASES = {
    "matmul": ("kukri.matmul(a, b)", "torch.matmul(a, b)"),
    "matmul, 3-D": ("kukri.matmul(batch, b)", "torch.matmul(batch, b)"),
    "matmul with out": ("kukri.matmul(a, b, out=out)", "torch.matmul(a, b, out=out)"),
    "matmul with bias": ("kukri.matmul(a, b, bias=bias)", "torch.addmm(bias, a, b)"),
    "Linear, recorded": ("ours(batch)", "theirs(batch)"),
    "Linear and backward": ("ours(batch).backward(grad)", "theirs(batch).backward(grad)"),
    "Linear, no gradient": ("our_frozen(batch)", "their_frozen(batch)"),
    "8 Linear, compiled": ("our_graph(a)", "their_graph(a)"),
    "conv2d": ("kukri.conv2d(images, filters, padding=1)", "torch.conv2d(images, filters, padding=1)"),
    "Conv2d, no gradient": ("our_frozen_conv(images)", "their_frozen_conv(images)"),
    "Conv2d, recorded": ("our_conv(images)", "their_conv(images)"),
    "Conv2d and backward": ("our_conv(images).backward(images)", "their_conv(images).backward(images)"),
    "8 Conv2d, compiled": ("our_conv_graph(images)", "their_conv_graph(images)"),
}


def operands(device: str, rows: int) -> dict[str, Any]:
    def random(*shape: int) -> torch.Tensor:
        return torch.randn(shape, device=device, dtype=torch.bfloat16)

    names = {"a": random(rows, 64), "b": random(64, 64), "out": random(rows, 64), "bias": random(64)}
    names |= {"batch": random(2, rows // 2, 64), "grad": random(2, rows // 2, 64)}
    for name, layer in (("ours", kukri.nn.Linear), ("theirs", torch.nn.Linear)):
        names[name] = layer(64, 64, device=device, dtype=torch.bfloat16)
    names |= {"images": random(rows // 64, 8, 8, 64).movedim(-1, 1), "filters": random(64, 3, 3, 64).movedim(-1, 1)}
    for name, layer in (("our_conv", kukri.nn.Conv2d), ("their_conv", torch.nn.Conv2d)):
        names[name] = layer(64, 64, 3, padding=1, bias=False).to(
            device, torch.bfloat16, memory_format=torch.channels_last
        )
    for side, layer in (("our", names["ours"]), ("their", names["theirs"])):
        frozen = names[f"{side}_frozen"] = copy.deepcopy(layer).requires_grad_(False)
        names[f"{side}_graph"] = torch.compile(torch.nn.Sequential(*[frozen] * 8))
        frozen = names[f"{side}_frozen_conv"] = copy.deepcopy(names[f"{side}_conv"]).requires_grad_(False)
        names[f"{side}_conv_graph"] = torch.compile(torch.nn.Sequential(*[frozen] * 8))
    return names | {"kukri": kukri, "torch": torch}


def microseconds(statements: tuple[str, str], names: dict[str, Any], on_gpu: bool) -> list[float]:
    timers = [timeit.Timer(statement, globals=names) for statement in statements]
    times: list[list[float]] = [[], []]
    calls = CALLS // 10 if "backward" in statements[0] or "graph" in statements[0] else CALLS
    for turn in range(ROUNDS):
        for side in (turn % 2, 1 - turn % 2):
            timers[side].timeit(5)
            if on_gpu:
                torch.cuda.synchronize()
            times[side].append(timers[side].timeit(calls) / calls * 1e6)
    return [statistics.median(side) for side in times]


def main() -> None:
    on_gpu = torch.cuda.is_available()
    names = operands("cuda", 64) if on_gpu else operands("cpu", 0)
    if on_gpu:
        print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, 64 x 64 x 64 in bf16")
    else:
        print("No GPU: 0 x 64 x 64, no launch")
    print(f"{'us on the host':<22}{'kukri':>8}{'torch':>8}{'ratio':>8}")
    with contextlib.nullcontext() if on_gpu else kukri.emulate():
        for name, statements in CASES.items():
            if on_gpu or not ("Linear" in name or "Conv2d" in name):  # A layer leaves an empty call to PyTorch.
                ours, theirs = microseconds(statements, names, on_gpu)
                print(f"{name:<22}{ours:>8.2f}{theirs:>8.2f}{ours / theirs:>8.2f}")


if __name__ == "__main__":
    main()
