"""Matrix products, convolutions and dense solvers on tensor cores, for PyTorch, CuPy and JAX arrays."""

import importlib
from typing import TYPE_CHECKING

from kukri import _libraries  # noqa: F401  The extension needs what this loads.
from kukri._base.failure import LinAlgError
from kukri._core import __version__
from kukri._ops.blas import gemv, hemm, her2k, herk, symm, syr2k, syrk, trmm
from kukri._ops.conv import conv1d, conv2d, conv3d, convolve_workspace, prepare_convolve
from kukri._ops.grouped import grouped_matmul, matmul_workspace, prepare_matmul
from kukri._ops.matmul import matmul
from kukri._ops.solvers import (
    cholesky,
    cholesky_ex,
    cholesky_solve,
    lu_factor,
    lu_factor_ex,
    lu_solve,
    refined_solve,
    solve,
    solve_ex,
    solve_triangular,
)
from kukri._ops.weights import pack_weights
from kukri._packed import PackedWeights
from kukri._runtime import emulate, forbid_compiling, include_dir, load_tuning

__all__ = [
    "LinAlgError",
    "PackedWeights",
    "__version__",
    "cholesky",
    "cholesky_ex",
    "cholesky_solve",
    "conv1d",
    "conv2d",
    "conv3d",
    "convolve_workspace",
    "emulate",
    "forbid_compiling",
    "gemv",
    "grouped_matmul",
    "hemm",
    "her2k",
    "herk",
    "include_dir",
    "load_tuning",
    "lu_factor",
    "lu_factor_ex",
    "lu_solve",
    "matmul",
    "matmul_workspace",
    "pack_weights",
    "prepare_convolve",
    "prepare_matmul",
    "refined_solve",
    "solve",
    "solve_ex",
    "solve_triangular",
    "symm",
    "syr2k",
    "syrk",
    "trmm",
]

if TYPE_CHECKING:
    from kukri import nn as nn
else:

    def __getattr__(name: str) -> object:
        """Imports kukri.nn, and so PyTorch, only for those who use it."""
        if name == "nn":
            return importlib.import_module("kukri.nn")
        raise AttributeError(f"module 'kukri' has no attribute {name!r}")
