"""torch.ops.kukri.matmul: the product as PyTorch's tracers see it. It changes no argument."""

import numbers
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd import forward_ad

from kukri._options import GATED, Options, beta_for
from kukri._packed import matrix_shape
from kukri._torch_adapter import TORCH
from kukri._torch_rows import written_rows

_SCHEMA = """(Tensor a, Tensor b, Tensor? c, Tensor? bias, Tensor? scale_a, Tensor? scale_b, Tensor? alpha_tensor,
    Tensor? beta_tensor, Tensor? scale_d_tensor, Tensor[] operands, str operand_names, Scalar alpha, Scalar beta,
    Scalar scale_d, str? activation, float? low, float? high, str? epilogue, str? precision, bool batch_invariant,
    int? max_sms, ScalarType? out_dtype, ScalarType? x_dtype, bool finds_amax, int[]? packing, Tensor? permutation,
    Tensor? offsets, Tensor? counts, Tensor? gather, Tensor? scatter, SymInt? out_rows, bool zero_unused) -> Tensor[]"""
_NO_JVP = "kukri has no forward-mode derivative (jvp): use backward() or torch.autograd.grad()"


class Arguments(NamedTuple):
    """The operator's. A scalar is its tensor if it has one, and otherwise its number."""

    a: Tensor
    b: Tensor
    c: Tensor | None
    bias: Tensor | None
    scale_a: Tensor | None
    scale_b: Tensor | None
    alpha_tensor: Tensor | None
    beta_tensor: Tensor | None
    scale_d_tensor: Tensor | None
    operands: list[Tensor]
    operand_names: str
    alpha: complex
    beta: complex
    scale_d: complex
    activation: str | None
    low: float | None
    high: float | None
    epilogue: str | None
    precision: str | None
    batch_invariant: bool
    max_sms: int | None
    out_dtype: Any
    x_dtype: Any  # If set, the second result is x.
    finds_amax: bool  # If set, the last result is the largest magnitude.
    packing: list[int] | None
    permutation: Tensor | None
    offsets: Tensor | None
    counts: Tensor | None
    gather: Tensor | None
    scatter: Tensor | None
    out_rows: int | None
    zero_unused: bool

    def options(self, x: Tensor | None = None, amax: Tensor | None = None) -> Options:
        return Options(
            alpha=self.alpha if self.alpha_tensor is None else self.alpha_tensor,
            scale_a=self.scale_a,
            scale_b=self.scale_b,
            beta=self.beta if self.beta_tensor is None else self.beta_tensor,
            c=self.c,
            bias=self.bias,
            pre_activation=x,
            activation=self.activation,
            clamp=None if self.low is None and self.high is None else (self.low, self.high),
            epilogue=self.epilogue,
            operands=dict(zip(self.operand_names.split(","), self.operands, strict=True)) if self.operands else None,
            amax=amax,
            scale_d=self.scale_d if self.scale_d_tensor is None else self.scale_d_tensor,
            precision=self.precision,
            batch_invariant=self.batch_invariant,
            max_sms=self.max_sms,
            out_dtype=self.out_dtype,
            packing=self.packing,
            permutation=self.permutation,
            offsets=self.offsets,
            counts=self.counts,
            gather=self.gather,
            scatter=self.scatter,
            out_rows=self.out_rows,
            zero_unused=self.zero_unused,
        )

    def second_outputs(self) -> tuple[Tensor | None, Tensor | None]:
        x = None
        if self.x_dtype is not None:
            x = self.a.new_empty(product_shape(self.a, self.b, self.options()), dtype=self.x_dtype)
        return x, self.a.new_zeros((), dtype=torch.float32) if self.finds_amax else None


def product_shape(a: Tensor, b: Tensor, options: Options) -> list[int]:
    """Before any activation or scatter. The extents may be symbolic."""
    left, right = tuple(a.shape), matrix_shape(b, options.packing)
    if not left or not right or left[-1] != right[-min(len(right), 2)]:
        raise ValueError(f"a has the shape {left} and b {right}: b needs as many rows as a has columns")
    if options.offsets is not None:
        if len(right) == 2:
            return [options.offsets.shape[0], left[0], right[1]]
        return [left[0] if options.gather is None else options.gather.shape[0], right[-1]]
    batch = left[:-2] if len(right) <= 2 else torch.broadcast_shapes(left[:-2], right[:-2])
    return [*batch, *left[-2:-1], *right[1:][-1:]]


def _present(*tensors: Tensor | None) -> list[Tensor]:
    return [tensor for tensor in tensors if tensor is not None]


def _compute(*values: Any) -> list[Tensor]:
    check_no_tangents()
    call = Arguments(*values)
    x, amax = call.second_outputs()
    return _present(TORCH.matmul(call.a, call.b, call.options(x, amax)), x, amax)


def _outline(*values: Any) -> list[Tensor]:
    call = Arguments(*values)
    shape = product_shape(call.a, call.b, call.options())
    if call.out_rows is not None:
        shape[0] = call.out_rows
    if call.activation in GATED:
        shape[-1] //= 2
    scaled = call.scale_a is not None or call.scale_b is not None
    dtype = call.out_dtype or getattr(torch, TORCH.default_result_dtype(call.a.dtype, scaled))
    return _present(call.a.new_empty(shape, dtype=dtype), *call.second_outputs())


