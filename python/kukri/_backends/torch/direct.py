"""Lets a compiled graph call an operator's kernel without PyTorch's dispatcher.

The graph calls the operator from Python, and the way through the dispatcher and back doubles what that costs the host.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch.utils._device import DeviceContext

_count_function_modes = torch._C._len_torch_function_stack


def has_function_mode() -> bool:
    """Other than that of a default device, which changes no product."""
    return any(type(mode) is not DeviceContext for mode in torch.overrides._get_current_function_mode_stack())


def skip_dispatcher(operator: Any, attempt: Callable[..., Any]) -> None:
    """`attempt` gives None for what is traced or watched. Call it before using `operator`, whose hash it changes."""
    dispatched, names = operator._op, tuple(each.name for each in operator._schema.arguments)

    def call(*arguments: Any, **keywords: Any) -> Any:
        is_in_order = not keywords or tuple(keywords) == names[len(arguments) :]  # Inductor names those with defaults.
        is_direct = is_in_order and not (_count_function_modes() and has_function_mode())
        made = attempt(*arguments, *keywords.values()) if is_direct else None
        return dispatched(*arguments, **keywords) if made is None else made

    operator._op = call
