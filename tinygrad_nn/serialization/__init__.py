"""Checkpoints. `save` writes safetensors; `load` reads that and what `torch.save` writes.

docs/checkpoints.md describes the formats. Loading a file runs none of its contents.
"""

from __future__ import annotations

import contextlib
import io
import os
import stat
from collections.abc import Mapping
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, TypeAlias

from ..arrays.namespace import Array
from ..engine.state import wrap
from ..errors import on_first_use
from ..tensors.tensor import Tensor
from . import native
from .files import MAX_HEADER, CheckpointError, Source, replace

__all__ = ["save", "load", "CheckpointError"]

File: TypeAlias = str | os.PathLike[str] | IO[bytes]


def save(obj: Any, f: File) -> None:
    """Write tensors, arrays and plain values, nested in any dicts, lists and tuples.

    A path is replaced in one step: whatever happens, it holds either the old file or the new.
    """
    content = native.encode(obj)
    if isinstance(f, str | os.PathLike):
        replace(Path(os.path.realpath(f)), content)
    else:
        f.write(content)


def load(
    f: File, map_location: Any = None, *, weights_only: bool | None = None, mmap: bool | None = None
) -> Any:
    """Read what `save` or `torch.save` wrote, or any other safetensors file as a dict of tensors.

    Tensors arrive on the CPU unless `map_location` names a device, maps the saved device to one,
    or is a function `(tensor, saved device) -> tensor`. Only data is ever read, whatever
    `weights_only` says. With `mmap`, values stay on disk until they are used, and are not checked.
    """
    named = isinstance(f, str | os.PathLike)
    if mmap and not (isinstance(f, str | os.PathLike) and stat.S_ISREG(os.stat(f).st_mode)):
        raise ValueError("load: mmap=True needs the path of an ordinary file")

    def place(array: Array, saved_on: str) -> Tensor:
        x, where = wrap(array), map_location
        if callable(where):
            where = where(x, saved_on)
        return x.to(where.get(saved_on) if isinstance(where, Mapping) else where)

    with open(f, "rb") if isinstance(f, str | os.PathLike) else contextlib.nullcontext(f) as file:
        try:
            start = file.read(9)
            read = _reader(start)
            if file.seekable():
                file.seek(-len(start), os.SEEK_CUR)
            else:
                file = io.BytesIO(start + file.read())
            return read(Source(file, bool(mmap)), place)
        except CheckpointError as error:
            name = f if named else "the file"
            raise CheckpointError(f"load: {name} {error}") from error.__cause__


def _reader(start: bytes) -> Any:
    """The function that reads a file which starts with these nine bytes."""
    if start[8:] in b"{" and int.from_bytes(start[:8], "little") <= MAX_HEADER:
        return native.read
    from . import pytorch

    if start.startswith(b"PK\x03\x04"):
        return pytorch.read_zip
    if start.startswith(b"\x80"):
        return pytorch.read_legacy
    raise CheckpointError("is corrupt, or is not a file from safetensors or torch.save")


if not TYPE_CHECKING:
    __getattr__ = on_first_use(__name__, {})
