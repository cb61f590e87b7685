#!/usr/bin/env python3
"""Trains transformers' GPT-2 small in bf16 on 8 x 1024 tokens, as it is and after kukri.nn.replace_linear.

The two models start from the same random weights and take turns, with the same tokens and dropout. It fails if their
losses part. A step is the forward pass, the backward pass and AdamW, timed on the host from an idle GPU to an idle GPU.
"""

import argparse
import copy
import statistics
import sys
import time
from typing import Any

import torch
from transformers import GPT2Config, GPT2LMHeadModel

import kukri
from models import chosen_device

STEPS = 20
WARM_STEPS = 3  # These are not timed.
TOLERANCE = 0.01  # Of the loss.


class Run:
    def __init__(self, model: Any) -> None:
        self.model = model.train()
        self.optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)
        self.losses: list[float] = []
        self.seconds: list[float] = []

    def step(self, tokens: torch.Tensor) -> None:
        torch.manual_seed(len(self.losses))
        finish = torch.cuda.synchronize if tokens.is_cuda else lambda: None
        finish()
        start = time.perf_counter()
        loss = self.model(tokens, labels=tokens, use_cache=False).loss
        loss.backward()
        self.optimizer.step()
        self.optimizer.zero_grad()
        finish()
        self.seconds.append(time.perf_counter() - start)
        self.losses.append(loss.item())

    def milliseconds(self) -> float:
        return statistics.median(self.seconds[WARM_STEPS:]) * 1e3


def main() -> None:
    with chosen_device(argparse.ArgumentParser(description=__doc__)) as device:
        on_gpu = device.type == "cuda"
        tiny = {"n_layer": 1, "n_embd": 32, "n_head": 2, "vocab_size": 101, "bos_token_id": 0, "eos_token_id": 0}
        config = GPT2Config() if on_gpu else GPT2Config(**tiny)
        shape = (8, 1024) if on_gpu else (2, 16)
        with device:
            model = GPT2LMHeadModel(config).to(torch.bfloat16)
        theirs, ours = Run(model), Run(kukri.nn.replace_linear(copy.deepcopy(model)))
        # Some tokens are far more common than others, so that there is something to learn.
        batches = (config.vocab_size ** torch.rand(STEPS, *shape, device=device)).long() - 1

        print(f"{'step':>4}{'torch':>10}{'kukri':>10}")
        for step, tokens in enumerate(batches):
            for run in (ours, theirs) if step % 2 else (theirs, ours):
                run.step(tokens)
            print(f"{step + 1:>4}{theirs.losses[-1]:>10.4f}{ours.losses[-1]:>10.4f}")

    gaps = [abs(x - y) / y for x, y in zip(ours.losses, theirs.losses, strict=True)]
    print(f"The losses differ by at most {max(gaps):.3%}.")
    if on_gpu:
        print(
            f"A step takes {theirs.milliseconds():.2f} ms with torch and {ours.milliseconds():.2f} ms with kukri:",
            end="",
        )
        print(f" {theirs.milliseconds() / ours.milliseconds():.3f} times as fast.")
    if not all(gap <= TOLERANCE for gap in gaps):
        sys.exit(f"The losses must agree to {TOLERANCE:.0%}.")


if __name__ == "__main__":
    main()
