"""Two refinements of Adam. They keep its running means, m of g and v of g²."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

from ..arrays.dtypes import float32
from ..arrays.namespace import XP, Array
from ..tensors.creation import as_tensor, ones
from ..tensors.tensor import Tensor
from .optimizer import Group
from .rules import _average, _gradient, _Rule


class _LikeAdam(_Rule):
    def buffers(self, group: Group) -> dict[str, float | None]:
        return {"exp_avg": 0, "exp_avg_sq": 0}


def _decay_and_average(group: Group, g: Array, p: Array, m: Array, v: Array, decay: float) -> Array:
    """Apply weight decay, and move the means. Returns the gradient that they were given."""
    if group["decoupled_weight_decay"] and group["weight_decay"]:
        p *= decay
        g = -g if group["maximize"] else g
    else:
        g = _gradient(group, g, p)
    _average(m, g, group["betas"][0])
    _average(v, g * g, group["betas"][1])
    return g


class RAdam(_LikeAdam):
    """Adam with a warm-up of its own: p -= lr·r·m̂ / √v̂, where r rises to 1 as v̂ settles.

    v is in effect a mean of ρ terms. While ρ ≤ 5 it is not trusted at all, and p -= lr·m̂.
    """

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        decoupled_weight_decay: bool = False,
        *,
        maximize: bool = False,
        **hints: Any,
    ) -> None:
        super().__init__(locals())

    def numbers(self, group: Group, step: int) -> tuple[float, ...]:
        """The two cases differ only in these numbers, so one compiled step serves both."""
        lr, (beta1, beta2) = float(group["lr"]), map(float, group["betas"])
        step_size, decay = lr / (1 - beta1**step), 1 - lr * group["weight_decay"]
        limit = 2 / (1 - beta2) - 1
        rho = limit - 2 * step * beta2**step / (1 - beta2**step)
        if rho <= 5:
            return step_size, 0.0, 1.0, decay
        r = math.sqrt((rho - 4) * (rho - 2) * limit / ((limit - 4) * (limit - 2) * rho))
        return step_size * r * math.sqrt(1 - beta2**step), 1.0, float(group["eps"]), decay

    def update(
        self, group: Group, xp: XP, g: Array, p: Array, m: Array, v: Array,
        step_size: float, trust: float, eps: float, decay: float,
    ) -> None:  # fmt: skip
        _decay_and_average(group, g, p, m, v, decay)
        p -= m / (xp.sqrt(v) * trust + eps) * step_size


class NAdam(_LikeAdam):
    """Adam with Nesterov's look ahead: p -= lr·(μₜ₊₁·m̂ + (1 - μₜ)·ĝ) / (√v̂ + eps).

    The momentum μₜ rises from β₁ / 2 to β₁. The corrections are m̂ = m / (1 - μ₁…μₜ₊₁) and
    ĝ = g / (1 - μ₁…μₜ).
    """

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum_decay: float = 4e-3,
        decoupled_weight_decay: bool = False,
        *,
        maximize: bool = False,
        **hints: Any,
    ) -> None:
        super().__init__(locals())

    def _advance(self, group: Group, states: list[dict[str, Any]]) -> list[tuple[float, ...]]:
        """The numbers need each parameter's product of the μ so far, besides its count of steps."""
        beta1, beta2 = map(float, group["betas"])
        found: list[tuple[float, ...]] = []
        for state, (lr,) in zip(states, super()._advance(group, states)):
            step, root = state["step"], math.sqrt(1 - beta2 ** state["step"])
            mu, mu_next = (
                beta1 * (1 - 0.96 ** (t * group["momentum_decay"]) / 2) for t in (step, step + 1)
            )
            if "mu_product" not in state:
                state["mu_product"] = ones((), dtype=float32, device="cpu")
            state["mu_product"]._array *= mu  # In place: a compiled step guards what state holds.
            product = float(state["mu_product"]._array)
            of_m, of_g = mu_next / (1 - product * mu_next), (1 - mu) / (1 - product)
            decay = 1 - lr * group["weight_decay"]
            found.append((lr * root * of_m, lr * root * of_g, group["eps"] * root, decay))
        return found

    def update(
        self, group: Group, xp: XP, g: Array, p: Array, m: Array, v: Array,
        of_m: float, of_g: float, eps: float, decay: float,
    ) -> None:  # fmt: skip
        g = _decay_and_average(group, g, p, m, v, decay)
        p -= (m * of_m + g * of_g) / (xp.sqrt(v) + eps)

    def _read_state(self, group: Group, p: Tensor, state: Any) -> Any:
        state = super()._read_state(group, p, state)
        if state:
            if "mu_product" not in state:
                raise ValueError("this state is not NAdam's: it lacks ['mu_product']")
            state["mu_product"] = as_tensor(state["mu_product"], float32, "cpu")
        return state
