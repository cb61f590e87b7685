"""Binds every operation to JAX."""

import dataclasses

import jax

from kukri._backends.jax.binding import JaxBackend
from kukri._base.op import CONTAINERS, Backend

for _kind, _arrays in CONTAINERS.items():
    _others = [field.name for field in dataclasses.fields(_kind) if field.name not in _arrays]
    jax.tree_util.register_dataclass(_kind, data_fields=_arrays, meta_fields=_others)

BACKEND: Backend = JaxBackend()
