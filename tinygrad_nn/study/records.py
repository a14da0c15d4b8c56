"""One real backward pass, watched and written down. Explanations and pictures are made from it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ..autograd.notes import Line, maker, note_of
from ..autograd.sketch import Sketch, sketch_argument, sketch_gradient
from ..engine.gradients import accumulate
from ..engine.graph import Node
from ..engine.hooks import Hook, watching
from ..engine.mode import mode
from ..engine.pending import ancestors
from ..engine.sparse import dense
from ..tensors.backward import differentiate, seed
from ..tensors.tensor import Tensor
from .anatomy import dissect
from .recording import Call, Names, callers_names

MAX_NODES = 5000


@dataclass(eq=False)
class Quantity:
    """A tensor of the forward pass."""

    kind: str  # "leaf", "result", or "constant" if it needs no gradient.
    name: str
    shape: tuple[int, ...]
    value: Sketch | None
    calls: tuple[Call, ...] = ()  # For a leaf or a constant, the module calls that it is inside.
    grad: Sketch | None = None
    parts: list[Part] = field(default_factory=list, repr=False)  # In the order of their arrival.


@dataclass(eq=False)
class Part:
    """What one use of a tensor adds to its gradient."""

    step: int  # The number of the step that it comes from.
    returned: Sketch  # By the rule.
    fitted: Sketch  # After any broadcast is summed away.
    total: Sketch  # Of this part and the earlier ones.


@dataclass(eq=False)
class OpRecord:
    """One op of the forward pass, and its turn in the backward pass."""

    number: int
    op: str
    formula: str
    rules: str
    line: Line | None
    calls: tuple[Call, ...]
    saved: list[tuple[str, Sketch | str]]
    inputs: dict[str, Quantity | str] = field(default_factory=dict)  # Text, if not a tensor.
    numbers: list[str] = field(default_factory=list)  # The operands that are plain numbers.
    outputs: list[Quantity] = field(default_factory=list)
    parts: dict[str, Part] = field(default_factory=dict)  # By the names of the inputs.


class PassRecord:
    """The steps of the backward pass from `loss`, in order, and the leaves that it reaches."""

    def __init__(self, tool: str, loss: Tensor, gradient: Tensor | None, max_nodes: int) -> None:
        if not isinstance(loss, Tensor):
            raise TypeError(f"{tool}: expected a tensor, not {type(loss).__name__}")
        start = seed(loss, gradient)
        nodes = ancestors([start[0]])
        if len(nodes) > max_nodes:
            raise ValueError(
                f"{tool}: this graph has {len(nodes):,} nodes, and the limit is {max_nodes:,}. "
                "Look at a part of it (fewer layers or time steps), or pass a larger max_nodes."
            )
        if any(node.saved is None for node in nodes):
            raise RuntimeError(
                f"{tool}: backward() has freed what this graph saved. Call {tool} before "
                "backward(), or pass retain_graph=True to backward()."
            )

        names = callers_names()
        names.setdefault(id(start[0]), ("loss", loss))

        quantities = {n: _quantity(n, names) for n in nodes if n.shape is not None}
        ops = [node for node in reversed(nodes) if node.parents and maker(node) is node]
        steps = {n: _step(i, n, quantities, names) for i, n in enumerate(ops, 1)}
        leaves = {node: x for node, x in quantities.items() if not node.parents}
        for node, x in quantities.items():
            if node.parents:
                steps[maker(node)].outputs.append(x)
        self.steps, self.leaves = list(steps.values()), list(leaves.values())
        self.loss = quantities[start[0]]
        self.recorded = all(step.line for step in self.steps)
        _place_parameters(leaves, self.steps)
        _merge_constants(self.steps)
        _make_names_distinct(list(quantities.values()))

        with watching(_Watcher(quantities, steps)):
            found = differentiate([start], set(leaves), retain_graph=True, create_graph=False)
        self.gradients = {x.name: found[node] for node, x in leaves.items() if node in found}
        for node, grad in found.items():
            leaves[node].grad = Sketch(grad)


def _quantity(node: Node, names: Names) -> Quantity:
    note = note_of(node)
    name, tensor = names.get(id(node), (note.name, node.owner and node.owner()))
    value = note.value or (None if tensor is None else Sketch(tensor))
    kind = "result" if node.parents else "leaf"
    return Quantity(kind, note.path or name, tuple(node.shape), value)


def _step(number: int, node: Node, quantities: dict[Node, Quantity], names: Names) -> OpRecord:
    note, anatomy = note_of(node), dissect(node)
    saved = [(name, sketch_argument(x)) for name, x in anatomy.saved]
    step = OpRecord(number, node.name, anatomy.formula, anatomy.rules, note.line, note.calls, saved)
    if anatomy.output is not None:
        quantities[node].value = quantities[node].value or Sketch(anatomy.output)
    for i, (parameter, parent) in enumerate(zip(anatomy.parameters, node.parents)):
        if note.inputs:
            seen = note.inputs[i]
        else:  # The forward pass was not recorded, so only what the op saved is known.
            seen = dict(saved)[parameter] if i in anatomy.inputs else "…"
        if parent is not None:
            x = step.inputs[parameter] = quantities[parent]
            x.value = seen if isinstance(seen, Sketch) else x.value
        elif isinstance(seen, Sketch):
            name_then, depth = note.constants.get(i, ("", 0))
            name_now, _ = names.get(id(anatomy.inputs.get(i)), ("", None))
            name, calls = name_then or name_now or parameter, note.calls[:depth]
            step.inputs[parameter] = Quantity("constant", name, seen.shape, seen, calls)
        elif seen != "None":
            step.inputs[parameter] = seen
            if anatomy.operands[i] and seen != "…":
                step.numbers.append(f"{parameter}={seen}")
    return step


def _place_parameters(leaves: dict[Node, Quantity], steps: list[OpRecord]) -> None:
    """Put each parameter in the innermost module call that holds all its uses."""
    parameters = {x for node, x in leaves.items() if note_of(node).path}
    places: dict[Quantity, tuple[Call, ...]] = {}
    for step in steps:
        for x in step.inputs.values():
            if isinstance(x, Quantity) and x in parameters:
                shared = zip(places.get(x, step.calls), step.calls)
                x.calls = places[x] = tuple(a for a, b in shared if a is b)


def _merge_constants(steps: list[OpRecord]) -> None:
    """A constant has no node to know it by, so take the uses that look alike to be of one."""
    first: dict[tuple[Any, ...], Quantity] = {}
    for step in steps:
        for key, x in step.inputs.items():
            if isinstance(x, Quantity) and x.kind == "constant":
                step.inputs[key] = first.setdefault((x.name, x.calls, str(x.value)), x)


def _make_names_distinct(quantities: list[Quantity]) -> None:
    """Call the nameless t1, t2, …, and the tensors that one variable held in turn h#1, h#2, …."""
    for i, x in enumerate([x for x in quantities if not x.name], 1):
        x.name = f"t{i}"
    counts, seen = Counter(x.name for x in quantities), Counter[str]()
    for x in quantities:
        if counts[x.name] > 1:
            seen[x.name] += 1
            x.name += f"#{seen[x.name]}"


class _Watcher(Hook):
    """Sketches each gradient as it passes, and adds up the parts with the engine's own function."""

    def __init__(self, quantities: dict[Node, Quantity], steps: dict[Node, OpRecord]) -> None:
        self.quantities, self.steps = quantities, steps
        self.totals: dict[Node, Any] = {}

    def backward(self, node: Node, grad: Any, parts: Sequence[Any]) -> None:
        if node in self.quantities:
            self.quantities[node].grad = sketch_gradient(node, grad)
            self.totals.pop(node, None)
        if node not in self.steps:
            return
        step = self.steps[node]
        for parameter, parent, part in zip(dissect(node).parameters, node.parents, parts):
            if parent is None or part is None:
                continue
            xp, before = parent.xp, self.totals.get(parent)
            returned = dense(xp, part)
            fitted = total = mode.run(accumulate, xp, None, returned, parent.shape, parent.dtype)
            if before is not None:
                total = before + fitted
            self.totals[parent] = total
            sketch = Sketch(fitted)
            step.parts[parameter] = Part(
                step.number,
                sketch if returned.shape == fitted.shape else Sketch(returned),
                sketch,
                sketch if before is None else Sketch(total),
            )
            self.quantities[parent].parts.append(step.parts[parameter])
