"""Attention as its formula, for NumPy, PyTorch and JAX alike."""

import numpy as np

_random = np.random.default_rng(0)


def heads(*shape):
    """Values that float16 and bfloat16 both hold."""
    return np.round(_random.standard_normal(shape) * 16) / 16


def band(queries, keys, left=None, right=None, shift=0):
    ahead = np.arange(keys) - np.arange(queries)[:, None] - shift
    return (ahead >= (-np.inf if left is None else -left)) & (ahead <= (np.inf if right is None else right))


def formula(q, k, v, change=lambda scores: scores, sinks=None, module=np):
    """The output and the log-sum-exp, for arrays of (..., heads, tokens, size). Scores are small enough for exp()."""
    shared = np.arange(q.shape[-3]) // (q.shape[-3] // k.shape[-3])
    weights = module.exp(change(q @ k[..., shared, :, :].swapaxes(-1, -2) / q.shape[-1] ** 0.5))
    total = weights.sum(-1) + (0 if sinks is None else module.exp(sinks)[:, None]) + 1e-100
    return weights @ v[..., shared, :, :] / total[..., None], module.log(total)


def hiding(seen):
    return lambda scores: np.where(seen, scores, -np.inf)
