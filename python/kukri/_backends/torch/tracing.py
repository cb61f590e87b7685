"""Questions that torch.compile asks once, as it traces, and does not look inside."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch

Function = TypeVar("Function", bound=Callable[..., Any])


def read_once(function: Function) -> Function:
    """As torch.compiler.assume_constant_result, which would import the compiler."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function


@read_once
def is_exporting() -> bool:
    """Traced, some versions of PyTorch's own function say so under torch.compile too."""
    return bool(torch.compiler.is_exporting())
