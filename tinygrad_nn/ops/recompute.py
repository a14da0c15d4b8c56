"""Activation checkpointing: forget what some ops saved, and compute it again for backward."""

from __future__ import annotations

import contextlib
import functools
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from ..engine.graph import Node, now
from ..engine.hooks import Hook
from ..engine.mode import enable_grad, mode
from ..engine.state import TensorState, node_of, storage_of
from .apply import OpNode

T = TypeVar("T")


class _Draws(Hook):
    """Notes each random draw of the first run, and hands the second the same ones."""

    def __init__(self, repeats: bool) -> None:
        self.repeats, self.results = repeats, list[Any]()

    @contextlib.contextmanager
    def from_the_start(self) -> Iterator[None]:
        self.others, self.used = mode.hooks, 0
        mode.hooks = (self, *self.others)  # Only the first hook is asked for a draw.
        try:
            yield
        finally:
            mode.hooks, self.others = self.others, ()

    def host(self, function: Callable[..., T], args: Sequence[Any]) -> Any:
        draw = self.others[0].host if self.others else super().host
        if not self.repeats:
            return draw(function, args)
        if self.used == len(self.results):
            self.results.append(draw(function, args))
        self.used += 1
        return self.results[self.used - 1]


class _Segment:
    """A call whose nodes stay in the graph without their values, until one of them is needed."""

    def __init__(self, call: Callable[[], Any], draws: _Draws, second_context: Any) -> None:
        self.call, self.draws, self.second_context = call, draws, second_context

    def run(self) -> tuple[Any, list[OpNode], list[Any]]:
        """The result, the nodes that saved values for it, and the older leaves that it read."""
        start = now()
        with self.draws.from_the_start():
            result = self.call()
        seen, waiting = set[Node](), [node_of(y) for y in _tensors(result)]
        while waiting:
            if (node := waiting.pop()) is not None and node not in seen:
                seen.add(node)
                waiting += node.parents if node.time > start else ()
        nodes = sorted(seen, key=lambda node: node.time)
        ops = [node for node in nodes if node.time > start and type(node) is OpNode]
        leaves = [node.owner() for node in nodes if node.time < start and node.owner]
        return result, [node for node in ops if node.saved and not node.saves_no_arrays], leaves

    def forget(self, inputs: list[Any]) -> Any:
        for x in inputs:
            node_of(x)  # A stale view makes its nodes now, or only the first run would have them.
        self.start = now()
        result, nodes, leaves = self.run()
        self.versions = [storage_of(x).version for x in (*inputs, *leaves) if x is not None]
        self.nodes = [weakref.ref(node) for node in nodes]  # Weakly, or they would form a cycle.
        self.outline = _outline(nodes)
        for node, ref in zip(nodes, self.nodes):
            # The backward pass checks a node before it reads what the node saved.
            node.saved, vars(node)["check"] = None, functools.partial(self.recompute, ref)
        return result

    def recompute(self, asking: Callable[[], Any]) -> None:
        if any(version.time > self.start for version in self.versions):
            raise RuntimeError(
                "checkpoint: an input or a parameter of the function was modified by an in-place "
                "operation, so it cannot be run again. Change a clone(), or wait for backward()."
            )
        with enable_grad(), self.second_context:
            _, fresh, _ = self.run()
        if _outline(fresh) != self.outline:
            raise RuntimeError(
                "checkpoint: the function ran other ops in the backward pass than in the forward "
                "pass. Keep what it reads, such as the model's training mode, as it was."
            )
        for ref, again in zip(self.nodes, fresh):
            if (node := ref()) is not None:
                node.saved = again.saved
                del vars(node)["check"]
        asking().check()


def _outline(nodes: list[OpNode]) -> list[Any]:
    return [(node.name, node.shape, node.dtype, *node.saved) for node in nodes]


def _tensors(x: Any) -> list[Any]:
    if isinstance(x, list | tuple | dict):
        return [y for item in (x.values() if isinstance(x, dict) else x) for y in _tensors(item)]
    return [x] if isinstance(x, TensorState) else []


def checkpoint(
    function: Callable[..., T],
    *args: Any,
    use_reentrant: bool | None = None,
    context_fn: Callable[[], tuple[Any, Any]] | None = None,
    determinism_check: str = "default",
    debug: bool = False,
    early_stop: bool = True,
    preserve_rng_state: bool = True,
    **kwargs: Any,
) -> T:
    """function(*args, **kwargs), which keeps only its inputs and runs again in the backward pass.

    That trades time for memory. The second run gets the first's random draws, unless
    `preserve_rng_state` is false. Its side effects happen twice: as in PyTorch, batch norm counts
    the batch twice. `context_fn` gives a context manager for each run. The other options are hints.
    """
    first, second = context_fn() if context_fn else (contextlib.nullcontext(),) * 2
    call = functools.partial(function, *args, **kwargs)
    with first:
        if not mode.grad_enabled:
            return call()
        segment = _Segment(call, _Draws(preserve_rng_state), second)
        return segment.forget(_tensors((args, kwargs)))  # type: ignore[no-any-return]
