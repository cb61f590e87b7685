"""The derivative of a convolution under JAX."""

from typing import Any

import jax

from kukri._backends.jax.bilinear import Passes, bilinear
from kukri._backends.jax.binding import Binding
from kukri._backends.jax.epilogue import activate, wide_dtype
from kukri._specs.conv import OPERANDS, WEIGHT_GRADIENT, ConvCall, channel_axis


class _Convolve(Binding):
    def _sums(self, call: ConvCall, dtype: Any) -> Any:
        plain = call._replace(a=None, b=None, bias=None, c=None, beta=0.0, activation=None, out_dtype=None)
        of_a, of_b = OPERANDS[call.which]
        shapes = {of_a: call.a.shape, of_b: call.b.shape}

        def gradient(which: int, tensors: dict[int, Any]) -> Any:
            a, b = (tensors[each] for each in OPERANDS[which])
            invariant = plain.batch_invariant and which != WEIGHT_GRADIENT
            changed = plain._replace(a=a, b=b, which=which, shape=shapes[which], batch_invariant=invariant)
            return self.backend.run(self.op, changed)[0]

        passes = Passes(
            lambda a, b: self.backend.run(self.op, plain._replace(a=a, b=b, out_dtype=dtype))[0],
            lambda grad, b: gradient(of_a, {plain.which: grad, of_b: b}),
            lambda grad, a: gradient(of_b, {plain.which: grad, of_a: a}),
        )
        return bilinear(passes, call.a, call.b)

    def unfused(self, call: ConvCall, d: Any) -> Any:
        if call.bias is None and call.c is None and call.activation is None:
            return self._sums(call, d.dtype)
        x = self._sums(call, wide_dtype(call.a))
        if call.c is not None and call.beta != 0:
            x += call.beta * jax.numpy.moveaxis(call.c, -1, channel_axis(call)).astype(x.dtype)
        if call.bias is not None:
            x += call.bias.reshape(-1, *[1] * len(call.stride))
        return activate(call.activation, x).astype(d.dtype)


BINDING = _Convolve
