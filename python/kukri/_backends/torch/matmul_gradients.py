"""The gradients of the product. They are made of differentiable steps, so they have gradients too.

Nothing on the way to a gradient is rounded to 16 bits, except in the calls that stays_narrow() describes. Scalar
factors are collected, and left to the kernel as its alpha. Any other factor makes the gradient float32.
"""

import math
from typing import Any

import torch
from torch import Tensor

from kukri import _core
from kukri._backends.torch.adapter import TORCH
from kukri._backends.torch.binding import Tensors, TorchBackend, no_gradient
from kukri._backends.torch.epilogue import activate, summed_to, through_activation
from kukri._backends.torch.matmul_weights import expanded
from kukri._backends.torch.precision import matched, stays_narrow, times, wide_dtype, widened
from kukri._backends.torch.transforms import may_learn
from kukri._specs.matmul import GATED, MATMUL, MatmulCall, matrix_shape

_DIFFERENTIABLE = (torch.bfloat16, torch.float16, torch.float32, torch.float64, torch.complex64, torch.complex128)
LARGE_GRADIENT = 1 << 22  # In elements. A smaller one may be read where it lies.


def _is_in_blocks(scale: Tensor, shape: tuple[int, ...], k_axis: int) -> bool:
    other_axis = -3 - k_axis
    lines = shape[other_axis] if len(shape) > 1 else 1
    if scale.dim() < 2:
        return scale.numel() not in (1, lines)
    return bool(scale.shape[k_axis] != 1 or scale.shape[other_axis] not in (1, lines))


def check_differentiable(call: MatmulCall, terms: Tensors) -> None:
    """For a call in which something requires a gradient."""
    a, b, reason = call.a, call.b, None
    if call.epilogue is not None or call.operands:
        reason = "an epilogue has no derivative"
    elif a.dtype not in _DIFFERENTIABLE and (a.requires_grad or b.requires_grad):
        reason = f"a has the dtype {a.dtype}"
    elif call.out_dtype is not None and call.out_dtype not in _DIFFERENTIABLE:
        reason = f"out_dtype is {call.out_dtype}"
    for name, operand, packing, k_axis in (("scale_a", a, None, -1), ("scale_b", b, call.packing, -2)):
        scale = terms.get(name)
        if scale is not None and scale.requires_grad and _is_in_blocks(scale, matrix_shape(operand, packing), k_axis):
            reason = "scales in blocks have no derivative"
    if reason is not None:
        raise no_gradient(reason)


def dtype_to_keep(call: MatmulCall, terms: Tensors) -> Any:
    """The dtype in which the gradients need x, the value before the activation. None if they do not."""
    a = call.a
    learns_scale = may_learn(terms.get("scale_d"))
    if call.activation is None and call.clamp is None and not learns_scale:
        return None
    if call.clamp is not None or call.scale_a is not None or call.scale_b is not None:
        return wide_dtype(a.dtype)
    if call.activation in GATED and a.dtype == torch.float16:  # Either half may overflow, where d does not.
        return wide_dtype(a.dtype)
    scalars = (call.alpha, call.scale_d, call.beta if "beta" in terms else call.beta or 1)
    is_narrow = stays_narrow(a, call.out_dtype, scalars, (call.bias, call.c))
    callers_dtype = getattr(call.pre_activation, "dtype", a.dtype)  # It gets a copy of x.
    return a.dtype if is_narrow and callers_dtype == a.dtype else wide_dtype(a.dtype)


def _aligned(grad: Tensor) -> Tensor:
    """Both products read the gradient, and each would copy it if its rows are not aligned, as with 50257 logits."""
    is_worth_it = type(grad) is Tensor and grad.element_size() == 2 and grad.numel() >= LARGE_GRADIENT
    copy = _core.try_aligned_copy(TORCH, grad) if is_worth_it else None
    return grad if copy is None else copy


def _dtype_of_parts(grad: Tensor, matrix: Tensor) -> Any:
    """An operand that is broadcast gets a sum over the batch, whose parts must not be rounded. None for any other."""
    return wide_dtype(grad.dtype) if math.prod(grad.shape[:-2]) != math.prod(matrix.shape[:-2]) else None


def _restored(grad: Tensor, matrix: Tensor, operand: Tensor) -> Tensor:
    return grad if grad.shape == operand.shape else grad.sum_to_size(matrix.shape).reshape(operand.shape)


