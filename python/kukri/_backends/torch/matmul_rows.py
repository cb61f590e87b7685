"""What groups, a gather and a scatter do to rows, in PyTorch's own operators. None waits for the device."""

import torch
from torch import Tensor

from kukri._specs.matmul import MatmulCall


def _or_spare(indices: Tensor, rows: int) -> Tensor:
    """An index that names no row becomes that of one more row."""
    return torch.where((indices >= 0) & (indices < rows), indices, rows)


def take_rows(matrix: Tensor, indices: Tensor) -> Tensor:
    """Rows that do not exist are zeros."""
    padded = torch.nn.functional.pad(matrix, (0, 0, 0, 1))
    return padded.index_select(-2, _or_spare(indices, matrix.shape[-2]))


def add_rows(matrix: Tensor, indices: Tensor, rows: int) -> Tensor:
    """The transpose of take_rows() from a matrix with this many rows."""
    total = matrix.new_zeros((*matrix.shape[:-2], rows + 1, matrix.shape[-1]))
    return total.index_add_(-2, _or_spare(indices, rows), matrix)[..., :rows, :]


def group_of_each_row(offsets: Tensor, rows: int) -> Tensor:
    """A row outside every group gets the number of groups."""
    places = torch.arange(rows, dtype=offsets.dtype, device=offsets.device)
    return torch.searchsorted(offsets.cummax(0).values, places, right=True)


def rows_in_slots(counts: Tensor, rows: int) -> Tensor:
    return torch.arange(rows, device=counts.device)[:, None] < counts[:, None, None]


def rows_in_groups(offsets: Tensor, rows: int) -> Tensor:
    return torch.arange(rows, device=offsets.device)[:, None] < torch.nn.functional.pad(offsets, (0, 1)).max()


def written_rows(output: Tensor, call: MatmulCall, scatter: Tensor | None) -> Tensor | None:
    """A mask of the rows that a call writes, which broadcasts to the output. None if it writes all."""
    if call.counts is not None:
        return rows_in_slots(call.counts, output.shape[1])
    if call.offsets is None or output.dim() == 3:
        return None
    if scatter is None:
        return rows_in_groups(call.offsets, output.shape[0])
    return add_rows(rows_in_groups(call.offsets, scatter.shape[0]).int(), scatter, output.shape[0]) > 0
