"""Readers for the files that the data sets come in. A file's own claims are checked first."""

from __future__ import annotations

import gzip
import io
import math
import os
import struct
import tarfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from ..arrays.namespace import Array

MAX_BYTES = 2**30  # For one file, unpacked. The largest in these data sets has 154 MB.
_CIFAR_PIXELS = 3 * 32 * 32


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    """Name the file in whatever its contents make go wrong."""
    try:
        yield
    except (ValueError, EOFError, gzip.BadGzipFile, zlib.error, tarfile.TarError) as error:
        raise ValueError(f"cannot read {path}: {error}. Delete it and get it again.") from error


@contextmanager
def _unpacked(path: Path) -> Iterator[io.BufferedIOBase]:
    with open(path, "rb") as raw:
        yield gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw


def read_idx(path: Path, ndim: int) -> Array:
    """The bytes of an IDX file, gzipped or not, as an array with `ndim` axes."""
    with _unpacked(path) as file, _reading(path):
        header = file.read(4 + 4 * ndim)
        if header[:4] != bytes((0, 0, 8, ndim)) or len(header) < 4 + 4 * ndim:
            raise ValueError(f"it is not an IDX file of bytes with {ndim} axes")
        shape = struct.unpack(f">{ndim}I", header[4:])
        if math.prod(n or 1 for n in shape) > MAX_BYTES:
            raise ValueError(f"its header claims shape {shape}, which is over {MAX_BYTES} bytes")
        values = np.empty(math.prod(shape), np.uint8)
        if file.readinto(values.data) < values.size or file.read(1):
            raise ValueError(f"its length does not match shape {shape}, which its header claims")
        return values.reshape(shape)


def read_cifar(path: Path, names: Sequence[str], labels: int = 1) -> tuple[Array, Array]:
    """Images [n, 32, 32, 3] and labels from the named batches, in a folder or a tar archive.

    A record starts with this many `labels`, and the last of them is returned.
    """
    batches, record = {}, labels + _CIFAR_PIXELS
    with _reading(path):
        if path.is_dir():
            for name in names:
                _check_cifar_size(name, (path / name).stat().st_size, record)
                batches[name] = (path / name).read_bytes()
        else:
            with _unpacked(path) as file:
                batches = _read_tar(file, names, record)
        if missing := [name for name in names if name not in batches]:
            raise ValueError(f"it lacks {', '.join(missing)}")
    records = np.frombuffer(b"".join(batches[name] for name in names), np.uint8)
    records = records.reshape(-1, record)
    images = records[:, labels:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1).copy()
    return images, records[:, labels - 1]


def _read_tar(file: io.BufferedIOBase, names: Sequence[str], record: int) -> dict[str, bytes]:
    """The named batches, read in place: nothing that an archive names is ever written to disk.

    `tarfile.open` would believe any size that a header claims, and would skip gzip's checksum.
    """
    batches = {}
    while any(block := file.read(tarfile.BLOCKSIZE)):
        member = tarfile.TarInfo.frombuf(block, "utf-8", "replace")
        name, size = member.name.rpartition("/")[2], member.size
        if not 0 <= size <= MAX_BYTES:
            raise ValueError(f"a header claims {size} bytes, and the limit is {MAX_BYTES}")
        end = file.tell() + size + -size % tarfile.BLOCKSIZE
        if name in names and member.isfile():
            _check_cifar_size(name, size, record)
            batches[name] = file.read(size)
            if len(batches[name]) < size:
                raise ValueError(f"it ends within {name}")
        file.seek(end)
    file.seek(0, os.SEEK_END)  # gzip compares its checksum on reaching the end.
    return batches


def _check_cifar_size(name: str, size: int, record: int) -> None:
    if size % record or not 0 < size <= MAX_BYTES:
        raise ValueError(
            f"{name} has {size} bytes, not whole records of {record}, up to {MAX_BYTES}"
        )
