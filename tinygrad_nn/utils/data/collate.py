"""Turning what a data set returns into tensors."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...errors import ShapeError
from ...ops.shape import stack
from ...tensors.creation import tensor
from ...tensors.tensor import Tensor


def default_collate(batch: Sequence[Any]) -> Any:
    """Stack tensors, arrays and numbers, wherever they lie in each example's lists and dicts."""
    first = batch[0]
    if isinstance(first, str | bytes):
        return batch
    if isinstance(first, Mapping):
        return {key: default_collate([example[key] for example in batch]) for key in first}
    if not isinstance(first, Tensor | np.ndarray | np.generic | int | float | Sequence):
        raise TypeError(
            f"default_collate: cannot make a batch of {type(first).__name__}; return tensors, "
            "arrays, numbers, lists or dicts from the data set, or pass a collate_fn"
        )
    shapes = {(len(x),) if isinstance(x, Sequence) else getattr(x, "shape", ()) for x in batch}
    if len(shapes) > 1:
        raise ShapeError(
            f"default_collate: the examples of a batch have shapes {sorted(map(tuple, shapes))}; "
            "pass a collate_fn that pads them, as nn.utils.rnn.pad_sequence does"
        )
    if isinstance(first, Sequence):
        columns = [default_collate(column) for column in zip(*batch)]
        return type(first)(*columns) if hasattr(first, "_fields") else columns
    return stack(batch) if isinstance(first, Tensor) else tensor(np.array(batch))


def default_convert(example: Any) -> Any:
    """One example, with its arrays as tensors."""
    if isinstance(example, Mapping):
        return {key: default_convert(value) for key, value in example.items()}
    if isinstance(example, list | tuple):
        parts = [default_convert(part) for part in example]
        return type(example)(*parts) if hasattr(example, "_fields") else parts
    numeric = isinstance(example, np.ndarray | np.generic) and example.dtype.kind in "biuf"
    return tensor(example) if numeric else example
