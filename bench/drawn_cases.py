"""Prints a case file for `kukri profile --cases`, drawn from the sizes, types and layouts that users bring."""

import argparse
import random
from collections.abc import Iterator
from itertools import product

from random_cases import side

Case = tuple[str | int, ...]

# Of open language and vision models: the width, that of the MLP, and that of Q, K and V together.
WIDTHS = (
    (576, 1536, 960),
    (768, 3072, 2304),
    (896, 4864, 1152),
    (1024, 4096, 3072),
    (1152, 4304, 3456),
    (1280, 5120, 3840),
    (1536, 8960, 2048),
    (1600, 6400, 4800),
    (2048, 8192, 3072),
    (2304, 9216, 4096),
    (2560, 9728, 6144),
    (2880, 2880, 5120),
    (3072, 8192, 5120),
    (3584, 18944, 4608),
    (4096, 14336, 6144),
    (5120, 13824, 15360),
    (5376, 21504, 8192),
    (6144, 16384, 8192),
    (7168, 18432, 2112),
    (8192, 28672, 10240),
)
CASES_OF_A_TYPE = 14


def weight_shape() -> tuple[int, int]:
    """N and K of a linear layer, which tensor parallelism may have cut in 2 or 4."""
    width, mlp, qkv = widths = random.choice(WIDTHS)
    gpus = random.choice([count for count in (1, 1, 2, 4) if not any(each % (8 * count) for each in widths)])
    return random.choice([(qkv // gpus, width), (width, width // gpus), (2 * mlp // gpus, width), (width, mlp // gpus)])


def layers() -> Iterator[Case]:
    for _ in range(24):
        yield "layers_decode", side(1, 64), *weight_shape(), 1, "rc", "bf16"
    for _ in range(60):
        yield "layers_medium", side(65, 2048), *weight_shape(), 1, "rc", "bf16"
    for layout in ("rc", "rr", "cr") * 10:  # The output, the input's gradient and the weight's gradient.
        tokens = side(2048, 16384, 128)
        n, k = weight_shape()
        sizes = {"rc": (tokens, n, k), "rr": (tokens, k, n), "cr": (n, k, tokens)}[layout]
        yield "layers_train", *sizes, 1, layout, "bf16"


def products() -> Iterator[Case]:
    yield "suite", "m", "n", "k", "batch", "layout", "dtype"
    yield from layers()
    for dtype, index in product(("f32", "f64", "c64", "c128", "tf32", "f32x3"), range(CASES_OF_A_TYPE)):
        sizes = [side(48, 5000, 32 if index % 2 else 1) for _ in "mnk"]
        yield f"any_{dtype}", *sizes, 1, random.choice(["rr", "rc", "cr", "cc"]), dtype
    for dtype, _ in product(("e4m3", "s8"), range(CASES_OF_A_TYPE)):
        sizes = [each + -each % 16 for each in weight_shape()]
        yield f"any_{dtype}", side(17, 8192), *sizes, 1, "rc", dtype
    for dtype in ("bf16", "f32", "f64") * 6:
        m, n, k = (side(4, 256, random.choice([1, 8])) for _ in "mnk")
        count = 2 + side(2**20, 2**25) // (m * k + k * n + m * n)
        yield "batches", m, n, k, count, random.choice(["rr", "rc"]), dtype


def convolution(kind: str, layout: str = "channels_last") -> Case:
    """A transposed layer's passes are those of the convolution whose data gradient it is."""
    size = random.choice([7, 14, 20, 28, 32, 40, 56, 64, 80, 112, 128])
    channels = side(2048 // size, 12288 // size, 16)
    filters, taps, groups = side(channels // 2, 2 * channels, 16), random.choice([1, 3, 3, 3]), 1
    if kind == "depthwise":
        filters, taps, groups = channels, random.choice([3, 5, 7]), channels
    elif kind == "grouped":
        filters, taps, groups = channels, 3, channels // random.choice([4, 8, 16])
    images, stride = side(4, 256), random.choice([1, 1, 1, 2])
    if kind == "transposed":
        size, taps, stride = size + size % 2, random.choice([2, 3, 4]), 2
    return (
        images,
        channels,
        size,
        filters,
        taps,
        stride,
        groups,
        "tf32" if kind == "tf32" else "bf16",
        (taps - 1) // 2,
        layout,
    )


def convolutions() -> Iterator[Case]:
    yield (
        "suite",
        "images",
        "channels",
        "size",
        "filters",
        "filter_size",
        "stride",
        "groups",
        "dtype",
        "padding",
        "layout",
    )
    for kind in ("dense",) * 16 + ("depthwise",) * 8 + ("grouped", "tf32") * 4 + ("transposed",) * 8:
        yield f"conv_{kind}", *convolution(kind)
    for kind in ("dense",) * 5 + ("depthwise",) * 2 + ("grouped",):
        yield "conv_channels_first", *convolution(kind, "channels_first")


def routines() -> Iterator[Case]:
    yield "suite", "operation", "n", "dtype", "batch"
    solvers = ("trsm", "cholesky", "lu")
    for routine, dtype, ends in product(
        ("syrk", "trmm", *solvers), ("f32", "f64", "c64", "c128"), ((64, 700), (700, 6000))
    ):
        yield "any_routine", routine, side(*ends), dtype, 1
    for routine, dtype, ends in product(solvers, ("f32", "f64"), ((3, 32), (33, 400))):
        n = side(*ends)
        yield "batched_routine", routine, n, dtype, min(side(2**21, 2**24) // n**2, 100000)


def main() -> None:
    kinds = {"gemm": products, "conv": convolutions, "solver": routines}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=kinds)
    parser.add_argument("--seed", required=True)
    asked = parser.parse_args()
    random.seed(asked.seed)
    for case in kinds[asked.kind]():
        print(*case, sep=",")


if __name__ == "__main__":
    main()
