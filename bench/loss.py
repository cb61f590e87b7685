"""kukri.linear_cross_entropy beside PyTorch's compiled layer and loss: time, memory and error, with gradients."""

import argparse
import importlib
from collections.abc import Callable
from functools import partial
from typing import Any

import kukri
from timing import median_seconds

# Imported by name, so that the type checker does not need PyTorch.
torch = importlib.import_module("torch")

# Tokens, classes and width.
CASES = ["8192x128256x2048", "2048x50257x768", "8192x32000x4096", "32768x128256x2048", "4096x256000x3584"]


def stock(x: Any, weight: Any, target: Any) -> Any:
    return torch.nn.functional.cross_entropy(torch.nn.functional.linear(x, weight).float(), target)


def step(function: Callable[..., Any], x: Any, weight: Any, target: Any) -> Any:
    leaves = x.detach().requires_grad_(), weight.detach().requires_grad_()
    return torch.autograd.grad(function(*leaves, target), leaves)


def measure(work: Callable[[], Any], exact: Any) -> tuple[float, float]:
    """The GB beyond the inputs and gradients, and the larger relative error of the two."""
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    gradients = work()
    extra = torch.cuda.max_memory_allocated() - before - sum(each.nbytes for each in gradients)
    errors = ((found - wanted).norm() / wanted.norm() for found, wanted in zip(gradients, exact, strict=True))
    return extra / 1e9, float(max(errors))


def exact_gradients(x: Any, weight: Any, target: Any) -> tuple[Any, Any]:
    """In float32, a few tokens at a time."""
    leaves = x.float().requires_grad_(), weight.float().requires_grad_()
    for first in range(0, len(x), 1024):
        rows = slice(first, first + 1024)
        (stock(leaves[0][rows], leaves[1], target[rows]) * len(target[rows]) / len(x)).backward()
    return leaves[0].grad, leaves[1].grad


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=CASES, metavar="TOKENSxCLASSESxWIDTH")
    print("case,ms,peer_ms,speed_up,gb,peer_gb,error,peer_error")
    for case in parser.parse_args().cases:
        tokens, classes, width = map(int, case.split("x"))
        x = torch.randn(tokens, width, device="cuda", dtype=torch.bfloat16)
        weight = torch.randn(classes, width, device="cuda", dtype=torch.bfloat16) * (2 / width**0.5)
        arguments = x, weight, torch.randint(classes, (tokens,), device="cuda")
        sides = [
            partial(step, each, *arguments)
            for each in (kukri.linear_cross_entropy, torch.compile(stock, dynamic=False))
        ]
        exact = exact_gradients(*arguments)
        (gb, error), (peer_gb, peer_error) = (measure(side, exact) for side in sides)
        del exact
        ours, peer = median_seconds([[side] for side in sides])
        times = f"{ours * 1e3:.2f},{peer * 1e3:.2f},{peer / ours:.3f}"
        print(f"{case},{times},{gb:.2f},{peer_gb:.2f},{error:.2e},{peer_error:.2e}", flush=True)


if __name__ == "__main__":
    main()
