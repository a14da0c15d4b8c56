"""The loss and the metrics, as means over all the examples of a data set."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from .. import distributed, errors
from ..arrays.devices import CPU
from ..distributed import ShardedLoader
from ..engine.mode import no_grad
from ..nn import BCELoss, CrossEntropyLoss, Module, NLLLoss
from ..nn.functional import binary_cross_entropy
from ..nn.utils.modes import restoring_modes
from ..tensors.tensor import Tensor
from ..utils.data import Dataset, IterableDataset

Score = Callable[[Any, Any], Any]  # (output, target) -> a mean over the batch.


def accuracy(
    scores: Tensor, labels: Tensor, threshold: float = 0, ignore_index: int | None = None
) -> Tensor:
    """The share of right answers, from a score for each class on axis 1 or one score for each.

    One score means yes if it is over `threshold`. Labels equal to `ignore_index` do not count.
    """
    if scores.shape == labels.shape and (scores.ndim == 1 or scores.size(1) == 1):
        return ((scores > threshold) == (labels > 0)).float().mean()
    if scores.shape[:1] + scores.shape[2:] != labels.shape or scores.size(1) < 2:
        raise errors.ShapeError(
            f"accuracy: scores {tuple(scores.shape)} do not fit labels {tuple(labels.shape)}; give "
            "(n, classes) and (n,), or one logit for each label, in the same shape"
        )
    right = scores.argmax(1) == labels
    if ignore_index is None:
        return right.float().mean()
    counted = labels != ignore_index
    return (right & counted).float().sum() / counted.float().sum()


def _on_labels(loss: Score) -> Any:
    """The loss, if it is a module that takes a mean over the labels that it does not ignore."""
    known = type(loss) in (CrossEntropyLoss, NLLLoss)
    return loss if known and loss.reduction == "mean" else None  # type: ignore[attr-defined]


def suited(metrics: Mapping[str, Score], loss: Score) -> dict[str, Score]:
    """The metrics, with `accuracy` reading the outputs and the labels as the loss does."""
    own: Score = accuracy
    if isinstance(loss, BCELoss) or loss is binary_cross_entropy:
        own = functools.partial(accuracy, threshold=0.5)
    elif module := _on_labels(loss):
        own = functools.partial(accuracy, ignore_index=module.ignore_index)
    return {name: own if metric is accuracy else metric for name, metric in metrics.items()}


def divisor(score: Score, target: Any, examples: int) -> Any:
    """What a score divides by to get its mean over a batch, which is how much the batch counts."""
    ignored = weight = None
    if module := _on_labels(score):
        ignored, weight = module.ignore_index, module.weight
    elif isinstance(score, functools.partial) and score.func is accuracy:
        ignored = score.keywords.get("ignore_index")
    if ignored is None or not examples or target.is_floating_point():
        return examples
    labels = target._array  # This is done for every batch, and arrays cost less than tensors.
    counted = labels != ignored
    return (counted if weight is None else weight._array.take(labels * counted) * counted).sum()


def evaluate(
    model: Module, loss: Score, data: Iterable[Any], metrics: Mapping[str, Score] | None = None
) -> dict[str, float]:
    """The means of "loss" and of each metric over all examples, with dropout and the like off."""
    scores = {"loss": loss, **suited(metrics or {}, loss)}
    means = Means(data, scores.values())
    with restoring_modes(model.modules()), no_grad():
        model.eval()
        for examples, (*inputs, target) in batches(model, data):
            output = model(*inputs)
            means.add(examples, target, [score(output, target) for score in scores.values()])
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

    def __init__(self, data: Iterable[Any], scores: Iterable[Score]) -> None:
        self.parallel, self.scores = isinstance(data, ShardedLoader), list(scores)
        self.waiting: list[list[Any]] = []
        self.totals: Any = 0.0  # A row with the sum of each score, and one with what to divide by.

    def add(self, examples: int, target: Any, values: list[Any]) -> None:
        if examples:
            self.waiting.append([*values, *[divisor(x, target, examples) for x in self.scores]])

    def read(self) -> list[float]:
        rows, self.waiting = [[float(x) for x in row] for row in self.waiting], []
        if self.parallel:
            rows = [row for part in distributed.gather(rows) for row in part]
        with np.errstate(all="ignore"):
            if rows:
                values, counts = np.array(rows).T.reshape(2, len(self.scores), -1)
                sums = np.where(counts == 0, 0, values * counts)  # A mean of nothing is NaN.
                self.totals += np.array([sums, counts]).sum(2)
            if not np.ndim(self.totals):
                raise ValueError(
                    "the data gave no examples; unlike a DataLoader, an iterator runs out"
                )
            return (self.totals[0] / self.totals[1]).tolist()  # type: ignore[no-any-return]
