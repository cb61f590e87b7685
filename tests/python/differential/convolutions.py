"""Calls of conv1d, conv2d and conv3d. The input is `a` and the weight `b`."""

import math

import torch
from torch.nn import functional

import kukri
from differential.finish import PLAIN
from differential.formats import HALVES
from differential.formula import Formula

DTYPES = [*HALVES, torch.float32]


class Convolution(Formula):
    def __init__(self, case):
        recipe, dice = case.recipe, case.dice
        dtype = recipe.pick("dtype", DTYPES)
        super().__init__(case, dtype, [dtype, *DTYPES], PLAIN)
        if self.precision == "f16_sums":
            self.precision = None
        self.dimensions = recipe.pick("dimensions", [1, 2, 2, 3])
        self.name = f"conv{self.dimensions}d"
        groups = recipe.pick("groups", [1, 1, 1, 2, 5])
        channels, filters = (max(case.extent(name, 80 // groups), 1) for name in ("channels", "filters"))
        if groups > 1 and recipe.chance("depthwise", 0.4):
            channels = 1
        images = () if recipe.chance("unbatched", 0.1) else (dice.pick("images", [0] + [1, 2, 3] * 7),)
        sizes, taps, stride, self.padding, dilation = zip(*map(self._draw_axis, range(self.dimensions)), strict=True)
        self.geometry = {"stride": stride, "dilation": dilation, "groups": groups}
        self.keywords.update(self.geometry, padding=self.padding)
        if recipe.chance("same", 0.15):
            spans = [(count - 1) * step for count, step in zip(taps, dilation, strict=True)]
            self.padding, self.geometry["stride"] = [(span // 2, span - span // 2) for span in spans], 1
            self.keywords.update(stride=1, padding="same")

        self.add_operand("a", (*images, groups * channels, *sizes), dtype)
        self.add_operand("b", (groups * filters, channels, *taps), dtype)
        self.depth = channels * math.prod(taps)
        self.level += round(math.log2(self.depth) / 2)
        self.shape = tuple(self.multiply(self.values).shape)
        if recipe.chance("c", 0.3):
            self.add_c(self.shape, self.term_dtype("c", DTYPES), on_device=False)
        if recipe.chance("bias", 0.6):
            self.add_normal("bias", (groups * filters,), self.term_dtype("bias", DTYPES), self.level, expands=True)
        self.add_settings()

    def _draw_axis(self, axis):
        """Its size, taps, stride, padding and dilation. At least one window fits."""
        dice = self.case.dice
        taps = dice.pick(f"taps {axis}", [1, 2, 3, 3, 5][: 7 - self.dimensions])
        dilation = dice.pick(f"dilation {axis}", [1, 1, 1, 2, 3])
        before = dice.pick(f"padding {axis}", [0, 0, 1, 1, 2, 4])
        after = dice.pick(f"padding after {axis}", [before, before, 0, 3])
        least = max((taps - 1) * dilation + 1 - before - after, 1)
        size = least + dice.between(f"size {axis}", 0, round((2 * self.case.reach) ** (1 / self.dimensions) / 2))
        return size, taps, dice.pick(f"stride {axis}", [1, 1, 1, 2, 2, 3]), (before, after), dilation

    def call(self, a, b, **keywords):
        return getattr(kukri, self.name)(a, b, **keywords)

    def multiply(self, values):
        padded = functional.pad(values["a"], [side for sides in reversed(self.padding) for side in sides])
        return getattr(functional, self.name)(padded, values["b"], **self.geometry)

    def spread(self, name, term):
        return term.reshape(-1, *[1] * self.dimensions) if name == "bias" else term
