"""The traces that a compiled function keeps, and when a new one may push out an old one."""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable
from typing import Any

from .capture.arguments import Arguments
from .capture.guards import Guards
from .replay import Replay

MOST_TRACES = 64
FREE_TRACES = 8  # These are made at once. So many may also differ in nothing but Python's state.
PATIENCE = 8  # How often a kind of call must come, while the stalest trace goes unused.
REPAID = 100  # About how many replays repay the making of a trace.


@dataclasses.dataclass(eq=False)
class Entry:
    """A trace. If it cannot be replayed, then while its guards hold another would be no better."""

    key: Hashable
    guards: Guards
    replay: Replay | None
    held: list[Any]  # The objects whose ids are in the key, so that none is reused.
    keys_by_name: dict[str, Hashable]
    reached: dict[int, Any]  # The containers that the step can reach by name, by their ids.
    aliases: list[int | None]  # Which of those the call was given.
    uses: int = 0
    last_use: int = 0


class Traces:
    def __init__(self) -> None:
        self.by_key: dict[Hashable, list[Entry]] = {}  # The most recently used comes first.
        self.entries: list[Entry] = []
        self.clock, self.patience = 0, PATIENCE
        self.misses: dict[Hashable, list[int]] = {}  # When each kind of call last found no trace.

    def find(self, call: Arguments) -> Entry | str | None:
        """The trace that applies to a call, or else what state has changed since one did."""
        self.clock += 1
        entries, change = self.by_key.get(call.key, []), None
        for entry in entries:
            why = entry.guards.broken() or (entry.replay and entry.replay.mismatch(call.tensors))
            if not why and call.containers and call.aliases(entry.reached) != entry.aliases:
                why = "which argument is a container that the step also reaches by name"
            if not why:
                if change:  # A miss costs more than a hit, so try this one first next time.
                    entries.remove(entry)
                    entries.insert(0, entry)
                entry.uses, entry.last_use = entry.uses + 1, self.clock
                return entry
            change = change or why
        return change

    def make_room(self, key: Hashable) -> bool:
        """Whether a call that found no trace may have one.

        After the first few, a kind of call must come twice: a cache that grows never does.
        Shapes that take turns evict nothing. And each eviction of a trace that did not repay its
        making doubles the wait for the next, so state that changes on every call is seldom traced.
        """
        if len(self.entries) < FREE_TRACES:
            return True
        times = self.misses[key] = self.misses.pop(key, [])
        times.append(self.clock)
        if len(self.misses) > 20 * MOST_TRACES:
            del self.misses[next(iter(self.misses))]
        del times[: -self.patience]
        rivals = self._rivals(key)
        if not rivals:
            return len(times) > 1 and bool(self.misses.pop(key))
        stalest = min(rivals, key=lambda entry: entry.last_use)
        if len(times) < self.patience or times[0] < stalest.last_use:
            return False
        repaid = max(stalest.uses, self.entries[-1].uses) >= REPAID
        self.patience = PATIENCE if repaid else min(2 * self.patience, 1024)
        self.entries.remove(stalest)
        self.by_key[stalest.key].remove(stalest)
        self.by_key = {key: entries for key, entries in self.by_key.items() if entries}
        del self.misses[key]
        return True

    def _rivals(self, key: Hashable) -> list[Entry]:
        """The traces of which one must go, to make room for another."""
        alike = self.by_key.get(key, [])
        full = len(self.entries) >= MOST_TRACES
        return alike if len(alike) >= FREE_TRACES else self.entries if full else []

    def is_overwhelmed(self, key: Hashable) -> bool:
        return bool(self._rivals(key)) or len(self.misses) > MOST_TRACES

    def add(self, entry: Entry) -> None:
        entry.last_use = self.clock
        self.entries.append(entry)
        self.by_key.setdefault(entry.key, []).insert(0, entry)

    def varying_argument(self, arguments: dict[str, Arguments]) -> str | None:
        """The argument in which a call differs from the most traces."""
        counts = {
            name: sum(entry.keys_by_name.get(name) != x.key for entry in self.entries)
            for name, x in arguments.items()
        }
        return max(counts, key=counts.__getitem__, default=None)
