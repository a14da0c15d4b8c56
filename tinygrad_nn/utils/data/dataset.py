"""Data sets: anything with `__getitem__` and `__len__`."""

from __future__ import annotations

import bisect
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Generic, TypeVar

from ...arrays.random import Generator
from ...errors import ShapeError
from ...tensors.creation import tensor
from ...tensors.sampling import randperm
from ...tensors.tensor import Tensor

T = TypeVar("T", covariant=True)


def takes_batches(source: Any, method: str = "__getitem__") -> bool:
    """Whether `source._batch` does for many items at once just what `method` does for one.

    A class that can do so defines `_batch` and `_batchable`. It cannot speak for a subclass that
    has its own `method`.
    """
    owner = next((kind for kind in type(source).__mro__ if "_batchable" in vars(kind)), None)
    same = owner is not None and getattr(type(source), method) is getattr(owner, method)
    return same and source._batchable()


class Dataset(Generic[T]):
    """Subclass it and write `__getitem__` and `__len__`."""

    def __getitem__(self, index: Any) -> T:
        raise NotImplementedError(f"{type(self).__name__} has no __getitem__ method; define one")


class IterableDataset(Dataset[T]):
    """A stream of examples. Subclass it and write `__iter__`."""

    def __iter__(self) -> Iterator[T]:
        raise NotImplementedError(f"{type(self).__name__} has no __iter__ method; define one")


class TensorDataset(Dataset[tuple[Tensor, ...]]):
    """Example i is row i of each tensor."""

    def __init__(self, *tensors: Tensor) -> None:
        if not tensors or not all(isinstance(x, Tensor) for x in tensors):
            given = [type(x).__name__ for x in tensors]
            raise TypeError(f"TensorDataset: expected tensors, got {given}; use tensor(...)")
        if len({x.shape[:1] for x in tensors}) > 1 or not tensors[0].ndim:
            shapes = " and ".join(str(tuple(x.shape)) for x in tensors)
            raise ShapeError(f"TensorDataset: shapes {shapes} must have the same number of rows")
        self.tensors = tensors

    def __getitem__(self, index: Any) -> tuple[Tensor, ...]:
        return tuple(x[index] for x in self.tensors)

    def __len__(self) -> int:
        return len(self.tensors[0])

    def _batchable(self) -> bool:
        return True

    def _batch(self, indices: Sequence[int]) -> list[Tensor]:
        rows = tensor(indices, device=self.tensors[0].device)
        return [x[rows] for x in self.tensors]


class Subset(Dataset[T]):
    """Example i is `dataset[indices[i]]`."""

    def __init__(self, dataset: Dataset[T], indices: Sequence[int] | Tensor) -> None:
        self.dataset = dataset
        self.indices: Any = indices.tolist() if isinstance(indices, Tensor) else indices

    def __getitem__(self, index: Any) -> T:
        if isinstance(index, list):
            return self.dataset[[self.indices[i] for i in index]]
        return self.dataset[self.indices[index]]

    def __len__(self) -> int:
        return len(self.indices)

    def _batchable(self) -> bool:
        return takes_batches(self.dataset)

    def _batch(self, indices: Sequence[int]) -> Any:
        return self.dataset._batch([self.indices[i] for i in indices])  # type: ignore[attr-defined]


class ConcatDataset(Dataset[T]):
    """The examples of several data sets, one set after another."""

    def __init__(self, datasets: Iterable[Dataset[T]]) -> None:
        self.datasets: list[Any] = list(datasets)
        if not self.datasets or any(isinstance(x, IterableDataset) for x in self.datasets):
            raise ValueError("ConcatDataset: needs one or more data sets, and no IterableDataset")
        self.cumulative_sizes = list(itertools.accumulate(map(len, self.datasets)))

    def __getitem__(self, index: int) -> T:
        n = len(self)
        if not -n <= index < n:
            raise IndexError(f"ConcatDataset: index {index} is out of range for {n} examples")
        which = bisect.bisect(self.cumulative_sizes, index % n)
        start = self.cumulative_sizes[which - 1] if which else 0
        return self.datasets[which][index % n - start]  # type: ignore[no-any-return]

    def __len__(self) -> int:
        return self.cumulative_sizes[-1]


def random_split(
    dataset: Any, lengths: Sequence[float], generator: Generator | None = None
) -> list[Subset[Any]]:
    """Deal the examples into subsets, of sizes given as counts or as fractions that sum to 1."""
    n = len(dataset)
    fractions = math.isclose(sum(lengths), 1)
    counts = [math.floor(length * n if fractions else length) for length in lengths]
    if fractions:
        for i in range(n - sum(counts)):
            counts[i % len(counts)] += 1
    if sum(counts) != n or min(lengths, default=0) < 0 or not (fractions or sum(lengths) == n):
        raise ValueError(
            f"random_split: lengths {list(lengths)} must be counts that sum to {n}, the size of "
            "the data set, or fractions that sum to 1"
        )
    order = randperm(n, generator=generator).tolist()
    spans = itertools.pairwise(itertools.accumulate(counts, initial=0))
    return [Subset(dataset, order[start:end]) for start, end in spans]
