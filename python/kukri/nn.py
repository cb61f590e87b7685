"""Layers for PyTorch."""

import copy
from collections.abc import Callable
from typing import Any, TypeVar

import torch

# The version check comes first. The backend registers the operators, so an exported program loads after this import.
from kukri._backends import supported_torch  # noqa: F401
from kukri._backends.torch import backend  # noqa: F401
from kukri._backends.torch.precision import autocast_dtype, precision_for
from kukri._base.op import SWITCHES, Activation, Precision
from kukri._ops.conv import conv1d, conv2d, conv3d
from kukri._ops.conv_transpose import conv_transpose1d, conv_transpose2d, conv_transpose3d
from kukri._ops.grouped import grouped_matmul
from kukri._ops.matmul import matmul
from kukri._packed import PackedWeights

__all__ = [
    "Conv1d",
    "Conv2d",
    "Conv3d",
    "ConvTranspose1d",
    "ConvTranspose2d",
    "ConvTranspose3d",
    "Linear",
    "PackedLinear",
    "TransposedLinear",
    "replace_conv",
    "replace_linear",
]

Module = TypeVar("Module", bound=torch.nn.Module)


class _Layer(torch.nn.Module):
    # These defaults also serve a layer that replace_linear or replace_conv has converted.
    activation: Activation | None = None
    precision: Precision | None = None
    batch_invariant: bool = False

    def _precision_for(self, x: torch.Tensor) -> Any:
        """The layer's own precision applies while x has the dtype that it is for."""
        return SWITCHES if self.precision is None else precision_for(autocast_dtype(x) or x.dtype, self.precision)

    def _settings(self) -> str:
        names = ("activation", "precision", "batch_invariant")
        return "".join(f", {name}={getattr(self, name)!r}" for name in names if getattr(self, name))


