"""A kernel that only reads, as the floor for work that is bound by memory."""

import importlib
import math
from functools import partial
from typing import Any

from timing import Call

# Imported by name, so that the type checker does not need it.
triton = importlib.import_module("triton")
tl = importlib.import_module("triton.language")

ROTATED_BYTES = 256 << 20  # Calls that go through this much find nothing in L2.


def read_both(first: "Any", second: "Any", count: "Any") -> None:
    """A Triton kernel. No normal number passes the test, but the compiler cannot know that."""
    at = tl.program_id(0).to(tl.int64) * 4096 + tl.arange(0, 4096)
    both = tl.load(first + at, at < count, 0) + tl.load(second + at, at < count, 0)
    tl.store(first + at, both, both > 1e30)


_kernel = triton.jit(read_both)


def reading(first: Any, second: Any) -> Call:
    """Reads two dense bf16 tensors of one size."""
    return partial(_kernel[(math.ceil(first.numel() / 4096),)], first, second, first.numel())
