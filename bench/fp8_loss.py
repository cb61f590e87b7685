#!/usr/bin/env python3
"""Trains a small Llama on the bytes of a text twice: in bf16, and with all its blocks' linear layers in FP8.

Both have the same start, batches and float32 master weights. It prints their losses on the text's last twentieth, on
which they do not train, as CSV.
"""

import argparse
import copy
from pathlib import Path
from typing import Any

import torch
import transformers

import kukri

LENGTH, BATCH, POINTS = 512, 32, 25
SHAPE = {"hidden_size": 512, "intermediate_size": 1536, "num_attention_heads": 8, "num_hidden_layers": 6}


def batch_of(text: torch.Tensor, dice: torch.Generator) -> torch.Tensor:
    starts = torch.randint(len(text) - LENGTH, (BATCH, 1), generator=dice)
    return text[starts + torch.arange(LENGTH)].long().cuda()


def loss_of(model: Any, tokens: torch.Tensor) -> torch.Tensor:
    with torch.autocast("cuda", torch.bfloat16):
        return model(tokens, labels=tokens, use_cache=False).loss


def train(model: Any, text: torch.Tensor, steps: int, seed: int) -> dict[int, float]:
    seen, unseen = text.tensor_split([len(text) * 19 // 20])
    dice = torch.Generator().manual_seed(seed)
    checks = [batch_of(unseen, dice) for _ in range(8)]
    optimiser = torch.optim.AdamW(model.parameters(), 1e-3, (0.9, 0.95), weight_decay=0.1, fused=True)
    schedule = transformers.get_cosine_schedule_with_warmup(optimiser, steps // 10, steps)
    losses = {}
    for step in range(1, steps + 1):
        loss_of(model, batch_of(seen, dice)).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
        if (steps - step) % max(steps // POINTS, 1) == 0:
            with torch.no_grad():
                losses[step] = float(sum(loss_of(model, each) for each in checks)) / len(checks)
    return losses


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="of several megabytes")
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    asked = parser.parse_args()
    text = torch.frombuffer(bytearray(asked.text.read_bytes()), dtype=torch.uint8)
    if len(text) < 20 * BATCH * LENGTH:
        parser.error(f"the text has {len(text)} bytes: it needs {20 * BATCH * LENGTH}")
    torch.manual_seed(asked.seed)
    theirs = transformers.LlamaForCausalLM(transformers.LlamaConfig(**SHAPE, vocab_size=256)).cuda()
    ours = copy.deepcopy(theirs)
    with torch.autocast("cuda", torch.bfloat16):
        kukri.nn.replace_linear(ours.model.layers, precision="fp8")
        kukri.nn.optimize(ours)
    in_bf16, in_fp8 = (train(model, text, asked.steps, asked.seed) for model in (theirs, ours))
    print("step,bf16,fp8", *(f"{step},{loss:.4f},{in_fp8[step]:.4f}" for step, loss in in_bf16.items()), sep="\n")


if __name__ == "__main__":
    main()
