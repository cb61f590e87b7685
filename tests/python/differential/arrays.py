"""The arrays of one call: random strides, with poison in their gaps and around them."""

import importlib.util
import math
from dataclasses import dataclass

import torch

from differential.formats import DIFFERENTIABLE, FP8, is_integer, rounded, widened

GUARD = 64  # Elements before and after each array.
POISON = 0xFF  # As every byte of a floating-point number, it makes a NaN.


@dataclass
class Placed:
    """`array` is for kukri. It is `view`, or another library's array on that memory with some axes reversed."""

    array: object
    view: torch.Tensor
    reversed_axes: list
    memory: torch.Tensor
    before: torch.Tensor
    values: torch.Tensor  # What it was given, in double precision and with no NaN.
    first: torch.Tensor | None = None  # What an output held before the call.

    def read(self):
        return widened(self.view).flip(self.reversed_axes)

    def bytes_in(self, memory):
        size = self.view.element_size()
        strides = [stride * size for stride in self.view.stride()]
        return memory.as_strided((*self.view.shape, size), (*strides, 1), self.view.storage_offset() * size)


class Arrays:
    def __init__(self, case, dtypes, learns=False):
        """With `learns` some will require gradients. Otherwise they may be NumPy's or CuPy's, for negative strides."""
        self._case = case
        self._placed = {}
        self._written = {}
        library = "cupy" if case.device.type == "cuda" else "numpy"
        shared = not learns and not {torch.bfloat16, *FP8} & set(dtypes) and importlib.util.find_spec(library)
        self._library = importlib.import_module(library) if shared and case.recipe.chance("foreign", 0.3) else None

    def __getitem__(self, name):
        return self._placed[name]

    def __contains__(self, name):
        return name in self._placed

    def offered(self, dtypes):
        """Those that the arrays' library has."""
        return [dtype for dtype in dtypes if self._library is None or dtype not in (torch.bfloat16, *FP8)]

    def dtype(self, dtype):
        return dtype if self._library is None else self._library.dtype(str(dtype).removeprefix("torch."))

    def result(self, array, name, dtype):
        """The values of what a call returned: the array of this name, or without one a new array of this dtype."""
        if name is not None:
            assert array is self[name].array, f"the call did not return {name}"
            return self[name].read()
        assert array.dtype == self.dtype(dtype), f"the result has the dtype {array.dtype}, not {dtype}"
        if self._library is not None:
            array = torch.as_tensor(array.get() if self._case.device.type == "cuda" else array)
        return widened(array)

    def _foreign(self, tensor):
        return tensor if self._library is None else self._library.asarray(tensor)

    def _strides(self, name, shape):
        """The strides, the offset of the first element, and the elements that it all takes."""
        recipe, dice = self._case.recipe, self._case.dice
        axes = list(range(len(shape)))
        order = recipe.pick(f"order of {name}", ["rows"] * 4 + ["columns"] * 3 + ["channels last", "reversed"])
        if order == "columns":
            axes[-2:] = axes[-2:][::-1]
        elif order == "channels last":
            axes = axes[:1] + axes[2:] + axes[1:2]
        elif order == "reversed":
            axes.reverse()
        aligned = recipe.chance("aligned", 0.5)
        strides, span = [0] * len(shape), 1 if aligned else dice.pick(f"step of {name}", [1] * 7 + [2])
        for axis in reversed(axes):
            strides[axis] = span
            span *= max(shape[axis], 1)
            if dice.chance(f"gap {axis} of {name}", 0.8 if aligned and axis == axes[-1] else 0.3):
                span += -span % 16 if aligned else dice.between(f"gap size {axis} of {name}", 1, 5)
        offset = GUARD + dice.between(f"offset of {name}", 0, 3) * (16 if aligned else 1)
        return strides, offset, offset + span + GUARD

    def put(self, name, values, dtype, *, unread=None, expands=False):
        """Rounds the values and places them, with NaN where `unread` is set. `expands` allows a stride of 0."""
        dice = self._case.dice
        values, shape = rounded(values, dtype), values.shape
        stored = values
        if unread is not None and not is_integer(dtype):
            stored = values.masked_fill(unread, complex(math.nan, math.nan) if dtype.is_complex else math.nan)
        elif expands and values.numel() > 1 and dice.chance(f"{name} is expanded", 0.08):
            stored = values.narrow(dice.between(f"expanded axis of {name}", 0, len(shape) - 1), 0, 1)
            values = stored.expand(shape).clone()

        lazy = self._library is None and dtype in DIFFERENTIABLE
        negated = lazy and dice.chance(f"{name} is negated", 0.06)
        conjugated = lazy and dtype.is_complex and dice.chance(f"{name} is conjugated", 0.3)
        flips = [axis for axis in range(len(shape)) if self._library and dice.chance(f"flip {axis} of {name}", 0.25)]
        stored = (-stored if negated else stored).flip(flips)
        strides, offset, count = self._strides(name, stored.shape)
        memory = torch.full((count * dtype.itemsize,), POISON, dtype=torch.uint8)
        memory.view(dtype).as_strided(stored.shape, strides, offset).copy_(stored.conj() if conjugated else stored)
        before, memory = memory, memory.to(self._case.device, copy=True)

        view = memory.view(dtype).as_strided(stored.shape, strides, offset).expand(shape)
        view = view.conj() if conjugated else view
        view = torch._neg_view(view) if negated else view
        array = self._foreign(view.detach())
        if flips:
            array = array[tuple(slice(None, None, -1 if axis in flips else 1) for axis in range(len(shape)))]
        self._placed[name] = Placed(array, view, flips, memory, before, values)
        traits = {"negated": negated, "conjugated": conjugated, f"reversed along {flips}": flips}
        self._case.notes[name] = (
            f"{type(array).__name__} {dtype} {tuple(shape)}, strides {view.stride()}, offset {offset - GUARD}, "
            f"up to {values.abs().max() if values.numel() else 0:.3g}"
        ) + "".join(f", {trait}" for trait, holds in traits.items() if holds)
        return array

    def output(self, name, shape, dtype, written=None):
        """An array of poison."""
        zeros = torch.zeros(shape, dtype=torch.complex128 if dtype.is_complex else torch.float64)
        self.put(name, zeros - 77, dtype, unread=torch.tensor(True))
        return self.overwritten(name, written)

    def overwritten(self, name, written=None):
        """Lets the call write to an array: to all of it, or where `written` is set."""
        self[name].first = self[name].read().clone()
        self._written[name] = torch.tensor(True) if written is None else written
        return self[name].array

    def dirty_allocator(self, shape, dtype):
        """Makes it likely that a new result of this shape starts as poison."""
        torch.full((math.prod(shape) * dtype.itemsize,), POISON, dtype=torch.uint8, device=self._case.device)

    def check_untouched(self):
        for name, placed in self._placed.items():
            changed = placed.memory.cpu() != placed.before
            if name in self._written:
                # Elements are compared by value, since negating a view twice may change the sign of a NaN.
                kept = torch.isclose(placed.read(), placed.first, rtol=0, atol=0, equal_nan=True)
                assert (kept | self._written[name]).all(), f"elements of {name} changed that must not"
                placed.bytes_in(changed).fill_(False)
            assert not changed.any(), f"{int(changed.sum())} bytes in or around {name} changed that must not"
