"""Fits the network of runtime/ops/gemm/correction.cpp, and prints correction_weights.hpp."""

import argparse
import math
import sys
import textwrap
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import torch
from torch import Tensor, nn

LARGEST = math.log(1.5)  # Of kLargestCorrection.
WIDTHS = (48, 24)
SHARPNESS = 60  # Of the smooth choice: a candidate that seems 1/60 slower is taken e times less often.


@dataclass
class Sweep:
    """A row for each case and a column for each of its trials. Times are logarithms."""

    measured: Tensor
    estimated: Tensor
    features: Tensor
    present: Tensor

    def __getitem__(self, cases: Tensor) -> "Sweep":
        return Sweep(self.measured[cases], self.estimated[cases], self.features[cases], self.present[cases])

    def losses(self) -> Tensor:
        """How much slower each trial is than the best of its case."""
        return self.measured - self.measured.masked_fill(~self.present, math.inf).amin(1, keepdim=True)

    def regret(self, expected: Tensor) -> str:
        chosen = self.losses().gather(1, expected.masked_fill(~self.present, math.inf).argmin(1, keepdim=True))
        return f"{chosen.mean().expm1():.2%} ({chosen.quantile(0.99).expm1():.1%} in one case of a hundred)"


def read(paths: list[Path]) -> Sweep:
    rows = [line.split("\t") for path in paths for line in path.read_text(encoding="utf-8").splitlines()]
    cases = [torch.tensor([[*map(float, row[2:])] for row in case]) for _, case in groupby(rows, lambda row: row[0])]
    table = nn.utils.rnn.pad_sequence(cases, batch_first=True)
    times = table[..., :2].clamp(min=0.1).log()
    return Sweep(times[..., 0], times[..., 1], table[..., 2:], table[..., 0] > 0)


class Correction(nn.Module):  # type: ignore[misc]
    def __init__(self, features: Tensor) -> None:
        super().__init__()
        self.least, self.most = features.amin(0), features.amax(0)
        self.mean, self.deviation = features.mean(0), features.std(0).clamp(min=0.25)
        sizes = (features.shape[1], *WIDTHS, 1)
        self.layers = nn.ModuleList(map(nn.Linear, sizes, sizes[1:]))

    def forward(self, sweep: Sweep) -> Tensor:
        values = (sweep.features.clamp(self.least, self.most) - self.mean) / self.deviation
        for layer in self.layers[:-1]:
            values = layer(values).relu()
        return sweep.estimated + LARGEST * self.layers[-1](values)[..., 0].tanh()

    def tables(self) -> dict[str, Tensor]:
        """The first layer takes the features as they are."""
        first, second, last = (torch.cat([layer.weight.T, layer.bias[None]]).detach() for layer in self.layers)
        first[:-1] /= self.deviation[:, None]
        first[-1] -= self.mean @ first[:-1]
        names = ("kLeastFeatures", "kMostFeatures", "kFirstLayer", "kSecondLayer", "kLastLayer")
        return dict(zip(names, (self.least, self.most, first, second, last), strict=True))


def loss(sweep: Sweep, expected: Tensor) -> Tensor:
    """The clock drifts from case to case, so an error that all of a case's trials share counts little."""
    weights = sweep.present / (1 + 8 * sweep.losses().clamp(min=0))
    weights /= weights.sum(1, keepdim=True)
    errors = expected - sweep.measured
    shared = (weights * errors).sum(1, keepdim=True)
    own = nn.functional.smooth_l1_loss(errors, shared.expand_as(errors), reduction="none", beta=0.02)
    choice = (-SHARPNESS * expected).masked_fill(~sweep.present, -math.inf).softmax(1)
    return (weights * own + 0.3 * choice * sweep.losses()).sum(1).mean() + 0.1 * shared.abs().mean()


def fit(sweep: Sweep, epochs: int) -> Correction:
    network = Correction(sweep.features[sweep.present])
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.1)
    batches = [batch for _ in range(epochs) for batch in torch.randperm(len(sweep.present)).split(32)]
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 6e-3, total_steps=len(batches))
    for batch in batches:
        optimizer.zero_grad()
        loss(sweep[batch], network(sweep[batch])).backward()
        optimizer.step()
        schedule.step()
    return network


def header(network: Correction) -> str:
    lines = ["// The output of bench/planner/fit_correction.py.", "#pragma once", "", "namespace kukri::runtime {", ""]
    checks = "clang-diagnostic-missing-braces, modernize-use-std-numbers"
    lines += [f"// NOLINTBEGIN({checks})", "// clang-format off"]
    for name, table in network.tables().items():
        lines.append(f"inline constexpr float {name}{''.join(f'[{size}]' for size in table.shape)} = {{")
        numbers = ", ".join(f"{value:.4g}" for value in table.flatten().tolist())
        lines += [*textwrap.wrap(numbers, 120, initial_indent="    ", subsequent_indent="    "), "};"]
    return "\n".join([*lines, "// clang-format on", f"// NOLINTEND({checks})", "", "}  // namespace kukri::runtime"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="outputs of bench_planner_features")
    parser.add_argument("--epochs", type=int, default=300)
    asked = parser.parse_args()
    torch.manual_seed(0)
    sweep = read(asked.files)
    order = torch.randperm(len(sweep.present))
    held_out, rest = sweep[order[: len(order) // 10]], sweep[order[len(order) // 10 :]]
    network = fit(rest, asked.epochs)
    before, after = held_out.regret(held_out.estimated), held_out.regret(network(held_out))
    print(
        f"On cases left out of the fit, the choice was {before} slower than the best, and is {after}", file=sys.stderr
    )
    print(header(fit(sweep, asked.epochs)))


if __name__ == "__main__":
    main()
