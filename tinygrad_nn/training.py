"""`fit`: the training loop, with the chores that go round it."""

from __future__ import annotations

import copy
import math
import os
import signal
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

import numpy as np
from tqdm import tqdm

from . import distributed, errors
from ._tensor import Tensor
from .backend.devices import CPU
from .backend.random import Generator, default_generator
from .distributed import ShardedLoader
from .mode import enable_grad, no_grad
from .nn.module import Module
from .nn.utils import clip_grad_norm_
from .optim import Optimizer
from .optim.lr_scheduler import LRScheduler, ReduceLROnPlateau
from .serialization import load, save
from .utils.data import Dataset, IterableDataset

Score = Callable[[Any, Any], Any]  # (output, target) -> a mean over the batch.
Step = Callable[..., list[Any]]  # (*inputs, target) -> each score.
READ_EVERY = 16  # Steps between two looks at the loss.
COMPILE_ABOVE = 7.5e7  # See `_gains`.


class History(dict[str, list[float]]):
    """A value for each whole epoch under "loss", each metric, their "val_" twins, and "lr"."""

    best_epoch = 0  # Counted from 1.
    stopped: Literal["finished", "early", "interrupted", "diverged"] = "finished"

    def plot(self, path: str | os.PathLike[str] | None = None) -> Any:
        """Draw a panel for each score. Returns the figure, after saving it if a path is given."""
        pyplot = errors.require("matplotlib.pyplot", "plot")
        names = [name for name in self if name != "lr" and not name.startswith("val_")]
        figure = pyplot.figure(figsize=(4.5 * len(names), 3.5), layout="constrained")
        for name, ax in zip(names, figure.subplots(1, len(names), squeeze=False)[0]):
            for key, label in ((name, "train"), (f"val_{name}", "validation")):
                if key in self:
                    ax.plot(range(1, len(self[key]) + 1), self[key], ".-", label=label)
            ax.set(xlabel="epoch", ylabel=name)
            ax.locator_params("x", integer=True)
            ax.legend()
        if path is not None:
            figure.savefig(path)
        return figure


class Diverged(FloatingPointError):
    """`fit` met an infinity or a NaN. `history` holds the epochs before it."""

    def __init__(self, message: str, history: History | None = None) -> None:
        super().__init__(message)
        self.history = history


def accuracy(scores: Tensor, labels: Tensor) -> Tensor:
    """The share of right answers, from a score for each class on axis 1 or one logit for each."""
    if scores.shape == labels.shape and (scores.ndim == 1 or scores.size(1) == 1):
        return ((scores > 0) == (labels > 0)).float().mean()
    if scores.shape[:1] + scores.shape[2:] != labels.shape or scores.size(1) < 2:
        raise errors.ShapeError(
            f"accuracy: scores {tuple(scores.shape)} do not fit labels {tuple(labels.shape)}; give "
            "(n, classes) and (n,), or one logit for each label, in the same shape"
        )
    return (scores.argmax(1) == labels).float().mean()


