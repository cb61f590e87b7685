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
from kukri.nn._layer import Layer
from kukri.nn._passes import convolve
from kukri.nn._route import are_plain, autocast, is_tuned_for, takes


class Convolution(Layer):
    """A subclass has kukri's `_function`. `_by_pytorch` is PyTorch's method, for TorchScript, which lacks super()."""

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

    def _why_no_faster(self, dtype: Any) -> str | None:
        """Narrow groups have their own kernels on the tensor cores only for some types and shapes."""
        width = self.in_channels // self.groups
        if self.groups == 1 or width > 32:
            return None
        if dtype == torch.float32 or len(self.kernel_size) == 3:
            return "narrow groups are no faster in float32 or in three dimensions"
        if width % 8 != 0 and (8 % width != 0 or self.in_channels != self.out_channels or self.in_channels % 8 != 0):
            return "groups of this width are no faster"
        return None

    def _takes(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> bool:
        if not takes(x, weight, bias):
            return False
        if not self._where_faster:
            return True
        return is_tuned_for(x.device) and (self.groups == 1 or not self._why_no_faster(autocast_dtype(x) or x.dtype))

    def _run(self, x: Tensor, weight: Tensor, bias: Tensor | None, *window: Any) -> Tensor:
        if are_plain(x, weight):
            x, weight = autocast(x, weight)
        # The compiler gives its own convolutions channels last. It does the same for these if they ask with copies,
        # which it then folds into the kernels around them.
        moves = is_dynamo_compiling() and x.dim() == weight.dim() == 4
        moves = moves and not any(is_channels_last(each.shape, each.stride(), 2) for each in (x, weight))
        y = self._function(
            x.contiguous(memory_format=torch.channels_last) if moves else x,
            weight,
            bias,
            *window,
            activation=self._activation(),
            precision=self._precision_for(x),
            batch_invariant=self.batch_invariant,
        )
        return y.contiguous() if moves else y

    def _convolve(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        is_taken = self._takes(x, weight, bias)
        if not is_taken and not self._needs_operator(x):
            return activate(self._activation(), super()._conv_forward(x, weight, bias))
        padding = self.padding
        if self.padding_mode != "zeros":
            x, padding = torch.nn.functional.pad(x, self._reversed_padding_repeated_twice, self.padding_mode), 0
        window = self.stride, padding, self.dilation, self.groups
        is_plain = self._activation() is None and type(padding) is tuple and x.dim() == weight.dim()
        if not is_taken or not is_plain or is_dynamo_compiling():
            return self._run(x, weight, bias, *window)
        return convolve(*autocast(x, weight), bias, window, self._precision_for(x), self.batch_invariant)

    def _convolve_transposed(self, x: Tensor, output_size: list[int] | None) -> Tensor:
        weight, bias = self.weight, self.bias
        if self.padding_mode != "zeros" or not (self._takes(x, weight, bias) or self._needs_operator(x)):
            return activate(self._activation(), super().forward(x, output_size))
        window = self.stride, self.padding, self.kernel_size, len(self.kernel_size), self.dilation
        added = self._output_padding(x, output_size, *window)
        return self._run(x, weight, bias, self.stride, self.padding, added, self.groups, self.dilation)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}{self._settings()}"


def _renamed(method: Any) -> Any:
    """TorchScript tells a class's methods apart by the names that they were defined with."""
    copy = FunctionType(method.__code__, method.__globals__, "_by_pytorch", method.__defaults__)
    copy.__annotations__ = method.__annotations__
    return copy


class _Plain(Convolution):
    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        if torch.jit.is_scripting():
            return self._by_pytorch(input, weight, bias)
        return self._convolve(input, weight, bias)


class _Transposed(Convolution):
    def forward(self, input: Tensor, output_size: list[int] | None = None) -> Tensor:
        if torch.jit.is_scripting():
            return self._by_pytorch(input, output_size)
        return self._convolve_transposed(input, output_size)


class Conv1d(_Plain, torch.nn.Conv1d):
    """A torch.nn.Conv1d that also takes the keywords activation, precision and batch_invariant."""

    _function = staticmethod(conv1d)
    _by_pytorch = _renamed(torch.nn.Conv1d._conv_forward)


class Conv2d(_Plain, torch.nn.Conv2d):
    """A torch.nn.Conv2d that also takes the keywords activation, precision and batch_invariant."""

    _function = staticmethod(conv2d)
    _by_pytorch = _renamed(torch.nn.Conv2d._conv_forward)


class Conv3d(_Plain, torch.nn.Conv3d):
    """A torch.nn.Conv3d that also takes the keywords activation, precision and batch_invariant."""

    _function = staticmethod(conv3d)
    _by_pytorch = _renamed(torch.nn.Conv3d._conv_forward)


class ConvTranspose1d(_Transposed, torch.nn.ConvTranspose1d):
    """A torch.nn.ConvTranspose1d that also takes the keywords activation, precision and batch_invariant."""

    _function = staticmethod(conv_transpose1d)
    _by_pytorch = _renamed(torch.nn.ConvTranspose1d.forward)


class ConvTranspose2d(_Transposed, torch.nn.ConvTranspose2d):
    """A torch.nn.ConvTranspose2d that also takes the keywords activation, precision and batch_invariant."""

    _function = staticmethod(conv_transpose2d)
    _by_pytorch = _renamed(torch.nn.ConvTranspose2d.forward)


class ConvTranspose3d(_Transposed, torch.nn.ConvTranspose3d):
    """A torch.nn.ConvTranspose3d that also takes the keywords activation, precision and batch_invariant."""

    _function = staticmethod(conv_transpose3d)
    _by_pytorch = _renamed(torch.nn.ConvTranspose3d.forward)


REPLACEMENTS: dict[type, type[Layer]] = {
    getattr(torch.nn, layer.__name__): layer
    for layer in (Conv1d, Conv2d, Conv3d, ConvTranspose1d, ConvTranspose2d, ConvTranspose3d)
}
