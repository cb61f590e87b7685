"""The keywords of each operation as one value."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple


class Options(NamedTuple):
    """The extension reads it by position, so a plain tuple in this order serves too, and is quicker to make."""

    alpha: Any = 1.0
    scale_a: Any = None
    scale_b: Any = None
    beta: Any = None
    c: Any = None
    bias: Any = None
    pre_activation: Any = None
    activation: str | None = None
    clamp: Any = None
    epilogue: str | None = None
    operands: dict[str, Any] | None = None
    amax: Any = None
    scale_d: Any = 1.0
    precision: str | None = None
    batch_invariant: bool = False
    max_sms: int | None = None
    workspace: Any = None
    out: Any = None
    out_dtype: Any = None
    # A plain tuple may end here.
    packing: Any = None  # If set, b is the data of PackedWeights.
    permutation: Any = None
    offsets: Any = None
    counts: Any = None
    gather: Any = None
    scatter: Any = None
    out_rows: int | None = None
    zero_unused: bool = False


# A call in any framework: a, b, and Options or a plain tuple.
Matmul = Callable[[Any, Any, tuple[Any, ...]], Any]

# What planning a call gives: the result's shape, the name of its dtype, and the bytes of workspace.
Plan = tuple[tuple[int, ...], str, int]

# The passes of a convolution, as kukri::Pass numbers them.
FORWARD, DATA_GRADIENT, WEIGHT_GRADIENT = range(3)


class ConvOptions(NamedTuple):
    """One pass of a convolution. The extension reads it by position."""

    which: int
    shape: Sequence[int]  # Of the result.
    channels_last: bool  # Whether a new result is.
    stride: Sequence[int]  # These four have a number for each spatial axis.
    padding: Sequence[int]
    padding_after: Sequence[int]
    dilation: Sequence[int]
    groups: int
    precision: str | None = None
    batch_invariant: bool = False
    max_sms: int | None = None
    bias: Any = None
    c: Any = None  # Packed, with its channel axis moved to the end.
    beta: Any = 0.0
    activation: str | None = None
    out_dtype: Any = None
    out: Any = None
    workspace: Any = None
    pre_activation: Any = None  # Like c.


class RoutineOptions(NamedTuple):
    """One call of a BLAS routine or a solver. The extension reads it by position."""

    routine: str  # As kukri::Routine spells it.
    shape: Sequence[int]  # Of the matrices that it writes.
    a: Any = None  # These two are only read.
    b: Any = None
    start: Any = None  # The result starts as a copy of this.
    pivots: Any = None
    original: Any = None  # The matrix whose LU factors are `a`. Only autograd needs it.
    alpha: Any = 1.0
    beta: Any = 0.0
    upper: bool = False
    left: bool = True
    unit: bool = False
    adjoint: bool = False
    checks: bool = False  # Whether to wait for info, and raise a failure.
    precision: str | None = None
    out_dtype: Any = None
    # Each result's own `out`. The record is lu_factor's pivots, or refined_solve's fell_back and iterations.
    out: Any = None
    out_record: Any = None
    out_info: Any = None


GATED = ("swiglu", "geglu", "geglu_tanh")

# The precision of a layer that has none of its own. The extension reads the framework's TF32 switches as it launches,
# so a compiled graph and a backward pass follow them too.
SWITCHES: Any = "switches"


def beta_for(c: Any, beta: Any) -> Any:
    """The coefficient of c, for which there is no default."""
    if beta is not None:
        return beta
    if c is not None:
        raise ValueError("c is given, and beta is not: pass beta=1 to add c, or beta=0 to leave it unread")
    return 0.0
