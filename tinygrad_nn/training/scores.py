"""The loss and the metrics, as means over all the examples of a data set."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from .. import distributed, errors
from .._tensor import Tensor
from ..backend.devices import CPU
from ..distributed import ShardedLoader
from ..mode import no_grad
from ..nn.module import Module
from ..nn.utils.modes import restoring_modes
from ..utils.data import Dataset, IterableDataset

Score = Callable[[Any, Any], Any]  # (output, target) -> a mean over the batch.


def accuracy(scores: Tensor, labels: Tensor) -> Tensor:
    """The share of right answers, from a score for each class on axis 1 or one logit for each."""
    if scores.shape == labels.shape and (scores.ndim == 1 or scores.size(1) == 1):
        return ((scores > 0) == (labels > 0)).float().mean()
    if scores.shape[:1] + scores.shape[2:] != labels.shape or scores.size(1) < 2:
        raise errors.ShapeError(
            f"accuracy: scores {tuple(scores.shape)} do not fit labels {tuple(labels.shape)}; give "
            "(n, classes) and (n,), or one logit for each label, in the same shape"
        )
    return (scores.argmax(1) == labels).float().mean()


def evaluate(
    model: Module, loss: Score, data: Iterable[Any], metrics: Mapping[str, Score] | None = None
) -> dict[str, float]:
    """The means of "loss" and of each metric over all examples, with dropout and the like off."""
    scores = {"loss": loss, **(metrics or {})}
    means = Means(data)
    with restoring_modes(model.modules()), no_grad():
        model.eval()
        for examples, (*inputs, target) in batches(model, data):
            output = model(*inputs)
            means.add(examples, [score(output, target) for score in scores.values()])
    return dict(zip(scores, means.read()))


def batches(model: Module, data: Iterable[Any]) -> Iterator[tuple[int, list[Any]]]:
    """Each batch on the model's device, after the number of examples that it stands for."""
    if isinstance(data, Dataset) and not isinstance(data, IterableDataset):
        raise TypeError(f"expected batches, got a {type(data).__name__}; wrap it in a DataLoader")
    xp = next((p._xp for p in model.parameters()), CPU)
    for batch in data:
        if not isinstance(batch, list | tuple) or len(batch) < 2:
            raise TypeError(
                f"a batch must be (*inputs, target), not {batch!r:.40}; use a DataLoader, or "
                "[(x, y)] for one batch of everything"
            )
        examples = data.examples if isinstance(data, ShardedLoader) else len(batch[-1])
        moved = [x.to(xp.device) if isinstance(x, Tensor) and x._xp is not xp else x for x in batch]
        yield examples, moved


class Means:
    """Running means over examples. Values wait until `read`, since reading one stalls a GPU."""

    def __init__(self, data: Iterable[Any]) -> None:
        self.parallel = isinstance(data, ShardedLoader)
        self.waiting: list[tuple[int, list[Any]]] = []
        self.totals: Any = 0.0  # The number of examples, and then the sum of each score.

    def add(self, examples: int, scores: list[Any]) -> None:
        if examples:
            self.waiting.append((examples, scores))

    def read(self) -> list[float]:
        rows, self.waiting = [[n, *(n * float(x) for x in xs)] for n, xs in self.waiting], []
        if self.parallel:
            rows = [row for part in distributed.gather(rows) for row in part]
        with np.errstate(all="ignore"):
            self.totals += np.sum(rows, 0)
        if not np.ndim(self.totals):
            raise ValueError("the data gave no examples; unlike a DataLoader, an iterator runs out")
        return (self.totals[1:] / self.totals[0]).tolist()  # type: ignore[no-any-return]
