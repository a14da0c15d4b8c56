"""The optimizers. Each is one update rule on arrays, which follows PyTorch's."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

from ..arrays.namespace import XP, Array
from ..tensors.tensor import Tensor
from .optimizer import Group, Optimizer

_FRACTIONS = {"betas": 1 - 1e-16, "rho": 1, "alpha": 1}  # The settings that have an upper limit.
_NEWER = ("maximize", "decoupled_weight_decay")  # State from an older PyTorch lacks these.


class _Rule(Optimizer):
    def __init__(self, arguments: dict[str, Any]) -> None:
        """`arguments` is the subclass's `locals()`, so that it names each setting only once."""
        params, hints = arguments["params"], arguments["hints"]
        others = ("self", "params", "hints", "__class__")
        defaults = {name: value for name, value in arguments.items() if name not in others}
        # `foreach` and `fused` choose between PyTorch's implementations of the same rule.
        if unknown := hints.keys() - {"foreach", "fused"}:
            raise TypeError(f"{type(self).__name__} has no argument {min(unknown)!r}")
        super().__init__(params, defaults)

    def check(self, group: Group) -> None:
        if len(group.get("betas", (0, 0))) != 2:
            raise ValueError(f"{type(self).__name__}: betas must be a pair, not {group['betas']}")
        for name in self.defaults:
            values, limit = group[name], _FRACTIONS.get(name, math.inf)
            numbers = values if name == "betas" else [values]
            if any(value is None or isinstance(value, str) for value in numbers):
                raise TypeError(
                    f"{type(self).__name__}: {name} must be numeric, not {values!r}; convert text "
                    "with float()"
                )
            if not all(0 <= value <= limit for value in numbers):
                allowed = "at least 0" if limit > 1 else "between 0 and 1"
                raise ValueError(f"{type(self).__name__}: {name} must be {allowed}, not {values}")

    def _read_group(self, group: Group) -> Group:
        absent = {name: False for name in _NEWER if name in self.defaults and name not in group}
        return super()._read_group(group | absent)

    def _read_state(self, group: Group, p: Tensor, state: Any) -> Any:
        state = super()._read_state(group, p, state)
        if "step" not in state and not state.keys().isdisjoint(self.buffers(group)):
            if not isinstance(self, SGD):
                raise ValueError(f"this state is not {type(self).__name__}'s: it lacks ['step']")
            state["step"] = 1  # PyTorch's SGD keeps no count. Only the first step is special.
        return state


def _descent(group: Group, grad: Array, p: Array) -> Array:
    """The gradient of what is minimised: the loss, plus weight_decay·|p|²/2."""
    grad = -grad if group["maximize"] else grad
    return grad + group["weight_decay"] * p if group["weight_decay"] else grad


def _blend(average: Array, value: Array, keep: float) -> None:
    """average = keep·average + (1 - keep)·value."""
    average *= keep
    average += (1 - keep) * value


def _blend_square(average: Array, value: Array, keep: float) -> None:
    """`_blend` with value², in one temporary."""
    square = value * (1 - keep)
    square *= value
    average *= keep
    average += square


class SGD(_Rule):
    """v = momentum·v + g, then p -= lr·v. Nesterov's form looks ahead: p -= lr·(g + momentum·v)."""

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        **hints: Any,
    ) -> None:
        super().__init__(locals())

    def check(self, group: Group) -> None:
        super().check(group)
        if group["nesterov"] and (not group["momentum"] or group["dampening"]):
            raise ValueError("SGD: nesterov needs a momentum above 0 and no dampening")

    def buffers(self, group: Group) -> dict[str, float]:
        return {"momentum_buffer": 0} if group["momentum"] else {}

    def numbers(self, group: Group, step: int) -> tuple[float, ...]:
        return float(group["lr"]), 1.0 - group["dampening"] * (step > 1)

    def skips_zeros(self, group: Group) -> bool:
        return not (group["momentum"] or group["weight_decay"])

    def update(self, group: Group, xp: XP, grad: Array, p: Array, *rest: Any) -> None:
        grad, lr = _descent(group, grad, p), rest[-2]
        if momentum := group["momentum"]:
            velocity = rest[0]
            velocity *= momentum
            velocity += grad * rest[-1] if group["dampening"] else grad
            grad = grad + momentum * velocity if group["nesterov"] else velocity
        p -= lr * grad


