"""Prints drawn cases for bench_sweep_planner, of all the kinds that the planner's models are fitted to."""

import argparse
import random
from collections.abc import Callable, Iterator
from itertools import islice

from drawn_cases import Case, convolutions, weight_shape
from random_cases import shape, side

MOST_PRODUCTS = 3e11  # Larger cases take long, and tell no more.


def layer(low: int, high: int, dtype: str = "bf16", *extra: str) -> Case:
    """Half of the weights are those of real models."""
    n, k = weight_shape() if random.random() < 0.5 else (side(512, 32768, 64), side(512, 20480, 64))
    multiple = 8 if dtype == "bf16" else 16
    return side(low, high), n + -n % 16, k + -k % multiple, 1, dtype, "rc", "full", *extra


def training() -> Case:
    tokens, (n, k) = side(1024, 16384, 128), weight_shape()
    orders = random.choice(["rc", "rr", "cr", "cr"])
    return *{"rc": (tokens, n, k), "rr": (tokens, k, n), "cr": (n, k, tokens)}[orders], 1, "bf16", orders, "full"


def shaped(kind: str, *orders: str) -> Case:
    return *shape(kind, random.randrange(2)), "bf16", random.choice(orders), "full"


def thin() -> Case:
    return side(20000, 4000000), side(8, 256, 8), side(8, 128, 8), 1, "bf16", "rc", "full"


def wide(dtype: str, precision: str = "full") -> Case:
    multiple = random.choice([1, 32])
    return *(side(48, 5000, multiple) for _ in "mnk"), 1, dtype, random.choice(["rr", "rc", "cr", "cc"]), precision


def weight_gradient(precision: str) -> Case:
    """Of a narrow layer in f32, where memory is the limit."""
    return side(16, 1024, 8), side(16, 1024, 8), side(2000, 400000), 1, "f32", "cr", precision


def small_matrices() -> Case:
    m, n, k = (side(4, 256, random.choice([1, 8])) for _ in "mnk")
    count = 2 + side(2**20, 2**25) // (m * k + k * n + m * n)
    return m, n, k, count, random.choice(["bf16", "f32", "f64"]), random.choice(["rr", "rc"]), "full"


# Each kind of case, and its share.
KINDS: dict[str, list[tuple[Callable[[], Case], int]]] = {
    "layers": [
        (lambda: layer(1, 64), 8),
        (lambda: layer(65, 2048), 30),
        (training, 12),
        (lambda: shaped("any", "rc"), 14),
        (lambda: shaped("any", "rr", "cr"), 3),
        (lambda: shaped("deep", "rc", "cr"), 4),
        (thin, 1),
        (lambda: layer(8, 8192, "e4m3", "tensor"), 11),
        (lambda: layer(8, 8192, "e4m3", "block"), 6),
        (lambda: layer(1, 2048, "bf16", "int4"), 7),
        (lambda: layer(8, 8192, "s8"), 5),
        (lambda: layer(8, 8192, "bf16", "swiglu"), 5),
    ],
    "others": [
        *((lambda dtype=dtype: wide(dtype), 1) for dtype in ("f32", "f64", "c64", "c128")),
        (lambda: wide("f32", "tf32"), 1),
        (lambda: weight_gradient(random.choice(["tf32", "full"])), 1),
        (small_matrices, 1),
    ],
}


def passes() -> Iterator[Case]:
    """Each pass of drawn convolutions, without end."""
    while True:
        for _, *layer, _, layout in list(convolutions())[1:]:
            if layout == "channels_last":
                yield from ((name, *layer) for name in ("forward", "data_gradient", "weight_gradient"))


def products(kind: str, count: int) -> Iterator[Case]:
    draws, shares = zip(*KINDS[kind], strict=True)
    for draw in random.choices(draws, shares, k=count):
        case = draw()
        while int(case[0]) * int(case[1]) * int(case[2]) > MOST_PRODUCTS:
            case = draw()
        yield case


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=[*KINDS, "conv"])
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--count", type=int, default=1000)
    asked = parser.parse_args()
    random.seed(asked.seed)
    for case in islice(passes(), asked.count) if asked.kind == "conv" else products(asked.kind, asked.count):
        print("case", *case)


if __name__ == "__main__":
    main()
