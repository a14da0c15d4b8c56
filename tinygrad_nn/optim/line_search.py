"""How far to go in a direction: Algorithms 3.5 and 3.6 of Nocedal and Wright's book.

The safeguards are PyTorch's, so that both try the same steps.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

DECREASE, CURVATURE = 1e-4, 0.9  # The book's c₁ and c₂.


class Trial(NamedTuple):
    """The loss at a step t along the line, its slope in t, and its whole gradient."""

    t: float
    loss: float
    slope: float
    grad: Any


def _cubic_minimum(a: Trial, b: Trial, low: float, high: float) -> float:
    """Where, from low to high, the cubic with both trials' losses and slopes is least."""
    a, b = (a, b) if a.t <= b.t else (b, a)
    try:
        d1 = a.slope + b.slope - 3 * (a.loss - b.loss) / (a.t - b.t)
        d2 = math.sqrt(d1 * d1 - a.slope * b.slope)
        t = b.t - (b.t - a.t) * (b.slope + d2 - d1) / (b.slope - a.slope + 2 * d2)
    except (ValueError, ZeroDivisionError):  # It has no minimum.
        t = math.nan
    return (low + high) / 2 if math.isnan(t) else min(max(t, low), high)


def strong_wolfe(
    attempt: Callable[[float], Trial], start: Trial, t: float, retries: int, resolution: float
) -> Trial:
    """A step at which the loss has fallen enough, and its slope has flattened enough.

    It tries t, and at most `retries` others. If they run out, or come within `resolution` of each
    other, it gives the best that it has kept.
    """

    def falls(trial: Trial) -> bool:
        return trial.loss <= start.loss + DECREASE * trial.t * start.slope  # False for NaN.

    def is_flat(trial: Trial) -> bool:
        return abs(trial.slope) <= -CURVATURE * start.slope

    # 1. Go further and further, until a good step must lie between the last two.
    before, trial, tries = start, attempt(t), 0
    while tries < retries:
        if not falls(trial) or (tries > 1 and trial.loss >= before.loss):
            break
        if is_flat(trial):
            return trial
        if trial.slope >= 0:
            break
        t = _cubic_minimum(before, trial, t + 0.01 * (t - before.t), 10 * t)
        before, trial, tries = trial, attempt(t), tries + 1
    if tries >= retries:
        before = start

    # 2. Narrow the gap between those two.
    best, other = (trial, before) if trial.loss < before.loss else (before, trial)
    was_near_end = False
    while tries < retries and abs(best.t - other.t) >= resolution:
        low, high = sorted((best.t, other.t))
        t, margin = _cubic_minimum(best, other, low, high), 0.1 * (high - low)
        near_end = min(high - t, t - low) < margin
        if near_end and (was_near_end or t in (low, high)):  # The gap would hardly shrink.
            t, near_end = high - margin if high - t < t - low else low + margin, False
        trial, tries, was_near_end = attempt(t), tries + 1, near_end
        if not falls(trial) or trial.loss >= best.loss:
            best, other = (trial, best) if trial.loss < best.loss else (best, trial)
        elif is_flat(trial):
            return trial
        else:
            best, other = trial, best if trial.slope * (other.t - best.t) >= 0 else other
    return best
