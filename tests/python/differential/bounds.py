"""Bounds on rounding errors, and the comparison that holds a result to one."""

import math

import torch

from differential.formats import FP8, limits, roundoff, saturates, sum_dtype, underflow, widened


def chain(roundings):
    """The roundoffs that so many roundings add up to. Beyond 64 they cancel as a random walk does, to 8 deviations."""
    return min(roundings, 8 * math.sqrt(roundings))


def sum_error(dtype, precision, depth):
    """The error of a sum of `depth` products, relative to the sum of their magnitudes."""
    # Tensor cores truncate, which doubles the roundoff. A complex product is two real ones in each of two parts.
    error = 2 * roundoff(sum_dtype(dtype)) * chain(depth) * (3 if dtype.is_complex else 1)
    if dtype in FP8:  # The tensor cores keep 14 bits.
        return error + 2**-12 * math.sqrt(depth if precision == "fast_sums" else min(depth, 128))
    # tf32 rounds both factors to 11 bits. f32x3 keeps 22 of each, and drops the product of the low parts.
    return error + {"tf32": 2**-10 + 2**-22, "f32x3": 3 * 2**-21, "f16_sums": 2**-11 * chain(depth + 1)}.get(
        precision, 0
    )


def pulled_back(function, magnitudes, names, weights):
    """For a function that is linear in each argument: how far errors of these sizes in the gradient of its result can
    move the gradient of each named argument."""
    leaves = {name: magnitudes[name].clone().requires_grad_() for name in names}
    return gradients(function({**magnitudes, **leaves}), leaves, weights)


def gradients(result, leaves, incoming):
    """By the names of the leaves. One that the result does not depend on gets zeros."""
    return dict(
        zip(leaves, torch.autograd.grad(result, list(leaves.values()), incoming, materialize_grads=True), strict=True)
    )


def compare(name, found, expected, error, dtype=None, where=None):
    """`found` must be a number within `error` of `expected`, and then rounded to the dtype if there is one."""
    assert tuple(found.shape) == tuple(expected.shape), f"{name} has the shape {found.shape}, not {expected.shape}"
    found, expected = widened(found), expected.detach()
    bound = torch.as_tensor(error, dtype=torch.float64).detach().expand(expected.shape)
    if dtype is not None:
        if saturates(dtype):
            expected = expected.clamp(limits(dtype).min, limits(dtype).max)
        bound = bound + roundoff(dtype) * (expected.abs() + bound) + underflow(dtype)
    right = (found - expected).abs() <= bound
    if dtype is not None and not saturates(dtype):
        right |= found.isinf() & (expected.abs() + bound > limits(dtype).max)
    wrong = ~right if where is None else ~right & where
    if wrong.any():
        at = tuple(wrong.nonzero()[0].tolist())
        raise AssertionError(
            f"{name} is wrong in {int(wrong.sum())} of {wrong.numel()} places: at {at} it is {found[at].item():.9g}, "
            f"not {expected[at].item():.9g} within {bound[at].item():.3g}"
        )
