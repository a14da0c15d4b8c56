"""The graph as a picture, and as a page that steps through the passes."""

from __future__ import annotations

import json
import os
from html import escape
from pathlib import Path
from string import Template
from typing import Any

from ..tensors.tensor import Tensor
from .drawing import asset, dot, heading, svg
from .explanation import HINT, Section, gradient_text, step_section
from .folding import Card, View
from .records import MAX_NODES, PassRecord


class Graph:
    """What `graph` returns. A notebook shows its page; `save` writes a file."""

    def __init__(self, trace: PassRecord, depth: int | None) -> None:
        self._recorded = trace.recorded
        self._view = View(trace.loss, trace.steps[::-1], (), depth)

    def svg(self) -> str:
        return svg(self._view)

    def dot(self) -> str:
        return dot(self._view)

    def html(self) -> str:
        """One page that needs no other file. Each box opens into a view of its own."""
        views, described = [self._view], []
        for view in views:  # The list grows as boxes are met.
            cards: list[dict[str, Any]] = []
            for card in view.cards:
                title, rows = _section(card)
                cards.append({"title": title, "rows": rows, "runs": bool(card.steps)})
                if card.kind == "box":
                    cards[-1]["opens"] = len(views)
                    views.append(View(view.loss, card.steps, card.path, None))
            name = (view.path[-1].name or view.path[-1].kind) if view.path else view.loss.name
            described.append({"name": name, "svg": svg(view), "cards": cards})
        data = {"views": described, "hint": "" if self._recorded else HINT}
        return Template(asset("page.html")).substitute(
            title=escape(self._view.loss.name),
            style=asset("page.css"),
            script=asset("page.js"),
            data=json.dumps(data).replace("<", "\\u003c"),  # So that no name can end the script.
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a .html, .svg or .dot file."""
        path = Path(path)
        write = {".html": self.html, ".svg": self.svg, ".dot": self.dot}.get(path.suffix.lower())
        if write is None:
            raise ValueError(f"save: {path.name!r} must end in .html, .svg or .dot")
        path.write_text(write(), "utf-8")

    _repr_svg_ = svg

    def _repr_html_(self) -> str:
        # A frame keeps the page's keys and styles apart from the notebook's.
        return (
            '<div><iframe sandbox="allow-scripts" style="width:100%;height:640px;border:1px solid '
            f'#ccc" title="Computation graph" srcdoc="{escape(self.html())}"></iframe></div>'
        )

    def __repr__(self) -> str:
        return f'<Graph of {len(self._view.steps)} ops; to see it, call .save("graph.html")>'


def _section(card: Card) -> Section:
    if len(card.steps) == 1:
        title, rows = step_section(card.steps[0])
        return title, [("step", f"{card.steps[0].number} of the backward pass"), *rows]
    rows = []
    if card.steps:
        ops = dict.fromkeys(step.op for step in card.steps)
        first, last = card.steps[-1].number, card.steps[0].number
        rows.append(("steps", f"{first} to {last}: {', '.join(ops)}"))
    rows += [("value", f"{x.name} = {x.value}") for x in card.outputs if x.value]
    rows += [("incoming" if card.steps else "gradient", gradient_text(x)) for x in card.outputs]
    rows += [("result", gradient_text(x)) for x in card.leaves]
    return heading(card), rows


def graph(
    loss: Tensor,
    gradient: Tensor | None = None,
    *,
    depth: int | None = None,
    max_nodes: int = MAX_NODES,
) -> Graph:
    """Draw the graph behind `loss`, with each tensor's value and gradient.

    `depth` levels of modules are opened, and deeper ones are folded into boxes; by default, as many
    as fit in about 20 cards. No `.grad` changes, and `backward()` can still be called.
    """
    if depth is not None and (not isinstance(depth, int) or depth < 0):
        raise ValueError(f"graph: depth must be None or a whole number from 0 up, not {depth!r}")
    return Graph(PassRecord("graph", loss, gradient, max_nodes), depth)
