#!/usr/bin/env python3
"""Times language models of random weights after kukri.nn.optimize, beside the stock model with its blocks compiled.

Decoding has a static cache and a CUDA graph on both sides, and its floor is one kernel that reads as many bytes as the
weights and the cache hold. The errors are those of logits and gradients against float32, over the stock model's.
"""

import argparse
import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import transformers

import kukri
import timing
from pure_read import reading
from whole_models import LAYERS, LLAMA, VOCABULARY, compile_blocks, median_seconds

SHAPES: dict[str, tuple[str, dict[str, int]]] = {
    "llama": ("Llama", LLAMA),
    "mistral": ("Mistral", LLAMA),
    "qwen3": ("Qwen3", LLAMA | {"intermediate_size": 12288, "head_dim": 128}),
    "gemma2": ("Gemma2", LLAMA | {"hidden_size": 3584, "num_attention_heads": 16, "head_dim": 256}),
}
PROMPT, CACHED, TRAINING, CHECKED = 3000, 2048, 4096, 512
ROOM = 64  # Each replay of a step adds a token to the cache.
DEVICE = "cuda"


def ids(*shape: int) -> torch.Tensor:
    return torch.randint(1, VOCABULARY, shape, device=DEVICE)


def prefill(sides: list[Any]) -> str:
    prompt = ids(1, PROMPT)
    with torch.no_grad():
        ours, theirs = median_seconds([partial(model, prompt, logits_to_keep=1) for model in sides])
    return f"{ours * 1e3:.2f} ms, {theirs / ours:.3f}x"


def decoding_step(model: Any, batch: int) -> Callable[[], Any]:
    cache = transformers.StaticCache(model.config, max_cache_len=CACHED + ROOM)
    with torch.compiler.set_stance("force_eager"):
        model(ids(batch, CACHED), past_key_values=cache, logits_to_keep=1)
    return partial(model, ids(batch, 1), past_key_values=cache)


def decode(sides: list[Any], batch: int) -> str:
    model = sides[0]
    weights = sum(each.numel() for each in model.model.layers.parameters()) + model.lm_head.weight.numel()
    keys = LAYERS * batch * CACHED * model.model.layers[0].self_attn.k_proj.out_features
    floor = reading(*torch.ones(2, weights // 2 + keys, dtype=torch.bfloat16, device=DEVICE))
    with torch.no_grad():
        ours, theirs, read = timing.median_seconds([*([decoding_step(each, batch)] for each in sides), [floor]])
    return f"{ours * 1e3:.3f} ms, {theirs / ours:.3f}x, {read / ours:.0%} of a pure read"


def learn(model: Any, tokens: torch.Tensor) -> tuple[torch.Tensor, tuple[torch.Tensor, ...]]:
    result = model(tokens, labels=tokens, use_cache=False)
    return result.logits, torch.autograd.grad(result.loss, list(model.parameters()))


def train(sides: list[Any]) -> str:
    steps = [partial(learn, model.train(), ids(2, TRAINING)) for model in sides]
    ours, theirs = median_seconds([*steps])
    peaks = []
    for step in steps:
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        step()
        peaks.append((torch.cuda.max_memory_allocated() - before) / 1e9)
    return f"{ours * 1e3:.1f} ms, {theirs / ours:.3f}x, peak {peaks[0]:.2f} GB against {peaks[1]:.2f}"


def errors(sides: list[Any]) -> str:
    tokens = ids(2, CHECKED)
    with torch.compiler.set_stance("force_eager"):
        logits, gradients = learn(copy.deepcopy(sides[1]).float(), tokens)
    found = []
    for model in sides:
        its_logits, its_gradients = learn(model.train(), tokens)
        pairs = zip((its_logits, *its_gradients), (logits, *gradients), strict=True)
        found.append(torch.stack([(mine - exact).norm() for mine, exact in pairs]))
    ratios = (found[0] / found[1]).tolist()
    return f"logits {ratios[0]:.2f}, the worst gradient {max(ratios[1:]):.2f}"


PARTS: dict[str, Callable[[list[Any]], str]] = {
    "prefill": prefill,
    "decode_1": partial(decode, batch=1),
    "decode_32": partial(decode, batch=32),
    "training": train,
    "errors": errors,
}


def sides_of(name: str, eager: bool, convert: Callable[[Any], Any] = kukri.nn.optimize) -> tuple[Any, Any]:
    family, sizes = SHAPES[name]
    config = getattr(transformers, f"{family}Config")(**sizes, num_hidden_layers=LAYERS, vocab_size=VOCABULARY)
    with torch.device(DEVICE):
        theirs = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    ours = convert(copy.deepcopy(theirs))
    for model in (ours, theirs)[eager:]:
        compile_blocks(model)
        model.loss_function = torch.compile(model.loss_function)
    return ours, theirs


def compare(name: str, parts: list[str], eager: bool) -> None:
    ours, theirs = sides_of(name, eager)
    for part in parts:
        torch.compiler.reset()
        print(f"{name:8} {part:10} {PARTS[part]([ours.eval(), theirs.eval()])}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=SHAPES, default=SHAPES)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--eager", action="store_true", help="do not compile kukri's side")
    asked = parser.parse_args()
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, transformers {transformers.__version__}")
    torch.manual_seed(0)
    for name in asked.models:
        compare(name, asked.parts, asked.eager)


if __name__ == "__main__":
    main()
