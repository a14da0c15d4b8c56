"""The backward pass as a worked exercise."""

from __future__ import annotations

from collections.abc import Iterator
from html import escape
from typing import TypeAlias

from ..autograd.sketch import beside
from ..tensors.tensor import Tensor
from .definitions import Block
from .memory import in_bytes
from .records import OpRecord, Part, PassRecord, Quantity
from .tracing import MAX_NODES, trace

Section: TypeAlias = tuple[str, list[tuple[str, str]]]  # A title, and rows of a label and a text.

HINT = "For source lines, every value and module boxes, run the forward pass under study.record()."


def step_title(step: OpRecord) -> str:
    arguments = (f"{key}={getattr(x, 'name', x)}" for key, x in step.inputs.items())
    return f"{', '.join(y.name for y in step.outputs)} = {step.op}({', '.join(arguments)})"


def place_rows(step: OpRecord) -> list[tuple[str, str]]:
    """Where the op ran, and what is inside it."""
    rows = [("line", str(step.line))] if step.line else []
    if step.calls and not isinstance(step.calls[-1], Block):
        rows.append(("module", str(step.calls[-1])))
    if step.inside:
        names = [f"{inner} is {outer}" for inner, outer in step.aliases.items() if inner != outer]
        span = f"steps {step.label}.1 to {step.label}.{len(step.inside.steps)}"
        rows.append(("inside", span + (f", where {', '.join(names)}" if names else "")))
    elif step.closed:
        rows.append(("inside", f"not shown, since {step.closed}"))
    return rows


def saved_name(step: OpRecord, name: str) -> str:
    """The rule's name for a value, and then the user's, which may be another's in the rule."""
    x = step.outputs[0] if name == step.output_name else step.inputs.get(name)
    return f"{name} ({x.name})" if isinstance(x, Quantity) and x.name != name else name


def memory_text(steps: list[OpRecord]) -> str:
    """For a run of ops, oldest first."""
    if not (memories := [step.memory for step in steps if step.memory]):
        return ""
    added, total = sum(memory.added for memory in memories), memories[-1].total
    text = f"saves {in_bytes(added)}"
    if len(memories) == 1 and (shared := memories[0].saved - added):
        text += f", besides {in_bytes(shared)} that leaves or earlier ops hold"
    before = f"; the graph holds {in_bytes(total - added)} without it and {in_bytes(total)} with it"
    return text + before if added else text


def origin(part: Part) -> str:
    return f"from {'step ' if part.step else ''}{part.label}: {part.fitted.brief}"


def remarks(x: Quantity) -> list[str]:
    """How a gradient came about."""
    found = []
    if len(x.parts) > 1:
        steps = list(dict.fromkeys(part.label for part in x.parts if part.step))
        listed = steps if len(steps) <= 6 else [*steps[:3], "…", steps[-1]]
        source = f"step{'s' * (len(steps) > 1)} {', '.join(listed)}"
        outside = "" if x.parts[0].step else "outside and "
        found.append(f"the sum of {len(x.parts)} parts, from {outside}{source}")
    if x.hooked and x.parts and str(given := x.parts[-1].total) != str(x.grad):
        found.append(f"after a hook, which was given {given.brief}")
    return found


def gradient_text(x: Quantity) -> str:
    if x.grad is None:
        return f"{x.name} {'needs' if x.kind == 'constant' else 'gets'} no gradient"
    return beside(f"grad {x.name} = ", x.grad) + "".join(f"  ({text})" for text in remarks(x))


def _step_rows(step: OpRecord) -> list[tuple[str, str]]:
    rows = place_rows(step)
    rows += [("value", beside(f"{y.name} = ", y.value)) for y in step.outputs if y.value]
    rows += [("incoming", gradient_text(y)) for y in step.outputs]
    saved = [beside(f"{saved_name(step, name)} = ", value) for name, value in step.saved]
    rows += [("saved", text) for text in saved or ["nothing"]]
    if step.memory and step.memory.saved:
        rows.append(("memory", memory_text([step])))
    rows += [("rule", step.texts.derivation), ("code", step.rules)]
    for parameter, part in step.parts.items():
        x = step.inputs[parameter]
        assert isinstance(x, Quantity)
        rows.append(("result", beside(f"for {x.name}: ", part.returned)))
        if part.returned.shape != x.shape:
            change = f"{x.name} was broadcast from {x.shape} to {part.returned.shape}"
            rows.append(("broadcast", _then(f"{change}, so sum over the copies:", part.fitted)))
        if len(x.parts) > 1:
            place = f"part {x.parts.index(part) + 1} of {len(x.parts)} for {x.name}"
            so_far = "" if part is x.parts[-1] else " so far"
            rows.append(("adds up", _then(f"{place}; the total{so_far} is", part.total)))
    return [row for row in rows if row[1]]


def _then(sentence: str, value: object) -> str:
    """A grid starts on a line of its own."""
    text = str(value)
    return sentence + ("\n" if "\n" in text else " ") + text


def _sections(steps: list[OpRecord]) -> Iterator[Section]:
    for step in steps:
        time = "".join(
            f"  [{call}]" for call in step.calls if type(call) is Block and not call.kind
        )
        yield f"Step {step.label}: {step_title(step)}{time}", _step_rows(step)
        if step.inside:
            yield from _sections(step.inside.steps)


class Explanation:
    """What `explain` returns. Print it, or leave it as the last line of a notebook cell.

    `steps` holds the pass as data, and `gradients` each leaf's gradient, by name.
    """

    def __init__(self, record: PassRecord) -> None:
        self.steps, self.gradients = record.steps, record.gradients
        name = record.loss.name
        self._preface = [
            f'The backward pass from {name}. "grad x" is ∂{name}/∂x. The newest op goes first, so',
            "each tensor has the parts from all its uses before it passes its gradient on.",
            *([] if record.recorded else [HINT]),
        ]
        self._sections = list(_sections(record.steps))
        self._sections.append(("Leaves", [("gradient", gradient_text(x)) for x in record.leaves]))

    def __repr__(self) -> str:
        lines = list(self._preface)
        for title, rows in self._sections:
            lines += ["", title]
            lines += [beside(f"  {label:10}", text) for label, text in rows]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        cell = 'style="text-align:left;vertical-align:top;padding:1px 8px'
        html = [f"<p>{escape(' '.join(self._preface))}</p>"]
        for i, (title, rows) in enumerate(self._sections):
            shown = len(self._sections) <= 20 or i in (0, len(self._sections) - 1)
            html.append("<details open>" if shown else "<details>")
            html.append(f"<summary><b>{escape(title)}</b></summary><table>")
            html += [
                f'<tr><th {cell};font-weight:normal;opacity:.7">{label}</th>'
                f'<td {cell};font-family:monospace;white-space:pre-wrap">{escape(text)}</td></tr>'
                for label, text in rows
            ]
            html.append("</table></details>")
        return "".join(html)


def explain(
    loss: Tensor,
    gradient: Tensor | None = None,
    *,
    expand: bool = False,
    max_nodes: int = MAX_NODES,
) -> Explanation:
    """Run the backward pass from `loss`, and show each step's gradient, rule and saved values.

    With `expand`, a heavy op such as a convolution is followed by the steps of its definition. No
    `.grad` changes, and `backward()` can still be called. `gradient` is as for `backward`.
    """
    return Explanation(trace("explain", loss, gradient, max_nodes, expand=expand))
