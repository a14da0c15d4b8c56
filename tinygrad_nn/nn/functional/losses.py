"""Losses as functions.

Each finds one loss per element or per example, and then its `reduction` gives their "mean", their
"sum", or with "none" all of them. A target is never broadcast to more elements.
"""

from __future__ import annotations

import math

from ...arrays.namespace import XP, Array
from ...engine.mode import mode
from ...errors import ShapeError
from ...ops.apply import apply
from ...ops.arguments import check_integers
from ...ops.elementwise import minimum
from ...ops.index import Take, check_range, check_that
from ...ops.loss import (
    BinaryCrossEntropy,
    BinaryCrossEntropyWithLogits,
    CrossEntropy,
    MarginViolation,
    Nll,
    SmoothL1,
)
from ...ops.precision import in_float32
from ...ops.views import grids
from ...ops.writes import broadcasts_to
from ...tensors.tensor import Tensor
from .activations import logsigmoid

REDUCTIONS = ("mean", "sum", "none")


def reduction_from(
    reduction: str, /, *, size_average: bool | None = None, reduce: bool | None = None
) -> str:
    """Older code chooses with these two flags. As in PyTorch, either overrides `reduction`."""
    if size_average is None and reduce is None:
        return reduction
    if reduce is not None and not reduce:
        return "none"
    return "mean" if size_average is None or size_average else "sum"


def _reduce(op: str, loss: Tensor, reduction: str, weights: Tensor | None = None) -> Tensor:
    """If the losses have been multiplied by `weights`, the mean divides by the sum of those."""
    if reduction not in REDUCTIONS:
        raise ValueError(f"{op}: reduction must be 'mean', 'sum' or 'none', not {reduction!r}")
    if reduction == "mean":
        return loss.mean() if weights is None else loss.sum() / weights.sum()
    return loss.sum() if reduction == "sum" else loss


def _check_tensors(op: str, *values: Tensor) -> None:
    for x in values:
        if not isinstance(x, Tensor):
            raise TypeError(f"{op}: expected a tensor, got {type(x).__name__}; use tensor(...)")


def _matched(op: str, input: Tensor, target: Tensor, what: str = "target") -> Tensor:
    """The target as floats, if it has the shape of the input or each has one element."""
    _check_tensors(op, input, target)
    shape, given = input._array.shape, target._array.shape
    if shape != given and not math.prod(shape) == math.prod(given) == 1:
        advice = "They must be the same."
        if math.prod(shape) == math.prod(given):
            advice = f"Broadcasting could compare every pair; use {what}.reshape({shape})."
        raise ShapeError(f"{op}: input has shape {shape} but {what} has shape {given}. {advice}")
    if target.is_floating_point():
        return target
    return target.to(input.dtype) if input.is_floating_point() else target.float()


def _weighted(op: str, loss: Tensor, weight: Tensor | None) -> Tensor:
    if weight is None:
        return loss
    _check_tensors(op, weight)
    if not broadcasts_to(weight.shape, loss.shape):
        raise ShapeError(
            f"{op}: a weight of shape {tuple(weight.shape)} does not broadcast to shape "
            f"{tuple(loss.shape)}; reshape it"
        )
    return loss * weight


# Regression.


def _weighted_reduce(op: str, loss: Tensor, reduction: str, weight: Tensor | None) -> Tensor:
    if weight is not None:
        loss = loss * _matched(op, loss, weight, "weight")
    return _reduce(op, loss, reduction, weight)


@in_float32
def mse_loss(
    input: Tensor,
    target: Tensor,
    *,
    reduction: str = "mean",
    weight: Tensor | None = None,
    **old: bool | None,
) -> Tensor:
    """(input - target)²."""
    reduction = reduction_from(reduction, **old) if old else reduction
    target = _matched("mse_loss", input, target)
    return _weighted_reduce("mse_loss", (input - target).square(), reduction, weight)


