"""Attention from PyTorch: training, sequences of different lengths, a paged cache, and ALiBi.

`python attention_tour.py cpu` runs it on the emulator.
"""

import contextlib
import importlib
import sys
from typing import Any

import kukri

# Imported by name, so that the type checker does not need PyTorch.
torch = importlib.import_module("torch")


def normal(device: str, *shape: int) -> Any:
    return torch.randn(shape, device=device).half()


def report(name: str, found: Any, q: Any, k: Any, v: Any, **options: Any) -> None:
    wanted = torch.nn.functional.scaled_dot_product_attention(
        q.float(), k.float(), v.float(), enable_gqa=True, **options
    )
    torch.testing.assert_close(found.float(), wanted, rtol=0, atol=4e-3)
    print(f"{name} is right")


def train(device: str) -> None:
    q, k, v = (normal(device, 2, heads, 100, 32).requires_grad_() for heads in (4, 2, 2))
    out = kukri.attention(q, k, v, is_causal=True, enable_gqa=True)
    out.float().square().sum().backward()
    report("a dense batch", out, q, k, v, is_causal=True)


def pack_sequences(device: str) -> None:
    q, k, v = (normal(device, 100, 4, 32) for _ in range(3))
    offsets = torch.tensor([0, 30, 100], dtype=torch.int32, device=device)
    out = kukri.varlen_attention(q, k, v, offsets, offsets, is_causal=True)
    report("the second sequence", *(each[30:].transpose(0, 1) for each in (out, q, k, v)), is_causal=True)


def decode(device: str) -> None:
    q, k_pages, v_pages = normal(device, 2, 4, 1, 32), normal(device, 4, 16, 2, 32), normal(device, 4, 16, 2, 32)
    page_table = torch.tensor([[3, 0, 2], [1, -1, -1]], dtype=torch.int32, device=device)
    lengths = torch.tensor([40, 7], dtype=torch.int32, device=device)
    out = kukri.paged_attention(q, k_pages, v_pages, page_table, lengths, is_causal=True)
    k, v = (pages[page_table[0]].flatten(0, 1)[:40].transpose(0, 1) for pages in (k_pages, v_pages))
    report("the first sequence's token", out[0], q[0], k, v)


def alibi(device: str) -> None:
    q, k, v = (normal(device, 1, 4, 100, 32) for _ in range(3))
    slopes = 2.0 ** -torch.arange(1, 5, device=device).view(4, 1, 1)
    out = kukri.attention(q, k, v, score_mod="x - slope * abs(query - key)", operands={"slope": slopes})
    positions = torch.arange(100, device=device)
    report("ALiBi", out, q, k, v, attn_mask=-slopes * (positions[:, None] - positions).abs())


def main(device: str = "cuda") -> None:
    with kukri.emulate() if device == "cpu" else contextlib.nullcontext():
        for example in (train, pack_sequences, decode, alibi):
            example(device)


if __name__ == "__main__":
    main(*sys.argv[1:])
