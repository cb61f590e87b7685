"""A JAX primitive for sums that are linear in each of two operands, as those of products and convolutions are.

jax.custom_vjp would rule out forward mode, and JAX cannot transpose the callback inside a jax.custom_jvp. A primitive
has both rules: its tangent is two more products, and its transposes are kukri's gradient kernels.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from kukri._backends.jax.epilogue import wide_dtype
from kukri._backends.jax.sharding import sharded_as, varying_alike


class Passes(NamedTuple):
    """Each also gets the index arrays. They outlive the trace, so they must hold no array of their own."""

    product: Callable[..., Any]  # Of a and b.
    of_a: Callable[..., Any]  # Of the result's gradient and b.
    of_b: Callable[..., Any]  # Of the result's gradient and a.


_BILINEAR = Primitive("kukri_bilinear")


def bilinear(passes: Passes, a: Any, b: Any, *indices: Any) -> Any:
    return _BILINEAR.bind(*varying_alike(a, b, *indices), passes=passes)


def _product(*operands: Any, passes: Passes) -> Any:
    return passes.product(*operands)


def _result_type(*operands: Any, passes: Passes) -> Any:
    return jax.make_jaxpr(passes.product)(*operands).out_avals[0]


def _jvp(operands: tuple[Any, ...], tangents: tuple[Any, ...], *, passes: Passes) -> tuple[Any, Any]:
    (a, b, *indices), (da, db, *_) = operands, tangents
    pairs = [pair for pair in ((da, b), (a, db)) if not any(isinstance(each, ad.Zero) for each in pair)]
    first, *others = (bilinear(passes, *pair, *indices) for pair in pairs)
    return bilinear(passes, *operands), sum(others, first)


def _transpose(grad: Any, a: Any, b: Any, *indices: Any, passes: Passes) -> list[Any]:
    """The kernels get the gradient in the operands' dtype, as JAX's own products do."""
    grads: list[Any] = [None] * (2 + len(indices))
    if not isinstance(grad, ad.Zero):
        place = 0 if ad.is_undefined_primal(a) else 1
        like, other, run = (b.aval, a, passes.of_b) if place else (a.aval, b, passes.of_a)
        grads[place] = sharded_as(run(grad.astype(other.dtype), other, *indices).astype(like.dtype), like)
    return grads


def _mapped(operands: tuple[Any, ...], axes: tuple[int | None, ...], *, passes: Passes) -> tuple[Any, int]:
    a_axis, b_axis, *index_axes = axes

    def gradient(run: Callable[..., Any], own: int | None, other: int | None) -> Callable[..., Any]:
        def mapped(*arguments: Any) -> Any:
            each = jax.vmap(run, (0, other, *index_axes), own or 0)(*arguments)
            return each.sum(0, dtype=wide_dtype(each)) if own is None else each

        return mapped

    of_a, of_b = gradient(passes.of_a, a_axis, b_axis), gradient(passes.of_b, b_axis, a_axis)
    return bilinear(Passes(jax.vmap(passes.product, tuple(axes)), of_a, of_b), *operands), 0


_BILINEAR.def_impl(_product)
_BILINEAR.def_abstract_eval(_result_type)
mlir.register_lowering(_BILINEAR, mlir.lower_fun(_product, multiple_results=False))
ad.primitive_jvps[_BILINEAR] = _jvp
ad.primitive_transposes[_BILINEAR] = _transpose
batching.primitive_batchers[_BILINEAR] = _mapped
