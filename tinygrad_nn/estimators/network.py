"""The network inside the neural estimators, and the batches, dense or sparse, that it is fed."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from .. import nn
from ..arrays.namespace import Array
from ..engine.state import wrap
from ..nn import functional as F
from ..tensors.creation import zeros
from ..tensors.tensor import Tensor


class Network(nn.Module):
    """An MLP for a dense batch, or for the values, column indices and row starts of a CSR one.

    Its first weight has a row for each feature, so that a sparse batch touches only a few rows.
    """

    def __init__(self, sizes: Sequence[int], activation: type[nn.Module], dropout: float) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(zeros(*sizes[:2])), nn.Parameter(zeros(sizes[1]))
        self.rest, self.matrices = nn.Sequential(), [self.weight]
        for n, m in itertools.pairwise(sizes[1:]):
            self.rest.append(activation())
            if dropout:
                self.rest.append(nn.Dropout(dropout))
            self.rest.append(layer := nn.Linear(n, m))
            self.matrices.append(layer.weight)
        linear = len(sizes) == 2
        self.input_dropout = dropout if linear else 0.0
        if not linear:  # A linear model has no symmetry to break.
            for matrix in self.matrices:
                nn.init.xavier_uniform_(matrix)

    def parameter_groups(self, weight_decay: float) -> list[dict[str, Any]]:
        """For an optimizer: only the matrices decay."""
        others = [p for p in self.parameters() if p not in set(self.matrices)]
        return [{"params": self.matrices, "weight_decay": weight_decay}, {"params": others}]

    def forward(self, x: Tensor, ids: Tensor | None = None, starts: Tensor | None = None) -> Tensor:
        x = F.dropout(x, self.input_dropout, self.training)
        if ids is None:
            x = x @ self.weight
        else:
            x = F.embedding_bag(
                ids, self.weight, starts, mode="sum", sparse=True, per_sample_weights=x
            )
        return self.rest(x + self.bias)  # type: ignore[no-any-return]


class Batches:
    """The rows of X as arguments for a Network, each batch followed by its part of every y."""

    def __init__(self, X: Any, *ys: Array, size: int, random: Any = None) -> None:
        self.X, self.ys, self.size, self.random = X, ys, size, random
        self.room = 0
        if sparse.issparse(X):  # Nearly all batches fit this many values, so one trace serves them.
            counts, rows = np.diff(X.indptr), min(size, X.shape[0])
            self.room = 1 + int(rows * counts.mean() + 3 * math.sqrt(rows) * counts.std())

    def __len__(self) -> int:
        return len(range(0, self.X.shape[0], self.size))

    def __iter__(self) -> Iterator[list[Tensor]]:
        X, n = self.X, self.X.shape[0]
        order = np.arange(n) if self.random is None else self.random.permutation(n)
        if self.room and self.random is not None:
            X = X[order]  # One call for the epoch: SciPy takes long over each.
        for at in range(0, n, self.size):
            rows = order[at : at + self.size]
            parts = self._padded(X, at) if self.room else [X.take(rows, 0)]
            yield [wrap(part) for part in (*parts, *(y.take(rows, 0) for y in self.ys))]

    def _padded(self, X: Any, at: int) -> list[Array]:
        """A stretch of CSR rows, the last filled out with zeros to a multiple of `room` values."""
        ends = X.indptr[at : at + self.size + 1].astype(np.int64)
        span, filling = slice(ends[0], ends[-1]), (ends[0] - ends[-1]) % self.room
        values = np.concatenate([X.data[span], np.zeros(filling, X.dtype)])
        ids = np.concatenate([X.indices[span], np.zeros(filling, np.int64)])
        return [values, ids, ends[:-1] - ends[0]]
