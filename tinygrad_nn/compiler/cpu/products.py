"""Matrix products of views, convolutions among them, as launches of one kernel.

BLAS would need each window copied out first, and a second pool of threads. It does them only
where `machine.OWN_PRODUCTS` says so.
"""

from __future__ import annotations

import collections
import functools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ...arrays.dtypes import DType, float32, float64
from ...arrays.namespace import Array
from ..program.access import Walk, merged
from ..program.steps import Ref, Step, leaves
from .cache import fixed
from .launch import Address, Launch, constant, shares, temporary
from .machine import OWN_PRODUCTS, WIDE, lanes_of

if TYPE_CHECKING:
    from .lowering import Lowering

SHARED_BY_BLAS = 2**18  # Multiplications, above which BLAS wakes its threads.
PANEL, A_BLOCK = 2**15, 2**18  # The bytes of B and of A that stay in the L1 and the L2 cache.
BLOCK = 96  # Rows of A that are used at a time.
FEW, SHORT = 8, 288  # Rows of A, up to which B is not worth packing at all, or not ahead of time.


class Matrices(NamedTuple):
    """A stack of matrices, with each of its three indices spread over any number of axes."""

    start: Address
    stack: Walk
    rows: Walk
    columns: Walk
    dtype: DType

    def stride(self, walk: Walk) -> int:
        """That of the outermost axis. A single element counts as contiguous."""
        return walk[0][1] if walk else self.dtype.itemsize


def _matrices(ref: Ref, stack: tuple[int, ...], rows: int, columns: int) -> Matrices:
    """`rows` and `columns` count the last axes of a view. The rest are broadcast to `stack`."""
    axes = [(n, stride if n > 1 else 0) for n, stride in zip(ref.shape, ref.strides)]
    own = [0] * len(stack) + [stride for _, stride in axes[: -rows - columns]]
    walks = (
        zip(stack, own[len(own) - len(stack) :]),
        axes[-rows - columns : -columns],
        axes[-columns:],
    )
    stacked, down, across = map(merged, walks)
    return Matrices(Address(ref.buffer, ref.offset), stacked, down, across, ref.dtype)


def _suitable(*refs: Ref) -> bool:
    floats = {x.dtype for x in refs} in ({float32}, {float64})
    return floats and all(len(x.shape) > 1 and 0 not in x.shape for x in refs)


def _permuted(x: Ref, axes: list[int]) -> Ref:
    shape, strides = (tuple(sizes[axis] for axis in axes) for sizes in (x.shape, x.strides))
    return replace(x, shape=shape, strides=strides)


def _t(x: Ref) -> Ref:
    return _permuted(x, [1, 0])


def _count(walk: Walk) -> int:
    return math.prod(size for size, _ in walk)


def _offsets(walk: Walk) -> Array:
    offsets = np.zeros(1, np.int64)
    for size, stride in walk:
        offsets = (offsets[:, None] + np.arange(size) * stride).ravel()
    return offsets


@functools.lru_cache(256)
def _shared_offsets(walk: Walk) -> Address:
    return constant(_offsets(walk))


def _offset_table(walk: Walk) -> Address:
    """A longer table serves as well, so batches of many sizes share a few."""
    (size, stride), *rest = walk or [(1, 0)]
    return _shared_offsets(((1 << (size - 1).bit_length(), stride), *rest))


@functools.lru_cache(256)
def stack_table(*walks: Walk) -> Address:
    """For each matrix of a stack, its offset in each operand."""
    return constant(np.stack(list(map(_offsets, walks)), 1))


def work(step: Step) -> int:
    """The multiplications in a step, if it is a product."""
    if step.name in ("matmul", "add_product"):
        out, left = (step.out, step.args[0]) if step.out else step.args[:2]
        return math.prod(out.shape) * int(left.shape[-1])
    if step.name == "window_products":
        columns = sum(x.shape[-1] for x in leaves(step.results, Ref) if x.shape)
        return int(math.prod(step.args[0].shape) * columns)
    return 0


def _all_steps(steps: list[Step]) -> Iterator[Step]:
    for step in steps:
        yield step
        yield from _all_steps(step.body)


def blas_leads(steps: list[Step]) -> bool:
    """Whether BLAS will wake its threads for a product, and so should have the cores."""
    return not OWN_PRODUCTS and any(work(step) > SHARED_BY_BLAS for step in _all_steps(steps))


