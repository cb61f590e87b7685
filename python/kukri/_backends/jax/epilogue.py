"""Derivatives under JAX for products and convolutions.

Where one is differentiated, kukri makes the plain sums and their two gradients, and JAX the rest of the formula.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax

_ACTIVATIONS: dict[str, Callable[[Any], Any]] = {
    "relu": jax.nn.relu,
    "gelu": functools.partial(jax.nn.gelu, approximate=False),
    "gelu_tanh": functools.partial(jax.nn.gelu, approximate=True),
    "silu": jax.nn.silu,
}
_UNGATED = {"swiglu": "silu", "geglu": "gelu", "geglu_tanh": "gelu_tanh"}


def activate(name: str | None, x: Any) -> Any:
    if name in _UNGATED:
        gate, value = jax.numpy.split(x, 2, -1)
        return activate(_UNGATED[name], gate) * value
    return x if name in (None, "none") else _ACTIVATIONS[name](x)


def wide_dtype(array: Any) -> Any:
    return jax.numpy.promote_types(array.dtype, "float32")
