"""From a loss to the record of its backward pass, with as much inside each op as is asked for."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from ..autograd.sketch import Sketch
from ..engine.graph import Node
from ..engine.pending import ancestors
from ..ops.apply import OpNode
from ..tensors.backward import differentiate, seed
from ..tensors.tensor import Tensor
from .definitions import Block, NoRoom, Opened, size_of
from .recording import callers_names
from .records import OpRecord, PassRecord
from .slopes import Prober

MAX_NODES = 5000
MAX_OPENED = 1_000_000  # The most numbers in the inputs of an op that is opened.


def trace(
    tool: str,
    loss: Tensor,
    gradient: Tensor | None,
    max_nodes: int,
    *,
    expand: bool = False,
    time: bool = False,
    slopes: bool = False,
) -> PassRecord:
    """Record the pass, and then open its ops, measure them through time, or find their slopes."""
    if not isinstance(loss, Tensor):
        raise TypeError(f"{tool}: expected a tensor, not {type(loss).__name__}")
    start = seed(loss, gradient)
    nodes = ancestors([start[0]])
    if len(nodes) > max_nodes:
        raise ValueError(
            f"{tool}: this graph has {len(nodes):,} nodes, and the limit is {max_nodes:,}. "
            "Look at a part of it (fewer layers or time steps), or pass a larger max_nodes."
        )
    if any("check" in vars(node) for node in nodes):  # See ops/recompute.py.
        raise RuntimeError(
            f"{tool}: checkpoint() has dropped what part of this graph saved. Call that part "
            "directly, without checkpoint()."
        )
    if any(node.saved is None for node in nodes):
        raise RuntimeError(
            f"{tool}: backward() has freed what this graph saved. Call {tool} before "
            "backward(), or pass retain_graph=True to backward()."
        )
    names = callers_names()
    names.setdefault(id(start[0]), ("loss", loss))

    passes, room = [PassRecord([start], names)], max_nodes // 2 - len(nodes)
    for each in passes if expand else ():  # The list grows, so a definition's own ops open too.
        for step, (node, grads) in each.heavy.items():
            room -= _open(step, node, grads, room)
            passes += [step.inside] if step.inside else []
    for step, (node, grads) in passes[0].heavy.items():
        if time and _has_time_steps(node) and not step.inside:
            step.through_time = _through_time(node, grads)
    if slopes:
        _find_slopes(passes)
    for each in passes:
        each.release()
    return passes[0]


def _open(step: OpRecord, node: OpNode, grads: Mapping[int, Any], room: int) -> int:
    """Record the pass through the op's definition. Gives how much of the room that took."""
    if size_of(node) > MAX_OPENED:
        step.closed = f"its inputs have over {MAX_OPENED:,} numbers; use a smaller batch"
        return 0
    try:
        opened = Opened(node, grads, room)
    except NoRoom:
        step.closed = "there are too many ops; use fewer layers or time steps, or raise max_nodes"
        return room
    step.inside = PassRecord(opened.seeds, {}, f"{step.label}.")
    if _has_time_steps(node):
        inner = step.inside.quantities.items()
        step.through_time = _state_sizes(opened, {n: x.grad for n, x in inner if x.grad})
    outside = (step.inputs.get(parameter) for parameter in node.op.parameters)
    pairs = zip(opened.inputs, outside)
    step.aliases = {name: x.name for name, x in pairs if x and not isinstance(x, str)}
    for x in step.inside.leaves:
        x.kind = "port"
    _group_by_variable(step.inside.steps)
    return len(opened.times)


def _group_by_variable(steps: list[OpRecord]) -> None:
    """Fold the nameless ops that serve only one result into a block with that result."""
    groups: list[list[OpRecord]] = []
    for step in steps:
        group = groups[-1] if groups else []
        users = {part.step for y in step.outputs for part in y.parts}
        serves = users <= {each.number for each in group} and not step.outputs[0].variable
        if group and serves and step.calls == group[0].calls:
            group.append(step)
        else:
            groups.append([step])
    for group in groups:
        if len(group) > 1:
            ops = ", ".join(dict.fromkeys(step.op for step in reversed(group)))
            block = Block(group[0].outputs[0].name, f"= {ops}")
            for step in group:
                step.calls += (block,)


def _has_time_steps(node: OpNode) -> bool:
    return node.name == "Recurrence" and len(node.saved["x"]) > 1


def _states(opened: Opened) -> dict[Node, str]:
    return {each: name for each, name in opened.variables.items() if name in ("h", "c")}


def _through_time(node: OpNode, grads: Mapping[int, Any]) -> dict[str, list[float]]:
    """For a layer that is not opened, so that nothing else inside it need be kept."""
    opened = Opened(node, grads)
    found = differentiate(opened.seeds, set(_states(opened)), False, False)
    return _state_sizes(opened, {state: Sketch(grad) for state, grad in found.items()})


def _state_sizes(opened: Opened, grads: Mapping[Node, Sketch]) -> dict[str, list[float]]:
    """The size of the gradient of h, and of an LSTM's c, at each time step."""
    sizes: dict[str, list[float]] = {}
    for state, name in _states(opened).items():
        sizes.setdefault(name, []).append(grads[state].size if state in grads else 0.0)
    return dict(sorted(sizes.items(), reverse=True))


def _find_slopes(passes: list[PassRecord]) -> None:
    """The user's own ops go first, the heavy before the rest, and the small before the large."""
    prober = Prober()
    for each in passes:
        nodes = {x: node for node, x in each.quantities.items()}
        ops = [(step, node) for node, step in each.ops.items() if isinstance(node, OpNode)]
        ops.sort(key=lambda op: (op[0] not in each.heavy, math.prod(op[0].outputs[0].shape)))
        for step, node in ops:
            if (found := prober.slopes(node, [nodes[y] for y in step.outputs])) is not None:
                ends = [(s.output, node.parents[s.position]) for s in found]
                step.slopes = [
                    (each.quantities[y], each.quantities[x], *s[2:])  # type: ignore[index]
                    for (y, x), s in zip(ends, found)
                ]


def gradient_through_time(
    loss: Tensor, gradient: Tensor | None = None, *, max_nodes: int = MAX_NODES
) -> dict[str, list[float]]:
    """The size (root mean square) of the gradient at each time step, for each state, by name.

    A state is a recurrent layer's h or c or, under `record`, a variable that a loop sets again and
    again. No `.grad` changes, and `backward()` can still be called.
    """
    return trace("gradient_through_time", loss, gradient, max_nodes, time=True).through_time()
