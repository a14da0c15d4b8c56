"""Checking the arguments of `fit`, before anything is changed."""

from __future__ import annotations

from collections.abc import Mapping

from ..optim import Optimizer
from ..optim.lr_scheduler import LRScheduler, ReduceLROnPlateau
from .scores import Score
from .stopping import Goal


def refuse(wrong: object, message: str) -> None:
    if wrong:
        raise ValueError(f"fit: {message}")


def score_names(metrics: Mapping[str, Score], validated: bool) -> list[str]:
    taken = any(name in ("loss", "lr") or name.startswith("val_") for name in metrics)
    refuse(taken, f"a metric cannot be named 'loss', 'lr' or 'val_...', as in {list(metrics)}")
    names = ["loss", *metrics]
    return names + [f"val_{name}" for name in names if validated]


def make_goal(
    names: list[str], monitor: str | None, mode: str | None, patience: int | None, min_delta: float
) -> Goal:
    monitor = monitor or ("val_loss" if "val_loss" in names else "loss")
    mode = mode or ("min" if monitor in ("loss", "val_loss") else None)
    refuse(patience is not None and patience < 1, f"patience must be at least 1, not {patience}")
    refuse(min_delta < 0, f"min_delta must not be negative, got {min_delta}")
    refuse(monitor not in names, f"monitor must be one of {names}, not {monitor!r}")
    refuse(mode not in ("min", "max"), f"say which {monitor} is best, with mode='min' or 'max'")
    return Goal(monitor, mode, patience, min_delta)


def check_schedule(
    scheduler: LRScheduler | None, every: str, optimizer: Optimizer, goal: Goal
) -> None:
    allowed = ("epoch",) if isinstance(scheduler, ReduceLROnPlateau) else ("epoch", "step")
    advice = "use 'epoch' or, except on a plateau, 'step'"
    refuse(every not in allowed, f"schedule_every={every!r}; {advice}")
    if isinstance(scheduler, ReduceLROnPlateau):
        refuse(scheduler.mode != goal.mode, f"the scheduler needs mode={goal.mode!r}")
    if scheduler:
        refuse(scheduler.optimizer is not optimizer, "the scheduler has another optimizer")
