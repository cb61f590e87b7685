"""From a seed to a checked call."""

import contextlib

import kukri
from differential.blas import Blas
from differential.convolutions import Convolution
from differential.dice import Case
from differential.formula_check import check
from differential.groups import draw_grouped
from differential.products import Matmul
from differential.solvers import Solver

OPERATIONS = {
    "matmul": lambda case: check(Matmul(case)),
    "grouped": lambda case: check(draw_grouped(case)),
    "packed": lambda case: check((Matmul if case.recipe.chance("ungrouped", 0.6) else draw_grouped)(case, packs=True)),
    "convolution": lambda case: check(Convolution(case)),
    "blas": lambda case: Blas(case).check(),
    "solver": lambda case: Solver(case).check(),
}
_SHARES = [*OPERATIONS, "matmul", "matmul", "grouped"]


def operation_of(seed):
    return Case(seed, "cpu", 0).recipe.pick("operation", _SHARES)


def run(seed, device, reach):
    """Raises an AssertionError that describes the call, whatever went wrong. The device "cpu" is the emulator."""
    case = Case(seed, device, reach)
    try:
        with kukri.emulate() if case.device.type == "cpu" else contextlib.nullcontext():
            OPERATIONS[operation_of(seed)](case)
    except Exception as error:
        notes = "".join(f"\n  {name}: {note}" for name, note in case.notes.items())
        raise AssertionError(
            f"{operation_of(seed)}: {type(error).__name__}: {error}{notes}\n"
            f"  To reproduce: python -m differential --device={device} --reach={reach} --seed={seed} --cases=1"
        ) from error
