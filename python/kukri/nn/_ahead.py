"""Compiles kernels before the calls that need them."""

import contextlib
import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Any

import torch
from torch import Tensor
from tqdm.auto import tqdm

from kukri import _core
from kukri._backends.torch.adapter import TORCH
from kukri._compilers import CompilerProcesses

_MOST_THREADS = 32  # A limit on memory, as each holds a compiler.
_MOST_IN_ONE_PROCESS = 4  # More would mostly wait for each other.


def load(sets: Iterable[Any], like: Tensor) -> None:
    """Makes the kernels of these KernelSets ready on the device of `like`, on all cores.

    The emulator takes too long for that, and compiles each when a call comes to it.
    """
    if not like.is_cuda:
        return
    kernels = _core.KernelSet()
    for each in sets:
        kernels.update(each)
    major, minor = torch.cuda.get_device_capability(like.device)
    capability, threads = 10 * major + minor, min(len(os.sched_getaffinity(0)), _MOST_THREADS)
    sources = [kernels.source_to_compile(index, capability) or "" for index in range(len(kernels))]
    is_crowded = min(threads, sum(map(bool, sources))) > _MOST_IN_ONE_PROCESS and not _core.is_compiling_forbidden()

    def make_ready(index: int) -> None:
        if is_crowded and sources[index]:
            processes.compile(sources[index], capability)
        kernels.load(TORCH, like, index)

    with contextlib.closing(CompilerProcesses()) as processes, ThreadPoolExecutor(threads) as pool:
        jobs = [pool.submit(make_ready, index) for index in range(len(kernels))]
        try:
            for job in tqdm(as_completed(jobs), "kukri: compiling", len(jobs), leave=False, unit="kernel", delay=1):
                job.result()
        finally:
            pool.shutdown(cancel_futures=True)