def evaluate(
    model: Module, loss: Score, data: Iterable[Any], metrics: Mapping[str, Score] | None = None
) -> dict[str, float]:
    """The means of "loss" and of each metric over all examples, with dropout and the like off."""
    scores = {"loss": loss, **(metrics or {})}
    modes, means = [(module, module.training) for module in model.modules()], _Means(data)
    try:
        model.eval()
        with no_grad():
            for examples, (*inputs, target) in _batches(model, data):
                output = model(*inputs)
                means.add(examples, [score(output, target) for score in scores.values()])
    finally:
        for module, training in modes:
            module.training = training
    return dict(zip(scores, means.read()))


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
    metrics, parallel = dict(metrics or {}), isinstance(train, ShardedLoader)
    names = ["loss", *metrics]
    names += [f"val_{name}" for name in names if validation is not None]
    monitor = monitor or ("loss" if validation is None else "val_loss")
    mode = mode or ("min" if monitor in ("loss", "val_loss") else None)
    plateau, each_step = isinstance(scheduler, ReduceLROnPlateau), schedule_every == "step"
    parameters = optimizer._parameters()
    for wrong, message in (
        (epochs < 0, f"epochs must not be negative, got {epochs}"),
        (patience is not None and patience < 1, f"patience must be at least 1, not {patience}"),
        (
            any(name in ("loss", "lr") or name.startswith("val_") for name in metrics),
            f"a metric cannot be named 'loss', 'lr' or 'val_...', as in {list(metrics)}",
        ),
        (monitor not in names, f"monitor must be one of {names}, not {monitor!r}"),
        (mode not in ("min", "max"), f"say which {monitor} is best, with mode='min' or 'max'"),
        (
            schedule_every not in (("epoch",) if plateau else ("epoch", "step")),
            f"schedule_every={schedule_every!r}; use 'epoch' or, except on a plateau, 'step'",
        ),
        (plateau and getattr(scheduler, "mode", 0) != mode, f"the scheduler needs mode={mode!r}"),
        (scheduler and scheduler.optimizer is not optimizer, "the scheduler has another optimizer"),
        (set(parameters).isdisjoint(model.parameters()), "the optimizer has another model"),
        (resume and checkpoint is None, "resume needs a checkpoint path"),
        (compile and parallel, "a data-parallel step cannot be compiled; leave out compile"),
    ):
        if wrong:
            raise ValueError(f"fit: {message}")

    shards = train if isinstance(train, ShardedLoader) else None
    step = _step(model, loss, optimizer, list(metrics.values()), max_grad_norm, shards)
    steps = _length(train)
    unasked = compile is None and not parallel and _gains(epochs * steps, parameters)
    if compile or unasked:
        step = _compiled(step, asked=not unasked)
    history = History({name: [] for name in (*names, "lr")})
    settings = {"scores": names, "monitor": (monitor, mode), "patience": patience is not None}
    run = _Run(model, optimizer, scheduler, (train, validation), history, settings)
    if checkpoint is not None:
        run.open(Path(checkpoint), resume)
    if parallel:
        distributed.broadcast_weights(model)
    if not model.training:  # Otherwise, a part that is in eval mode is meant to stay so.
        model.train()

    def train_epoch() -> dict[str, float]:
        means = _Means(train)
        for count, (examples, batch) in enumerate(_batches(model, train), 1):
            means.add(examples, step(*batch))
            if scheduler and each_step:
                scheduler.step()
            bar.update()
            if count % READ_EVERY == 0:
                bar.set_postfix(shown | dict(zip(names, latest := means.read())), refresh=False)
                if not math.isfinite(latest[0]):
                    break
            if pressed:
                break
        return dict(zip(names, means.read()))

    def require_finite(what: str, finite: bool) -> None:
        if not finite:
            run.restore(safe)
            model.eval()
            history.stopped = "diverged"
            raise Diverged(
                f"fit: {what} became infinite or NaN in epoch {epoch}. The model and optimizer are "
                f"as they were before epoch {safe['epoch']}. Check the data for NaN, lower the "
                "learning rate or set max_grad_norm; autograd.detect_anomaly() finds the op.",
                history,
            )

    done, sign, lowest = len(history["loss"]), 1 if mode == "min" else -1, math.inf
    hidden, shown = not progress or (parallel and distributed.get_rank() > 0), dict[str, float]()
    bar = tqdm(total=epochs * steps or None, initial=done * steps, unit="step", disable=hidden)
    with bar, enable_grad(), _noting_ctrl_c(not parallel) as pressed, warnings.catch_warnings():
        if unasked:
            warnings.simplefilter("ignore", errors.CompileWarning)
        for epoch in range(done + 1, epochs + 1):
            if patience is not None and epoch - history.best_epoch > patience:
                history.stopped = "early"
                break
            bar.set_description(f"epoch {epoch}/{epochs}", refresh=False)
            start, lr = _snapshot(run.state()), float(optimizer.param_groups[0]["lr"])
            found = train_epoch()
            # Weights are known to be sound only once a good epoch has begun from them.
            if found["loss"] <= lowest or epoch == done + 1:
                safe, lowest = start, found["loss"]
            require_finite("the loss", math.isfinite(found["loss"]))
            require_finite("a weight", all(p.detach().isfinite().all() for p in parameters))
            if pressed:
                history.stopped = "interrupted"
                warnings.warn(f"fit: stopped by Ctrl-C in epoch {epoch}", stacklevel=2)
                break
            if parallel:  # Each rank has kept running statistics of its own.
                distributed.broadcast_weights(model)
            if validation is not None:
                for name, value in evaluate(model, loss, validation, metrics).items():
                    found[f"val_{name}"] = value
                require_finite("the validation loss", math.isfinite(found["val_loss"]))
            bar.set_postfix(shown := found, refresh=False)
            for name, value in (found | {"lr": lr}).items():
                history[name].append(value)

            best = (
                sign * history[monitor][history.best_epoch - 1] if history.best_epoch else math.inf
            )
            if sign * found[monitor] < best - min_delta:
                history.best_epoch = epoch
                run.best = None if patience is None else _snapshot(model.state_dict())
            if isinstance(scheduler, ReduceLROnPlateau):
                scheduler.step(found[monitor])
            elif scheduler and not each_step:
                scheduler.step()
            if checkpoint is not None:
                run.save(Path(checkpoint))
    if run.best is not None:
        model.load_state_dict(run.best)
    model.eval()
    return history


