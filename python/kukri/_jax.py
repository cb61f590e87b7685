"""JAX arrays.

JAX has no current stream and no arrays that may be written. So each call is a step of an XLA program, which hands a
callback its stream and its buffers, the result and the workspace among them. That works under jax.jit too.
"""

import functools
from typing import Any

import jax
import numpy as np
from jax.experimental.buffer_callback import Buffer, buffer_callback

from kukri import _core
from kukri._adapter import HOST, Description, order_with_last
from kukri._failure import raise_failure
from kukri._fronts import Front
from kukri._jax_sharding import Sources, aligned, check_reduced, like_operands, whole
from kukri._numpy import NumPyTypes, dtype_named
from kukri._options import ConvOptions, Options, RoutineOptions
from kukri._packed import PackedWeights

_WRITTEN = ("out", "pre_activation", "amax", "workspace")
_TRIANGLE_UPDATES = ("syrk", "herk", "syr2k", "her2k")

jax.tree_util.register_dataclass(PackedWeights, data_fields=["data", "permutation"], meta_fields=["packing"])


class _Outlines(NumPyTypes):
    """Arrays and tracers by shape and dtype alone. XLA's buffers are packed and aligned."""

    name = "jax.Array"
    array_type = jax.Array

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
    """What a callback gets."""

    name = "jax.Array"
    array_type = Buffer

    def __init__(self, context: Any, workspace: Any) -> None:
        self._context = context
        self._workspace = workspace

    def describe(self, name: str, array: Any) -> Any:
        return array.__dlpack__()

    def scratch(self, like: Any, size: int) -> Any:
        return self._workspace if size <= self._workspace.shape[0] else None

    def assign(self, array: Any, source: Any) -> None:
        """XLA has done it, as it has the next."""

    def keep_triangle(self, array: Any, upper: bool) -> None:
        pass

    def stream(self, device: int) -> int:
        return int(self._context.stream)


@functools.cache
def _planner_on(device: Any) -> Any:
    return _core.Framework(_Outlines(HOST if device.platform == "cpu" else device.local_hardware_id))


def _planner(*arguments: Any) -> Any:
    """Plans for a device that JAX will run the call on. JAX itself refuses arrays that are bound to different ones."""
    known = [each for each in arguments if isinstance(each, jax.Array) and not isinstance(each, jax.core.Tracer)]
    if not known:
        return _planner_on(jax.local_devices()[0])
    deciding = next((array for array in known if array.committed), known[0])
    return _planner_on(min(deciding.sharding.addressable_devices, key=lambda device: device.id))


def _plan_matmul(a: Any, b: Any, options: tuple[Any, ...], prepares: bool = False, min_rows: int | None = None) -> Any:
    return _planner(a, b, *options).plan_matmul(a, b, _as_numbers(Options(*options)), prepares, min_rows)


def _plan_convolve(a: Any, b: Any, options: ConvOptions, prepares: bool = False) -> Any:
    return _planner(a, b, *options).plan_convolve(a, b, options, prepares)


def _is_weak(value: Any) -> bool:
    """Whether it is an array that takes its dtype from the others, as a Python number that jax.jit has traced does."""
    return isinstance(value, jax.Array) and value.weak_type


def _as_numbers(options: Options) -> Options:
    """A product takes scalars of any floating type, and a traced int may have a type that it does not know."""
    weak = {name: value for name in ("alpha", "beta", "scale_d") if _is_weak(value := getattr(options, name))}
    return options._replace(**{name: value * 1.0 for name, value in weak.items() if value.dtype.kind == "i"})


def _like_matrices(options: RoutineOptions) -> RoutineOptions:
    """A routine takes only scalars of the matrices' dtype, or of its real form where a scalar must be real."""
    scalars = {}
    for name, must_be_real in (("alpha", ("herk",)), ("beta", ("herk", "her2k"))):
        if _is_weak(value := getattr(options, name)):
            dtype = options.a.dtype if options.a.dtype.itemsize >= 4 else np.dtype("float32")
            if options.routine in must_be_real and dtype.kind == "c":
                dtype = np.finfo(dtype).dtype
            if dtype.kind == "c" or value.dtype.kind != "c":
                scalars[name] = value.astype(dtype)
    return options._replace(**scalars)


def _sources_of_product(d: Any, a: Any, b: Any, is_packed: bool) -> Sources:
    """As in jnp.matmul: batches come from either operand, rows from a and columns from b."""
    has_columns = is_packed or b.ndim > 1
    parts = [(a, range(a.ndim - 1), d.ndim - has_columns)]
    if has_columns and not is_packed:
        parts += [(b, range(b.ndim - 2), d.ndim - min(a.ndim, 2)), (b, range(b.ndim - 1, b.ndim), d.ndim)]
    return aligned(d.ndim, *parts)


def _sources_of_convolution(y: Any, x: Any, weight: Any) -> Sources:
    """The batch comes from the input, and the channels from the weight."""
    batch = int(x.ndim == weight.ndim)
    return aligned(y.ndim, (x, range(batch), batch), (weight, range(1), batch + 1))


def _sources_of_routine(d: Any, arrays: dict[str, Any]) -> Sources:
    """The result is sharded as the values that it starts as, and else has the batches and rows of the matrices."""
    parts = [(arrays["start"], range(arrays["start"].ndim), d.ndim)] if "start" in arrays else []
    if "a" in arrays:
        rows = "start" not in arrays
        parts.append((arrays["a"], range(arrays["a"].ndim - 2 + rows), d.ndim - 2 + rows))
    if "b" in arrays:
        parts.append((arrays["b"], range(arrays["b"].ndim - 2), d.ndim - 2))
    return aligned(d.ndim, *parts)


