"""Matrices for the tests of BLAS routines and solvers. Most are N x N and of double precision, and so share kernels."""

import numpy as np

from frameworks import check

N, K = 13, 6
REAL, COMPLEX = "float64", "complex128"

_random = np.random.default_rng(1)


def normal(*shape, dtype=REAL):
    real = _random.standard_normal(shape)
    return real + 1j * _random.standard_normal(shape) if dtype.startswith("complex") else real


def adjoint(a):
    return a.conj().swapaxes(-1, -2)


def general(*batch, n=N, dtype=REAL):
    """Well conditioned, with pivots that lie off the diagonal."""
    return np.roll(normal(*batch, n, n, dtype=dtype) + 3 * np.sqrt(n) * np.eye(n), 2, axis=-2)


def definite(*batch, n=N, dtype=REAL):
    a = normal(*batch, n, n, dtype=dtype)
    return a @ adjoint(a) + n * np.eye(n)


def triangle(a, upper, strict=False):
    return np.triu(a, int(strict)) if upper else np.tril(a, -int(strict))


def only(a, upper, strict=False):
    """With NaN in what a routine must not read."""
    return np.where(triangle(np.ones(a.shape[-2:], bool), upper, strict), a, np.nan)


def close(xp, found, expected):
    check(xp, found, expected, 1e-11)
