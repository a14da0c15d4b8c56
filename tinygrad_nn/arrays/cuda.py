"""The CuPy namespace. Nothing in a training step waits for the GPU, not even a range check.

CuPy wraps an index that is out of range, so a bad one is no memory fault, but is no error either.
A check therefore leaves its verdict on the device. Updates consult it there, and the host learns
of it at the next read.
"""

from __future__ import annotations

import importlib
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..errors import ShapeError
from .dtypes import FLOATS, accumulator
from .namespace import XP, Array, Index, Namespace
from .sparse import Rows


def _dtype(*operands: Any) -> np.dtype[Any]:
    """The dtype of arithmetic on these arrays and numbers."""
    return np.result_type(*(getattr(x, "dtype", x) for x in operands))


class CuPy(Namespace):
    def __init__(self, library: Any) -> None:
        super().__init__(library)
        self._lock = threading.Lock()
        # The error and message of each kind of check since the last read, numbered in order.
        self._unread: dict[tuple[type[Exception], str], int] = {}
        # On the device: whether all have passed; if not, the first to fail, and on what value.
        self._passed = self._true = library.full((), True, bool)
        self._failed = self._offender = library.zeros((), np.int64)

    def to_host(self, array: Array) -> Array:
        self._report()
        return array.get()

    def synchronize(self) -> None:
        self.library.cuda.Device().synchronize()
        self._report()

    def address(self, x: Array) -> int:
        return x.data.ptr  # type: ignore[no-any-return]

    def erf64(self, x: Array) -> Array:
        return importlib.import_module("cupyx.scipy.special").erf(x)

    # Where CuPy's answer is not NumPy's.

    def assign(self, target: Array, source: Array) -> Array:
        """CuPy may use memcpy, whose result is undefined if the two overlap."""
        shared = type(source) is self.array_type and self.library.may_share_memory(target, source)
        return super().assign(target, source.copy() if shared else source)

    def floor_divide(self, a: Array, b: Array, out: Array | None = None) -> Array:
        if _dtype(a, b).kind != "f":
            return self.library.floor_divide(a, b, out=out)
        return self._divmod(a, b, out, quotient=True)

    def remainder(self, a: Array, b: Array, out: Array | None = None) -> Array:
        if _dtype(a, b).kind != "f":
            return self.library.remainder(a, b, out=out)
        return self._divmod(a, b, out, quotient=False)

    def _divmod(xp: XP, a: Array, b: Array, out: Array | None, quotient: bool) -> Array:
        """a // b or a % b from fmod, which is exact. CuPy's own round a / b first."""
        dtype = _dtype(a, b)
        wide = np.promote_types(dtype, np.float32)
        a, b = (x if type(x) is xp.array_type else xp.full((), x, dtype) for x in (a, b))
        a, b = a.astype(wide, copy=False), b.astype(wide, copy=False)
        rest = xp.library.fmod(a, b)
        wrong_sign = (rest != 0) & ((rest < 0) != (b < 0))  # fmod has a's sign, and % has b's.
        if quotient:
            nearly = (a - rest) / b - wrong_sign  # A whole number, but for rounding.
            whole = xp.floor(nearly)
            whole = whole + (nearly - whole > 0.5)
            y = xp.where(b == 0, a / b, xp.library.copysign(whole, a / b))
        else:
            y = xp.library.copysign(xp.where(wrong_sign, rest + b, rest), b)
        return y.astype(dtype, copy=False) if out is None else xp.assign(out, y)

    def power(self, a: Array, b: Array, out: Array | None = None) -> Array:
        """CuPy gives 0 for an integer to a negative power."""
        if _dtype(a, b).kind == "i":
            message = "Integers to negative integer powers are not allowed, as {} is; use .float()"
            if type(b) is self.array_type:
                self.check_range(b, 0, np.iinfo(np.int64).max, message, error=ShapeError)
            elif b < 0:
                raise ShapeError(message.format(b))
        return self.library.power(a, b, out=out)

    def argmax(self, x: Array, axis: int | None = None, keepdims: bool = False) -> Index:
        return self._first_nan_or(self.library.argmax, x, axis, keepdims)

    def argmin(self, x: Array, axis: int | None = None, keepdims: bool = False) -> Index:
        return self._first_nan_or(self.library.argmin, x, axis, keepdims)

    def _first_nan_or(xp: XP, search: Any, x: Array, axis: int | None, keepdims: bool) -> Index:
        """Of several NaNs, CuPy may pick any."""
        found = search(x, axis, keepdims=keepdims)
        if x.dtype.kind not in FLOATS:
            return found
        nan = xp.isnan(x)
        first = nan.argmax(axis, keepdims=keepdims)
        return xp.where(nan.any(axis, keepdims=keepdims), first, found)

    # Checks that raise later.

    def check_range(
        xp: XP,
        index: Index,
        low: int,
        high: int,
        message: str,
        ignore: int | None = None,
        error: type[Exception] = IndexError,
    ) -> None:
        if not index.size:
            return
        flat = index.astype(np.int64, copy=False).reshape(-1)
        good = (flat >= low) & (flat < high)
        if ignore is not None:
            good |= flat == ignore
        with xp._lock:
            number = xp._unread.setdefault((error, message), len(xp._unread))
            xp._failed = xp.where(xp._passed, number, xp._failed)
            xp._offender = xp.where(xp._passed, flat.take(good.argmin()), xp._offender)
            xp._passed = xp._passed & good.all()

    def _report(self) -> None:
        """Raise for the first check that has failed since the last read, and start afresh."""
        with self._lock:
            unread, passed = list(self._unread), self._passed
            self._unread, self._passed = {}, self._true
            if unread and not passed.item():
                error, message = unread[self._failed.item()]
                late = error(message.format(self._offender.item()))
                late.add_note("The GPU found this earlier, and has held back updates since.")
                raise late

    def checks_pass(self) -> Index:
        """A bool on the device: whether every check since the last read has passed."""
        return self._passed

    # A trace runs through these two with its own `xp`, so a compiled step holds back as well.

    def if_checks_pass(xp: XP, new: Array, old: Array) -> Array:
        return xp.where(xp.checks_pass(), new, old)

    def update(
        xp: XP, rule: Callable[..., None], grad: Array, arrays: Sequence[Array], numbers: Any
    ) -> None:
        passed, drafts = xp.checks_pass(), [xp.copy(array, "K") for array in arrays]
        rule(xp, grad, *drafts, *numbers)
        for array, draft in zip(arrays, drafts):
            array[...] = xp.where(passed, draft, array)

    # Indexing by arrays.

    def take(self, x: Array, index: tuple[Any, ...]) -> Array:
        taken = x[index]  # What CuPy itself refuses is raised now, and not again later.
        for axis, (size, part) in enumerate(zip(x.shape, index)):
            if hasattr(part, "shape"):
                message = f"index {{}} is out of bounds for axis {axis} with size {size}"
                self.check_range(part, -size, size, message)
        return taken

    def put(self, x: Array, index: tuple[Any, ...], values: Array) -> None:
        old = self.take(x, index)
        x[index] = self.if_checks_pass(values, old)

    def update_rows(
        xp: XP, rule: Callable[..., None], grad: Rows, arrays: Sequence[Array], numbers: Any
    ) -> None:
        """Counting the distinct rows would wait. So every use of a row makes the same update."""
        ids = grad.ids
        leader = xp.empty(grad.shape[:1], np.int64)
        leader[ids] = xp.arange(len(ids))  # Of the uses of one row, any one lands.
        places, dtype = leader[ids], grad.source.dtype
        total = xp.zeros((len(ids), grad.shape[1]), accumulator(dtype, len(ids)))
        xp.add_rows(total, places, grad.source, grad.picks, grad.weights)
        rows = [array[ids] for array in arrays]
        xp.update(rule, xp.astype(total, dtype)[places], rows, numbers)
        for array, changed in zip(arrays, rows):
            array[ids] = changed
