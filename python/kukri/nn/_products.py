"""A linear layer's product and its gradients, at little cost to the host: eager, under autograd and compiled."""

import functools
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._subclasses import FakeTensor
from torch._subclasses.functional_tensor import FunctionalTensor
from torch.compiler import is_dynamo_compiling
from torch.utils._python_dispatch import _get_current_dispatch_mode_stack

from kukri._backends.torch.adapter import TORCH
from kukri._backends.torch.direct import has_function_mode, skip_dispatcher
from kukri._core import __version__
from kukri.nn._accumulation import existing_gradient, nothing_more_for
from kukri.nn._inductor import register_rewrites
from kukri.nn._plan import plan_for
from kukri.nn._route import are_plain, autocast, records, takes

_is_autocasting = torch._C._is_any_autocast_enabled
_count_function_modes = torch._C._len_torch_function_stack


def by_pytorch(x: Tensor, weight: Tensor, bias: Tensor | None, transposed: bool) -> Tensor:
    return torch.nn.functional.linear(x, weight.t() if transposed else weight, bias)


def data_gradient(dy: Tensor, weight: Tensor, transposed: bool) -> Tensor:
    return by_pytorch(dy, weight, None, not transposed)


def _rows(tensor: Tensor) -> Tensor:
    return tensor.reshape(-1, tensor.shape[-1])


def bias_gradient(dy: Tensor, dtype: Any) -> Tensor:
    return _rows(dy).sum(0, dtype=torch.promote_types(dy.dtype, dtype)).to(dtype)


def weight_gradient(x: Tensor, dy: Tensor, bias_dtype: Any, transposed: bool) -> list[Tensor]:
    dw = _rows(x).t() @ _rows(dy) if transposed else _rows(dy).t() @ _rows(x)
    return [dw] if bias_dtype is None else [dw, bias_gradient(dy, bias_dtype)]


def accumulated(products: Any, into: Tensor | None, *arguments: Any) -> list[Tensor] | None:
    """As weight_gradient(), if the weight's can be added to `into`, which is from existing_gradient()."""
    made = None if into is None else products.weight_gradient(*arguments, into)
    return None if made is None or into is None else [nothing_more_for(into), *made]


