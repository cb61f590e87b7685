#!/usr/bin/env python3
"""Compares a small Llama's logits in bf16, as it is and after kukri.nn.replace_linear.

The same random weights in f32 give the reference. It fails if kukri is much further from that than PyTorch is.
"""

import argparse
import copy
import sys

import torch
from transformers import LlamaConfig, LlamaForCausalLM

import kukri
from models import chosen_device

MARGIN = 1.25


def main() -> None:
    with chosen_device(argparse.ArgumentParser(description=__doc__)) as device, torch.no_grad():
        width, layers, vocabulary, shape = (
            (1024, 4, 32000, (2, 512)) if device.type == "cuda" else (32, 1, 104, (2, 16))
        )
        config = LlamaConfig(
            vocab_size=vocabulary,
            hidden_size=width,
            intermediate_size=width * 11 // 4,
            num_hidden_layers=layers,
            num_attention_heads=8,
            num_key_value_heads=2,
        )
        with device:
            model = LlamaForCausalLM(config).to(torch.bfloat16).eval()
        tokens = torch.randint(vocabulary, shape, device=device)
        theirs = model(tokens).logits.float()
        ours = kukri.nn.replace_linear(copy.deepcopy(model))(tokens).logits.float()
        exact = model.float()(tokens).logits

    our_error, their_error, gap = (
        (x - y).norm() / exact.norm() for x, y in ((ours, exact), (theirs, exact), (ours, theirs))
    )
    print(f"Relative error against f32: {their_error:.2e} with torch, {our_error:.2e} with kukri; {gap:.2e} apart.")
    if not our_error <= MARGIN * their_error:
        sys.exit(f"kukri's error must be at most {MARGIN} times PyTorch's.")


if __name__ == "__main__":
    main()
