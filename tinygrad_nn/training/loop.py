"""The loop over epochs and batches."""

from __future__ import annotations

import math
import os
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal

from tqdm import tqdm

from .. import distributed, errors
from ..distributed import ShardedLoader
from ..mode import enable_grad
from ..nn.module import Module
from ..optim import Optimizer
from ..optim.lr_scheduler import LRScheduler, ReduceLROnPlateau
from . import steps
from .checkpoint import Run, snapshot
from .history import History
from .scores import Means, Score, batches, evaluate
from .stopping import Fallback, Goal, noting_ctrl_c

READ_EVERY = 16  # Steps between two looks at the loss.


def fit(
    model: Module,
    loss: Score,
    optimizer: Optimizer,
    train: Iterable[Any],
    validation: Iterable[Any] | None = None,
    *,
    epochs: int,
    metrics: Mapping[str, Score] | None = None,
    scheduler: LRScheduler | None = None,
    schedule_every: Literal["epoch", "step"] = "epoch",
    max_grad_norm: float | None = None,
    patience: int | None = None,
    min_delta: float = 0.0,
    monitor: str | None = None,
    mode: Literal["min", "max"] | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    resume: bool = False,
    compile: bool | None = None,
    progress: bool = True,
) -> History:
    """Minimise `loss(model(*inputs), target)` over the batches `(*inputs, target)` of `train`.

    The loss and each metric give a mean over the batch. The model is left in eval mode.

    After `patience` epochs in which `monitor` has not improved by over `min_delta`, training stops;
    with `patience`, the model ends with its best weights. `checkpoint` is written after each epoch,
    and `resume` carries on from it if it exists. Ctrl-C finishes the step and returns. A loss that
    is not finite raises `Diverged`. `compile=None` compiles runs that are long enough to gain.
    """
    _refuse(isinstance(loss, type), "loss is a class; make one, as in nn.CrossEntropyLoss()")
    _refuse(not isinstance(metrics, Mapping | None), "give metrics as a dict, {name: function}")
    metrics, shards = dict(metrics or {}), train if isinstance(train, ShardedLoader) else None
    parameters, parallel = optimizer._parameters(), shards is not None
    names = _score_names(metrics, validation is not None)
    goal = _goal(names, monitor, mode, patience, min_delta)
    _check_schedule(scheduler, schedule_every, optimizer, goal)
    _refuse(epochs < 0, f"epochs must not be negative, got {epochs}")
    _refuse(set(parameters).isdisjoint(model.parameters()), "the optimizer has another model")
    _refuse(resume and checkpoint is None, "resume needs a checkpoint path")
    _refuse(compile and parallel, "a data-parallel step cannot be compiled; leave out compile")

    step = steps.make_step(model, loss, optimizer, list(metrics.values()), max_grad_norm, shards)
    length = _length(train)
    unasked = compile is None and not parallel and steps.compiling_pays(epochs * length, parameters)
    if compile or unasked:
        step = steps.compiled(step, asked=not unasked)

    history = History({name: [] for name in (*names, "lr")})
    settings = {"scores": names, "monitor": goal[:2], "patience": patience is not None}
    run = Run(model, optimizer, scheduler, (train, validation), history, settings)
    if checkpoint is not None:
        run.open(Path(checkpoint), resume)
    if parallel:
        distributed.broadcast_weights(model)
    if not model.training:  # Otherwise, a part that is in eval mode is meant to stay so.
        model.train()

    done, fallback, hidden = len(history["loss"]), Fallback(run), not progress or run.rank > 0
    bar = tqdm(total=epochs * length or None, initial=done * length, unit="step", disable=hidden)
    found: dict[str, float] = {}
    with bar, enable_grad(), noting_ctrl_c(not parallel) as pressed, warnings.catch_warnings():
        if unasked:
            warnings.simplefilter("ignore", errors.CompileWarning)
        for epoch in range(done + 1, epochs + 1):
            if goal.given_up(history):
                history.stopped = "early"
                break

            # Train.
            bar.set_description(f"epoch {epoch}/{epochs}", refresh=False)
            lr, means = float(optimizer.param_groups[0]["lr"]), Means(train)
            fallback.begin_epoch()
            for count, (examples, batch) in enumerate(batches(model, train), 1):
                means.add(examples, step(*batch))
                if scheduler and schedule_every == "step":
                    scheduler.step()
                bar.update()
                if count % READ_EVERY == 0:
                    found.update(zip(names, means.read()))
                    bar.set_postfix(found, refresh=False)
                    if not math.isfinite(found["loss"]):
                        break
                if pressed:
                    break
            found.update(zip(names, means.read()))
            fallback.end_epoch(found["loss"])
            fallback.require_finite("the loss", math.isfinite(found["loss"]))
            finite = all(p.detach().isfinite().all() for p in parameters)
            fallback.require_finite("a weight", finite)
            if pressed:
                history.stopped = "interrupted"
                warnings.warn(f"fit: stopped by Ctrl-C in epoch {epoch}", stacklevel=2)
                break

            # Validate.
            if parallel:  # Each rank has kept running statistics of its own.
                distributed.broadcast_weights(model)
            if validation is not None:
                for name, value in evaluate(model, loss, validation, metrics).items():
                    found[f"val_{name}"] = value
                fallback.require_finite("the validation loss", math.isfinite(found["val_loss"]))

            # Record.
            bar.set_postfix(found, refresh=False)
            for name, value in (found | {"lr": lr}).items():
                history[name].append(value)
            if goal.improved(history):
                history.best_epoch = epoch
                run.best = None if patience is None else snapshot(model.state_dict())
            if isinstance(scheduler, ReduceLROnPlateau):
                scheduler.step(found[goal.monitor])
            elif scheduler and schedule_every == "epoch":
                scheduler.step()
            if checkpoint is not None:
                run.save(Path(checkpoint))
    if run.best is not None:
        model.load_state_dict(run.best)
    model.eval()
    return history


