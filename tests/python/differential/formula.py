"""The terms of the formula, which products, grouped products and convolutions share, and the draw of their values."""

import math

import torch

from differential.arrays import Arrays
from differential.finish import GATED, PLAIN, Finish
from differential.formats import BYTES, DIFFERENTIABLE, FP8, HALVES, is_integer, limits, sum_dtype, widest_level

PRECISIONS = {
    torch.float32: [None, None, "tf32", "f32x3"],
    torch.float16: [None] * 7 + ["f16_sums"],
    torch.float8_e4m3fn: [None, None, "fast_sums"],
    torch.float8_e5m2: [None, None, "fast_sums"],
}
# Each expression, and the same in PyTorch for x, the operands and the coordinates. None has a negative coefficient,
# so on magnitudes it gives a bound.
EPILOGUES = {
    "x * gain + old": lambda x, gain, old, **_: x * gain + old,
    "x + gain * (row + 2 * col)": lambda x, gain, row, col, **_: x + gain * (row + 2 * col),
}


class Formula:
    """One call. `keywords` are kukri's, and `values` has each array and scalar in double precision.

    A subclass draws its operands, sets `shape`, `depth` and `level`, and draws the terms that it takes. The level of an
    array is the base-2 logarithm of its typical magnitude.
    """

    def __init__(self, case, dtype, out_dtypes, activations=(*PLAIN, *GATED)):
        recipe = case.recipe
        self.case, self.dtype = case, dtype
        self.default_dtype = out_dtypes[0]
        self.out_dtype = recipe.pick("out_dtype", out_dtypes + out_dtypes[:1] * len(out_dtypes))
        self.is_exact = self.out_dtype == torch.int32
        self.learns = dtype in DIFFERENTIABLE and self.out_dtype in DIFFERENTIABLE and recipe.chance("learns", 0.5)
        self.arrays = Arrays(case, [dtype, self.out_dtype], self.learns)
        self.precision = recipe.pick("precision", PRECISIONS.get(dtype, [None]))
        # Sums in f16 have no range to spare.
        self.is_wild = self.precision != "f16_sums" and case.dice.chance("wild", 0.5)
        activations = [None] if dtype.is_complex else [None, "relu"] if self.is_exact else list(activations)
        self.finish = Finish(recipe.pick("activation", activations + [None] * (len(activations) // 2)), None)
        self.keywords, self.values = {}, {"alpha": torch.tensor(1.0), "scale_d": torch.tensor(1.0)}
        self.in_place = False  # Whether c is `out`.
        self.shape, self.depth, self.level = (), 0, 0  # Those of x, and the products in each of its elements.

    def call(self, **keywords):
        raise NotImplementedError

    def multiply(self, values):
        """The scaled product."""
        raise NotImplementedError

    def spread(self, name, term):
        """A term in a shape that broadcasts to x."""
        return term

    def used(self):
        """Where x counts."""
        return torch.tensor(True)

    def deliver(self, d):
        """Moves the elements that count to their places in the result, among zeros."""
        return d

    @property
    def d_shape(self):
        return (*self.shape[:-1], self.shape[-1] // 2) if self.finish.activation in GATED else self.shape

    def sum(self, values):
        """x, which is linear in each of the values."""
        x = values["alpha"] * self.multiply(values)
        if "c" in values:
            x = x + values["beta"] * self.spread("c", values["c"])
        return x + self.spread("bias", values["bias"]) if "bias" in values else x

    def draw_level(self, name, widest):
        return self.case.dice.between(f"level of {name}", -widest, widest) if self.is_wild else 0

    def add(self, name, values, dtype, **placement):
        self.keywords[name] = self.arrays.put(name, values, dtype, **placement)
        self.values[name] = self.arrays[name].values

    def add_normal(self, name, shape, dtype, level, **placement):
        level = max(-widest_level(dtype), min(level, widest_level(dtype)))
        self.add(name, self.case.dice.normal(name, shape, dtype.is_complex) * 2.0**level, dtype, **placement)

    def add_operand(self, name, shape, dtype, unread=None):
        if dtype in BYTES:  # Values at one end of the range make the largest sums.
            low = limits(dtype).max - 3 if self.case.dice.chance("extreme", 0.2) else limits(dtype).min
            self.add(name, self.case.dice.integers(name, shape, low, limits(dtype).max).double(), dtype, expands=True)
            self.level += 7
        else:
            level = self.draw_level(name, min(widest_level(dtype), 16))
            self.add_normal(name, shape, dtype, level, unread=unread, expands=True)
            self.level += level

    def add_scale(self, name, shape):
        level = self.draw_level(name, 16)
        self.add(name, (0.5 + self.case.dice.uniform(name, shape)) * 2.0**level, torch.float32, expands=True)
        self.level += level

    def term_dtype(self, name, others=(*HALVES, torch.float32, torch.float64)):
        if self.is_exact:
            return self.case.recipe.pick(f"dtype of {name}", [torch.int32, torch.int32, torch.int8])
        usual = self.out_dtype if self.out_dtype in DIFFERENTIABLE else torch.float32
        return self.case.recipe.pick(f"dtype of {name}", [usual] * 4 + self.arrays.offered(others))

    def add_scalar(self, name, level, on_device=True):
        """A number, or an array of one element."""
        dice = self.case.dice
        value = dice.pick(f"sign of {name}", [1, 1, -1]) * (0.75 + dice.uniform(name, ()) / 2) * 2.0**level
        if self.dtype.is_complex:
            value = value * torch.exp(6j * dice.uniform(f"phase of {name}", ()))
        if self.is_exact:
            value = value.round().clamp(-(2**30), 2**30)
        if name != "scale_d" and dice.chance(f"{name} is zero", 0.05):
            value = torch.zeros_like(value)
        if on_device and self.case.recipe.chance(f"{name} is an array", 0.35):
            self.add(name, value, torch.int32 if self.is_exact else sum_dtype(self.dtype))
        else:
            self.values[name], self.keywords[name] = value, value.item()

    def add_alpha(self):
        """It brings x to a level where activations bend, or to any that the result's dtype or scale_d can take."""
        scales_d = self.case.recipe.chance("scale_d", 0.35)
        widest = 20 if scales_d else widest_level(self.out_dtype) // 3
        goal = 0 if self.case.dice.chance("x is near 1", 0.4) else self.draw_level("x", widest)
        if self.is_exact:
            goal = self.level + abs(goal) + 1
        if self.case.recipe.chance("alpha", 0.7):
            self.add_scalar("alpha", goal - self.level)
            self.level = goal
        if scales_d:
            level = -self.level * (2 if self.finish.activation in GATED else 1) + 5 * is_integer(self.out_dtype)
            self.add_scalar("scale_d", 1 if self.is_exact else max(-40, min(level, 40)))

    def add_c(self, shape, dtype, on_device=True):
        """Nothing may be read of it while beta is 0."""
        level = 6 if self.is_exact else self.draw_level("c", 8)
        self.add_scalar("beta", max(self.level - level - 2, 1) if self.is_exact else self.level - level, on_device)
        is_unread = self.values["beta"] == 0 and not (self.learns and "beta" in self.arrays)
        self.in_place = shape == self.d_shape == self.shape and dtype == self.out_dtype and not self.learns
        self.in_place &= self.case.recipe.chance("out is c", 0.4)
        self.add_normal(
            "c", shape, dtype, level, unread=torch.tensor(True) if is_unread else None, expands=not self.in_place
        )

    def add_terms(self, shapes, has_coordinates):
        """All of matmul's but the scales. `shapes` are those that a term may have: as many for every size."""
        recipe = self.case.recipe
        self.level += round(math.log2(max(self.depth, 1)) / 2)
        self.add_alpha()
        if recipe.chance("c", 0.4):
            self.add_c(recipe.pick("shape of c", shapes + [self.shape] * 6), self.term_dtype("c"))
        if recipe.chance("bias", 0.5):
            shape = recipe.pick("shape of bias", shapes + [self.shape[-1:]] * 4)
            self.add_normal("bias", shape, self.term_dtype("bias"), self.level, expands=True)
        if not self.dtype.is_complex and recipe.chance("clamp", 0.25):
            size = 2.0 ** min(self.level, 29)
            self.finish.clamp = recipe.pick("limits", [(-size, 2 * size), (None, size), (size / 2, None)])
            self.keywords["clamp"] = self.finish.clamp
        if recipe.chance("pre_activation", 0.2):
            dtype = recipe.pick(
                "dtype of x", [self.default_dtype, torch.int32 if self.is_exact else sum_dtype(self.dtype)]
            )
            self.keywords["pre_activation"] = self.arrays.output("pre_activation", self.shape, dtype, self.used())
        if not self.dtype.is_complex and recipe.chance("amax", 0.2):
            self.arrays.put("amax", torch.tensor([self.case.dice.pick("first amax", [0.0, 0.0, 3.0])]), torch.float32)
            self.keywords["amax"] = self.arrays.overwritten("amax")
        if not self.learns and not self.is_exact and recipe.chance("epilogue", 0.25):
            self._add_epilogue(has_coordinates and not self.dtype.is_complex)

    def _add_epilogue(self, has_coordinates):
        recipe, shape = self.case.recipe, self.d_shape
        self.keywords["epilogue"] = recipe.pick("expression", list(EPILOGUES)[: 2 if has_coordinates else 1])
        self.add_normal("gain", shape[-1:], self.term_dtype("gain"), 0)
        self.add_normal("old", shape, self.term_dtype("old"), self.level, expands=True)
        self.keywords["operands"] = {name: self.keywords.pop(name) for name in ("gain", "old")}

    def add_settings(self):
        """The keywords that every operation has, and its result."""
        recipe = self.case.recipe
        self.keywords.update(activation=self.finish.activation, precision=self.precision)
        if recipe.chance("batch_invariant", 0.1):
            self.keywords["batch_invariant"] = True
        if recipe.chance("max_sms", 0.1):
            self.keywords["max_sms"] = self.case.dice.pick("max_sms", [1, 2, 3, 20])
        written = self.deliver(torch.ones(self.d_shape, dtype=torch.float64)) > 0
        if self.in_place:
            self.keywords["out"] = self.arrays.overwritten("c", written)
        elif not self.learns and recipe.chance("out", 0.5):
            self.keywords["out"] = self.arrays.output("out", written.shape, self.out_dtype, written)
        elif self.out_dtype != self.default_dtype or self.dtype in FP8 + BYTES:
            self.keywords["out_dtype"] = self.arrays.dtype(self.out_dtype)
