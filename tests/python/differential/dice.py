"""Named random choices. A choice depends on its seed and its name alone, and not on the choices before it."""

import random

import torch

CASES_PER_RECIPE = 16


class Dice:
    def __init__(self, seed):
        self._seed = seed

    def _random(self, name):
        return random.Random(f"{self._seed}/{name}")

    def pick(self, name, choices):
        return self._random(name).choice(list(choices))

    def chance(self, name, probability):
        return self._random(name).random() < probability

    def between(self, name, low, high):
        """Both included."""
        return self._random(name).randint(low, high)

    def generator(self, name):
        return torch.Generator().manual_seed(self._random(name).getrandbits(63))

    def uniform(self, name, shape):
        return torch.rand(shape, dtype=torch.float64, generator=self.generator(name))

    def normal(self, name, shape, is_complex=False):
        dtype = torch.complex128 if is_complex else torch.float64
        return torch.randn(shape, dtype=dtype, generator=self.generator(name))

    def integers(self, name, shape, low, high):
        return torch.randint(low, high + 1, shape, generator=self.generator(name))


class Case:
    """`recipe` draws what chooses kernels, and serves a run of seeds. `dice` draws sizes, strides and values."""

    def __init__(self, seed, device, reach):
        self.recipe = Dice(f"recipe {seed // CASES_PER_RECIPE}")
        self.dice = Dice(seed)
        self.device = torch.device(device)
        self.reach = reach
        self.notes = {}  # What a failure prints.

    def extent(self, name, most=None):
        """A size up to `most`, or else up to the reach. It is often ragged, and sometimes 0 or 1."""
        most = min(self.reach, most or self.reach)
        limit = self.recipe.pick(f"limit of {name}", [size for size in (9, 40, 150, 330) if size < most] + [most])
        size = self.dice.between(name, limit // 2, limit)
        return self.dice.pick(f"kind of {name}", [0, 1, 1] + [size] * 16 + [size // 16 * 16 or size] * 11)

    def batch(self):
        """The batch dimensions of a result."""
        rank = self.recipe.pick("batch rank", [0, 0, 1, 1, 2])
        return tuple(self.dice.pick(f"batch {axis}", [0] + [1, 2, 2, 3] * 6) for axis in range(rank))

    def broadcasting(self, name, batch):
        """Batch dimensions that broadcast to these."""
        kept = batch[self.dice.pick(f"rank of {name}", [0, 0, 0, 1, 2]) :]
        return tuple(1 if self.dice.chance(f"axis {axis} of {name}", 0.2) else size for axis, size in enumerate(kept))
