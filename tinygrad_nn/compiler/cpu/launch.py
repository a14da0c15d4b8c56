"""Launches: calls of a kernel, with their arguments laid out in tables ahead of time."""

from __future__ import annotations

import ctypes
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...arrays.cpu import DATA
from ...arrays.devices import CPU
from ...arrays.dtypes import DType
from ...arrays.namespace import Array
from ..program.steps import Buffer, Number, Step
from .cache import addresses_of, fixed
from .team import callable_kernel, mailboxes, team

WORTH_SHARING = 6000  # Cycles of work, under which handing a part to another core costs more.
MAIL = object()  # Stands for the address at which a running bundle notes its mailboxes.


class Address(NamedTuple):
    """A word that is known once its buffer has a place."""

    buffer: Buffer
    offset: int = 0

    def __add__(self, offset: int) -> Address:  # type: ignore[override]
        return Address(self.buffer, self.offset + offset)


class Place(NamedTuple):
    """The address of a word in a table."""

    table: list[Any]
    position: int


def constant(values: Array) -> Address:
    return Address(Buffer("", "state", values.shape, values.strides, values.dtype, values))


def temporary(dtype: DType, *shape: int) -> Buffer:
    """A new buffer, laid out row after row."""
    strides = tuple(dtype.itemsize * math.prod(shape[i + 1 :]) for i in range(len(shape)))
    return Buffer("", "temporary", shape, strides, dtype)


def shares(count: int, cycles: float, threads: int, unit: int = 1) -> list[range]:
    """range(count) as a run for each thread, cut at multiples of `unit`, if that is worth it."""
    units = math.ceil(count / unit)
    parts = min(threads, units, int(2 * cycles / WORTH_SHARING) or 1)
    cuts = [min(math.ceil(units * part / parts) * unit, count) for part in range(parts + 1)]
    return [range(*span) for span in itertools.pairwise(cuts)]


class Launch:
    """A task for each thread: a table that starts with a kernel's source.

    A word of a table is an int, an `Address`, a `Number`, a `Place`, or a list, which stands for
    the address of that other table.
    """

    def __init__(
        self, source: str, tables: list[list[Any]], overwrites: Sequence[tuple[Buffer, Buffer]] = ()
    ) -> None:
        self.tasks = [[source, *table] for table in tables]
        self.overwrites = overwrites  # Pairs (result, operand) that may be the same memory.

    @functools.cached_property
    def reads(self) -> list[Buffer]:
        found = (table[i].buffer for table, i in words_of(self.tasks, Address))
        return list(dict.fromkeys(found))

    @property
    def writes(self) -> list[Buffer]:
        return self.reads


def words_of(table: list[Any], kind: type) -> Iterator[tuple[list[Any], int]]:
    """Where each word of one type is, in a table and in those that it points to."""
    for i, word in enumerate(table):
        if type(word) is kind:
            yield table, i
        elif type(word) is list:
            yield from words_of(word, kind)


def repeat_table(launches: Sequence[Launch], times: int, moves: list[Any]) -> list[Any]:
    """The table of `team.repeat`. `moves` holds a `Place` and a step for each word that moves."""
    listed = [[len(launch.tasks), *launch.tasks] for launch in launches]
    return [times, listed, len(listed), moves, len(moves) // 2, MAIL]


class Bundle:
    """Launches in a row, which run in one call with no Python between them."""

    def __init__(self, launches: list[Launch]) -> None:
        self.task = [fixed("team.repeat"), *repeat_table(launches, 1, [])]
        self.reads = self.writes = list(dict.fromkeys(b for x in launches for b in x.reads))
        self.numbers = list(dict.fromkeys(table[i] for table, i in words_of(self.task, Number)))

    def link(self, places: dict[Buffer, Any], varying: list[Buffer]) -> Callable[..., None]:
        """`places` has an array for each buffer that is fixed, or its offset in the workspace.

        Call the result with the `varying` buffers' arrays and the workspace; and the numbers.
        """
        return Runner(self, places, varying)


class Runner:
    """A bundle's tables, end to end in memory."""

    def __init__(self, bundle: Bundle, places: dict[Buffer, Any], varying: list[Buffer]) -> None:
        tables: list[Any] = [bundle.task]
        starts, size = {}, 1 + len(bundle.numbers)
        for table in tables:
            starts[id(table)] = size
            size += len(table) + -len(table) % 8  # So that threads share no cache line.
            tables += [word for word in table if type(word) is list]
        self.memory = np.zeros(size, np.int64)  # It starts with the mailboxes in use, and numbers.
        self.numbers = self.memory[1 : 1 + len(bundle.numbers)].view(np.float64)
        self.held = [array for array in places.values() if type(array) is np.ndarray]

        first = CPU.address(self.memory)
        kernels = addresses_of(table[0] for table in tables if table and type(table[0]) is str)
        slots = {buffer: i for i, buffer in enumerate(varying)}
        numbers = {number: first + 8 * i for i, number in enumerate(bundle.numbers, 1)}
        words, patches = [0] * size, list[int]()
        for table in tables:
            for at, word in enumerate(table, starts[id(table)]):
                kind = type(word)
                if kind is Address:
                    buffer, word = word
                    if type(place := places.get(buffer)) is np.ndarray:
                        word += CPU.address(place)
                    else:
                        slot = slots.get(buffer, len(slots))
                        patches += first + 8 * at, slot, word + (place or 0)
                elif kind is list:
                    word = first + 8 * starts[id(word)]
                elif kind is Place:
                    word = first + 8 * (starts[id(word.table)] + word.position)
                elif kind is str:
                    word = kernels[word]
                elif kind is Number:
                    word = numbers[word]
                elif word is MAIL:
                    word = first
                words[at] = word
        self.memory[:] = words
        self.patches = np.array(patches, np.int64)
        task = first + 8 * starts[id(bundle.task)]
        head = DATA, CPU.address(self.patches), len(patches) // 3, task
        self.unserved = mailboxes()
        tail = team.address, CPU.address(self.unserved), first
        self.table = (ctypes.c_int64 * (8 + len(varying)))(*head, *tail)
        self.address, self.start = ctypes.addressof(self.table), _start()

    def __call__(self, arrays: Sequence[Array], numbers: Sequence[float]) -> None:
        self.table[7:] = list(map(id, arrays))
        if numbers:
            self.numbers[:] = numbers
        if not team.started:
            team.start()
        self.start(self.address)


@functools.cache
def _start() -> Callable[[int], None]:
    return callable_kernel("start")


def bundle(steps: list[Any]) -> list[Any]:
    """Steps and launches, with each run of launches as one Bundle."""
    runs = itertools.groupby(steps, lambda step: type(step) is Step)
    return [x for plain, run in runs for x in (run if plain else [Bundle(list(run))])]