def _refuse(wrong: object, message: str) -> None:
    if wrong:
        raise ValueError(f"fit: {message}")


def _score_names(metrics: Mapping[str, Score], validated: bool) -> list[str]:
    taken = any(name in ("loss", "lr") or name.startswith("val_") for name in metrics)
    _refuse(taken, f"a metric cannot be named 'loss', 'lr' or 'val_...', as in {list(metrics)}")
    names = ["loss", *metrics]
    return names + [f"val_{name}" for name in names if validated]


def _goal(
    names: list[str], monitor: str | None, mode: str | None, patience: int | None, min_delta: float
) -> Goal:
    monitor = monitor or ("val_loss" if "val_loss" in names else "loss")
    mode = mode or ("min" if monitor in ("loss", "val_loss") else None)
    _refuse(patience is not None and patience < 1, f"patience must be at least 1, not {patience}")
    _refuse(min_delta < 0, f"min_delta must not be negative, got {min_delta}")
    _refuse(monitor not in names, f"monitor must be one of {names}, not {monitor!r}")
    _refuse(mode not in ("min", "max"), f"say which {monitor} is best, with mode='min' or 'max'")
    return Goal(monitor, mode, patience, min_delta)


def _check_schedule(
    scheduler: LRScheduler | None, every: str, optimizer: Optimizer, goal: Goal
) -> None:
    allowed = ("epoch",) if isinstance(scheduler, ReduceLROnPlateau) else ("epoch", "step")
    advice = "use 'epoch' or, except on a plateau, 'step'"
    _refuse(every not in allowed, f"schedule_every={every!r}; {advice}")
    if isinstance(scheduler, ReduceLROnPlateau):
        _refuse(scheduler.mode != goal.mode, f"the scheduler needs mode={goal.mode!r}")
    if scheduler:
        _refuse(scheduler.optimizer is not optimizer, "the scheduler has another optimizer")


def _length(data: Any) -> int:
    try:
        return len(data)
    except TypeError:  # A stream, or a loader over one.
        return 0
