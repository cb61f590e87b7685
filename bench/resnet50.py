#!/usr/bin/env python3
"""Trains torchvision's ResNet-50 in bf16 with channels last, on autotuned cuDNN and after kukri.nn.replace_conv.

It fails unless two comparisons with the same weights in f32, on cuDNN with TF32, hold:
- Each layer, on the activations and gradients that it met in a step, is right to bf16's rounding in all three passes.
- The model's logits and gradients are about as near as cuDNN's. Rounding flips ReLUs, so neither is very near.

A step is the forward pass, the backward pass and SGD. An eager one is timed on the host, from an idle GPU to an idle
GPU.
"""

import argparse
import copy
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from torch import Tensor, nn

import kukri
from models import chosen_device, convolutions, start_compiling
from timing import median_seconds

STEPS = 10
WARM_STEPS = 2  # These are not timed.
PASSES = ("forward", "data gradient", "weight gradient")
# Rounding to bf16 moves a value by up to 2^-8 of itself, and a tensor by about 0.0017 of its norm.
NORM_TOLERANCE = 2**-8
PEAK_TOLERANCE = 2**-7  # Of any one element, relative to the largest.
MARGIN = 2  # Any error may be this many times cuDNN's.
START = time.perf_counter()


def progress(text: str) -> None:
    print(f"[{time.perf_counter() - START:5.1f} s] {text}", file=sys.stderr)


def new_model(on_gpu: bool) -> Any:
    """In f32 on the CPU, with weights that bf16 holds exactly."""
    if on_gpu:
        from torchvision.models import resnet50

        model = resnet50()
        # With branches as strong as the trunk, rounding errors grow from block to block until gradients are noise.
        for name, parameter in model.named_parameters():
            if name.endswith("bn3.weight"):
                nn.init.constant_(parameter, 0.1)
    else:
        layers = []
        for shape in ((3, 16, 3, 2, 1), (16, 16, 3, 1, 1), (16, 32, 1)):
            layers += [nn.Conv2d(*shape, bias=False), nn.BatchNorm2d(shape[1]), nn.ReLU(inplace=True)]
        model = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, 10))
    return model.bfloat16().float().to(memory_format=torch.channels_last)


def outcome(model: Any, images: Tensor, labels: Tensor) -> dict[str, Tensor]:
    """The logits, and each parameter's gradient."""
    logits = model(images)
    names, parameters = zip(*model.named_parameters(), strict=True)
    grads = torch.autograd.grad(nn.functional.cross_entropy(logits.float(), labels), parameters)
    return {"logits": logits.detach(), **dict(zip(names, grads, strict=True))}


def watched_outcome(model: Any, images: Tensor, labels: Tensor) -> tuple[dict[str, Tensor], dict[Any, list[Tensor]]]:
    """Also the input of each convolution, and the gradient of its result."""
    seen: dict[Any, list[Tensor]] = {}

    def watch(layer: Any, inputs: tuple[Tensor], y: Tensor) -> None:
        seen[layer] = [inputs[0].detach().requires_grad_(inputs[0].requires_grad)]
        y.register_hook(seen[layer].append)

    hooks = [layer.register_forward_hook(watch) for layer in convolutions(model).values()]
    found = outcome(model, images, labels)
    for hook in hooks:
        hook.remove()
    return found, seen


def error(found: Tensor, expected: Tensor, order: float = 2) -> float:
    """Relative, in the norm of this order. Infinite if there is a NaN."""
    norm = torch.linalg.vector_norm
    return float((norm(found.float() - expected, order) / norm(expected, order)).nan_to_num(torch.inf, torch.inf))


def passes(function: Any, layer: Any, x: Tensor, grad: Tensor, dtype: Any) -> dict[str, Tensor]:
    """The images have no data gradient."""
    leaves = {PASSES[2]: layer.weight.detach().to(dtype).requires_grad_()}
    if x.requires_grad:
        x = leaves[PASSES[1]] = x.detach().to(dtype).requires_grad_()
    y = function(x.to(dtype), leaves[PASSES[2]], None, layer.stride, layer.padding)
    grads = torch.autograd.grad(y, list(leaves.values()), grad.to(dtype))
    return {PASSES[0]: y.detach(), **dict(zip(leaves, grads, strict=True))}


