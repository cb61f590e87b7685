#!/usr/bin/env python3
"""Times the forward and backward passes of timm's models on autotuned cuDNN and after kukri.nn.replace_conv.

The models are in bf16 with channels last, and each side is a CUDA graph. It fails if kukri's logits are more than twice
as far from those of the f32 model as cuDNN's are.
"""

import argparse
import copy
import importlib
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import torch

import kukri
from models import start_compiling
from timing import median_seconds

timm = importlib.import_module("timm")  # By name, so that the type checker does not need it.
MODELS = ("resnet50", "resnext50_32x4d", "convnext_tiny", "efficientnet_b0")


def gradients(model: Any, images: torch.Tensor) -> None:
    torch.autograd.grad(model(images).float().square().mean(), list(model.parameters()))


def compare(name: str, model: Any, images: torch.Tensor) -> bool:
    with torch.no_grad(), torch.backends.cudnn.flags(enabled=True, benchmark=False):
        expected = model.cuda()(images.float())
    sides = model.bfloat16(), kukri.nn.replace_conv(copy.deepcopy(model))
    theirs, ours = median_seconds([[partial(gradients, side, images)] for side in sides], rounds=5)
    with torch.no_grad():
        peer_error, error = (float((side(images) - expected).norm() / expected.norm()) for side in sides)
    agrees = error <= 2 * peer_error
    print(
        f"{name:18} cuDNN {theirs * 1e3:6.2f} ms, kukri {ours * 1e3:6.2f} ms, {theirs / ours:.3f} times as fast; "
        f"logits off by {error:.1e}, and with cuDNN {peer_error:.1e}{'' if agrees else ' WRONG'}"
    )
    return agrees


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS)
    parser.add_argument("--batch", type=int, default=128)
    asked = parser.parse_args()
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, timm {timm.__version__}")
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    images = torch.randn(asked.batch, 3, 224, 224, device="cuda").to(torch.bfloat16, memory_format=torch.channels_last)
    models = [timm.create_model(name).bfloat16().float().to(memory_format=torch.channels_last) for name in asked.models]
    with ThreadPoolExecutor(32) as pool:
        for job in [job for model in models for job in start_compiling(pool, model, images)]:
            job.result()
    verdicts = [compare(name, model, images) for name, model in zip(asked.models, models, strict=True)]
    sys.exit(not all(verdicts))


if __name__ == "__main__":
    main()
