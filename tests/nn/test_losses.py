import math
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tinygrad_nn as tn
import tinygrad_nn.nn.functional as F
from tests.helpers import check, leaf
from tests.nn.oracle import compare, generators, reductions, shapes
from tinygrad_nn import nn

flags = st.booleans()


def module(name, *keywords, **options):
    """Builds a loss in either library. The last tensors given become the `keywords`."""

    def call(lib, *tensors):
        count = len(tensors) - len(keywords)
        loss = getattr(lib.nn, name)(**dict(zip(keywords, tensors[count:])), **options)
        return loss(*tensors[:count])

    return call


def scores_for(rng, shape, classes=4):
    return rng.normal(size=(*shape[:1], classes, *shape[1:])) * 3


# Against PyTorch.


@pytest.mark.parametrize("name", ["MSELoss", "L1Loss"])
@given(shape=shapes, reduction=reductions, rng=generators)
def test_regression_loss_matches_pytorch(name, device, shape, reduction, rng):
    x, y = rng.integers(-2, 3, (2, *shape)) / 2
    compare(module(name, reduction=reduction), x, y, device=device, learned=2)


@pytest.mark.parametrize("name", ["mse_loss", "l1_loss"])
@given(shape=shapes, reduction=reductions, rng=generators)
def test_weighted_regression_loss_matches_pytorch(name, shape, reduction, rng):
    def loss(lib, x, y, weight):
        return getattr(lib.nn.functional, name)(x, y, weight=weight, reduction=reduction)

    compare(loss, *rng.random((3, *shape)), learned=3)


@given(shape=shapes, reduction=reductions, beta=st.sampled_from([0.0, 0.3, 1.2]), rng=generators)
def test_smooth_l1_loss_matches_pytorch(device, shape, reduction, beta, rng):
    x, y = rng.integers(-2, 3, (2, *shape)) / 2
    compare(module("SmoothL1Loss", reduction=reduction, beta=beta), x, y, device=device, learned=2)


@given(shape=shapes, reduction=reductions, weighted=flags, rng=generators)
def test_binary_cross_entropy_matches_pytorch(device, shape, reduction, weighted, rng):
    p, t = rng.uniform(0.02, 0.98, (2, *shape))
    weight = rng.random(shape[-1:]) if weighted else None
    loss = module("BCELoss", "weight", reduction=reduction)
    compare(loss, p, t, weight, device=device, learned=2)


def test_binary_cross_entropy_matches_pytorch_at_certainty():
    p, t = np.float32([[0, 0, 1, 1, 1e-30], [0, 1, 0, 1, 1]])
    compare(module("BCELoss", reduction="none"), p, t, order=1, rtol=1e-6)


@given(shape=shapes, reduction=reductions, weighted=st.tuples(flags, flags), rng=generators)
def test_binary_cross_entropy_with_logits_matches_pytorch(device, shape, reduction, weighted, rng):
    x, t = rng.choice([0, 1, 1, 1e4], shape) * rng.normal(size=shape), rng.random(shape)
    weights = [rng.random(shape[-1:]) * 3 if wanted else None for wanted in weighted]
    loss = module("BCEWithLogitsLoss", "weight", "pos_weight", reduction=reduction)
    compare(loss, x, t, *weights, device=device, learned=2)


@pytest.mark.parametrize(
    ("name", "options"),
    [("NLLLoss", {}), ("CrossEntropyLoss", {}), ("CrossEntropyLoss", {"label_smoothing": 0.2})],
)
@given(
    shape=shapes,
    reduction=reductions,
    weighted=flags,
    ignore=st.sampled_from([-100, 1, 9]),
    rng=generators,
)
def test_loss_on_labels_matches_pytorch(
    name, options, device, shape, reduction, weighted, ignore, rng
):
    labels = np.array(rng.choice([0, 1, 2, 3, ignore], shape))
    labels.flat[0] = 2
    weight = rng.random(4) if weighted else None
    loss = module(name, "weight", reduction=reduction, ignore_index=ignore, **options)
    compare(loss, scores_for(rng, shape), labels, weight, device=device)


