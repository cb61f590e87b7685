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
    """Stands where the dense weight was. Models read its dtype, and a loader that expects that refuses its shape."""
    return torch.zeros(1, device=device, dtype=dtype)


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
        if activations not in (None, *NARROW):
            raise ValueError(f"activations is {activations!r}: it must be None, 'fp8' or 'int8'")
        device = arrays["format"].device
        self.register_buffer("weight", marker(device, torch.int8))
        narrow = None if activations is None else torch.tensor([[*NARROW].index(activations)], device=device)
        bits = None if scales is None else scales.to(device, torch.float32).contiguous().view(torch.int32)
        for name, array in (*arrays.items(), ("scales", bits), ("narrow", narrow)):
            self.register_buffer(name, array)
        self.register_parameter("bias", None if bias is None else torch.nn.Parameter(bias))
        self.activation = activation
        self.activations = activations  # What the buffer `narrow` says. Reading that would wait for the device.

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
        for name in (*names, "scales", "narrow"):
            tensor = state.get(prefix + name)
            if getattr(tensor, "shape", None) != getattr(getattr(self, name), "shape", None):
                setattr(self, name, None if tensor is None else torch.empty_like(tensor, device=self.format.device))
        self.activations = activations_in(state, prefix)
        state.setdefault(prefix + "weight", self.weight)


def activations_in(state: Any, prefix: str = "") -> str | None:
    if (narrow := state.get(prefix + "narrow")) is None:
        return None
    if narrow.tolist() not in ([0], [1]):
        raise ValueError(f"{prefix}narrow is {narrow.tolist()}: it must be [0] or [1]")
    return [*NARROW][narrow.item()]  # type: ignore[no-any-return]


def needs_gradient(x: Tensor, *others: Tensor | None) -> bool:
    return torch.is_grad_enabled() and any(each is not None and each.requires_grad for each in (x, *others))
