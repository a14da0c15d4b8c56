"""A view as SVG or as Graphviz's DOT. All text from the user is escaped here."""

from __future__ import annotations

from html import escape
from importlib.resources import files
from itertools import pairwise
from typing import TypeAlias

from .definitions import Block
from .folding import Card, Edge, View
from .layout import arrange
from .records import Quantity

LETTER, LINE, PAD = 7.25, 16, 8  # In pixels, for the 12px monospace font of graph.css.
SHOWN = 3  # The most outputs that a card shows.
Text: TypeAlias = tuple[str, str, Quantity | None]  # A style, a line, and whose gradient it shows.


def asset(name: str) -> str:
    return (files(__package__) / name).read_text("utf-8")


def heading(card: Card) -> str:
    if card.kind == "box":
        return f"{card.path[-1].name} {card.path[-1].kind}".strip()
    if card.kind == "op":
        op = " ".join([card.steps[0].op, *card.steps[0].numbers])
        return op if card.outputs[1:] else f"{card.outputs[0].name} = {op}"
    return card.outputs[0].name


def _lines(card: Card, view: View) -> list[Text]:
    """What is written on a card."""
    inside = f"{view.path[-1].name}." if view.path else ""  # Every name here would start so.
    is_variable = card.kind == "box" and isinstance(card.path[-1], Block) and card.path[-1].kind
    # Otherwise the heading has the name.
    named = (card.kind == "box" and not is_variable) or len(card.outputs) > 1
    calls = card.steps[0].calls if card.steps else ()
    aside = [] if named or not card.outputs[0].shape else [str(card.outputs[0].shape)]
    title = card.path[-1].name if is_variable else heading(card).removeprefix(inside)
    if is_variable:
        aside.append(card.path[-1].kind.removeprefix("= "))
    elif card.kind == "box":
        aside.append(f"{len(card.steps)} op{'s' * (len(card.steps) > 1)} inside")
    elif calls and calls[-1].name and calls != view.path:
        aside.append(f"in {calls[-1].name.removeprefix(inside)}")
    lines: list[Text] = [("title", title, None)]
    if aside:
        lines.append(("aside", " ".join(aside), None))
    if card.kind == "op" and (definition := card.steps[0].inside):
        lines.append(("aside", f"opens into {len(definition.steps)} ops", None))
    for x in card.outputs[:SHOWN]:
        if named:
            lines.append(("name", f"{x.name} {x.shape or ''}".rstrip(), None))
        if x.value:
            lines.append(("value", x.value.brief, None))
        if x.grad:
            lines.append(("grad", f"grad {x.grad.brief}", x))
    if card.outputs[SHOWN:]:
        lines.append(("aside", f"and {len(card.outputs) - SHOWN} more outputs", None))
    return [(style, _printable(text), x) for style, text, x in lines]


def _size(lines: list[Text]) -> tuple[float, float]:
    """A gradient that comes in parts needs room for its running total."""
    widths = [len(text) + (6 if x and x.parts[1:] else 0) for _, text, x in lines]
    return max(widths) * LETTER + 2 * PAD, len(lines) * LINE + PAD + 2


def _printable(text: str) -> str:
    """XML has no way to write most control characters."""
    text = text if text.isprintable() else repr(text)[1:-1]
    return text if len(text) <= 44 else f"{text[:20]}…{text[-23:]}"


def svg(view: View, style: str = "") -> str:
    """The picture. Its `data-` attributes are what the page needs to step through it."""
    texts = [_lines(card, view) for card in view.cards]
    sizes = [_size(lines) for lines in texts]
    layout = arrange(sizes, view.edges)
    slots = {x: i for i, x in enumerate(x for card in view.cards for x in card.outputs)}
    size = f'width="{layout.width:.0f}" height="{layout.height:.0f}"'
    out = [
        f'<svg xmlns="http://www.w3.org/2000/svg" class="tn-graph" {size} '
        f'viewBox="0 0 {layout.width:.0f} {layout.height:.0f}">',
        f'<style>{style}</style><rect class="paper" {size}/>',
        '<marker id="tn-arrow" markerUnits="userSpaceOnUse" markerWidth="8" markerHeight="6" '
        'refX="4" refY="6"><path d="M0 0H8L4 6z"/></marker>',
    ]
    for edge, route in zip(view.edges, layout.routes):
        out.append(_edge(edge, route))
    for card, lines, (width, height), (x, y) in zip(view.cards, texts, sizes, layout.corners):
        opens = " opens" if card.kind == "op" and card.steps[0].inside else ""
        out.append(
            f'<g class="card {card.kind}{opens}" transform="translate({x:.0f} {y:.0f})">'
            f'<rect width="{width:.0f}" height="{height:.0f}" rx="{4 if card.steps else 12}"/>'
        )
        for i, (kind, text, quantity) in enumerate(lines, 1):
            slot = f' data-slot="{slots[quantity]}"' if quantity else ""
            out.append(
                f'<text class="{kind}" x="{PAD}" y="{i * LINE + 1}"{slot}>{escape(text)}</text>'
            )
        out.append("</g>")
    return "\n".join([*out, "</svg>"])


def _edge(edge: Edge, route: list[tuple[float, float]]) -> str:
    path, (x, y) = "M{:.0f} {:.0f}".format(*route[0]), route[-1]
    for (x0, y0), (x1, y1) in pairwise([*route[:-1], (x, y - 6), (x, y)]):  # Straight at the arrow.
        middle = (y0 + y1) / 2
        path += f"C{x0:.0f} {middle:.0f} {x1:.0f} {middle:.0f} {x1:.0f} {y1:.0f}"
    data = {"source": edge.source, "target": edge.target}
    facts = {"value": edge.quantity.value.brief} if edge.quantity.value else {}
    if edge.parts:
        parts = sorted(edge.parts, key=lambda part: part.step)
        sketches = [part.fitted.brief for part in parts]
        facts["part"] = " + ".join(sketches) if len(parts) <= 2 else f"{len(parts)} parts"
    attributes = " ".join(f'data-{key}="{value}"' for key, value in {**data, **facts}.items())
    return f'<path class="edge {edge.quantity.kind}" d="{path}" {attributes}/>'


def dot(view: View) -> str:
    out = ["digraph backward {", '  node [shape=box, fontname="monospace", fontsize=10];']
    for i, card in enumerate(view.cards):
        # Graphviz reads backslash escapes, and HTML entities too, in a label.
        lines = (escape(text, quote=False) for _, text, _ in _lines(card, view))
        label = "".join(line.replace("\\", "\\\\").replace('"', '\\"') + "\\l" for line in lines)
        style = {"op": "solid", "box": "bold", "leaf": "rounded"}.get(card.kind, "rounded,dashed")
        out.append(f'  n{i} [label="{label}", style="{style}"];')
    out += [f"  n{edge.source} -> n{edge.target};" for edge in view.edges]
    return "\n".join([*out, "}", ""])
