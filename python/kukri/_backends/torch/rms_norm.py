"""RMSNorm's forward-mode derivative, by PyTorch's operators."""

from typing import Any

import torch
from torch import Tensor

from kukri._backends.torch.binding import Binding, Tensors


class _RmsNorm(Binding):
    def tangents(self, call: Any, results: list[Any], given: Tensors) -> tuple[Tensor, ...]:
        h = call.x if call.residual is None else results[1]
        dtype, wide = h.dtype, torch.promote_types(h.dtype, torch.float32)
        h = h.to(wide)
        dh = sum((given[name].to(wide) for name in ("x", "residual") if name in given), torch.zeros_like(h))
        # A row is scaled first, so that its squares stay in range.
        largest = torch.nn.functional.pad(h.detach().abs(), (0, 1), value=call.eps**0.5).amax(-1, keepdim=True)
        h = h / largest
        root = (h.square().mean(-1, keepdim=True) + (call.eps**0.5 / largest).square()).sqrt()
        normal = h / root
        dy = (dh - normal * (normal * dh).mean(-1, keepdim=True)) / root / largest
        if call.weight is not None:
            dy = dy * call.weight
        if "weight" in given:
            dy = dy + normal * given["weight"]
        return tuple(each.to(dtype) for each in (dy, dh)[: len(results)])


BINDING = _RmsNorm
