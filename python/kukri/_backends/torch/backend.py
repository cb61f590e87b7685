"""Registers torch.ops.kukri.NAME for every operation, so that an exported program loads."""

import torch

from kukri._backends.torch.binding import TorchBackend
from kukri._base.op import CONTAINERS

torch.serialization.add_safe_globals(list(CONTAINERS))

BACKEND = TorchBackend()
