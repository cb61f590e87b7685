"""Convolutional layers."""

from types import FunctionType
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from kukri._backends.torch.epilogue import activate
from kukri._backends.torch.precision import autocast_dtype
from kukri._base.op import Activation, Precision
from kukri._ops.conv import conv1d, conv2d, conv3d
from kukri._ops.conv_transpose import conv_transpose1d, conv_transpose2d, conv_transpose3d
from kukri._specs.conv import is_channels_last
from kukri.nn._checkpoint import watched_as_at_first
from kukri.nn._layer import Layer, activation_of, describe_settings, needs_operator, precision_of
from kukri.nn._passes import convolve
from kukri.nn._route import are_plain, autocast, is_tuned_for, takes

# For one to three dimensions: kukri's functions, by whether a layer is transposed, and PyTorch's methods.
_FUNCTIONS: Any = (conv1d, conv2d, conv3d), (conv_transpose1d, conv_transpose2d, conv_transpose3d)
_PLAIN = tuple(getattr(torch.nn, f"Conv{rank}d")._conv_forward for rank in (1, 2, 3))
_TRANSPOSED = tuple(getattr(torch.nn, f"ConvTranspose{rank}d").forward for rank in (1, 2, 3))


def why_no_faster(layer: Any, dtype: Any) -> str | None:
    """Narrow groups have their own kernels on the tensor cores only for some types and shapes."""
    width = layer.in_channels // layer.groups
    if layer.groups == 1 or width > 32:
        return None
    if dtype == torch.float32 or len(layer.kernel_size) == 3:
        return "narrow groups are no faster in float32 or in three dimensions"
    if width % 8 != 0 and (8 % width != 0 or layer.in_channels != layer.out_channels or layer.in_channels % 8 != 0):
        return "groups of this width are no faster"
    return None


def _is_wanted(layer: Any, weight: Any) -> bool:
    if not layer._where_faster:
        return True
    if not isinstance(weight, Tensor) or not is_tuned_for(weight.device):
        return False
    return layer.groups == 1 or not why_no_faster(layer, autocast_dtype(weight) or weight.dtype)


def _compiler_moves_channels(x: Tensor, weight: Tensor) -> bool:
    """It gives its own convolutions channels last, and with them all that lies between, in both passes."""
    is_image = is_dynamo_compiling() and x.dim() == weight.dim() == 4
    return is_image and not any(is_channels_last(each.shape, each.stride(), 2) for each in (x, weight))


