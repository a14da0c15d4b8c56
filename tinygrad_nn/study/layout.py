"""Placing the cards of a graph in rows, so that values flow down and gradients flow up.

Rows are filled from the bottom, each card as near above its users as the others allow. An edge that
passes rows runs down a lane between their cards, and all the long edges of a tensor share one.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Sequence
from typing import NamedTuple

from .folding import Edge
from .records import Quantity

GAP, ROW_GAP, LANE, MARGIN = 22, 44, 12, 16


class Layout(NamedTuple):
    width: float
    height: float
    corners: list[tuple[float, float]]  # The top left of each card.
    routes: list[list[tuple[float, float]]]  # The points that each edge passes through.


def arrange(sizes: Sequence[tuple[float, float]], edges: Sequence[Edge]) -> Layout:
    """Lay out cards of these sizes. Every edge goes from an earlier card to a later one."""
    into: list[list[Edge]] = [[] for _ in sizes]
    out: list[list[Edge]] = [[] for _ in sizes]
    for edge in edges:
        into[edge.target].append(edge)
        out[edge.source].append(edge)
    row, rows = _assign_rows(out)
    x, lanes = _place_across([width for width, _ in sizes], into, out, row, rows)

    heights = [max(sizes[i][1] for i in members) for members in rows]
    tops: list[float] = [MARGIN] * len(rows)
    for r in reversed(range(len(rows) - 1)):
        tops[r] = tops[r + 1] + heights[r + 1] + ROW_GAP
    sides = [x[i] + side * w / 2 for i, (w, _) in enumerate(sizes) for side in (-1, 1)]
    sides += lanes.values()
    shift = MARGIN - min(sides)
    corners = [
        (x[i] - w / 2 + shift, tops[row[i]] + (0 if into[i] else heights[row[i]] - h))
        for i, (w, h) in enumerate(sizes)
    ]

    def arrives_from(edge: Edge) -> float:
        return lanes[edge.quantity] if row[edge.source] > row[edge.target] + 1 else x[edge.source]

    routes: dict[Edge, list[tuple[float, float]]] = {}
    for i, group in enumerate(into):
        pitch = min(24, sizes[i][0] / (len(group) + 1))
        for k, edge in enumerate(sorted(group, key=arrives_from)):
            start, r = edge.source, row[edge.source]
            bottom = corners[start][1] + sizes[start][1]
            points = [(x[start], bottom), (x[start], tops[r] + heights[r])]
            if r > row[i] + 1:
                lane = lanes[edge.quantity]
                points += [(lane, tops[r - 1]), (lane, tops[row[i]] - ROW_GAP)]
            points.append((x[i] + (k - (len(group) - 1) / 2) * pitch, tops[row[i]]))
            routes[edge] = [(across + shift, down) for across, down in points]
    width, height = max(sides) + shift + MARGIN, tops[0] + heights[0] + MARGIN
    return Layout(width, height, corners, [routes[edge] for edge in edges])


def _assign_rows(out: list[list[Edge]]) -> tuple[list[int], list[list[int]]]:
    """The row of each card, counted from the bottom, and the cards of each row."""
    row = [0] * len(out)
    for i in reversed(range(len(out))):
        row[i] = max((row[edge.target] + 1 for edge in out[i]), default=0)
    rows: list[list[int]] = [[] for _ in range(max(row) + 1)]
    for i, r in enumerate(row):
        rows[r].append(i)
    return row, rows


def _place_across(
    widths: list[float],
    into: list[list[Edge]],
    out: list[list[Edge]],
    row: list[int],
    rows: list[list[int]],
) -> tuple[list[float], dict[Quantity, float]]:
    """The x of each card's middle, and of the lane of each tensor that needs one."""
    origin = sum(w + GAP for w in widths) + LANE * (sum(map(len, out)) + 2)  # Keeps x positive.
    x = [origin] * len(widths)
    taken = [0] * len(rows)  # For each row, a bit for each lane that is in use.
    lanes: dict[Quantity, float] = {}
    order = {edge: k / len(group) for group in into for k, edge in enumerate(group)}
    for r, members in enumerate(rows):
        for i in members:
            near = [edge for edge in out[i] if row[edge.target] == r - 1]
            if near:  # The small shift keeps an op's arguments in order.
                x[i] = sum(x[edge.target] + order[edge] for edge in near) / len(near)
        members.sort(key=x.__getitem__)
        # A leaf gives way, so that the chain of ops stays straight.
        _spread(x, members, [widths[i] + GAP for i in members], [bool(into[i]) for i in members])
        for i in members:
            reach = (widths[i] + LANE) / 2
            left, right = int((x[i] - reach) // LANE), int((x[i] + reach) // LANE)
            taken[r] |= (1 << right + 1) - (1 << left)
            for edge in sorted(out[i], key=lambda edge: row[edge.target]):
                passed = range(row[edge.target] + 1, r)
                if passed and edge.quantity not in lanes:
                    near_user = 0.8 * x[edge.target] + 0.2 * x[i]
                    lanes[edge.quantity] = _claim_lane(taken, passed, near_user)
    return x, lanes


def _spread(x: list[float], members: list[int], widths: list[float], firm: list[bool]) -> None:
    """Move a row's cards apart, as little as will do: cards that touch move on as one block."""
    offsets = [end - width / 2 for end, width in zip(itertools.accumulate(widths), widths)]
    blocks: list[tuple[float, float, int]] = []  # Where each wants the row to start; weight; size.
    for i, offset, is_firm in zip(members, offsets, firm):
        start, weight, size = x[i] - offset, 1 if is_firm else 1e-4, 1
        while blocks and blocks[-1][0] > start:
            other, more, count = blocks.pop()
            start = (start * weight + other * more) / (weight + more)
            weight, size = weight + more, size + count
        blocks.append((start, weight, size))
    starts = (start for start, _, size in blocks for _ in range(size))
    for i, offset, start in zip(members, offsets, starts):
        x[i] = start + offset


def _claim_lane(taken: list[int], rows: range, x: float) -> float:
    """Take the lane nearest to x that is free in all these rows."""
    used, wanted = functools.reduce(operator.or_, taken[rows.start : rows.stop]), int(x // LANE)
    # The nearest bit that is 0 in `used`, at or below the wanted one, and at or above it.
    below = (~used & (1 << wanted + 1) - 1).bit_length() - 1
    above = wanted + ((used >> wanted) + 1 & ~(used >> wanted)).bit_length() - 1
    lane = below if wanted - below <= above - wanted else above
    for r in rows:
        taken[r] |= 1 << lane
    return (lane + 0.5) * LANE
