"""Launches: calls of a kernel, with their arguments laid out in tables ahead of time."""

from __future__ import annotations

import ctypes
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ...arrays.dtypes import DType
from ...arrays.namespace import Array
from ..program.steps import Buffer, Number, Step
from .cache import addresses_of
from .machine import THREADS
from .team import callable_kernel, fixed, mailboxes, team

WORTH_SHARING = 6000  # Cycles of work, under which handing a part to another core costs more.
_DATA = object.__basicsize__  # Where an ndarray keeps the address of its data, in NumPy's C API.


@dataclass(frozen=True)
class Address:
    """A word that is known once its buffer has a place."""

    buffer: Buffer
    offset: int = 0

    def __add__(self, offset: int) -> Address:
        return Address(self.buffer, self.offset + offset)


def constant(values: Array) -> Address:
    return Address(Buffer("", "state", values.shape, values.strides, values.dtype, values))


def temporary(dtype: DType, *shape: int) -> Buffer:
    """A new buffer, laid out row after row."""
    strides = tuple(dtype.itemsize * math.prod(shape[i + 1 :]) for i in range(len(shape)))
    return Buffer("", "temporary", shape, strides, dtype)


def shares(count: int, cycles: float, unit: int = 1) -> list[range]:
    """range(count) as a run for each thread, cut at multiples of `unit`, if that is worth it."""
    units = math.ceil(count / unit)
    parts = min(THREADS, units, int(2 * cycles / WORTH_SHARING) or 1)
    cuts = [min(math.ceil(units * part / parts) * unit, count) for part in range(parts + 1)]
    return [range(*span) for span in itertools.pairwise(cuts)]


class Launch:
    """A kernel's source, and a table of words for each thread that will run it."""

    def __init__(
        self, source: str, tables: list[list[Any]], overwrites: Sequence[tuple[Buffer, Buffer]] = ()
    ) -> None:
        self.source, self.tables = source, tables
        self.shared = len(tables) > 1  # Whether to wake the workers, or do every part here.
        self.overwrites = overwrites  # Pairs (result, operand) that may be the same memory.
        words = itertools.chain(*tables)
        buffers = (word.buffer for word in words if type(word) is Address)
        self.reads = self.writes = list(dict.fromkeys(buffers))


class Bundle:
    """Launches in a row, which run in one call with no Python between them."""

    def __init__(self, launches: list[Launch]) -> None:
        self.launches = launches
        self.reads = self.writes = list(dict.fromkeys(b for x in launches for b in x.reads))
        words = (word for launch in launches for word in launch.tables[0])
        self.numbers = list(dict.fromkeys(word for word in words if type(word) is Number))

    def link(self, arrays: dict[Buffer, Any], varying: list[Buffer]) -> Callable[..., None]:
        """Fill in the tables. The addresses of the `varying` buffers are patched on each call."""
        numbers = np.zeros(len(self.numbers))
        kernels = addresses_of(launch.source for launch in self.launches)
        starts: dict[Any, int] = {b: a.ctypes.data for b, a in arrays.items() if a is not None}
        starts |= {number: numbers.ctypes.data + 8 * i for i, number in enumerate(self.numbers)}
        slots = {buffer: i for i, buffer in enumerate(varying)}
        size = sum(len(table) + 1 for launch in self.launches for table in launch.tables)
        tasks = np.zeros(size, np.int64)
        first, patches = tasks.ctypes.data, []
        words: list[int] = []
        schedule = np.zeros((len(self.launches), THREADS + 1), np.int64)
        for row, launch in zip(schedule, self.launches):
            row[0] = len(launch.tables)
            for part, table in enumerate(launch.tables, 1):
                row[part] = first + 8 * len(words)
                words.append(kernels[launch.source])
                for word in table:
                    if type(word) is Address:
                        if word.buffer in slots:
                            place = first + 8 * len(words)
                            patches.append((place, slots[word.buffer], word.offset))
                        word = starts.get(word.buffer, 0) + word.offset
                    words.append(starts[word] if type(word) is Number else word)
        tasks[:] = words
        shared = any(launch.shared for launch in self.launches)
        layout = Layout(arrays, numbers, tasks, schedule, np.array(patches, np.int64))
        return Runner(layout, len(varying), shared)


class Layout(NamedTuple):
    """The memory that a bundle's kernels reach by address, which must therefore be kept alive."""

    arrays: dict[Buffer, Any]
    numbers: Array
    tasks: Array  # End to end: for each part of each launch, its kernel's address and its table.
    schedule: Array  # A row for each launch: how many parts it has, then the address of each task.
    patches: Array  # A row for each word that varies: its address, which array, and an offset.


class Runner:
    """Calls the kernel `lead`, whose table ends with the mailboxes and the arrays that vary."""

    def __init__(self, layout: Layout, varying: int, shared: bool) -> None:
        self.layout, self.numbers, self.shared = layout, layout.numbers, shared
        self.own_mail = mailboxes()  # No worker reads these, so `lead` does every part itself.
        self.unserved = self.own_mail.ctypes.data
        patches, schedule = layout.patches, layout.schedule
        head = (_DATA, len(patches), patches.ctypes.data, len(schedule), schedule.ctypes.data)
        self.table = (ctypes.c_int64 * (7 + varying))(*head, schedule.strides[0], self.unserved)
        self.address, self.lead = ctypes.addressof(self.table), callable_kernel("lead")

    def __call__(self, arrays: Sequence[Array], numbers: Sequence[float]) -> None:
        self.table[7:] = list(map(id, arrays))
        if numbers:
            self.numbers[:] = numbers
        if not self.shared or team.lock.locked():
            self.table[6] = self.unserved
            self.lead(self.address)
            return
        with team.lock:
            team.wake()
            self.table[6] = team.address
            self.lead(self.address)


def bundle(steps: list[Any]) -> list[Any]:
    """Steps and launches, with each run of launches as one Bundle, and every kernel compiled."""
    sources = [step.source for step in steps if type(step) is Launch]
    addresses_of([*sources, fixed("lead"), fixed("serve")] if sources else [])
    runs = itertools.groupby(steps, lambda step: type(step) is Step)
    return [x for plain, run in runs for x in (run if plain else [Bundle(list(run))])]
