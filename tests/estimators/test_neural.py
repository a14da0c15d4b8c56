import signal

import numpy as np
import pytest

pytest.importorskip("sklearn")

from scipy import sparse
from sklearn.datasets import load_digits, make_blobs, make_regression
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Lasso, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import tinygrad_nn as tn
from tinygrad_nn.estimators import NeuralClassifier, NeuralRegressor, Perceptron
from tinygrad_nn.estimators.neural import ACTIVATIONS, OPTIMIZERS
from tinygrad_nn.nn import functional as F

BLOBS = make_blobs(90, centers=[[0, 2], [2, 0], [-2, -2]], cluster_std=0.4, random_state=0)
QUICK = {"epochs": 20, "lr": 0.03, "random_state": 0}


@pytest.mark.parametrize("kind", [NeuralClassifier, NeuralRegressor])
@pytest.mark.parametrize("hidden", [(), (16,)])
def test_they_pass_scikit_learns_checks(kind, hidden):
    check_estimator(kind(hidden, **QUICK), on_skip=None)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_it_is_as_accurate_as_mlpclassifier_at_the_same_size_and_epochs():
    X, y = load_digits(return_X_y=True)
    X, train = X / 16, np.arange(len(y)) % 2 == 0

    def mean_score(model):  # One seed's score varies by half a point.
        fits = (model.set_params(random_state=i).fit(X[train], y[train]) for i in range(4))
        return np.mean([fitted.score(X[~train], y[~train]) for fitted in fits])

    assert mean_score(NeuralClassifier(epochs=60)) > mean_score(MLPClassifier(max_iter=60)) - 0.01


@pytest.mark.parametrize(
    "setting",
    [
        *({"loss": loss} for loss in [*NeuralClassifier._losses, F.cross_entropy]),
        *({"activation": name} for name in ACTIVATIONS),
        *({"optimizer": name} for name in OPTIMIZERS),
    ],
    ids=lambda options: str([getattr(x, "__name__", x) for x in options.values()]),
)
def test_every_loss_activation_and_optimizer_learns(setting):
    assert NeuralClassifier(8, batch_size=30, **QUICK, **setting).fit(*BLOBS).score(*BLOBS) > 0.95


def test_only_cross_entropy_offers_probabilities():
    assert hasattr(NeuralClassifier(), "predict_proba")
    assert not hasattr(NeuralClassifier(loss="hinge"), "predict_proba")


def test_xor_needs_a_hidden_layer():
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    assert NeuralClassifier((), epochs=100).fit(X, y).score(X, y) <= 0.75
    model = NeuralClassifier(epochs=100, random_state=0).fit(X, y)
    assert model.score(X, y) == 1 and not hasattr(model, "coef_")


@pytest.mark.parametrize("optimizer", ["adam", "adagrad", "sgd"])
@pytest.mark.parametrize("hidden", [(), (6, 5)])
def test_sparse_input_gives_the_model_that_dense_input_gives(device, optimizer, hidden):
    random = np.random.default_rng(0)
    X, y = random.random((50, 12)) * (random.random((50, 12)) < 0.3), random.integers(3, size=50)
    X[[0, 7, -1]] = 0
    options = {"epochs": 3, "batch_size": 7, "random_state": 0, "device": device}
    dense, thin = (
        NeuralClassifier(hidden, "tanh", optimizer=optimizer, **options).fit(data, y)
        for data in (X, sparse.coo_matrix(X))
    )
    expected = dense.predict_proba(X)
    np.testing.assert_allclose(thin.predict_proba(sparse.csr_array(X)), expected, atol=1e-5)
    assert thin.predict(sparse.csr_array((2, 12))).shape == (2,)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("setting", [{}, {"optimizer": "adagrad"}, {"l1": 1e-3, "dropout": 0.1}])
