"""Choosing what one picture shows: ops, leaves, and module calls folded into boxes."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TypeAlias

from ..autograd.frames import Call
from .records import OpRecord, Part, Quantity

ROOM = 20  # Boxes are opened, level by level, while the picture has at most this many cards.
Path: TypeAlias = tuple[Call, ...]


@dataclass(eq=False)
class Card:
    kind: str  # "op", "box", "leaf", "constant", or "port" for a tensor from outside the picture.
    outputs: list[Quantity] = field(default_factory=list)
    steps: list[OpRecord] = field(default_factory=list)  # In the order of the forward pass.
    path: Path = ()
    leaves: list[Quantity] = field(default_factory=list)  # Those folded into a box.


@dataclass(eq=False)
class Edge:
    source: int
    target: int
    quantity: Quantity
    parts: list[Part] = field(default_factory=list)


class View:
    """The inside of the module call at `path`. Its cards are in the order of the forward pass."""

    def __init__(
        self, loss: Quantity, steps: list[OpRecord], path: Path, depth: int | None
    ) -> None:
        self.path, self.loss, self.steps = path, loss, steps
        level = len(path) + (1 if depth is None else depth + 1)
        self.cards, self.edges = self._fold(level)
        while depth is None and (boxes := sum(card.kind == "box" for card in self.cards)):
            level += 1
            cards, edges = self._fold(level)
            if len(cards) > ROOM and boxes > 1:
                break
            self.cards, self.edges = cards, edges

    def _fold(self, level: int) -> tuple[list[Card], list[Edge]]:
        """Make a box of each call that is `level` deep."""
        groups: list[list[OpRecord]] = []
        for step in self.steps:
            inside = len(step.calls) >= level
            if inside and groups and groups[-1][0].calls[:level] == step.calls[:level]:
                groups[-1].append(step)
            else:
                groups.append([step])

        cards: list[Card] = []
        edges: dict[tuple[Quantity, int], Edge] = {}
        home: dict[Quantity, int] = {}  # The card that each tensor comes from.
        for group in groups:
            path = group[0].calls[:level]
            made = dict.fromkeys(y for step in group for y in step.outputs)
            uses = [
                (x, step.parts.get(parameter))
                for step in group
                for parameter, x in step.inputs.items()
                if isinstance(x, Quantity) and x not in made
            ]
            hidden = dict.fromkeys(x for x, _ in uses if len(x.calls) >= level)
            uses = [(x, part) for x, part in uses if x not in hidden]
            for x, _ in uses:
                if x not in home:
                    home[x] = len(cards)
                    cards.append(Card("port" if x.kind == "result" else x.kind, [x]))
            for x, part in uses:
                edge = edges.setdefault((x, len(cards)), Edge(home[x], len(cards), x))
                if part:
                    edge.parts.append(part)
            numbers = {step.number for step in group}
            leaving = [y for y in made if not y.parts or {p.step for p in y.parts} - numbers]
            home.update(dict.fromkeys(made, len(cards)))
            kind = "box" if len(group) > 1 or hidden else "op"
            cards.append(Card(kind, leaving, group, path, [x for x in hidden if x.kind == "leaf"]))
        return cards or [Card("leaf", [self.loss])], list(edges.values())
