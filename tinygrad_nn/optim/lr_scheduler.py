"""Schedules that change an optimizer's learning rates. Call `step()` after `optimizer.step()`.

The step, exponential, linear and plain cosine schedules change the rate that they find, so several
can act on one optimizer.
"""

from __future__ import annotations

import bisect
import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, SupportsFloat

from ..engine.hooks import on_host
from ..errors import on_first_use
from .cycles import CosineAnnealingWarmRestarts, OneCycleLR
from .optimizer import Optimizer
from .schedule import LRScheduler

# fmt: off
__all__ = [
    "LRScheduler", "LambdaLR", "StepLR", "MultiStepLR", "ExponentialLR", "LinearLR",
    "CosineAnnealingLR", "CosineAnnealingWarmRestarts", "OneCycleLR", "SequentialLR",
    "ReduceLROnPlateau",
]
# fmt: on

_LRScheduler = LRScheduler  # The name that older PyTorch code subclasses.


class LambdaLR(LRScheduler):
    """lr = initial lr · lr_lambda(epoch). Of a callable object, `state_dict` saves the data."""

    def __init__(
        self,
        optimizer: Optimizer,
        lr_lambda: Callable[[int], float] | Sequence[Callable[[int], float]],
        last_epoch: int = -1,
    ) -> None:
        self._attach(optimizer)
        self.lr_lambdas = self._per_group("lr_lambda", lr_lambda)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return [lr * float(f(self.last_epoch)) for lr, f in zip(self.base_lrs, self.lr_lambdas)]

    def _read(self, state: dict[str, Any]) -> dict[str, Any]:
        return {"lr_lambdas": [None] * len(self.lr_lambdas)} | state  # Older files lack it.


