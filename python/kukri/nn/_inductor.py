"""Rewrites of the graphs that torch.compile's default back end makes, which touch only kukri's linear layers.

The compiler's modules are taken from sys.modules, since importing them takes seconds.
"""

import functools
import operator
import sys
from typing import Any

import torch

from kukri import _core
from kukri._backends.torch.precision import HALVES
from kukri.nn._route import is_tuned_for

_OPS = torch.ops.kukri
_PASSES = "torch._inductor.fx_passes.post_grad"


def _is_like(first: Any, second: Any) -> bool:
    a, b = first.meta["val"], second.meta.get("val")
    is_known = sys.modules["torch.fx.experimental.symbolic_shapes"].statically_known_true
    return (
        isinstance(b, torch.Tensor)
        and (a.dtype, a.device, a.dim()) == (b.dtype, b.device, b.dim())
        and all(is_known(x == y) for x, y in zip(a.shape, b.shape, strict=True))
    )


def _may_merge(product: Any, other: Any) -> bool:
    """No tensor may change between them, and they must be in one stream. optimize() has not compiled the kernels."""
    region = functools.partial(sys.modules["torch._inductor.pattern_matcher"].get_mutation_region_id, product.graph)
    y = product.meta["val"]
    return bool(
        y.dtype in HALVES
        and is_tuned_for(y.device)
        and region(product) == region(other)
        and product.meta.get("custom") == other.meta.get("custom")
        and not _core.is_compiling_forbidden()
    )


def _insert_before(node: Any, target: Any, *arguments: Any) -> Any:
    """The new node has the other's notes, but for those about its arguments and its result's layout."""
    with node.graph.inserting_before(node):
        made = node.graph.call_function(target, arguments)
    made.meta.update({key: each for key, each in node.meta.items() if key not in ("eager_input_vals", "tensor_meta")})
    return made


def _replace(node: Any, target: Any, *arguments: Any) -> None:
    node.replace_all_uses_with(_insert_before(node, target, *arguments))
    node.graph.erase_node(node)


def _is_in_memory(node: Any) -> bool:
    """Other values would have to be written out first, where the compiler would have kept them in registers."""
    return bool(node.op == "placeholder" or len(node.users) > 1 or getattr(node.target, "namespace", "") == "kukri")


def _add_residual(product: Any) -> bool:
    """product + residual becomes one kernel."""
    add, *others = product.users
    if others or add.target is not torch.ops.aten.add.Tensor or add.kwargs or len(add.all_input_nodes) != 2:
        return False
    (residual,) = (each for each in add.args if each is not product)
    if not (_is_like(product, residual) and _is_in_memory(residual) and _may_merge(product, add)):
        return False
    if not (residual.meta["val"].is_contiguous() and add.meta["val"].is_contiguous()):
        return False
    _replace(add, _OPS.linear_add.default, residual, *product.args)
    product.graph.erase_node(product)
    return True


def _pair(second: Any) -> None:
    """Two products of one input and like weights, such as those of K and V, become one kernel."""
    x, weight, bias, *rest = second.args
    if any(each is not None and each.op != "placeholder" for each in (weight, bias)):
        return
    earlier = [each for each in x.users if each.target is second.target and each.args[0] is x and each < second]
    for first in sorted(earlier, reverse=True):
        _, first_weight, first_bias, *first_rest = first.args
        biases_agree = bias is first_bias is None or (None not in (bias, first_bias) and _is_like(bias, first_bias))
        if first_rest == rest and _is_like(weight, first_weight) and biases_agree and _may_merge(first, second):
            both = _insert_before(first, _OPS.linear_pair.default, x, first_weight, weight, first_bias, bias, *rest)
            both.meta["val"] = [first.meta["val"], second.meta["val"]]
            for index, each in enumerate((first, second)):
                _replace(each, operator.getitem, both, index)
            return


def _rewrite(match: Any, *_arguments: Any, **_keywords: Any) -> None:
    product = match.output_node()
    if product.users and not _add_residual(product):
        _pair(product)


@functools.cache
def _register() -> None:
    matcher = sys.modules["torch._inductor.pattern_matcher"]
    pattern = matcher.CallFunctionVarArgs(_OPS.linear_forward.default, users=matcher.MULTIPLE)
    matcher.register_graph_pattern(pattern, pass_dict=sys.modules[_PASSES].pass_patterns[1])(_rewrite)


def register_rewrites() -> None:
    """It is called while a graph is traced, by when that back end has been imported if it is in use."""
    if _PASSES in sys.modules:
        _register()
