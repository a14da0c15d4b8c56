"""What all optimizers share: parameter groups, state, and applying an update rule."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from ..arrays.devices import NAMESPACES
from ..arrays.dtypes import NARROW, DType, float32
from ..arrays.namespace import XP, Array
from ..arrays.sparse import Rows
from ..engine.hooks import on_host
from ..engine.mode import enable_grad, mode
from ..engine.sparse import dense
from ..engine.state import mark_written
from ..errors import ShapeError
from ..ops.writes import overlaps
from ..tensors.copying import copy_state
from ..tensors.creation import as_tensor
from ..tensors.row_gradient import RowGradient
from ..tensors.tensor import Tensor

Group = dict[str, Any]


class Stepped:
    """The base of optimizers and schedules. Through it, `compile` sees who reads their state."""


class Optimizer(Stepped):
    """Holds parameters in groups, each with its own settings, and a dict of state for each.

    A subclass overrides `step`, as in PyTorch, or gives three short methods: `buffers`, `numbers`
    and `update`.
    """

    def __init__(self, params: Iterable[Tensor] | Iterable[Group], defaults: Group) -> None:
        if isinstance(params, Tensor) or not isinstance(params, Iterable):
            raise TypeError(
                "params must be an iterable of tensors, such as [w] or model.parameters()"
            )
        given: list[Any] = _listed(params)
        if not given:
            raise ValueError(
                "the optimizer got no parameters; is each layer an attribute of the model?"
            )
        self.defaults = defaults
        self.state: defaultdict[Tensor, dict[str, Any]] = defaultdict(dict)
        self.param_groups: list[Group] = []
        for group in given if isinstance(given[0], dict) else [{"params": given}]:
            self.add_param_group(group)

    def add_param_group(self, param_group: Group) -> None:
        params = param_group["params"]
        params = [params] if isinstance(params, Tensor) else _listed(params)
        params = [p[1] if isinstance(p, tuple) else p for p in params]  # From named_parameters().
        for p in params:
            if not isinstance(p, Tensor):
                raise TypeError(f"can only optimize tensors, not {type(p).__name__}")
            if not p.is_leaf:
                raise ValueError("can only optimize a leaf tensor; use detach().requires_grad_()")
            if p.requires_grad and overlaps(p._array):
                raise ValueError("cannot optimize a tensor that expand() made; clone() it first")
        if not set(params).isdisjoint(self._parameters()):
            raise ValueError("a parameter is in more than one group")
        group = self.defaults | param_group | {"params": list(dict.fromkeys(params))}
        self.check(group)
        self.param_groups.append(group)

    def _parameters(self) -> list[Tensor]:
        return [p for group in self.param_groups for p in group["params"]]

    def zero_grad(self, set_to_none: bool = True) -> None:
        for group in self.param_groups:
            for p in group["params"]:
                if set_to_none:
                    p._grad = None
                elif p._grad is not None:
                    p._grad.detach_().zero_()

    def check(self, group: Group) -> None:
        """Refuse settings that make no sense."""

    def buffers(self, group: Group) -> Mapping[str, float | None]:
        """The name and first value of each array of state. For None, `update` is given None."""
        return {}

    def _used_buffers(self, group: Group) -> dict[str, float]:
        return {name: first for name, first in self.buffers(group).items() if first is not None}

    def numbers(self, group: Group, step: int) -> tuple[float, ...]:
        """The numbers in the rule that change from step to step, as the learning rate may."""
        return (float(group["lr"]),)

    # update(group, xp, grad, p, *buffers, *numbers) changes p and its buffers in place.
    update: Any

    def skips_zeros(self, group: Group) -> bool:
        """Whether a zero gradient changes nothing, so a sparse one can update its rows alone."""
        return False

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update each parameter that has a gradient. Returns what `closure` returns."""
        loss = None if closure is None else enable_grad()(closure)()
        for group in self.param_groups:
            rule, sparse = UpdateRule(self, group), self.skips_zeros(group)
            states, jobs = [], []
            for p in group["params"]:
                if (grad := p._grad) is None:
                    continue
                state, arrays = self.state[p], [p._array]
                for name, first in rule.buffers.items():
                    if name not in state:
                        if len(arrays) == 1:
                            state.pop("step", None)  # Momentum that is switched on starts afresh.
                        state[name] = p.new_full(p.shape, first, dtype=_state_dtype(p))
                    arrays.append(state[name]._array)
                mark_written(p)
                rows = grad.rows if sparse and type(grad) is RowGradient else None
                states.append(state)
                jobs.append((rows or grad._array, arrays))
            run = mode.run
            for (gradient, arrays), numbers in zip(jobs, on_host(self._advance, group, states)):
                run(update, NAMESPACES[type(arrays[0])], rule, gradient, arrays, numbers)
        return loss

    def _advance(self, group: Group, states: list[dict[str, Any]]) -> list[tuple[float, ...]]:
        """Count a step for each parameter, and work out its numbers."""
        found, last = [], 0
        numbers: tuple[float, ...] = ()
        for state in states:
            step = state["step"] = int(state.get("step", 0)) + 1
            if step != last:
                last, numbers = step, self.numbers(group, step)
            found.append(numbers)
        return found

    def state_dict(self) -> dict[str, Any]:
        """The settings and the state, with each parameter known by its position."""
        places: dict[Any, Any] = {p: i for i, p in enumerate(self._parameters())}
        places |= {name: name for name in self.state if isinstance(name, str)}  # For no parameter.
        return {
            "state": {
                places[key]: dict(state) if type(state) is dict else state
                for key, state in self.state.items()
                if key in places
            },
            "param_groups": [
                {**group, "params": [places[p] for p in group["params"]]}
                for group in self.param_groups
            ],
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Take a copy of saved settings and state. If they do not fit, nothing changes."""
        if not {"state", "param_groups"} <= state_dict.keys():
            raise ValueError(f"not an optimizer's state_dict: its keys are {list(state_dict)[:5]}")
        saved = state_dict["param_groups"]
        theirs = [len(group["params"]) for group in saved]
        ours = [len(group["params"]) for group in self.param_groups]
        if theirs != ours:
            raise ValueError(f"the saved groups have {theirs} parameters, but these have {ours}")

        groups, states, rest = [], {}, dict(state_dict["state"])
        for settings, own in zip(saved, self.param_groups):
            groups.append(group := self._read_group(copy_state(settings)))
            for place, p in zip(group["params"], own["params"]):
                if place in rest:
                    states[p] = self._read_state(group, p, copy_state(rest.pop(place), p.device))
            group["params"] = own["params"]
        if unknown := [key for key in rest if not isinstance(key, str)]:
            raise ValueError(f"the saved state is for parameters {unknown}, which are in no group")
        states |= copy_state(rest, next((p.device for p in self._parameters()), None))

        before = [dict(group) for group in self.param_groups], dict(self.state)
        try:
            self._replace(groups, states)
            self.__setstate__({"state": self.state, "param_groups": self.param_groups})
        except BaseException:
            self._replace(*before)
            raise

    def __setstate__(self, state: dict[str, Any]) -> None:
        """As in PyTorch, a subclass may extend this to adjust what has just been loaded."""
        vars(self).update(state)

    def _replace(self, groups: list[Group], states: dict[Any, Any]) -> None:
        """Refill the same dicts, which a wrapper round this optimizer may hold too."""
        tables: list[dict[Any, Any]] = [*self.param_groups, self.state]
        for table, contents in zip(tables, [*groups, states]):
            table.clear()
            table.update(contents)

    def _read_group(self, group: Group) -> Group:
        """A saved group's settings, checked."""
        if missing := self.defaults.keys() - group.keys():
            raise ValueError(
                f"this state is not {type(self).__name__}'s: it lacks {sorted(missing)}"
            )
        self.check(group)
        return group

    def _read_state(self, group: Group, p: Tensor, state: Any) -> Any:
        """A parameter's saved state, as `step` needs it. What a subclass keeps is left as it is."""
        for name in self._used_buffers(group):
            if state.get(name) is None:
                state.pop(name, None)
                continue
            state[name] = as_tensor(state[name], _state_dtype(p), p.device)
            if (shape := tuple(state[name].shape)) != p.shape:
                raise ShapeError(
                    f"the saved {name} has shape {shape}, but its parameter {tuple(p.shape)}"
                )
        if type(self).step is Optimizer.step and self._used_buffers(group) and "step" in state:
            state["step"] = int(state["step"])  # PyTorch counts in a tensor.
        return state

    def __repr__(self) -> str:
        groups = [{k: v for k, v in group.items() if k != "params"} for group in self.param_groups]
        return f"{type(self).__name__}({', '.join(map(str, groups))})"


class UpdateRule:
    """An optimizer's `update` for one group, as a function of arrays and numbers alone."""

    def __init__(self, optimizer: Optimizer, group: Group) -> None:
        self.update, self.group = optimizer.update, dict(group)
        self.buffers: dict[str, float] = {}
        self.unused: list[int] = []
        for i, (name, first) in enumerate(optimizer.buffers(group).items()):
            if first is None:
                self.unused.append(i)
            else:
                self.buffers[name] = first
        for key, x in group.items():  # A tensor is read now, but for the rate: `numbers` does that.
            if type(x) not in (float, int, bool, list) and key != "lr":
                self.group[key] = _number(x)

    @functools.cached_property
    def settings(self) -> Group:
        """All that one of this package's rules reads of the group."""
        return {name: self.group[name] for name in self.update.__self__.defaults if name != "lr"}

    def __call__(self, xp: XP, grad: Array, p: Array, *others: Any) -> None:
        for i in self.unused:
            others = (*others[:i], None, *others[i:])
        self.update(self.group, xp, grad, p, *others)


def _number(x: Any) -> Any:
    if type(x) is tuple:
        return tuple([_number(item) for item in x])
    return x.item() if isinstance(x, Tensor) and x.numel() == 1 else x


def _listed(params: Iterable[Any]) -> list[Any]:
    if isinstance(params, set):
        raise TypeError("parameters must come in a list: a set's order differs between runs")
    return list(params)


def update(xp: XP, rule: Any, grad: Any, arrays: Sequence[Any], numbers: Any) -> None:
    """Apply a rule to a parameter and its buffers: to all of them, or to a few rows."""
    p = arrays[0]
    if p.dtype in NARROW:
        wide = xp.astype(p, float32)
        xp.update(rule, xp.astype(dense(xp, grad), float32), [wide, *arrays[1:]], numbers)
        xp.assign(p, wide)
    else:
        (xp.update_rows if type(grad) is Rows else xp.update)(rule, grad, arrays, numbers)


def _state_dtype(p: Tensor) -> DType:
    """In float16, a mean of squared gradients would be 0, and so would eps."""
    return float32 if p.dtype in NARROW else p.dtype
