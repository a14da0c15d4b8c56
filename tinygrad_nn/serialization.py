"""Checkpoints: safetensors files whose metadata says how the tensors nest.

docs/checkpoints.md describes the format. Loading a file runs none of its contents.
"""

from __future__ import annotations

import contextlib
import json
import math
import os
import shutil
import zlib
from collections import Counter, OrderedDict
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np
import safetensors
import safetensors.numpy

from .arrays.dtypes import as_dtype
from .arrays.namespace import Array
from .engine.state import wrap
from .nn.parameter import Parameter
from .tensors.copying import copy_state, is_foreign
from .tensors.tensor import Tensor

File: TypeAlias = str | os.PathLike[str] | IO[bytes]

VERSION = 1
MAX_DEPTH = 100
MAX_HEADER = 100_000_000  # The safetensors library opens no file with a longer one.
_VERSION, _STRUCTURE, _CHECKSUM = (f"tinygrad_nn.{k}" for k in ("version", "structure", "crc32"))
_DTYPES = {
    "BOOL": "?", "U8": "u1", "I8": "i1", "I16": "<i2", "I32": "<i4", "I64": "<i8", "F16": "<f2",
    "F32": "<f4", "F64": "<f8",
}  # fmt: skip
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)


class CheckpointError(RuntimeError, ValueError):
    """A file that `load` cannot read. The message says why."""


def save(obj: Any, f: File) -> None:
    """Write tensors, arrays and plain values, nested in any dicts, lists and tuples.

    A path is replaced in one step: whatever happens, it holds either the old file or the new.
    """
    arrays: dict[str, Array] = {}
    structure = json.dumps(_encode(obj, (), arrays, {}), separators=(",", ":"))
    metadata = {
        "format": "pt",  # Tools in the PyTorch world look for this.
        _VERSION: str(VERSION),
        _STRUCTURE: structure,
        _CHECKSUM: _checksum(structure, arrays),
    }
    if len(json.dumps([metadata, *arrays])) + 200 * len(arrays) > MAX_HEADER:
        raise ValueError(
            "save: names and plain values take over 100 MB; keep long lists as tensors"
        )
    content = safetensors.numpy.save(arrays, metadata)
    if isinstance(f, str | os.PathLike):
        _replace(Path(os.path.realpath(f)), content)
    else:
        f.write(content)


def _encode(
    value: Any, path: tuple[Any, ...], arrays: dict[str, Array], names: dict[Tensor, str]
) -> Any:
    """value as JSON, with its tensors moved to `arrays` under their dotted paths.

    `names` has the name under which each trained tensor was first stored, to keep weights tied.
    """

    def inner(item: Any, key: Any) -> Any:
        return _encode(item, (*path, key), arrays, names)

    if len(path) > MAX_DEPTH:
        raise ValueError(f"save: the value holds itself, or nests more than {MAX_DEPTH} deep")
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | str):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else {"float": str(value)}
    if isinstance(value, list | tuple):
        items = [inner(item, i) for i, item in enumerate(value)]
        return items if isinstance(value, list) else {"tuple": items}
    if isinstance(value, Mapping):
        node: dict[str, Any] = {"dict": [[inner(x, p[0]) for x in p] for p in value.items()]}
        if isinstance(value, Counter):
            node["class"] = "Counter"
        if versions := getattr(value, "_metadata", None):
            node["metadata"] = inner(versions, "_metadata")
        return node
    value = copy_state(value) if is_foreign(value) else value
    name = ".".join(map(str, path)) if path else "value"
    if not isinstance(value, Tensor | np.ndarray):
        stateful = hasattr(value, "state_dict")
        fix = "save its state_dict()" if stateful else "use tensors, numbers, text, lists and dicts"
        raise TypeError(f"save: {name!r} is a {type(value).__name__}, which is not data; {fix}")
    while name in arrays or name == "__metadata__":
        name += "'"
    values = value._read("save") if isinstance(value, Tensor) else value
    # safetensors writes an array's memory as it lies, whatever its strides say.
    arrays[name] = np.asarray(values, as_dtype(values.dtype), order="C")
    if not isinstance(value, Tensor):
        return {"array": name}
    node = {"trained" if value.requires_grad else "tensor": name}
    if isinstance(value, Parameter):
        node["class"] = "Parameter"
    if value.requires_grad and names.setdefault(value, name) != name:
        node["same"] = names[value]
    return node


def _checksum(structure: str, arrays: dict[str, Array]) -> str:
    crc = zlib.crc32(structure.encode())
    for _, array in sorted(arrays.items()):
        crc = zlib.crc32(array, zlib.crc32(f"{array.dtype}{list(array.shape)}".encode(), crc))
    return f"{crc:08x}"


def _replace(path: Path, content: bytes) -> None:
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


def load(f: File, map_location: Any = None, *, weights_only: bool | None = None) -> Any:
    """Read what `save` wrote, or any other safetensors file as a dict of tensors.

    Tensors arrive on the CPU unless `map_location` names a device, maps "cpu" to one, or is a
    function `(tensor, "cpu") -> tensor`. Only data is ever read, whatever `weights_only` says.
    """
    named = isinstance(f, str | os.PathLike)

    def place(array: Array) -> Tensor:
        x, where = wrap(array), map_location
        if callable(where):
            where = where(x, "cpu")
        return x.to(where.get("cpu") if isinstance(where, Mapping) else where)

    try:
        structure, arrays = _parse(_read(f))
        return _decode(structure, arrays, {}, place, 0)
    except CheckpointError as error:
        raise CheckpointError(f"load: {f if named else 'the file'} {error}") from error.__cause__


