"""The state of a run, in memory and in a file."""

from __future__ import annotations

import copy
from pathlib import Path
from typing import Any

from .. import distributed
from .._tensor import Tensor
from ..backend.random import Generator, default_generator
from ..distributed import ShardedLoader
from ..nn.module import Module
from ..optim import Optimizer
from ..optim.lr_scheduler import LRScheduler
from ..serialization import load, save
from .history import History


class Run:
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
        if scheduler:
            self.parts["scheduler"] = scheduler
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
        self.restore(saved)
        for generator, stream in zip(self.generators, saved["random"][self.rank]):
            generator.set_state(stream)
        self.history.update(saved["history"])
        self.history.best_epoch, self.best = saved["best_epoch"], saved["best"]


def snapshot(state: Any) -> Any:
    """A copy of a state_dict. One is made in every epoch, and deepcopy is slow on tensors."""
    if isinstance(state, dict):
        return {key: snapshot(value) for key, value in state.items()}
    return state.clone() if isinstance(state, Tensor) else copy.deepcopy(state)
