"""The solvers' tuples of results. Pickles name this module, so it must not move."""

from typing import Any, NamedTuple


class CholeskyInfo(NamedTuple):
    L: Any
    info: Any


class LUFactors(NamedTuple):
    LU: Any
    pivots: Any


class LUFactorsInfo(NamedTuple):
    LU: Any
    pivots: Any
    info: Any


class SolutionInfo(NamedTuple):
    result: Any
    info: Any


class RefinedSolution(NamedTuple):
    result: Any
    fell_back: bool  # Refinement did not converge, so the result comes from a factorisation in full precision.
    iterations: int  # Corrections that were added, also where they did not converge.
