"""The derivative of the product under JAX."""

import math
from typing import Any

import jax

from kukri._backends.jax.bilinear import Passes, bilinear
from kukri._backends.jax.binding import Binding
from kukri._backends.jax.epilogue import activate, wide_dtype
from kukri._specs.matmul import MatmulCall

_WITHOUT_DERIVATIVE = ("epilogue", "packing", "counts", "gather", "scatter", "scale_a", "scale_b")


def _is_number(value: Any, number: int) -> bool:
    return not isinstance(value, jax.Array) and value == number


def _summed_to(grad: Any, shape: tuple[int, ...]) -> Any:
    """Undoes the broadcasting of a batch."""
    extra = grad.ndim - len(shape)
    axes = tuple(axis for axis in range(grad.ndim - 2) if axis < extra or shape[axis - extra] == 1)
    return grad.sum(axes).reshape(shape)


class _Matmul(Binding):
    def _sums(self, call: MatmulCall, dtype: Any) -> Any:
        precision, max_sms, invariant = call.precision, call.max_sms, call.batch_invariant

        def multiply(a: Any, b: Any, offsets: Any = None, **fields: Any) -> Any:
            plain = MatmulCall(a, b, precision=precision, max_sms=max_sms, offsets=offsets, **fields)
            return self.backend.run(self.op, plain)[0]

        def gradient(shape: tuple[int, ...], left: Any, right: Any, offsets: Any = None) -> Any:
            """The parts of a sum over a batch are not rounded."""
            if offsets is not None or left.shape[:-2] == right.shape[:-2] == shape[:-2]:
                return multiply(left, right, offsets)
            return _summed_to(multiply(left, right, out_dtype=wide_dtype(left)), shape)

        a = call.a[None] if call.a.ndim == 1 else call.a
        b = call.b[:, None] if call.b.ndim == 1 else call.b
        if b.ndim == 2:  # The weight's gradient is then one long product.
            a = a.reshape(math.prod(a.shape[:-1]), a.shape[-1])
        along_k = call.offsets is not None and b.ndim == 2
        a_shape, b_shape = a.shape, b.shape
        passes = Passes(
            lambda *operands: multiply(*operands, out_dtype=dtype, batch_invariant=invariant),
            lambda grad, b, *ends: multiply(b, grad.mT, *ends).T if along_k else gradient(a_shape, grad, b.mT, *ends),
            lambda grad, a, *ends: gradient(b_shape, a.mT, grad, *ends),
        )
        return bilinear(passes, a, b, *(() if call.offsets is None else (call.offsets,)))

    def unfused(self, call: MatmulCall, d: Any) -> Any:
        for name in _WITHOUT_DERIVATIVE:
            if getattr(call, name) is not None:
                raise NotImplementedError(f"under JAX, a product with {name} has no derivative")
        is_grouped = call.offsets is not None
        if call.a.dtype.itemsize == 1 or d.dtype.itemsize == 1:
            raise NotImplementedError("under JAX, a product of 8-bit types has no derivative")
        if is_grouped and (call.bias is not None or call.c is not None or call.clamp is not None):
            raise NotImplementedError("under JAX, a grouped product with bias, c or clamp has no derivative")
        has_terms = any(each is not None for each in (call.bias, call.c, call.activation, call.clamp))
        is_plain = not has_terms and _is_number(call.alpha, 1) and _is_number(call.scale_d, 1)
        x = self._sums(call, d.dtype if is_plain else wide_dtype(call.a))
        if is_plain:
            return x.reshape(d.shape)
        x = jax.numpy.squeeze(call.alpha) * x.reshape((*d.shape[:-1], x.shape[-1]) if call.b.ndim > 1 else d.shape)
        if call.c is not None and not _is_number(call.beta, 0):
            x += jax.numpy.squeeze(call.beta) * call.c.astype(x.dtype)
        x = activate(call.activation, x if call.bias is None else x + call.bias)
        if call.clamp is not None:
            x = jax.numpy.clip(x, *call.clamp)
        return (x * jax.numpy.squeeze(call.scale_d)).astype(d.dtype)


BINDING = _Matmul
