"""One real backward pass, watched and written down. Explanations and pictures are made from it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ..arrays.namespace import Array, by_name
from ..autograd.frames import Call, Line
from ..autograd.notes import maker, note_of
from ..autograd.sketch import Sketch, sketch_argument, sketch_gradient
from ..engine.gradients import accumulate
from ..engine.graph import Node
from ..engine.hooks import Hook, watching
from ..engine.mode import mode
from ..engine.pending import ancestors
from ..engine.sparse import dense
from ..ops.apply import OpNode
from ..tensors.backward import differentiate
from ..tensors.tensor import Tensor
from .anatomy import Anatomy, Texts, dissect
from .memory import Memory, memory_of
from .recording import Names


@dataclass(eq=False)
class Quantity:
    """A tensor of the forward pass."""

    kind: str  # "leaf", "result", "port" into a definition, or "constant" if it needs no gradient.
    variable: str  # Its name in the source, if it has one.
    shape: tuple[int, ...]
    value: Sketch | None
    calls: tuple[Call, ...] = ()  # For a leaf or a constant, the module calls that it is inside.
    name: str = ""  # No other tensor of its pass has it.
    hooked: bool = False  # Whether a user's hook sees its gradient.
    grad: Sketch | None = None
    parts: list[Part] = field(default_factory=list, repr=False)  # In the order of their arrival.


@dataclass(eq=False)
class Part:
    """What one use of a tensor adds to its gradient."""

    step: int  # The number of the step that it comes from, or 0 if the pass starts with it.
    label: str  # That step's.
    returned: Sketch  # By the rule.
    fitted: Sketch  # After any broadcast is summed away.
    total: Sketch  # Of this part and the earlier ones.


@dataclass(eq=False)
class OpRecord:
    """One op of the forward pass, and its turn in the backward pass."""

    number: int
    label: str  # The number, or such as "4.2" for the second step inside step 4.
    op: str
    texts: Texts
    line: Line | None
    calls: tuple[Call, ...]
    saved: list[tuple[str, Sketch | str]]
    output_name: str  # What the rules call the output.
    inputs: dict[str, Quantity | str] = field(default_factory=dict)  # Text, if not a tensor.
    numbers: list[str] = field(default_factory=list)  # The operands that are plain numbers.
    outputs: list[Quantity] = field(default_factory=list)
    parts: dict[str, Part] = field(default_factory=dict)  # By the names of the inputs.
    memory: Memory | None = None  # None inside a definition, which the real pass does not run.
    inside: PassRecord | None = field(default=None, repr=False)  # The pass through its definition.
    aliases: dict[str, str] = field(default_factory=dict)  # The outer names of the inputs there.
    closed: str = ""  # Why its definition was not opened.
    through_time: dict[str, list[float]] = field(default_factory=dict)
    # An output, an input, and the rows, columns and values of their Jacobian, less its zeros.
    slopes: list[tuple[Quantity, Quantity, Array, Array, Array]] | None = None

    @property
    def formula(self) -> str:
        return self.texts.formula

    @property
    def rules(self) -> str:
        return self.texts.rules


class PassRecord:
    """The steps of the backward pass from these seeds, in order, and the leaves that it reaches.

    The pass through a definition has the `prefix` of its steps' labels.
    """

    def __init__(self, seeds: list[tuple[Node, Tensor]], names: Names, prefix: str = "") -> None:
        nodes = ancestors([node for node, _ in seeds])
        quantities = {n: _quantity(n, names) for n in nodes if n.shape is not None}
        ops = {n: dissect(n) for n in reversed(nodes) if n.parents and maker(n) is n}
        steps = {
            node: _step(i, prefix, node, anatomy, quantities, names)
            for i, (node, anatomy) in enumerate(ops.items(), 1)
        }
        leaves = {node: x for node, x in quantities.items() if not node.parents}
        for node, x in quantities.items():
            if node.parents:
                steps[maker(node)].outputs.append(x)
        self.steps, self.leaves = list(steps.values()), list(leaves.values())
        self.loss, self.prefix = quantities[seeds[0][0]], prefix
        self.recorded = all(step.line for step in self.steps)
        _place_parameters(leaves, self.steps)
        _merge_constants(self.steps)
        _give_names(self.leaves, self.steps)
        if not prefix:
            saved = [anatomy.saved for anatomy in reversed(ops.values())]
            for step, memory in zip(reversed(self.steps), memory_of(saved, leaves)):
                step.memory = memory

        watcher = _Watcher(quantities, steps, ops)
        for node, grad in seeds:
            watcher.arrive(node, grad._array, 0, "the start")
        with watching(watcher):
            found = differentiate(seeds, set(leaves), retain_graph=True, create_graph=False)
        self.gradients = {x.name: found[node] for node, x in leaves.items() if node in found}
        for node, grad in found.items():
            leaves[node].grad = Sketch(grad)
        self.quantities, self.ops, self.heavy = quantities, steps, watcher.heavy

    def release(self) -> None:
        """Let go of the graph, which would otherwise live as long as this record."""
        self.quantities, self.ops, self.heavy = {}, {}, {}

    def through_time(self) -> dict[str, list[float]]:
        """The sizes of the gradients of each recurrent layer's states and each loop's variables."""
        layers = [step for step in reversed(self.steps) if step.through_time]
        sizes: dict[str, list[float]] = {}
        for i, step in enumerate(layers, 1):
            layer = f" of layer {i}" if layers[1:] else ""
            sizes |= {name + layer: each for name, each in step.through_time.items()}
        loops: dict[str, list[float]] = {}
        for y in (y for step in reversed(self.steps) for y in step.outputs if y.variable):
            loops.setdefault(y.variable, []).append(y.grad.size if y.grad else 0.0)
        for name, each in loops.items():
            if len(each) > 2:
                sizes[f"{name} (variable)" if name in sizes else name] = each
        return sizes


def _quantity(node: Node, names: Names) -> Quantity:
    note = note_of(node)
    name, tensor = names.get(id(node), (note.name, node.owner and node.owner()))
    value = note.value or (None if tensor is None else Sketch(tensor))
    kind = "result" if node.parents else "leaf"
    return Quantity(kind, note.path or name, tuple(node.shape), value, hooked=bool(node.hooks))


def _step(
    number: int,
    prefix: str,
    node: Node,
    anatomy: Anatomy,
    quantities: dict[Node, Quantity],
    names: Names,
) -> OpRecord:
    note = note_of(node)
    saved = [(name, sketch_argument(x)) for name, x in anatomy.saved]
    about = node.name, anatomy.texts, note.line, note.calls, saved, anatomy.output_name
    step = OpRecord(number, f"{prefix}{number}", *about)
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
            name, calls = name_then or name_now, note.calls[:depth]
            # A definition may mean something else by the parameter's bare name.
            spare = f"{node.name}.{parameter}" if prefix else parameter
            step.inputs[parameter] = Quantity("constant", name, seen.shape, seen, calls, spare)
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


def _likeness(x: Quantity) -> Any:
    """A constant has no node to know it by, so the uses that look alike are taken to be of one."""
    if x.kind != "constant" or x.value is None:
        return x
    whole = "" if x.value.is_whole else x.value.summary()
    return x.variable or x.name, x.shape, x.value.numbers.tobytes(), whole


def _merge_constants(steps: list[OpRecord]) -> None:
    first: dict[tuple[Any, ...], Quantity] = {}
    for step in steps:
        for key, x in step.inputs.items():
            if isinstance(x, Quantity) and x.kind == "constant":
                step.inputs[key] = first.setdefault((_likeness(x), x.calls), x)


def _give_names(leaves: list[Quantity], steps: list[OpRecord]) -> None:
    """Call the nameless t1, t2, …, and the tensors that one variable held in turn h#1, h#2, ….

    A constant that no variable held takes the name of the op's parameter, if that is free.
    """
    seen = [x for step in reversed(steps) for x in (*step.inputs.values(), *step.outputs)]
    alike: dict[Any, list[Quantity]] = {}
    for x in dict.fromkeys([*leaves, *seen]):
        if isinstance(x, Quantity):
            alike.setdefault(_likeness(x), []).append(x)
    groups = list(alike.values())
    taken = {"", *(x.variable for x, *_ in groups)}
    spare = (name for i in range(1, 2 * len(groups) + 1) if (name := f"t{i}") not in taken)
    names = [x.variable or (x.name if x.name not in taken else next(spare)) for x, *_ in groups]
    counts, so_far = Counter(names), Counter[str]()
    for name, group in zip(names, groups):
        so_far[name] += 1
        for x in group:
            x.name = f"{name}#{so_far[name]}" if counts[name] > 1 else name


class _Watcher(Hook):
    """Sketches each gradient as it passes, and adds up the parts with the engine's own function."""

    def __init__(
        self,
        quantities: dict[Node, Quantity],
        steps: dict[Node, OpRecord],
        anatomies: dict[Node, Anatomy],
    ) -> None:
        self.quantities, self.steps, self.anatomies = quantities, steps, anatomies
        self.totals: dict[Node, Any] = {}
        # Each op that has a definition, with the gradients of its outputs, by position.
        self.heavy: dict[OpRecord, tuple[OpNode, dict[int, Any]]] = {}

    def backward(self, node: Node, grad: Any, parts: Sequence[Any]) -> None:
        if node in self.quantities:
            self.quantities[node].grad = sketch_gradient(node, grad)
            self.totals.pop(node, None)
        if node not in self.steps:
            return
        step = self.steps[node]
        if isinstance(node, OpNode) and node.op.definition:
            grads = grad if type(grad) is dict else {0: grad}
            copies = {i: mode.run(by_name, node.xp, "copy", g[...]) for i, g in grads.items()}
            self.heavy[step] = node, copies
        for parameter, parent, part in zip(self.anatomies[node].parameters, node.parents, parts):
            if parent is not None and part is not None:
                step.parts[parameter] = self.arrive(parent, part, step.number, step.label)

    def arrive(self, node: Node, part: Any, number: int, label: str) -> Part:
        xp, before = node.xp, self.totals.get(node)
        returned = dense(xp, part)
        fitted = mode.run(accumulate, xp, None, returned, node.shape, node.dtype)
        self.totals[node] = fitted if before is None else before + fitted
        sketch = Sketch(fitted)
        as_returned = sketch if returned.shape == fitted.shape else Sketch(returned)
        total = sketch if before is None else Sketch(self.totals[node])
        self.quantities[node].parts.append(Part(number, label, as_returned, sketch, total))
        return self.quantities[node].parts[-1]
