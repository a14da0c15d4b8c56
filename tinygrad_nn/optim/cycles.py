"""Schedules whose rate rises as well as falls."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any

from ..engine.hooks import on_host
from .optimizer import Group, Optimizer
from .schedule import LRScheduler


def _along_cosine(start: float, end: float, share: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * share)) / 2


class CosineAnnealingWarmRestarts(LRScheduler):
    """Falls to eta_min along half a cosine in T_0 epochs, and starts again, T_mult times slower."""

    def __init__(
        self,
        optimizer: Optimizer,
        T_0: int,
        T_mult: int = 1,
        eta_min: float = 0.0,
        last_epoch: int = -1,
    ) -> None:
        self._require(T_0 >= 1 and T_0 % 1 == 0, "T_0 must be an integer above 0", T_0)
        self._require(T_mult >= 1 and T_mult % 1 == 0, "T_mult must be an integer above 0", T_mult)
        self._require(eta_min >= 0, "eta_min must not be negative", eta_min)
        self.T_0, self.T_mult, self.eta_min = T_0, T_mult, eta_min
        self._place(last_epoch)
        super().__init__(optimizer, last_epoch)

    def _place(self, epoch: float) -> None:
        """Find the length of the cycle that holds an epoch, T_i, and how far into it that is."""
        self.T_i, self.T_cur = self.T_0, epoch % self.T_0 if self.T_mult == 1 else epoch
        while self.T_cur >= self.T_i:
            self.T_i, self.T_cur = self.T_i * self.T_mult, self.T_cur - self.T_i

    def get_lr(self) -> list[float]:
        return [_along_cosine(lr, self.eta_min, self.T_cur / self.T_i) for lr in self.base_lrs]

    def step(self, epoch: float | None = None) -> None:
        """Go on by one epoch or, to follow the curve within epochs, to a fractional `epoch`."""
        self._require(epoch is None or 0 <= epoch < math.inf, "epoch must not be negative", epoch)
        on_host(self._advance, epoch)

    def _advance(self, epoch: float | None = None) -> None:
        if epoch is None:
            epoch = self.last_epoch + 1 + self.T_cur % 1 * (self.last_epoch >= 0)
        self._place(epoch)
        self.last_epoch = math.floor(epoch) - 1
        super()._advance()


class OneCycleLR(LRScheduler):
    """Rises from max_lr / div_factor to max_lr, and falls to final_div_factor below its start.

    Step it after every batch. The rise takes `pct_start` of the steps, and momentum (or Adam's β₁)
    moves the opposite way. With `three_phase`, the fall first mirrors the rise.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: float | Sequence[float],
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: float | Sequence[float] = 0.85,
        max_momentum: float | Sequence[float] = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        self._attach(optimizer)
        steps = (epochs or 0) * (steps_per_epoch or 0) if total_steps is None else total_steps
        self._require(steps > 0, "it needs total_steps, or epochs and steps_per_epoch", steps)
        self._require(0 <= pct_start <= 1, "pct_start must be from 0 to 1", pct_start)
        known = anneal_strategy in ("cos", "linear")
        self._require(known, "anneal_strategy must be 'cos' or 'linear'", anneal_strategy)
        self.total_steps, self._anneal_func_type = steps, anneal_strategy
        self._schedule_phases = _phases(steps, pct_start, three_phase)

        peaks = self._per_group("max_lr", max_lr)
        levels = {"max_lr": peaks, "initial_lr": [peak / div_factor for peak in peaks]}
        levels["min_lr"] = [start / final_div_factor for start in levels["initial_lr"]]
        self.cycle_momentum = cycle_momentum
        if cycle_momentum:
            self.use_beta1 = "betas" in optimizer.defaults
            rule = "this optimizer has no momentum, so pass cycle_momentum=False"
            self._require(self.use_beta1 or "momentum" in optimizer.defaults, rule, cycle_momentum)
            levels["max_momentum"] = self._per_group("max_momentum", max_momentum)
            levels["base_momentum"] = self._per_group("base_momentum", base_momentum)
        for i, group in enumerate(optimizer.param_groups if last_epoch == -1 else ()):
            group.update({name: values[i] for name, values in levels.items()})
        super().__init__(optimizer, last_epoch)

    def _level(self, group: Group, what: str) -> float:
        """A group's "lr" or "momentum" at this step."""
        begins = 0.0
        for phase in self._schedule_phases:
            if self.last_epoch <= phase["end_step"] or phase is self._schedule_phases[-1]:
                break
            begins = phase["end_step"]
        length = phase["end_step"] - begins
        share = (self.last_epoch - begins) / length if length else 1
        start, end = group[phase[f"start_{what}"]], group[phase[f"end_{what}"]]
        if self._anneal_func_type == "cos":
            return _along_cosine(start, end, share)
        return start + (end - start) * share  # type: ignore[no-any-return]

    def get_lr(self) -> list[float]:
        return [self._level(group, "lr") for group in self.optimizer.param_groups]

    def _advance(self) -> None:
        steps = self.last_epoch + 1
        self._require(steps <= self.total_steps, f"it has only {self.total_steps} steps", steps)
        super()._advance()

    def _set_rates(self, rates: Iterable[float]) -> None:
        super()._set_rates(rates)
        for group in self.optimizer.param_groups if self.cycle_momentum else ():
            if self.use_beta1:
                group["betas"] = self._level(group, "momentum"), *group["betas"][1:]
            else:
                group["momentum"] = self._level(group, "momentum")


def _phases(steps: int, pct_start: float, three_phase: bool) -> list[dict[str, Any]]:
    """Each one's last step, and the settings that it moves between, in the form PyTorch saves."""
    start, peak = ("initial_lr", "max_momentum"), ("max_lr", "base_momentum")
    corners = [(0.0, start), (pct_start * steps - 1, peak)]
    corners += [(2 * pct_start * steps - 2, start)] * bool(three_phase)
    corners += [(steps - 1, ("min_lr", "max_momentum"))]
    keys = ("end_step", "start_lr", "start_momentum", "end_lr", "end_momentum")
    return [dict(zip(keys, (end, *a, *b))) for (_, a), (end, b) in itertools.pairwise(corners)]
