"""Which cells of an op's inputs each cell of its output reaches, found by running its real rule.

Given a gradient that is 1 in one cell and 0 elsewhere, a rule returns a row of the Jacobian.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from ..arrays.namespace import Array
from ..autograd.sketch import KEPT, host_values
from ..engine.gradients import unbroadcast
from ..engine.graph import Node
from ..engine.mode import mode
from ..engine.sparse import dense
from ..ops.apply import OpNode
from ..ops.op import Elementwise

MAX_CELLS = 1024  # In the output of an op whose rule has to run once for each cell.


class Slopes(NamedTuple):
    """The entries of a Jacobian that are not 0. Cells are counted in reading order."""

    output: Node
    position: int  # Of the input.
    rows: Array  # Cells of the output.
    columns: Array  # Cells of the input.
    values: Array


class Prober:
    """Finds ops' slopes, until a page's share of time and of bytes is spent."""

    def __init__(self) -> None:
        self.runs, self.room = 4000, 60_000

    def slopes(self, node: OpNode, outputs: list[Node]) -> list[Slopes] | None:
        """For each of these outputs of the node and each input, or None if past a limit."""
        tensors = [x for x in (*outputs, *node.parents) if x is not None]
        if min(self.runs, self.room) <= 0 or any(math.prod(x.shape) > KEPT for x in tensors):
            return None
        if any(y.hooks for y in outputs):  # A user's hook would stand between it and the next op.
            return None
        found = self._diagonal(node) if issubclass(node.op, Elementwise) else None
        if found is None:
            if sum(math.prod(y.shape) for y in outputs) > min(MAX_CELLS, self.runs):
                return None
            found = [each for y in outputs for each in self._cell_by_cell(node, y)]
        count = sum(len(each.values) for each in found)
        if count > self.room or not all(np.isfinite(each.values).all() for each in found):
            return None
        self.room -= count
        return found

    def _parts(self, node: OpNode, y: Node, grad: Array, fit: bool) -> dict[int, Array]:
        """What the rules return for this gradient of y, by the position of the input."""
        self.runs -= 1
        given: Any = node.xp.from_host(grad.astype(y.dtype))
        parts = node.backward(node.xp, given if y is node else {y.position: given})  # type: ignore[attr-defined]
        found = {}
        for i, (parent, part) in enumerate(zip(node.parents, parts)):
            if parent is not None and part is not None:
                part = dense(parent.xp, part)
                part = mode.run(unbroadcast, parent.xp, part, parent.shape) if fit else part
                found[i] = host_values(part)
        return found

    def _cell_by_cell(self, node: OpNode, y: Node) -> list[Slopes]:
        rows: dict[int, list[Array]] = {}
        for cell in range(math.prod(y.shape)):
            unit = np.zeros(y.shape)
            unit.flat[cell] = 1
            for i, part in self._parts(node, y, unit, True).items():
                rows.setdefault(i, []).append(part.ravel())
        found = []
        for i, each in rows.items():
            jacobian = np.array(each)
            down, across = jacobian.nonzero()
            found.append(Slopes(y, i, down, across, jacobian[down, across]))
        return found

    def _diagonal(self, node: OpNode) -> list[Slopes] | None:
        """If each cell reaches only the cell in its own place, one run gives every slope."""
        weights = np.arange(1, math.prod(node.shape) + 1).reshape(node.shape) / KEPT
        slopes = self._parts(node, node, np.ones(node.shape), False)
        weighted = self._parts(node, node, weights, False)  # This run checks that it is so.
        found = []
        for i, slope in slopes.items():
            if slope.shape != node.shape or not np.isfinite(slope).all():
                return None
            if not (abs(weighted[i] - slope * weights) <= 1e-5 * abs(slope) + 1e-37).all():
                return None
            shape = node.parents[i].shape  # type: ignore[union-attr]
            cells = np.broadcast_to(np.arange(math.prod(shape)).reshape(shape), node.shape)
            rows = np.flatnonzero(slope)
            found.append(Slopes(node, i, rows, cells.ravel()[rows], slope.ravel()[rows]))
        return found
