"""Keeps the weights' FP8 forms from one call to the next, so that they are made once for each step of the optimiser.

A write through `.data`, NumPy or another library leaves no trace on the host. So each forward pass reads the weight
once, and the GPU itself finds out whether to go on.
"""

import dataclasses
import weakref
from typing import Any

import torch
from torch import Tensor

from kukri import _core
from kukri.nn._fp8.matrices import VALUES, Quantized, quantize, room_for


@dataclasses.dataclass
class _Entry:
    quantized: Quantized
    fingerprints: Tensor
    stream: int
    user: int = 0  # Of the last forward pass that checked it.


# For each storage, an entry for each view of it.
_entries: weakref.WeakKeyDictionary[Any, dict[Any, _Entry]] = weakref.WeakKeyDictionary()


def _new_entry(weight: Tensor, transposes: bool, stream: int) -> _Entry:
    for storage in list(_entries):
        if storage.nbytes() == 0:  # fully_shard frees gathered weights so.
            _entries.pop(storage, None)
    words = _core.fingerprint_words(weight.shape[:-2].numel(), *weight.shape[-2:])
    with torch.inference_mode(False):
        quantized = Quantized(*room_for(weight, VALUES, transposes))
        return _Entry(quantized, weight.new_zeros(words, dtype=torch.int32), stream)


def quantized_weight(weight: Tensor, transposes: bool, user: Tensor, is_backward: bool = False) -> Quantized:
    """`user` is a tensor that the forward pass saves. While it lives, its address tells that pass from any other."""
    if weight.is_cuda and torch.cuda.is_current_stream_capturing():  # An entry could be freed before a replay.
        return Quantized(*quantize(weight, VALUES, transposes))
    stream = torch._C._cuda_getCurrentRawStream(weight.get_device()) if weight.is_cuda else 0
    storage, view = weight.untyped_storage(), (weight.storage_offset(), weight.shape, weight.stride(), weight.dtype)
    entry = _entries.get(storage, {}).get(view)
    if entry is None or entry.stream != stream or (transposes and entry.quantized.transposed is None):
        entry = _new_entry(weight, transposes, stream)
        _entries.setdefault(storage, {})[view] = entry
    if not (is_backward and entry.user == user.data_ptr()):
        entry.quantized.fill(weight, fingerprints=entry.fingerprints)
        entry.user = user.data_ptr()
    return entry.quantized
