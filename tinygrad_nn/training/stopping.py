"""Three reasons to stop short: no more gain, numbers that are not finite, and Ctrl-C."""

from __future__ import annotations

import math
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from ..tensors.copying import copy_state
from .checkpoint import Run
from .history import History


class Goal(NamedTuple):
    """Which score says what is best, and how long to wait for it to improve."""

    monitor: str
    mode: str | None
    patience: int | None
    min_delta: float

    def improved(self, history: History) -> bool:
        """Whether the latest epoch beats the best one."""
        sign = 1 if self.mode == "min" else -1
        values = history[self.monitor]
        best = sign * values[history.best_epoch - 1] if history.best_epoch else math.inf
        return sign * values[-1] < best - self.min_delta

    def given_up(self, history: History) -> bool:
        waited = len(history["loss"]) - history.best_epoch
        return self.patience is not None and waited >= self.patience


class Diverged(FloatingPointError):
    """`fit` met an infinity or a NaN. `history` holds the epochs before it."""

    def __init__(self, message: str, history: History | None = None) -> None:
        super().__init__(message)
        self.history = history


class Fallback:
    """The state to go back to if the run diverges.

    Weights are known to be sound only once a good epoch has begun from them, so this is the start
    of the epoch with the lowest training loss.
    """

    def __init__(self, run: Run) -> None:
        self.run, self.lowest = run, math.inf
        self.start: dict[str, Any] = {}
        self.safe: dict[str, Any] = {}

    def begin_epoch(self) -> None:
        self.start = copy_state(self.run.state())

    def end_epoch(self, loss: float) -> None:
        if loss <= self.lowest or not self.safe:
            self.safe, self.lowest = self.start, loss

    def require_finite(self, what: str, finite: bool) -> None:
        if not finite:
            self.run.restore(self.safe)
            self.run.parts["model"].eval()
            self.run.history.stopped = "diverged"
            raise Diverged(
                f"fit: {what} became infinite or NaN in epoch {self.start['epoch']}. The model and "
                f"optimizer are as they were before epoch {self.safe['epoch']}. Check the data for "
                "NaN, lower the learning rate or set max_grad_norm; autograd.detect_anomaly() "
                "finds the op.",
                self.run.history,
            )


@contextmanager
def noting_ctrl_c(wanted: bool) -> Iterator[list[int]]:
    """Note the first Ctrl-C in a list, so that no update is left half done. A second one raises."""
    pressed: list[int] = []
    usual = signal.default_int_handler

    def note(number: int, frame: Any) -> None:
        pressed.append(number)
        signal.signal(signal.SIGINT, usual)

    in_main_thread = threading.current_thread() is threading.main_thread()
    noting = wanted and in_main_thread and signal.getsignal(signal.SIGINT) is usual
    if noting:
        signal.signal(signal.SIGINT, note)
    try:
        yield pressed
    finally:
        if noting:
            signal.signal(signal.SIGINT, usual)