@given(shape=shapes, reduction=reductions, weighted=flags, smooth=flags, rng=generators)
def test_cross_entropy_on_probabilities_matches_pytorch(
    device, shape, reduction, weighted, smooth, rng
):
    x, weight = scores_for(rng, shape), rng.random(4) if weighted else None
    loss = module("CrossEntropyLoss", "weight", reduction=reduction, label_smoothing=smooth / 4)
    compare(loss, x, rng.random(x.shape), weight, device=device, learned=2)


@pytest.mark.parametrize("name", ["NLLLoss", "CrossEntropyLoss"])
@pytest.mark.parametrize("weight", [None, np.array([1.0, 2.0, 3.0])])
@pytest.mark.parametrize("labels", [[1, 2], [-100, 2], [-100, -100]])
def test_impossible_classes_and_ignored_rows_match_pytorch(name, weight, labels):
    x = np.array([[-math.inf, 1e4, -1e4], [0, -math.inf, 1]])
    compare(module(name, "weight"), x, np.array(labels), weight, order=1)


@pytest.mark.filterwarnings("ignore:reduction")
@given(shape=shapes, reduction=reductions | st.just("batchmean"), log=flags, rng=generators)
def test_kl_divergence_matches_pytorch(device, shape, reduction, log, rng):
    x, t = rng.normal(size=shape), rng.uniform(0.05, 1, shape)
    loss = module("KLDivLoss", reduction=reduction, log_target=log)
    compare(loss, x, t, device=device, learned=2)


@given(batch=st.sampled_from([(), (1,), (5,)]), reduction=reductions, rng=generators)
def test_multi_margin_loss_matches_pytorch(device, batch, reduction, rng):
    x, labels = scores_for(rng, batch).round(), rng.integers(4, size=batch)
    options = {"p": int(rng.integers(1, 3)), "margin": rng.choice([1, 0.3]), "reduction": reduction}
    weight = rng.random(4) if rng.integers(2) else None
    compare(
        module("MultiMarginLoss", "weight", **options), x, labels, weight, device=device, order=1
    )


@given(shape=shapes, reduction=reductions, margin=st.sampled_from([0.0, 0.5]), rng=generators)
def test_margin_ranking_loss_matches_pytorch(device, shape, reduction, margin, rng):
    a, b = rng.integers(-2, 3, (2, *shape)) / 2
    loss = module("MarginRankingLoss", margin=margin, reduction=reduction)
    compare(loss, a, b, rng.choice([-1.0, 1.0], shape), device=device, learned=2)


@given(shape=shapes, reduction=reductions, p=st.integers(1, 3), swap=flags, rng=generators)
def test_triplet_margin_loss_matches_pytorch(device, shape, reduction, p, swap, rng):
    loss = module("TripletMarginLoss", margin=0.7, p=p, swap=swap, reduction=reduction)
    compare(loss, *rng.normal(size=(3, *shape, 3)), device=device, learned=3)


# Known answers.

SCORES, LABELS = [[2.0, 1.5, 0.0], [0.0, 1.0, 3.0], [5.0, 0.0, 1.0]], [0, 1, 0]


def soft(x):
    return math.log(1 + math.exp(-x))


