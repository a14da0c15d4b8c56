"""Matrix products of float32 views, convolutions among them, as launches of one kernel.

BLAS would need each window copied out first, and a second pool of threads. Products that it does
better, those with a vector, in float64 or huge, are left to it.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ...arrays.dtypes import float32
from ...arrays.namespace import Array
from ..program.access import Walk, merged
from ..program.steps import Ref, Step, leaves
from .launch import Address, Launch, constant, shares, temporary
from .machine import LANES, THREADS, TILE_ROWS, WIDE
from .team import fixed

if TYPE_CHECKING:
    from .lowering import Lowering

_SHARED_BY_BLAS = 2**19  # Multiplications, above which BLAS wakes its threads.


class Matrices(NamedTuple):
    """A stack of matrices, with each of its three indices spread over any number of axes."""

    start: Address
    stack: Walk
    rows: Walk
    columns: Walk


def _matrices(ref: Ref, stack: tuple[int, ...], rows: int, columns: int) -> Matrices:
    """`rows` and `columns` count the last axes of a view. The rest are broadcast to `stack`."""
    axes = [(n, stride if n > 1 else 0) for n, stride in zip(ref.shape, ref.strides)]
    own = [0] * len(stack) + [stride for _, stride in axes[: -rows - columns]]
    walks = (
        zip(stack, own[len(own) - len(stack) :]),
        axes[-rows - columns : -columns],
        axes[-columns:],
    )
    return Matrices(Address(ref.buffer, ref.offset), *map(merged, walks))


def _suitable(*refs: Ref) -> bool:
    return all(x.dtype == float32 and len(x.shape) > 1 and 0 not in x.shape for x in refs)


def _permuted(x: Ref, axes: list[int]) -> Ref:
    shape, strides = (tuple(sizes[axis] for axis in axes) for sizes in (x.shape, x.strides))
    return replace(x, shape=shape, strides=strides)


def _count(walk: Walk) -> int:
    return math.prod(size for size, _ in walk)


def _offsets(walk: Walk) -> Array:
    offsets = np.zeros(1, np.int64)
    for size, stride in walk:
        offsets = (offsets[:, None] + np.arange(size) * stride).ravel()
    return offsets


def _stride(walk: Walk) -> int:
    """That of the outermost axis. A single element counts as contiguous."""
    return walk[0][1] if walk else 4


def _work(step: Step) -> int:
    """The multiplications in a step, if it is a product."""
    if step.name == "matmul" and step.out:
        return math.prod(step.out.shape) * int(step.args[0].shape[-1])
    if step.name in ("window_products", "tensordot"):
        columns = sum(x.shape[-1] for x in leaves(step.results, Ref) if x.shape)
        return int(math.prod(step.args[0].shape) * columns)
    return 0


def blas_leads(steps: list[Step]) -> bool:
    """Whether most of the work is in products that BLAS does better: huge, or in float64.

    Then it gets every large product and all the cores, since two pools of threads would fight.
    """
    lead = 0
    for step in steps:
        if (work := _work(step)) > _SHARED_BY_BLAS:
            huge = step.name == "matmul" and min(step.args[1].shape[-2:]) >= 1024
            lead += work if huge or step.args[0].dtype != float32 else -work
    return lead > 0


class Products:
    def __init__(self, schedule: Lowering, blas_leads: bool) -> None:
        self.schedule, self.blas_leads = schedule, blas_leads
        # Both are kept so that a recurrent layer, say, packs its weight only once.
        self.packed: dict[Any, tuple[Address, Array]] = {}
        self.offsets: dict[Any, Address] = {}

    def add(self, step: Step) -> bool:
        """Schedule a step, if it is a product that the kernel does well."""
        if self.blas_leads and _work(step) > _SHARED_BY_BLAS:
            return False
        if step.name == "window_products":
            return self._add_windows(step)
        if step.name not in ("matmul", "tensordot"):
            return False
        left, right, out = *step.args[:2], step.out or step.results
        if not _suitable(left, right, out) or out.buffer in step.reads:
            return False
        if step.name == "matmul":
            a, b, c = (_matrices(x, out.shape[:-2], 1, 1) for x in (left, right, out))
            m, n = out.shape[-2:]
            k = left.shape[-1]
            if (min(m, n) < 4 and m * k * n > 2**15) or _stride(c.columns) != 4:
                return False
            self._add(a, b, c, out, step.call)
        elif len(step.args) == 3 and step.args[2] == len(right.shape) - 1 < len(left.shape):
            self._add_tensordot(left, right, out, step.call)
        else:
            return False
        return True

    def _add_windows(self, step: Step) -> bool:
        (windows, right, left), (out, total) = step.args, step.results
        if not _suitable(*(x for x in (*step.args, out, total) if x is not None)):
            return False
        if out is not None:
            self._add_tensordot(windows, right, out, step.call)
        if total is not None:
            self._add_tensordot(_permuted(windows, [3, 4, 5, 0, 1, 2]), left, total, step.call)
        return True

    def _add_tensordot(self, left: Ref, right: Ref, out: Ref, call: int) -> None:
        """All the axes of `right` but its last are summed over."""
        inner, outer = len(right.shape) - 1, len(out.shape) - 1
        if math.prod(right.shape) > 2**16 and len(left.shape) == 6:
            # Sum in the order that a large kernel lies in memory, where it packs fastest.
            order = sorted(range(inner), key=lambda axis: -abs(right.strides[axis]))
            left = _permuted(left, [*range(outer), *(outer + axis for axis in order)])
            right = _permuted(right, [*order, inner])
        a, b = _matrices(left, (), outer, inner), _matrices(right, (), inner, 1)
        self._add(a, b, _matrices(out, (), outer, 1), out, call)

    def _add(self, a: Matrices, b: Matrices, c: Matrices, out: Ref, call: int) -> None:
        m, k, n = _count(a.rows), _count(a.columns), _count(b.columns)
        of_a, of_b = _per_thread(a.columns), _per_thread(b.rows)
        if of_a and of_b and not c.stack and k > 2 * (m + n) and m * k * n > 2**20:
            # A long sum, as a weight's gradient is: each thread adds the terms that it computed.
            a = a._replace(stack=of_a[0], columns=of_a[1])
            b = b._replace(stack=of_b[0], rows=of_b[1])
            self._add_sum_of_stack(a, b, out, call)
        else:
            self._multiply(a, b, c)

    def _add_sum_of_stack(self, a: Matrices, b: Matrices, out: Ref, call: int) -> None:
        """out = Σ a[i]·b[i], for stacks with a matrix for each thread."""
        m, n = _count(a.rows), _count(b.columns)
        parts = temporary(float32, THREADS, m, n)
        self._multiply(a, b, _matrices(parts.whole(), (THREADS,), 1, 1))
        strides = temporary(float32, *out.shape).strides
        total, *others = (
            Ref(parts, 4 * m * n * i, out.shape, strides, float32) for i in range(THREADS)
        )
        for other in others:
            self.schedule.add(Step("add", (total, other), out=out, call=call))
            total = out

    def _offset_table(self, walk: Walk) -> Address:
        """Offsets, with the last repeated so that a tile at the edge reads real memory."""
        if walk not in self.offsets:
            self.offsets[walk] = constant(np.pad(_offsets(walk), (0, TILE_ROWS), "edge"))
        return self.offsets[walk]

    def _multiply(self, a: Matrices, b: Matrices, c: Matrices) -> None:
        m, k, n, batches = _count(a.rows), _count(a.columns), _count(b.columns), _count(c.stack)
        needed = math.ceil(n / LANES)
        vectors = 1 if needed == 1 else 3 if WIDE and needed % 6 == 3 else 2
        width = vectors * LANES
        # A small b that is made of whole panels already is read where it lies.
        regular = len(b.rows) <= 1 and _stride(b.columns) == 4 and n % width == 0
        if regular and (n == width or k * abs(_stride(b.rows)) <= 2**15):
            start, stack, b_step, b_panel = b.start, _offsets(b.stack), _stride(b.rows), 4 * width
        else:
            (start, stack), b_step, b_panel = self._pack(b, width), 4 * width, 4 * width * k
        starts = constant(np.stack([_offsets(a.stack), stack, _offsets(c.stack)], 1))
        rows, columns = self._offset_table(a.rows), self._offset_table(a.columns)
        c_step = _stride(c.rows)

        # The threads divide the stack if they can, or else the rows, or else the columns.
        cycles = batches * max(m, TILE_ROWS) * k * max(n, width) / (2 * LANES)
        whole = [range(batches), range(m), range(n)]
        by_batch = batches >= THREADS and len(a.stack) and all(stride for _, stride in a.stack)
        axis = 0 if by_batch else 1 if m >= THREADS * TILE_ROWS else 2
        tables = []
        for span in shares(len(whole[axis]), cycles, (1, TILE_ROWS, width)[axis]):
            some, down, across = (span if i == axis else whole[i] for i in range(3))
            tables.append([
                a.start,
                start + across.start // width * b_panel,
                c.start + (down.start * c_step + 4 * across.start),
                starts + 24 * some.start, len(some),
                rows + 8 * down.start, columns,
                len(down), len(across), k, b_step, b_panel, c_step,
            ])  # fmt: skip
        launch = Launch(fixed(f"product({vectors})"), tables)
        self.schedule.append(launch, [a.start.buffer, start.buffer], [c.start.buffer])

    def _pack(self, b: Matrices, width: int) -> tuple[Address, Array]:
        """Schedule a copy of b in panels. Returns its start, and each matrix's offset in it."""
        # A write after the packing is in a later unit, so the last writer tells versions apart.
        key = b, width, self.schedule.writer.get(b.start.buffer)
        if key in self.packed:
            return self.packed[key]
        k, n = _count(b.rows), _count(b.columns)
        sources, places = np.unique(_offsets(b.stack), return_inverse=True)
        panels = temporary(float32, len(sources), math.ceil(n / width), k, width)
        starts = constant(np.stack([sources, np.arange(len(sources)) * panels.strides[0]], 1))
        turned = b.rows[-1:] == ((k, 4),) and _stride(b.columns) != 4
        by_batch, tables = len(sources) >= THREADS, []
        count, unit = (len(sources), 1) if by_batch else (k, LANES)
        for span in shares(count, panels.nbytes / 8, unit):
            some, down = (span, range(k)) if by_batch else (range(len(sources)), span)
            tables.append([
                b.start, Address(panels, 4 * width * down.start),
                starts + 16 * some.start, len(some),
                self._offset_table(b.rows) + 8 * down.start, len(down),
                n, _stride(b.columns), width, panels.strides[1], turned,
            ])  # fmt: skip
        self.schedule.append(Launch(fixed("pack"), tables), [b.start.buffer], [panels])
        self.packed[key] = Address(panels), places * panels.strides[0]
        return self.packed[key]


def _per_thread(walk: Walk) -> tuple[Walk, Walk] | None:
    """A walk as one part for each thread, and the walk within a part."""
    (size, stride), *rest = walk or [(1, 0)]
    if size % THREADS or THREADS == 1:
        return None
    return ((THREADS, size // THREADS * stride),), merged([(size // THREADS, stride), *rest])
