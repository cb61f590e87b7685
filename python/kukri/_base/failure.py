"""The error for a matrix that cannot be factored."""

import functools
import sys
from collections.abc import Sequence
from typing import Any, NoReturn


class LinAlgError(RuntimeError):
    """A matrix is singular, or not positive definite.

    What kukri raises is also a torch.linalg.LinAlgError and a numpy.linalg.LinAlgError, where those are imported.
    """

    __module__ = "kukri"

    pivot: int  # From 1, as in info.
    batch_index: tuple[int, ...]  # Of the first matrix that failed.

    def __reduce__(self) -> tuple[Any, ...]:
        return _error, self.args, vars(self)


@functools.cache
def _joined(others: tuple[type, ...]) -> type[LinAlgError]:
    return type("LinAlgError", (LinAlgError, *others), {"__module__": "kukri"})


def _error(*arguments: Any) -> LinAlgError:
    libraries = [sys.modules[name] for name in ("torch", "numpy") if sys.modules.get(name) is not None]
    return _joined(tuple(library.linalg.LinAlgError for library in libraries))(*arguments)


def raise_failure(routine: str, pivot: int, place: int, batch: Sequence[int]) -> NoReturn:
    """For the info of the matrix at this place, counted through all batch dimensions."""
    index: tuple[int, ...] = ()
    for extent in reversed(batch):
        place, within = divmod(place, extent)
        index = (within, *index)
    matrix = f"batch element {list(index)} of a" if index else "a"
    if routine == "cholesky":
        error = _error(f"{matrix} is not positive definite: pivot {pivot} (counting from 1) is not positive")
    else:
        error = _error(f"{matrix} is singular: pivot {pivot} (counting from 1) is zero")
    error.pivot, error.batch_index = pivot, index
    raise error
