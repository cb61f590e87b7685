"""What is special to the product under PyTorch: its released schema, its second outputs and its gradients."""

from collections.abc import Container, Iterable
from typing import Any

import torch
from torch import Tensor

from kukri._backends.torch.binding import Binding, Tensors
from kukri._backends.torch.matmul_gradients import check_differentiable, dtype_to_keep
from kukri._backends.torch.matmul_grouped import backward_of
from kukri._backends.torch.matmul_rows import written_rows
from kukri._backends.torch.transforms import may_learn
from kukri._base.checks import beta_for, check_shape
from kukri._specs.matmul import MatmulCall

# Only beta's gradient needs the values of c, and none needs those of the bias.
_SAVED = frozenset(MatmulCall._fields) - {"c", "bias"}
_SAVED_WITH_X = _SAVED | {1}


def _rounded(value: Tensor, dtype: Any) -> Tensor:
    """As a kernel stores it: to nearest, and saturating in integers and float8, where a cast does neither."""
    if value.dtype == dtype or dtype.is_complex or (dtype.is_floating_point and dtype.itemsize > 1):
        return value.to(dtype)
    if dtype.is_floating_point:
        return value.clamp(torch.finfo(dtype).min, torch.finfo(dtype).max).to(dtype)
    return value.double().round().nan_to_num().clamp(torch.iinfo(dtype).min, torch.iinfo(dtype).max).to(dtype)


def _copy_back(name: str, value: Tensor, call: MatmulCall) -> Tensor:
    """Copies the rows of `value` that the kernel wrote to the field "out" or "pre_activation"."""
    destination = getattr(call, name)
    check_shape(name, destination, value.shape)
    is_whole = name == "out" and call.zero_unused
    written = None if is_whole else written_rows(value, call, call.scatter if name == "out" else None)
    value = _rounded(value.detach(), destination.dtype)
    return destination.copy_(value if written is None else torch.where(written, value, destination))


class _Matmul(Binding):
    # Exported programs store it, and its order is not the record's.
    schema = """Tensor a, Tensor b, Tensor? c, Tensor? bias, Tensor? scale_a, Tensor? scale_b, Tensor? alpha_tensor,
        Tensor? beta_tensor, Tensor? scale_d_tensor, Tensor[] operands, str operand_names, Scalar alpha, Scalar beta,
        Scalar scale_d, str? activation, float? low, float? high, str? epilogue, str? precision, bool batch_invariant,
        int? max_sms, ScalarType? out_dtype, ScalarType? x_dtype, bool finds_amax, int[]? packing, Tensor? permutation,
        Tensor? offsets, Tensor? counts, Tensor? gather, Tensor? scatter, SymInt? out_rows, bool zero_unused"""

    def to_arguments(self, fields: dict[str, Any]) -> None:
        operands, clamp, packing = fields["operands"] or {}, fields["clamp"], fields["packing"]
        fields["operands"], fields["operand_names"] = list(operands.values()), ",".join(operands)
        fields["low"], fields["high"] = (None, None) if clamp is None else clamp
        fields["packing"] = None if packing is None else list(packing)
        fields["beta"] = beta_for(fields["c"], fields["beta"])
        fields["finds_amax"] = fields["amax"] is not None
        super().to_arguments(fields)

    def from_arguments(self, arguments: dict[str, Any]) -> None:
        names, operands = arguments.pop("operand_names").split(","), arguments["operands"]
        arguments["operands"] = dict(zip(names, operands, strict=True)) if operands else None
        clamp = arguments.pop("low"), arguments.pop("high")
        arguments["clamp"] = None if clamp[0] is None and clamp[1] is None else clamp
        super().from_arguments(arguments)

    def destinations(self, call: MatmulCall, count: int) -> list[tuple[str, Any]]:
        return [("out", call.out), ("pre_activation", call.pre_activation)]

    def for_operator(self, call: MatmulCall) -> Any:
        call, x = super().for_operator(call), call.pre_activation
        return call if x is None else call._replace(pre_activation=None, x_dtype=x.dtype)

    def deliver(self, call: MatmulCall, results: list[Tensor]) -> list[Tensor]:
        if call.pre_activation is not None:
            _copy_back("pre_activation", results[1], call)
        if call.amax is not None:
            call.amax.copy_(torch.maximum(call.amax, results[-1]))
        d = results[0] if call.out is None else _copy_back("out", results[0], call)
        return [d] if call.x_dtype is None else [d, results[1]]

    def autocast(self, call: MatmulCall, names: tuple[str, ...]) -> Any:
        """The kernel reads the other terms in any type, and packed weights as they are."""
        return super().autocast(call, names if call.packing is None else ("a",))

    def watched(self, call: MatmulCall, tensors: Tensors) -> Iterable[Any]:
        return (*tensors.values(), *call.operands.values()) if isinstance(call.operands, dict) else tensors.values()

    def record(self, call: MatmulCall, tensors: Tensors) -> list[Tensor]:
        check_differentiable(call, tensors)
        x_dtype = dtype_to_keep(call, tensors)
        if x_dtype is None:
            return Binding.record(self, call, tensors)
        results = Binding.record(self, call._replace(pre_activation=None, x_dtype=x_dtype), tensors)
        if call.pre_activation is not None:
            _copy_back("pre_activation", results[1], call)
        return results

    def run_mapped(self, call: MatmulCall, mapped: set[str]) -> list[Tensor] | None:
        """A mapped axis of a or b is one more batch dimension."""
        ranks = {name: getattr(call, name).dim() - (name in mapped) for name in "ab"}
        others = call.offsets, call.counts, call.packing, call.scale_a, call.scale_b, call.epilogue, call.pre_activation
        if not mapped <= {"a", "b"} or any(each is not None for each in others) or min(ranks.values()) < 2:
            return None
        lifted = {
            name: getattr(call, name)[(slice(None), *[None] * (max(ranks.values()) - ranks[name]))] for name in mapped
        }
        return self.backend.run(self.op, call._replace(**lifted), False)

    def saved(self, call: MatmulCall) -> Container[str | int]:
        saved = _SAVED if call.x_dtype is None else _SAVED_WITH_X
        return saved | {"c"} if may_learn(call.beta) else saved

    def operator_save(self, ctx: Any, inputs: tuple[Any, ...], output: list[Tensor]) -> None:
        super().operator_save(ctx, inputs, output)
        if inputs[self.argument_names.index("finds_amax")]:
            ctx.mark_non_differentiable(output[-1])

    def gradients(self, call: MatmulCall, results: list[Any], grads: list[Any], wanted: set[str]) -> Tensors:
        x, of_x = (None, None) if call.x_dtype is None else (results[1], grads[1])
        return backward_of(call)(self.backend, call, x, wanted).gradients(grads[0], of_x)

    def plan_recorded(self, call: MatmulCall, tensors: Tensors, prepares: bool) -> int:
        """It covers the call both with and without torch.no_grad()."""
        workspace = self.plan_launch(call, prepares)
        x_dtype = dtype_to_keep(call, tensors) if call.out is None else None
        if x_dtype is None:
            return workspace
        return max(workspace, self.plan_launch(call._replace(pre_activation=None, x_dtype=x_dtype), prepares))


BINDING = _Matmul
