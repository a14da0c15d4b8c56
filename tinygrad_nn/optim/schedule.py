"""What all schedules share: stepping, and saving where they stand."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ..engine.hooks import on_host
from ..tensors.copying import copy_state
from ..tensors.tensor import Tensor
from .optimizer import Optimizer, Stepped

_DATA: Any = (int, float, str, list, tuple, dict, Tensor, type(None))
# What PyTorch saves, and no schedule here needs.
_UNUSED = ("_is_initial", "_get_lr_called_within_step", "verbose", "mode_worse")


class LRScheduler(Stepped):
    """The base of schedules. A subclass writes `get_lr`, from `last_epoch` and `base_lrs`."""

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

    def _rewind(self) -> None:
        """Go back to epoch 0, as a `SequentialLR` makes each of its schedules do in turn."""
        self.last_epoch, self._step_count = -1, 0
        if hasattr(self, "_formula"):  # It works on the rate that it finds, which is another's.
            self._set_rates(self.base_lrs)
        self.step()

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
        if kind.__module__.startswith(
            f"{__package__}."
        ):  # A subclass may add attributes as it runs.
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
