"""Binds any Op to PyTorch.

A call that nothing observes goes straight to the extension. An eager one that needs gradients goes through an
autograd.Function, and all others through the custom operator torch.ops.kukri.NAME, which changes no argument.
"""

import numbers
import operator
from collections.abc import Container, Iterable
from itertools import zip_longest
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.compiler import is_compiling, is_dynamo_compiling

from kukri._backends.torch import transforms
from kukri._backends.torch.adapter import ADAPTER, TORCH, as_dispatched, is_lazy
from kukri._backends.torch.direct import skip_dispatcher
from kukri._backends.torch.precision import AUTOCAST, autocast_dtype, autocasts, precision_for
from kukri._backends.torch.tracing import is_exporting
from kukri._base.checks import check_kind, check_shape
from kukri._base.op import Backend, Input, Meta, Op, OptionalInput, Out, Scalar, Written

Tensors = dict[str, Tensor]  # By the names of their fields.

_NO_JVP = "a compiled or exported call of kukri's has no forward-mode derivative (jvp): make the call eagerly"
_try_run = TORCH.try_run
_LIBRARY = torch.library.Library("kukri", "FRAGMENT")


class TorchBackend(Backend):
    def __init__(self) -> None:
        super().__init__(ADAPTER)
        self.bindings: dict[str, Binding] = self.bind_all("kukri._backends.torch", Binding)

    def run(self, op: Op, call: tuple[Any, ...], autocast: bool = True) -> list[Tensor]:
        autocast = autocast and op.autocast != ()
        results = None if is_dynamo_compiling() else _try_run(op.native, call, autocast)
        return self.bindings[op.name].run(call, autocast) if results is None else results

    def plan(self, op: Op, call: Any, prepares: bool) -> int:
        return self.bindings[op.name].plan(call, prepares)


def _schema_of(op: Op) -> str:
    """The fields that the call only reads, and then an optional tensor to replace the number of each Scalar."""
    read = {name: kind for name, kind in op.kinds.items() if name not in op.fields(Out, Written)}
    if None in read.values():
        raise TypeError(f"a field of {op.name} has a type that no schema has: {read}")
    arguments = [f"{'Scalar' if kind == 'scalar' else kind} {name}" for name, kind in read.items()]
    return ", ".join(arguments + [f"Tensor? {name}_tensor" for name in op.fields(Scalar)])


def _split_scalar(name: str, scalar: Any) -> tuple[Tensor | None, complex]:
    if isinstance(scalar, Tensor):
        return scalar, 1.0
    if isinstance(scalar, (float, int, complex, torch.SymFloat, torch.SymInt)):
        return None, scalar
    if isinstance(scalar, numbers.Complex):
        return None, float(scalar) if isinstance(scalar, numbers.Real) else complex(scalar)
    raise TypeError(f"{name} has the type {type(scalar).__name__}: it must be a number, or a tensor with one element")


def _refuse_tangents(values: Iterable[Any]) -> None:
    """An operator would drop them silently. Under torch.func, those of an outer transform cannot be seen."""
    if torch._C._are_functorch_transforms_active() or any(
        isinstance(value, Tensor) and forward_ad.unpack_dual(value).tangent is not None for value in values
    ):
        raise NotImplementedError(_NO_JVP)


def _any_requires_grad(values: Iterable[Any]) -> bool:
    """Whether autograd records a call with these arguments."""
    if torch.is_grad_enabled():
        for value in values:
            if getattr(value, "requires_grad", False):
                return True
    return False


def no_gradient(reason: str) -> ValueError:
    return ValueError(f"an argument requires a gradient, and {reason}: detach it, or call under torch.no_grad()")