@functools.partial(jax.jit, static_argnames=("kind", "settings", "plan", "emulates"))
def _run(a: Any, b: Any, arrays: dict[str, Any], *, kind: Any, settings: Any, plan: Any, emulates: bool) -> Any:
    def launch(context: Any, outputs: Any, a: Any, b: Any, arrays: dict[str, Any]) -> None:
        d, workspace = outputs
        framework = _core.Framework(_Buffers(context, workspace), emulates)
        operation = framework.convolve if kind is ConvOptions else framework.matmul
        operation(a, b, kind(**dict(settings), **arrays, out=d))

    shape, dtype, workspace_bytes = plan
    outputs = jax.ShapeDtypeStruct(shape, dtype_named(dtype)), jax.ShapeDtypeStruct((workspace_bytes,), "uint8")
    d = buffer_callback(launch, outputs, vmap_method="sequential")(*whole((a, b, arrays)))[0]
    if kind is ConvOptions:
        return like_operands(d, (a, b, arrays), _sources_of_convolution(d, a, b))
    return like_operands(d, (a, b, arrays), _sources_of_product(d, a, b, "packing" in dict(settings)))


def _call(a: Any, b: Any, options: Options | ConvOptions) -> Any:
    given = {name: value for name, value in options._asdict().items() if value is not None}
    for name in _WRITTEN:
        if name in given:
            raise TypeError(f"{name} is an array that kukri would write, and a jax.Array cannot be written")
    # Here mistakes are raised as they are. From the callback they would come later, wrapped by XLA.
    plan = _plan_convolve(a, b, options) if isinstance(options, ConvOptions) else _plan_matmul(a, b, options)
    if jax.dtypes.canonicalize_dtype(dtype_named(plan[1])).name != plan[1]:
        raise TypeError(f"out_dtype is {plan[1]}, which JAX has only with jax_enable_x64")
    given.pop("out_dtype", None)
    if "offsets" in given or "counts" in given:
        given["zero_unused"] = True  # The extension gets XLA's new buffer as `out`.
    if "clamp" in given:
        given["clamp"] = tuple(given["clamp"])
    arrays = {name: value for name, value in given.items() if isinstance(value, jax.Array | dict)}
    settings = tuple((name, value) for name, value in given.items() if name not in arrays)
    return _run(a, b, arrays, kind=type(options), settings=settings, plan=plan, emulates=_core.is_emulating())


def _matmul(a: Any, b: Any, values: tuple[Any, ...]) -> Any:
    return _call(a, b, _as_numbers(Options(*values)))


@functools.partial(jax.jit, static_argnames=("settings", "plan", "emulates"))
def _run_routine(arrays: dict[str, Any], *, settings: Any, plan: Any, emulates: bool) -> Any:
    """The first result takes over the buffer of the values that it starts as."""
    given = dict(settings)
    results, workspace_bytes = plan
    outlines = [jax.ShapeDtypeStruct(shape, dtype_named(dtype)) for shape, dtype in results]
    inputs = whole(arrays)
    starts = [jax.numpy.broadcast_to(inputs.pop("start"), given["shape"])] if "start" in arrays else []
    if given["routine"] == "cholesky":
        starts = [jax.numpy.triu(starts[0]) if given["upper"] else jax.numpy.tril(starts[0])]
    elif not starts and given["routine"] in _TRIANGLE_UPDATES:
        starts = [jax.numpy.zeros_like(outlines[0])]

    def launch(context: Any, outputs: Any, starts: Any, inputs: dict[str, Any]) -> None:
        d, *integers, workspace = outputs
        outs = dict(zip(("out_info", "out_record"), reversed(integers), strict=False))
        call = RoutineOptions(**given, **inputs, start=d if starts else None, out=d, **outs)
        _core.Framework(_Buffers(context, workspace), emulates).routine(call)

    outlines.append(jax.ShapeDtypeStruct((workspace_bytes,), "uint8"))
    step = buffer_callback(launch, outlines, vmap_method="sequential", input_output_aliases={0: 0} if starts else None)
    d, *integers, _ = step(starts, inputs)
    sources = _sources_of_routine(d, arrays)
    return [like_operands(d, arrays, sources), *(like_operands(each, arrays, sources[:-2]) for each in integers)]


def _routine(options: RoutineOptions) -> list[Any]:
    if options.out is not None:
        raise TypeError("out is an array that kukri would write, and a jax.Array cannot be written")
    options = _like_matrices(options)
    plan = _planner(*options).plan_routine(options)
    given = {name: value for name, value in options._asdict().items() if value is not None and name != "out_dtype"}
    arrays = {name: value for name, value in given.items() if isinstance(value, jax.Array)}

    def run(checks: bool) -> list[Any]:
        settings = tuple((name, value) for name, value in {**given, "checks": checks}.items() if name not in arrays)
        return list(_run_routine(arrays, settings=settings, plan=plan, emulates=_core.is_emulating()))

    # XLA wraps what the callback raises, so the callback checks only where info has no values here.
    if not options.checks or any(isinstance(array, jax.core.Tracer) for array in arrays.values()):
        return run(options.checks)
    results = run(False)
    if isinstance(results[-1], jax.core.Tracer):  # The arrays are constants of a program, which drops the first step.
        return run(True)
    info = np.asarray(results[-1])
    for index in np.flatnonzero(info)[:1]:
        raise_failure(options.routine, int(info.flat[index]), int(index), info.shape)
    return results


FRONT = Front(_Outlines(), _matmul, _plan_matmul, _call, _plan_convolve, _routine)
