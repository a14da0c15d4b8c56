"""Schedules that change an optimizer's learning rates. Call `step()` after `optimizer.step()`.

All but LambdaLR change the rate that they find, so several can act on one optimizer.
"""

from __future__ import annotations

import inspect
import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, SupportsFloat

from ..engine.hooks import on_host
from ..tensors.copying import copy_state
from ..tensors.tensor import Tensor
from .optimizer import Optimizer

_DATA: Any = (int, float, str, list, tuple, dict, Tensor, type(None))
# What PyTorch saves, and no schedule here needs.
_UNUSED = ("_is_initial", "_get_lr_called_within_step", "verbose", "mode_worse")


class LRScheduler:
    """The base of schedules. A subclass writes `get_lr`, from `last_epoch` and `base_lrs`."""

    _host_state = True  # A compiled step reruns `_advance`, so it need not guard these attributes.

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        self._attach(optimizer)
        groups = optimizer.param_groups
        if last_epoch != -1 and not all("initial_lr" in group for group in groups):
            raise KeyError(
                f"{type(self).__name__}: resuming from last_epoch={last_epoch} needs an "
                "'initial_lr' in each parameter group; load the optimizer's state first"
            )
        for group in groups:
            group.setdefault("initial_lr", group["lr"])
        self.base_lrs: list[float] = [group["initial_lr"] for group in groups]
        self.last_epoch, self._step_count = last_epoch, 0
        self._found_lr = self._rates()
        self.step()

    def _attach(self, optimizer: Optimizer) -> None:
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"{type(self).__name__}: {type(optimizer).__name__} is no Optimizer")
        self.optimizer = optimizer
        self._last_lr = self._rates()

    def _require(self, holds: bool, rule: str, value: Any) -> None:
        if not holds:
            raise ValueError(f"{type(self).__name__}: {rule}, got {value!r}")

    def _per_group(self, name: str, value: Any) -> list[Any]:
        """One value for all the parameter groups, or a list with one for each."""
        count = len(self.optimizer.param_groups)
        values = list(value) if isinstance(value, list | tuple) else [value] * count
        self._require(len(values) == count, f"{name} needs one value per group ({count})", value)
        return values

    def _rates(self, factor: float = 1) -> list[float]:
        return [group["lr"] * factor for group in self.optimizer.param_groups]

    def _set_rates(self, rates: Iterable[float]) -> None:
        for group, rate in zip(self.optimizer.param_groups, rates):
            group["lr"] = rate
        self._last_lr = self._rates()

    def _is_resuming(self) -> bool:
        """Whether this is the step that the constructor takes, with `last_epoch` given."""
        return self._step_count == 1 and self.last_epoch > 0

    def _resumed_rates(self, formula: Callable[[float, int], float], *epochs: int) -> list[float]:
        """The rates to resume from, for a schedule whose rate is formula(initial rate, epoch).

        An optimizer that was saved after `step` has them already. One whose rate is still the
        initial one, or that of one of these earlier `epochs`, is brought up to date.
        """
        rates = []
        for rate, base in zip(self._rates(), self.base_lrs):
            earlier = [base, *(formula(base, epoch) for epoch in epochs)]
            behind = any(math.isclose(rate, old, rel_tol=1e-6) for old in earlier)
            rates.append(formula(base, self.last_epoch) if behind else rate)
        return rates

    def get_lr(self) -> list[float]:
        """The rates to move to, now that `last_epoch` has advanced."""
        raise NotImplementedError(f"{type(self).__name__} has no get_lr method; define one")

    def get_last_lr(self) -> list[float]:
        """The rate that the last step gave each parameter group."""
        return list(self._last_lr)

    def step(self) -> None:
        on_host(self._advance)

    def _advance(self) -> None:
        self.last_epoch += 1
        self._step_count += 1
        self._set_rates(self.get_lr())

    def state_dict(self) -> dict[str, Any]:
        """Where the schedule stands. The rates in use are in the optimizer's own state."""
        unsaved = ("optimizer", "_found_lr")
        return {name: _saved(x) for name, x in vars(self).items() if name not in unsaved}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Take a copy of a saved state, ours or PyTorch's. If it does not fit, nothing changes."""
        state = self._read(copy_state(dict(state_dict)))
        state = {name: x for name, x in state.items() if name not in ("optimizer", *_UNUSED)}
        self._check_names(state)
        rates, count = state.get("base_lrs", ()), len(self.optimizer.param_groups)
        self._require(len(rates) <= count, f"the optimizer has only {count} groups", rates)
        # Being built after the optimizer was loaded, it may have written over the saved rates.
        fresh = getattr(self, "_step_count", 0) == 1 and self._rates() == self._last_lr
        overwrote = fresh and getattr(self, "_found_lr", ()) == state.get("_last_lr")

        before = LRScheduler.state_dict(self)
        try:
            _restore(self, state)
        except BaseException:
            _restore(self, before)
            raise
        if overwrote:
            self._set_rates(self._last_lr)

    def _read(self, state: dict[str, Any]) -> dict[str, Any]:
        """A saved state, in the form that `state_dict` gives."""
        return state

    def _check_names(self, state: dict[str, Any]) -> None:
        """Refuse the state of another kind of schedule."""
        kind = type(self)
        if kind.load_state_dict is not LRScheduler.load_state_dict:
            return  # A subclass may have taken its own entries out.
        own = self.state_dict().keys()
        missing, others = sorted(own - state.keys()), sorted(state.keys() - own)
        self._require(not missing, f"this is not its state: it lacks {missing}", list(state))
        if kind.__module__ == __name__:  # A subclass may add attributes as it runs.
            self._require(not others, f"this is not its state: it has {others}", list(state))


def _saved(value: Any) -> Any:
    """An attribute of a schedule as data. Code, and the optimizer, come from the constructor."""
    if isinstance(value, LRScheduler):
        return value.state_dict()
    if isinstance(value, Optimizer | type) or inspect.isroutine(value):
        return None
    if callable(value):
        attributes = getattr(value, "__dict__", {}).items()
        return {name: _saved(x) for name, x in attributes if isinstance(x, _DATA)}
    if type(value) is dict:
        return {key: _saved(x) for key, x in value.items()}
    return type(value)(map(_saved, value)) if type(value) in (list, tuple) else copy_state(value)


def _holds_code(value: Any) -> bool:
    """Whether an attribute is more than data, so that a saved value cannot take its place."""
    if type(value) in (list, tuple, dict):
        return any(map(_holds_code, value.values() if type(value) is dict else value))
    return isinstance(value, LRScheduler | Optimizer) or callable(value)


def _restore(owner: Any, state: Mapping[str, Any]) -> None:
    for name, saved in state.items():
        vars(owner)[name] = _restored(vars(owner).get(name), saved)


def _restored(value: Any, saved: Any) -> Any:
    """The inverse of `_saved`: an attribute's new value, given its present one."""
    if not _holds_code(value):
        return saved
    if type(value) in (list, tuple):
        if len(saved) != len(value):
            raise ValueError(f"the state has {len(saved)} functions or schedules, not {len(value)}")
        return type(value)(map(_restored, value, saved))
    if type(value) is dict:
        return {key: _restored(value.get(key), x) for key, x in saved.items()}
    if isinstance(value, LRScheduler):
        value.load_state_dict(_saved(saved))
    elif isinstance(saved, Mapping):
        _restore(value, saved)
    return value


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

    def get_lr(self) -> list[float]:
        if self._is_resuming():
            return self._resumed_rates(lambda base, epoch: base * self.gamma**epoch)
        return self._rates(self.gamma if self._step_count > 1 else 1)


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
