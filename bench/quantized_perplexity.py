#!/usr/bin/env python3
"""A pretrained model's perplexity in each of kukri.nn.quantize's formats, beside that of its bf16 weights.

It needs no GPU: PyTorch multiplies the dequantised weights in float32, and rounds activations as the layers would. The
default text is the reference of Python's language, from its own help.
"""

import argparse
import copy
import math
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import torch
import transformers

import kukri

SCHEMES = ["fp8", "int8", "fp8+fp8", "int8+int8", "int4", "int4+fp8", "int4+int8", "nf4", "nvfp4", "mxfp4"]
LENGTH = 1024


def narrowed(x: torch.Tensor, kind: str) -> torch.Tensor:
    return x.clamp(-448, 448).to(torch.float8_e4m3fn).float() if kind == "fp8" else x.round().clamp(-128, 127)


def narrow_input(kind: str, _layer: Any, arguments: tuple[torch.Tensor]) -> torch.Tensor:
    scales = arguments[0].abs().amax(-1, keepdim=True).clamp(min=1e-30) / (448 if kind == "fp8" else 127)
    return narrowed(arguments[0] / scales, kind) * scales


def simulated(stock: Any, scheme: str) -> Any:
    model = copy.deepcopy(stock).float()
    for name, layer in kukri.nn.quantize(copy.deepcopy(stock), *scheme.split("+")).named_modules():
        if isinstance(layer, (kukri.nn.PackedLinear, kukri.nn.ScaledLinear)):
            weights, dense = layer.dequantized(torch.float32), model.get_submodule(name)
            if layer.activations is not None:
                weights = narrowed(weights / layer.factors, layer.activations) * layer.factors
                dense.register_forward_pre_hook(partial(narrow_input, layer.activations))
            dense.weight.data = weights.T if isinstance(dense, torch.nn.Linear) else weights
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--text", type=Path, help="in UTF-8")
    parser.add_argument("--windows", type=int, default=12, help=f"of {LENGTH} tokens, spread evenly over the text")
    asked = parser.parse_args()
    text = asked.text.read_text("utf-8-sig") if asked.text else "\n".join(topics.values())
    tokens = transformers.AutoTokenizer.from_pretrained(asked.model)(
        text, return_tensors="pt", verbose=False
    ).input_ids[0]
    if not 0 < asked.windows * LENGTH <= len(tokens):
        parser.error(f"the text has {len(tokens)} tokens, which are not {asked.windows} windows")
    windows = [each[None, :LENGTH] for each in tokens.tensor_split(asked.windows)]
    torch.set_grad_enabled(False)
    stock = transformers.AutoModelForCausalLM.from_pretrained(asked.model, dtype=torch.bfloat16)
    for scheme in ("bf16", *SCHEMES):
        model = copy.deepcopy(stock).float() if scheme == "bf16" else simulated(stock, scheme)
        loss = sum(float(model(each, labels=each).loss) for each in windows) / len(windows)
        print(f"{scheme:10} {math.exp(loss):.2f}", flush=True)


if __name__ == "__main__":
    main()
