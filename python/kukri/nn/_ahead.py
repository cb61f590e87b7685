"""Compiles kernels before the calls that need them."""

import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Any

from torch import Tensor
from tqdm.auto import tqdm

from kukri import _core
from kukri._backends.torch.adapter import TORCH

_MOST_THREADS = 32  # A limit on memory, as each holds a compiler.


def load(sets: Iterable[Any], like: Tensor) -> None:
    """Makes the kernels of these KernelSets ready on the device of `like`, on all cores.

    The emulator takes too long for that, and compiles each when a call comes to it.
    """
    if not like.is_cuda:
        return
    kernels = _core.KernelSet()
    for each in sets:
        kernels.update(each)
    with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), _MOST_THREADS)) as pool:
        jobs = [pool.submit(kernels.load, TORCH, like, index) for index in range(len(kernels))]
        try:
            for job in tqdm(as_completed(jobs), "kukri: compiling", len(jobs), leave=False, unit="kernel", delay=1):
                job.result()
        finally:
            pool.shutdown(cancel_futures=True)
