"""The package's main calls, each checked against plain PyTorch.

python examples/tour.py                    # on a GPU
KUKRI_DEVICE=emu python examples/tour.py   # on the CPU emulator
"""

import os

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

import kukri


def check(name: str, found: Tensor, expected: Tensor) -> None:
    torch.testing.assert_close(found.double(), expected.double(), rtol=2e-3, atol=2e-3)
    print(f"{name} is right")


def layers() -> None:
    a, b, bias = torch.randn(19, 13), torch.randn(13, 22), torch.randn(22)
    images, filters = torch.randn(2, 5, 7, 7), torch.randn(22, 5, 3, 3)
    model = torch.nn.Sequential(torch.nn.Linear(13, 22), torch.nn.Tanh())
    before = model(a)

    d = kukri.matmul(a, b, bias=bias, activation="gelu")
    y = kukri.conv2d(images, filters, bias, padding=1, activation="relu")
    model = kukri.nn.replace_linear(model)

    check("matmul", d, functional.gelu(a @ b + bias))
    check("conv2d", y, functional.conv2d(images.double(), filters.double(), bias.double(), padding=1).relu())
    check("the model", model(a), before)


def epilogue() -> None:
    a, b, gain, old = torch.randn(19, 13), torch.randn(13, 22), torch.randn(22), torch.randn(19, 22)

    d = kukri.matmul(a, b, epilogue="x * gain + old", operands={"gain": gain, "old": old})

    check("the epilogue", d, a @ b * gain + old)


def packed_weights() -> None:
    a, q, scales = torch.randn(5, 256).half(), torch.randint(-8, 8, (256, 72)).char(), torch.full((2, 72), 0.25)

    w = kukri.pack_weights(q, scales, bits=4, group_size=128)  # q is K x N, of int8 or uint8.
    d = kukri.matmul(a, w)  # a is float16 or bfloat16.

    check("the packed product", d, a.double() @ (0.25 * q.double()))


def solvers() -> None:
    root, b = torch.randn(20, 20), torch.randn(20, 3)
    a = root @ root.T + 20 * torch.eye(20)

    x = kukri.solve(a, b)
    y = kukri.cholesky_solve(b, kukri.cholesky(a))

    check("solve", a @ x, b)
    check("cholesky_solve", a @ y, b)


def without_a_gpu() -> None:
    with kukri.emulate():
        d = kukri.matmul(np.ones((19, 13), np.float32), np.ones((13, 22), np.float32))

    np.testing.assert_array_equal(d, np.full((19, 22), 13))


def main(device: str) -> None:
    torch.manual_seed(0)
    with torch.device(device):
        layers()
        epilogue()
        packed_weights()
        solvers()
    if device == "cpu":
        without_a_gpu()


if __name__ == "__main__":
    main("cpu" if os.environ.get("KUKRI_DEVICE") == "emu" else "cuda")