@in_float32
def l1_loss(
    input: Tensor,
    target: Tensor,
    *,
    reduction: str = "mean",
    weight: Tensor | None = None,
    **old: bool | None,
) -> Tensor:
    """|input - target|."""
    reduction = reduction_from(reduction, **old) if old else reduction
    target = _matched("l1_loss", input, target)
    return _weighted_reduce("l1_loss", (input - target).abs(), reduction, weight)


@in_float32
def smooth_l1_loss(
    input: Tensor, target: Tensor, *, reduction: str = "mean", beta: float = 1.0, **old: bool | None
) -> Tensor:
    """d² / 2·beta for an error d within ±beta, and |d| - beta / 2 beyond."""
    reduction = reduction_from(reduction, **old) if old else reduction
    if not beta >= 0:
        raise ValueError(f"smooth_l1_loss: beta must not be negative, got {beta}")
    target = _matched("smooth_l1_loss", input, target)
    error = input - target
    loss = apply(SmoothL1, error, float(beta)) if beta else error.abs()
    return _reduce("smooth_l1_loss", loss, reduction)


@in_float32
def huber_loss(
    input: Tensor,
    target: Tensor,
    reduction: str = "mean",
    delta: float = 1.0,
    weight: Tensor | None = None,
) -> Tensor:
    """d² / 2 for an error d within ±delta, and delta·(|d| - delta / 2) beyond."""
    op = "huber_loss"
    if not delta > 0:
        raise ValueError(f"{op}: delta must be above 0, not {delta}")
    target = _matched(op, input, target)
    loss = apply(SmoothL1, input - target, float(delta))
    loss = loss if delta == 1 else loss * delta
    if weight is not None:  # Unlike in mse_loss, PyTorch's mean does not divide by the weights.
        loss = loss * _matched(op, loss, weight, "weight")
    return _reduce(op, loss, reduction)


# Two classes.


def _check_chances(p: Tensor, message: str) -> None:
    def check(xp: XP, p: Array) -> None:
        xp.check_range((p >= 0) & (p <= 1), 1, 2, message, None, ValueError)

    mode.run(check, p._xp, p._array)


@in_float32
def binary_cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    reduction: str = "mean",
    **old: bool | None,
) -> Tensor:
    """-t·log p - (1 - t)·log(1 - p) for probabilities p. Each log stops at -100."""
    reduction = reduction_from(reduction, **old) if old else reduction
    op = "binary_cross_entropy"
    target = _matched(op, input, target)
    advice = f"apply sigmoid, or use {op}_with_logits"
    _check_chances(input, f"{op}: the input must be between 0 and 1; {advice}")
    _check_chances(target, f"{op}: the target must be between 0 and 1")
    return _reduce(op, _weighted(op, apply(BinaryCrossEntropy, input, target), weight), reduction)


@in_float32
def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
    **old: bool | None,
) -> Tensor:
    """-pos_weight·t·log σ(x) - (1 - t)·log σ(-x), which stays accurate however large x is."""
    reduction = reduction_from(reduction, **old) if old else reduction
    op = "binary_cross_entropy_with_logits"
    target = _matched(op, input, target)
    if pos_weight is None:
        loss = apply(BinaryCrossEntropyWithLogits, input, target)
    else:
        yes = _weighted(op, target * logsigmoid(input), pos_weight)
        loss = (target - 1) * logsigmoid(-input) - yes
    return _reduce(op, _weighted(op, loss, weight), reduction)


@in_float32
def _hinge(op: str, score: Tensor, sign: Tensor, margin: float, reduction: str) -> Tensor:
    sign = _matched(op, score, sign, "sign")
    check_that(sign.abs() == 1, f"{op}: each sign must be -1 or +1; for 0/1 labels, use 2 * y - 1")
    return _reduce(op, (margin - sign * score).clamp(min=0), reduction)