def _takes(layer: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> bool:
    if not (takes(x, weight, bias) and _is_wanted(layer, weight)):
        return False
    return not (_compiler_moves_channels(x, weight) and Convolution not in type(layer).__mro__)


def _run(layer: Any, x: Tensor, weight: Tensor, bias: Tensor | None, *window: Any) -> Tensor:
    if are_plain(x, weight):
        x, weight = autocast(x, weight)
    moves = _compiler_moves_channels(x, weight)  # It folds these copies into the forward pass's other kernels.
    y = _FUNCTIONS[int(layer.transposed)][len(layer.kernel_size) - 1](
        x.contiguous(memory_format=torch.channels_last) if moves else x,
        weight,
        bias,
        *window,
        activation=activation_of(layer),
        precision=precision_of(layer.precision, x),
        batch_invariant=layer.batch_invariant,
    )
    return y.contiguous() if moves else y


@watched_as_at_first
def _convolve(layer: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    is_plain = layer.padding_mode == "zeros" and activation_of(layer) is None and not is_dynamo_compiling()
    if is_plain and _is_wanted(layer, weight) and (y := convolve(layer, x, weight, bias)) is not None:
        return y
    if not _takes(layer, x, weight, bias) and not needs_operator(layer, x):
        return activate(activation_of(layer), _PLAIN[len(layer.kernel_size) - 1](layer, x, weight, bias))
    padding = layer.padding
    if layer.padding_mode != "zeros":
        x, padding = torch.nn.functional.pad(x, layer._reversed_padding_repeated_twice, layer.padding_mode), 0
    return _run(layer, x, weight, bias, layer.stride, padding, layer.dilation, layer.groups)


@watched_as_at_first
def _convolve_transposed(layer: Any, x: Tensor, output_size: list[int] | None) -> Tensor:
    weight, bias = layer.weight, layer.bias
    if layer.padding_mode != "zeros" or not (_takes(layer, x, weight, bias) or needs_operator(layer, x)):
        return activate(activation_of(layer), _TRANSPOSED[len(layer.kernel_size) - 1](layer, x, output_size))
    window = layer.stride, layer.padding, layer.kernel_size, len(layer.kernel_size), layer.dilation
    added = layer._output_padding(x, output_size, *window)
    return _run(layer, x, weight, bias, layer.stride, layer.padding, added, layer.groups, layer.dilation)


class Convolution(Layer):
    """A subclass's `_by_pytorch` is PyTorch's method, for TorchScript, which lacks super()."""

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

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}{describe_settings(self)}"


def _renamed(method: Any) -> Any:
    """TorchScript tells a class's methods apart by the names that they were defined with."""
    copy = FunctionType(method.__code__, method.__globals__, "_by_pytorch", method.__defaults__)
    copy.__annotations__ = method.__annotations__
    return copy


class _Plain(Convolution):
    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        if torch.jit.is_scripting():
            return self._by_pytorch(input, weight, bias)
        return _convolve(self, input, weight, bias)

    def _forward(self, input: Tensor) -> Tensor:
        if "_conv_forward" in self.__dict__:  # Programs replace it to pad in their own way.
            return self._conv_forward(input, self.weight, self.bias)
        return _convolve(self, input, self.weight, self.bias)


class _Transposed(Convolution):
    def forward(self, input: Tensor, output_size: list[int] | None = None) -> Tensor:
        if torch.jit.is_scripting():
            return self._by_pytorch(input, output_size)
        return _convolve_transposed(self, input, output_size)

    _forward = forward


class Conv1d(_Plain, torch.nn.Conv1d):
    """A torch.nn.Conv1d that also takes the keywords activation, precision and batch_invariant."""

    _by_pytorch = _renamed(torch.nn.Conv1d._conv_forward)


class Conv2d(_Plain, torch.nn.Conv2d):
    """A torch.nn.Conv2d that also takes the keywords activation, precision and batch_invariant."""

    _by_pytorch = _renamed(torch.nn.Conv2d._conv_forward)


class Conv3d(_Plain, torch.nn.Conv3d):
    """A torch.nn.Conv3d that also takes the keywords activation, precision and batch_invariant."""

    _by_pytorch = _renamed(torch.nn.Conv3d._conv_forward)


class ConvTranspose1d(_Transposed, torch.nn.ConvTranspose1d):
    """A torch.nn.ConvTranspose1d that also takes the keywords activation, precision and batch_invariant."""

    _by_pytorch = _renamed(torch.nn.ConvTranspose1d.forward)


class ConvTranspose2d(_Transposed, torch.nn.ConvTranspose2d):
    """A torch.nn.ConvTranspose2d that also takes the keywords activation, precision and batch_invariant."""

    _by_pytorch = _renamed(torch.nn.ConvTranspose2d.forward)


class ConvTranspose3d(_Transposed, torch.nn.ConvTranspose3d):
    """A torch.nn.ConvTranspose3d that also takes the keywords activation, precision and batch_invariant."""

    _by_pytorch = _renamed(torch.nn.ConvTranspose3d.forward)


REPLACEMENTS: dict[type, type[Layer]] = {
    getattr(torch.nn, layer.__name__): layer
    for layer in (Conv1d, Conv2d, Conv3d, ConvTranspose1d, ConvTranspose2d, ConvTranspose3d)
}
