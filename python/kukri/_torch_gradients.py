"""The gradients of the product. They are made of differentiable steps, so they have gradients too.

Nothing on the way to a gradient is rounded to 16 bits, except in the calls that stays_narrow() describes. Scalar
factors are collected, and left to the kernel as its alpha. Any other factor makes the gradient float32.
"""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from kukri._options import GATED, Matmul, Options
from kukri._packed import matrix_shape
from kukri._torch_adapter import TORCH
from kukri._torch_precision import matched, stays_narrow, times, wide_dtype, widened
from kukri._torch_weights import expanded

_aten = torch.ops.aten

# The options that may be tensors with gradients.
TERMS = ("c", "bias", "scale_a", "scale_b", "alpha", "beta", "scale_d")
_INDICES = ("permutation", "offsets", "counts", "gather", "scatter")
_DIFFERENTIABLE = (torch.bfloat16, torch.float16, torch.float32, torch.float64, torch.complex64, torch.complex128)
LARGE_GRADIENT = 1 << 22  # In elements. A smaller one may be read where it lies.
_UNGATED = {"swiglu": "silu", "geglu": "gelu", "geglu_tanh": "gelu_tanh"}


def any_requires_grad(values: Iterable[Any]) -> bool:
    """Whether autograd records a call with these arguments."""
    if torch.is_grad_enabled():
        for value in values:
            if getattr(value, "requires_grad", False):
                return True
    return False


def tensor_terms(options: Options) -> dict[str, Tensor]:
    found = {}
    for name in TERMS:
        value = getattr(options, name)
        # isinstance() is slow to say that something is not a tensor.
        if value is not None and type(value) is not float and isinstance(value, Tensor):
            found[name] = value
    return found


def _is_in_blocks(scale: Tensor, shape: tuple[int, ...], k_axis: int) -> bool:
    other_axis = -3 - k_axis
    lines = shape[other_axis] if len(shape) > 1 else 1
    if scale.dim() < 2:
        return scale.numel() not in (1, lines)
    return bool(scale.shape[k_axis] != 1 or scale.shape[other_axis] not in (1, lines))


def check_differentiable(a: Tensor, b: Tensor, options: Options, terms: dict[str, Tensor]) -> None:
    """For a call in which something requires a gradient."""
    reason = None
    if options.out is not None:
        reason = "out is given"
    elif options.epilogue is not None or options.operands:
        reason = "an epilogue has no derivative"
    elif a.dtype not in _DIFFERENTIABLE and (a.requires_grad or b.requires_grad):
        reason = f"a has the dtype {a.dtype}"
    elif options.out_dtype is not None and options.out_dtype not in _DIFFERENTIABLE:
        reason = f"out_dtype is {options.out_dtype}"
    for name, shape, k_axis in (("scale_a", a.shape, -1), ("scale_b", matrix_shape(b, options.packing), -2)):
        if name in terms and terms[name].requires_grad and _is_in_blocks(terms[name], shape, k_axis):
            reason = "scales in blocks have no derivative"
    if reason is not None:
        raise ValueError(f"an argument requires a gradient, and {reason}: detach it, or call under torch.no_grad()")


def dtype_to_keep(a: Tensor, options: Options, terms: dict[str, Tensor]) -> Any:
    """The dtype in which the gradients need x, the value before the activation. None if they do not."""
    learns_scale = "scale_d" in terms and terms["scale_d"].requires_grad
    if options.activation is None and options.clamp is None and not learns_scale:
        return None
    if options.clamp is not None or options.scale_a is not None or options.scale_b is not None:
        return wide_dtype(a.dtype)
    if options.activation in GATED and a.dtype == torch.float16:  # Either half may overflow, where d does not.
        return wide_dtype(a.dtype)
    scalars = (options.alpha, options.scale_d, options.beta if "beta" in terms else options.beta or 1)
    is_narrow = stays_narrow(a, options.out_dtype, scalars, (options.bias, options.c))
    callers = getattr(options.pre_activation, "dtype", a.dtype)  # It gets a copy of x.
    return a.dtype if is_narrow and callers == a.dtype else wide_dtype(a.dtype)


