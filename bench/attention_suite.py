#!/usr/bin/env python3
"""Times kukri's attention beside the fastest back end of PyTorch's scaled_dot_product_attention, in bf16.

Each contender is a CUDA graph of at least 4 ms, whose calls go through sets of inputs that L2 cannot hold. They take
turns. A back end that a first round shows far behind another drops out.
"""

import argparse
import importlib
import math
import random
import statistics
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

from pure_read import ROTATED_BYTES, reading
from timing import Call, median_seconds

# Imported by name, so that the type checker needs neither.
torch = importlib.import_module("torch")
backends = importlib.import_module("torch.nn.attention")
recompute = importlib.import_module("torch.utils.checkpoint").checkpoint
kukri = importlib.import_module("kukri")

PEERS = ("CUDNN_ATTENTION", "FLASH_ATTENTION", "EFFICIENT_ATTENTION")
PAGE = 16
GRAPH_SECONDS = 4e-3
LARGE_CACHE = 100e6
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
    count = max(1, math.ceil(ROTATED_BYTES / sum(2 * math.prod(shape) for shape in shapes)))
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

    def plain(q: Any, k: Any, v: Any) -> Any:
        """One head's scores at a time, in both passes: those of a whole group can exceed the GPU's memory."""
        attend = partial(torch.nn.functional.scaled_dot_product_attention, is_causal=case.causal)
        return torch.cat([recompute(attend, head, k, v, use_reentrant=False) for head in q.split(1, 1)], 1)

    exact = wrap(plain)(*map(part, inputs))
    errors = [
        [(part(each) - wanted).norm() for each, wanted in zip(side(*inputs), exact, strict=True)]
        for side in (ours, theirs)
    ]
    return float(torch.stack([mine / peer for mine, peer in zip(*errors, strict=True)]).max())


class Race(NamedTuple):
    speed_up: float
    error: float  # Over the peer's.
    seconds: list[float]  # kukri's, and then those of the others.


def race(
    case: Case, sets: list[list[Any]], wrap: Callable[[Attend], Attend], others: Sequence[list[Call]] = ()
) -> Race:
    """Prints the start of the case's line."""
    sides = contenders(case, sets[0], wrap)
    calls: dict[str, list[Call]] = {name: [partial(side, *inputs) for inputs in sets] for name, side in sides.items()}
    first = {name: median_seconds([calls[name][:4]], 1)[0] for name in sides if name != "kukri"}
    peers = [name for name in first if first[name] < 1.3 * min(first.values())]
    repeats = math.ceil(GRAPH_SECONDS / len(sets) / min(first.values()))
    graphs = [each * repeats for each in (*(calls[name] for name in (*peers, "kukri")), *others)]
    seconds = median_seconds(graphs, 9)
    best, name = min(zip(seconds, peers, strict=False))
    ours = seconds[len(peers) :]
    error = error_ratio(case, sets[0], sides["kukri"], sides[name], wrap)
    verdict = "" if error < 3 else " WRONG"
    print(
        f"{tuple(case)!s:34} {ours[0] * 1e6:9.1f} us {best / ours[0]:6.3f}x {name:19} error {error:4.2f}x{verdict}",
        end="",
    )
    return Race(best / ours[0], error, ours)


def summary(title: str, races: Sequence[Race]) -> str:
    ratios = [each.speed_up for each in races]
    return (
        f"{title:20} speed-up {statistics.geometric_mean(ratios):.3f}, lowest {min(ratios):.3f}, "
        f"error at most {max(each.error for each in races):.2f} of the peer's"
    )


def train(title: str, cases: Sequence[Case], wrap: Callable[[Attend], Attend]) -> list[str]:
    races = []
    for case in cases:
        races.append(race(case, input_sets(case, case.keys), wrap))
        flops = (2 if case.causal else 4) * case.batch * case.heads * case.keys**2 * case.size
        print(f" {flops * (3.5 if wrap is with_gradients else 1) / races[-1].seconds[0] / 1e12:6.1f} TFLOP/s")
    return [summary(title, races)]


def decode(cases: Sequence[Case]) -> list[str]:
    """The same bytes are also only read, and are shuffled pages: of equal lengths, and uneven with half the mean."""
    races, page_costs, large = [], [], []
    for case in cases:
        sets = input_sets(case, 1)
        table = torch.randperm(case.batch * case.keys // PAGE, device="cuda").int().view(case.batch, -1)
        equal = torch.full((case.batch,), case.keys, device="cuda", dtype=torch.int32)
        uneven = (torch.rand(case.batch, device="cuda") * case.keys).int() + 1
        pages = [[q, *(each.view(-1, PAGE, case.kv_heads, case.size) for each in cache)] for q, *cache in sets]
        others: list[list[Call]] = [
            [partial(kukri.paged_attention, *inputs, table, lengths) for inputs in pages] for lengths in (equal, uneven)
        ]
        count = sets[0][1].numel()
        others.append([reading(k, v) for _, k, v in sets])
        races.append(race(case, sets, forward_only, others))
        seconds, in_pages, ragged, only_read = races[-1].seconds
        page_costs.append(in_pages / seconds)
        if 4 * count > LARGE_CACHE:
            large.append((only_read / seconds, in_pages / seconds))
        megabytes = 4 * count / 1e6
        uneven_speed = megabytes * float(uneven.sum() / equal.sum()) / ragged / 1e3
        print(
            f" {megabytes:7.1f} MB at {megabytes / seconds / 1e3:4.0f} GB/s, {only_read / seconds:.0%} of a read; "
            f"pages take {in_pages / seconds:5.3f}, and uneven {uneven_speed:4.0f} GB/s"
        )
    shares, costs = zip(*large, strict=True)
    overall, over_large = statistics.geometric_mean(page_costs), statistics.geometric_mean(costs)
    return [
        summary("decoding", races),
        f"{'  over 100 MB':20} at least {min(shares):.0%} of the speed of a kernel that only reads",
        f"{'  pages of 16':20} {overall:.3f} of the time, and {over_large:.3f} over 100 MB",
    ]


def memory() -> list[str]:
    found = []
    for keys in (8192, 32768, 131072):
        inputs = input_sets(Case(1, 8, 8, keys), keys)[0]
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        with_gradients(partial(kukri.attention, is_causal=True))(*inputs)
        found.append(f"{(torch.cuda.max_memory_allocated() - before) / keys:.0f} of {keys}")
    return [f"{'bytes for each token':20} {', '.join(found)}, with gradients and 8 heads"]


def prepare(case: Case) -> None:
    q, k = (
        torch.empty(case.batch, heads, case.keys, case.size, device="cuda", dtype=torch.bfloat16, requires_grad=True)
        for heads in (case.heads, case.kv_heads)
    )
    kukri.prepare_attention(q, k, k, is_causal=case.causal, enable_gqa=True)


def main() -> None:
    parts: dict[str, Callable[[random.Random], list[str]]] = {
        "forward": lambda dice: train("forward", training_cases(dice), forward_only),
        "training": lambda dice: train("forward and backward", training_cases(dice), with_gradients),
        "decoding": lambda dice: decode(decoding_cases(dice)),
        "memory": lambda _: memory(),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--seed", type=int, default=0, help="of the drawn cases")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)  # A back end that declines a case says why.
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}")
    with ThreadPoolExecutor() as pool:
        list(pool.map(prepare, training_cases(random.Random(arguments.seed))))
    print(*(line for part in arguments.parts for line in parts[part](random.Random(arguments.seed))), sep="\n")


if __name__ == "__main__":
    main()
