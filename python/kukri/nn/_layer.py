"""The settings that linear and convolutional layers share.

A layer is either of a class of kukri's or a converted one of the stock class, so what both need is a function.
"""

from abc import ABCMeta
from typing import TYPE_CHECKING, Any

import torch

from kukri._backends.torch.precision import autocast_dtype, precision_for
from kukri._base.op import SWITCHES, Activation, LinearPrecision
from kukri.nn._route import has_kernels, records_only_aten

SETTINGS = ("activation", "precision", "batch_invariant")


class _CountsConverted(ABCMeta):  # With this base, a user's subclass may still be an ABC.
    def __instancecheck__(cls, instance: Any) -> bool:
        """A converted layer is an instance of the class that its StandIn acts as."""
        method = vars(instance).get("__reduce_ex__") if isinstance(instance, torch.nn.Module) else None
        kind = getattr(getattr(method, "__self__", None), "kind", object)
        return issubclass(kind, cls) or super().__instancecheck__(instance)


class Layer(torch.nn.Module, metaclass=_CountsConverted):
    """A subclass has `_forward`, which a converted layer of the stock class runs with itself as `self`."""

    if TYPE_CHECKING:  # TorchScript reads annotations, and knows no Literal.
        activation: Activation | None
        precision: LinearPrecision | None

    # These defaults serve pickles that lack them.
    activation = None
    precision = None
    batch_invariant = False
    _where_faster = False  # From optimize(): calls that kukri is not known to make faster are PyTorch's.

    def __prepare_scriptable__(self) -> Any:
        return check_scriptable(self)


def activation_of(layer: Any) -> Any:
    """A program may keep a recorded output or a module of its own under this name."""
    activation = layer.activation
    return None if activation is None or isinstance(activation, (torch.Tensor, torch.nn.Module)) else activation


def without_fp8(precision: Any) -> Any:
    """For a linear layer's calls that do not run in FP8."""
    return None if precision == "fp8" else precision


def precision_of(precision: Any, x: torch.Tensor) -> Any:
    """A layer's own precision applies while x has the dtype that it is for."""
    return SWITCHES if precision is None else precision_for(autocast_dtype(x) or x.dtype, precision)


def needs_operator(layer: Any, x: Any) -> bool:
    """Whether PyTorch's layer would not do what the settings ask, and kukri's operator can be recorded instead."""
    if activation_of(layer) is None and without_fp8(layer.precision) is None and not layer.batch_invariant:
        return False
    return (
        isinstance(x, torch.Tensor)
        and not hasattr(x, "__tensor_flatten__")
        and not x.is_nested
        and has_kernels(x.device)
        and not torch._C._are_functorch_transforms_active()
        and not records_only_aten()
    )


def check_scriptable(layer: Any) -> Any:
    if activation_of(layer) is not None:
        raise NotImplementedError(f"TorchScript would lose the activation {layer.activation!r}: use torch.export")
    return layer


def describe_settings(layer: Any) -> str:
    values = activation_of(layer), layer.precision, layer.batch_invariant
    return "".join(f", {name}={value!r}" for name, value in zip(SETTINGS, values, strict=True) if value)