def remember(ctx: Any, a: Tensor, b: Tensor, options: Options, terms: dict[str, Tensor], x: Tensor | None) -> None:
    """Keeps what Backward needs."""
    ctx.set_materialize_grads(False)
    ctx.outlines = {name: (term.shape, term.dtype) for name, term in terms.items()}
    # Only beta's gradient needs the values of c, and none needs those of the bias. So they may change, or be freed.
    needs_c = "beta" in terms and terms["beta"].requires_grad
    kept = {name: term for name, term in terms.items() if name != "bias" and (name != "c" or needs_c)}
    kept.update((name, getattr(options, name)) for name in _INDICES if getattr(options, name) is not None)
    ctx.kept = tuple(kept)
    ctx.packing = options.packing
    ctx.stacks_b = b.dim() == (3 if options.packing is None else 2)
    ctx.numbers = {name: getattr(options, name) for name in ("alpha", "beta", "scale_d") if name not in terms}
    ctx.settings = (options.activation, options.clamp, options.precision, options.batch_invariant, options.max_sms)
    ctx.save_for_backward(a, b, x, *kept.values())


def _activate(name: str | None, x: Tensor) -> Tensor:
    if name in GATED:
        left, right = x.chunk(2, -1)
        return _activate(_UNGATED[str(name)], left) * right
    if name in ("gelu", "gelu_tanh"):
        return torch.nn.functional.gelu(x, approximate="none" if name == "gelu" else "tanh")
    return getattr(torch.nn.functional, str(name))(x) if name in ("relu", "silu") else x


def through_activation(name: str | None, x: Tensor, grad: Tensor) -> Tensor:
    """In the wider of the two dtypes, unless it only keeps or drops each element of the gradient."""
    if name in (None, "none"):
        return grad
    if name == "relu":
        return _aten.threshold_backward(grad, x, 0) if x.dtype == grad.dtype else grad.masked_fill(x <= 0, 0)
    if x.dtype != grad.dtype:
        x, grad = widened(x), widened(grad)
    if name in GATED:
        left, right = x.chunk(2, -1)
        inner = _UNGATED[str(name)]
        # A slope is about 1 at most, so the right half times it stays in range, where times the gradient it may not.
        return torch.cat([grad * through_activation(inner, left, right), grad * _activate(inner, left)], -1)
    if x.dtype == torch.float16:  # Where x has overflowed the slope is 0 or 1, and not NaN.
        x = x.clamp(-65504, 65504)
    if name != "silu":
        return _aten.gelu_backward(grad, x, approximate="none" if name == "gelu" else "tanh")
    if not torch.is_grad_enabled():
        return _aten.silu_backward(grad, x)
    sigmoid = widened(x).sigmoid()  # PyTorch's own kernel has no derivative.
    return (grad * sigmoid * (1 + x * (1 - sigmoid))).to(grad.dtype)


def summed_to(grad: Tensor, shape: tuple[int, ...], dtype: Any) -> Tensor:
    """Undoes broadcasting, and a real term's promotion to complex."""
    if grad.dtype.is_complex and not dtype.is_complex:
        grad = grad.real
    extra = grad.dim() - len(shape)
    axes = [axis for axis in range(grad.dim()) if axis < extra or shape[axis - extra] == 1]
    if axes:  # A term that is wider than the result gets a sum that is as exact as it can hold.
        grad = grad.sum(axes, dtype=grad.dtype if dtype == grad.dtype else torch.promote_types(grad.dtype, dtype))
    return grad if grad.shape == shape else grad.reshape(shape)


def _aligned(grad: Tensor) -> Tensor:
    """Both products read the gradient, and each would copy it if its rows are not aligned, as with 50257 logits."""
    is_worth_it = type(grad) is Tensor and grad.element_size() == 2 and grad.numel() >= LARGE_GRADIENT
    copy = TORCH.try_aligned_copy(grad) if is_worth_it else None
    return grad if copy is None else copy


def _dtype_of_parts(grad: Tensor, matrix: Tensor) -> Any:
    """An operand that is broadcast gets a sum over the batch, whose parts must not be rounded. None for any other."""
    return wide_dtype(grad.dtype) if math.prod(grad.shape[:-2]) != math.prod(matrix.shape[:-2]) else None


def _restored(grad: Tensor, matrix: Tensor, operand: Tensor) -> Tensor:
    return grad if grad.shape == operand.shape else grad.sum_to_size(matrix.shape).reshape(operand.shape)