def test_compiled_training_gives_the_same_model(form, setting):
    X, y = np.maximum(BLOBS[0], 0), BLOBS[1]
    options = {"epochs": 3, "batch_size": 20, "random_state": 0, **setting}
    a, b = (NeuralClassifier(8, compile=c, **options).fit(form(X), y) for c in (True, False))
    np.testing.assert_allclose(a.predict_proba(X), b.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize(
    "model", [NeuralClassifier((), optimizer="adagrad", epochs=1, batch_size=2000), Perceptron()]
)
def test_a_matrix_too_large_to_make_dense_is_learned(model):
    y = np.arange(10_000) % 2
    X = sparse.csr_array((np.ones(len(y)), y * 1_999_999, np.arange(len(y) + 1)))  # 80 GB if dense.
    assert model.fit(X, y).score(X, y) == 1


def test_a_grid_search_over_a_pipeline_reads_text():
    texts = [f"the {a} is {b}" for a in ("film", "book", "play") for b in ("good", "bad")] * 4
    labels = ["like" if "good" in text else "dislike" for text in texts]
    pipeline = make_pipeline(TfidfVectorizer(), NeuralClassifier(dropout=0.1, **QUICK))
    grid = {"neuralclassifier__hidden_layer_sizes": [(), (8,)]}
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(texts, labels)
    assert search.predict(["a bad song", "good"]).tolist() == ["dislike", "like"]


def test_penalised_linear_models_reach_the_known_optimum():
    X, y = make_regression(80, 4, n_informative=2, noise=5, bias=300, random_state=0)
    options = {"optimizer": "sgd", "lr": 0.2, "epochs": 100}
    for penalty, peer, tolerance in (
        ({"l2": 0.1}, Ridge(0.1 * len(y)), 1e-4),
        ({"l1": 0.05}, Lasso(0.05 * y.std() / 2), 0.02),  # A weight at 0 hops by lr·l1.
    ):
        ours, _ = NeuralRegressor((), **options, **penalty).fit(X, y), peer.fit(X, y)
        np.testing.assert_allclose(ours.coef_, peer.coef_, atol=tolerance * y.std())
        np.testing.assert_allclose(ours.predict(X), X @ ours.coef_ + ours.intercept_, rtol=1e-5)
    # Two score vectors ±w/2 cost half the penalty of one w.
    ours = NeuralClassifier((), l2=0.1, **options).fit(X, y > 300)
    peer = LogisticRegression(C=1 / (0.1 * len(y)), tol=1e-8).fit(X, y > 300)
    np.testing.assert_allclose(ours.coef_, peer.coef_, atol=1e-3)
    np.testing.assert_allclose(ours.intercept_, peer.intercept_, atol=1e-3)


@pytest.mark.parametrize("loss", NeuralRegressor._losses)
def test_the_regressor_fits_several_targets_in_any_unit(loss):
    X = np.random.default_rng(0).normal(size=(100, 2))
    y = np.stack([1e6 * X[:, 0] + 1e9, 1e-6 * abs(X[:, 1])], 1)
    assert NeuralRegressor(16, loss=loss, batch_size=25, **QUICK).fit(X, y).score(X, y) > 0.95


@pytest.mark.parametrize("hidden", [(), (8,)])
def test_dropout_is_seeded_and_acts_only_in_training(hidden):
    stream = tn.get_rng_state()
    a, b, plain = (NeuralClassifier(hidden, dropout=p, **QUICK).fit(*BLOBS) for p in (0.5, 0.5, 0))
    assert tn.get_rng_state() == stream
    assert a.history_ == b.history_ != plain.history_
    np.testing.assert_array_equal(a.predict_proba(BLOBS[0]), a.predict_proba(BLOBS[0]))


def test_patience_stops_it_on_a_held_out_part():
    X = np.random.default_rng(0).normal(size=(100, 20))
    model = NeuralClassifier(patience=2, **QUICK).fit(X, np.arange(100) % 2)
    assert model.n_iter_ == model.history_.best_epoch + 2 < 20


def test_ctrl_c_reaches_the_caller_and_leaves_a_usable_model():
    def loss(scores, labels):
        signal.raise_signal(signal.SIGINT)
        return F.cross_entropy(scores, labels)

    model, before = (
        NeuralClassifier(loss=loss),
        signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    with pytest.warns(UserWarning, match="Ctrl-C"), pytest.raises(KeyboardInterrupt):
        model.fit(*BLOBS)
    signal.signal(signal.SIGINT, before)
    assert model.predict(BLOBS[0]).shape == (90,)


@pytest.mark.parametrize(
    "setting",
    [
        {"hidden_layer_sizes": (4, 0)},
        {"activation": "swish"},
        {"loss": "l1"},
        {"optimizer": "lbfgs"},
        {"lr": -1},
        {"epochs": 0},
        {"batch_size": 0},
        {"l2": -1},
        {"dropout": 1},
        {"patience": 0},
    ],
    ids=lambda options: str([getattr(x, "__name__", x) for x in options.values()]),
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        NeuralClassifier(**setting).fit(*BLOBS)
