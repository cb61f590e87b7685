"""Layers for PyTorch, and the functions that make a model use them."""

# The version check comes first. The backend registers the operators, so an exported program loads after this import.
from kukri._backends import supported_torch  # noqa: F401
from kukri._backends.torch import backend  # noqa: F401
from kukri.nn import _neighbours  # noqa: F401
from kukri.nn._blocks import BlockStandIn, blank_block  # noqa: F401
from kukri.nn._conv import Conv1d, Conv2d, Conv3d, ConvTranspose1d, ConvTranspose2d, ConvTranspose3d
from kukri.nn._convert import optimize, replace_conv, replace_linear
from kukri.nn._linear import Linear, TransposedLinear
from kukri.nn._quantize import quantize
from kukri.nn._quantized.packed import PackedLinear
from kukri.nn._quantized.scaled import ScaledLinear
from kukri.nn._report import report
from kukri.nn._stand_in import StandIn, blank_layer  # noqa: F401

__all__ = [
    "Conv1d",
    "Conv2d",
    "Conv3d",
    "ConvTranspose1d",
    "ConvTranspose2d",
    "ConvTranspose3d",
    "Linear",
    "PackedLinear",
    "ScaledLinear",
    "TransposedLinear",
    "optimize",
    "quantize",
    "replace_conv",
    "replace_linear",
    "report",
]

for _name in (*__all__, "StandIn", "blank_layer", "BlockStandIn", "blank_block"):  # Pickles store it.
    globals()[_name].__module__ = __name__
