#!/usr/bin/env python3
"""Times kukri's attention beside the fastest back end of PyTorch's scaled_dot_product_attention, in bf16.

Each contender is a CUDA graph whose calls go through sets of inputs that L2 cannot hold. They take turns.
"""

import argparse
import importlib
import math
import random
import statistics
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from timing import Call, median_seconds

# Imported by name, so that the type checker needs neither.
torch = importlib.import_module("torch")
backends = importlib.import_module("torch.nn.attention")
kukri = importlib.import_module("kukri")

PEERS = ("CUDNN_ATTENTION", "FLASH_ATTENTION", "EFFICIENT_ATTENTION")
ROTATED_BYTES = 256 << 20
PAGE = 16
Attend = Callable[..., Any]


class Case(NamedTuple):
    batch: int
    heads: int
    kv_heads: int
    keys: int
    size: int = 128
    causal: bool = False


def training_cases(dice: random.Random) -> list[Case]:
    cases = [Case(4, 16, 16, 4096), Case(4, 16, 16, 4096, 128, True), Case(1, 32, 8, 16384, 128, True)]
    cases.append(Case(16, 32, 32, 1024, 64))
    for _ in range(16):
        keys, heads = round(2 ** dice.uniform(7, 14)), dice.choice([8, 12, 16, 32])
        batch = max(1, round(2 ** dice.uniform(12, 15) / keys))
        cases.append(
            Case(
                batch,
                heads,
                heads // dice.choice([1, 1, 4, heads]),
                keys,
                dice.choice([64, 128, 256]),
                dice.random() < 0.5,
            )
        )
    return cases


def decoding_cases(dice: random.Random) -> list[Case]:
    drawn = [
        Case(
            round(2 ** dice.uniform(0, 6)),
            *dice.choice([(32, 8), (32, 32), (64, 8), (28, 4)]),
            PAGE * round(2 ** dice.uniform(5, 10)),
        )
        for _ in range(8)
    ]
    return [Case(1, 32, 8, 8192), Case(32, 32, 8, 2048), *drawn]


def input_sets(case: Case, queries: int) -> list[list[Any]]:
    shapes = [(case.batch, case.heads, queries, case.size), *[(case.batch, case.kv_heads, case.keys, case.size)] * 2]
    count = max(2, math.ceil(ROTATED_BYTES / sum(2 * math.prod(shape) for shape in shapes)))
    return [[torch.randn(shape, device="cuda", dtype=torch.bfloat16) for shape in shapes] for _ in range(count)]


def contenders(case: Case, example: Sequence[Any], wrap: Callable[[Attend], Attend]) -> dict[str, Attend]:
    """kukri, and each of PyTorch's back ends that takes the case."""
    options = {"is_causal": case.causal, "enable_gqa": case.heads != case.kv_heads}

    def peer(name: str, *inputs: Any) -> Any:
        with backends.sdpa_kernel(getattr(backends.SDPBackend, name)):
            return torch.nn.functional.scaled_dot_product_attention(*inputs, **options)

    found = {"kukri": wrap(partial(kukri.attention, **options))}
    for name in PEERS:
        try:
            wrap(partial(peer, name))(*example)
        except RuntimeError:
            continue
        found[name] = wrap(partial(peer, name))
    return found


def forward_only(attend: Attend) -> Attend:
    return lambda *inputs: [attend(*inputs)]


def with_gradients(attend: Attend) -> Attend:
    """Q serves as the output's gradient."""

    def run(*inputs: Any) -> list[Any]:
        leaves = [each.detach().requires_grad_() for each in inputs]
        output = attend(*leaves)
        return [output, *torch.autograd.grad(output, leaves, inputs[0])]

    return run


