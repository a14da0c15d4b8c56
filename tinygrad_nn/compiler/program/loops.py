"""A fused loop: elementwise steps and reductions that can be done in one pass over memory."""

from __future__ import annotations

import itertools

from .access import Access
from .members import MOST_AXES, REDUCTIONS, Member
from .steps import Buffer

_MOST_MEMBERS, _SHORT_ROW = 96, 16


class Loop:
    """Members of one size. Its axes are cut wherever those of any operand are."""

    def __init__(self, member: Member) -> None:
        self.size, self.cuts = member.size, member.cuts()
        self.members: list[Member] = []
        self.accesses: dict[Buffer | None, dict[Access, str]] = {}  # "read", "write" or "reduce".
        self.add(member)

    @property
    def sizes(self) -> list[int]:
        """Its axes, outermost first."""
        cuts = sorted(self.cuts - {1}, reverse=True) or [1]
        return [a // b for a, b in zip(cuts, [*cuts[1:], 1])]

    def accepts(self, member: Member) -> bool:
        if member.size != self.size or len(self.members) >= _MOST_MEMBERS:
            return False
        return self._axes_agree(member) and not self._conflicts(member)

    def _axes_agree(self, member: Member) -> bool:
        own = member.cuts()
        cuts = sorted(self.cuts | own)
        if len(cuts) > MOST_AXES or any(b % a for a, b in itertools.pairwise(cuts)):
            return False
        # Rows that get shorter would leave lanes idle, or break a reduction by row.
        row = cuts[0]
        idle_lanes = row < _SHORT_ROW and self.size > 256
        return not any(
            row < min(before) and (idle_lanes or any(m.by_row for m in members))
            for before, members in ((own, [member]), (self.cuts, self.members))
        )

    def _conflicts(self, member: Member) -> bool:
        """Whether it meets an unfinished reduction, or an element that another turn writes."""
        for access in (*member.reads, member.target):
            for other, use in self.accesses.get(access.buffer, {}).items():
                writes = use == "write" or access is member.target
                if use == "reduce" or (writes and access.collides(other)):
                    return True
        return False

    def add(self, member: Member) -> None:
        self.members.append(member)
        self.cuts |= member.cuts()
        for access in member.reads:
            self.accesses.setdefault(access.buffer, {}).setdefault(access, "read")
        use = "reduce" if member.name in REDUCTIONS else "write"
        self.accesses.setdefault(member.target.buffer, {})[member.target] = use
