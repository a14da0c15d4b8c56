"""Freeing a long graph under Pyodide.

A node that dies frees its parents, and they theirs. CPython breaks up such a chain when its stack
runs low, but it cannot see the browser's stack, and an overflow there ends the interpreter.
"""

from __future__ import annotations

from typing import Any

from ..engine.graph import Node

_dying: list[dict[str, Any]] = []


def _free_in_turn(node: Node) -> None:
    """Hand what the node holds to a loop, which the first node to die runs."""
    _dying.append(vars(node).copy())
    vars(node).clear()
    if len(_dying) == 1:
        while _dying:
            _dying[0].clear()  # The parents die here, and join the list.
            del _dying[0]


def free_graphs_without_recursion() -> None:
    Node.__del__ = _free_in_turn  # type: ignore[attr-defined]
