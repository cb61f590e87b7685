#!/usr/bin/env python3
"""Times the attention example beside cuDNN through PyTorch, in bf16 with a head size of 128.

Each contender is a CUDA graph of several calls. They take turns, so that all meet the same clocks and temperature.
"""

import argparse
import ctypes
import importlib
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

from timing import median_seconds, worst_row_error

# Imported by name, so that the type checker does not need PyTorch.
torch = importlib.import_module("torch")
backends = importlib.import_module("torch.nn.attention")
Tensor = Any

HEAD_SIZE = 128
CALLS_PER_GRAPH = 10
# Of the error's norm in any one row, relative to that row's. Both sides round weights and results to bf16.
TOLERANCE = 0.02


def build(folder: Path) -> Path:
    """Compiles attention.cu."""
    bench = Path(__file__).resolve().parent
    library = folder / "attention.so"
    command = ["nvcc", "-std=c++20", "-O2", "-gencode=arch=compute_90a,code=sm_90a"]
    command += ["-shared", "-Xcompiler=-fPIC"]
    command += [f"-I{bench.parent / 'include'}", str(bench / "native" / "attention.cu")]
    subprocess.run([*command, "-o", str(library)], check=True)
    return library


class Library:
    """A build of attention.cu."""

    def __init__(self, path: Path) -> None:
        self._forward = ctypes.CDLL(str(path.resolve())).attention_forward
        self._forward.restype = ctypes.c_char_p
        tensors = [ctypes.c_void_p] * 4
        sizes = [ctypes.c_int] * 2
        self._forward.argtypes = [*tensors, *sizes, ctypes.c_bool, ctypes.c_void_p]

    def attend(self, q: Tensor, k: Tensor, v: Tensor, o: Tensor, causal: bool) -> None:
        batch, heads, tokens, _ = q.shape
        pointers = [tensor.data_ptr() for tensor in (q, k, v, o)]
        stream = torch.cuda.current_stream().cuda_stream
        error = self._forward(*pointers, batch * heads, tokens, causal, stream)
        if error is not None:
            raise RuntimeError(error.decode())


def cudnn(q: Tensor, k: Tensor, v: Tensor, causal: bool) -> Tensor:
    attend = torch.nn.functional.scaled_dot_product_attention
    with backends.sdpa_kernel(backends.SDPBackend.CUDNN_ATTENTION):
        return attend(q, k, v, is_causal=causal)


def compare(library: Library, shape: tuple[int, ...], causal: bool) -> bool:
    """Prints a line for each contender, and returns whether the result was right."""
    q, k, v = (torch.randn(shape, device="cuda").bfloat16() for _ in range(3))
    o = torch.full_like(q, float("nan"))
    theirs = partial(cudnn, q, k, v, causal)
    ours = partial(library.attend, q, k, v, o, causal)
    ours()
    error = worst_row_error(o, theirs())
    right = error <= TOLERANCE
    notes = ["cuDNN", f"kukri ({'' if right else 'WRONG: '}error {error:.4f})"]

    batch, heads, tokens, _ = shape
    flops = (2 if causal else 4) * batch * heads * tokens * tokens * HEAD_SIZE
    seconds = median_seconds([[theirs] * CALLS_PER_GRAPH, [ours] * CALLS_PER_GRAPH])
    for note, time in zip(notes, seconds, strict=True):
        print(
            f"{'causal' if causal else 'full':6} {time * 1e6:8.1f} us "
            f"{flops / time / 1e12:6.1f} TFLOP/s {seconds[0] / time:6.3f}x  {note}",
            flush=True,
        )
    return right


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", nargs="?", type=Path, help="prebuilt from attention.cu")
    parser.add_argument("--batch", type=int, default=4)
    parser.add_argument("--heads", type=int, default=16)
    parser.add_argument("--tokens", type=int, default=4096)
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        library = Library(arguments.library or build(Path(folder)))
    shape = (arguments.batch, arguments.heads, arguments.tokens, HEAD_SIZE)
    print(
        f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, "
        f"cuDNN {torch.backends.cudnn.version()}, bf16, shape {shape}"
    )
    torch.manual_seed(0)
    results = [compare(library, shape, causal) for causal in (False, True)]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
