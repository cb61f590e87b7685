"""Makes a module a quantised layer. It stays the same object, so hooks, adapters and references to it hold."""

from typing import Any

import torch

from kukri.nn._quantized.layer import QuantizedLinear, marker

_OF_ANY_MODULE = frozenset(vars(torch.nn.Module()))


def become(layer: Any, quantized: QuantizedLinear, dtype: Any) -> None:
    """It keeps its bias. `dtype` is that of the dense weight."""
    own = vars(layer)
    hooked = {name: own[name] for name in ("_hf_hook", "_old_forward", "forward") if "_hf_hook" in own}  # accelerate's.
    for name in own.keys() - _OF_ANY_MODULE:
        del own[name]
    own.update({name: value for name, value in vars(quantized).items() if name not in _OF_ANY_MODULE}, **hooked)
    layer.__class__ = type(quantized)
    layer._parameters.pop("weight", None)
    layer._non_persistent_buffers_set.clear()
    layer._buffers = quantized._buffers | {"weight": marker(quantized.format.device, dtype)}
    if hooked:
        layer._old_forward = type(layer).forward.__get__(layer)
