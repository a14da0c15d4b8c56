"""A fused loop: elementwise steps and reductions that can be done in one pass over memory."""

from __future__ import annotations

import itertools

from .access import Access
from .statements import MOST_AXES, REDUCTIONS, Statement
from .steps import Buffer

_MOST_STATEMENTS, _SHORT_ROW = 96, 16


class Loop:
    """Statements of one size. Its axes are cut wherever those of any operand are."""

    def __init__(self, statement: Statement) -> None:
        self.size, self.cuts = statement.size, statement.cuts()
        self.statements: list[Statement] = []
        self.accesses: dict[Buffer | None, dict[Access, str]] = {}  # "read", "write" or "reduce".
        self.add(statement)

    @property
    def sizes(self) -> list[int]:
        """Its axes, outermost first."""
        cuts = sorted(self.cuts - {1}, reverse=True) or [1]
        return [a // b for a, b in zip(cuts, [*cuts[1:], 1])]

    def accepts(self, statement: Statement) -> bool:
        if statement.size != self.size or len(self.statements) >= _MOST_STATEMENTS:
            return False
        return self._axes_agree(statement) and not self._conflicts(statement)

    def _axes_agree(self, statement: Statement) -> bool:
        own = statement.cuts()
        cuts = sorted(self.cuts | own)
        if len(cuts) > MOST_AXES or any(b % a for a, b in itertools.pairwise(cuts)):
            return False
        # Rows that get shorter would leave lanes idle, or break a reduction by row.
        row = cuts[0]
        idle_lanes = row < _SHORT_ROW and self.size > 256
        return not any(
            row < min(before) and (idle_lanes or any(m.by_row for m in statements))
            for before, statements in ((own, [statement]), (self.cuts, self.statements))
        )

    def _conflicts(self, statement: Statement) -> bool:
        """Whether it meets an unfinished reduction, or an element that another turn writes."""
        for access in (*statement.reads, statement.target):
            for other, use in self.accesses.get(access.buffer, {}).items():
                writes = use == "write" or access is statement.target
                if use == "reduce" or (writes and access.collides(other)):
                    return True
        return False

    def add(self, statement: Statement) -> None:
        self.statements.append(statement)
        self.cuts |= statement.cuts()
        for access in statement.reads:
            self.accesses.setdefault(access.buffer, {}).setdefault(access, "read")
        use = "reduce" if statement.name in REDUCTIONS else "write"
        self.accesses.setdefault(statement.target.buffer, {})[statement.target] = use
