"""Two of a transformer's fusions with kukri.fused_matmul: RMSNorm with a residual, and RoPE.

`python fused_tour.py cpu` runs it on the emulator.
"""

import contextlib
import importlib
import sys
from typing import Any

import kukri

# Imported by name, so that the type checker does not need PyTorch.
torch = importlib.import_module("torch")

TOKENS, WIDTH, HEADS, SIZE = 37, 64, 3, 32


def add_and_weigh(x: Any, weight: Any, residual: Any, gain: Any) -> tuple[Any, Any, Any]:
    """The new residual, and its RMSNorm in two factors."""
    results = ("x + r", "(x + r) * g", kukri.Result("(x + r) * (x + r)", reduce="sum"))
    h, weighed, squares = kukri.fused_matmul(x, weight.T, results, operands={"r": residual, "g": gain})
    return h, weighed, (squares / WIDTH + 1e-6).rsqrt()


def project_and_rotate(x: Any, factors: Any, weight: Any, cos: Any, sin: Any) -> Any:
    """Each head is a batch, and its two halves are the pair."""
    q = x.new_empty(TOKENS, HEADS, 2, SIZE // 2)
    halves = weight.view(HEADS, 2, SIZE // 2, WIDTH).permute(1, 0, 3, 2)
    low = kukri.Result("f * (x * c - y * s)", out=q[:, :, 0].transpose(0, 1))
    high = kukri.Result("f * (y * c + x * s)", out=q[:, :, 1].transpose(0, 1))
    kukri.fused_matmul(x, (halves[0], halves[1]), [low, high], operands={"f": factors, "c": cos, "s": sin})
    return q


def main(device: str) -> None:
    shapes = (TOKENS, WIDTH), (TOKENS, WIDTH), (WIDTH,), (WIDTH, WIDTH), (HEADS * SIZE, WIDTH)
    x, residual, gain, w_out, w_q = (torch.randn(shape, device=device).bfloat16() for shape in shapes)
    w_out, w_q = w_out / 8, w_q / 8
    angles = torch.rand(TOKENS, SIZE // 2, device=device) * 6
    with kukri.emulate() if device == "cpu" else contextlib.nullcontext():
        h, weighed, factors = add_and_weigh(x, w_out, residual, gain)
        q = project_and_rotate(weighed, factors, w_q, angles.cos(), angles.sin())

    exact = x.float() @ w_out.float().T + residual
    normalised = torch.nn.functional.rms_norm(exact, (WIDTH,), gain.float(), 1e-6)
    first, second = (normalised @ w_q.float().T).view(q.shape).unbind(2)
    cos, sin = angles.cos()[:, None], angles.sin()[:, None]
    rotated = torch.stack([first * cos - second * sin, second * cos + first * sin], 2)
    torch.testing.assert_close((h.float(), q.float()), (exact, rotated), rtol=0.02, atol=0.03)
    print("both fusions are right")


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "cuda")