class Backward:
    """One backward pass. A term of the call whose values were not saved is a Meta."""

    def __init__(self, backend: TorchBackend, call: MatmulCall, x: Tensor | None, wanted: set[str]) -> None:
        self._backend, self._call, self._x, self._wanted = backend, call, x, wanted
        self._found: dict[str, Tensor] = {}

    def gradients(self, of_d: Tensor | None, of_x: Tensor | None) -> dict[str, Tensor]:
        """x has a gradient of its own only in a second derivative."""
        if of_d is not None:
            grad, factor = self._through_epilogue(of_d), self._conjugate("scale_d")
            if of_x is not None:
                grad, factor = times(grad, factor) + of_x, 1.0
            self._through_sum(grad, factor)
        elif of_x is not None:
            self._through_sum(of_x, 1.0)
        return self._found

    def _give(self, name: str, grad: Tensor, factor: Any = 1.0) -> None:
        term = getattr(self._call, name)
        shape, dtype = term.shape, term.dtype
        grad = times(grad, factor, is_final=dtype == grad.dtype and shape == grad.shape)
        if name == "scale_a" and len(shape) == 1:
            self._found[name] = self._summed(name, grad, (*shape, 1), dtype).squeeze(-1)
        else:
            self._found[name] = self._summed(name, grad, shape, dtype)

    def _summed(self, name: str, grad: Tensor, shape: tuple[int, ...], dtype: Any) -> Tensor:
        """From a gradient for each element of the product to that of a term."""
        return summed_to(grad, shape, dtype)

    def _conjugate(self, name: str) -> Any:
        scalar = getattr(self._call, name)
        if type(scalar) is float or not isinstance(scalar, Tensor):
            return scalar.conjugate()
        return scalar.to(wide_dtype(self._call.a.dtype)).conj().resolve_conj().reshape(())

    def _through_epilogue(self, grad: Tensor) -> Tensor:
        """The gradient of x, but for the factor scale_d."""
        x = self._x
        clamps = self._call.clamp is not None and tuple(self._call.clamp) != (None, None)
        if x is None:
            if clamps or "scale_d" in self._wanted or self._call.activation not in (None, "none"):
                raise RuntimeError("this product was traced without gradients, and did not keep the x that they need")
            return grad
        if clamps or "scale_d" in self._wanted:
            activated = activate(self._call.activation, x)
            clamped = activated.clamp(*self._call.clamp) if clamps else activated
            if "scale_d" in self._wanted:
                self._give("scale_d", grad * clamped.conj())
            if clamps:
                grad = torch.where(clamped == activated, grad, 0)
        return through_activation(self._call.activation, x, grad)

    def _through_sum(self, grad: Tensor, factor: Any) -> None:
        """The gradient of x is `grad` times the scalar `factor`."""
        if "bias" in self._wanted:
            self._give("bias", grad, factor)
        if "c" in self._wanted:
            self._give("c", grad, factor * self._conjugate("beta"))
        if "beta" in self._wanted:
            self._give("beta", widened(grad) * widened(self._call.c).conj(), factor)

        if self._wanted.isdisjoint(("a", "b", "alpha", "scale_a", "scale_b")):
            return

        a, b = self._call.a, self._call.b
        if self._call.packing is not None:
            b = expanded(b, self._call.packing, self._call.permutation, a.dtype)
        # From here on a vector is a matrix of one row or column.
        if b.dim() == 1:
            b, grad = b.unsqueeze(-1), grad.unsqueeze(-1)
        if a.dim() == 1:
            a, grad = a.unsqueeze(0), grad.unsqueeze(-2)
        for name in ("alpha", "scale_a", "scale_b"):
            if name in self._wanted:
                self._to_factor(name, a, b, times(grad, factor))
        if "a" in self._wanted or "b" in self._wanted:
            self._to_operands(a, b, *self._scaled(grad, factor * self._conjugate("alpha")))

    def _factor(self, name: str) -> Tensor:
        """In a shape that broadcasts to the product."""
        factor = getattr(self._call, name)
        return factor.unsqueeze(-1) if name == "scale_a" and factor.dim() == 1 else factor

    def _matmul(self, left: Tensor, right: Tensor, **options: Any) -> Tensor:
        return self._backend.run(MATMUL, MatmulCall(left, right, max_sms=self._call.max_sms, **options), False)[0]

    def _product(self, left: Tensor, right: Tensor, **options: Any) -> Tensor:
        left, right, precision = matched(left, right, self._call.precision)
        return self._matmul(left, right, precision=precision, **options)

    def _to_factor(self, name: str, a: Tensor, b: Tensor, grad: Tensor, **groups: Any) -> None:
        others = {other: getattr(self._call, other) for other in ("alpha", "scale_a", "scale_b") if other != name}
        rest = self._product(a, b, out_dtype=wide_dtype(grad.dtype), **others, **groups)
        self._give(name, grad * rest.conj())

    def _scaled(self, grad: Tensor, alpha: Any) -> tuple[Tensor, Any]:
        """The gradient of a @ b, as a tensor of a's dtype or of float32, and a scalar factor."""
        for name in ("scale_a", "scale_b"):
            scale = getattr(self._call, name)
            if scale is not None and scale.numel() == 1:
                alpha = alpha * self._conjugate(name)
            elif scale is not None:
                grad = times(grad, self._factor(name))
        return grad if grad.dtype == self._call.a.dtype else widened(grad), alpha

    def _of_weights(self, a: Tensor, b: Tensor, grad: Tensor, **options: Any) -> Tensor:
        # A gradient that lies in memory as its weight does is stored without a copy.
        if b.stride(-2) == 1 and b.stride(-1) != 1:
            return self._product(grad.mT, a.conj(), **options).mT
        return self._product(a.mH, grad, **options)

    def _to_operands(self, a: Tensor, b: Tensor, grad: Tensor, alpha: Any) -> None:
        if b.dim() == 2:  # The batches are rows, over which one product sums.
            grad = grad.flatten(0, -2)
            if "a" in self._wanted and "b" in self._wanted:
                grad = _aligned(grad)
        if "a" in self._wanted:
            parts = None if b.dim() == 2 else _dtype_of_parts(grad, a)
            of_a = self._product(grad, b.mH, alpha=alpha, out_dtype=parts, batch_invariant=self._call.batch_invariant)
            self._found["a"] = of_a.view(self._call.a.shape) if b.dim() == 2 else _restored(of_a, a, self._call.a)
        if "b" in self._wanted:
            if b.dim() == 2:
                a = a.flatten(0, -2)
            of_b = self._of_weights(a, b, grad, alpha=alpha, out_dtype=_dtype_of_parts(grad, b))
            self._found["b"] = _restored(of_b, b, self._call.b)
