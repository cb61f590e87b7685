"""transformers' masks, with a note of their structure.

A mask is the tensor that "sdpa" would get, so any code of a model's works with it. Where it is causal, a window,
padding or packed sequences, an attribute says so, and attention then skips what it hides. A copy or a view lacks that.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.compiler import is_compiling
from transformers import masking_utils

from kukri.nn._route import has_kernels, is_watched
from kukri.nn._unchanged import is_unchanged, watched


class Structure(NamedTuple):
    is_causal: bool = False
    bottom_right: bool = False
    window: int | None = None  # The keys that a query sees, with its own.
    keys: Tensor | None = None  # (batch, 1, 1, keys): False for padding.
    lengths: Tensor | None = None  # The same more cheaply, where all padding comes last.
    offsets: Tensor | None = None  # Of packed sequences, among all the batch's tokens.
    filled: int | None = None  # No query sees a static cache's later slots. The other fields are for those before them.


def _is_capturing(mask: Tensor) -> bool:
    return bool(mask.is_cuda and torch.cuda.is_current_stream_capturing())


def _may_wait(mask: Tensor) -> bool:
    """For the device, as transformers does to learn whether there is any padding."""
    return not is_compiling() and not _is_capturing(mask)


def _describes(structure: Structure, mask: Tensor) -> bool:
    """It compares every element, and waits for the device."""
    if structure.filled is not None:
        if mask[..., structure.filled :].any():
            return False
        mask = mask[..., : structure.filled]
    batch, _, queries, length = mask.shape
    shift = length - queries if structure.bottom_right else 0
    positions = torch.arange(shift, shift + queries, device=mask.device)[:, None]
    columns = torch.arange(length, device=mask.device)
    seen = columns <= positions if structure.is_causal else mask.new_ones(1)
    if structure.window is not None:
        seen &= columns > positions - structure.window
    if structure.keys is not None:
        seen = seen & structure.keys
    if structure.offsets is not None:
        tokens = torch.arange(batch * length, dtype=torch.int32, device=mask.device).view(batch, 1, length)
        sequences = torch.bucketize(tokens, structure.offsets, right=True)
        seen = seen & (sequences[..., None] == sequences[..., None, :])
    return bool(torch.equal(mask, seen.expand_as(mask)))


def _is_as_noted(mask: Tensor) -> bool:
    """A mask that has only been read keeps its structure, as checkpointing must repeat the calls that it saw."""
    if _is_capturing(mask) or (mask.shape, mask.dtype, mask.device) != mask.kukri_form:
        return False
    if not _describes(mask.kukri_structure, mask):
        mask.kukri_form = None  # Later layers need not compare it again.
    return mask.kukri_form is not None


def structure_of(mask: Tensor) -> Structure | None:
    """What make_mask() has noted, if that is still true."""
    structure: Structure | None = getattr(mask, "kukri_structure", None)
    return structure if structure is not None and is_unchanged(mask, _is_as_noted) else None


def _checked_guess(mask: Tensor, guess: Structure) -> Structure | None:
    """For a mask from a function that is not known: causal, perhaps with a window, and either padded or packed."""
    batch, _, queries, length = mask.shape
    if guess.keys is None and queries == length:
        starts = torch.nn.functional.pad(~mask[:, 0].diagonal(-1, 1, 2), (1, 0), value=True)
        found = torch.nn.functional.pad(starts.flatten().nonzero()[:, 0], (0, 1), value=batch * length)
        guess = guess._replace(offsets=found.int() if len(found) > batch + 1 else None)
    return guess if _describes(guess, mask) else None


def _find_structure(mask: Tensor, given: dict[str, Any]) -> Structure | None:
    queries, length = mask.shape[2:]
    function, first_key = given.get("mask_function", masking_utils.causal_mask_function), given.get("kv_offset", 0)
    keys = masking_utils.prepare_padding_mask(given.get("attention_mask"), length, first_key)
    if keys is not None:
        # A copy, since the caller may change its own.
        keys = keys[:, None, None, first_key : first_key + length].to(torch.bool, copy=True)
    if function is masking_utils.bidirectional_mask_function:
        structure: Structure | None = Structure(keys=keys)
    elif isinstance(given.get("q_offset"), Tensor) and not _may_wait(mask):
        return None
    else:
        shift = given.get("q_offset", 0) - first_key
        shift = int(shift) if isinstance(shift, Tensor) else shift
        if shift < 0 or (shift != 0 and shift + queries > length):
            return None
        filled = shift + queries if shift + queries < length else None
        keys = None if keys is None else keys[..., :filled]
        structure = Structure(True, bool(shift != 0), keys=keys, filled=filled)
        if function is not masking_utils.causal_mask_function:
            guess = structure._replace(window=given.get("local_size"))
            structure = _checked_guess(mask, guess) if _may_wait(mask) else None
    if structure is None or keys is None or not _may_wait(mask):
        return structure
    lengths = keys.sum((1, 2, 3), dtype=torch.int32)
    comes_last = (keys[..., 1:] <= keys[..., :-1]).all()
    ends_in_padding, shortest = torch.stack([comes_last.int(), lengths.min()]).tolist()
    if shortest == keys.shape[3]:
        return structure._replace(keys=None)
    return structure._replace(lengths=lengths) if ends_in_padding and not structure.bottom_right else structure


def make_mask(**given: Any) -> Tensor | None:
    """transformers calls it with the keywords of sdpa_mask()."""
    mask = masking_utils.sdpa_mask(**given)
    if mask is None or mask.shape[2] == 1 or not has_kernels(mask.device) or is_watched():
        return mask
    structure = _find_structure(mask, given)
    if structure is None:
        return mask
    # For a static cache generate() makes it contiguous, and that copy would lack the note.
    mask = watched(mask if torch.is_grad_enabled() else mask.contiguous())
    mask.kukri_structure, mask.kukri_form = structure, (mask.shape, mask.dtype, mask.device)
    return mask
