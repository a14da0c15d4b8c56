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
from ..engine.mode import enable_grad
from ..nn.module import Module
from ..optim import Optimizer
from ..optim.lr_scheduler import LRScheduler, ReduceLROnPlateau
from . import steps
from .arguments import check_schedule, make_goal, refuse, score_names
from .checkpoint import Run
from .history import History
from .scores import Means, Score, batches, evaluate, suited
from .stopping import Fallback, noting_ctrl_c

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
    refuse(isinstance(loss, type), "loss is a class; make one, as in nn.CrossEntropyLoss()")
    refuse(not isinstance(metrics, Mapping | None), "give metrics as a dict, {name: function}")
    metrics = suited(metrics or {}, loss)
    shards = train if isinstance(train, ShardedLoader) else None
    parameters, parallel = optimizer._parameters(), shards is not None
    names = score_names(metrics, validation is not None)
    goal = make_goal(names, monitor, mode, patience, min_delta)
    check_schedule(scheduler, schedule_every, optimizer, goal)
    refuse(epochs < 0, f"epochs must not be negative, got {epochs}")
    refuse(set(parameters).isdisjoint(model.parameters()), "the optimizer has another model")
    refuse(resume and checkpoint is None, "resume needs a checkpoint path")
    refuse(compile and parallel, "a data-parallel step cannot be compiled; leave out compile")

    step = steps.make_step(model, loss, optimizer, list(metrics.values()), max_grad_norm, shards)
    length = _length(train)
    may_choose = compile is None and not parallel
    unasked = may_choose and steps.compiling_pays(epochs * length, parameters)
    if compile or unasked:
        step = steps.compiled(step, asked=not unasked)

    history = History({name: [] for name in (*names, "lr")})
    settings = {"scores": names, "monitor": goal[:2], "patience": patience is not None}
    run = Run(model, loss, optimizer, scheduler, (train, validation), history, settings)
    if checkpoint is not None:
        run.open(Path(checkpoint), resume)
    if parallel:
        distributed.broadcast_weights(model)
        distributed.broadcast_weights(run.others)
    if not model.training:  # Otherwise, a part that is in eval mode is meant to stay so.
        model.train()

    done, fallback = len(history["loss"]), Fallback(run)
    hidden = not progress or run.rank > 0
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
            lr = float(optimizer.param_groups[0]["lr"])
            means = Means(train, [loss, *metrics.values()])
            fallback.begin_epoch()
            for count, (examples, batch) in enumerate(batches(model, train), 1):
                means.add(examples, batch[-1], step(*batch))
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
                distributed.broadcast_weights(run.others)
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
                if patience is not None:
                    run.keep_as_best()
            if isinstance(scheduler, ReduceLROnPlateau):
                scheduler.step(found[goal.monitor])
            elif scheduler and schedule_every == "epoch":
                scheduler.step()
            if checkpoint is not None:
                run.save(Path(checkpoint))
    if run.best:
        run.restore(run.best)
    model.eval()
    return history


def _length(data: Any) -> int:
    try:
        return len(data)
    except TypeError:  # A stream, or a loader over one.
        return 0
