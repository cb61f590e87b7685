"""Calls of grouped_matmul, in its three forms."""

import itertools

import torch

import kukri
from differential.products import SCALES, SCALES_OF_ALL_K, Product


class Grouped(Product):
    def __init__(self, case, packs=False):
        super().__init__(case, packs)
        self.groups = case.dice.between("groups", 1, 5)
        self.m, self.n, self.depth = case.extent("M"), self.draw_columns(), case.extent("K")

    def add_indices(self, name, indices):
        dtype = self.case.recipe.pick(f"dtype of {name}", [torch.int32, torch.int64])
        if dtype == torch.int32:
            indices = indices.clamp(-(2**31), 2**31 - 1)
        self.keywords[name] = self.arrays.put(name, indices.double(), dtype)
        self.case.notes[f"first {name}"] = indices[:8].tolist()

    def add_offsets(self, extent):
        """Returns each group's range. Some are empty, and the last may stop short."""
        dice = self.case.dice
        ends = dice.integers("ends", (self.groups,), -extent // 4, extent * 5 // 4).clamp(0, extent).sort().values
        if dice.chance("groups cover all", 0.5):
            ends[-1] = extent
        self.add_indices("offsets", ends)
        return list(itertools.pairwise([0, *ends.tolist()]))

    def add_batched_terms(self, kinds=SCALES):
        """For the forms whose result is a batch."""
        groups, m, n = self.shape = (self.groups, self.m, self.n)
        self.add_scales(m, n, (groups,), (groups,), kinds)
        self.add_terms([(n,), (groups, 1, n), (1, m, n), (groups, m, 1)], has_coordinates=True)
        self.add_settings()

    def call(self, **keywords):
        return kukri.grouped_matmul(**keywords)


class ByRows(Grouped):
    def __init__(self, case, packs):
        super().__init__(case, packs)
        groups, m, n, k = self.groups, self.m, self.n, self.depth
        self.shape = (m, n)
        self.ranges = self.add_offsets(m)
        self.group_of = torch.full((m,), -1)
        for group, (begin, end) in enumerate(self.ranges):
            self.group_of[begin:end] = group
        rows_of_a = self.out_rows = m
        self.gather = self.scatter = torch.arange(m)
        if case.recipe.chance("gather", 0.4):
            rows_of_a = case.extent("rows of a")
            self.gather = self._spoilt(
                "gather", case.dice.integers("gather", (m,), 0, max(rows_of_a - 1, 0)), rows_of_a
            )
        scatters = case.recipe.chance("scatter", 0.4)
        if scatters:
            self.keywords["out_rows"] = self.out_rows = m + case.dice.between("spare rows", 0, 3)
            places = torch.randperm(self.out_rows, generator=case.dice.generator("scatter"))
            self.scatter = self._spoilt("scatter", places[:m], self.out_rows)
        unread = ~torch.isin(torch.arange(rows_of_a), self.gather[self.group_of >= 0])
        self.add_operand("a", (rows_of_a, k), self.dtype, unread[:, None] if unread.any() else None)
        self.add_b((groups, k, n))
        self.add_scales(rows_of_a, n, (), (groups,))
        self.add_terms([(n,), (groups, 1, n), (1, m, n), (1, m, 1)], has_coordinates=True)
        self.in_place &= not scatters
        self.add_settings()

    def _spoilt(self, name, indices, extent):
        """Gives the call these indices with a few out of range, and returns them with `extent` for those."""
        dice = self.case.dice
        wild = torch.tensor([-1, extent, 2**32 + 1, -(2**32)])[dice.integers(f"wild {name}", indices.shape, 0, 3)]
        is_wild = dice.uniform(f"where {name} is wild", indices.shape) < dice.pick(f"{name} is wild", [0, 0.1])
        self.add_indices(name, wild.where(is_wild, indices))
        return indices.masked_fill(is_wild, extent)

    def multiply(self, values):
        a, b = self.scaled(values, "a"), self.scaled(values, "b")
        a = torch.cat([a, a.new_zeros(1, self.depth)])[self.gather]
        products = [a[begin:end] @ b[group] for group, (begin, end) in enumerate(self.ranges)]
        return torch.cat([*products, a.new_zeros(self.m - self.ranges[-1][1], self.n)])

    def spread(self, name, term):
        if term.dim() < 3:
            return term
        return term.expand(self.groups, self.m, self.n)[self.group_of, torch.arange(self.m)]

    def used(self):
        return (self.group_of >= 0)[:, None]

    def deliver(self, d):
        return d.new_zeros(self.out_rows + 1, d.shape[1]).index_add(0, self.scatter, d.where(self.used(), 0))[:-1]


class BySlots(Grouped):
    def __init__(self, case, packs):
        super().__init__(case, packs)
        self.counts = case.dice.integers("counts", (self.groups,), -self.m // 4, self.m * 5 // 4).clamp(0, self.m)
        self.add_indices("counts", self.counts)
        self.add_operand("a", (self.groups, self.m, self.depth), self.dtype, ~self.used())
        self.add_b((self.groups, self.depth, self.n))
        self.add_batched_terms()

    def multiply(self, values):
        return self.scaled(values, "a") @ self.scaled(values, "b")

    def used(self):
        return (torch.arange(self.m) < self.counts[:, None])[..., None]

    def deliver(self, d):
        return d.where(self.used(), 0)


class ByDepth(Grouped):
    def __init__(self, case):
        super().__init__(case)
        self.ranges = self.add_offsets(self.depth)
        unread = torch.arange(self.depth) >= self.ranges[-1][1]
        self.add_operand("a", (self.m, self.depth), self.dtype, unread if unread.any() else None)
        self.add_b((self.depth, self.n), unread[:, None] if unread.any() else None)
        self.add_batched_terms(SCALES_OF_ALL_K)

    def multiply(self, values):
        a, b = (self.scaled(values, name) for name in "ab")
        a, b = a.expand(self.groups, -1, -1), b.expand(self.groups, -1, -1)
        return torch.stack(
            [a[group, :, begin:end] @ b[group, begin:end] for group, (begin, end) in enumerate(self.ranges)]
        )


def draw_grouped(case, packs=False):
    form = case.recipe.pick("form", [ByRows, ByRows, BySlots] + [ByDepth] * (not packs))
    case.notes["form"] = form.__name__
    return form(case) if form is ByDepth else form(case, packs)
