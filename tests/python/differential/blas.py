"""Calls of the BLAS routines."""

import torch

import kukri
from differential.arrays import Arrays
from differential.bounds import compare, sum_error
from differential.formats import HALVES, WIDE, roundoff, sum_dtype, widest_level

UPDATES = ["syrk", "herk", "syr2k", "her2k"]
HERMITIAN = ["herk", "her2k", "hemm"]


def triangle(n, upper, strict=False):
    """A mask."""
    ones = torch.ones(n, n, dtype=torch.bool)
    return ones.triu(int(strict)) if upper else ones.tril(-int(strict))


def triangular(a, upper, unit):
    n = a.shape[-1]
    return a.where(triangle(n, upper, unit), 0) + unit * torch.eye(n)


def _with_real_diagonal(a):
    return a.where(~torch.eye(a.shape[-1], dtype=torch.bool), a.real)


class Blas:
    def __init__(self, case):
        recipe, dice = case.recipe, case.dice
        self.case = case
        self.routine = case.notes["routine"] = recipe.pick("routine", ["gemv", *UPDATES, "symm", "hemm", "trmm"])
        self.dtype = recipe.pick("dtype", WIDE + HALVES * 2 * (self.routine == "syrk"))
        self.out_dtype = recipe.pick("out_dtype", [self.dtype, sum_dtype(self.dtype)])
        self.arrays = Arrays(case, [self.dtype])
        self.values, self.keywords = {}, {}
        if self.dtype == torch.float32:
            self.keywords["precision"] = recipe.pick("precision", ["f32", "tf32", "f32x3"])
        self.upper, self.left = recipe.chance("upper", 0.5), recipe.chance("left", 0.5)
        self.unit = self.routine == "trmm" and dice.chance("unit", 0.3)
        self.level = 0  # The base-2 logarithm of the product's size.
        self._add_operands()

    def _draw_level(self, name, dtype):
        widest = min(widest_level(dtype), 20)
        return self.case.dice.between(f"level of {name}", -widest, widest) * self.case.dice.chance("wild", 0.5)

    def _add(self, name, shape, dtype, level, **placement):
        normal = self.case.dice.normal(name, shape, dtype.is_complex)
        self.keywords["x" if (self.routine, name) == ("gemv", "b") else name] = self.arrays.put(
            name, normal * 2.0**level, dtype, **placement
        )
        self.values[name] = self.arrays[name].values

    def _add_operands(self):
        case = self.case
        batch, n, k = case.batch(), case.extent("N"), case.extent("K")
        unread, self.depth = None, k
        if self.routine == "gemv":
            shapes = [(n, k), (k,)]
        elif self.routine in UPDATES:
            shapes = [(n, k)] * (2 if "2" in self.routine else 1)
            self.keywords["upper"] = self.upper
        else:
            shapes = [(n, n), (n, k) if self.left else (k, n)]
            unread, self.depth = ~triangle(n, self.upper, self.unit), n
            self.keywords.update(upper=self.upper, left=self.left, **({"unitriangular": True} if self.unit else {}))
        for name, shape in zip("ab", shapes, strict=False):
            level = self._draw_level(name, self.dtype)
            self.level += level * (3 - len(shapes))
            shape = (*case.broadcasting(name, batch), *shape)
            self._add(name, shape, self.dtype, level, unread=unread if name == "a" else None, expands=True)

    def _add_scalar(self, name, level, is_real):
        dtype = sum_dtype(self.dtype).to_real() if is_real else sum_dtype(self.dtype)
        value = self.case.dice.normal(name, (), dtype.is_complex) * 2.0**level
        value = value * self.case.dice.chance(f"{name} is not zero", 0.9)
        if self.case.recipe.chance(f"{name} is an array", 0.3):
            self.keywords[name] = self.arrays.put(name, value, dtype)
            self.values[name] = self.arrays[name].values
        else:
            self.keywords[name], self.values[name] = value.item(), value

    def _product(self, values):
        """With alpha."""
        a, b, alpha = values["a"], values.get("b", values["a"]), values["alpha"]
        turned = torch.adjoint if self.routine in HERMITIAN else lambda matrix: matrix.mT
        if self.routine == "gemv":
            return alpha * (a @ b[..., None])[..., 0]
        if self.routine in UPDATES:
            product = alpha * (a @ turned(b))
            return product + turned(product) if "b" in values else product
        square = triangular(a, self.upper, self.unit)
        if self.routine != "trmm":
            square = square + turned(a.where(triangle(self.depth, self.upper, strict=True), 0))
        if self.routine == "hemm":
            square = _with_real_diagonal(square)
        return alpha * (square @ b if self.left else b @ square)

    def _result(self, values):
        product = self._product(values)
        d = product + values["beta"] * values["c"] if "c" in values else product
        if self.routine not in UPDATES:
            return d
        d = _with_real_diagonal(d) if self.routine in HERMITIAN else d
        return d.where(triangle(d.shape[-1], self.upper), values.get("c", 0))

    def _add_result(self, shape):
        """Returns the name of the array that gets it, if one does."""
        case, arrays = self.case, self.arrays
        if self.routine != "trmm" and case.recipe.chance("c", 0.6):
            level = self._draw_level("c", self.out_dtype)
            self._add_scalar("beta", -level, self.routine in ("herk", "her2k"))
            inside = triangle(shape[-1], self.upper) if self.routine in UPDATES else torch.tensor(True)
            self._add("c", shape, self.out_dtype, level, unread=inside if self.values["beta"] == 0 else None)
            if case.dice.chance("out is c", 0.4):
                self.keywords["out"] = arrays.overwritten("c", inside)
                return "c"
        if case.dice.chance("out", 0.4):
            self.keywords["out"] = arrays.output("out", shape, self.out_dtype)
            return "out"
        if self.out_dtype != self.dtype:
            self.keywords["out_dtype"] = arrays.dtype(self.out_dtype)
        return None

    def check(self):
        self._add_scalar("alpha", -self.level, self.routine == "herk")
        target = self._add_result(self._product(self.values).shape)
        self.case.notes["keywords"] = {
            name: value for name, value in self.keywords.items() if not hasattr(value, "shape")
        }
        expected = self._result(self.values)
        # Each halving of a triangular or symmetric matrix rounds once more, as do alpha and beta.
        relative = sum_error(self.dtype, self.keywords.get("precision"), 2 * self.depth + 4)
        error = (relative + 4 * roundoff(sum_dtype(self.dtype))) * self._result(
            {name: value.abs() for name, value in self.values.items()}
        )
        self.arrays.dirty_allocator(expected.shape, self.out_dtype)
        result = getattr(kukri, self.routine)(**self.keywords)
        compare("the result", self.arrays.result(result, target, self.out_dtype), expected, error, self.out_dtype)
        self.arrays.check_untouched()