OPERATOR = torch.library.custom_op("kukri::matmul", _compute, mutates_args=(), schema=" ".join(_SCHEMA.split()))
OPERATOR.register_fake(_outline)


def split_scalar(name: str, scalar: Any) -> tuple[Tensor | None, complex]:
    if isinstance(scalar, Tensor):
        return scalar, 1.0
    if isinstance(scalar, (float, int, complex, torch.SymFloat, torch.SymInt)):
        return None, scalar
    if isinstance(scalar, numbers.Complex):
        return None, float(scalar) if isinstance(scalar, numbers.Real) else complex(scalar)
    raise TypeError(f"{name} has the type {type(scalar).__name__}: it must be a number, or a tensor with one element")


def refuse_tangents(values: Iterable[Any]) -> None:
    """An operator would lose them in silence. Under torch.func, those of an outer transform cannot be seen."""
    if forward_ad._current_level < 0:
        return
    if torch._C._are_functorch_transforms_active() or any(
        isinstance(value, Tensor) and forward_ad.unpack_dual(value).tangent is not None for value in values
    ):
        raise NotImplementedError(_NO_JVP)


def call_operator(operator: Any, *arguments: Any) -> Any:
    """After refuse_tangents(), which it tells check_no_tangents() of."""
    if forward_ad._current_level < 0 or torch.compiler.is_compiling():
        return operator(*arguments)
    with forward_ad._set_fwd_grad_enabled(False):
        return operator(*arguments)


def check_no_tangents() -> None:
    """For an operator's kernel, which cannot see them. A compiled or exported program calls it with no other check."""
    if forward_ad._current_level >= 0 and forward_ad._is_fwd_grad_enabled():
        raise NotImplementedError(_NO_JVP)


def result_dtype(out: Any, out_dtype: Any) -> Any:
    """The out_dtype of an operator whose result is then copied to `out`."""
    if out is None:
        return out_dtype
    if not isinstance(out, Tensor):
        raise TypeError(f"out has the type {type(out).__name__}: it must be a torch.Tensor, like the first argument")
    if out_dtype not in (None, out.dtype):
        raise TypeError(f"out has the dtype {out.dtype}, and out_dtype is {out_dtype}")
    return out.dtype


def check_shape(name: str, destination: Tensor, shape: Sequence[int]) -> None:
    if tuple(destination.shape) != tuple(shape):
        raise ValueError(f"{name} has the shape {tuple(destination.shape)}: it must be {tuple(shape)}")


def arguments_of(a: Tensor, b: Tensor, options: Options, x_dtype: Any = None) -> Arguments:
    alpha_tensor, alpha = split_scalar("alpha", options.alpha)
    beta_tensor, beta = split_scalar("beta", beta_for(options.c, options.beta))
    scale_d_tensor, scale_d = split_scalar("scale_d", options.scale_d)
    low, high = (None, None) if options.clamp is None else options.clamp
    operands = options.operands or {}
    out_dtype = result_dtype(options.out, options.out_dtype)
    if x_dtype is None and options.pre_activation is not None:
        x_dtype = options.pre_activation.dtype
    packing = None if options.packing is None else list(options.packing)
    # fmt: off
    return Arguments(a, b, options.c, options.bias, options.scale_a, options.scale_b, alpha_tensor, beta_tensor,
                     scale_d_tensor, list(operands.values()), ",".join(operands), alpha, beta, scale_d,
                     options.activation, low, high, options.epilogue, options.precision, options.batch_invariant,
                     options.max_sms, out_dtype, x_dtype, options.amax is not None, packing, options.permutation,
                     options.offsets, options.counts, options.gather, options.scatter, options.out_rows,
                     options.zero_unused)
    # fmt: on


def _rounded(value: Tensor, dtype: Any) -> Tensor:
    """As a kernel stores it: to nearest, and saturating in integers and float8, where a cast does neither."""
    if value.dtype == dtype or dtype.is_complex or (dtype.is_floating_point and dtype.itemsize > 1):
        return value.to(dtype)
    if dtype.is_floating_point:
        return value.clamp(torch.finfo(dtype).min, torch.finfo(dtype).max).to(dtype)
    return value.double().round().nan_to_num().clamp(torch.iinfo(dtype).min, torch.iinfo(dtype).max).to(dtype)


def deliver(name: str, value: Tensor, options: Options) -> Tensor:
    """Copies what the kernel wrote of `value` to the option "out" or "pre_activation"."""
    destination = getattr(options, name)
    check_shape(name, destination, value.shape)
    is_whole = name == "out" and options.zero_unused
    written = None if is_whole else written_rows(value, options, options.scatter if name == "out" else None)
    value = _rounded(value.detach(), destination.dtype)
    return destination.copy_(value if written is None else torch.where(written, value, destination))


def through_operator(a: Tensor, b: Tensor, options: Options, x_dtype: Any = None) -> Tensor:
    """What the call writes gets a copy of the operator's result. With `x_dtype`, it keeps x for autograd."""
    results = call_operator(torch.ops.kukri.matmul, *arguments_of(a, b, options, x_dtype))
    if options.pre_activation is not None:
        deliver("pre_activation", results[1], options)
    if options.amax is not None:
        options.amax.copy_(torch.maximum(options.amax, results[-1]))
    return results[0] if options.out is None else deliver("out", results[0], options)
