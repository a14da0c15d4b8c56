"""What the estimators share: checking input, and turning scores into classes."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from ..arrays.namespace import Array


class Estimator(BaseEstimator):  # type: ignore[misc]
    _dtype: Any

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _checked(self, *data: Any, **options: Any) -> Any:
        """X as an array or a CSR matrix, and y if it is given."""
        return validate_data(self, *data, accept_sparse="csr", dtype=self._dtype, **options)

    def _unseen(self, X: Any) -> Any:
        check_is_fitted(self, "n_iter_")
        return self._checked(X, reset=False)


class Classifier(ClassifierMixin, Estimator):  # type: ignore[misc]
    def _labelled(self, X: Any, y: Any) -> tuple[Any, Array]:
        """X, and the place of each label in `classes_`."""
        X, y = self._checked(X, y)
        check_classification_targets(y)
        classes, labels = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise ValueError(f"{type(self).__name__} needs two classes or more, but y has 1 class")
        self.classes_ = classes
        return X, labels

    def predict(self, X: Any) -> Array:
        scores = self.decision_function(X)
        return self.classes_[scores.argmax(1) if scores.ndim == 2 else (scores > 0).astype(int)]
