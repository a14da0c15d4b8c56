"""Our own format: a safetensors file whose metadata says how the tensors nest."""

from __future__ import annotations

import contextlib
import json
import math
import zlib
from collections import Counter, OrderedDict
from collections.abc import Mapping
from typing import Any

import numpy as np
import safetensors.numpy

from ..arrays.dtypes import FLOATS, Named, as_dtype
from ..arrays.namespace import Array
from ..nn.parameter import Parameter
from ..tensors.copying import copy_state, is_foreign
from ..tensors.tensor import Tensor
from .files import ITEM_SIZES, MALFORMED, MAX_HEADER, CheckpointError, Place, Source, typed

VERSION = 1
MAX_DEPTH = 100
_VERSION, _STRUCTURE, _CHECKSUM = (f"tinygrad_nn.{k}" for k in ("version", "structure", "crc32"))
_DTYPES = {
    "BOOL": "bool", "U8": "uint8", "I8": "int8", "I16": "int16", "I32": "int32", "I64": "int64",
    "F16": "float16", "BF16": "bfloat16", "F32": "float32", "F64": "float64",
}  # fmt: skip


def encode(obj: Any) -> bytes:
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
    return safetensors.numpy.save(arrays, metadata)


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
    if isinstance(value, Named):
        raise TypeError(f"save: {name!r} is the dtype {value}, which is not data; save its .name")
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
        crc = zlib.crc32(f"{array.dtype}{list(array.shape)}".encode(), crc)
        crc = zlib.crc32(array.reshape(-1).view(np.uint8), crc)
    return f"{crc:08x}"


def read(source: Source, place: Place) -> Any:
    try:
        structure, arrays = _parse(source)
    except CheckpointError:
        raise
    except MALFORMED as error:
        raise CheckpointError(f"is corrupt: its header cannot be read ({error})") from error
    return _decode(structure, arrays, {}, place, 0)


def _parse(source: Source) -> tuple[Any, dict[str, Array]]:
    """A file's structure and its arrays. The library's readers would hold the file twice."""
    header = json.loads(source.read(int.from_bytes(source.read(8), "little")).decode())
    metadata = header.pop("__metadata__", None) or {}
    if int(metadata.get(_VERSION, 0)) > VERSION:
        raise CheckpointError(
            f"is in a newer format, version {metadata[_VERSION]}, and this tinygrad_nn reads "
            f"up to version {VERSION}; upgrade it"
        )
    entries = sorted(header.items(), key=lambda item: item[1]["data_offsets"])
    start, end = source.file.tell(), 0
    for name, entry in entries:
        end = _end_of(name, entry, end)
    source.check_reaches(start + end)
    if start + end < source.end:
        raise CheckpointError("is corrupt: it goes on after its last tensor")
    arrays, ours = {}, bool({_VERSION, _STRUCTURE, _CHECKSUM} & metadata.keys())
    for name, entry in entries:
        first, last = entry["data_offsets"]
        raw = source.take(start + first, last - first)
        arrays[name] = typed(raw, _DTYPES[entry["dtype"]], ours).reshape(entry["shape"])
    if not ours:
        return {"dict": [[name, {"tensor": name}] for name in header]}, arrays
    if source.map is None and _checksum(metadata[_STRUCTURE], arrays) != metadata[_CHECKSUM]:
        raise CheckpointError("is corrupt: its contents do not match their checksum")
    return json.loads(metadata[_STRUCTURE]), arrays


def _end_of(name: str, entry: dict[str, Any], start: int) -> int:
    """Where a tensor's bytes end. They must start where those before them ended."""
    dtype, shape = entry["dtype"], entry["shape"]
    if dtype not in _DTYPES:
        raise CheckpointError(f"holds {name!r} as {dtype}, a dtype that tensors cannot have")
    if type(shape) is list and len(shape) <= 64 and all(type(n) is int and n >= 0 for n in shape):
        end: int = start + math.prod(shape) * ITEM_SIZES[_DTYPES[dtype]]
        if entry["data_offsets"] == [start, end]:
            return end
    raise CheckpointError(f"is corrupt: the shape of {name!r} does not fit its bytes")


def _decode(
    node: Any,
    arrays: dict[str, Array],
    tensors: dict[str, Tensor],
    place: Place,
    depth: int,
) -> Any:
    """The inverse of `_encode`. Each array is handed out once; `tensors` has those that were."""

    def inner(child: Any, levels: int = 1) -> Any:
        return _decode(child, arrays, tensors, place, depth + levels)

    def tensor(name: str, trained: bool) -> Tensor:
        x = place(arrays.pop(name), "cpu").requires_grad_(trained)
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
        case {"trained": str(name)} if name in arrays and arrays[name].dtype.kind in FLOATS:
            return tensor(name, True)
    raise CheckpointError("is corrupt: its structure is not one that save writes")


def _mapping(items: dict[Any, Any], kind: Any, versions: Any) -> dict[Any, Any]:
    if versions is None:
        return Counter(items) if kind == "Counter" else items
    state: Any = OrderedDict(items)  # Unlike a dict, it can have an attribute.
    state._metadata = versions
    return state  # type: ignore[no-any-return]
