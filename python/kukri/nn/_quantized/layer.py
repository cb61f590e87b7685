"""What the layers of quantised weights share. All their arrays are integer buffers, which `.to(dtype)` leaves alone."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from kukri._backends.torch.precision import autocast_dtype
from kukri._ops.grouped import grouped_matmul
from kukri._ops.matmul import matmul
from kukri._ops.quantize import quantize

NARROW = {"fp8": torch.float8_e4m3fn, "int8": torch.int8}
LIMITS = {"fp8": 448, "int8": 127}
BLOCK = 128
_ACTIVATIONS = (None, *NARROW)


class Operand(NamedTuple):
    """A layer's input as its product takes it. Layers with one input share it."""

    a: Tensor
    scales: Tensor | None
    dtype: Any  # Of the result.


def quantized_operand(x: Tensor, kind: str, dtype: Any, in_blocks: bool = False) -> Operand:
    """With a scale for each token, or each block of one. The compiler puts that into the kernel that makes x."""
    if not is_dynamo_compiling() or (in_blocks and x.shape[-1] % BLOCK != 0):
        values, scales = quantize(x, NARROW[kind], block=(1, BLOCK if in_blocks else None))
        return Operand(values, scales, dtype)
    blocks = x.float().unflatten(-1, (-1, BLOCK if in_blocks else x.shape[-1]))
    scales = (blocks.abs().amax(-1) / LIMITS[kind]).clamp(min=torch.finfo(torch.float32).tiny)
    values = blocks * (1 / scales[..., None])
    return Operand((values.round() if kind == "int8" else values).to(NARROW[kind]).flatten(-2), scales, dtype)


def marker(device: Any, dtype: Any) -> Tensor:
    """Stands where the dense weight was, for models to read its dtype.

    Its shape fits no such weight, nor broadcasts to one. So a loader or an adapter that takes it for that weight fails.
    """
    return torch.zeros(3, device=device, dtype=dtype)


class QuantizedLinear(torch.nn.Linear):
    """For stacked experts it takes grouped_matmul's keywords.

    A subclass has `shape`, `dequantized`, `operand` and `_b`.
    """

    # As kukri's other layers have them.
    precision, batch_invariant, _transposed = None, False, False
    # These serve pickles that lack them too.
    activations: str | None = None

    def __init__(
        self, arrays: dict[str, Any], bias: Tensor | None, activation: Any, scales: Any, activations: str | None
    ) -> None:
        torch.nn.Module.__init__(self)
        if activations not in _ACTIVATIONS:
            raise ValueError(f"activations is {activations!r}: it must be None, 'fp8' or 'int8'")
        device = arrays["format"].device
        self.register_buffer("weight", marker(device, torch.int8))
        if scales is not None and not scales.isfinite().all():
            raise ValueError("scales has an infinity or a NaN")
        parts = torch.tensor([_ACTIVATIONS.index(activations), scales is not None], dtype=torch.int32, device=device)
        bits = None if scales is None else scales.to(device, torch.float32).contiguous().view(torch.int32)
        for name, array in (*arrays.items(), ("scales", bits), ("parts", parts)):
            self.register_buffer(name, array)
        self.register_parameter("bias", None if bias is None else torch.nn.Parameter(bias))
        self.activation = activation
        self.activations = activations  # What the buffer `parts` says. Reading that would wait for the device.

    @property
    def in_features(self) -> int:
        return self.shape[-2]  # type: ignore[no-any-return]

    @property
    def out_features(self) -> int:
        return self.shape[-1]  # type: ignore[no-any-return]

    @property
    def factors(self) -> Tensor | None:
        """The product's `scale_b`."""
        return None if self.scales is None else self.scales.view(torch.float32)

    def has_blocks(self) -> bool:
        """Whether `factors`, and the activations' scales, change along the inputs."""
        return False

    def reset_parameters(self) -> None:
        raise NotImplementedError("quantised weights cannot be initialised")

    def wide_operand(self, x: Tensor) -> Operand:
        dtype = autocast_dtype(x) or x.dtype
        return Operand(x.to(torch.bfloat16 if dtype == torch.float32 else dtype), None, dtype)

    def product(self, operand: Operand, multiply: Any = None, **keywords: Any) -> Any:
        """`multiply` may be prepare_matmul()."""
        given = {"bias": self.bias, "activation": self.activation}
        if operand.dtype != operand.a.dtype and "out" not in keywords:
            given["out_dtype"] = operand.dtype
        if operand.scales is not None:
            given["scale_a"] = operand.scales
        multiply = multiply or (matmul if len(self.shape) == 2 else grouped_matmul)
        return multiply(operand.a, **self._b(operand) | given | keywords)

    def forward(self, x: Tensor, **keywords: Any) -> Tensor:
        return self.product(self.operand(x), **keywords)

    _forward = forward

    def _adopt(self, state: dict[str, Any], prefix: str, names: tuple[str, ...]) -> None:
        """Makes room for a state_dict's arrays, since weights of this layer's shape may come in another format."""
        if prefix + "weight" not in state:  # As 0.1.0 stored it.
            state.update({prefix + name: each for name, each in plain_buffers(self.format.device).items()})
        self.activations = activations_in(state, prefix)
        for name in (*names, "scales"):
            tensor = state.get(prefix + name)
            if getattr(tensor, "shape", None) != getattr(getattr(self, name), "shape", None):
                setattr(self, name, None if tensor is None else torch.empty_like(tensor, device=self.format.device))


def plain_buffers(device: Any) -> dict[str, Tensor]:
    """Of a layer with neither scales nor narrow activations."""
    return {"weight": marker(device, torch.int8), "parts": torch.zeros(2, dtype=torch.int32, device=device)}


def activations_in(state: Any, prefix: str = "") -> str | None:
    """`parts` has their place in _ACTIVATIONS, and then whether there are scales."""
    parts, has_scales = state[prefix + "parts"].tolist(), prefix + "scales" in state
    if parts not in [[place, has_scales] for place in range(len(_ACTIVATIONS))]:
        raise ValueError(f"{prefix}parts is {parts}, and {prefix}scales is {'given' if has_scales else 'missing'}")
    return _ACTIVATIONS[parts[0]]  # type: ignore[no-any-return]
