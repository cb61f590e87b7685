"""What is special to BLAS routines and solvers under JAX: they work in place, and they can fail."""

from typing import Any

import jax
import numpy as np

from kukri._backends.jax.binding import Binding, is_weak
from kukri._backends.jax.sharding import Sources, aligned
from kukri._base.failure import raise_failure
from kukri._specs.routine import RoutineCall


class _Routine(Binding):
    def typed(self, call: RoutineCall) -> Any:
        """A routine takes only scalars of the matrices' dtype, or of its real form where a scalar must be real."""
        scalars = {}
        for name, must_be_real in (("alpha", ("herk",)), ("beta", ("herk", "her2k"))):
            if is_weak(value := getattr(call, name)):
                dtype = call.a.dtype if call.a.dtype.itemsize >= 4 else np.dtype("float32")
                if call.routine in must_be_real and dtype.kind == "c":
                    dtype = np.finfo(dtype).dtype
                if dtype.kind == "c" or value.dtype.kind != "c":
                    scalars[name] = value.astype(dtype)
        return call._replace(**scalars)

    def starts(self, call: RoutineCall, inputs: dict[str, Any], d: Any) -> dict[str, Any]:
        if call.start is None:
            return {"start": jax.numpy.zeros_like(d)} if call.routine in ("syrk", "herk", "syr2k", "her2k") else {}
        start = jax.numpy.broadcast_to(inputs.pop("start"), call.shape)
        if call.routine == "cholesky":
            start = jax.numpy.triu(start) if call.upper else jax.numpy.tril(start)
        return {"start": start}

    def sources(self, call: RoutineCall, results: list[Any]) -> list[Sources]:
        """The matrix follows the values that it starts as, and else the batches and rows of a and the batches of b."""
        rank, rows = results[0].ndim, call.start is None
        parts = [] if rows else [(call.start, range(call.start.ndim), rank)]
        if call.a is not None:
            parts.append((call.a, range(call.a.ndim - 2 + rows), rank - 2 + rows))
        if call.b is not None:
            parts.append((call.b, range(call.b.ndim - 2), rank - 2))
        sources = aligned(rank, *parts)
        return [sources] + [sources[:-2]] * (len(results) - 1)

    def run(self, call: RoutineCall) -> list[Any]:
        """XLA wraps what the callback raises, so the callback checks only where info has no values here."""
        if call.checks is not True or any(isinstance(value, jax.core.Tracer) for value in call):
            return super().run(call)
        results = super().run(call._replace(checks=False))
        if isinstance(results[-1], jax.core.Tracer):  # The arrays are constants of a program, which drops that step.
            return super().run(call)
        info = np.asarray(results[-1])
        for index in np.flatnonzero(info)[:1]:
            raise_failure(call.routine, int(info.flat[index]), int(index), info.shape)
        return results


BINDING = _Routine
