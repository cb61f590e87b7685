"""Binds any Op to JAX.

JAX has no current stream and no arrays that may be written. So each call is a step of an XLA program, which hands a
callback its stream and its buffers, the result and the workspace among them. That works under jax.jit too.
"""

import functools
from typing import Any

import jax
import numpy as np
from jax.custom_derivatives import SymbolicZero
from jax.experimental.buffer_callback import Buffer, buffer_callback

from kukri import _core
from kukri._backends.jax.sharding import Sources, aligned, check_reduced, like_operands, whole
from kukri._backends.numpy import NumPyTypes, dtype_named
from kukri._base.adapter import HOST, Description, order_with_last
from kukri._base.op import Backend, DType, Op, Out, Scalar, Written


class _Abstract(NumPyTypes):
    """Arrays and tracers by shape and dtype alone. XLA's buffers are packed and aligned."""

    name = "jax.Array"
    array_type = jax.Array
    module = jax.numpy

    def __init__(self, device: int = HOST) -> None:
        self._device = device

    def describe(self, name: str, array: Any) -> Description:
        check_reduced(name, array)
        return Description(1 << 56, self.dtype_name(array.dtype), array.shape, None, self._device)

    def moved_last(self, array: Any, axis: int) -> Any:
        return array.transpose(order_with_last(array.ndim, axis))

    def strides(self, array: Any) -> None:
        return None

    def contiguous_int32(self, array: Any) -> Any:
        return array.astype("int32")

    def int32_vector(self, like: Any, values: list[int]) -> Any:
        return jax.numpy.array(values, "int32")

    def integers(self, array: Any) -> Any:
        return array if isinstance(array, jax.core.Tracer) else array.tolist()

    def on_host(self, array: Any) -> Any:
        return jax.device_get(array)

    def from_bytes(self, like: Any, data: bytearray, dtype: str) -> Any:
        vector, place = super().from_bytes(like, data, dtype), like.sharding
        if not like.committed:  # Then it may join arrays on any devices, and so must the copy.
            with jax.default_device(*like.devices()):
                return jax.device_put(vector)
        if isinstance(place, jax.sharding.NamedSharding):
            place = jax.sharding.NamedSharding(place.mesh, jax.sharding.PartitionSpec())
        return jax.device_put(vector, place)


class _Buffers(NumPyTypes):
    """What a callback gets. XLA has allocated the results and the workspace."""

    name = "jax.Array"
    array_type = Buffer

    def __init__(self, context: Any, outputs: Any) -> None:
        self._context = context
        *self._results, self._workspace = outputs

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> Any:
        return self._results.pop(0)

    def describe(self, name: str, array: Any) -> Any:
        return array.__dlpack__()

    def scratch(self, like: Any, size: int) -> Any:
        return self._workspace if size <= self._workspace.shape[0] else None

    def assign(self, array: Any, source: Any) -> None:
        """The XLA program has done this already, and keep_triangle() too."""

    def keep_triangle(self, array: Any, upper: bool) -> None:
        pass

    def stream(self, device: int) -> int:
        return int(self._context.stream)


@functools.cache
def _planner_on(device: Any) -> Any:
    return _core.Framework(_Abstract(HOST if device.platform == "cpu" else device.local_hardware_id))


def _planner(*arguments: Any) -> Any:
    """Plans for a device that JAX will run the call on. JAX itself refuses arrays that are bound to different ones."""
    known = [each for each in arguments if isinstance(each, jax.Array) and not isinstance(each, jax.core.Tracer)]
    if not known:
        return _planner_on(jax.local_devices()[0])
    deciding = next((array for array in known if array.committed), known[0])
    return _planner_on(min(deciding.sharding.addressable_devices, key=lambda device: device.id))


def is_weak(value: Any) -> bool:
    """Whether it is an array that takes its dtype from the others, as a Python number that jax.jit has traced does."""
    return isinstance(value, jax.Array) and value.weak_type


def _is_zero(tangent: Any) -> bool:
    """A dict of operands counts as zero, since unfused() refuses the epilogue that reads them."""
    return isinstance(tangent, SymbolicZero | dict)


@functools.partial(jax.jit, static_argnames=("binding", "settings", "plan", "emulates"))
def _step(arrays: dict[str, Any], *, binding: "Binding", settings: Any, plan: Any, emulates: bool) -> list[Any]:
    op, (metas, workspace_bytes) = binding.op, plan
    call, inputs = op.call(**dict(settings), **arrays), whole(arrays)
    outputs = [jax.ShapeDtypeStruct(shape, dtype_named(dtype)) for shape, dtype in metas]
    outputs.append(jax.ShapeDtypeStruct((workspace_bytes,), "uint8"))
    starts = binding.starts(call, inputs, outputs[0])

    def launch(context: Any, outputs: Any, starts: dict[str, Any], inputs: dict[str, Any]) -> None:
        fields = dict(settings) | inputs | dict.fromkeys(starts, outputs[0])
        _core.Framework(_Buffers(context, outputs), emulates).run(op.native, op.call(**fields))

    def refuse(*_arguments: Any) -> Any:
        has = "no derivative" if op.backward is None else "only first derivatives, in reverse mode"
        raise NotImplementedError(f"kukri.{op.name} has {has}: use jax.lax.stop_gradient on its arguments")

    callback = buffer_callback(
        launch, outputs, vmap_method="sequential", input_output_aliases={0: 0} if starts else None
    )
    step = jax.custom_jvp(lambda starts, inputs: callback(starts, inputs))
    step.defjvp(refuse)
    results = step(starts, inputs)[:-1]
    sources = binding.sources(call, results)
    return [like_operands(each, arrays, source) for each, source in zip(results, sources, strict=True)]


