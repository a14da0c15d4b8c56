"""Data sets, and the loader that serves them in batches."""

from typing import TYPE_CHECKING

from ...errors import on_first_use
from .collate import default_collate
from .dataloader import DataLoader, get_worker_info
from .dataset import ConcatDataset, Dataset, IterableDataset, Subset, TensorDataset, random_split
from .sampler import (
    BatchSampler,
    RandomSampler,
    Sampler,
    SequentialSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
)

# fmt: off
__all__ = [
    "DataLoader", "default_collate", "Dataset", "IterableDataset", "Subset", "TensorDataset",
    "random_split", "BatchSampler", "RandomSampler", "Sampler", "SequentialSampler",
    "SubsetRandomSampler", "WeightedRandomSampler", "ConcatDataset", "get_worker_info",
]
# fmt: on


if not TYPE_CHECKING:
    __getattr__ = on_first_use(__name__, {})