class Adagrad(_Rule):
    """s += g², then p -= lr·g / (√s + eps): a weight that has moved much moves less."""

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        *,
        maximize: bool = False,
        **hints: Any,
    ) -> None:
        super().__init__(locals())

    def buffers(self, group: Group) -> dict[str, float]:
        return {"sum": group["initial_accumulator_value"]}

    def numbers(self, group: Group, step: int) -> tuple[float, ...]:
        return (float(group["lr"]) / (1 + (step - 1) * group["lr_decay"]),)

    def skips_zeros(self, group: Group) -> bool:
        return not group["weight_decay"]

    def update(self, group: Group, xp: XP, grad: Array, p: Array, total: Array, lr: float) -> None:
        grad = _descent(group, grad, p)
        total += grad * grad
        p -= _scaled(xp, grad, total, group["eps"], lr)


def _scaled(xp: XP, direction: Array, square: Array, eps: Any, rate: Any) -> Array:
    """rate·direction / (√square + eps)."""
    root = xp.sqrt(square)
    root += eps
    change = xp.divide(direction, root, out=root) if root.ndim else direction / root
    change *= rate
    return change


class Adadelta(_Rule):
    """d = g·√(mean d² + eps) / √(mean g² + eps), then p -= lr·d. The means decay by rho."""

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
        *,
        maximize: bool = False,
        **hints: Any,
    ) -> None:
        super().__init__(locals())

    def buffers(self, group: Group) -> dict[str, float]:
        return {"square_avg": 0, "acc_delta": 0}

    def update(
        self, group: Group, xp: XP, grad: Array, p: Array, square: Array, moved: Array, lr: float
    ) -> None:
        grad, rho, eps = _descent(group, grad, p), group["rho"], group["eps"]
        _blend_square(square, grad, rho)
        delta = grad * xp.sqrt((moved + eps) / (square + eps))
        _blend_square(moved, delta, rho)
        p -= lr * delta


class RMSprop(_Rule):
    """s = alpha·s + (1 - alpha)·g², then p -= lr·g / (√s + eps). `centered` uses the variance."""

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        *,
        maximize: bool = False,
        **hints: Any,
    ) -> None:
        super().__init__(locals())

    def buffers(self, group: Group) -> dict[str, float]:
        used = {
            "square_avg": True,
            "grad_avg": group["centered"],
            "momentum_buffer": group["momentum"],
        }
        return {name: 0 for name, needed in used.items() if needed}

    def update(
        self, group: Group, xp: XP, grad: Array, p: Array, square: Array, *rest: Any
    ) -> None:
        grad, lr = _descent(group, grad, p), rest[-1]
        _blend_square(square, grad, group["alpha"])
        if group["centered"]:
            _blend(rest[0], grad, group["alpha"])
            square = square - rest[0] * rest[0]
        if group["momentum"]:
            velocity = rest[-2]
            velocity *= group["momentum"]
            velocity += grad / (xp.sqrt(square) + group["eps"])
            p -= lr * velocity
        else:
            p -= _scaled(xp, grad, square, group["eps"], lr)


class Adam(_Rule):
    """p -= lr·m / (√v + eps), for running means m of g and v of g², corrected for their start."""

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        decoupled_weight_decay: bool = False,
        **hints: Any,
    ) -> None:
        super().__init__(locals())

    def buffers(self, group: Group) -> dict[str, float]:
        return {"exp_avg": 0, "exp_avg_sq": 0} | ({"max_exp_avg_sq": 0} if group["amsgrad"] else {})

    def numbers(self, group: Group, step: int) -> tuple[float, ...]:
        """The corrections are folded into lr and eps, which saves two passes over the weights."""
        lr, (first, second) = float(group["lr"]), group["betas"]
        root = math.sqrt(1 - second**step)
        return lr * root / (1 - first**step), group["eps"] * root, 1 - lr * group["weight_decay"]

    def update(
        self, group: Group, xp: XP, grad: Array, p: Array, mean: Array, square: Array, *rest: Any
    ) -> None:
        rate, eps, shrink = rest[-3:]
        if group["decoupled_weight_decay"] and group["weight_decay"]:
            p *= shrink
            grad = -grad if group["maximize"] else grad
        else:
            grad = _descent(group, grad, p)
        _blend(mean, grad, group["betas"][0])
        _blend_square(square, grad, group["betas"][1])
        if group["amsgrad"]:
            square = rest[0][...] = xp.maximum(rest[0], square)
        p -= _scaled(xp, mean, square, eps, rate)


class AdamW(Adam):
    """Adam, with weight decay kept out of the gradient: p *= 1 - lr·weight_decay."""

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        **options: Any,
    ) -> None:
        options["decoupled_weight_decay"] = True
        super().__init__(params, lr, betas, eps, weight_decay, amsgrad, **options)

    def _read_group(self, group: Group) -> Group:
        return super()._read_group(group | {"decoupled_weight_decay": True})
