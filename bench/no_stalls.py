#!/usr/bin/env python3
"""Times kukri.nn.optimize on a Llama-8B shape with an empty cache, and then forbids any compiling.

It fails if a prompt or a training step of a random length needs another kernel.
"""

import os
import random
import tempfile
import time

import torch

import kukri
from whole_models import ids, llama


def main() -> None:
    print(f"{torch.cuda.get_device_name()}, {len(os.sched_getaffinity(0))} cores")
    random.seed(0)
    with torch.device("cuda"):
        model = llama()[0].bfloat16()
    start = time.perf_counter()
    kukri.nn.optimize(model)
    print(f"optimize takes {time.perf_counter() - start:.1f} s")
    kukri.forbid_compiling()
    start = time.perf_counter()
    for index in range(40):
        tokens = ids(1 + index % 3, round(2 ** random.uniform(0, 11.5))).cuda()
        mask = torch.ones_like(tokens)
        mask[1:, : tokens.shape[1] // 2] = 0
        model.eval().generate(tokens, attention_mask=mask, max_new_tokens=4, use_cache=True, pad_token_id=0)
    for index in range(16):
        tokens = ids(1 + index % 3, round(2 ** random.uniform(3, 11.5))).cuda()
        mask = torch.ones_like(tokens)
        mask[1:, tokens.shape[1] // 2 :] = 0
        model.train()(tokens, attention_mask=mask, labels=tokens).loss.backward()
    torch.cuda.synchronize()
    print(
        f"40 prompts and 16 training steps, some padded, compile nothing and take {time.perf_counter() - start:.1f} s"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        os.environ["KUKRI_CACHE_DIR"] = cache
        main()
