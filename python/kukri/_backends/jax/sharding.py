"""Gives the results of a JAX callback the types that JAX's own operations would have on a mesh of devices.

JAX takes whatever a callback returns to be the same on all devices. Inside jax.shard_map a result must instead vary
over each mesh axis over which an operand does, and on a mesh of explicit axes it must be sharded as the operands are.
"""

from collections.abc import Sequence
from typing import Any

import jax
from jax.sharding import NamedSharding, PartitionSpec, reshard

# For each dimension of a result, the (operand, dimension) pairs that it may take its sharding from, the best first.
Sources = Sequence[Sequence[tuple[Any, int]]]


def _varying_axes(array: Any) -> frozenset[Any]:
    kind = jax.typeof(array)
    return frozenset(kind.manual_axis_type.varying if hasattr(kind, "manual_axis_type") else kind.vma)


def _vary(array: Any, axes: tuple[Any, ...]) -> Any:
    return jax.lax.pcast(array, axes, to="varying") if hasattr(jax.lax, "pcast") else jax.lax.pvary(array, axes)


def varying_alike(*arrays: Any) -> list[Any]:
    """Each varies over all their axes, so that JAX sums the gradient of one that the devices share."""
    axes = frozenset().union(*map(_varying_axes, arrays))
    lacking = (tuple(sorted(axes - _varying_axes(array), key=str)) for array in arrays)
    return [_vary(array, added) if added else array for array, added in zip(arrays, lacking, strict=True)]


def sharded_as(array: Any, kind: Any) -> Any:
    """A gradient must have the type of its operand."""
    found, wanted = jax.typeof(array).sharding, kind.sharding
    if found.spec == wanted.spec:
        return array
    return reshard(array, NamedSharding(found.mesh if wanted.mesh.empty else wanted.mesh, wanted.spec))


def _explicit_axes(array: Any, dimension: int) -> tuple[Any, ...]:
    spec = tuple(jax.typeof(array).sharding.spec)
    axes = spec[dimension] if dimension < len(spec) else None
    return () if axes is None else axes if isinstance(axes, tuple) else (axes,)


def _is_sharded(array: Any) -> bool:
    return any(_explicit_axes(array, dimension) for dimension in range(array.ndim))


def check_reduced(name: str, array: Any) -> None:
    """Refuses an array of which each device holds a partial sum."""
    kind = jax.typeof(array)
    holders = (kind.sharding.spec, getattr(kind, "manual_axis_type", None))
    if axes := [axis for holder in holders for axis in getattr(holder, "unreduced", None) or ()]:
        raise ValueError(f"{name} is unreduced over the mesh axes {sorted(axes)}: sum it first")


def whole(operands: Any) -> Any:
    """Gathers each array of a tree over its explicit mesh axes. XLA does that by itself for automatic ones."""

    def gathered(array: Any) -> Any:
        if not _is_sharded(array):
            return array
        return reshard(array, NamedSharding(jax.typeof(array).sharding.mesh, PartitionSpec()))

    return jax.tree.map(gathered, operands)


def like_operands(result: Any, operands: Any, sources: Sources) -> Any:
    """Types a result that was computed from whole() of a tree of arrays."""
    varying = {axis for array in jax.tree.leaves(operands) for axis in _varying_axes(array)} - _varying_axes(result)
    if varying:
        result = _vary(result, tuple(sorted(varying, key=str)))

    mesh = None
    spec: list[Any] = [None] * result.ndim
    used: set[Any] = set()
    for index, candidates in enumerate(sources):
        for array, dimension in candidates:
            axes = _explicit_axes(array, dimension)
            if axes and used.isdisjoint(axes) and array.shape[dimension] == result.shape[index]:
                mesh, spec[index] = jax.typeof(array).sharding.mesh, axes
                used.update(axes)
                break
    return result if mesh is None else reshard(result, NamedSharding(mesh, PartitionSpec(*spec)))


def aligned(rank: int, *parts: tuple[Any, range, int]) -> Sources:
    """The sources of a result of this rank. Each part is an operand, some of its dimensions, and where those end."""
    sources: list[list[tuple[Any, int]]] = [[] for _ in range(rank)]
    for array, dimensions, end in parts:
        for index, dimension in zip(reversed(range(end)), reversed(dimensions), strict=False):
            sources[index].append((array, dimension))
    return sources
