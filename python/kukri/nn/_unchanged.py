"""Tells whether anything may have written to a tensor.

Its version counter would miss writes through `.data`, NumPy, DLPack or a pointer. But PyTorch ends copy-on-write for a
storage as soon as anything asks for a pointer that could write. Under torch.compile, the graph shows a tensor's uses.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._dynamo.comptime import comptime
from torch._dynamo.guards import install_guard
from torch.compiler import is_dynamo_compiling

from kukri._backends.torch.tracing import read_once

_answers: list[bool] = []  # comptime() returns nothing, so its callback leaves the answer here.


def _place(tensor: Tensor) -> tuple[Any, ...]:
    """Assigning to `.data` or transposing in place changes this, and writes nothing."""
    return tensor.untyped_storage()._cdata, tensor.storage_offset(), tensor.shape, tensor.stride(), tensor.dtype


def _mark_node(context: Any) -> None:
    context.get_local("tensor").as_proxy().node.kukri_watched = True


def _is_used(proxy: Any, tracer: Any) -> bool:
    """Inside a subgraph, such as a checkpoint's, operators use an input of that graph instead."""
    users = list(proxy.node.users)
    while tracer is not None:
        if proxy in tracer.lifted_freevars:
            users += tracer.lifted_freevars[proxy].node.users
        tracer = tracer.parent
    return any(user.target != "size" for user in users)


def _input_is_unchanged(node: Any, compare: Callable[[Tensor], bool]) -> bool:
    """A guard asks the same before each run of the graph."""
    given = node.meta["grapharg"]
    storage = node.meta["example_value"].untyped_storage()
    values = (each.meta.get("example_value") for each in node.graph.find_nodes(op="placeholder") if each is not node)
    if any(type(each) is type(node.meta["example_value"]) and each.untyped_storage() is storage for each in values):
        return False  # The graph may write to it through that view.
    answer = is_unchanged(given.example, compare)

    def add_guard(builder: Any, guard: Any) -> None:
        code = [f"is_unchanged({builder.arg_ref(guard)}, compare) == {answer}"]
        builder.add_python_lambda_leaf_guard_to_root(code, code, {"is_unchanged": is_unchanged, "compare": compare})

    install_guard(given.source.make_guard(add_guard))
    return answer


def _check_node(context: Any) -> None:
    proxy = context.get_local("tensor").as_proxy()
    if _is_used(proxy, context._i_will_not_complain_if_bc_breaks_InstructionTranslator().output.current_tracer):
        _answers.append(False)
    elif "grapharg" in proxy.node.meta:
        _answers.append(_input_is_unchanged(proxy.node, context.get_local("compare").as_python_constant()))
    else:
        _answers.append(hasattr(proxy.node, "kukri_watched"))


@read_once
def _last_answer() -> bool:
    return _answers.pop()


def watched(tensor: Tensor) -> Tensor:
    """The same values, for is_unchanged(). The caller drops the argument, so that no write costs a copy."""
    if is_dynamo_compiling():
        tensor = tensor.detach()
        comptime(_mark_node)
        return tensor
    try:
        tensor = tensor._lazy_clone()
    except RuntimeError:  # Its allocator has no copy-on-write.
        return tensor
    tensor.kukri_place = _place(tensor)
    return tensor


def is_unchanged(tensor: Tensor, compare: Callable[[Tensor], bool]) -> bool:
    """For a result of watched(). If it may have changed, `compare` decides. Any use inside a graph is a change."""
    if is_dynamo_compiling():
        comptime(_check_node)
        return _last_answer()
    is_untouched = torch._C._is_cow_tensor(tensor) and getattr(tensor, "kukri_place", None) == _place(tensor)
    return is_untouched or compare(tensor)