def layers_agree(model: Any, seen: dict[Any, list[Tensor]]) -> bool:
    """The f32 passes may use TF32, which holds every bf16 exactly."""
    errors: dict[str, list[tuple[float, float, float]]] = {which: [] for which in PASSES}
    agree = True
    for name, layer in convolutions(model).items():
        x, grad = seen.pop(layer)
        ours = passes(kukri.conv2d, layer, x, grad, torch.bfloat16)
        theirs = passes(torch.conv2d, layer, x, grad, torch.bfloat16)
        for which, expected in passes(torch.conv2d, layer, x, grad, torch.float32).items():
            norm, peak = error(ours[which], expected), error(ours[which], expected, torch.inf)
            peer, peer_peak = error(theirs[which], expected), error(theirs[which], expected, torch.inf)
            errors[which].append((norm, peak, peer))
            if norm > max(NORM_TOLERANCE, MARGIN * peer) or peak > max(PEAK_TOLERANCE, MARGIN * peer_peak):
                agree = False
                print(f"WRONG {which} of {name}, {layer} on {tuple(x.shape)}: {norm:.2e} in norm, {peak:.2e} at worst")
                print(f"  cuDNN: {peer:.2e} in norm, {peer_peak:.2e} at worst")
    for which, rows in errors.items():
        norm, peak, peer = map(max, zip(*rows, strict=True))
        print(f"{which}, worst of {len(rows)} layers: {norm:.2e} in norm (cuDNN {peer:.2e}), {peak:.2e} in an element")
    return agree


def models_agree(ours: dict[str, Tensor], theirs: dict[str, Tensor], expected: dict[str, Tensor]) -> bool:
    errors = {name: (error(ours[name], each), error(theirs[name], each)) for name, each in expected.items()}
    wrong = {name: pair for name, pair in errors.items() if pair[0] > MARGIN * max(pair[1], NORM_TOLERANCE)}
    for name, (own, peer) in list(wrong.items())[:10]:
        print(f"WRONG {name}: off by {own:.2e}, and with cuDNN by {peer:.2e}")
    print("logits: off by {:.2e}, and with cuDNN by {:.2e}".format(*errors.pop("logits")))
    own, peer = map(statistics.median, zip(*errors.values(), strict=True))
    ratio = max(pair[0] / max(pair[1], NORM_TOLERANCE) for pair in errors.values())
    print(f"median of {len(errors)} gradients: off by {own:.2e}, and with cuDNN by {peer:.2e}; worst ratio {ratio:.2f}")
    return not wrong


class Trainer:
    def __init__(self, model: Any, images: Tensor, labels: Tensor) -> None:
        self._model, self._images, self._labels = model, images, labels
        self._optimizer = torch.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9)

    def step(self) -> None:
        nn.functional.cross_entropy(self._model(self._images).float(), self._labels).backward()
        self._optimizer.step()
        self._optimizer.zero_grad()

    def timed_step(self) -> tuple[float, float]:
        """The seconds until the GPU is done, and until the host is."""
        finish = torch.cuda.synchronize if self._images.is_cuda else lambda: None
        finish()
        start = time.perf_counter()
        self.step()
        enqueued = time.perf_counter()
        finish()
        return time.perf_counter() - start, enqueued - start


def report(what: str, theirs: float, ours: float) -> None:
    print(f"{what}: cuDNN {theirs * 1e3:.2f} ms, kukri {ours * 1e3:.2f} ms, {theirs / ours:.3f} times as fast")


def time_steps(trainers: list[Trainer], on_gpu: bool) -> None:
    """The two take turns. The emulator only shows that a step runs."""
    samples: list[list[tuple[float, float]]] = [[], []]
    for step in range(WARM_STEPS + STEPS if on_gpu else 1):
        for side in (step % 2, 1 - step % 2):
            samples[side].append(trainers[side].timed_step())
    if on_gpu:
        for part, what in enumerate(("An eager step", "The host's part of it")):
            report(what, *(statistics.median(times[part] for times in side[WARM_STEPS:]) for side in samples))
        report("A step as a CUDA graph", *median_seconds([[trainer.step] for trainer in trainers], rounds=7))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--batch", type=int, default=128, help="images in a step on the GPU (default: 128)")
    with chosen_device(parser) as device, ThreadPoolExecutor(32) as pool:
        on_gpu = device.type == "cuda"
        shape = (parser.parse_args().batch, 3, 224, 224) if on_gpu else (4, 3, 12, 12)
        images = torch.randn(shape, device=device).to(torch.bfloat16, memory_format=torch.channels_last)
        labels = torch.randint(1000 if on_gpu else 10, shape[:1], device=device)
        model = new_model(on_gpu)
        jobs = start_compiling(pool, model, images)
        progress(f"compiling for {len(jobs)} shapes of layer, with a batch of {shape[0]}")

        model.to(device)
        expected = outcome(model, images.float(), labels)
        theirs = model.bfloat16()
        ours = kukri.nn.replace_conv(copy.deepcopy(theirs))
        progress("the f32 model has run")
        for job in jobs:
            job.result()
        found, seen = watched_outcome(ours, images, labels)
        progress("kukri's model has run")

        # PyTorch keeps its first choice for each problem. It tunes only now, while nothing else is running.
        torch.backends.cudnn.benchmark = True
        peer = outcome(theirs, images, labels)
        progress("cuDNN is tuned")
        agree = models_agree(found, peer, expected)
        agree = layers_agree(ours, seen) and agree
        print("The outputs and gradients agree." if agree else "The outputs or gradients DO NOT agree.")
        time_steps([Trainer(each, images, labels) for each in (theirs, ours)], on_gpu)
    sys.exit(not agree)


if __name__ == "__main__":
    main()
