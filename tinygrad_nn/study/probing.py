"""Running a model to look at it, and leaving it as it was found."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from ..engine.mode import no_grad
from ..nn.module import Module
from ..nn.utils.modes import restoring_modes
from ..tensors.tensor import Tensor


def tensors_in(output: Any) -> list[Tensor]:
    if isinstance(output, list | tuple | dict):
        parts = output.values() if isinstance(output, dict) else output
        return [x for part in parts for x in tensors_in(part)]
    return [output] if isinstance(output, Tensor) else []


@contextmanager
def after_each_call(model: Module, hook: Callable[[str, Module, Any], None]) -> Iterator[None]:
    """Call `hook(path, module, output)` whenever the model or a part of it returns."""
    with ExitStack() as stack:
        for path, module in model.named_modules():
            call = module.register_forward_hook(lambda m, _, y, path=path: hook(path, m, y))
            stack.enter_context(call)
        yield


@contextmanager
def evaluating(model: Any) -> Iterator[None]:
    """Eval mode and no graph, so that no running statistic moves and no random number is drawn."""
    modules = list(model.modules()) if isinstance(model, Module) else []
    with restoring_modes(modules), no_grad():
        for module in modules:
            module.training = False
        yield
