"""Matrix products, convolutions, attention and dense solvers on tensor cores, for PyTorch, CuPy and JAX arrays."""

import importlib
from typing import TYPE_CHECKING

from kukri import _libraries  # noqa: F401  The extension needs what this loads.
from kukri._base.failure import LinAlgError as LinAlgError
from kukri._core import __version__ as __version__
from kukri._ops.attention import *
from kukri._ops.blas import *
from kukri._ops.conv import *
from kukri._ops.conv_transpose import *
from kukri._ops.fused import *
from kukri._ops.grouped import *
from kukri._ops.loss import *
from kukri._ops.matmul import *
from kukri._ops.norms import *
from kukri._ops.quantize import *
from kukri._ops.solvers import *
from kukri._ops.weights import *
from kukri._packed import PackedWeights as PackedWeights
from kukri._runtime import *

if TYPE_CHECKING:
    from kukri import nn as nn
else:
    __all__ = ["__version__", *(name for name, value in globals().items() if callable(value))]  # noqa: PLE0604

    def __getattr__(name: str) -> object:
        """Imports kukri.nn, and so PyTorch, only for those who use it."""
        if name == "nn":
            return importlib.import_module("kukri.nn")
        raise AttributeError(f"module 'kukri' has no attribute {name!r}")
