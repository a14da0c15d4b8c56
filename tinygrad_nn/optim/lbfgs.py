"""L-BFGS: Newton's method, with the curvature estimated from the last few steps."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable
from typing import Any

from ..arrays.namespace import XP, Array
from ..engine.mode import enable_grad, mode, no_grad
from ..engine.state import wrap
from ..errors import ShapeError
from ..ops.precision import widened
from ..ops.shape import cat
from ..tensors.tensor import Tensor
from .line_search import Trial, strong_wolfe
from .optimizer import Group, Optimizer


def _direction(
    xp: XP, g: Array, steps: list[Array], changes: list[Array], rhos: list[float], scale: float
) -> Array:
    """-H·g by the two-loop recursion, Algorithm 7.4 of Nocedal and Wright's book.

    H starts as scale·I, and is corrected to map each change y in the gradient to its step s.
    """
    q, alphas, history = -g, [], list(zip(steps, changes, rhos))
    for s, y, rho in reversed(history):
        alphas.append(rho * (s @ q))
        q -= alphas[-1] * y
    q *= scale
    for (s, y, rho), alpha in zip(history, reversed(alphas)):
        q += (alpha - rho * (y @ q)) * s
    return q


def _dot(a: Tensor, b: Tensor) -> float:
    return float(a.dot(b))


def _largest(x: Tensor) -> float:
    return float(x.abs().max())


class LBFGS(Optimizer):
    """p -= t·H·g, where H estimates the inverse Hessian from the last `history_size` steps.

    One `step(closure)` makes up to `max_iter` such moves. t is lr or, with
    `line_search_fn="strong_wolfe"`, is searched for from there. All parameters form one vector, so
    there is one group, and the closure should compute the same loss each time.
    """

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
    ) -> None:
        defaults = {
            "lr": lr,
            "max_iter": max_iter,
            "max_eval": max_iter * 5 // 4 if max_eval is None else max_eval,
            "tolerance_grad": tolerance_grad,
            "tolerance_change": tolerance_change,
            "history_size": history_size,
            "line_search_fn": line_search_fn,
        }
        super().__init__(params, defaults)

    def add_param_group(self, param_group: Group) -> None:
        if self.param_groups:
            raise ValueError("LBFGS treats all parameters as one vector, so it takes one group")
        super().add_param_group(param_group)

    def check(self, group: Group) -> None:
        if not group["lr"] >= 0:
            raise ValueError(f"LBFGS: lr must be at least 0, not {group['lr']}")
        if group["history_size"] < 1:
            raise ValueError(f"LBFGS: history_size must be at least 1, not {group['history_size']}")
        if (search := group["line_search_fn"]) not in (None, "strong_wolfe"):
            raise ValueError(
                f"LBFGS: line_search_fn must be 'strong_wolfe' or None, not {search!r}"
            )

    @no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """`closure` clears the gradients, computes the loss, calls `backward` and returns the loss.

        This returns the first loss that it gave.
        """
        if closure is None:
            raise TypeError("LBFGS.step needs a closure that computes the loss and its gradients")
        group, state = self.param_groups[0], self.state[self._parameters()[0]]
        first_loss, grad = self._evaluate(closure)
        loss, tolerance = float(first_loss), group["tolerance_change"]
        last_evaluation = state["func_evals"] - 1 + group["max_eval"]
        state.setdefault("n_iter", 0)

        for moves_left in reversed(range(group["max_iter"])):
            if _largest(grad) <= group["tolerance_grad"]:
                break
            d, t = self._propose(state, grad), float(group["lr"])
            if state["n_iter"] == 1:  # With no curvature to go by, keep the first move short.
                t /= max(1, float(grad.abs().sum()))
            state.update(d=d, t=t, prev_flat_grad=grad, prev_loss=loss)
            if (slope := _dot(grad, d)) > -tolerance:
                break

            origin, length = _flat(self._parameters()), _largest(d)
            if group["line_search_fn"]:
                attempt = functools.partial(self._attempt, closure, origin, d)
                retries, start = last_evaluation - state["func_evals"], Trial(0, loss, slope, grad)
                t, loss, _, grad = strong_wolfe(attempt, start, t, retries, 1e-9 / length)
                self._move_to(origin + d * t)
                state["t"] = t
            elif moves_left:
                _, loss, _, grad = self._attempt(closure, origin, d, t)
            else:  # The next call starts by evaluating here.
                self._move_to(origin + d * t)
            stalled = length * t <= tolerance or abs(loss - state["prev_loss"]) < tolerance
            if stalled or state["func_evals"] >= last_evaluation:
                break
        return first_loss

    def _evaluate(self, closure: Callable[[], Any]) -> tuple[Any, Tensor]:
        """The loss and the gradient where the parameters are now."""
        with enable_grad():
            loss = closure()
        if loss is None:
            raise TypeError("LBFGS.step: the closure must return the loss")
        params = self._parameters()
        state = self.state[params[0]]
        state["func_evals"] = state.get("func_evals", 0) + 1
        return loss, _flat([p.new_zeros(p.shape) if p.grad is None else p.grad for p in params])

    def _attempt(self, closure: Callable[[], Any], origin: Tensor, d: Tensor, t: float) -> Trial:
        self._move_to(origin + d * t)
        loss, grad = self._evaluate(closure)
        return Trial(t, float(loss), _dot(grad, d), grad)

    def _move_to(self, vector: Tensor) -> None:
        params = self._parameters()
        for p, part in zip(params, vector.split([p.numel() for p in params])):
            p.copy_(part.reshape(p.shape))

    def _propose(self, state: dict[str, Any], grad: Tensor) -> Tensor:
        """Learn from the last move, and give the direction of the next. The keys are PyTorch's."""
        state["n_iter"] += 1
        if state["n_iter"] == 1:
            state.update(old_stps=[], old_dirs=[], ro=[], H_diag=1.0)
            return -grad
        s, y = state["d"] * state["t"], grad - state["prev_flat_grad"]
        if (curvature := _dot(y, s)) > 1e-10:  # Any other pair would make H point uphill.
            for key, newest in (("old_stps", s), ("old_dirs", y), ("ro", 1 / curvature)):
                state[key] = [*state[key], newest][-self.param_groups[0]["history_size"] :]
            state["H_diag"] = curvature / (_dot(y, y) or math.inf)
        steps, changes = ([x._array for x in state[key]] for key in ("old_stps", "old_dirs"))
        history = steps, changes, state["ro"], state["H_diag"]
        return wrap(mode.run(_direction, grad._xp, grad._array, *history))

    def _read_state(self, group: Group, p: Tensor, state: Any) -> Any:
        if state.get("d") is None:
            return state
        if (size := len(state["d"])) != (needed := sum(x.numel() for x in self._parameters())):
            raise ShapeError(f"the saved state is for {size} values, but these have {needed}")
        state.pop("al", None)  # PyTorch's scratch space. It also keeps these numbers in tensors.
        numbers = {"t": float(state["t"]), "H_diag": float(state["H_diag"])}
        return state | numbers | {"ro": list(map(float, state["ro"]))}


def _flat(tensors: list[Tensor]) -> Tensor:
    return widened(cat([x.flatten() for x in tensors]))  # type: ignore[no-any-return]