class _Product(_Layer):
    def _multiply(self, x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
        return matmul(
            x,
            weight,
            bias=self.bias,
            activation=self.activation,
            precision=self._precision_for(x),
            batch_invariant=self.batch_invariant,
        )


class Linear(_Product, torch.nn.Linear):
    """A torch.nn.Linear whose product, bias and activation are one kernel.

    A gated activation halves the output: `out_features` counts the rows of the weight. Without a `precision`, float32
    follows PyTorch's TF32 switches at each call.
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
        *,
        activation: Activation | None = None,
        precision: Precision | None = None,
        batch_invariant: bool = False,
    ) -> None:
        super().__init__(in_features, out_features, bias, device, dtype)
        self.activation = activation
        self.precision = precision
        self.batch_invariant = batch_invariant

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return self._multiply(input, self.weight.t())

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}{self._settings()}"


class TransposedLinear(_Product):
    """What replace_linear makes of transformers' Conv1D, whose weight is in_features by out_features."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self._multiply(x, self.weight)

    def extra_repr(self) -> str:
        return f"in_features={self.weight.shape[0]}, out_features={self.weight.shape[1]}{self._settings()}"


class PackedLinear(torch.nn.Module):
    """A layer of packed weights, which are its buffers. For stacked experts it takes grouped_matmul's keywords."""

    def __init__(
        self, weights: PackedWeights, bias: torch.Tensor | None = None, *, activation: Activation | None = None
    ) -> None:
        super().__init__()
        state = weights.state_dict()
        for name in ("data", "permutation", "format"):
            self.register_buffer(name, state.get(name))
        self.register_parameter("bias", None if bias is None else torch.nn.Parameter(bias))
        self.activation = activation
        self._packing = weights.packing  # What the buffer `format` says. Reading that would wait for the device.

    @property
    def weights(self) -> PackedWeights:
        return PackedWeights(self.data, self.permutation, self._packing)

    def forward(self, x: torch.Tensor, **keywords: Any) -> torch.Tensor:
        multiply: Any = matmul if self.data.dim() == 1 else grouped_matmul
        return multiply(x, self.weights, bias=self.bias, activation=self.activation, **keywords)

    def extra_repr(self) -> str:
        return f"shape={self.weights.shape}, bits={self.weights.bits}, activation={self.activation!r}"

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Unpickled weights are checked, like those of a state_dict."""
        super().__setstate__(state)
        self._packing = copy.copy(self.weights).packing

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
        """Weights of this layer's shape may come in another format, and so need other buffers."""
        if prefix + "data" in state_dict:
            loaded = PackedWeights.from_state_dict(state_dict, prefix)
            if loaded.shape != self.weights.shape:
                raise ValueError(f"{prefix}data holds weights of {loaded.shape}: this layer has {self.weights.shape}")
            for name, tensor in (("data", loaded.data), ("permutation", loaded.permutation)):
                if getattr(tensor, "shape", None) != getattr(getattr(self, name), "shape", None):
                    setattr(self, name, None if tensor is None else torch.empty_like(tensor, device=self.format.device))
            self._packing = loaded.packing
        super()._load_from_state_dict(state_dict, prefix, *rest)


class _Convolution(_Layer):
    _function: Callable[..., torch.Tensor]

    def __init__(
        self,
        *arguments: Any,
        activation: Activation | None = None,
        precision: Precision | None = None,
        batch_invariant: bool = False,
        **keywords: Any,
    ) -> None:
        super().__init__(*arguments, **keywords)
        self.activation = activation
        self.precision = precision
        self.batch_invariant = batch_invariant

    def _conv_forward(self, input: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
        padding = self.padding
        if self.padding_mode != "zeros":
            input, padding = torch.nn.functional.pad(input, self._reversed_padding_repeated_twice, self.padding_mode), 0
        return self._function(
            input,
            weight,
            bias,
            self.stride,
            padding,
            self.dilation,
            self.groups,
            activation=self.activation,
            precision=self._precision_for(input),
            batch_invariant=self.batch_invariant,
        )

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}{self._settings()}"


class Conv1d(_Convolution, torch.nn.Conv1d):
    """A torch.nn.Conv1d that also takes the keywords activation, precision and batch_invariant."""

    _function = staticmethod(conv1d)


class Conv2d(_Convolution, torch.nn.Conv2d):
    """A torch.nn.Conv2d that also takes the keywords activation, precision and batch_invariant."""

    _function = staticmethod(conv2d)


class Conv3d(_Convolution, torch.nn.Conv3d):
    """A torch.nn.Conv3d that also takes the keywords activation, precision and batch_invariant."""

    _function = staticmethod(conv3d)


class _TransposedConvolution(_Convolution):
    def forward(self, input: torch.Tensor, output_size: list[int] | None = None) -> torch.Tensor:
        if self.padding_mode != "zeros":
            raise ValueError(f"padding_mode is {self.padding_mode!r}: a transposed convolution takes only 'zeros'")
        window = self.stride, self.padding, self.kernel_size, len(self.kernel_size), self.dilation
        return self._function(
            input,
            self.weight,
            self.bias,
            self.stride,
            self.padding,
            self._output_padding(input, output_size, *window),
            self.groups,
            self.dilation,
            activation=self.activation,
            precision=self._precision_for(input),
            batch_invariant=self.batch_invariant,
        )


class ConvTranspose1d(_TransposedConvolution, torch.nn.ConvTranspose1d):
    """A torch.nn.ConvTranspose1d that also takes the keywords activation, precision and batch_invariant."""

    _function = staticmethod(conv_transpose1d)


class ConvTranspose2d(_TransposedConvolution, torch.nn.ConvTranspose2d):
    """A torch.nn.ConvTranspose2d that also takes the keywords activation, precision and batch_invariant."""

    _function = staticmethod(conv_transpose2d)


class ConvTranspose3d(_TransposedConvolution, torch.nn.ConvTranspose3d):
    """A torch.nn.ConvTranspose3d that also takes the keywords activation, precision and batch_invariant."""

    _function = staticmethod(conv_transpose3d)


_CONVOLUTIONS: dict[type, type[_Layer]] = {
    getattr(torch.nn, layer.__name__): layer
    for layer in (Conv1d, Conv2d, Conv3d, ConvTranspose1d, ConvTranspose2d, ConvTranspose3d)
}


def _replace(
    model: Module, replacement_of: Callable[[type], type[_Layer] | None], precision: Precision | None, invariant: bool
) -> Module:
    for module in model.modules():
        replacement = replacement_of(type(module))
        if replacement is not None:
            module.__class__ = replacement
            module.precision = precision
            module.batch_invariant = invariant
    return model


def _linear_for(kind: type) -> type[_Layer] | None:
    if kind is torch.nn.Linear:
        return Linear
    return TransposedLinear if kind.__name__ == "Conv1D" and kind.__module__.startswith("transformers.") else None


def replace_linear(model: Module, *, precision: Precision | None = None, batch_invariant: bool = False) -> Module:
    """Makes every torch.nn.Linear and transformers Conv1D in the model multiply with kukri, and returns the model.

    Each layer stays the same object and only changes its class. So parameters, tied weights, state_dict keys, hooks
    and optimisers are as they were. Subclasses are left alone, since they may compute something else. Without a
    `precision`, float32 layers go on following PyTorch's TF32 switches.
    """
    return _replace(model, _linear_for, precision, batch_invariant)


def replace_conv(model: Module, *, precision: Precision | None = None, batch_invariant: bool = False) -> Module:
    """As replace_linear(), for every torch.nn.Conv1d, Conv2d and Conv3d, and their transposed forms."""
    return _replace(model, _CONVOLUTIONS.get, precision, batch_invariant)
