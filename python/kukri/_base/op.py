"""The record that describes an operation, and the interface through which a framework runs any of them."""

import dataclasses
import importlib.util
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal, NamedTuple, TypeVar, get_origin, get_type_hints

from kukri import _core
from kukri._base.adapter import Adapter

Array = TypeVar("Array")
Activation = Literal["relu", "gelu", "gelu_tanh", "silu", "swiglu", "geglu", "geglu_tanh"]
Precision = Literal["f32", "tf32", "f32x3", "fma", "f16_sums", "fast_sums"]
LinearPrecision = Precision | Literal["fp8"]

# The precision of a layer that has none of its own. The extension reads the framework's TF32 switches as it launches,
# so a compiled graph and a backward pass follow them too.
SWITCHES: Any = "switches"

# A field is a bool, int, float or str, which may be optional, or one of these. The text is its type in a schema.
Input = Annotated[Any, "Tensor"]
OptionalInput = Annotated[Any, "Tensor?"]
Number = Annotated[Any, "Scalar"]
Extent = Annotated[int, "SymInt"]
Extents = Annotated[Sequence[int], "SymInt[]"]
DType = Annotated[Any, "ScalarType?"]
Scalar = Annotated[Any, "scalar"]  # A number, or an array of one element.
Out = Annotated[Any, "out"]  # The caller's array for a result. The first is `out`, and `out_dtype` is its DType.
Written = Annotated[Any, "written"]  # Any other array that the call changes, such as a workspace.


class Meta(NamedTuple):
    """An array without its values."""

    shape: Sequence[int]
    dtype: Any
    innermost: int | None = None  # The axis that is last in memory, if that is not the last.


# Some dimensions of an operand, and the dimension of a result before which they end. JAX shards those alike.
Follows = tuple[Any, range, int]
Run = Callable[["Op", Any], list[Any]]

OPS: list["Op"] = []  # `import kukri` fills these two, before any backend reads them.
CONTAINERS: dict[type, tuple[str, ...]] = {}  # Dataclasses that hold arrays, with the fields that do.


@dataclasses.dataclass(eq=False)
class Op:
    """Creating one registers it with every framework. Running it gives a list of arrays."""

    name: str  # As the extension has registered it, and in torch.ops.kukri.
    call: Any  # The NamedTuple of its fields. A plain tuple in that order, which may end early, is quicker to make.
    results: Callable[[Any, Any], list[Meta]]  # Of the framework's module and a call, whose extents may be symbolic.
    # backward(run, call, results, grads, wanted) gives the gradients of the wanted fields, by name. A result that was
    # not used has the gradient None. It may read the values of the fields and results (by index) in `saved` only.
    backward: Callable[[Run, Any, list[Any], list[Any], set[str]], dict[str, Any]] | None = None
    saved: tuple[str | int, ...] = ()
    autocast: tuple[str, ...] = ()  # The fields that PyTorch's autocast casts.
    contiguous: tuple[str, ...] = ()  # The fields that must stay so, whatever strides a compiler prefers.
    # Of a call and a result. By default a result follows the first operand of its shape, or else the first operand.
    follows: Callable[[Any, Any], list[Follows]] | None = None

    def __post_init__(self) -> None:
        self.native = _core.Operation(self.name, self.call._fields)
        self.kinds = {name: _kind(hint) for name, hint in get_type_hints(self.call, include_extras=True).items()}
        OPS.append(self)

    def fields(self, *kinds: Any) -> tuple[str, ...]:
        return tuple(name for name, kind in self.kinds.items() if kind in map(_kind, kinds))


def _kind(hint: Any) -> str | None:
    if get_origin(hint) is Annotated:
        return str(hint.__metadata__[0])
    plain: dict[Any, str] = {kind: kind.__name__ for kind in (bool, int, float, str)}
    return (plain | {kind | None: f"{name}?" for kind, name in plain.items()}).get(hint)


class Backend:
    """A framework's way to run any Op. This one neither traces nor differentiates, and just calls the extension."""

    def __init__(self, adapter: Adapter) -> None:
        self.adapter = adapter
        self.core = _core.Framework(adapter)

    def run(self, op: Op, call: tuple[Any, ...]) -> list[Any]:
        return self.core.run(op.native, call)

    def plan(self, op: Op, call: Any, prepares: bool) -> int:
        """The bytes of workspace. With `prepares` it also compiles and loads the kernels."""
        return self.core.plan(op.native, call, prepares)[1]

    def bind_all(self, package: str, default: type[Any]) -> dict[str, Any]:
        """A binding for each Op, by name: the BINDING of the package's module of that name, if it has one."""
        modules = {op: f"{package}.{op.name}" for op in OPS}
        own = {
            op: importlib.import_module(name).BINDING for op, name in modules.items() if importlib.util.find_spec(name)
        }
        return {op.name: own.get(op, default)(op, self) for op in OPS}
