"""Calls of matmul, with dense or packed weights."""

import math

import torch

import kukri
from differential.finish import GATED
from differential.formats import BYTES, FP8, HALVES, WIDE, rounded
from differential.formula import Formula

BLOCK = 128
SCALES_OF_ALL_K = ("tensor", "vector", "lines")
SCALES = (*SCALES_OF_ALL_K, "strips", "blocks")


def _out_dtypes(dtype):
    """The default comes first."""
    if dtype in WIDE[1:]:
        return [dtype]
    others = [*HALVES, torch.float32, torch.float32, *FP8, *BYTES]
    return [torch.int32 if dtype in BYTES else torch.bfloat16 if dtype in FP8 else dtype, *others]


class Product(Formula):
    """What matmul and grouped_matmul share: the types, b and the scales."""

    def __init__(self, case, packs=False):
        dtypes = HALVES if packs else [*HALVES * 3, torch.float32, *WIDE, *BYTES, *FP8]
        dtype = case.recipe.pick("dtype", dtypes)
        super().__init__(case, dtype, _out_dtypes(dtype))
        kin = FP8 if dtype in FP8 else BYTES if dtype in BYTES else [dtype]
        self.b_dtype = case.recipe.pick("dtype of b", kin)
        self.packs = packs
        if packs:
            self.precision = None
        self.blocks = {}  # For each scale in blocks, the rows and columns that a factor covers.

    def draw_columns(self):
        n = self.case.extent("N")
        if self.finish.activation not in GATED:
            return n
        return 128 * math.ceil(n / 128) if self.packs else n // 2 * 2

    def add_b(self, shape, unread=None):
        if not self.packs:
            self.add_operand("b", shape, self.b_dtype, unread)
            return
        recipe, dice = self.case.recipe, self.case.dice
        bits, size = recipe.pick("bits", [4, 8]), recipe.pick("group_size", [32, 64, 128, 256, None])
        dtype = recipe.pick("dtype of the integers", BYTES)
        low = -(2 ** (bits - 1)) if dtype == torch.int8 else 0
        k = shape[-2]
        group_of = torch.arange(k) // (size or max(k, 1))
        groups = (*shape[:-2], math.ceil(k / size) if size else min(k, 1), shape[-1])
        level = self.draw_level("b", 4)
        q = dice.integers("integers", shape, low, low + 2**bits - 1)
        scales = rounded((0.5 + dice.uniform("scales", groups)) * 2.0 ** (level + 2 - bits), self.dtype)
        zeros = dice.integers("zero points", groups, low, low + 2**bits - 1)
        given = [self.arrays.put("integers", q.double(), dtype), self.arrays.put("scales", scales, self.dtype)]
        if recipe.chance("zero points", 0.5):
            given.append(self.arrays.put("zero points", zeros.double(), dtype))
        else:
            zeros.fill_(low + 2 ** (bits - 1))
        self.keywords["b"] = kukri.pack_weights(*given, bits=bits, group_size=size)
        self.values["b"] = rounded((q - zeros[..., group_of, :]) * scales[..., group_of, :], self.dtype)
        self.level += level

    def add_scales(self, m, n, batch_of_a=(), batch_of_b=(), kinds=SCALES):
        if self.is_exact or self.dtype in WIDE[1:]:
            return
        strips = math.ceil(self.depth / BLOCK)
        for name, lines, batch in (("scale_a", m, batch_of_a), ("scale_b", n, batch_of_b)):
            if not self.case.recipe.chance(name, 0.7 if self.dtype in FP8 else 0.3):
                continue
            kind = self.case.recipe.pick(f"kind of {name}", kinds if self.dtype in FP8 else kinds[:3])
            shape = {"tensor": (), "vector": (lines,), "lines": (lines, 1), "strips": (lines, strips)}.get(
                kind, (math.ceil(lines / BLOCK), strips)
            )
            turn = 1 if name == "scale_a" else -1
            if kind in ("strips", "blocks"):
                self.blocks[name] = (1 if kind == "strips" else BLOCK, BLOCK)[::turn]
            self.add_scale(name, (*batch, *shape[::turn]) if len(shape) == 2 else shape)

    def scaled(self, values, operand):
        matrix, name = values[operand], f"scale_{operand}"
        if name not in values:
            return matrix
        scale = values[name]
        if name in self.blocks:
            rows, cols = self.blocks[name]
            scale = scale[..., torch.arange(matrix.shape[-2]) // rows, :][..., torch.arange(matrix.shape[-1]) // cols]
        return matrix * (scale[:, None] if operand == "a" and scale.dim() == 1 else scale)


class Matmul(Product):
    def __init__(self, case, packs=False):
        super().__init__(case, packs)
        m, n, k = case.extent("M"), self.draw_columns(), case.extent("K")
        if case.recipe.chance("deep", 0.1):  # K is split, and sums of bytes pass 32 bits.
            m, n, k = min(m, 3), n if packs else min(n, 4), k * (case.reach // 2 if self.dtype in BYTES else 12)
        if self.precision == "f16_sums":
            k = min(k, 1000)
        self.depth = k
        vector = case.recipe.pick("vector", [None] * 10 + ["a", "b", "both"])
        if packs or self.finish.activation in GATED:
            vector = vector and "a"
        batch = case.batch()
        of_a = (k,) if vector in ("a", "both") else (*case.broadcasting("a", batch), m, k)
        of_b = (k,) if vector in ("b", "both") else (*case.broadcasting("b", batch)[-1 if packs else 0 :], k, n)
        self.add_operand("a", of_a, self.dtype)
        self.add_b(of_b)
        self.shape = tuple(self.multiply(self.values).shape)
        if vector:
            self.add_scales(m, n, kinds=["tensor"])
            self.add_terms([(), self.shape, self.shape[-1:]], has_coordinates=False)
        else:
            batch = self.shape[:-2]
            self.add_scales(m, n, case.broadcasting("scale_a", batch), case.broadcasting("scale_b", batch))
            some = case.broadcasting("terms", batch)
            self.add_terms([(), (n,), (m, 1), (m, n), (*some, 1, n), (*some, m, n)], has_coordinates=True)
        self.add_settings()

    def call(self, **keywords):
        return kukri.matmul(**keywords)

    def multiply(self, values):
        return self.scaled(values, "a") @ self.scaled(values, "b")
