"""Any operation under torch.func and forward mode. By default all follows from its Binding's gradients."""

from collections.abc import Callable, Iterable
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from torch._C import _functorch
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling

from kukri._base.op import Meta


def are_active() -> bool:
    return bool(forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active())


def reach(values: Iterable[Any]) -> bool:
    """Whether any of them is mapped, or differentiated otherwise than by plain autograd."""
    return any(
        _functorch.is_functorch_wrapped_tensor(value) or forward_ad.unpack_dual(value).tangent is not None
        for value in values
        if isinstance(value, Tensor)
    )


def may_learn(value: Any) -> bool:
    return isinstance(value, Tensor) and (value.requires_grad or (not torch.compiler.is_compiling() and are_active()))


def _kinds() -> list[Any]:
    """Of the transforms, from the outermost."""
    return [each.key() for each in _functorch.get_interpreter_stack() or ()]


def maps_first() -> bool:
    """Under vmap nothing shows what will be differentiated, so the call is made again with the tensors inside."""
    return bool(_kinds()[-1:] == [_functorch.TransformType.Vmap])


class Call:
    """torch.func would look inside a tuple."""

    def __init__(self, binding: Any, call: Any, names: Iterable[str]) -> None:
        self.binding, self.names, self._call = binding, tuple(names), call

    def of(self, inputs: Iterable[Tensor]) -> tuple[Any, dict[str, Tensor]]:
        tensors = dict(zip(self.names, inputs, strict=True))
        return self._call._replace(**tensors), tensors


def one_at_a_time(backward: Callable[..., tuple[Any, ...]]) -> Callable[..., tuple[Any, ...]]:
    """Lets a Function's backward() take the batches of `is_grads_batched`, whose vmap is older than torch.func's."""

    def each_of_batch(ctx: Any, *grads: Tensor | None) -> tuple[Any, ...]:
        if is_dynamo_compiling():
            return backward(ctx, *grads)
        batched = next((each for each in grads if each is not None and _functorch.is_legacy_batchedtensor(each)), None)
        if batched is None:
            return backward(ctx, *grads)
        count = len(torch._remove_batch_dim(batched, 1, 0, 0))
        rows = [[None] * count if each is None else torch._remove_batch_dim(each, 1, count, 0) for each in grads]
        found = zip(*(backward(ctx, *row) for row in zip(*rows, strict=True)), strict=True)
        return tuple(None if each[0] is None else torch._add_batch_dim(torch.stack(each), 0, 1) for each in found)

    return each_of_batch


def gradients_of_inputs(ctx: Any, grads: Iterable[Tensor | None]) -> tuple[Any, ...]:
    """For an autograd.Function whose arguments are some state and then the call's tensors."""
    binding, _, names = ctx.state
    wanted = {name for name, needed in zip(names, ctx.needs_input_grad[1:], strict=True) if needed}
    return (None, *map(binding.backward(ctx, list(grads), wanted).get, names))


class Transformed(torch.autograd.Function):
    @staticmethod
    def forward(given: Call, *inputs: Tensor) -> Any:
        return tuple(given.binding.compute(given.of(inputs)[0]))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
        given, *tensors = inputs
        ctx.save_for_forward(*given.binding.save(ctx, *given.of(tensors), list(output)))
        ctx.results = [Meta(each.shape, each.dtype) for each in output]

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> tuple[Any, ...]:
        return gradients_of_inputs(ctx, grads)

    @staticmethod
    def jvp(ctx: Any, _given: None, *tangents: Tensor | None) -> tuple[Tensor | None, ...]:
        """The inputs' gradients are linear in those of the results. The default is the transpose of that map."""
        binding, _, names = ctx.state
        if _functorch.TransformType.Jvp in _kinds()[:-1]:  # PyTorch would drop the outer tangents here.
            raise NotImplementedError("kukri has no jvp of a jvp: use reverse mode for one of the two")
        given = {name: tangent for name, tangent in zip(names, tangents, strict=True) if tangent is not None}
        like, shapes = next(iter(given.values())), ctx.results
        floats = [index for index, each in enumerate(shapes) if each.dtype.is_floating_point or each.dtype.is_complex]
        # Their own tangents would ask for this function again.
        kept = [None if each is None else forward_ad.unpack_dual(each).primal for each in ctx.saved_tensors]
        saved = SimpleNamespace(state=ctx.state, saved_tensors=kept)
        if (own := binding.tangents(*binding.restore(saved), given)) is not None:
            return tuple(own)

        def gradients(grads: dict[int, Tensor]) -> dict[str, Tensor]:
            found = binding.backward(saved, [grads.get(index) for index in range(len(shapes))], set(given))
            return {name: grad.to(given[name].dtype) for name, grad in found.items() if name in given}

        zeros = {
            index: torch.zeros(shapes[index].shape, dtype=shapes[index].dtype, device=like.device) for index in floats
        }
        found, transposed = torch.func.vjp(gradients, zeros)
        (results,) = transposed({name: given[name] for name in found})
        return tuple(results.get(index) for index in range(len(shapes)))

    @staticmethod
    def vmap(info: Any, in_dims: tuple[int | None, ...], given: Call, *inputs: Tensor) -> Any:
        """One call where the Binding can make the mapped axis a batch, and otherwise one for each index."""
        binding, axes = given.binding, dict(zip(given.names, in_dims[1:], strict=True))
        moved = [
            each if axis is None else each.movedim(axis, 0) for each, axis in zip(inputs, in_dims[1:], strict=True)
        ]
        mapped = {name for name, axis in axes.items() if axis is not None}
        results = binding.run_mapped(given.of(moved)[0], mapped)
        if results is None:
            slices = (
                [each[index] if name in mapped else each for name, each in zip(given.names, moved, strict=True)]
                for index in range(info.batch_size)
            )
            each_results = [binding.backend.run(binding.op, given.of(each)[0], False) for each in slices]
            results = map(torch.stack, zip(*each_results, strict=True))
        return tuple(results), 0
