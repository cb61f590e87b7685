"""Makes a layer decide in checkpointing's second run as it did in the first.

The second run's saved tensors are matched to the first's by their order alone, and kukri saves others than PyTorch
does. A hook or a mode that is there for only one of the runs would otherwise give an error, or wrong gradients.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch.compiler import is_dynamo_compiling
from torch.utils._python_dispatch import _disable_current_modes

from kukri.nn._route import ByPytorch, is_watched

Function = TypeVar("Function", bound=Callable[..., Any])

_innermost_hooks = torch._C._autograd._top_saved_tensors_default_hooks


class _Run:
    """One run of a checkpointed function. Each module has a list of what it found."""

    def __init__(self, pack: Any) -> None:
        hook = inspect.unwrap(pack)
        cells = dict(zip(hook.__code__.co_freevars, hook.__closure__, strict=True))
        self._is_first = "frame" in cells
        frame = cells["frame"].cell_contents if self._is_first else cells["target_frame_ref"].cell_contents()
        self._found: dict[int, Any] = vars(frame).setdefault("_kukri_found", {})
        if not self._is_first:
            self._found = {key: iter(each) for key, each in self._found.items()}

    def settle(self, module: Any, found: bool) -> bool:
        if not self._is_first:
            return next(self._found.get(id(module), iter(())), found)
        self._found.setdefault(id(module), []).append(found)
        return found


def _current_run() -> _Run | None:
    hooks = None if is_dynamo_compiling() else _innermost_hooks(False)
    if (
        hooks is None
        or getattr(hooks[0], "__module__", None) != "torch.utils.checkpoint"
        or not torch.is_grad_enabled()
    ):
        return None
    own = vars(hooks[0])
    if "_kukri_run" not in own:
        own["_kukri_run"] = _Run(hooks[0])
    return own["_kukri_run"]  # type: ignore[no-any-return]


def as_at_first(module: Any, found: bool) -> bool:
    """In a second run, what the module found at this point of the first."""
    run = _current_run()
    return found if run is None else run.settle(module, found)


def watched_as_at_first(function: Function) -> Function:
    """For a function of a module that chooses between kukri and PyTorch."""

    @functools.wraps(function)
    def wrapper(module: Any, *arguments: Any, **keywords: Any) -> Any:
        run = _current_run()
        if run is None or (watched := is_watched()) == run.settle(module, watched):
            return function(module, *arguments, **keywords)
        with _disable_current_modes() if watched else ByPytorch():
            return function(module, *arguments, **keywords)

    return wrapper  # type: ignore[return-value]