def _read(f: File) -> bytes:
    """All of a file, unless its first bytes show that it is of no use."""
    if isinstance(f, str | os.PathLike):
        # A buffer would cost a copy of the file, but without one a pipe gives short reads.
        with open(f, "rb", buffering=0 if os.path.isfile(f) else -1) as file:
            return _read(file)
    start = f.read(9)
    if start[8:] not in b"{" or int.from_bytes(start[:8], "little") > MAX_HEADER:
        if start.startswith((b"PK\x03\x04", b"\x80")):
            raise CheckpointError(
                "is a pickle, or a zip of one as torch.save writes, and a pickle can run code. "
                "Convert it in PyTorch: safetensors.torch.save_file(state_dict, path)"
            )
        raise CheckpointError("is corrupt, or is not a safetensors file")
    if not f.seekable():
        return start + f.read()
    f.seek(-len(start), os.SEEK_CUR)  # Joining the two parts would copy the file.
    return f.read()


def _parse(content: bytes) -> tuple[Any, dict[str, Array]]:
    """A file's structure and its arrays."""
    end = 8 + int.from_bytes(content[:8], "little")
    try:
        _check_length(content, end)
        header = json.loads(content[8:end])
        metadata = header.pop("__metadata__", None) or {}
        if int(metadata.get(_VERSION, 0)) > VERSION:
            raise CheckpointError(
                f"is in a newer format, version {metadata[_VERSION]}, and this tinygrad_nn reads "
                f"up to version {VERSION}; upgrade it"
            )
        _check_length(
            content, end + max((x["data_offsets"][1] for x in header.values()), default=0)
        )
        entries = safetensors.deserialize(content)  # type: ignore[no-untyped-call]
        arrays = {name: _array(name, **entry) for name, entry in entries}
        if not {_VERSION, _STRUCTURE, _CHECKSUM} & metadata.keys():
            return {"dict": [[name, {"tensor": name}] for name in header]}, arrays
        if _checksum(metadata[_STRUCTURE], arrays) != metadata[_CHECKSUM]:
            raise CheckpointError("is corrupt: its contents do not match their checksum")
        return json.loads(metadata[_STRUCTURE]), arrays
    except CheckpointError:
        raise
    except (*_MALFORMED, safetensors.SafetensorError) as error:
        raise CheckpointError(f"is corrupt: its header cannot be read ({error})") from error


def _check_length(content: bytes, needed: int) -> None:
    if len(content) < needed:
        raise CheckpointError(
            f"is cut short: it has {len(content)} bytes of at least {needed}; copy or save it again"
        )


def _array(name: str, dtype: str, shape: list[int], data: bytearray) -> Array:
    if dtype == "BF16":  # The upper half of a float32.
        return (np.frombuffer(data, "<u2").astype(np.uint32) << 16).view(np.float32).reshape(shape)
    if dtype not in _DTYPES:
        raise CheckpointError(f"holds {name!r} as {dtype}, a dtype that tensors cannot have")
    return np.frombuffer(data, as_dtype(_DTYPES[dtype])).reshape(shape)


def _decode(
    node: Any,
    arrays: dict[str, Array],
    tensors: dict[str, Tensor],
    place: Callable[..., Tensor],
    depth: int,
) -> Any:
    """The inverse of `_encode`. Each array is handed out once; `tensors` has those that were."""

    def inner(child: Any, levels: int = 1) -> Any:
        return _decode(child, arrays, tensors, place, depth + levels)

    def tensor(name: str, trained: bool) -> Tensor:
        x = place(arrays.pop(name)).requires_grad_(trained)
        tensors[name] = Parameter(x, trained) if node.get("class") == "Parameter" else x
        return tensors[name]

    match node if depth <= MAX_DEPTH else {}:
        case None | int() | float() | str():
            return node
        case {"float": "inf" | "-inf" | "nan" as text}:
            return float(text)
        case list():
            return [inner(item) for item in node]
        case {"tuple": list(items)}:
            return tuple(inner(item) for item in items)
        case {"dict": list(pairs)} if all(type(pair) is list for pair in pairs):
            values = [inner(pair, 0) for pair in pairs]  # A pair is not a level of nesting.
            versions = inner(node["metadata"]) if "metadata" in node else None
            with contextlib.suppress(TypeError, ValueError):
                return _mapping(dict(values), node.get("class"), versions)
        case {"same": str(first)} if first in tensors:
            return tensors[first]
        case {"array": str(name)} if name in arrays:
            return arrays.pop(name)
        case {"tensor": str(name)} if name in arrays:
            return tensor(name, False)
        case {"trained": str(name)} if name in arrays and arrays[name].dtype.kind == "f":
            return tensor(name, True)
    raise CheckpointError("is corrupt: its structure is not one that save writes")


def _mapping(items: dict[Any, Any], kind: Any, versions: Any) -> dict[Any, Any]:
    if versions is None:
        return Counter(items) if kind == "Counter" else items
    state: Any = OrderedDict(items)  # Unlike a dict, it can have an attribute.
    state._metadata = versions
    return state  # type: ignore[no-any-return]
