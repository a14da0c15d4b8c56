"""The graph as a picture, and as a page that steps through the passes."""

from __future__ import annotations

import json
import os
from html import escape
from pathlib import Path
from string import Template

from ..tensors.tensor import Tensor
from .drawing import asset, dot, svg
from .explanation import HINT
from .folding import View
from .panels import Panels
from .records import PassRecord
from .tracing import MAX_NODES, trace


class Graph:
    """What `graph` returns. A notebook shows its page; `save` writes a file."""

    def __init__(self, record: PassRecord, depth: int | None) -> None:
        self._record, self._view = record, View(record.loss, record.steps[::-1], (), depth)

    def svg(self) -> str:
        return svg(self._view, asset("graph.css"))

    def dot(self) -> str:
        return dot(self._view)

    def html(self) -> str:
        """One page that needs no other file. Each box opens into a view of its own."""
        data = Panels(self._record, self._view).data | {
            "hint": "" if self._record.recorded else HINT
        }
        text = json.dumps(data, separators=(",", ":"))
        return Template(asset("page.html")).substitute(
            title=escape(self._view.loss.name),
            style=asset("graph.css") + asset("page.css"),
            script="\n".join(map(asset, ["tensors.js", "charts.js", "page.js"])),
            data=text.replace("</", "<\\/").replace(
                "<!", "\\u003c!"
            ),  # No name may end the script.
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
            '<div><iframe sandbox="allow-scripts" style="width:100%;height:720px;border:1px solid '
            f'#ccc" title="Computation graph" srcdoc="{escape(self.html())}"></iframe></div>'
        )

    def __repr__(self) -> str:
        return f'<Graph of {len(self._view.steps)} ops; to see it, call .save("graph.html")>'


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
    record = trace("graph", loss, gradient, max_nodes, expand=True, time=True, slopes=True)
    return Graph(record, depth)
