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

    def describe(self, name: str, array: Any) -> Description:
        if isinstance(array, jax.core.Tracer):
            device = jax.local_devices()[0]
        elif len(array.devices()) == 1:
            (device,) = array.devices()
        else:
            raise ValueError(f"{name} is on {len(array.devices())} devices: call kukri inside jax.shard_map")
        number = HOST if device.platform == "cpu" else device.local_hardware_id
        return Description(1 << 56, self.dtype_name(array.dtype), array.shape, None, number)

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
        (device,) = like.devices()
        return jax.device_put(super().from_bytes(like, data, dtype), device)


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


_ADAPTER = _Outlines()
_OUTLINES = _core.Framework(_ADAPTER)


@functools.partial(jax.jit, static_argnames=("kind", "settings", "plan", "emulates"))
def _run(a: Any, b: Any, arrays: dict[str, Any], *, kind: Any, settings: Any, plan: Any, emulates: bool) -> Any:
    def launch(context: Any, outputs: Any, a: Any, b: Any, arrays: dict[str, Any]) -> None:
        d, workspace = outputs
        framework = _core.Framework(_Buffers(context, workspace), emulates)
        operation = framework.convolve if kind is ConvOptions else framework.matmul
        operation(a, b, kind(**dict(settings), **arrays, out=d))

    shape, dtype, workspace_bytes = plan
    outputs = jax.ShapeDtypeStruct(shape, dtype_named(dtype)), jax.ShapeDtypeStruct((workspace_bytes,), "uint8")
    return buffer_callback(launch, outputs, vmap_method="sequential")(a, b, arrays)[0]


def _call(a: Any, b: Any, options: Options | ConvOptions) -> Any:
    given = {name: value for name, value in options._asdict().items() if value is not None}
    for name in _WRITTEN:
        if name in given:
            raise TypeError(f"{name} is an array that kukri would write, and a jax.Array cannot be written")
    # Here mistakes are raised as they are. From the callback they would come later, wrapped by XLA.
    plan = (_OUTLINES.plan_convolve if isinstance(options, ConvOptions) else _OUTLINES.plan_matmul)(a, b, options)
    if jax.dtypes.canonicalize_dtype(dtype_named(plan[1])).name != plan[1]:
        raise TypeError(f"out_dtype is {plan[1]}, which JAX has only with jax_enable_x64")
    given.pop("out_dtype", None)
    if "clamp" in given:
        given["clamp"] = tuple(given["clamp"])
    arrays = {name: value for name, value in given.items() if isinstance(value, jax.Array | dict)}
    settings = tuple((name, value) for name, value in given.items() if name not in arrays)
    return _run(a, b, arrays, kind=type(options), settings=settings, plan=plan, emulates=_core.is_emulating())


def _matmul(a: Any, b: Any, values: tuple[Any, ...]) -> Any:
    return _call(a, b, Options(*values))


@functools.partial(jax.jit, static_argnames=("settings", "plan", "emulates"))
def _run_routine(arrays: dict[str, Any], *, settings: Any, plan: Any, emulates: bool) -> Any:
    """The first result takes over the buffer of the values that it starts as."""
    given = dict(settings)
    results, workspace_bytes = plan
    outlines = [jax.ShapeDtypeStruct(shape, dtype_named(dtype)) for shape, dtype in results]
    inputs = {name: array for name, array in arrays.items() if name != "start"}
    starts = [jax.numpy.broadcast_to(arrays["start"], given["shape"])] if "start" in arrays else []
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
    return step(starts, inputs)[:-1]


def _routine(options: RoutineOptions) -> list[Any]:
    if options.out is not None:
        raise TypeError("out is an array that kukri would write, and a jax.Array cannot be written")
    plan = _OUTLINES.plan_routine(options)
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


FRONT = Front(_ADAPTER, _matmul, _OUTLINES.plan_matmul, _call, _OUTLINES.plan_convolve, _routine)