class Binding:
    """It serves any Op as it is. A subclass overrides what is special to one."""

    def __init__(self, op: Op, backend: Backend) -> None:
        self.op, self.backend = op, backend
        self._scalars, self._dtypes, self._written = op.fields(Scalar), op.fields(DType), op.fields(Out, Written)

    def typed(self, call: Any) -> Any:
        """The extension takes scalars of any floating type, and a traced int may have a type that it does not know."""
        weak = {name: value for name in self._scalars if is_weak(value := getattr(call, name))}
        return call._replace(**{name: value * 1.0 for name, value in weak.items() if value.dtype.kind == "i"})

    def starts(self, call: Any, inputs: dict[str, Any], d: Any) -> dict[str, Any]:
        """For an operation that works in place: the field whose buffer becomes the first result, and its values."""
        return {}

    def sources(self, call: Any, results: list[Any]) -> list[Sources]:
        def follows(call: Any, result: Any) -> Any:
            arrays = [each for each in call if isinstance(each, jax.Array)]
            like = next((each for each in arrays if each.shape == result.shape), arrays[0])
            return [(like, range(rank := min(like.ndim, result.ndim)), rank)]

        return [aligned(result.ndim, *(self.op.follows or follows)(call, result)) for result in results]

    # Of a call and the shape and dtype of its one result: that result, by steps which JAX can differentiate.
    unfused: Any = None

    def plan(self, call: Any, prepares: bool) -> Any:
        return _planner(*call).plan(self.op.native, call, prepares)

    def run(self, call: Any) -> list[Any]:
        for name in self._written:
            if getattr(call, name) is not None:
                raise TypeError(f"{name} is an array that kukri would write, and a jax.Array cannot be written")
        # A plan raises mistakes as they are. From the callback they would come later, wrapped by XLA.
        plan = self.plan(call, False)
        dtype = plan[0][0][1]
        if jax.dtypes.canonicalize_dtype(dtype_named(dtype)).name != dtype:
            raise TypeError(f"out_dtype is {dtype}, which JAX has only with jax_enable_x64")
        arrays, settings = {}, {}  # jax.jit hashes the settings.
        for name, value in call._asdict().items():
            if name in self._dtypes and value is not None:
                settings[name] = np.dtype(value)
            elif isinstance(value, jax.Array | dict):
                arrays[name] = value
            else:
                settings[name] = tuple(value) if isinstance(value, list) else value
        static = {"binding": self, "settings": tuple(settings.items()), "plan": plan, "emulates": _core.is_emulating()}
        step = functools.partial(_step, **static)
        if self.op.backward is not None:
            step = self._with_gradients(step, settings, self.op.backward)
        elif self.unfused is not None:
            step = self._unfused_for_gradients(step, settings, jax.ShapeDtypeStruct(plan[0][0][0], dtype_named(dtype)))
        return list(step(arrays))

    def _unfused_for_gradients(self, step: Any, settings: dict[str, Any], result: Any) -> Any:
        def rule(primals: tuple[dict[str, Any]], tangents: tuple[dict[str, Any]]) -> Any:
            """A product with an operand's zero tangent would cost a launch, and turn an infinity into NaN."""
            (arrays,), given = primals, {name: each for name, each in tangents[0].items() if not _is_zero(each)}

            def unfused(varied: dict[str, Any]) -> list[Any]:
                return [self.unfused(self.op.call(**settings, **arrays | varied), result)]

            return jax.jvp(unfused, ({name: arrays[name] for name in given},), (given,))

        function = jax.custom_jvp(lambda arrays: step(arrays))
        function.defjvp(rule, symbolic_zeros=True)
        return function

    def _with_gradients(self, step: Any, settings: dict[str, Any], gradients: Any) -> Any:
        def forward(primals: dict[str, Any]) -> Any:
            arrays = {name: primal.value for name, primal in primals.items()}
            results = step(arrays)
            return results, (arrays, results, {name: None for name, primal in primals.items() if primal.perturbed})

        def backward(residuals: Any, grads: list[Any]) -> Any:
            arrays, results, wanted = residuals
            grads = [None if isinstance(grad, SymbolicZero) else grad for grad in grads]
            found = gradients(self.backend.run, self.op.call(**settings, **arrays), results, grads, set(wanted))
            found = {name: grad.astype(arrays[name].dtype) for name in wanted if (grad := found.get(name)) is not None}
            return (dict.fromkeys(arrays) | found,)

        function = jax.custom_vjp(lambda arrays: step(arrays))
        function.defvjp(forward, backward, symbolic_zeros=True)
        return function


class JaxBackend(Backend):
    def __init__(self) -> None:
        super().__init__(_Abstract())
        self.bindings: dict[str, Binding] = self.bind_all("kukri._backends.jax", Binding)

    def run(self, op: Op, call: tuple[Any, ...]) -> list[Any]:
        binding = self.bindings[op.name]
        return binding.run(binding.typed(op.call(*call)))

    def plan(self, op: Op, call: Any, prepares: bool) -> int:
        binding = self.bindings[op.name]
        return int(binding.plan(binding.typed(op.call(*call)), prepares)[1])