def error_ratio(
    case: Case, inputs: Sequence[Any], ours: Attend, theirs: Attend, wrap: Callable[[Attend], Attend]
) -> float:
    """The worst result's RMS error against f64, over the peer's, for the first KV head of the first sequence."""

    def part(tensor: Any) -> Any:
        return tensor[:1, : tensor.shape[1] // case.kv_heads].double()

    plain = partial(torch.nn.functional.scaled_dot_product_attention, is_causal=case.causal, enable_gqa=True)
    exact = wrap(plain)(*map(part, inputs))
    errors = [
        [(part(each) - wanted).norm() for each, wanted in zip(side(*inputs), exact, strict=True)]
        for side in (ours, theirs)
    ]
    return float(torch.stack([mine / peer for mine, peer in zip(*errors, strict=True)]).max())


def race(
    case: Case, sets: list[list[Any]], wrap: Callable[[Attend], Attend], others: Sequence[list[Call]] = ()
) -> tuple[float, list[float], str]:
    """The ratio to the fastest peer; kukri's seconds and those of the others; and the start of the case's line."""
    sides = contenders(case, sets[0], wrap)
    seconds = median_seconds([*([partial(side, *inputs) for inputs in sets] for side in sides.values()), *others])
    best, name = min(zip(seconds[1 : len(sides)], list(sides)[1:], strict=True))
    error = error_ratio(case, sets[0], sides["kukri"], sides[name], wrap)
    line = f"{tuple(case)!s:38} {seconds[0] * 1e6:9.1f} us {best / seconds[0]:6.3f}x {name:20} error {error:4.2f}x"
    return best / seconds[0], [seconds[0], *seconds[len(sides) :]], line


def train(case: Case, wrap: Callable[[Attend], Attend]) -> float:
    ratio, (seconds,), line = race(case, input_sets(case, case.keys), wrap)
    flops = (2 if case.causal else 4) * case.batch * case.heads * case.keys**2 * case.size
    print(f"{line} {flops * (3.5 if wrap is with_gradients else 1) / seconds / 1e12:6.1f} TFLOP/s", flush=True)
    return ratio


def decode(case: Case) -> float:
    """Beside it run the same bytes as shuffled pages, with equal lengths and with uneven ones of half the mean."""
    sets = input_sets(case, 1)
    table = torch.randperm(case.batch * case.keys // PAGE, device="cuda").int().view(case.batch, -1)
    equal = torch.full((case.batch,), case.keys, device="cuda", dtype=torch.int32)
    uneven = (torch.rand(case.batch, device="cuda") * case.keys).int() + 1
    pages = [[q, *(each.view(-1, PAGE, case.kv_heads, case.size) for each in cache)] for q, *cache in sets]
    paged: list[list[Call]] = [
        [partial(kukri.paged_attention, *inputs, table, lengths) for inputs in pages] for lengths in (equal, uneven)
    ]
    ratio, (seconds, in_pages, ragged), line = race(case, sets, forward_only, paged)
    cache_bytes = 4 * case.batch * case.kv_heads * case.keys * case.size
    share = float(uneven.sum() / equal.sum())
    print(
        f"{line} {cache_bytes / 1e6:7.1f} MB {cache_bytes / seconds / 1e9:5.0f} GB/s, "
        f"pages {in_pages / seconds:5.3f} of that time, "
        f"uneven {share * cache_bytes / ragged / 1e9:5.0f} GB/s",
        flush=True,
    )
    return ratio


def memory() -> None:
    for keys in (8192, 32768, 131072):
        inputs = input_sets(Case(1, 8, 8, keys), keys)[0]
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        with_gradients(partial(kukri.attention, is_causal=True))(*inputs)
        print(f"{keys:7} tokens: {(torch.cuda.max_memory_allocated() - before) / keys:.0f} bytes for each")


def main() -> None:
    parts = ("forward", "training", "decoding", "memory")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--seed", type=int, default=0, help="of the drawn cases")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)  # A back end that declines a case says why.
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}")
    for part in arguments.parts:
        print(part)
        dice = random.Random(arguments.seed)
        if part == "memory":
            memory()
            continue
        if part == "decoding":
            ratios = [decode(case) for case in decoding_cases(dice)]
        else:
            ratios = [
                train(case, forward_only if part == "forward" else with_gradients) for case in training_cases(dice)
            ]
        print(f"geometric mean {statistics.geometric_mean(ratios):.3f}, lowest {min(ratios):.3f}")


if __name__ == "__main__":
    main()
