"""torch.ops.kukri.convolve: one pass of a convolution as PyTorch's tracers see it. It changes no argument."""

from typing import Any

import torch
from torch import Tensor

from kukri._options import ConvOptions
from kukri._torch_adapter import ADAPTER, TORCH
from kukri._torch_op import call_operator, check_no_tangents, check_shape, result_dtype

# After a and b come the fields of ConvOptions up to `out_dtype`. With keeps_x, a second result is the pre-activation.
_SCHEMA = """(Tensor a, Tensor b, int which, SymInt[] shape, bool channels_last, SymInt[] stride, SymInt[] padding,
    SymInt[] padding_after, SymInt[] dilation, SymInt groups, str? precision, bool batch_invariant, int? max_sms,
    Tensor? bias, Tensor? c, Scalar beta, str? activation, ScalarType? out_dtype, bool keeps_x) -> Tensor[]"""
FIELDS = ConvOptions._fields[: ConvOptions._fields.index("out")]


def channel_axis(options: ConvOptions) -> int:
    return len(options.shape) - len(options.stride) - 1


def empty_result(a: Tensor, options: ConvOptions) -> Tensor:
    dtype = options.out_dtype or a.dtype
    if not options.channels_last:
        return a.new_empty(options.shape, dtype=dtype)
    return ADAPTER.empty_moved(a, options.shape, ADAPTER.dtype_name(dtype), channel_axis(options))


def with_pre_activation(a: Tensor, options: ConvOptions) -> ConvOptions:
    shape = list(options.shape)
    shape.append(shape.pop(channel_axis(options)))
    return options._replace(pre_activation=a.new_empty(shape, dtype=options.out_dtype or a.dtype))


def _results(a: Tensor, values: tuple[Any, ...], make: Any) -> list[Tensor]:
    *fields, keeps_x = values
    options = ConvOptions(*fields)
    if not keeps_x:
        return [make(options)]
    options = with_pre_activation(a, options)
    return [make(options), options.pre_activation]


def _compute(a: Tensor, b: Tensor, *values: Any) -> list[Tensor]:
    def run(options: ConvOptions) -> Tensor:
        if options.c is not None:  # A compiler may have chosen other strides for it.
            options = options._replace(c=options.c.contiguous())
        return TORCH.convolve(a, b, options)

    check_no_tangents()
    return _results(a, values, run)


def _outline(a: Tensor, b: Tensor, *values: Any) -> list[Tensor]:
    return _results(a, values, lambda options: empty_result(a, options))


OPERATOR = torch.library.custom_op("kukri::convolve", _compute, mutates_args=(), schema=" ".join(_SCHEMA.split()))
OPERATOR.register_fake(_outline)


def through_operator(a: Tensor, b: Tensor, options: ConvOptions, keeps_x: bool = False) -> list[Tensor]:
    """`out` gets a copy of the operator's result."""
    out = options.out
    if out is not None:
        options = options._replace(out_dtype=result_dtype(out, options.out_dtype))
        check_shape("out", out, options.shape)
    results: list[Tensor] = call_operator(torch.ops.kukri.convolve, a, b, *options[: len(FIELDS)], keeps_x)
    return results if out is None else [out.copy_(results[0])]
