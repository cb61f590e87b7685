"""What the scripts that run whole models share."""

import argparse
import contextlib
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import torch

import kukri


@contextlib.contextmanager
def chosen_device(parser: argparse.ArgumentParser) -> Iterator[torch.device]:
    """Reads the command line. Tensors that are made inside the block must name the device."""
    parser.add_argument("--emulate", action="store_true", help="check a tiny model on the CPU emulator")
    emulates = parser.parse_args().emulate
    if not emulates and not torch.cuda.is_available():
        parser.error("there is no GPU: --emulate checks a tiny model without one")
    print("The emulator" if emulates else torch.cuda.get_device_name(), "with PyTorch", torch.__version__)
    torch.manual_seed(0)
    with kukri.emulate() if emulates else contextlib.nullcontext():
        yield torch.device("cpu" if emulates else "cuda")


def convolutions(model: Any) -> dict[str, Any]:
    return {name: layer for name, layer in model.named_modules() if isinstance(layer, torch.nn.Conv2d)}


def start_compiling(pool: ThreadPoolExecutor, model: Any, images: torch.Tensor) -> list[Future[int]]:
    """Side by side, which only shortens the start. One image through the model on the CPU gives the layers' shapes."""
    jobs: dict[Any, Future[int]] = {}

    def prepare(layer: Any, inputs: tuple[torch.Tensor]) -> None:
        shapes = (len(images), *inputs[0].shape[1:]), layer.weight.shape
        window = layer.stride, layer.padding, layer.dilation, layer.groups
        key = (shapes, window, layer.bias is None)
        if key not in jobs:
            x, w = (images.new_empty(shape).to(memory_format=torch.channels_last) for shape in shapes)
            x.requires_grad_(inputs[0].requires_grad)
            bias = None if layer.bias is None else images.new_empty(layer.bias.shape).requires_grad_()
            jobs[key] = pool.submit(lambda: kukri.prepare_convolve(x, w.requires_grad_(), bias, *window))

    hooks = [layer.register_forward_pre_hook(prepare) for layer in convolutions(model).values()]
    model.eval()(torch.zeros(1, *images.shape[1:]))
    model.train()
    for hook in hooks:
        hook.remove()
    return list(jobs.values())
