"""Samplers: the order in which a loader visits the examples."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any, Generic, TypeVar

from ...arrays.dtypes import float64, int64
from ...arrays.random import Generator, default_generator
from ...tensors.creation import empty, tensor
from ...tensors.sampling import multinomial, randint, randperm

T = TypeVar("T", covariant=True)


def draw_seed(generator: Generator | None) -> int:
    return int(empty((), dtype=int64, device="cpu").random_(generator=generator))


def _positive(owner: str, name: str, value: Any) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__") or value < 1:
        raise ValueError(f"{owner}: {name} must be an integer of at least 1, not {value!r}")
    return int(value)


class Sampler(Generic[T]):
    """Subclass it and write `__iter__`, and `__len__` if the loader is to have a length."""

    def __iter__(self) -> Iterator[T]:
        raise NotImplementedError(f"{type(self).__name__} has no __iter__ method; define one")


class SequentialSampler(Sampler[int]):
    def __init__(self, data_source: Sized) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(Sampler[int]):
    """A new shuffle on each pass or, with `replacement`, independent draws."""

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Generator | None = None,
    ) -> None:
        self.data_source, self.replacement, self.generator = data_source, replacement, generator
        self._num_samples = num_samples
        _positive("RandomSampler", "the size of the data set", len(data_source))
        _positive("RandomSampler", "num_samples", self.num_samples)

    @property
    def num_samples(self) -> int:
        return len(self.data_source) if self._num_samples is None else self._num_samples

    def _rounds(self) -> Iterator[list[int]]:
        """The indices, a list at a time, since they may be more than memory can hold."""
        n, left, generator = len(self.data_source), self.num_samples, self.generator
        version1 = (generator or default_generator).version1
        if generator is None and not version1:
            generator = Generator().manual_seed(draw_seed(None))
        while n and left > 0:
            if self.replacement:
                drawn = randint(n, (4096 if version1 else min(left, 32),), generator=generator)
            else:
                drawn = randperm(n, generator=generator)
            yield drawn.tolist()[:left]
            left -= len(drawn)
        if self.generator and not (left or self.replacement or version1):
            randperm(n, generator=generator)  # PyTorch ends with a shuffle that it does not use.

    def __iter__(self) -> Iterator[int]:
        return itertools.chain.from_iterable(self._rounds())

    def __len__(self) -> int:
        return self.num_samples


class SubsetRandomSampler(Sampler[int]):
    """These indices, shuffled on each pass."""

    def __init__(self, indices: Sequence[int], generator: Generator | None = None) -> None:
        self.indices, self.generator = indices, generator

    def __iter__(self) -> Iterator[int]:
        for i in randperm(len(self), generator=self.generator).tolist():
            yield self.indices[i]

    def __len__(self) -> int:
        return len(self.indices)


class WeightedRandomSampler(Sampler[int]):
    """Index i is drawn in proportion to weights[i]."""

    def __init__(
        self,
        weights: Any,
        num_samples: int,
        replacement: bool = True,
        generator: Generator | None = None,
    ) -> None:
        self.weights = tensor(weights, dtype=float64)
        if self.weights.ndim != 1:
            shape = tuple(self.weights.shape)
            raise ValueError(f"WeightedRandomSampler: weights must be a vector, not shape {shape}")
        self.num_samples = _positive("WeightedRandomSampler", "num_samples", num_samples)
        self.replacement, self.generator = replacement, generator

    def __iter__(self) -> Iterator[int]:
        draws = multinomial(self.weights, len(self), self.replacement, generator=self.generator)
        yield from draws.tolist()

    def __len__(self) -> int:
        return self.num_samples


class BatchSampler(Sampler[list[Any]]):
    """What another sampler gives, in lists of `batch_size`."""

    def __init__(self, sampler: Iterable[Any], batch_size: int, drop_last: bool) -> None:
        self.sampler, self.drop_last = sampler, drop_last
        self.batch_size = _positive("BatchSampler", "batch_size", batch_size)

    def __iter__(self) -> Iterator[list[Any]]:
        stream = iter(self.sampler)
        least = self.batch_size if self.drop_last else 1
        while len(batch := list(itertools.islice(stream, self.batch_size))) >= least:
            yield batch

    def __len__(self) -> int:
        whole, rest = divmod(len(self.sampler), self.batch_size)  # type: ignore[arg-type]
        return whole + (rest > 0 and not self.drop_last)
