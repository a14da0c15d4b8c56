import numpy as np
import pytest

pytest.importorskip("sklearn")

from scipy import sparse
from sklearn import linear_model
from sklearn.datasets import make_blobs, make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import check_estimator

import tinygrad_nn as tn
from tinygrad_nn.estimators import Perceptron
from tinygrad_nn.nn import functional as F

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def test_it_passes_scikit_learns_checks():
    check_estimator(Perceptron(max_iter=20), on_skip=None)


@pytest.mark.parametrize("passes", [1, 2, 15])
def test_it_finds_scikit_learns_weights_on_binary_data(passes):
    X, y = make_classification(200, 8, flip_y=0.1, random_state=0)
    theirs = linear_model.Perceptron(max_iter=passes, shuffle=False, tol=None).fit(X, y)
    for data in (X, sparse.csr_array(X)):
        ours = Perceptron(max_iter=passes).fit(data, y)
        np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-12)
        np.testing.assert_array_equal(ours.intercept_, theirs.intercept_)


def test_the_rule_is_sgd_on_the_perceptron_loss():
    X, y = make_classification(40, 4, random_state=1)
    w = tn.zeros(5, dtype=tn.float64, requires_grad=True)
    optimizer = tn.optim.SGD([w], lr=1)
    for x, sign in zip(tn.tensor(X, dtype=tn.float64), tn.tensor(2 * y - 1)):
        optimizer.zero_grad()
        F.perceptron_loss(x @ w[:4] + w[4], sign).backward()
        optimizer.step()
    model = Perceptron(max_iter=1).fit(X, y)
    assert w.tolist() == pytest.approx([*model.coef_[0], *model.intercept_])


def test_a_mistake_among_many_classes_moves_the_true_one_and_the_predicted_one():
    model = Perceptron(max_iter=1).fit([[1, 0], [0, 2], [3, 3]], ["c", "b", "a"])
    # The guesses are a (a tie), c and b.
    assert model.coef_.tolist() == [[2, 3], [-3, -1], [1, -2]]
    assert model.intercept_.tolist() == [0, 0, 0] and model.updates_ == [3]


@pytest.mark.parametrize("shuffle", [False, True])
def test_updates_stay_within_the_theorems_bound(shuffle):
    X = np.random.default_rng(0).uniform(-1, 1, (300, 2))
    lead = (X @ [2, -1] + 0.5) / np.linalg.norm([2, -1, 0.5])
    X, lead = X[abs(lead) > 0.05], lead[abs(lead) > 0.05]
    model = Perceptron(shuffle=shuffle, random_state=0).fit(X, np.sign(lead))
    assert model.converged_ and model.updates_[-1] == 0 and model.n_iter_ == len(model.updates_)
    assert model.radius_ == pytest.approx(np.hypot(np.hypot(*X.T), 1).max())
    assert 0 < model.n_updates_ <= (model.radius_ / abs(lead).min()) ** 2
    distances = np.sign(lead) * model.decision_function(X) / np.linalg.norm(model.coef_)
    assert model.margin_ == pytest.approx(distances.min()) and model.margin_ > 0


def test_the_margin_of_many_classes_is_the_distance_to_the_nearest_boundary():
    X, y = make_blobs(60, centers=[[0, 4], [4, 0], [-4, -4]], cluster_std=0.5, random_state=0)
    model = Perceptron().fit(X, y)
    w, scores = model.coef_, model.decision_function(X)
    distances = [
        (s[t] - s[k]) / np.linalg.norm(w[t] - w[k])
        for s, t in zip(scores, y)
        for k in {0, 1, 2} - {t}
    ]
    assert model.score(X, y) == 1 and model.margin_ == pytest.approx(min(distances))


def test_it_never_settles_on_xor():
    with pytest.warns(ConvergenceWarning, match="never settles"):
        model = Perceptron(max_iter=30).fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0])
    assert not model.converged_ and model.n_iter_ == 30 and model.margin_ <= 0


def test_repeated_entries_of_a_sparse_row_add_up():
    X = sparse.csr_array(([1.0, 1.0, 1.0], [0, 0, 1], [0, 2, 3]), shape=(2, 2))
    assert Perceptron().fit(X, [1, 0]).coef_.tolist() == [[2, -1]]
    assert X.nnz == 3
