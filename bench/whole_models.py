#!/usr/bin/env python3
"""Times models of random weights as they are and after kukri.nn.optimize: like against like, in wall time.

Inference is one forward pass without gradients, and training adds the backward pass. The two sides take turns. With
--compiled each block is under torch.compile on both sides.
"""

import argparse
import copy
import importlib
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import transformers

import kukri

Case = tuple[Any, dict[str, Any]]  # A model, and the keywords of a call.
LAYERS, VOCABULARY = 6, 32000
LLAMA = {"hidden_size": 4096, "intermediate_size": 14336, "num_attention_heads": 32, "num_key_value_heads": 8}


def ids(*shape: int) -> torch.Tensor:
    return torch.randint(1000, shape)


def llama(batch: int = 2, length: int = 2000) -> Case:
    config = transformers.LlamaConfig(**LLAMA, num_hidden_layers=LAYERS, vocab_size=VOCABULARY, use_cache=False)
    return transformers.LlamaForCausalLM(config), {"input_ids": ids(batch, length)}


def lora() -> Case:
    peft, (model, inputs) = importlib.import_module("peft"), llama()
    return peft.get_peft_model(model.bfloat16(), peft.LoraConfig()), inputs


def bert() -> Case:
    mask = torch.arange(384) < torch.randint(100, 385, (32, 1))
    return transformers.BertModel(transformers.BertConfig()), {"input_ids": ids(32, 384), "attention_mask": mask}


def t5() -> Case:
    config = transformers.T5Config(d_model=768, d_ff=3072, num_heads=12, use_cache=False)
    return transformers.T5Model(config), {"input_ids": ids(32, 512), "decoder_input_ids": ids(32, 128)}


def whisper() -> Case:
    heads = {"encoder_attention_heads": 12, "decoder_attention_heads": 12}
    widths = {"d_model": 768, "encoder_ffn_dim": 3072, "decoder_ffn_dim": 3072}
    config = transformers.WhisperConfig(
        **heads, **widths, encoder_layers=LAYERS, decoder_layers=LAYERS, use_cache=False
    )
    return transformers.WhisperModel(config), {
        "input_features": torch.randn(16, 80, 3000),
        "decoder_input_ids": ids(16, 100),
    }


def timm_model(name: str) -> Case:
    return importlib.import_module("timm").create_model(name), {"x": torch.randn(128, 3, 224, 224)}


def experts(family: str, width: int, **sizes: int) -> Case:
    config = getattr(transformers, f"{family}Config")(hidden_size=width, num_hidden_layers=1, vocab_size=8, **sizes)
    model = transformers.AutoModel.from_config(config)
    return model.layers[0].mlp, {"hidden_states": torch.randn(1, 4096, width, requires_grad=True)}


MODELS: dict[str, Callable[[], Case]] = {
    "llama": llama,
    "llama_short": partial(llama, 1, 20),
    "lora": lora,
    "gpt2": lambda: (
        transformers.GPT2LMHeadModel(transformers.GPT2Config(use_cache=False)),
        {"input_ids": ids(8, 1024)},
    ),
    "bert": bert,
    "bert_f32": bert,
    "t5": t5,
    "vit": lambda: (transformers.ViTModel(transformers.ViTConfig()), {"pixel_values": torch.randn(128, 3, 224, 224)}),
    "whisper": whisper,
    "resnet50": partial(timm_model, "resnet50"),
    "resnet50_f32": partial(timm_model, "resnet50"),
    "convnext": partial(timm_model, "convnext_tiny"),
    "qwen3_moe": partial(experts, "Qwen3Moe", 2048, num_experts=128, moe_intermediate_size=768, num_experts_per_tok=8),
    "mixtral": partial(experts, "Mixtral", 4096),
}


def step(model: Any, inputs: dict[str, Any], learns: bool) -> torch.Tensor:
    with torch.set_grad_enabled(learns):
        result = model.train(learns)(**inputs) if model.training != learns else model(**inputs)
        y = result if isinstance(result, torch.Tensor) else result[0]
        if learns:
            torch.autograd.grad(
                y, [each for each in model.parameters() if each.requires_grad], y.detach(), allow_unused=True
            )
    return y


def median_seconds(sides: list[Callable[[], Any]], rounds: int = 7, calls: int = 3) -> list[float]:
    times: list[list[float]] = [[] for _ in sides]
    for turn in range(rounds):
        for side in (turn % 2, 1 - turn % 2):
            sides[side]()
            torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(calls):
                sides[side]()
            torch.cuda.synchronize()
            times[side].append((time.perf_counter() - start) / calls)
    return [statistics.median(each) for each in times]


def compile_blocks(model: Any) -> None:
    torch._dynamo.config.recompile_limit = 64  # Both sides' graphs count, and with a cache each layer has its own.
    lists = [each for each in model.modules() if isinstance(each, torch.nn.ModuleList) and len(each) >= LAYERS]
    for block in [block for each in lists for block in each] or [model]:
        block.compile()


def compare(name: str, device: torch.device, compiled: bool) -> None:
    dtype = torch.float32 if name.endswith("f32") else torch.bfloat16
    with device:
        theirs, inputs = MODELS[name]()
    if name != "lora":  # Its adapters stay in float32.
        theirs.to(dtype)
    inputs = {key: each.to(dtype) if each.is_floating_point() else each for key, each in inputs.items()}
    ours = copy.deepcopy(theirs)
    start = time.perf_counter()
    kukri.nn.optimize(ours, example_input=inputs)
    line = f"{name:13} optimize {time.perf_counter() - start:4.1f} s"
    for model in (ours, theirs) if compiled else ():
        compile_blocks(model)
    found, expected = (step(model, inputs, False).float() for model in (ours, theirs))
    line += f", outputs {(found - expected).norm() / expected.norm():.0e} apart"
    for title, learns in (("inference", False), ("training", True)):
        our_time, their_time = median_seconds([partial(step, model, inputs, learns) for model in (ours, theirs)])
        line += f"; {title} {our_time * 1e3:6.2f} ms, {their_time / our_time:.3f}x"
    print(line, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--compiled", action="store_true")
    asked = parser.parse_args()
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, transformers {transformers.__version__}")
    torch.manual_seed(0)
    for name in asked.models:
        torch.compiler.reset()
        compare(name, torch.device("cuda"), asked.compiled)


if __name__ == "__main__":
    main()