def hinge_loss(score: Tensor, sign: Tensor, margin: float = 1.0, reduction: str = "mean") -> Tensor:
    """max(0, margin - sign·score), for signs of ±1. On the margin, the slope is -sign."""
    return _hinge("hinge_loss", score, sign, margin, reduction)


def perceptron_loss(score: Tensor, sign: Tensor, reduction: str = "mean") -> Tensor:
    """max(0, -sign·score). The slope at 0 is -sign, so SGD with lr=1 is the perceptron rule."""
    return _hinge("perceptron_loss", score, sign, 0.0, reduction)


# Many classes. Scores are (classes,), (batch, classes) or (batch, classes, d1, d2, ...).


def _as_rows(op: str, input: Tensor) -> tuple[Tensor, tuple[int, ...]]:
    """The scores with one row per example, and the shape in which the examples came."""
    if not input.ndim:
        raise ShapeError(f"{op}: the input needs a score for each class, but it is 0-d")
    if input.ndim == 2:
        return input, (len(input),)
    *shape, classes = (rows := input.movedim(1, -1) if input.ndim > 2 else input).shape
    return rows.reshape(math.prod(shape), classes), tuple(shape)


def _labelled(op: str, input: Tensor, target: Tensor) -> tuple[Tensor, Tensor, tuple[int, ...]]:
    """`_as_rows`, with a vector of labels."""
    _check_tensors(op, input, target)
    rows, shape = _as_rows(op, input)
    if target.shape not in (shape, shape or (1,)):
        raise ShapeError(
            f"{op}: input has shape {tuple(input.shape)}, with the classes on axis "
            f"{min(input.ndim - 1, 1)}, so the labels need shape {shape}, not "
            f"{tuple(target.shape)}; use squeeze(), or argmax() for one-hot rows"
        )
    check_integers(op, "the labels", target)
    return rows, target.long() if target.ndim == 1 else target.long().reshape(len(rows)), shape


def _check_labels(op: str, labels: Tensor, classes: int) -> None:
    check_range(labels, 0, classes, f"{op}: label {{}} is out of range; use 0 to {classes - 1}")


def _pick(op: str, rows: Tensor, labels: Tensor) -> Tensor:
    """rows[i, labels[i]], as a column."""
    _check_labels(op, labels, rows.size(1))
    return apply(Take, rows, grids((len(rows), 1), rows._xp)[0], labels.unsqueeze(1))


def _is_label(op: str, rows: Tensor, labels: Tensor) -> Tensor:
    _check_labels(op, labels, rows.size(1))
    return labels.unsqueeze(1) == grids((rows.size(1),), rows._xp)[0]


def _by_class(op: str, rows: Tensor, weight: Tensor | None) -> Tensor:
    """Each column times the weight of its class."""
    if weight is not None and getattr(weight, "shape", None) != rows.shape[1:]:
        _check_tensors(op, weight)
        raise ShapeError(
            f"{op}: weight has shape {tuple(weight.shape)}; give it one value for each of the "
            f"{rows.shape[1]} classes"
        )
    return rows if weight is None else rows * weight


def _negative_log_likelihood(
    op: str,
    logs: Tensor,
    labels: Tensor,
    weight: Tensor | None,
    ignore_index: int,
    smoothing: float = 0.0,
) -> tuple[Tensor, Tensor]:
    """The loss of each row of log-probabilities, and how much that row counts in a mean."""
    counted = labels != ignore_index
    labels, logs = labels * counted, _by_class(op, logs, weight)
    likelihood = _pick(op, logs, labels)[:, 0]
    if smoothing:
        likelihood = (1 - smoothing) * likelihood + smoothing * logs.mean(1)
    return (-likelihood).where(counted, 0), counted if weight is None else weight[labels] * counted