def _step(
    model: Module,
    loss: Score,
    optimizer: Optimizer,
    metrics: list[Score],
    max_grad_norm: float | None,
    shards: ShardedLoader | None,
) -> Step:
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
            distributed.average_gradients(parameters, shards.examples)
        if max_grad_norm is not None:
            clip_grad_norm_(parameters, max_grad_norm)
        optimizer.step()
        return scores

    return step


def _gains(steps: int, parameters: list[Tensor]) -> bool:
    """Whether compiling should repay its cost. Fusing saves some time a step, and some a weight."""
    work = steps * (50_000 + sum(p.numel() for p in parameters))
    return work > COMPILE_ABOVE and find_spec("numba") is not None


def _compiled(step: Step, asked: bool) -> Step:
    """Unless it was asked for, compile only for the first shapes that recur."""
    from .compiler import compile

    fast: Step = compile(step)
    usual, streak = None, 0

    def choose(*batch: Any) -> list[Any]:
        nonlocal usual, streak
        shapes = [x.shape if isinstance(x, Tensor) else None for x in batch]
        if streak < 3:
            usual, streak = shapes, streak + 1 if shapes == usual else 0
        return (fast if streak == 3 and shapes == usual and None not in shapes else step)(*batch)

    return fast if asked else choose


def _snapshot(state: Any) -> Any:
    """A copy of a state_dict. One is made in every epoch, and deepcopy is slow on tensors."""
    if isinstance(state, dict):
        return {key: _snapshot(value) for key, value in state.items()}
    return state.clone() if isinstance(state, Tensor) else copy.deepcopy(state)


def _length(data: Any) -> int:
    try:
        return len(data)
    except TypeError:  # A stream, or a loader over one.
        return 0


def _batches(model: Module, data: Iterable[Any]) -> Iterator[tuple[int, list[Any]]]:
    """Each batch on the model's device, after the number of examples that it stands for."""
    if isinstance(data, Dataset) and not isinstance(data, IterableDataset):
        raise TypeError(f"expected batches, got a {type(data).__name__}; wrap it in a DataLoader")
    xp = next((p._xp for p in model.parameters()), CPU)
    for batch in data:
        if not isinstance(batch, list | tuple) or len(batch) < 2:
            raise TypeError(
                f"a batch must be (*inputs, target), not {batch!r:.40}; use a DataLoader, or "
                "[(x, y)] for one batch of everything"
            )
        examples = data.examples if isinstance(data, ShardedLoader) else len(batch[-1])
        moved = [x.to(xp.device) if isinstance(x, Tensor) and x._xp is not xp else x for x in batch]
        yield examples, moved


