"""Leaving each module in the mode, training or eval, that it was found in."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from ..module import Module


@contextmanager
def restoring_modes(modules: Iterable[Module]) -> Iterator[None]:
    """`model.train()` afterwards would not do: a part may be meant to stay in eval mode."""
    before = [(module, module.training) for module in modules]
    try:
        yield
    finally:
        for module, training in before:
            module.training = training
