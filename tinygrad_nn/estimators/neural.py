"""Linear models and multi-layer perceptrons, trained by `fit`."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from scipy import special
from sklearn.base import RegressorMixin
from sklearn.model_selection import train_test_split
from sklearn.utils import check_random_state, check_scalar
from sklearn.utils.metaestimators import available_if

from .. import nn, optim
from ..arrays.namespace import Array
from ..arrays.random import get_rng_state, manual_seed, set_rng_state
from ..engine.mode import no_grad
from ..nn import functional as F
from ..tensors.tensor import Tensor
from ..training import Score, fit
from .base import Classifier, Estimator
from .network import Batches, Network

ACTIVATIONS = {
    name.lower(): getattr(nn, name)
    for name in (
        "ReLU", "Tanh", "Sigmoid", "Hardtanh", "LeakyReLU", "PReLU", "SReLU", "ELU", "GELU",
        "Identity",
    )
}  # fmt: skip
OPTIMIZERS = {  # Each with its usual learning rate.
    "adam": (optim.Adam, 0.001),
    "rmsprop": (optim.RMSprop, 0.001),
    "adagrad": (optim.Adagrad, 0.01),
    "momentum": (partial(optim.SGD, momentum=0.9), 0.01),
    "sgd": (optim.SGD, 0.01),
}


def _choose(name: str, value: Any, choices: Mapping[str, Any]) -> Any:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}; got {value!r}")
    return choices[value]


class _Neural(Estimator):
    """Minimises mean loss + l1·Σ|w| + l2·Σw², where w leaves out the biases."""

    _dtype = np.float32
    _losses: Mapping[str, Score]  # The first is the default.

    def __init__(
        self,
        hidden_layer_sizes: int | Sequence[int] = (100,),
        activation: str = "relu",
        *,
        loss: str | Score | None = None,
        optimizer: str = "adam",
        lr: float | None = None,
        epochs: int | None = None,
        batch_size: int = 200,
        l1: float = 0.0,
        l2: float = 0.0,
        dropout: float = 0.0,
        patience: int | None = None,
        validation_fraction: float = 0.1,
        random_state: Any = None,
        device: str = "cpu",
        compile: bool | None = None,
        verbose: bool = False,
    ) -> None:
        self.hidden_layer_sizes, self.activation, self.loss = hidden_layer_sizes, activation, loss
        self.optimizer, self.lr, self.epochs, self.batch_size = optimizer, lr, epochs, batch_size
        self.l1, self.l2, self.dropout = l1, l2, dropout
        self.patience, self.validation_fraction = patience, validation_fraction
        self.random_state, self.device = random_state, device
        self.compile, self.verbose = compile, verbose

    def _check_numbers(self) -> None:
        for size in np.ravel(self.hidden_layer_sizes).tolist():
            check_scalar(size, "each of hidden_layer_sizes", Integral, min_val=1)
        check_scalar(self.batch_size, "batch_size", Integral, min_val=1)
        for name in ("epochs", "patience"):
            if getattr(self, name) is not None:
                check_scalar(getattr(self, name), name, Integral, min_val=1)
        for name, limit in (("l1", math.inf), ("l2", math.inf), ("dropout", 1)):
            bounds = {"min_val": 0, "max_val": limit, "include_boundaries": "left"}
            check_scalar(getattr(self, name), name, Real, **bounds)

    def _batches(
        self, X: Any, y: Array, strata: Array | None, random: Any
    ) -> tuple[Batches, Batches | None]:
        """Those to train on and, for early stopping, those that are held out."""
        validation = None
        if self.patience is not None:
            X, held_X, y, held_y = train_test_split(
                X, y, test_size=self.validation_fraction, stratify=strata, random_state=random
            )
            validation = Batches(held_X, held_y, size=self.batch_size)
        return Batches(X, y, size=self.batch_size, random=random), validation

    def _train(self, X: Any, y: Array, outputs: int, strata: Array | None) -> Self:
        self._check_numbers()
        hidden, l1 = np.ravel(self.hidden_layer_sizes).tolist(), float(self.l1)
        activation = _choose("activation", self.activation, ACTIVATIONS)
        rule, usual_lr = _choose("optimizer", self.optimizer, OPTIMIZERS)
        loss = self.loss or next(iter(self._losses))
        error = loss if callable(loss) else _choose("loss", loss, self._losses)
        random = check_random_state(self.random_state)
        train, validation = self._batches(X, y, strata, random)

        def penalised(output: Tensor, target: Tensor) -> Any:
            value = error(output, target)
            return value + l1 * nn.utils.l1_penalty(model.matrices) if model.training else value

        stream = get_rng_state()  # Dropout draws from the global stream, which is not ours to move.
        try:
            manual_seed(random.randint(2**31))
            model = Network([X.shape[1], *hidden, outputs], activation, float(self.dropout))
            model.to(self.device)
            groups = model.parameter_groups(weight_decay=2 * float(self.l2))
            lr = usual_lr * (1 if hidden else 10) if self.lr is None else self.lr
            self.history_ = fit(
                model,
                penalised if l1 else error,
                rule(groups, lr),
                train,
                validation,
                epochs=self.epochs or max(10, math.ceil(1000 / len(train))),
                patience=self.patience,
                compile=self.compile,
                progress=self.verbose,
            )
        finally:
            set_rng_state(stream)
        model.zero_grad()
        # In float32, rounding would make a prediction depend on the other rows of its batch.
        self.model_, self.n_iter_ = model.double(), len(self.history_["loss"])
        if self.history_.stopped == "interrupted":  # A search must not go on to its next fit.
            raise KeyboardInterrupt
        return self

    @no_grad()
    def _outputs(self, X: Any) -> Array:
        batches, model = Batches(self._unseen(X), size=1024), self.model_
        outputs = [model(*(x.to(model.weight.device) for x in batch)) for batch in batches]
        return np.concatenate([output.numpy(force=True) for output in outputs])

    def _checked(self, *data: Any, **options: Any) -> Any:
        return super()._checked(*data, order="C", **options)

    def _affine(self) -> tuple[Array, Array]:
        """The w and b of a linear model, whose outputs are X·wᵀ + b."""
        if len(self.model_.rest):
            raise AttributeError("coef_ and intercept_ need a linear model: hidden_layer_sizes=()")
        return self.model_.weight.numpy(force=True).T, self.model_.bias.numpy(force=True)

    @property
    def coef_(self) -> Array:
        return self._affine()[0]

    @property
    def intercept_(self) -> Array:
        return self._affine()[1]


def _on_one_hot(loss: Score) -> Callable[[Tensor, Tensor], Any]:
    return lambda scores, labels: loss(scores, F.one_hot(labels, scores.size(1)))


class NeuralClassifier(Classifier, _Neural):
    """An MLP or, with `hidden_layer_sizes=()`, a linear model, with a score for each class.

    `loss` is a name, by default "cross_entropy", or a function of scores and class indices.
    docs/estimators.md describes the other settings.
    """

    _losses: Mapping[str, Score] = {
        "cross_entropy": F.cross_entropy,
        "hinge": F.multiclass_hinge_loss,
        "log": F.log_loss,
        "perceptron": partial(F.multiclass_hinge_loss, margin=0.0),
        "multi_margin": F.multi_margin_loss,
        "binary_cross_entropy": _on_one_hot(F.binary_cross_entropy_with_logits),
        "mse": _on_one_hot(F.mse_loss),
    }

    def fit(self, X: Any, y: Any) -> Self:
        X, labels = self._labelled(X, y)
        return self._train(X, labels, len(self.classes_), labels)

    def decision_function(self, X: Any) -> Array:
        """The scores or, for two classes, the second's lead over the first."""
        scores = self._outputs(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    @available_if(lambda self: self.loss in (None, "cross_entropy"))  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Array:
        """Softmax of the scores. Only cross-entropy trains them to be probabilities."""
        return special.softmax(self._outputs(X).astype(np.float64), 1)

    def _affine(self) -> tuple[Array, Array]:
        w, b = super()._affine()
        return (w[1:] - w[:1], b[1:] - b[:1]) if len(b) == 2 else (w.copy(), b.copy())


class NeuralRegressor(RegressorMixin, _Neural):  # type: ignore[misc]
    """An MLP or, with `hidden_layer_sizes=()`, a linear model, for one target or several.

    It trains on targets scaled to mean 0 and variance 1, so the settings do not depend on their
    unit. `loss` is a name, by default "mse", or a function of outputs and scaled targets.
    """

    _losses: Mapping[str, Score] = {
        "mse": F.mse_loss,
        "l1": F.l1_loss,
        "smooth_l1": F.smooth_l1_loss,
    }

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        X, y = self._checked(X, y, multi_output=True, y_numeric=True)
        y = y.astype(np.float64)
        self.y_mean_, self.y_scale_ = y.mean(0), np.where(y.std(0) > 0, y.std(0), 1)
        scaled = ((y - self.y_mean_) / self.y_scale_).reshape(len(y), -1).astype(np.float32)
        return self._train(X, scaled, scaled.shape[1], None)

    def predict(self, X: Any) -> Array:
        outputs = self._outputs(X).reshape(-1, *self.y_scale_.shape)
        return outputs * self.y_scale_ + self.y_mean_

    def _affine(self) -> tuple[Array, Array]:
        (w, b), scale = super()._affine(), self.y_scale_
        w = w.reshape(*scale.shape, -1) * scale[..., None]
        return w, b.reshape(scale.shape) * scale + self.y_mean_
