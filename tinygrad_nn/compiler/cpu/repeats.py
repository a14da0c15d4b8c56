"""`xp.for_each`: launches that are planned once, and run on one item after another."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any

from ...arrays.dtypes import uint8
from ..program import arena
from ..program.steps import Buffer, Item
from .cache import fixed
from .launch import Address, Launch, Place, repeat_table, shares, temporary


def repeated(body: list[Any], items: list[Item], own: Collection[Buffer], threads: int) -> Launch:
    """Each thread takes a run of the items. Its `own` temporaries stay in its cache."""
    offsets, size = arena.place(body, own.__contains__)
    scratch, sources = temporary(uint8, threads, size), {x.buffer: x.source for x in items}

    def table_of(part: int, span: range) -> list[Any]:
        moves: list[Any] = []

        def locate(word: Address, place: Place) -> Address:
            if word.buffer in offsets:
                return Address(scratch, part * size + offsets[word.buffer] + word.offset)
            if (source := sources.get(word.buffer)) is None:
                return word
            moves.extend((place, source.strides[0]))
            first = source.offset + span.start * source.strides[0]
            return Address(source.buffer, first + word.offset)

        table = _copy(repeat_table(body, len(span), []), locate, {})
        table[3:5] = moves, len(moves) // 2
        return table

    spans = shares(items[0].source.shape[0], 2**40, threads)
    return Launch(fixed("team.repeat"), [table_of(*pair) for pair in enumerate(spans)])


def unless_finite(body: list[Any], number: Address) -> Launch:
    """Launches that run only if a float64 is NaN or infinite."""
    return Launch(fixed("team.unless_finite"), [[number, *repeat_table(body, 1, [])]])


def _copy(
    table: list[Any], locate: Callable[[Address, Place], Address], copies: dict[int, list[Any]]
) -> list[Any]:
    """A table and those that it points to, with each address located anew."""
    new = copies[id(table)] = list(table)
    for i, word in enumerate(table):
        if type(word) is list:
            new[i] = _copy(word, locate, copies)
        elif type(word) is Address:
            new[i] = locate(word, Place(new, i))
        elif type(word) is Place:  # It comes after the table that it points into.
            new[i] = Place(copies[id(word.table)], word.position)
    return new
