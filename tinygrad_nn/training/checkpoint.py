"""The state of a run, in memory and in a file."""

from __future__ import annotations

import json
import random
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from .. import distributed
from ..arrays.random import Generator, default_generator
from ..distributed import ShardedLoader
from ..nn.loading import EXTRA_STATE
from ..nn.module import Module
from ..optim import Optimizer
from ..optim.lr_scheduler import LRScheduler
from ..serialization import load, save
from ..tensors.copying import copy_state
from ..tensors.tensor import Tensor
from .history import History


class Run:
    """Everything that decides how training goes on, and its checkpoint."""

    def __init__(
        self,
        model: Module,
        loss: Any,
        optimizer: Optimizer,
        scheduler: LRScheduler | None,
        loaders: tuple[Any, Any],
        history: History,
        settings: dict[str, Any],
    ) -> None:
        self.parts: dict[str, Any] = {"model": model, "optimizer": optimizer}
        self.others = _Others(model, loss, optimizer)
        if scheduler:
            self.parts["scheduler"] = scheduler
        owners = [*loaders, *(getattr(loader, "sampler", None) for loader in loaders)]
        generators = [default_generator, *(getattr(x, "generator", None) for x in owners)]
        self.generators = [x for x in generators if isinstance(x, Generator)]
        self.holders = [*model.modules(), *self.others.modules(), *_parts_of(loaders)]
        self.history, self.parallel = history, isinstance(loaders[0], ShardedLoader)
        self.rank = distributed.get_rank() if self.parallel else 0
        self.settings = settings | {
            "classes": [type(part).__name__ for part in self.parts.values()],
            "generators": len(self.generators),
            "ranks": distributed.get_world_size() if self.parallel else 1,
        }
        self.best: dict[str, Any] = {}  # The "model" and the "others" of the best epoch.

    def state(self) -> dict[str, Any]:
        state = {name: part.state_dict() for name, part in self.parts.items()}
        return state | {"others": self.others.state_dict(), "epoch": len(self.history["loss"]) + 1}

    def keep_as_best(self) -> None:
        weights = {"model": self.parts["model"].state_dict(), "others": self.others.state_dict()}
        self.best = copy_state(weights)

    def restore(self, state: dict[str, Any]) -> None:
        """Load each part that the state has. If one does not fit, none is changed."""
        model, *rest = self.parts.items()
        parts = {name: x for name, x in (*rest, ("others", self.others)) if name in state}
        before = copy_state({name: part.state_dict() for name, part in parts.items()})
        try:
            for name, part in (*parts.items(), model):  # The model undoes its own failure.
                part.load_state_dict(state[name])
        except BaseException:
            for name, part in parts.items():
                part.load_state_dict(before[name])
            raise

    def _held_generators(self) -> list[Generator]:
        values = (x for holder in self.holders for x in getattr(holder, "__dict__", {}).values())
        return [x for x in values if isinstance(x, Generator)]

    def _other_random(self) -> dict[str, Any]:
        """The streams that a data set or a layer may draw from, apart from `generators`."""
        return {
            "python": random.getstate(),
            "numpy": json.dumps(np.random.get_state(legacy=False), default=np.ndarray.tolist),
            "held": [generator.get_state() for generator in self._held_generators()],
        }

    def _set_other_random(self, state: dict[str, Any]) -> None:
        random.setstate(state["python"])
        np.random.set_state(json.loads(state["numpy"]))
        for generator, stream in zip(self._held_generators(), state["held"]):
            generator.set_state(stream)

    def save(self, path: Path) -> None:
        own = [generator.get_state() for generator in self.generators], self._other_random()
        streams, others = zip(*distributed.gather(own) if self.parallel else [own])
        rest = {
            "random": list(streams),
            "other_random": list(others),
            "history": self.history,
            "best_epoch": self.history.best_epoch,
            "best": self.best.get("model"),
            "best_others": self.best.get("others"),
            "settings": self.settings,
        }
        if self.rank == 0:
            save(self.state() | rest, path)

    def open(self, path: Path, resume: bool) -> None:
        """Carry on from the file if there is one. Only rank 0 needs to see it."""
        found = []  # A list, since the file itself may hold None.
        if self.rank == 0:
            if not path.parent.is_dir():
                raise FileNotFoundError(f"fit: there is no directory {path.parent}; create it")
            if path.exists() and not resume:
                raise FileExistsError(f"fit: {path} exists; pass resume=True, or delete it")
            found = [load(path)] if path.exists() else []
        if self.parallel:
            found = distributed.broadcast(found)
        if not found:
            return
        (saved,) = found
        if not isinstance(saved, dict) or "settings" not in saved:
            raise ValueError(f"fit: {path} is not a checkpoint that fit wrote")
        for name, value in self.settings.items():
            if (old := saved["settings"].get(name)) != value:
                raise ValueError(f"fit: {path} is from a run with {name} {old}, not {value}")
        current = self.state()
        if "others" not in saved:  # Files of the first release have only parameters and buffers.
            for key, x in current["model"].items():
                if key.endswith(EXTRA_STATE) or not isinstance(x, Tensor):
                    saved["model"].setdefault(key, copy_state(x))
                    (saved["best"] or {}).setdefault(key, copy_state(x))
        self.restore(_placed(saved, current))
        for generator, stream in zip(self.generators, saved["random"][self.rank]):
            generator.set_state(stream)
        if "other_random" in saved:  # Older files lack it.
            self._set_other_random(saved["other_random"][self.rank])
        self.history.update(saved["history"])
        self.history.best_epoch = saved["best_epoch"]
        best = {"model": saved["best"], "others": saved.get("best_others")}
        self.best = _placed({name: x for name, x in best.items() if x is not None}, current)


class _Others(Module):
    """What is trained outside the model: the loss, if it is a module, and any loose tensors."""

    def __init__(self, model: Module, loss: Any, optimizer: Optimizer) -> None:
        super().__init__()
        self.loss = loss if isinstance(loss, Module) else None
        known = {*model.parameters(), *self.parameters()}
        self.loose = [p for p in optimizer._parameters() if p not in known]

    def _own_state(self) -> list[tuple[str, Tensor]]:
        return [(f"loose_{i}", p) for i, p in enumerate(self.loose)]


def _parts_of(loaders: Iterable[Any]) -> list[Any]:
    """The loaders, their samplers and their data sets, however deeply those are wrapped."""
    found = [loader for loader in loaders if loader is not None]
    for x in found:
        inner = (getattr(x, name, None) for name in ("batch_sampler", "sampler", "dataset"))
        found += [y for y in inner if y is not None and all(y is not z for z in found)]
    return found


def _placed(saved: Any, current: Any) -> Any:
    """Saved state, with each tensor on the device of the one that it replaces."""
    if isinstance(saved, Tensor) and isinstance(current, Tensor):
        return saved.to(current.device)
    if isinstance(saved, dict) and isinstance(current, dict):
        for key in saved.keys() & current.keys():
            saved[key] = _placed(saved[key], current[key])
    elif type(saved) in (list, tuple) and type(current) is type(saved):
        return type(saved)([*map(_placed, saved, current), *saved[len(current) :]])
    return saved