class Products:
    def __init__(self, schedule: Lowering) -> None:
        self.schedule = schedule
        self.packed: dict[Any, tuple[Address, Walk]] = {}  # So that a weight is packed only once.
        self.uses: collections.Counter[Any] = collections.Counter()  # Of each right factor.

    def add(self, step: Step) -> bool:
        """Schedule a step, if it is a product that the kernel does."""
        if not OWN_PRODUCTS:
            return False
        if step.name == "window_products":
            return self._add_windows(step)
        if step.name not in ("matmul", "add_product"):
            return False
        out, left, right = (step.out, *step.args) if step.out else step.args
        if not _suitable(left, right, out) or out.buffer in (left.buffer, right.buffer):
            return False
        a, b, c = (_matrices(x, out.shape[:-2], 1, 1) for x in (left, right, out))
        if c.stride(c.columns) != out.dtype.itemsize:
            return False
        if step.out is None:
            self._multiply(a, b, c, adding=True)
        elif self._pays_transposed(left, right):
            turned = temporary(out.dtype, *out.shape[::-1]).whole()
            a, b, c = (_matrices(x, (), 1, 1) for x in (_t(right), _t(left), turned))
            self._multiply(a, b, c)
            self.schedule.add(Step("assign", (_t(turned),), out=out, call=step.call))
        else:
            self._add(a, b, c, out, step.call)
        return True

    def _pays_transposed(self, left: Ref, right: Ref) -> bool:
        """Whether (Bᵀ·Aᵀ)ᵀ is faster. For a few rows, packing B would be most of the work."""
        if len(left.shape) + len(right.shape) > 4 or self.schedule.outer:
            return False
        if right.strides[0] != right.dtype.itemsize:
            return False
        (m, k), n = left.shape, right.shape[1]
        return m <= FEW and min(k, n) >= 4 * m and self.uses[right.buffer] <= 2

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
        of_a, of_b = (_per_thread(x, self.schedule.threads) for x in (a.columns, b.rows))
        if (
            of_a
            and of_b
            and not c.stack
            and not self.schedule.outer
            and k > 2 * (m + n)
            and m * k * n > 2**20
        ):
            # A long sum, as a weight's gradient is: each thread adds the terms that it computed.
            a = a._replace(stack=of_a[0], columns=of_a[1])
            b = b._replace(stack=of_b[0], rows=of_b[1])
            self._add_sum_of_stack(a, b, out, call)
        else:
            self._multiply(a, b, c)

    def _add_sum_of_stack(self, a: Matrices, b: Matrices, out: Ref, call: int) -> None:
        """out = Σ a[i]·b[i], for stacks with a matrix for each thread."""
        m, n, threads = _count(a.rows), _count(b.columns), self.schedule.threads
        parts = temporary(out.dtype, threads, m, n)
        self._multiply(a, b, _matrices(parts.whole(), (threads,), 1, 1))
        strides = temporary(out.dtype, *out.shape).strides
        total, *others = (
            Ref(parts, parts.strides[0] * i, out.shape, strides, out.dtype) for i in range(threads)
        )
        for other in others:
            self.schedule.add(Step("add", (total, other), out=out, call=call))
            total = out

    def _multiply(self, a: Matrices, b: Matrices, c: Matrices, adding: bool = False) -> None:
        m, k, n, batches = _count(a.rows), _count(a.columns), _count(b.columns), _count(c.stack)
        dtype, size, lanes = a.dtype, a.dtype.itemsize, lanes_of(a.dtype)
        (height, vectors), threads = _tile(m, math.ceil(n / lanes)), self.schedule.threads
        width = vectors * lanes
        depth, block = _evenly(k, PANEL // (size * width)), BLOCK // height * height
        # The threads divide the stack if they can, or else the rows, or else the columns.
        by_batch = batches % threads == 0 or batches > 4 * threads
        axis = 0 if by_batch else 1 if m >= threads * height else 2

        start, stack, packs_b = b.start, b.stack, ""
        b_step, b_panel = b.stride(b.rows), width * b.stride(b.columns)
        lies = len(b.rows) <= 1 and {b_panel // width: "rows", b_step: "columns"}.get(size)
        in_panels = len(b.rows) <= 1 and b.stride(b.columns) == size and n % width == 0
        if in_panels and (n == width or k * abs(b_step) <= PANEL):
            pass  # A small b is read where it lies.
        elif lies and m <= SHORT and (by_batch or n >= 2 * threads * width) and self._used_once(b):
            # Each thread packs its own columns, and uses each panel while it is in the cache.
            packs_b, block, axis = lies, m + -m % height, 0 if by_batch else 2
            depth = _evenly(k, min(depth, A_BLOCK // (size * block)))
        else:
            (start, stack), b_step, b_panel = self._pack(b, width), size * width, size * width * k
        packs_a = _packing_of(a, n)

        starts, c_step = stack_table(a.stack, stack, c.stack), c.stride(c.rows)
        rows, columns = _offset_table(a.rows), _offset_table(a.columns)
        cycles = batches * max(m, height) * k * max(n, width) / (2 * lanes)
        whole, tables = [range(batches), range(m), range(n)], []
        for span in shares(len(whole[axis]), cycles, threads, (1, height, width)[axis]):
            some, down, across = (span if i == axis else whole[i] for i in range(3))
            tables.append([
                a.start,
                start + across.start // width * b_panel,
                c.start + (down.start * c_step + size * across.start),
                starts + 24 * some.start, len(some),
                rows + 8 * down.start, columns,
                len(down), len(across), k, b_step, b_panel, c_step, depth, block, int(adding),
                Address(temporary(dtype, block, depth + 16)) if packs_a else 0,
                Address(temporary(dtype, depth + 16, width)) if packs_b else 0,
            ])  # fmt: skip
        kernel = fixed(f"tiles.product({dtype}, {height}, {vectors}, {packs_a!r}, {packs_b!r})")
        reads = [a.start.buffer, start.buffer, *[c.start.buffer] * adding]
        self.schedule.append(Launch(kernel, tables), reads, [c.start.buffer])

    def _used_once(self, b: Matrices) -> bool:
        """Otherwise it is better packed once for all its uses."""
        schedule, buffer = self.schedule, b.start.buffer
        return self.uses[buffer] <= 2 and not (schedule.outer and buffer not in schedule.changing)

    def _pack(self, b: Matrices, width: int) -> tuple[Address, Walk]:
        """Schedule a copy of b in panels. Returns its start, and the walk of its stack."""
        schedule = self.schedule
        if schedule.outer and b.start.buffer not in schedule.changing:  # Once for every turn.
            return schedule.outer.products._pack(b, width)
        # A write after the packing is in a later unit, so the last writer tells versions apart.
        key = b, width, schedule.writer.get(b.start.buffer)
        if key in self.packed:
            return self.packed[key]
        k, n, size = _count(b.rows), _count(b.columns), b.dtype.itemsize
        distinct = tuple([axis for axis in b.stack if axis[1]])  # Not those that are broadcast.
        count = _count(distinct)
        panels = temporary(b.dtype, count, math.ceil(n / width), k, width)
        starts = stack_table(distinct, ((count, panels.strides[0]),))
        turned = b.rows[-1:] == ((k, size),) and b.stride(b.columns) != size
        by_batch, tables = count >= schedule.threads, []
        total, unit = (count, 1) if by_batch else (k, lanes_of(b.dtype))
        for span in shares(total, panels.nbytes / 8, schedule.threads, unit):
            some, down = (span, range(k)) if by_batch else (range(count), span)
            tables.append([
                b.start, Address(panels, size * width * down.start),
                starts + 16 * some.start, len(some),
                _offset_table(b.rows) + 8 * down.start, len(down),
                n, b.stride(b.columns), width, panels.strides[1],
            ])  # fmt: skip
        schedule.append(
            Launch(fixed(f"tiles.pack({b.dtype}, {turned})"), tables), [b.start.buffer], [panels]
        )
        stack, step = [], panels.strides[0]
        for length, stride in reversed(b.stack):
            stack.append((length, step * bool(stride)))
            step *= length if stride else 1
        self.packed[key] = Address(panels), tuple(stack[::-1])
        return self.packed[key]


def _packing_of(a: Matrices, n: int) -> str:
    """A is copied if it is used often, and its strides would crowd it into a few cache sets."""
    size, m, k = a.dtype.itemsize, _count(a.rows), _count(a.columns)
    if a.rows == ((m, size),) and abs(a.stride(a.columns)) * k >= PANEL and n >= 64:
        return "columns"
    crowded = a.columns == ((k, size),) and m > 64 and a.rows[-1][1] % 4096 == 0
    return "rows" if crowded and n >= 256 else ""


def _evenly(total: int, most: int) -> int:
    """The size of as few equal parts as there can be."""
    return math.ceil(total / math.ceil(total / most))


def _tile(m: int, needed: int) -> tuple[int, int]:
    """The rows and the vectors of a tile, for m rows of so many vectors."""
    if needed == 1:
        return 8, 1
    if WIDE:
        return 8, 3 if needed % 6 == 3 else 2
    # What is computed, with its padding, times a cost for each value.
    costs = {(6, 2): 1, (4, 2): 1.05, (4, 3): 1.05}
    return min(costs, key=lambda x: (m + -m % x[0]) * (needed + -needed % x[1]) * costs[x])


def _per_thread(walk: Walk, threads: int) -> tuple[Walk, Walk] | None:
    """A walk as one part for each thread, and the walk within a part."""
    (size, stride), *rest = walk or [(1, 0)]
    if size % threads or threads == 1:
        return None
    return ((threads, size // threads * stride),), merged([(size // threads, stride), *rest])
