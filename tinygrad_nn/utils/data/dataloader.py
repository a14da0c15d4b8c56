"""The loader, which serves a data set in batches."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Generic, TypeVar

from ...arrays.random import Generator, default_generator
from .collate import default_collate, default_convert
from .dataset import IterableDataset, takes_batches
from .sampler import BatchSampler, RandomSampler, SequentialSampler, draw_seed

T = TypeVar("T", covariant=True)
# The samplers were built from these, so a new value would be ignored, or half obeyed.
_FIXED = ("dataset", "batch_size", "sampler", "batch_sampler", "drop_last")


class DataLoader(Generic[T]):
    """Iterates over a data set in batches or, if `batch_size` is None, example by example.

    A data set that is held in arrays has each batch cut out of it whole. All loading happens in
    the calling thread, so the arguments about workers and pinned memory are hints with no effect.
    As in PyTorch without workers, `worker_init_fn` is never called.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Sequence[Any]] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        *,
        generator: Generator | None = None,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
    ) -> None:
        streamed = isinstance(dataset, IterableDataset)
        orders = {
            "an IterableDataset": streamed,
            "shuffle": shuffle,
            "sampler": sampler is not None,
            "batch_sampler": batch_sampler is not None,
        }
        if len(given := [name for name, used in orders.items() if used]) > 1:
            raise ValueError(f"DataLoader: {' and '.join(given)} each set the order; give only one")
        if batch_sampler is not None and (batch_size != 1 or drop_last):
            raise ValueError("DataLoader: with a batch_sampler, leave out batch_size and drop_last")
        if batch_size is None and drop_last:
            raise ValueError("DataLoader: drop_last needs a batch_size")
        if shuffle:
            sampler = RandomSampler(dataset, generator=generator)
        elif sampler is None:
            sampler = dataset if streamed else SequentialSampler(dataset)
        self.batch_size = batch_size if batch_sampler is None else None
        if self.batch_size is not None:
            batch_sampler = BatchSampler(sampler, self.batch_size, drop_last)
        self.dataset, self.sampler, self.batch_sampler = dataset, sampler, batch_sampler
        usual = default_convert if batch_sampler is None else default_collate
        self.collate_fn = collate_fn or usual
        self.drop_last, self.generator = drop_last, generator
        self.num_workers, self.pin_memory = num_workers, pin_memory
        self.timeout, self.worker_init_fn = timeout, worker_init_fn
        self._built = True

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _FIXED and "_built" in vars(self):
            raise ValueError(f"DataLoader: {name} cannot be changed later; make a new loader")
        super().__setattr__(name, value)

    def __iter__(self) -> Iterator[Any]:
        dataset, collate = self.dataset, self.collate_fn
        if not (self.generator or default_generator).version1:
            draw_seed(self.generator)  # PyTorch draws one for its workers, even if it has none.
        if isinstance(dataset, IterableDataset):
            return map(collate, dataset if self.batch_sampler is None else self.batch_sampler)
        if self.batch_sampler is None:
            return (collate(dataset[i]) for i in self.sampler)
        if collate is default_collate and takes_batches(dataset):
            return map(dataset._batch, self.batch_sampler)
        return (collate([dataset[i] for i in batch]) for batch in self.batch_sampler)

    def __len__(self) -> int:
        order: Any = self.sampler if self.batch_sampler is None else self.batch_sampler
        return len(order)


def get_worker_info() -> None:
    """None, which says that this is the main process: there are no workers."""
