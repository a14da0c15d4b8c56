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
        if "step" not in state and not state.keys().isdisjoint(self._used_buffers(group)):
            if not isinstance(self, SGD):
                raise ValueError(f"this state is not {type(self).__name__}'s: it lacks ['step']")
            state["step"] = 1  # PyTorch's SGD keeps no count. Only the first step is special.
        return state


def _gradient(group: Group, grad: Array, p: Array) -> Array:
    """The gradient of what is minimised: the loss, plus weight_decay·|p|²/2."""
    grad = -grad if group["maximize"] else grad
    return grad + group["weight_decay"] * p if group["weight_decay"] else grad


def _average(mean: Array, value: Array, decay: float) -> None:
    """mean = decay·mean + (1 - decay)·value, in place."""
    mean *= decay
    mean += value * (1 - decay)


class SGD(_Rule):
    """v = momentum·v + g, then p -= lr·v. Nesterov's form looks ahead: p -= lr·(g + momentum·v).

    After the first step, v takes only (1 - dampening)·g.
    """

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

    def buffers(self, group: Group) -> dict[str, float | None]:
        return {"momentum_buffer": 0 if group["momentum"] else None}

    def numbers(self, group: Group, step: int) -> tuple[float, ...]:
        return float(group["lr"]), 1.0 - group["dampening"] * (step > 1)

    def skips_zeros(self, group: Group) -> bool:
        return not (group["momentum"] or group["weight_decay"])

    def update(
        self, group: Group, xp: XP, g: Array, p: Array, v: Array, lr: float, undamped: float
    ) -> None:
        g, momentum = _gradient(group, g, p), group["momentum"]
        if momentum:
            v *= momentum
            v += g * undamped if group["dampening"] else g
            g = g + momentum * v if group["nesterov"] else v
        p -= lr * g


class Adagrad(_Rule):
    """s += g², then p -= lr·g / (√s + eps): a weight that has moved much moves less.

    At step t, lr is divided by 1 + (t - 1)·lr_decay.
    """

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

    def buffers(self, group: Group) -> dict[str, float | None]:
        return {"sum": group["initial_accumulator_value"]}

    def numbers(self, group: Group, step: int) -> tuple[float, ...]:
        return (float(group["lr"]) / (1 + (step - 1) * group["lr_decay"]),)

    def skips_zeros(self, group: Group) -> bool:
        return not group["weight_decay"]

    def update(self, group: Group, xp: XP, g: Array, p: Array, s: Array, lr: float) -> None:
        g = _gradient(group, g, p)
        s += g * g
        p -= g / (xp.sqrt(s) + group["eps"]) * lr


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

    def buffers(self, group: Group) -> dict[str, float | None]:
        return {"square_avg": 0, "acc_delta": 0}

    def update(
        self, group: Group, xp: XP, g: Array, p: Array, mean_g2: Array, mean_d2: Array, lr: float
    ) -> None:
        g, rho, eps = _gradient(group, g, p), group["rho"], group["eps"]
        _average(mean_g2, g * g, rho)
        d = g * xp.sqrt((mean_d2 + eps) / (mean_g2 + eps))
        _average(mean_d2, d * d, rho)
        p -= lr * d


class RMSprop(_Rule):
    """s = alpha·s + (1 - alpha)·g², then p -= lr·g / (√s + eps). `centered` uses the variance.

    With momentum, v = momentum·v + g / (√s + eps), and p -= lr·v.
    """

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

    def buffers(self, group: Group) -> dict[str, float | None]:
        mean, velocity = 0 if group["centered"] else None, 0 if group["momentum"] else None
        return {"square_avg": 0, "grad_avg": mean, "momentum_buffer": velocity}

    def update(
        self, group: Group, xp: XP, g: Array, p: Array, s: Array, mean: Array, v: Array, lr: float
    ) -> None:
        g = _gradient(group, g, p)
        _average(s, g * g, group["alpha"])
        if group["centered"]:
            _average(mean, g, group["alpha"])
            s = s - mean * mean
        change = g / (xp.sqrt(s) + group["eps"])
        if group["momentum"]:
            v *= group["momentum"]
            v += change
            change = v
        p -= lr * change


class Adam(_Rule):
    """p -= lr·m̂ / (√v̂ + eps), for running means m of g and v of g².

    Both start at 0, which m̂ = m / (1 - β₁ᵗ) and v̂ = v / (1 - β₂ᵗ) correct for.
    """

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

    def buffers(self, group: Group) -> dict[str, float | None]:
        return {"exp_avg": 0, "exp_avg_sq": 0, "max_exp_avg_sq": 0 if group["amsgrad"] else None}

    def numbers(self, group: Group, step: int) -> tuple[float, ...]:
        """As in section 2 of the paper, the corrections are folded into the step size and eps."""
        lr, (beta1, beta2) = float(group["lr"]), map(float, group["betas"])
        root = math.sqrt(1 - beta2**step)
        return lr * root / (1 - beta1**step), group["eps"] * root, 1 - lr * group["weight_decay"]

    def update(
        self, group: Group, xp: XP, g: Array, p: Array, m: Array, v: Array, v_max: Array,
        step_size: float, eps: float, decay: float,
    ) -> None:  # fmt: skip
        if group["decoupled_weight_decay"] and group["weight_decay"]:
            p *= decay
            g = -g if group["maximize"] else g
        else:
            g = _gradient(group, g, p)
        beta1, beta2 = group["betas"]
        _average(m, g, beta1)
        _average(v, g * g, beta2)
        if group["amsgrad"]:
            v = v_max[...] = xp.maximum(v_max, v)
        p -= m / (xp.sqrt(v) + eps) * step_size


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