class _Means:
    """Running means over examples. Values wait until `read`, since reading one stalls a GPU."""

    def __init__(self, data: Iterable[Any]) -> None:
        self.parallel = isinstance(data, ShardedLoader)
        self.waiting: list[tuple[int, list[Any]]] = []
        self.totals: Any = 0.0  # The number of examples, and then the sum of each score.

    def add(self, examples: int, scores: list[Any]) -> None:
        if examples:
            self.waiting.append((examples, scores))

    def read(self) -> list[float]:
        rows, self.waiting = [[n, *(n * float(x) for x in xs)] for n, xs in self.waiting], []
        if self.parallel:
            rows = [row for part in distributed.gather(rows) for row in part]
        with np.errstate(all="ignore"):
            self.totals += np.sum(rows, 0)
        if not np.ndim(self.totals):
            raise ValueError("the data gave no examples; unlike a DataLoader, an iterator runs out")
        return (self.totals[1:] / self.totals[0]).tolist()  # type: ignore[no-any-return]


class _Run:
    """Everything that decides how training goes on, and its checkpoint."""

    def __init__(
        self,
        model: Module,
        optimizer: Optimizer,
        scheduler: LRScheduler | None,
        loaders: tuple[Any, Any],
        history: History,
        settings: dict[str, Any],
    ) -> None:
        self.parts: dict[str, Any] = {"model": model, "optimizer": optimizer}
        self.parts |= {"scheduler": scheduler} if scheduler else {}
        owners = [*loaders, *(getattr(loader, "sampler", None) for loader in loaders)]
        generators = [default_generator, *(getattr(x, "generator", None) for x in owners)]
        self.generators = [x for x in generators if isinstance(x, Generator)]
        self.history, self.parallel = history, isinstance(loaders[0], ShardedLoader)
        self.rank = distributed.get_rank() if self.parallel else 0
        self.settings = settings | {
            "classes": [type(part).__name__ for part in self.parts.values()],
            "generators": len(self.generators),
            "ranks": distributed.get_world_size() if self.parallel else 1,
        }
        self.best: dict[str, Tensor] | None = None

    def state(self) -> dict[str, Any]:
        state = {name: part.state_dict() for name, part in self.parts.items()}
        return state | {"epoch": len(self.history["loss"]) + 1}

    def restore(self, state: dict[str, Any]) -> None:
        for name, part in self.parts.items():
            part.load_state_dict(state[name])

    def save(self, path: Path) -> None:
        streams = [generator.get_state() for generator in self.generators]
        rest = {
            "random": distributed.gather(streams) if self.parallel else [streams],
            "history": self.history,
            "best_epoch": self.history.best_epoch,
            "best": self.best,
            "settings": self.settings,
        }
        if self.rank == 0:
            save(self.state() | rest, path)

    def open(self, path: Path, resume: bool) -> None:
        """Carry on from the file if there is one. Only rank 0 needs to see it."""
        state = None
        if self.rank == 0:
            if not path.parent.is_dir():
                raise FileNotFoundError(f"fit: there is no directory {path.parent}; create it")
            if path.exists() and not resume:
                raise FileExistsError(f"fit: {path} exists; pass resume=True, or delete it")
            state = {"file": load(path)} if path.exists() else None
        state = distributed.broadcast(state) if self.parallel else state
        if state is None:
            return
        saved = state["file"]
        if not isinstance(saved, dict) or "settings" not in saved:
            raise ValueError(f"fit: {path} is not a checkpoint that fit wrote")
        for name, value in self.settings.items():
            if (old := saved["settings"].get(name)) != value:
                raise ValueError(f"fit: {path} is from a run with {name} {old}, not {value}")
        self.restore(saved)
        for generator, stream in zip(self.generators, saved["random"][self.rank]):
            generator.set_state(stream)
        self.history.update(saved["history"])
        self.history.best_epoch, self.best = saved["best_epoch"], saved["best"]


@contextmanager
def _noting_ctrl_c(wanted: bool) -> Iterator[list[int]]:
    """Note the first Ctrl-C in a list, so that no update is left half done. A second one raises."""
    pressed: list[int] = []
    usual = signal.default_int_handler

    def note(number: int, frame: Any) -> None:
        pressed.append(number)
        signal.signal(signal.SIGINT, usual)

    wanted &= threading.current_thread() is threading.main_thread()
    if wanted := wanted and signal.getsignal(signal.SIGINT) is usual:
        signal.signal(signal.SIGINT, note)
    try:
        yield pressed
    finally:
        if wanted:
            signal.signal(signal.SIGINT, usual)
