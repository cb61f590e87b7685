"""A transformer's norms, RoPE and cache write inside its products, with kukri.fused_matmul.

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
EPS = 1e-6


def add_and_weigh(x: Any, weight: Any, residual: Any, gain: Any) -> tuple[Any, Any, Any]:
    """The new residual, and its RMSNorm in two factors."""
    results = ("x + r", "(x + r) * g", kukri.Result("(x + r) * (x + r)", reduce="sum"))
    h, weighed, squares = kukri.fused_matmul(x, weight.T, results, operands={"r": residual, "g": gain})
    return h, weighed, (squares / len(gain) + EPS).rsqrt()


def layer_norm_between(x: Any, first: Any, residual: Any, gain: Any, shift: Any, second: Any) -> Any:
    """The mean and the shift pass through the second product too, as two vectors that depend on the weights alone."""
    sums = [kukri.Result(text, reduce="sum") for text in ("x + r", "(x + r) * (x + r)")]
    weighed, total, squares = kukri.fused_matmul(
        x, first.T, ["(x + r) * g", *sums], operands={"r": residual, "g": gain}
    )
    mean = total / len(gain)
    factors = (squares / len(gain) - mean**2 + EPS).rsqrt()
    gains, shifts = kukri.matmul(torch.stack([gain, shift]), second.T, out_dtype=torch.float32)
    operands = {"f": factors, "m": mean, "g": gains, "b": shifts}
    return kukri.fused_matmul(weighed, second.T, ["f * (x - m * g) + b"], operands=operands)[0]


def project_and_rotate(x: Any, factors: Any, weight: Any, bias: Any, turns: tuple[Any, Any], out: Any) -> None:
    """Each head is a batch, and its two halves are the pair. `out` is (heads, tokens, size), as in a cache."""
    left, right = weight.view(len(out), 2, -1, x.shape[1]).permute(1, 0, 3, 2)
    p, q = bias.view(len(out), 2, 1, -1).unbind(1)
    texts = "(f * x + p) * c - (f * y + q) * s", "(f * y + q) * c + (f * x + p) * s"
    results = [kukri.Result(text, out=half) for text, half in zip(texts, out.chunk(2, -1), strict=True)]
    operands = {"f": factors, "p": p, "q": q, "c": turns[0], "s": turns[1]}
    kukri.fused_matmul(x, (left, right), results, operands=operands)


def norm_gradients(dy: Any, y: Any, weight: Any, h: Any, gain: Any, factors: Any) -> tuple[Any, Any]:
    """Of h and the gain, for y = linear(rms_norm(h)). The norm's sum along a row is known first, from y and dy."""
    operands = {"f": factors, "g": gain, "h": h, "t": (dy * y).sum(1, keepdim=True, dtype=torch.float32) / len(gain)}
    results = "f * (g * x - h * f * t)", kukri.Result("x * h * f", reduce="sum", block=(None, 1))
    dh, dgain = kukri.fused_matmul(dy, weight, results, operands=operands)
    return dh, dgain[0]


def main(device: str) -> None:
    def random(*shape: int) -> Any:
        return torch.randn(shape, device=device).bfloat16()

    def check(found: Any, exact: Any) -> None:
        if not (found - exact).norm() < 0.01 * exact.norm():
            sys.exit("a fusion is wrong")

    x, residual, gain, shift = random(TOKENS, WIDTH), random(TOKENS, WIDTH), random(WIDTH), random(WIDTH)
    w_out, w_qkv, bias = random(WIDTH, WIDTH) / 8, random(HEADS * SIZE, WIDTH) / 8, random(HEADS * SIZE)
    angles = torch.rand(HEADS, TOKENS, SIZE // 2, device=device) * 6
    angles[-1] = 0  # The last head is V's.
    cache, dy = random(HEADS, 100, SIZE), random(TOKENS, HEADS * SIZE)

    exact, exact_gain = (x.float() @ w_out.float().T + residual).requires_grad_(), gain.float().requires_grad_()
    y = torch.nn.functional.rms_norm(exact, (WIDTH,), exact_gain, EPS) @ w_qkv.float().T
    with kukri.emulate() if device == "cpu" else contextlib.nullcontext():
        h, weighed, factors = add_and_weigh(x, w_out, residual, gain)
        project_and_rotate(weighed, factors, w_qkv, bias, (angles.cos(), angles.sin()), cache[:, 50 : 50 + TOKENS])
        gradients = norm_gradients(dy, y.detach().bfloat16(), w_qkv, h, gain, factors)
        centred = layer_norm_between(x, w_out, residual, gain, shift, w_qkv)

    check(h, exact)
    pairs = torch.complex(*(y + bias).view(TOKENS, HEADS, 2, -1).permute(2, 1, 0, 3)) * (1j * angles).exp()
    check(cache[:, 50 : 50 + TOKENS], torch.cat([pairs.real, pairs.imag], -1))
    for found, wanted in zip(gradients, torch.autograd.grad(y, (exact, exact_gain), dy.float()), strict=True):
        check(found, wanted)
    check(centred, torch.nn.functional.layer_norm(exact, (WIDTH,), exact_gain, shift.float(), EPS) @ w_qkv.float().T)
    print("the fusions are right")


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "cuda")
