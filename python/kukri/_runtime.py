"""Settings and paths of the whole library."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from kukri import _core

__all__ = ["emulate", "forbid_compiling", "include_dir", "load_tuning"]


@contextlib.contextmanager
def emulate() -> Iterator[None]:
    """Takes NumPy arrays and CPU tensors to the CPU emulator, in all threads, until the block ends.

    The emulator runs the GPU's own kernels, slowly, and needs a C++20 compiler. Arrays on a GPU still run there.
    """
    if not _core.has_emulator:
        raise RuntimeError("this build of kukri has no emulator: install Boost.Context and build it again")
    _core.enter_emulation()
    try:
        yield
    finally:
        _core.leave_emulation()


def include_dir() -> str:
    """The folder to give a compiler with -I, for `#include <kukri/gemm.hpp>`."""
    return str(Path(__file__).parent / "include")


def forbid_compiling(forbidden: bool = True) -> None:
    """While set, a call that would have to compile a kernel fails. Kernels still load from the cache on disk."""
    _core.forbid_compiling(forbidden)


def load_tuning(path: str | os.PathLike[str] | None) -> None:
    """Makes later calls use the kernels that a file from `kukri tune` lists. None means no file."""
    _core.load_tuning(None if path is None else os.fspath(path))
