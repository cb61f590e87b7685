"""Recognises an RMSNorm that is written as several of PyTorch's operators, and runs it as one kernel for each pass."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling
from torch.nn.parameter import is_lazy

from kukri._backends.torch.adapter import TORCH
from kukri._backends.torch.precision import HALVES
from kukri._ops.norms import RMS_NORM, RMS_NORM_BACKWARD
from kukri.nn._blocks.outline import Outline, UnrecognisedError, as_function, random_values
from kukri.nn._route import records, takes

_VANISHING = 2.0**-80  # Its square is 0 in float32.


def _rows(tensor: Tensor) -> Tensor:
    return tensor.contiguous().view(-1, tensor.shape[-1])


def _gradients_by_pytorch(dy: Tensor, x: Tensor, weight: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    factor = (x.float().square().mean(-1, keepdim=True) + eps).rsqrt()
    normal, weighed = x * factor, dy.float() * weight
    dx = (weighed - normal * (weighed * normal).mean(-1, keepdim=True)) * factor
    return dx.to(x.dtype), (dy * normal).reshape(-1, len(weight)).sum(0).to(weight.dtype)


class _Recorded(torch.autograd.Function):
    """Gives a result that has been made already its place in the graph."""

    @staticmethod
    def forward(ctx: Any, state: tuple[Tensor, float], x: Tensor, weight: Tensor) -> Tensor:
        y, ctx.eps = state
        ctx.save_for_backward(x, weight)
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        """PyTorch makes the gradients that are watched, batched or differentiated again."""
        x, weight = ctx.saved_tensors
        if is_dynamo_compiling() or torch.is_grad_enabled() or not takes(dy):
            return None, *_gradients_by_pytorch(dy, x, weight, ctx.eps)
        call = _rows(x), weight.contiguous(), _rows(dy), None, ctx.eps, None, ctx.needs_input_grad[2]
        dx, *dweight = TORCH.run(RMS_NORM_BACKWARD.native, call)
        return None, dx.view(x.shape), dweight[0] if dweight else None


_apply = super(torch.autograd.Function, _Recorded).apply


def _normalise(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    learns = records(x, weight, None)
    if learns and x.dtype in HALVES:  # The stock norm keeps a copy in float32, so a model may change x in place.
        x = x.clone(memory_format=torch.contiguous_format)
    y = TORCH.run(RMS_NORM.native, (_rows(x), weight.contiguous(), None, eps, None))[0]
    y.resize_(x.shape)  # A view could not be changed in place once it is recorded.
    return _apply((y, eps), x, weight) if learns else y


class Norm(NamedTuple):
    outline: Outline
    eps: float
    adds_one: bool  # To the weight.
    width: int

    def why_not(self, block: Any, _dtype: Any) -> str | None:
        is_same = getattr(block, self.outline.parameters[0]).shape == (self.width,)
        return None if is_same else "its weight's shape has changed since optimize()"

    def _factors(self, weight: Tensor) -> Tensor:
        return weight.float() + 1 if self.adds_one else weight

    def run(self, block: Any, x: Tensor) -> Tensor | None:
        """torch.compile makes one kernel of it too, which also takes in its neighbours."""
        if is_dynamo_compiling():
            return None
        weight = getattr(block, self.outline.parameters[0])
        if not takes(x, weight) or weight is None or weight.shape != (self.width,):
            return None
        if (x.dtype, x.device, x.shape[-1:]) != (weight.dtype, weight.device, weight.shape):
            return None
        if x.is_contiguous():
            return _normalise(x, self._factors(weight), self.eps)
        # The result lies in memory as x does.
        order = sorted(range(x.dim()), key=x.stride, reverse=True)
        if order[-1] != x.dim() - 1 or 0 in x.stride():
            return None
        y = _normalise(x.permute(order), self._factors(weight), self.eps)
        return y.permute([order.index(axis) for axis in range(x.dim())])

    def rehearse(self, block: Any, like: Tensor, gradients: bool) -> None:
        stock = getattr(block, self.outline.parameters[0])
        weight = like.new_empty(stock.shape, dtype=stock.dtype).requires_grad_(stock.requires_grad)
        x = weight.new_empty(2, len(weight)).requires_grad_(gradients)
        y = _normalise(x, self._factors(weight), self.eps)
        if gradients:
            torch.autograd.grad(y, [each for each in (x, weight) if each.requires_grad], y.detach())


def is_candidate(module: Any) -> bool:
    return not module._modules and [is_lazy(each) or each.dim() != 1 for each in module.parameters()] == [False]


def shapes_of(block: Any) -> tuple[Any, ...]:
    return tuple(each.shape for each in block.parameters())


def _agrees(norm: Norm, found: Tensor, x: Tensor, weight: Tensor) -> bool:
    exact, limits = x.double(), torch.finfo(x.dtype)
    normal = exact * (exact.square().mean(-1, keepdim=True) + norm.eps).rsqrt()
    error = (found - normal * (weight.double() + norm.adds_one)).abs()
    bound = max(2 * limits.eps, 4e-6) * normal.abs() * (weight.abs() + norm.adds_one) + limits.tiny
    return (found.dtype, found.shape) == (x.dtype, x.shape) and bool((error <= bound).all())


def recognise(block: Any, outline: Outline) -> Norm:
    """It must work in float32 for 16-bit operands, so that autocast makes no difference to it."""
    (name,) = outline.parameters
    width = len(getattr(block, name))

    def run(x: Tensor, weight: Tensor) -> Tensor:
        given = x.clone()
        y = as_function(block, outline, {name: weight.clone()})(given)
        if not given.equal(x):
            raise UnrecognisedError("it changes its input")
        return y

    ones = torch.ones(1, width, device="cpu", dtype=torch.float32)
    adds_one = bool(run(ones, 0 * ones[0]).any())
    factor = run(ones * _VANISHING, ones[0] - adds_one * 1.0)[0, 0].item() / _VANISHING
    norm = Norm(outline, float(f"{factor**-2:.6g}"), adds_one, width)
    generator = torch.Generator().manual_seed(0)
    # Where eps goes in the formula shows only in rows whose squares are near it. In float16 large ones overflow.
    near = 1e-2 * norm.eps**0.5 or 1e-14
    for dtype, tokens, scale in (
        (torch.float32, (7,), near),
        (torch.float32, (2, 3, 4), 1e-3),
        (torch.float32, (3,), 1e3),
        (torch.float16, (2, 5), 50),
        (torch.bfloat16, (3,), 1),
    ):
        x = (random_values(generator, *tokens, width) * scale).to(dtype)
        weight = (random_values(generator, width) / 1e3).to(dtype)
        if not _agrees(norm, run(x, weight), x, weight):
            raise UnrecognisedError("it computes something other than an RMSNorm in float32")
    return norm