@pytest.mark.parametrize(
    ("kind", "options", "first", "second", "expected"),
    [
        (nn.MSELoss, {}, [1.0, 2.0], [3.0, 2.5], [4, 0.25]),
        (nn.HingeLoss, {}, [2.0, 0.25, 0.25], [1, 1, -1], [0, 0.75, 1.25]),
        (nn.HingeLoss, {"margin": 3}, [2.0], [1], [1]),
        (nn.PerceptronLoss, {}, [2.0, 0.25, -3.0], [1, -1, 1], [0, 0.25, 3]),
        (nn.MulticlassHingeLoss, {}, SCORES, LABELS, [0.5, 3, 0]),
        (nn.MulticlassHingeLoss, {"margin": 5}, SCORES, LABELS, [4.5, 7, 1]),
        (nn.LogLoss, {}, SCORES, LABELS, [soft(0.5), soft(-2), soft(4)]),
        (nn.LogLoss, {}, [[1e4, -1e4]] * 2, [0, 1], [0, 2e4]),
        (nn.LogRankingLoss, {}, [1.0, 0.0, 0.0], [1.0, 2.0, 1e4], [soft(0), soft(-2), 1e4]),
        (nn.BCELoss, {}, [0.8, 0.8], [1, 0], -np.log([0.8, 0.2])),
        (nn.BCEWithLogitsLoss, {}, [2.0, 2.0], [True, False], [soft(2), soft(-2)]),
        (nn.CrossEntropyLoss, {}, [[0.0, math.log(3)]], [0], [math.log(4)]),
        (nn.CrossEntropyLoss, {}, [[0.0, math.log(3)]], [[0.5, 0.5]], [math.log(16 / 3) / 2]),
        (nn.KLDivLoss, {}, [-math.inf, math.log(0.5)], [0.0, 1.0], [0, math.log(2)]),
    ],
)
def test_loss_follows_its_formula(kind, options, first, second, expected, device):
    inputs = tn.tensor(first, device=device), tn.tensor(second, device=device)
    for reduction, reduce in (("none", np.array), ("sum", np.sum), ("mean", np.mean)):
        loss = kind(**options, reduction=reduction)(*inputs)
        assert loss.dtype == tn.float32
        check(loss.cpu(), reduce(expected))


def test_multiclass_hinge_moves_only_the_true_class_and_its_best_rival():
    scores = leaf(SCORES)
    F.multiclass_hinge_loss(scores, tn.tensor(LABELS), reduction="sum").backward()
    check(scores.grad, [[-1, 1, 0], [0, -1, 1], [0, 0, 0]])


def test_log_loss_is_cross_entropy_when_there_are_two_classes():
    scores, labels = tn.randn(3, 2, 4), tn.randint(2, (3, 4))
    assert F.log_loss(scores, labels).allclose(F.cross_entropy(scores, labels))


def test_descent_on_the_perceptron_loss_is_the_perceptron_rule():
    rng = np.random.default_rng(0)
    w, expected = leaf([0.0] * 3), np.zeros(3)
    for x, y in zip(rng.integers(-2, 3, (40, 3)), rng.choice([-1, 1], 40)):
        if y * (expected @ x) <= 0:
            expected += y * x
        (grad,) = tn.autograd.grad(F.perceptron_loss(w @ tn.tensor(x).float(), tn.tensor(y)), w)
        w.data -= grad
        check(w, expected)


def test_one_good_score_can_be_ranked_against_many_bad_ones():
    check(F.log_ranking_loss(tn.ones(2, 1), tn.zeros(2, 5), "sum"), 10 * soft(1))


@pytest.mark.parametrize("dtype", [tn.uint8, tn.int32])
def test_labels_may_be_of_any_integer_dtype(dtype):
    x, labels = tn.randn(3, 4), tn.tensor([3, 0, 1])
    for loss in (F.cross_entropy, F.nll_loss, F.multi_margin_loss):
        assert loss(x, labels.to(dtype)).equal(loss(x, labels))


def test_class_weights_move_with_the_loss(cuda):
    loss = nn.CrossEntropyLoss(tn.tensor([1.0, 3.0]), reduction="sum").to(cuda)
    check(loss(tn.zeros(1, 2, device=cuda), tn.tensor([1], device=cuda)).cpu(), 3 * math.log(2))


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_huber_loss_matches_pytorch(device, reduction):
    def weighted(lib, x, y, weight):
        return lib.nn.functional.huber_loss(x, y, reduction, 2.0, weight)

    x, y, weight = [-3.0, 0.1, 0.25, 4.0], [0.0, 0.1, 0.5, 1.0], [1.0, 2.0, 0.0, 5.0]
    arrays = [np.array(values) for values in (x, y, weight)]
    loss = module("HuberLoss", reduction=reduction, delta=0.5)
    compare(loss, *arrays[:2], device=device, learned=2)
    compare(weighted, *arrays, device=device, learned=2)