@in_float32
def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    **old: bool | None,
) -> Tensor:
    """-weight[t]·input[t] for log-probabilities and a label t. The mean divides by Σ weight[t]."""
    reduction = reduction_from(reduction, **old) if old else reduction
    rows, labels, shape = _labelled("nll_loss", input, target)
    if weight is None and reduction in REDUCTIONS:
        loss = apply(Nll, rows, labels, ignore_index, reduction)
        return loss.reshape(shape) if reduction == "none" else loss
    loss, weights = _negative_log_likelihood("nll_loss", rows, labels, weight, ignore_index)
    return _reduce("nll_loss", loss.reshape(shape), reduction, weights)


@in_float32
def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
    **old: bool | None,
) -> Tensor:
    """-Σ target[c]·log softmax(input)[c], for raw scores with the classes on axis 1.

    The target holds class indices or, in the shape of the input, probabilities. Smoothing spreads
    that share of it evenly over the classes.
    """
    reduction = reduction_from(reduction, **old) if old else reduction
    plain = weight is None and not label_smoothing and reduction in REDUCTIONS
    if plain and isinstance(input, Tensor) and isinstance(target, Tensor):
        x, t = input._array, target._array  # The usual case, with no step to spare.
        if x.ndim == 2 and t.shape == x.shape[:1] and t.dtype.kind == "i":
            return apply(CrossEntropy, input, target, ignore_index, reduction)

    op = "cross_entropy"
    _check_tensors(op, input, target)
    if not 0 <= label_smoothing <= 1:
        raise ValueError(f"{op}: label_smoothing must be between 0 and 1, not {label_smoothing}")
    if target.is_floating_point() and target.shape == input.shape:
        if ignore_index >= 0:
            raise ValueError(f"{op}: ignore_index={ignore_index} needs labels, not probabilities")
        (rows, shape), (chances, _) = _as_rows(op, input), _as_rows(op, target)
        if label_smoothing:
            chances = chances * (1 - label_smoothing) + label_smoothing / rows.shape[1]
        loss = -(_by_class(op, rows.log_softmax(1), weight) * chances).sum(1)
        return _reduce(op, loss.reshape(shape), reduction)

    rows, labels, shape = _labelled(op, input, target)
    if plain:
        loss = apply(CrossEntropy, rows, labels, ignore_index, reduction)
        return loss.reshape(shape) if reduction == "none" else loss
    loss, weights = _negative_log_likelihood(
        op, rows.log_softmax(1), labels, weight, ignore_index, label_smoothing
    )
    return _reduce(op, loss.reshape(shape), reduction, weights)


@in_float32
def kl_div(
    input: Tensor,
    target: Tensor,
    *,
    reduction: str = "mean",
    log_target: bool = False,
    **old: bool | None,
) -> Tensor:
    """p·(log p - input), for log-probabilities and a target p. A term with p = 0 is 0.

    The divergence itself is reduction="batchmean"; "mean" also divides by the number of classes.
    """
    reduction = reduction_from(reduction, **old) if old else reduction
    target = _matched("kl_div", input, target)
    p = target.exp() if log_target else target
    possible = p != 0
    log_p = target if log_target else p.where(possible, 1).log()
    loss = p * (log_p - input).where(possible, 0)
    if reduction == "batchmean":
        return loss.sum() / (len(loss) if loss.ndim else 1)
    return _reduce("kl_div", loss, reduction)


@in_float32
def multi_margin_loss(
    input: Tensor,
    target: Tensor,
    p: int = 1,
    margin: float = 1.0,
    weight: Tensor | None = None,
    *,
    reduction: str = "mean",
    **old: bool | None,
) -> Tensor:
    """weight[t]·Σ max(0, margin - (input[t] - input[c]))ᵖ / classes, over the classes c ≠ t."""
    reduction = reduction_from(reduction, **old) if old else reduction
    op = "multi_margin_loss"
    if p not in (1, 2):
        raise ValueError(f"{op}: p must be 1 or 2, not {p}")
    rows, labels, shape = _labelled(op, input, target)
    true = _is_label(op, rows, labels)
    shortfall = apply(MarginViolation, rows, true, float(margin))
    loss = (shortfall if p == 1 else shortfall.square()).mean(1)
    if weight is not None:
        loss = loss * _by_class(op, true, weight).sum(1)
    return _reduce(op, loss if len(shape) == 1 else loss.reshape(shape), reduction)