class StepLR(LRScheduler):
    """Multiplies the rate by gamma every step_size epochs."""

    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self._require(step_size > 0, "step_size must be above 0", step_size)
        self._require(gamma >= 0, "gamma must not be negative", gamma)
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer, last_epoch)

    def _formula(self, base: float, epoch: int) -> float:
        return base * self.gamma ** (epoch // self.step_size)

    def get_lr(self) -> list[float]:
        if self._is_resuming():
            return self._resumed_rates(self._formula, self.last_epoch - 1)
        due = self.last_epoch and self.last_epoch % self.step_size == 0
        return self._rates(self.gamma if due else 1)


class MultiStepLR(LRScheduler):
    """Multiplies the rate by gamma at each epoch in milestones."""

    def __init__(
        self,
        optimizer: Optimizer,
        milestones: Iterable[int],
        gamma: float = 0.1,
        last_epoch: int = -1,
    ) -> None:
        self._require(gamma >= 0, "gamma must not be negative", gamma)
        self.milestones, self.gamma = list(milestones), gamma
        super().__init__(optimizer, last_epoch)

    def _formula(self, base: float, epoch: int) -> float:
        return base * self.gamma ** sum(milestone <= epoch for milestone in self.milestones)

    def get_lr(self) -> list[float]:
        if self._is_resuming():
            return self._resumed_rates(self._formula, self.last_epoch - 1)
        return self._rates(self.gamma ** self.milestones.count(self.last_epoch))

    def _read(self, state: dict[str, Any]) -> dict[str, Any]:
        if isinstance(state.get("milestones"), Mapping):  # PyTorch counts them.
            state["milestones"] = list(Counter(state["milestones"]).elements())
        return state


class ExponentialLR(LRScheduler):
    """Multiplies the rate by gamma every epoch."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self._require(gamma >= 0, "gamma must not be negative", gamma)
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def _formula(self, base: float, epoch: int) -> float:
        return base * self.gamma**epoch

    def get_lr(self) -> list[float]:
        if self._is_resuming():
            return self._resumed_rates(self._formula)
        return self._rates(self.gamma if self._step_count > 1 else 1)


class LinearLR(LRScheduler):
    """Scales the rate by a factor that moves evenly from start_factor to end_factor: a warm-up."""

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        self._require(0 < start_factor <= 1, "start_factor must be above 0, up to 1", start_factor)
        self._require(0 <= end_factor <= 1, "end_factor must be from 0 to 1", end_factor)
        self._require(total_iters > 0, "total_iters must be above 0", total_iters)
        self.start_factor, self.end_factor, self.total_iters = start_factor, end_factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _formula(self, base: float, epoch: int) -> float:
        share = min(epoch / self.total_iters, 1)
        return base * (self.start_factor + (self.end_factor - self.start_factor) * share)

    def get_lr(self) -> list[float]:
        epoch = self.last_epoch
        if self._is_resuming():
            return self._resumed_rates(self._formula, epoch - 1)
        if epoch - 1 >= self.total_iters:
            return self._rates()
        return self._rates(self._formula(1, epoch) / (self._formula(1, epoch - 1) if epoch else 1))


class CosineAnnealingLR(LRScheduler):
    """lr = eta_min + (initial lr - eta_min)·(1 + cos(π·epoch / T_max)) / 2."""

    def __init__(
        self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        self._require(T_max > 0, "T_max must be above 0", T_max)
        self._require(eta_min >= 0, "eta_min must not be negative", eta_min)
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_epoch)

    def _height(self, epoch: int) -> float:
        return (1 + math.cos(math.pi * epoch / self.T_max)) / 2

    def _formula(self, base: float, epoch: int) -> float:
        return self.eta_min + (base - self.eta_min) * self._height(epoch)

    def get_lr(self) -> list[float]:
        if self._is_resuming():
            return self._resumed_rates(self._formula)
        if self._step_count == 1:
            return self._rates()
        before, now = self._height(self.last_epoch - 1), self._height(self.last_epoch)
        low = self.eta_min
        if not before:  # At the bottom of the curve, no ratio leads back up.
            return [lr + (base - low) * now for lr, base in zip(self._rates(), self.base_lrs)]
        return [low + (lr - low) * now / before for lr in self._rates()]


class SequentialLR(LRScheduler):
    """Follows one schedule after another. At each milestone, the next starts from its epoch 0."""

    def __init__(
        self,
        optimizer: Optimizer,
        schedulers: Sequence[LRScheduler],
        milestones: Sequence[int],
        last_epoch: int = -1,
    ) -> None:
        self._attach(optimizer)
        for x in schedulers:
            fits = isinstance(x, LRScheduler) and x.optimizer is optimizer
            self._require(fits, "each schedule must be on this optimizer", type(x).__name__)
            self._require(not isinstance(x, ReduceLROnPlateau), "it has no metric to give", x)
        between = len(milestones) == len(schedulers) - 1 and sorted(milestones) == list(milestones)
        self._require(
            between, "it needs one rising milestone between each two schedules", milestones
        )
        self._schedulers, self._milestones = list(schedulers), list(milestones)
        self._found_lr = schedulers[0]._found_lr
        for scheduler in schedulers:
            scheduler._found_lr = []  # Only the whole knows which rate to put back after a load.
        self._rewind()
        for _ in range(last_epoch + 1):
            self.step()

    def _rewind(self) -> None:
        self._set_rates([group["initial_lr"] for group in self.optimizer.param_groups])
        super()._rewind()

    def _advance(self) -> None:
        self.last_epoch += 1
        self._step_count += 1
        current = self._schedulers[bisect.bisect(self._milestones, self.last_epoch)]
        if self.last_epoch in (0, *self._milestones):
            current._rewind()
        else:
            current.step()
        self._last_lr = self._rates()

    def _read(self, state: dict[str, Any]) -> dict[str, Any]:
        return {"_step_count": state.get("last_epoch", 0) + 1} | state  # PyTorch's lacks it.


class ReduceLROnPlateau(LRScheduler):
    """Multiplies the rate by `factor` when a metric has not improved for over `patience` steps.

    To count, an improvement must exceed `threshold`: a share of the best so far ("rel"), or an
    amount ("abs"). After a cut it waits `cooldown` steps. A cut smaller than `eps` is skipped.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float | Sequence[float] = 0,
        eps: float = 1e-8,
    ) -> None:
        self._attach(optimizer)
        self._require(0 <= factor < 1, "factor must be from 0 to under 1", factor)
        self._require(mode in ("min", "max"), "mode must be 'min' or 'max'", mode)
        known = threshold_mode in ("rel", "abs")
        self._require(known, "threshold_mode must be 'rel' or 'abs'", threshold_mode)
        self._per_group("min_lr", min_lr)
        self.mode, self.factor, self.patience, self.cooldown = mode, factor, patience, cooldown
        self.threshold, self.threshold_mode = threshold, threshold_mode
        self.min_lr, self.eps = min_lr, eps
        self.best = math.inf if mode == "min" else -math.inf
        self.last_epoch = self.num_bad_epochs = self.cooldown_counter = 0

    def step(self, metrics: SupportsFloat) -> None:  # type: ignore[override]
        on_host(self._observe, float(metrics))

    def _read(self, state: dict[str, Any]) -> dict[str, Any]:
        if "min_lrs" in state:  # PyTorch keeps a list, and beside it the one value for all.
            each, for_all = state.pop("min_lrs"), state.pop("default_min_lr", None)
            state["min_lr"] = each if for_all is None else for_all
        return {"_last_lr": self._rates()} | state

    def _improves(self, metric: float) -> bool:
        change = -self.threshold if self.mode == "min" else self.threshold
        goal = self.best * (1 + change) if self.threshold_mode == "rel" else self.best + change
        return metric < goal if self.mode == "min" else metric > goal

    def _observe(self, metric: float) -> None:
        self.last_epoch += 1
        if self._improves(metric):
            self.best, self.num_bad_epochs = metric, 0
        else:
            self.num_bad_epochs += 1
        if self.cooldown_counter:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown_counter - 1, 0
        rates = self._rates()
        if self.num_bad_epochs > self.patience:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
            cuts = map(max, self._rates(self.factor), self._per_group("min_lr", self.min_lr))
            rates = [cut if rate - cut > self.eps else rate for rate, cut in zip(rates, cuts)]
        self._set_rates(rates)


if not TYPE_CHECKING:
    __getattr__ = on_first_use(__name__, {})
