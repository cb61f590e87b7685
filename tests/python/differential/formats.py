"""What each number format can hold."""

import torch

HALVES = [torch.float16, torch.bfloat16]
FP8 = [torch.float8_e4m3fn, torch.float8_e5m2]
BYTES = [torch.int8, torch.uint8]
WIDE = [torch.float32, torch.float64, torch.complex64, torch.complex128]
DIFFERENTIABLE = HALVES + WIDE


def is_integer(dtype):
    return not dtype.is_floating_point and not dtype.is_complex


def limits(dtype):
    return torch.iinfo(dtype) if is_integer(dtype) else torch.finfo(dtype)


def roundoff(dtype):
    """The largest relative error of one rounding."""
    return 0 if is_integer(dtype) else limits(dtype).eps / 2


def underflow(dtype):
    """The largest error of a rounding where that is not relative."""
    return 0.5 if is_integer(dtype) else max(limits(dtype).tiny * roundoff(dtype), 1e-320)


def saturates(dtype):
    return is_integer(dtype) or dtype in FP8


def sum_dtype(dtype):
    return dtype if dtype in WIDE else torch.float32


def widest_level(dtype):
    """Normal deviates times 2 to the power of up to this, or down to its negative, suit the format."""
    return 4 if dtype in FP8 else 11 if dtype == torch.float16 else 40


def widened(tensor):
    """On the CPU, in double precision."""
    tensor = tensor.detach().cpu().resolve_conj().resolve_neg()
    return tensor.to(torch.complex128 if tensor.is_complex() else torch.float64)


def rounded(values, dtype):
    """The nearest finite values of the format, in double precision."""
    if not dtype.is_complex:
        values = values.clamp(limits(dtype).min, limits(dtype).max)
    return widened((values.round() if is_integer(dtype) else values).to(dtype))
