"""The backward pass as a worked exercise."""

from __future__ import annotations

from html import escape
from typing import TypeAlias

from ..tensors.tensor import Tensor
from .records import MAX_NODES, OpRecord, PassRecord, Quantity

Section: TypeAlias = tuple[str, list[tuple[str, str]]]  # A title, and rows of a label and a text.

HINT = "For source lines, every value and module boxes, run the forward pass under study.record()."


def step_section(step: OpRecord) -> Section:
    arguments = (f"{key}={getattr(x, 'name', x)}" for key, x in step.inputs.items())
    title = f"{', '.join(y.name for y in step.outputs)} = {step.op}({', '.join(arguments)})"
    rows = [("line", str(step.line))] if step.line else []
    if step.calls:
        rows.append(("module", f"{step.calls[-1].name} ({step.calls[-1].kind})".strip()))
    rows += [("value", f"{y.name} = {y.value}") for y in step.outputs if y.value]
    rows += [("incoming", gradient_text(y)) for y in step.outputs]
    rows += [("saved", f"{name} = {value}") for name, value in step.saved] or [("saved", "nothing")]
    if step.formula:
        rows.append(("rule", step.formula))
    if step.rules:
        rows.append(("code", step.rules))
    for parameter, part in step.parts.items():
        x = step.inputs[parameter]
        assert isinstance(x, Quantity)
        rows.append(("result", f"for {x.name}: {part.returned}"))
        if part.returned.shape != x.shape:
            change = f"{x.name} was broadcast from {x.shape} to {part.returned.shape}"
            rows.append(("broadcast", f"{change}, so sum over the copies: {part.fitted}"))
        if len(x.parts) > 1:
            place = f"part {x.parts.index(part) + 1} of {len(x.parts)} for {x.name}"
            so_far = "" if part is x.parts[-1] else " so far"
            rows.append(("adds up", f"{place}; the total{so_far} is {part.total}"))
    return title, rows


def gradient_text(x: Quantity) -> str:
    if x.grad is None:
        return f"{x.name} {'needs' if x.kind == 'constant' else 'gets'} no gradient"
    text = f"grad {x.name} = {x.grad}"
    if len(x.parts) > 1:
        steps = list(dict.fromkeys(str(part.step) for part in x.parts))
        listed = steps if len(steps) <= 6 else [*steps[:3], "…", steps[-1]]
        source = f"step{'s' * (len(steps) > 1)} {', '.join(listed)}"
        text += f"  (the sum of {len(x.parts)} parts, from {source})"
    if x.parts and str(x.parts[-1].total) != str(x.grad):
        text += f"  (after a hook, which was given {x.parts[-1].total})"
    return text


class Explanation:
    """What `explain` returns. Print it, or leave it as the last line of a notebook cell.

    `steps` holds the pass as data, and `gradients` each leaf's gradient, by name.
    """

    def __init__(self, trace: PassRecord) -> None:
        self.steps, self.gradients = trace.steps, trace.gradients
        name = trace.loss.name
        self._preface = [
            f'The backward pass from {name}. "grad x" is ∂{name}/∂x. The newest op goes first, so',
            "each tensor has the parts from all its uses before it passes its gradient on.",
            *([] if trace.recorded else [HINT]),
        ]
        self._sections: list[Section] = []
        for step in trace.steps:
            title, rows = step_section(step)
            self._sections.append((f"Step {step.number}: {title}", rows))
        self._sections.append(("Leaves", [("gradient", gradient_text(x)) for x in trace.leaves]))

    def __repr__(self) -> str:
        lines = list(self._preface)
        for title, rows in self._sections:
            lines += ["", title]
            lines += [f"  {label:10}" + text.replace("\n", "\n" + " " * 12) for label, text in rows]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        cell = 'style="text-align:left;vertical-align:top;padding:1px 8px'
        html = [f"<p>{escape(' '.join(self._preface))}</p>"]
        for i, (title, rows) in enumerate(self._sections):
            shown = len(self._sections) <= 20 or i in (0, len(self.steps))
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
    loss: Tensor, gradient: Tensor | None = None, *, max_nodes: int = MAX_NODES
) -> Explanation:
    """Run the backward pass from `loss`, and show each step's gradient, rule and saved values.

    No `.grad` changes, and `backward()` can still be called. `gradient` is as for `backward`.
    """
    return Explanation(PassRecord("explain", loss, gradient, max_nodes))