class Backward:
    """One backward pass of a call that remember() has seen. `wanted` holds "a", "b" and names from TERMS."""

    def __init__(self, ctx: Any, wanted: set[str], matmul: Matmul) -> None:
        self._a, self._b, self._x, *kept = ctx.saved_tensors
        self._terms = dict(zip(ctx.kept, kept, strict=True), **ctx.numbers)
        self._activation, self._clamp, self._precision, self._batch_invariant, self._max_sms = ctx.settings
        self._outlines = ctx.outlines
        self._packing = ctx.packing
        self._wanted = wanted
        self._matmul = matmul
        self._found: dict[str, Tensor] = {}

    def gradients(self, of_d: Tensor | None, of_x: Tensor | None) -> dict[str, Tensor]:
        """x has a gradient of its own only in a second derivative."""
        if of_d is not None:
            grad, factor = self._through_finish(of_d), self._conjugate("scale_d")
            if of_x is not None:
                grad, factor = times(grad, factor) + of_x, 1.0
            self._through_sum(grad, factor)
        elif of_x is not None:
            self._through_sum(of_x, 1.0)
        return self._found

    def _give(self, name: str, grad: Tensor, factor: Any = 1.0) -> None:
        shape, dtype = self._outlines[name]
        grad = times(grad, factor, is_final=dtype == grad.dtype and shape == grad.shape)
        if name == "scale_a" and len(shape) == 1:
            self._found[name] = self._summed(name, grad, (*shape, 1), dtype).squeeze(-1)
        else:
            self._found[name] = self._summed(name, grad, shape, dtype)

    def _summed(self, name: str, grad: Tensor, shape: tuple[int, ...], dtype: Any) -> Tensor:
        """From a gradient for each element of the product to that of a term."""
        return summed_to(grad, shape, dtype)

    def _conjugate(self, name: str) -> Any:
        scalar = self._terms[name]
        if name not in self._outlines:
            return scalar.conjugate()
        return scalar.to(wide_dtype(self._a.dtype)).conj().resolve_conj().reshape(())

    def _through_finish(self, grad: Tensor) -> Tensor:
        """The gradient of x, but for the factor scale_d."""
        x = self._x
        clamps = self._clamp is not None and tuple(self._clamp) != (None, None)
        if x is None:
            if clamps or "scale_d" in self._wanted or self._activation not in (None, "none"):
                raise RuntimeError("this product was traced without gradients, and did not keep the x that they need")
            return grad
        if clamps or "scale_d" in self._wanted:
            activated = _activate(self._activation, x)
            clamped = activated.clamp(*self._clamp) if clamps else activated
            if "scale_d" in self._wanted:
                self._give("scale_d", grad * clamped.conj())
            if clamps:
                grad = torch.where(clamped == activated, grad, 0)
        return through_activation(self._activation, x, grad)

    def _through_sum(self, grad: Tensor, factor: Any) -> None:
        """The gradient of x is `grad` times the scalar `factor`."""
        if "bias" in self._wanted:
            self._give("bias", grad, factor)
        if "c" in self._wanted:
            self._give("c", grad, factor * self._conjugate("beta"))
        if "beta" in self._wanted:
            self._give("beta", widened(grad) * widened(self._terms["c"]).conj(), factor)

        if self._wanted.isdisjoint(("a", "b", "alpha", "scale_a", "scale_b")):
            return

        a, b = self._a, self._b
        if self._packing is not None:
            b = expanded(b, self._packing, self._terms.get("permutation"), a.dtype)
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
        factor = self._terms[name]
        return factor.unsqueeze(-1) if name == "scale_a" and factor.dim() == 1 else factor

    def _product(self, left: Tensor, right: Tensor, **options: Any) -> Tensor:
        left, right, precision = matched(left, right, self._precision)
        return self._matmul(left, right, Options(precision=precision, max_sms=self._max_sms, **options))

    def _to_factor(self, name: str, a: Tensor, b: Tensor, grad: Tensor, **groups: Any) -> None:
        others = {other: self._terms.get(other) for other in ("alpha", "scale_a", "scale_b") if other != name}
        rest = self._product(a, b, out_dtype=wide_dtype(grad.dtype), **others, **groups)
        self._give(name, grad * rest.conj())

    def _scaled(self, grad: Tensor, alpha: Any) -> tuple[Tensor, Any]:
        """The gradient of a @ b, as a tensor of a's dtype or of float32, and a scalar factor."""
        for name in ("scale_a", "scale_b"):
            if name in self._terms and self._terms[name].numel() == 1:
                alpha = alpha * self._conjugate(name)
            elif name in self._terms:
                grad = times(grad, self._factor(name))
        return grad if grad.dtype == self._a.dtype else widened(grad), alpha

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
            of_a = self._product(grad, b.mH, alpha=alpha, out_dtype=parts, batch_invariant=self._batch_invariant)
            self._found["a"] = of_a.view(self._a.shape) if b.dim() == 2 else _restored(of_a, a, self._a)
        if "b" in self._wanted:
            if b.dim() == 2:
                a = a.flatten(0, -2)
            of_b = self._of_weights(a, b, grad, alpha=alpha, out_dtype=_dtype_of_parts(grad, b))
            self._found["b"] = _restored(of_b, b, self._b)