class _Recorded(torch.autograd.Function):
    """Gives a result its place in the graph.

    That comes before the product's launch. Checkpointing stops its second run once the last tensor has been saved, and
    so spares a block's last product.
    """

    @staticmethod
    def forward(ctx: Any, state: tuple[Tensor, Any, bool], x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        y, products, transposed = state
        _, needs_x, needs_weight, needs_bias = ctx.needs_input_grad
        ctx.state = products, transposed, bias.dtype if needs_bias else None  # type: ignore[union-attr]
        ctx.save_for_backward(x if needs_weight else None, weight if needs_x else None)
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        """PyTorch makes the gradients that are differentiated again, and any that `products` declines."""
        products, transposed, bias_dtype = ctx.state
        x, weight = ctx.saved_tensors
        ours = not (is_dynamo_compiling() or torch.is_grad_enabled())
        dx = None
        if weight is not None:
            dx = products.data_gradient(dy, weight, transposed) if ours else None
            if dx is None:
                dx = data_gradient(dy, weight, transposed)
        if x is None:
            return None, dx, None, None if bias_dtype is None else bias_gradient(dy, bias_dtype)
        arguments, made = (x, dy, bias_dtype, transposed), None
        if ours and type(products) is not Operators:
            made = accumulated(products, existing_gradient(ctx, 1), *arguments)
        made = made or (products.weight_gradient(*arguments) if ours else None) or weight_gradient(*arguments)
        return None, dx, made[0], None if bias_dtype is None else made[1]


# Function.apply() spends about a microsecond in Python. Outside torch.func it ends up calling this.
_apply = super(torch.autograd.Function, _Recorded).apply


def _multiply(products: Any, x: Tensor, weight: Tensor, bias: Tensor | None, transposed: bool) -> Tensor | None:
    if not torch.is_grad_enabled():
        return products.forward(x, weight, bias, transposed)

    def record(y: Tensor) -> Tensor:
        return _apply((y, products, transposed), x, weight, bias) if records(weight, x, bias) else y

    return products.forward(x, weight, bias, transposed, record)


def multiply(
    x: Any, weight: Any, bias: Any, transposed: bool, peers: str, precision: str | None, batch_invariant: bool
) -> Tensor | None:
    """None if the call is PyTorch's to make."""
    if is_dynamo_compiling():
        if not takes(x, weight, bias):
            return None
        return _OPS.linear(*autocast(x, weight), bias, transposed, plan_text(peers, precision, batch_invariant))
    if _count_function_modes() and has_function_mode():
        return None
    if _is_autocasting():
        if not takes(x, weight, bias):
            return None
        x, weight = autocast(x, weight)
    return _multiply(plan_for(peers, precision, batch_invariant).products, x, weight, bias, transposed)


# torch.compile records kukri::linear, which then falls apart into operators that have no Python between the dispatcher
# and the extension. `plan` is from plan_text(). No exported program holds any of them.
_LIBRARY = torch.library.Library("kukri", "FRAGMENT")
_LIBRARY.define("linear(Tensor x, Tensor weight, Tensor? bias, bool transposed, str plan) -> Tensor")
_LIBRARY.define("linear_forward(Tensor x, Tensor weight, Tensor? bias, bool transposed, str plan) -> Tensor")
_LIBRARY.define("linear_data_gradient(Tensor dy, Tensor weight, bool transposed, str plan) -> Tensor")
_LIBRARY.define(
    "linear_weight_gradient(Tensor x, Tensor dy, ScalarType? bias_dtype, bool transposed, str plan) -> Tensor[]"
)
_OPS = torch.ops.kukri


def plan_text(peers: str, precision: str | None, batch_invariant: bool) -> str:
    """With the version, since the compiler's cache on disk holds what the operators fell apart into."""
    return f"{__version__} {peers} {precision} {batch_invariant}"


class Settings(NamedTuple):
    peers: str
    precision: str | None
    batch_invariant: bool


@functools.cache
def settings_of(plan: str) -> Settings:
    _, peers, precision, batch_invariant = plan.split(" ")
    return Settings(peers, None if precision == "None" else precision, batch_invariant == "True")


@functools.cache
def products_of(plan: str) -> Any:
    return plan_for(*settings_of(plan)).products


class Operators:
    """Stands for a Plan's products while a graph is traced."""

    def __init__(self, plan: str) -> None:
        self._plan = plan
        register_rewrites()

    def forward(self, x: Tensor, weight: Tensor, bias: Tensor | None, transposed: bool, record: Any = None) -> Tensor:
        with torch.no_grad():
            y = _OPS.linear_forward(x, weight, bias, transposed, self._plan)
        return y if record is None else record(y)

    def data_gradient(self, *arguments: Any) -> Tensor:
        return _OPS.linear_data_gradient(*arguments, self._plan)

    def weight_gradient(self, *arguments: Any) -> Any:
        return _OPS.linear_weight_gradient(*arguments, self._plan)


def forward_by_pytorch(x: Tensor, weight: Tensor, bias: Tensor | None, transposed: bool, _plan: str = "") -> Tensor:
    """Autocast has left the bias as it was."""
    return by_pytorch(x, weight, None if bias is None else bias.to(x.dtype), transposed)


def _only_traces(mode: Any) -> bool:
    """Checkpointing has a mode too. A user's policy for it names PyTorch's operators, and PyTorch's own names none."""
    policy = getattr(mode, "policy_fn", None)
    return bool(mode.is_infra_mode() or getattr(policy, "__module__", "").startswith("torch."))


def is_only_traced(x: Tensor) -> bool:
    return isinstance(x, FakeTensor | FunctionalTensor) and all(map(_only_traces, _get_current_dispatch_mode_stack()))


def linear(x: Tensor, weight: Tensor, bias: Tensor | None, transposed: bool, plan: str) -> Tensor:
    y = None
    if are_plain(x, weight, bias):
        y = _multiply(products_of(plan), x, weight, bias, transposed)
    elif is_only_traced(x):
        y = _multiply(Operators(plan), x, weight, bias, transposed)
    return forward_by_pytorch(x, weight, bias, transposed) if y is None else y


def linear_forward(x: Tensor, weight: Tensor, bias: Tensor | None, transposed: bool, plan: str) -> Tensor:
    y = products_of(plan).forward(x, weight, bias, transposed)
    return forward_by_pytorch(x, weight, bias, transposed).contiguous() if y is None else y


def linear_data_gradient(dy: Tensor, weight: Tensor, transposed: bool, plan: str) -> Tensor:
    dx = products_of(plan).data_gradient(dy, weight, transposed)
    return data_gradient(dy, weight, transposed).contiguous() if dx is None else dx


def linear_weight_gradient(x: Tensor, dy: Tensor, bias_dtype: Any, transposed: bool, plan: str) -> list[Tensor]:
    made = products_of(plan).weight_gradient(x, dy, bias_dtype, transposed)
    return made or weight_gradient(x, dy, bias_dtype, transposed)


def _fake_product(x: Tensor, weight: Tensor, axis: int) -> Tensor:
    torch._check(x.shape[-1] == weight.shape[1 - axis], lambda: f"{x.shape} does not suit a weight of {weight.shape}")
    return x.new_empty((*x.shape[:-1], weight.shape[axis]))


def _fake_weight_gradient(x: Tensor, dy: Tensor, bias_dtype: Any, transposed: bool, _plan: str) -> list[Tensor]:
    shape = (x.shape[-1], dy.shape[-1]) if transposed else (dy.shape[-1], x.shape[-1])
    return [x.new_empty(shape), *([] if bias_dtype is None else [dy.new_empty(dy.shape[-1], dtype=bias_dtype)])]


def _by_extension(method: str) -> Any:
    return lambda *arguments: getattr(products_of(arguments[-1]), method)(*arguments[:-1])


def implement(library: Any, name: str, kernel: Any, fake: Any, attempt: Any = None) -> None:
    """For an operator that autograd never records. For `attempt`, see skip_dispatcher()."""

    def if_plain(*arguments: Any) -> Any:
        return kernel(*arguments) if TORCH.takes(arguments[0]) else None

    skip_dispatcher(getattr(_OPS, name).default, attempt or if_plain)
    library.impl(name, kernel, "CompositeExplicitAutograd")
    library.impl(name, torch.library.fallthrough_kernel, "Autograd")
    torch.library.register_fake(f"kukri::{name}", fake, lib=library)


_LIBRARY.impl("linear", linear, "CompositeImplicitAutograd")
for _name, _kernel, _fake in (
    (
        "linear_forward",
        linear_forward,
        lambda x, weight, _b, transposed, _p: _fake_product(x, weight, int(transposed)),
    ),
    (
        "linear_data_gradient",
        linear_data_gradient,
        lambda dy, weight, transposed, _p: _fake_product(dy, weight, 1 - transposed),
    ),
    ("linear_weight_gradient", linear_weight_gradient, _fake_weight_gradient),
):
    implement(_LIBRARY, _name, _kernel, _fake, _by_extension(_name.removeprefix("linear_")))
