"""One update of the weights, compiled where that pays."""

from __future__ import annotations

from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

from .. import distributed
from ..distributed import ShardedLoader
from ..engine.mode import no_grad
from ..nn.module import Module
from ..nn.utils import clip_grad_norm_
from ..optim import Optimizer
from ..tensors.tensor import Tensor
from .scores import Score, divisor

StepFunction = Callable[..., list[Any]]  # (*inputs, target) -> each score.
COMPILE_ABOVE = 7.5e7  # See `compiling_pays`.
REPEATS = 3  # How often in a row a batch's shapes must recur before they are compiled for.


def make_step(
    model: Module,
    loss: Score,
    optimizer: Optimizer,
    metrics: list[Score],
    max_grad_norm: float | None,
    shards: ShardedLoader | None,
) -> StepFunction:
    parameters = optimizer._parameters()

    def step(*batch: Any) -> list[Any]:
        optimizer.zero_grad()
        output = model(*batch[:-1])
        value = loss(output, batch[-1])
        value.backward()
        scores = [value.detach()]
        if metrics:
            with no_grad():
                scores += [metric(output, batch[-1]) for metric in metrics]
        if shards is not None:
            share = float(divisor(loss, batch[-1], shards.examples))
            distributed.average_gradients(parameters, share)
        if max_grad_norm is not None:
            clip_grad_norm_(parameters, max_grad_norm)
        optimizer.step()
        return scores

    step.__qualname__ = "the step of fit"  # A CompileWarning shows this name.
    return step


def compiling_pays(steps: int, parameters: list[Tensor]) -> bool:
    """Whether compiling should repay its cost. Fusing saves some time a step, and some a weight."""
    work = steps * (50_000 + sum(p._array.size for p in parameters))  # A lazy layer has no numel.
    return work > COMPILE_ABOVE and find_spec("llvmlite") is not None


def compiled(step: StepFunction, asked: bool) -> StepFunction:
    """Unless it was asked for, compile only for the first shapes that recur."""
    from ..compiler import compile

    fast: StepFunction = compile(step)
    if asked:
        return fast
    usual, streak = None, 0

    def choose(*batch: Any) -> list[Any]:
        nonlocal usual, streak
        shapes = [x.shape if isinstance(x, Tensor) else None for x in batch]
        if streak < REPEATS:
            streak = streak + 1 if shapes == usual else 0
            usual = shapes
        settled = streak == REPEATS and shapes == usual and None not in shapes
        return fast(*batch) if settled else step(*batch)

    return choose