def _lead(op: str, scores: Tensor, target: Tensor) -> Tensor:
    """How far the true class is ahead of the best of the others."""
    rows, labels, shape = _labelled(op, scores, target)
    if rows.shape[1] < 2:
        raise ShapeError(f"{op}: shape {tuple(scores.shape)} has under 2 classes; use hinge_loss")
    rows = rows if rows.is_floating_point() else rows.float()
    rival = rows.masked_fill(_is_label(op, rows, labels), -math.inf).amax(1, True)
    return (_pick(op, rows, labels) - rival).reshape(shape)


@in_float32
def multiclass_hinge_loss(
    scores: Tensor, target: Tensor, margin: float = 1.0, reduction: str = "mean"
) -> Tensor:
    """max(0, margin - (scores[t] - scores[k])), where k is the best class other than label t."""
    op = "multiclass_hinge_loss"
    return _reduce(op, (margin - _lead(op, scores, target)).clamp(min=0), reduction)


@in_float32
def log_loss(scores: Tensor, target: Tensor, reduction: str = "mean") -> Tensor:
    """log(1 + exp(-(scores[t] - scores[k]))), where k is the best class other than label t."""
    return _reduce("log_loss", -logsigmoid(_lead("log_loss", scores, target)), reduction)


# Ranking.


def _difference(op: str, a: Tensor, b: Tensor) -> Tensor:
    """a - b. One may meet many, as (n, 1) meets (n, k), but no axis is added to make it so."""
    _check_tensors(op, a, b)
    if a.ndim != b.ndim:
        raise ShapeError(
            f"{op}: shapes {tuple(a.shape)} and {tuple(b.shape)} need the same number of axes; "
            "use squeeze() or unsqueeze()"
        )
    return a - b


@in_float32
def margin_ranking_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0.0,
    *,
    reduction: str = "mean",
    **old: bool | None,
) -> Tensor:
    """max(0, margin - target·(input1 - input2)). The target is 1 if input1 should win, else -1."""
    reduction = reduction_from(reduction, **old) if old else reduction
    op = "margin_ranking_loss"
    lead = _difference(op, input1, input2)
    return _reduce(op, (margin - _matched(op, lead, target) * lead).clamp(min=0), reduction)


@in_float32
def log_ranking_loss(good: Tensor, bad: Tensor, reduction: str = "mean") -> Tensor:
    """log(1 + exp(-(good - bad)))."""
    op = "log_ranking_loss"
    return _reduce(op, -logsigmoid(_difference(op, good, bad)), reduction)


@in_float32
def triplet_margin_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    p: float = 2,
    eps: float = 1e-6,
    swap: bool = False,
    *,
    reduction: str = "mean",
    **old: bool | None,
) -> Tensor:
    """max(0, margin + d(anchor, positive) - d(anchor, negative)), d(a, b) = ‖a - b + eps‖ₚ.

    With `swap`, the negative is measured from the anchor or the positive, whichever is nearer.
    """
    reduction = reduction_from(reduction, **old) if old else reduction
    op = "triplet_margin_loss"
    if not margin > 0:
        raise ValueError(f"{op}: margin must be above 0, not {margin}")

    def distance(a: Tensor, b: Tensor) -> Tensor:
        return (_difference(op, a, b) + eps).norm(p, -1)

    far = distance(anchor, negative)
    if swap:
        far = minimum(far, distance(positive, negative))
    return _reduce(op, (margin + distance(anchor, positive) - far).clamp(min=0), reduction)