@pytest.mark.parametrize("shapes", [((), (1,)), ((1,), ()), ((1, 1), (1,))])
def test_one_element_meets_one_element_of_any_shape(device, shapes):
    x, y = np.full(shapes[0], 0.25), np.full(shapes[1], 0.75)
    for name in ("MSELoss", "L1Loss", "SmoothL1Loss", "HuberLoss"):
        with warnings.catch_warnings(action="ignore"):  # PyTorch warns.
            compare(module(name, reduction="none"), x, y, device=device, learned=2, order=1)
    for loss in (F.binary_cross_entropy, F.binary_cross_entropy_with_logits):
        leaves = [tn.tensor(a, device=device, requires_grad=True) for a in (x, y)]
        found = tn.autograd.grad(loss(*leaves), leaves)
        expected = tn.autograd.grad(loss(*(a.flatten() for a in leaves)), leaves)
        assert [g.tolist() for g in found] == [g.tolist() for g in expected]


# Bad input.

PRIMITIVES = [
    *(F.mse_loss, F.l1_loss, F.smooth_l1_loss, F.kl_div, F.hinge_loss, F.perceptron_loss),
    F.huber_loss,
    *(F.binary_cross_entropy, F.binary_cross_entropy_with_logits, F.log_ranking_loss),
]
ON_LABELS = [F.cross_entropy, F.nll_loss, F.multi_margin_loss, F.multiclass_hinge_loss, F.log_loss]


@pytest.mark.parametrize("loss", PRIMITIVES)
def test_target_that_would_only_broadcast_is_refused(loss):
    with pytest.raises(ValueError, match=rf"{loss.__name__}: .*\(3, 1\).*\(3,\)"):
        loss(tn.ones(3, 1), tn.ones(3))


@pytest.mark.parametrize("loss", PRIMITIVES + ON_LABELS)
def test_unknown_reduction_and_plain_arrays_are_refused(loss):
    x, target = tn.ones(2, 2), tn.tensor([0, 1]) if loss in ON_LABELS else tn.ones(2, 2)
    with pytest.raises(ValueError, match=f"{loss.__name__}: reduction .* 'avg'"):
        loss(x, target, reduction="avg")
    with pytest.raises(TypeError, match=f"{loss.__name__}: .* ndarray"):
        loss(x, target.numpy())


@pytest.mark.parametrize("loss", ON_LABELS)
@pytest.mark.parametrize(
    ("labels", "error", "message"),
    [
        ([0, 3], IndexError, "label 3 .* 0 to 2"),
        ([0, -1], IndexError, "label -1"),
        ([0.0, 1.0], TypeError, r"use \.long\(\)"),
        ([[0], [1]], ValueError, r"need shape \(2,\)"),
        ([0], ValueError, r"need shape \(2,\)"),
    ],
)
def test_bad_labels_are_refused(loss, labels, error, message):
    with pytest.raises(error, match=f"{loss.__name__}: .*{message}"):
        loss(tn.zeros(2, 3), tn.tensor(labels))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x, t: F.hinge_loss(x[0], t), r"2 \* y - 1"),
        (lambda x, t: F.perceptron_loss(x[0], t), r"2 \* y - 1"),
        (lambda x, t: F.binary_cross_entropy(x + 2, x), "with_logits"),
        (lambda x, t: F.binary_cross_entropy(x, x - 1), "target must be between"),
        (lambda x, t: F.binary_cross_entropy(x[0], x[0], x), "does not broadcast"),
        (lambda x, t: F.cross_entropy(x, t, tn.ones(1)), "each of the 2 classes"),
        (lambda x, t: F.cross_entropy(x, t, label_smoothing=1.5), "label_smoothing"),
        (lambda x, t: F.cross_entropy(x, x, ignore_index=0), "ignore_index"),
        (lambda x, t: F.smooth_l1_loss(x, x, beta=-1), "beta"),
        (lambda x, t: F.huber_loss(x, x, delta=0), "delta"),
        (lambda x, t: F.multi_margin_loss(x, t, p=3), "p must be"),
        (lambda x, t: F.log_loss(x[:, :1], t * 0), "under 2 classes"),
        (lambda x, t: F.margin_ranking_loss(x, x, t), "target has shape"),
        (lambda x, t: F.triplet_margin_loss(x, x, x, margin=0), "margin"),
        (lambda x, t: F.triplet_margin_loss(x, x[0], x), "number of axes"),
    ],
)
def test_bad_argument_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(tn.zeros(2, 2), tn.tensor([0, 1]))