class _Recorded(torch.autograd.Function):
    """An eager call with gradients, at a fraction of the operator's cost to the host."""

    @staticmethod
    def forward(ctx: Any, state: tuple["Binding", Any, Tensors], *inputs: Tensor) -> Any:
        binding, call, tensors = state
        if any(map(operator.is_not, inputs, tensors.values())):  # Some have outlived a transform of torch.func.
            tensors = dict(zip(tensors, inputs, strict=True))
            call = call._replace(**tensors)
        results = binding.compute(call)
        binding.save(ctx, call, tensors, results)
        return tuple(results)

    @staticmethod
    @transforms.one_at_a_time
    def backward(ctx: Any, *grads: Tensor | None) -> tuple[Any, ...]:
        return transforms.gradients_of_inputs(ctx, grads)


# Function.apply() spends about a microsecond in Python. Outside torch.func it ends up calling this.
_apply = super(torch.autograd.Function, _Recorded).apply
_unwrap_if_dead = torch._C._functorch.unwrap_if_dead


class Binding:
    """It serves any Op as it is. A subclass overrides what is special to one."""

    schema: str | None = None  # The operator's arguments, if they are not those that the record implies.
    optional: tuple[str, ...] = ()  # Its last arguments, which an exported program may lack. Their default is None.
    records_eagerly = True  # If not, eager calls with gradients use the operator too.

    def __init__(self, op: Op, backend: TorchBackend) -> None:
        self.op, self.backend, self._fields = op, backend, tuple(op.kinds)
        self._places = {name: place for place, name in enumerate(op.kinds)}
        self._arrays = tuple((name, self._places[name]) for name in op.fields(Input, OptionalInput, Scalar, Out))
        self._required, self._scalars = op.fields(Input)[1:], op.fields(Scalar)
        self._outs, self._written = op.fields(Out), [self._places[name] for name in op.fields(Written)]
        schema = " ".join((self.schema or _schema_of(op)).split())
        self.argument_names = tuple(argument.split()[1] for argument in schema.split(", "))
        self._takes_fields = self.argument_names == self._fields
        self._pick = None
        if self.schema is None and type(self).from_arguments is Binding.from_arguments:
            names = (*self.argument_names, *op.fields(Out, Written))
            self._pick, self._defaults = operator.itemgetter(*map(names.index, self._fields)), (None,) * len(names)
            self._scalar_tensors = [names.index(f"{name}_tensor") for name in self._scalars]
        for name in self.optional:
            schema = schema.replace(f"? {name}", f"? {name}=None")
        self._definition = torch.library.custom_op(
            f"kukri::{op.name}", self._compute, mutates_args=(), schema=f"({schema}) -> Tensor[]"
        )
        self._definition.register_fake(lambda *arguments: self.fake(self._call_of(arguments)))
        self._definition.register_autograd(self._operator_backward, setup_context=self.operator_save)
        self._operator = getattr(torch.ops.kukri, op.name)
        # A compiled graph that needs no gradient of the call has this twin, which costs the host less.
        twin = _LIBRARY.define(f"{op.name}_without_autograd({schema}) -> Tensor[]")
        self._without_autograd = getattr(torch.ops.kukri, twin)
        for each in (self._operator, self._without_autograd):
            skip_dispatcher(each.default, self._try_compute)
        _LIBRARY.impl(twin, self._compute, "CompositeExplicitAutograd")
        _LIBRARY.impl(twin, torch.library.fallthrough_kernel, "Autograd")
        torch.library.register_fake(
            f"kukri::{twin}", lambda *arguments: self.fake(self._call_of(arguments)), lib=_LIBRARY
        )

    def _checked(self, values: tuple[Any, ...]) -> Any:
        call = self.op.call(*values) if type(values) is tuple else values
        for name in self._required:
            check_kind(ADAPTER, name, getattr(call, name), "the first argument")
        return call

    def _tensors(self, call: Any) -> Tensors:
        found = {}
        for name, place in self._arrays:
            value = call[place]
            # isinstance() is slow to say that something is not a tensor.
            if value is not None and type(value) is not float and isinstance(value, Tensor):
                found[name] = value
        return found

    def watched(self, call: Any, tensors: Tensors) -> Iterable[Any]:
        """The arguments that may require a gradient or carry a tangent."""
        return tensors.values()

    def run(self, values: tuple[Any, ...], autocast: bool) -> list[Tensor]:
        """For a call that the fast path has declined."""
        call = self._checked(values)
        if autocast and autocasts(call[0]):
            return self.backend.run(self.op, self.autocast(call, self.op.autocast), False)
        tensors = self._tensors(call)
        watched = self.watched(call, tensors)
        if is_dynamo_compiling():
            if forward_ad._current_level >= 0:
                _refuse_tangents(watched)
        elif transforms.are_active() and transforms.reach(watched):
            return self._transform(call, tensors) if transforms.maps_first() else self.record(call, tensors)
        if _any_requires_grad(watched):
            return self.record(call, tensors)
        if is_compiling() and not is_exporting():
            return self.deliver(call, list(self._without_autograd(*self.arguments_of(call))))
        return self.through_operator(call)

    def autocast(self, call: Any, names: tuple[str, ...]) -> Any:
        """Casts these fields. As in PyTorch, `out` turns it off."""
        dtype = autocast_dtype(call[0])
        given = {name: getattr(call, name) for name in names if getattr(call, name) is not None}
        uncastable = [name for name, tensor in given.items() if tensor.dtype not in AUTOCAST]
        if dtype is None or uncastable or getattr(call, "out", None) is not None:
            return call
        cast = {name: tensor.to(dtype) for name, tensor in given.items()}
        if "precision" in self._places:
            cast["precision"] = precision_for(dtype, call.precision)
        return call._replace(**cast)

    # Autograd.

    def record(self, call: Any, tensors: Tensors) -> list[Tensor]:
        """Runs a call in which something requires a gradient."""
        if "out" in tensors:
            raise no_gradient("out is given")
        if not is_dynamo_compiling() and transforms.are_active():
            return self._transform(call, tensors)
        if is_compiling() or not self.records_eagerly:
            return self.through_operator(call)
        return list(_apply((self, call, tensors), *map(_unwrap_if_dead, tensors.values())))

    def _transform(self, call: Any, tensors: Tensors) -> list[Tensor]:
        return list(transforms.Transformed.apply(transforms.Call(self, call, tensors), *tensors.values()))

    def compute(self, call: Any) -> list[Tensor]:
        """Inside an autograd.Function."""
        return _try_run(self.op.native, call, False) or self.through_operator(call)

    def run_mapped(self, call: Any, mapped: set[str]) -> list[Tensor] | None:
        """Under vmap these fields have one more axis in front, as must the results. None asks for a loop."""
        return None

    def saved(self, call: Any) -> Container[str | int]:
        return self.op.saved

    def save(self, ctx: Any, call: Any, tensors: Tensors, results: list[Tensor]) -> list[Tensor | None]:
        """Returns what it saved. Other tensors become Metas and other results None, so they may change or be freed."""
        saved, values, kept = self.saved(call), list(call), []
        for place in self._written:
            values[place] = None
        for name, tensor in tensors.items():
            if name in saved:
                kept.append(tensor)
                values[self._places[name]] = None
            else:
                values[self._places[name]] = Meta(tensor.shape, tensor.dtype)
        for index, result in enumerate(results):
            kept.append(result if index in saved else None)
        ctx.state = self, values, tuple(tensors)
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*kept)
        return kept

    def restore(self, ctx: Any) -> tuple[Any, list[Any]]:
        """The call and its results, as far as save() has kept them."""
        _, values, names = ctx.state
        values, kept = values.copy(), iter(ctx.saved_tensors)
        for name in names:
            if values[self._places[name]] is None:
                values[self._places[name]] = next(kept)
        return self.op.call._make(values), list(kept)

    def backward(self, ctx: Any, grads: list[Tensor | None], wanted: set[str]) -> Tensors:
        return self.gradients(*self.restore(ctx), grads, wanted)

    def tangents(self, call: Any, results: list[Any], given: Tensors) -> tuple[Tensor, ...] | None:
        """Of the results, from those of some fields. None derives them from gradients(), which needs a derivative."""
        return None

    def gradients(self, call: Any, results: list[Any], grads: list[Any], wanted: set[str]) -> Tensors:
        if self.op.backward is None:
            raise NotImplementedError(f"kukri.{self.op.name} has no derivative: detach its arguments")
        return self.op.backward(lambda op, call: self.backend.run(op, call, False), call, results, grads, wanted)

    def operator_save(self, ctx: Any, inputs: tuple[Any, ...], output: list[Tensor]) -> None:
        call = self._call_of(inputs)
        self.save(ctx, call, self._tensors(call), output)

    def _operator_backward(self, ctx: Any, grads: list[Tensor | None]) -> tuple[Any, ...]:
        """A list of tensors has a list in needs_input_grad, and gets one back."""
        needs = dict(zip(self.argument_names, ctx.needs_input_grad, strict=False))
        wanted = {name: name.removesuffix("_tensor") for name, need in needs.items() if need is True}
        found = self.backward(ctx, grads, set(wanted.values()))
        lists = {name: [None] * len(need) for name, need in needs.items() if isinstance(need, list)}
        return tuple(found.get(wanted[name]) if name in wanted else lists.get(name) for name in needs)

    # The operator.

    def for_operator(self, call: Any) -> Any:
        """The call with new results in place of the caller's arrays, and no workspace."""
        changes = {name: None for name in (*self._outs, "workspace") if name in self._places}
        for name, out in self.destinations(call, len(self._outs)):
            if out is not None:
                check_kind(ADAPTER, name, out, "the first argument")
        if "out_dtype" in self._places and getattr(call, "out", None) is not None:
            if call.out_dtype not in (None, call.out.dtype):
                raise TypeError(f"out has the dtype {call.out.dtype}, and out_dtype is {call.out_dtype}")
            changes["out_dtype"] = call.out.dtype
        return call._replace(**changes)

    def destinations(self, call: Any, count: int) -> list[tuple[str, Any]]:
        """For the first of `count` results: what the caller calls its array for each, and that array or None."""
        return [(name, getattr(call, name)) for name in self._outs]

    def to_arguments(self, fields: dict[str, Any]) -> None:
        """Adds the operator's arguments that are no fields. from_arguments() undoes it."""
        for name in self._scalars:
            fields[f"{name}_tensor"], fields[name] = _split_scalar(name, fields[name])

    def from_arguments(self, arguments: dict[str, Any]) -> None:
        for name in self._scalars:
            if (tensor := arguments.pop(f"{name}_tensor")) is not None:
                arguments[name] = tensor

    def arguments_of(self, call: Any) -> list[Any]:
        fields = dict(zip(self._fields, self.for_operator(call), strict=True))
        self.to_arguments(fields)
        return [fields[name] for name in self.argument_names]

    def _call_of(self, values: tuple[Any, ...]) -> Any:
        if self._takes_fields and len(values) == len(self._fields):
            return self.op.call._make(values)
        if self._pick is not None and all(
            values[place] is None for place in self._scalar_tensors if place < len(values)
        ):
            return self.op.call._make(self._pick((*values, *self._defaults[len(values) :])))
        arguments = dict(zip_longest(self.argument_names, values))
        self.from_arguments(arguments)
        return self.op.call(**arguments)

    def _compute(self, *arguments: Any) -> list[Tensor]:
        # A kernel cannot see tangents, and a compiled or exported program calls it with no other check.
        if forward_ad._current_level >= 0 and forward_ad._is_fwd_grad_enabled():
            raise NotImplementedError(_NO_JVP)
        call = self._call_of(arguments)
        for name in self.op.contiguous:
            if (tensor := getattr(call, name)) is not None:
                call = call._replace(**{name: tensor.contiguous()})
        return TORCH.run(self.op.native, call)

    def _try_compute(self, *arguments: Any) -> list[Tensor] | None:
        if len(arguments) < len(self.argument_names) - len(self.optional):  # A graph leaves out defaults.
            return None
        call = self._call_of(arguments)
        for name in self.op.contiguous:
            if getattr(call, name) is not None:
                return None
        return _try_run(self.op.native, call, False)

    def fake(self, call: Any) -> list[Tensor]:
        """Results without values."""
        like = next(iter(self._tensors(call).values()))
        return [
            like.new_empty(shape, dtype=dtype)
            if axis is None
            else ADAPTER.empty_moved(like, shape, ADAPTER.dtype_name(dtype), axis)
            for shape, dtype, axis in self.op.results(torch, call)
        ]

    def through_operator(self, call: Any) -> list[Tensor]:
        if forward_ad._current_level < 0 or is_compiling():
            return self.deliver(call, list(self._operator(*self.arguments_of(call))))
        with forward_ad._set_fwd_grad_enabled(False):  # It tells _compute() that run() has found no tangent.
            results = list(self._operator(*self.arguments_of(call)))
        return self.deliver(call, results)

    def deliver(self, call: Any, results: list[Tensor]) -> list[Tensor]:
        """Copies the operator's results to the caller's arrays. It checks first, as copy_() converts and broadcasts."""
        # PyTorch 2.9 cannot trace a zip() of unequal lengths.
        outs = self.destinations(call, len(results))[: len(results)]
        pairs = list(zip(outs, results[: len(outs)], strict=True))
        for (name, out), result in pairs:
            if out is not None and out.dtype != result.dtype:
                raise TypeError(f"{name} has the dtype {out.dtype}: it must be {ADAPTER.dtype_name(result.dtype)}")
            check_shape(name, out, result.shape)
        copies = [result if out is None else out.copy_(result) for (_, out), result in pairs]
        return copies + results[len(copies) :]

    # Plans.

    def plan(self, values: tuple[Any, ...], prepares: bool) -> int:
        call = self._checked(values)
        if self.op.autocast:
            call = self.autocast(call, self.op.autocast)
        tensors = self._tensors(call)
        if _any_requires_grad(tensors.values()):
            return self.plan_recorded(call, tensors, prepares)
        return self.plan_launch(call, prepares)

    def plan_launch(self, call: Any, prepares: bool) -> int:
        """With a lazy tensor a call is the operator's, which reads copies and writes new tensors."""
        tensors = self._tensors(call)
        conjugates = any(tensors[name].is_conj() for name in self._scalars if name in tensors)
        if not conjugates and not any(map(is_lazy, (*call, *self.watched(call, tensors)))):
            return TORCH.plan(self.op.native, call, prepares)[1]
        results, workspace = TORCH.plan(self.op.native, tuple(map(as_dispatched, self.for_operator(call))), prepares)
        for (name, out), (shape, _) in zip(self.destinations(call, len(results)), results, strict=False):
            check_shape(name, out, shape)
        return workspace

    def plan_recorded(self, call: Any, tensors: Tensors, prepares: bool) -> int:
        """It prepares the backward pass too."""

        def prepare(op: Op, values: Any) -> list[Tensor]:
            binding = self.backend.bindings[op.name]
            binding.plan_launch(binding._checked(values), True)
            return binding.fake(binding._checked(values))

        workspace = self.plan_launch(call, prepares)
        if prepares and self.op.backward is not None:
            results, wanted = self.fake(call), {name for name, tensor in tensors.items() if tensor.requires_grad}
            with torch.no_grad():
                for grads in self.rehearsed_gradients(results):
                    self.op.backward(prepare, call, results, grads, wanted)
        return workspace

    def rehearsed_gradients(self, results: list[Tensor]) -> list[list[Tensor | None]]:
        """Those of all results, and of the first alone."""
        return [[*results], [results[0], *[None] * (len(results) - 1)]]
