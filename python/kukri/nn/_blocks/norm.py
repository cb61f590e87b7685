"""Recognises an RMSNorm that is written as several of PyTorch's operators, and runs it as one kernel for each pass."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling
from torch.nn.parameter import is_lazy

from kukri._backends.torch.adapter import TORCH
from kukri._ops.norms import RMS_NORM, RMS_NORM_BACKWARD
from kukri.nn._blocks.outline import Outline, UnrecognisedError, as_function, random_values
from kukri.nn._route import records, takes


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
    y = TORCH.run(RMS_NORM.native, (_rows(x), weight.contiguous(), None, eps, None))[0]
    y.resize_(x.shape)  # A view could not be changed in place once it is recorded.
    return _apply((y, eps), x, weight) if records(x, weight, None) else y


class Norm(NamedTuple):
    outline: Outline
    eps: float
    adds_one: bool  # To the weight.

    def why_not(self, _block: Any, _dtype: Any) -> str | None:
        return None

    def _factors(self, weight: Tensor) -> Tensor:
        return weight.float() + 1 if self.adds_one else weight

    def run(self, block: Any, x: Tensor) -> Tensor | None:
        """torch.compile makes one kernel of it too, which also takes in its neighbours."""
        if is_dynamo_compiling():
            return None
        weight = getattr(block, self.outline.parameters[0])
        if not takes(x, weight) or weight is None or weight.dim() != 1:
            return None
        if (x.dtype, x.device, x.shape[-1:]) != (weight.dtype, weight.device, weight.shape):
            return None
        return _normalise(x, self._factors(weight), self.eps)

    def rehearse(self, block: Any, like: Tensor, gradients: bool) -> None:
        stock = getattr(block, self.outline.parameters[0])
        weight = like.new_empty(stock.shape, dtype=stock.dtype).requires_grad_(stock.requires_grad)
        x = weight.new_empty(2, len(weight)).requires_grad_(gradients)
        y = _normalise(x, self._factors(weight), self.eps)
        if gradients:
            torch.autograd.grad(y, [each for each in (x, weight) if each.requires_grad], y.detach())


def is_candidate(module: Any) -> bool:
    return not module._modules and [is_lazy(each) or each.dim() != 1 for each in module.parameters()] == [False]


def recognise(block: Any, outline: Outline) -> Norm:
    """It must work in float32 for 16-bit operands, so that autocast makes no difference to it."""
    (name,) = outline.parameters
    width = len(getattr(block, name))

    def run(x: Tensor, weight: Tensor) -> Tensor:
        return as_function(block, outline, {name: weight.clone()})(x)

    tiny = torch.full((1, width), 2.0**-50, device="cpu", dtype=torch.float32)
    adds_one = bool(run(tiny, torch.zeros_like(tiny[0])).any())
    factor = run(tiny, torch.full_like(tiny[0], 1 - adds_one))[0, 0].item() / 2.0**-50
    eps = float(f"{factor**-2:.6g}") if factor < 2.0**49 else 0.0
    generator = torch.Generator().manual_seed(0)
    for dtype, tokens in (
        (torch.float32, (7,)),
        (torch.float32, (2, 3, 4)),
        (torch.float16, (2, 5)),
        (torch.bfloat16, (3,)),
    ):
        scales = random_values(generator, *tokens, 1).clamp(-60, 60) * (1e-3 if dtype == torch.float32 else 1)
        x, weight = (random_values(generator, *tokens, width) * scales).to(dtype), random_values(generator, width) / 1e3
        weight, before = weight.to(dtype), x.double()
        found = run(x, weight)
        normal = before * (before.square().mean(-1, keepdim=True) + eps).rsqrt()
        error = (found - normal * (weight.double() + adds_one)).abs()
        bound = (
            max(2 * torch.finfo(dtype).eps, 4e-6) * normal.abs() * (weight.abs() + adds_one) + torch.finfo(dtype).tiny
        )
        if (found.dtype, found.shape) != (dtype, x.shape) or not (error <= bound).all() or not x.double().equal(before):
            raise UnrecognisedError("it computes something other than an RMSNorm in float32")
    return Norm(outline, eps, adds_one)
