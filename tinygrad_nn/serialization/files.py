"""Files as bytes: reading no more than one holds, and replacing one in a single step."""

from __future__ import annotations

import mmap
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import IO, TypeAlias

import numpy as np

from ..arrays.dtypes import as_dtype
from ..arrays.namespace import Array
from ..tensors.tensor import Tensor

MAX_HEADER = 100_000_000  # Bytes of names and plain values. It is safetensors' own limit.
MALFORMED = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)
ITEM_SIZES = {
    "bool": 1, "uint8": 1, "int8": 1, "int16": 2, "int32": 4, "int64": 8, "float16": 2,
    "bfloat16": 2, "float32": 4, "float64": 8,
}  # fmt: skip
_CHUNK = 2**18

Place: TypeAlias = Callable[[Array, str], Tensor]  # From values and the device they were saved on.


class CheckpointError(RuntimeError, ValueError):
    """A file that `load` cannot read. The message says why."""


class Source:
    """An open file. Every length that the file states is checked here before memory is taken."""

    def __init__(self, file: IO[bytes], mapped: bool) -> None:
        self.file, self.start = file, file.tell()
        self.end = file.seek(0, os.SEEK_END)
        file.seek(self.start)
        self.unclaimed = self.end - self.start
        # Copy on write, so that changing a tensor does not change the file.
        mapped = mapped and self.end > 0
        self.map = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY) if mapped else None

    def check_reaches(self, end: int) -> None:
        if end > self.end:
            raise CheckpointError(
                f"is cut short: it has {self.end - self.start} bytes of at least "
                f"{end - self.start}; copy or save it again"
            )

    def read(self, n: int) -> bytes:
        self.check_reaches(self.file.tell() + n)
        return self.file.read(n)

    def claim(self, n: int) -> None:
        """No two tensors may be read from the same bytes, so all of them fit in the file's size."""
        if not 0 <= n <= self.unclaimed:
            raise CheckpointError("is cut short or corrupt: it claims more values than it holds")
        self.unclaimed -= n

    def take(self, at: int, n: int) -> Array:
        """n bytes from a position, read straight into the array that a tensor will keep."""
        self.check_reaches(at + n)
        self.claim(n)
        if self.map is not None:
            return np.frombuffer(self.map, np.uint8, n, at)
        raw, done = np.empty(n, np.uint8), 0
        self.file.seek(at)
        while done < n:
            if not (chunk := self.file.read(min(_CHUNK, n - done))):
                raise CheckpointError("is cut short: it shrank while it was being read")
            raw.data[done : done + len(chunk)] = chunk
            done += len(chunk)
        return raw


def typed(raw: Array, dtype: str, ours: bool = False) -> Array:
    """Bytes as a vector of one of the dtypes in `ITEM_SIZES`."""
    if dtype == "bfloat16" and not ours:  # As a float32, so that no extra is needed to read it.
        return np.left_shift(raw.view("<u2"), 16, dtype=np.uint32).view(np.float32)
    if dtype == "bool" and raw.max(initial=0) > 1:
        raise CheckpointError("is corrupt: a bool is neither 0 nor 1")
    return np.require(raw.view(as_dtype(dtype)), requirements="A")


def replace(path: Path, content: bytes) -> None:
    if path.exists() and not path.is_file():  # A pipe or a device must stay what it is.
        path.write_bytes(content)
        return
    if not path.parent.is_dir():
        raise FileNotFoundError(f"save: there is no directory {path.parent}; create it first")
    draft = path.with_name(f".{os.urandom(8).hex()}.saving")
    try:
        with open(draft, "xb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)
