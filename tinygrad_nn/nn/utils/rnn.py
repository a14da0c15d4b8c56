"""Batches of sequences that differ in length: padded to one length, or packed with no padding."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...errors import ShapeError
from ...ops.shape import cat
from ...tensors.creation import tensor
from ...tensors.tensor import Tensor

_LENGTHS = "the lengths of a packed sequence"  # Why a compiled step that packs runs eagerly.


class PackedSequence(NamedTuple):
    """Step 0 of every sequence, longest first; then step 1 of those that have one; and so on.

    `batch_sizes`, which stays on the CPU, counts the sequences at each step. The indices, if
    there are any, lead from the caller's order of sequences to this one, and back.
    """

    data: Tensor
    batch_sizes: Tensor
    sorted_indices: Tensor | None = None
    unsorted_indices: Tensor | None = None

    def runs(self) -> list[Tensor]:
        """The data as [steps, batch, ...] for each run of steps with the same batch size."""
        sizes = self.batch_sizes._read(_LENGTHS).tolist()
        shapes = [(len(list(run)), n) for n, run in itertools.groupby(sizes)]
        parts = self.data.split([steps * n for steps, n in shapes])
        return [part.reshape(*shape, *part.shape[1:]) for part, shape in zip(parts, shapes)]

    def to(self, *args: Any, **kwargs: Any) -> PackedSequence:
        data = self.data.to(*args, **kwargs)
        there, back = (None if index is None else index.to(data.device) for index in self[2:])
        return PackedSequence(data, self.batch_sizes, there, back)


def pad_sequence(
    sequences: Iterable[Tensor],
    batch_first: bool = False,
    padding_value: float = 0.0,
    padding_side: str = "right",
) -> Tensor:
    """Sequences [length, ...] as one tensor [longest, batch, ...]."""
    sequences = list(sequences)
    if padding_side not in ("left", "right"):
        raise ValueError(f"pad_sequence: padding_side is 'left' or 'right', not {padding_side!r}")
    if len({x.shape[1:] for x in sequences}) != 1 or not all(x.ndim for x in sequences):
        shapes = list(dict.fromkeys(tuple(x.shape) for x in sequences))
        raise ShapeError(
            f"pad_sequence: needs sequences that differ only along dim 0, not shapes {shapes}"
        )
    lengths = np.array([len(x) for x in sequences])
    steps = np.arange(lengths.max())[:: 1 if padding_side == "right" else -1]
    present = steps < lengths[:, None]
    places = _places(present)
    return _unpack(cat(sequences), places if batch_first else places.T, padding_value)


def _places(present: Any) -> Any:
    """0, 1, 2... in reading order where the mask is true, and -1 elsewhere."""
    return np.where(present, present.cumsum().reshape(present.shape) - 1, -1)


def _unpack(rows: Tensor, places: Any, padding_value: float) -> Tensor:
    """rows[places], where place -1 is a row of padding."""
    return cat([rows, rows.new_full((1, *rows.shape[1:]), padding_value)])[places.copy()]


def pack_padded_sequence(
    input: Tensor,
    lengths: Tensor | Sequence[int],
    batch_first: bool = False,
    enforce_sorted: bool = True,
) -> PackedSequence:
    """Drop the padding from input[time, batch, ...], so that a recurrent layer never sees it."""
    name, counts = "pack_padded_sequence", tensor(lengths).long()._read(_LENGTHS)
    x = input.transpose(0, 1) if batch_first and input.ndim > 1 else input
    if x.ndim < 2 or counts.shape != (x.size(1),) or not counts.size:
        raise ShapeError(
            f"{name}: lengths of shape {counts.shape} do not give one for each sequence of shape "
            f"{tuple(input.shape)}, with batch_first={batch_first}"
        )
    if counts.min() < 1 or counts.max() > len(x):
        raise ValueError(
            f"{name}: lengths run from {counts.min()} to {counts.max()}; use 1 to {len(x)}"
        )
    order = np.argsort(-counts, kind="stable")
    if enforce_sorted and (counts[order] != counts).any():
        raise ValueError(f"{name}: sort the sequences longest first, or pass enforce_sorted=False")
    present = np.arange(counts.max())[:, None] < counts[order]
    step, rank = present.nonzero()
    data, batch_sizes = x[step, order[rank]], tensor(present.sum(1))
    if enforce_sorted:
        return PackedSequence(data, batch_sizes)
    there, back = tensor(order, device=x.device), tensor(order.argsort(), device=x.device)
    return PackedSequence(data, batch_sizes, there, back)


def pack_sequence(sequences: Sequence[Tensor], enforce_sorted: bool = True) -> PackedSequence:
    lengths = [len(x) for x in sequences]
    return pack_padded_sequence(pad_sequence(sequences), lengths, enforce_sorted=enforce_sorted)


def pad_packed_sequence(
    sequence: PackedSequence,
    batch_first: bool = False,
    padding_value: float = 0.0,
    total_length: int | None = None,
) -> tuple[Tensor, Tensor]:
    """The inverse of `pack_padded_sequence`: the padded batch, and its lengths on the CPU."""
    sizes = sequence.batch_sizes._read(_LENGTHS).tolist()
    if total_length is not None:
        if total_length < len(sizes):
            raise ValueError(
                f"pad_packed_sequence: total_length is {total_length}, but the longest sequence "
                f"has {len(sizes)} steps"
            )
        sizes += [0] * (total_length - len(sizes))
    places = _places(np.arange(sizes[0]) < np.array(sizes)[:, None])
    if sequence.unsorted_indices is not None:
        places = places[:, sequence.unsorted_indices.tolist()]
    padded = _unpack(sequence.data, places.T if batch_first else places, padding_value)
    return padded, tensor((places >= 0).sum(0))
