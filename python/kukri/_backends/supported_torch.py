"""Refuses a PyTorch that is too old. It is imported before any other code of the package asks for PyTorch's names."""

import torch

from kukri._versions import require_supported

require_supported("PyTorch", torch.__version__)

is_dynamo_compiling = torch.compiler.is_dynamo_compiling
