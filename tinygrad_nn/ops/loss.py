"""The losses that are single ops."""

from __future__ import annotations

import math
from typing import Any

from ..arrays.namespace import XP, Array, Index
from .activation import rounded_corner
from .op import Op, RealFunction
from .softmax import shifted


class SmoothL1(RealFunction):
    """y = d² / 2β for d within ±β, and |d| - β / 2 beyond, so dy/dd is d / β, held within ±1."""

    def forward(xp: XP, d: Array, beta: float) -> Array:
        held = xp.clip(d, -beta, beta)
        return held / beta * (d - held / 2)

    def backward(xp: XP, grad: Array, d: Array, beta: float) -> Array:
        return xp.clip(d, -beta, beta) / beta * grad


def _logs(xp: XP, p: Array) -> tuple[Array, Array]:
    return xp.clip(xp.log(p), -100, 0), xp.clip(xp.log1p(-p), -100, 0)


class BinaryCrossEntropy(RealFunction):
    """y = -t·log p - (1 - t)·log(1 - p), so dy/dp = (p - t) / (p·(1 - p)).

    Both stay finite when p is 0 or 1: a log stops at -100, and the divisor at 10⁻¹².
    """

    def forward(xp: XP, p: Array, t: Array) -> Array:
        yes, no = _logs(xp, p)
        return (t - 1) * no - t * yes

    def backward_p(xp: XP, grad: Array, p: Array, t: Array) -> Array:
        return grad * (p - t) / xp.clip(p * (1 - p), 1e-12, 1)

    def backward_t(xp: XP, grad: Array, p: Array) -> Array:
        yes, no = _logs(xp, p)
        return grad * (no - yes)


class BinaryCrossEntropyWithLogits(RealFunction):
    """y = -t·log σ(x) - (1 - t)·log σ(-x), so dy/dx = σ(x) - t and dy/dt = -x."""

    def forward(xp: XP, x: Array, t: Array) -> Array:
        above, below = xp.clip(x, 0, math.inf), xp.clip(x, -math.inf, 0)
        return (1 - t) * above - t * below + rounded_corner(xp, x)

    def backward_x(xp: XP, grad: Array, x: Array, t: Array) -> Array:
        return (xp.sigmoid(x) - t) * grad

    def backward_t(xp: XP, grad: Array, x: Array) -> Array:
        return -grad * x


class MarginViolation(Op):
    """y[i, c] = max(0, margin - (x[i, t] - x[i, c])) for row i's label t, and 0 where c is t.

    Each class that falls short gets its gradient, and t gets minus the sum of those.
    """

    floating = True

    def forward(xp: XP, x: Array, is_label: Index, margin: float) -> Array:
        bar = xp.sum(xp.where(is_label, x, 0), (1,), keepdims=True) - margin
        return xp.where(is_label, 0, xp.clip(x - bar, 0, math.inf))

    def backward(xp: XP, grad: Array, y: Array, is_label: Index) -> Array:
        grad = xp.where(y != 0, grad, 0)
        return xp.where(is_label, -xp.sum(grad, (1,), keepdims=True), grad)


def _labels(xp: XP, op: str, x: Array, labels: Index, ignore: int) -> tuple[Index, Index | None]:
    """The labels with 0 for `ignore`, and the mask of those that count, which is None if all do."""
    message = f"{op}: label {{}} is out of range; use 0 to {x.shape[1] - 1}"
    counted = xp.check_labels(labels, x.shape[1], ignore, message)
    return labels if counted is None else labels * counted, counted


def _reduced(
    xp: XP, y: Array, slope: Array, counted: Index | None, reduction: str
) -> tuple[Array, ...]:
    """The loss, its slope in each row, and what a mean divides by."""
    count = len(y)
    if counted is not None:
        y, slope = xp.where(counted, y, 0), xp.where(counted[:, None], slope, 0)
        count = xp.sum(xp.astype(counted, y.dtype))
    if reduction == "none":
        return y, slope, None
    if reduction == "sum":
        return xp.sum(y), slope, 1
    return xp.sum(y) / count, slope, count + (count == 0)


class Nll(Op):
    """y = the mean of -x[label] over the n rows of a matrix, so dx = -onehot(label) / n.

    A row whose label is `ignore` gets no gradient, and is not among the n. If `reduction` is "sum"
    or "none", and not "mean", nothing is divided by n.
    """

    floating = True
    returns = ("y", "slope", "count")

    def definition(x: Any, labels: Any, ignore: int, reduction: str) -> Any:
        counted = labels != ignore
        of_label = x.gather(1, (labels * counted)[:, None])[:, 0]
        losses = -of_label.masked_fill(~counted, 0)
        if reduction == "none":
            return losses
        return losses.sum() / (counted.sum() if reduction == "mean" else 1)

    def forward(xp: XP, x: Array, labels: Index, ignore: int, reduction: str) -> tuple[Array, ...]:
        labels, counted = _labels(xp, "nll_loss", x, labels, ignore)
        slope = xp.minus_one_at(xp.zeros(x.shape, x.dtype), labels)
        return _reduced(xp, -xp.pick(x, labels), slope, counted, reduction)

    def backward(xp: XP, grad: Array, slope: Array, count: Any) -> Array:
        return slope * (grad[:, None] if count is None else grad / count)


class CrossEntropy(Nll):
    """y = the mean of -log softmax(x)[label] over n rows, so dx = (softmax(x) - onehot(label)) / n.

    `forward` has the softmax at hand, so it keeps slope = softmax(x) - onehot(label), and the rule
    of `Nll` multiplies by that. `ignore` and `reduction` are as there.
    """

    def definition(x: Any, labels: Any, ignore: int, reduction: str) -> Any:
        log_probabilities = x.log_softmax(1)
        return Nll.definition(log_probabilities, labels, ignore, reduction)

    def forward(xp: XP, x: Array, labels: Index, ignore: int, reduction: str) -> tuple[Array, ...]:
        labels, counted = _labels(xp, "cross_entropy", x, labels, ignore)
        x = shifted(xp, x, 1)
        probabilities = xp.exp(x)
        total = xp.sum(probabilities, (1,), keepdims=True)
        probabilities /= total
        y = xp.log(total[:, 0]) - xp.pick(x, labels)
        return _reduced(xp, y, xp.minus_one_at(probabilities, labels), counted, reduction)
