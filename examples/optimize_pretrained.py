#!/usr/bin/env python3
"""Runs a pretrained language model as it is and after kukri.nn.optimize, and compares the logits with float32's."""

import argparse
import contextlib
import copy
import sys

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import kukri


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="on Hugging Face")
    parser.add_argument("--emulate", action="store_true", help="use the CPU emulator, which takes minutes")
    asked = parser.parse_args()
    device = "cpu" if asked.emulate else "cuda"
    tokenizer = AutoTokenizer.from_pretrained(asked.model)
    tokens = tokenizer("The capital of France is", return_tensors="pt").to(device)
    stock = AutoModelForCausalLM.from_pretrained(asked.model, dtype=torch.bfloat16).to(device)

    with kukri.emulate() if asked.emulate else contextlib.nullcontext(), torch.no_grad():
        model = kukri.nn.optimize(copy.deepcopy(stock))
        kukri.nn.report(model)
        logits = {"kukri": model(**tokens).logits, "PyTorch": stock(**tokens).logits}
        exact = stock.float()(**tokens).logits

    errors = {name: float((each - exact).norm() / exact.norm()) for name, each in logits.items()}
    for name, each in logits.items():
        print(f"{name} goes on with {tokenizer.decode(each[0, -1].argmax())!r}, and is off by {errors[name]:.1e}")
    if not errors["kukri"] <= 2 * errors["PyTorch"]:
        sys.exit("kukri's logits are too far off")


if __name__ == "__main__":
    main()
