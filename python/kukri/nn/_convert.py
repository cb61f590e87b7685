"""Makes a model's layers use kukri. Each stays the same object, of the same class."""

import importlib
import sys
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

import torch

from kukri._base.op import LinearPrecision, Precision
from kukri.nn import _blocks, _conv, _fp8, _warm_up
from kukri.nn._layer import SETTINGS, without_fp8
from kukri.nn._linear import Linear, Product, TransposedLinear, shape_of
from kukri.nn._plan import describe, plan_for
from kukri.nn._stand_in import StandIn

Module = TypeVar("Module", bound=torch.nn.Module)


def transformers_part(model: torch.nn.Module) -> Any:
    """kukri.nn.transformers if the model has any of that package's classes, or else None."""
    kinds = {kind for module in model.modules() for kind in type(module).__mro__}
    if any(getattr(kind, "__module__", "").startswith("transformers.") for kind in kinds):
        return importlib.import_module("kukri.nn.transformers")
    return None


def _stock_class(kind: type, replacements: Mapping[type, type]) -> type | None:
    """It sees through the classes that fully_shard and parametrizations make around a layer's."""
    if kind in replacements:
        return kind
    home = getattr(kind, "__module__", "")
    is_made = home.startswith("torch.") and not hasattr(sys.modules[home], kind.__name__)
    if not is_made or "forward" in vars(kind):
        return None
    return next(filter(None, (_stock_class(base, replacements) for base in kind.__bases__)), None)


def _convert(model: torch.nn.Module, replacements: Mapping[type, type], settings: dict[str, Any]) -> None:
    for module in model.modules():
        stock: Any = _stock_class(type(module), replacements)
        if stock is None or any(hasattr(module, name) for name in SETTINGS):
            continue
        vars(module).update(settings, activation=None)
        StandIn(module, stock, replacements[stock]).take_over()
    for layer in _of_kind(model, tuple(replacements.values())):  # Also those that an earlier call has converted.
        layer.precision = settings["precision"] or layer.precision
        layer.batch_invariant = settings["batch_invariant"] or layer.batch_invariant
        layer._where_faster = layer._where_faster and settings["precision"] != "fp8"


def _of_kind(model: torch.nn.Module, kind: Any) -> Iterator[Any]:
    return (module for module in model.modules() if isinstance(module, kind))


def _convert_linear(model: torch.nn.Module, settings: dict[str, Any]) -> None:
    part = transformers_part(model)
    _convert(model, {torch.nn.Linear: Linear, **(part.REPLACEMENTS if part else {})}, settings)
    layers = list(_of_kind(model, Product))
    for layer in layers:
        layer._transposed = isinstance(layer, TransposedLinear)
    peers = describe(map(shape_of, layers))
    for layer in layers:
        layer._peers = peers
    for block in _of_kind(model, torch.nn.TransformerEncoderLayer):
        block.activation_relu_or_gelu = 0  # Otherwise one fused operator reads the weights, and calls no layer.


def _settings(precision: Precision | None, batch_invariant: bool, where_faster: bool = False) -> dict[str, Any]:
    plan_for("[]", precision, batch_invariant)  # It refuses wrong ones.
    return {"precision": precision, "batch_invariant": batch_invariant, "_where_faster": where_faster}


def _check_linear(model: torch.nn.Module, precision: Any, batch_invariant: bool) -> None:
    """Also together with what the layers have already."""
    _fp8.choice.check_settings(precision, batch_invariant)
    for layer in _of_kind(model, Product):
        _fp8.choice.check_settings(precision or layer.precision, batch_invariant or layer.batch_invariant)


def replace_linear(model: Module, *, precision: LinearPrecision | None = None, batch_invariant: bool = False) -> Module:
    """Makes every torch.nn.Linear and transformers Conv1D in the model multiply with kukri, and returns the model.

    Classes, parameters, tied weights, state_dict keys, hooks and optimisers are as they were. Subclasses are left
    alone, since they may compute something else. Without a `precision`, float32 layers go on following PyTorch's TF32
    switches. With "fp8" every layer runs in FP8. If the model is on a GPU, it compiles the kernels for every number of
    tokens.
    """
    _check_linear(model, precision, batch_invariant)
    _convert_linear(model, _settings(without_fp8(precision), batch_invariant) | {"precision": precision})
    _warm_up.compile_for(model)
    return model


def replace_conv(model: Module, *, precision: Precision | None = None, batch_invariant: bool = False) -> Module:
    """As replace_linear(), for every torch.nn.Conv1d, Conv2d and Conv3d, and their transposed forms.

    Their kernels depend on the images' size, so each is compiled at its first use.
    """
    _convert(model, _conv.REPLACEMENTS, _settings(precision, batch_invariant))
    return model


def optimize(
    model: Module, *, precision: LinearPrecision | None = None, batch_invariant: bool = False, example_input: Any = None
) -> Module:
    """Sends a model's linear layers, convolutions, attention and experts through kukri, in place, and returns it.

    Feed-forward blocks and RMSNorms that it recognises become fewer kernels.
    What kukri cannot do, or is not known to do faster, stays PyTorch's: report() says which is which. On a GPU it
    compiles the kernels for every number of tokens, and for gradients too unless those are switched off.

    Args:
        precision: For float32 layers, which by default follow PyTorch's TF32 switches. With "fp8", linear layers and
            experts of any dtype run in FP8 where that pays and is safe.
        batch_invariant: The bits of a token's results do not depend on the rest of the batch.
        example_input: A tensor, a tuple of arguments or a dict of keywords, with which the model runs once. The
            convolutions' kernels are then compiled for the images that they met.
    """
    _check_linear(model, precision, batch_invariant)
    settings = _settings(without_fp8(precision), batch_invariant, True)
    _convert_linear(model, settings)
    _convert(model, _conv.REPLACEMENTS, settings)
    if precision == "fp8":
        _fp8.choice.choose(model, list(_of_kind(model, Product)))
    _blocks.fuse(model)
    part = transformers_part(model)
    if part is not None:
        part.convert(model, batch_invariant, precision == "fp8")
    _warm_up.compile_for(model, example_input, part.rehearse if part else None)
    return model
