"""The perceptron, on plain arrays: its rule needs no gradient."""

from __future__ import annotations

import itertools
import warnings
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state, check_scalar
from sklearn.utils.extmath import row_norms

from ..arrays.namespace import Array
from .base import Classifier


class Perceptron(Classifier):
    """Starts at zero, and changes its weights only on a mistake.

    Two classes, as y = ±1: if y·(b + w·x) <= 0, then w += y·x and b += y. More classes: each has
    its own (w, b), and a mistake adds (x, 1) to the true one's and takes it from the predicted
    one's. It stops after a pass with no mistake, or after `max_iter` passes.

    After `fit`: `updates_` counts the mistakes of each pass, and `n_updates_` all of them.
    `margin_` is the least distance from an example to a boundary of its class, negative on the
    wrong side. `radius_` is the largest |(x, 1)|, the R of the convergence theorem.
    """

    _dtype = np.float64

    def __init__(
        self, *, max_iter: int = 100, shuffle: bool = False, random_state: Any = None
    ) -> None:
        self.max_iter, self.shuffle, self.random_state = max_iter, shuffle, random_state

    def fit(self, X: Any, y: Any) -> Self:
        check_scalar(self.max_iter, "max_iter", Integral, min_val=1)
        X, labels = self._labelled(X, y)
        if sparse.issparse(X):
            X = X.copy()
            X.sum_duplicates()
            rows = [(X.indices[a:b], X.data[a:b]) for a, b in itertools.pairwise(X.indptr)]
        else:
            rows = [(slice(None), x) for x in X]
        count = 1 if len(self.classes_) == 2 else len(self.classes_)
        weights, bias = np.zeros((X.shape[1], count)), np.zeros(count)
        examples, random = list(zip(rows, labels.tolist())), check_random_state(self.random_state)
        self.updates_: list[int] = []
        while len(self.updates_) < self.max_iter and 0 not in self.updates_[-1:]:
            if self.shuffle:
                random.shuffle(examples)
            self.updates_.append(sum(_learn(weights, bias, *x, label) for x, label in examples))

        self.coef_, self.intercept_ = weights.T, bias
        self.n_iter_, self.n_updates_ = len(self.updates_), sum(self.updates_)
        self.converged_ = self.updates_[-1] == 0
        self.radius_ = float(np.sqrt(row_norms(X, squared=True).max() + 1))
        self.margin_ = _margin(X @ weights + bias, weights, labels)
        if not self.converged_:
            message = (
                f"Perceptron still made {self.updates_[-1]} mistakes in pass {self.n_iter_}. Raise "
                "max_iter; but if no plane separates the classes, it never settles."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def decision_function(self, X: Any) -> Array:
        scores = self._unseen(X) @ self.coef_.T + self.intercept_
        return scores[:, 0] if len(self.classes_) == 2 else scores


def _learn(weights: Array, bias: Array, columns: Any, x: Array, label: int) -> bool:
    """Apply the rule to one example, which has the values x in these columns. True on a mistake."""
    scores = x @ weights[columns] + bias
    if len(scores) == 1:
        sign = 2 * label - 1
        changes = [(0, sign)] if sign * scores[0] <= 0 else []
    else:
        guess = scores.argmax()
        changes = [(label, 1), (guess, -1)] if guess != label else []
    for which, sign in changes:
        weights[columns, which] += sign * x
        bias[which] += sign
    return bool(changes)


def _margin(scores: Array, weights: Array, labels: Array) -> float:
    """The least (score[t] - score[k]) / |w[t] - w[k]|, for the true class t and any other k."""
    if scores.shape[1] == 1:  # The first class is the zero vector.
        scores, weights = (np.pad(x, ((0, 0), (1, 0))) for x in (scores, weights))
    rows, products = np.arange(len(labels)), weights.T @ weights
    squares = products.diagonal()
    apart = np.sqrt(np.maximum(squares[:, None] + squares - 2 * products, 0))[labels]
    leads = scores[rows, labels][:, None] - scores
    distances = np.divide(leads, apart, out=np.zeros_like(leads), where=apart > 0)
    distances[rows, labels] = np.inf
    return float(distances.min())
