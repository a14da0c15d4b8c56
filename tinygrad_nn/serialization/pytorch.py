"""What `torch.save` writes: a pickle, and beside it the storages that its tensors are views of."""

from __future__ import annotations

import contextlib
import io
import math
import re
import struct
import zipfile
import zlib
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import dtypes
from ..arrays.devices import device
from ..arrays.namespace import Array
from ..engine.state import wrap
from ..engine.views import share_storage
from ..nn.parameter import Parameter
from ..tensors.size import Size
from ..tensors.tensor import Tensor
from .files import ITEM_SIZES, MALFORMED, CheckpointError, Place, Source, typed
from .pickles import Constructor, Machine, Unfinished, hashable, pairs

_MAGIC = 0x1950A86A20F9469CFC6C  # The first value in a file from before PyTorch 1.6.
_MOST_REPEATED = 2**24  # Elements in a tensor that, as after `expand`, has more than it stores.
_STORAGES = {
    "Bool": "bool", "Byte": "uint8", "Char": "int8", "Short": "int16", "Int": "int32",
    "Long": "int64", "Half": "float16", "BFloat16": "bfloat16", "Float": "float32",
    "Double": "float64",
}  # fmt: skip


@dataclass
class _StorageClass:
    dtype: str


@dataclass
class _Storage:
    values: Tensor


def read_zip(source: Source, place: Place) -> Any:
    """The format since PyTorch 1.6: a zip of the pickle and of each storage."""
    with _as_corrupt():
        with zipfile.ZipFile(source.file) as archive:
            members = {x.filename.partition("/")[2]: x for x in archive.infolist()}
        if "data.pkl" not in members or "constants.pkl" in members:
            raise CheckpointError("is a zip, but not one of data from torch.save")

        def member(name: str, size: int | None = None) -> Array:
            info = members[name]
            if info.compress_type != zipfile.ZIP_STORED:
                raise CheckpointError("has been compressed; zip it again without compression")
            if size not in (None, info.file_size):
                raise CheckpointError(f"is corrupt: {name} is not of the size that it claims")
            raw = source.take(start_of(name), info.file_size)
            # PyTorch can be told to write 0 in place of each checksum.
            if info.CRC and (size is None or source.map is None) and zlib.crc32(raw) != info.CRC:
                raise CheckpointError(f"is corrupt: {name} does not match its checksum")
            return raw

        def start_of(name: str) -> int:
            at = members[name].header_offset
            source.check_reaches(at + 30)
            source.file.seek(max(at, 0))
            mark, name_length, extra_length = struct.unpack("<4s22xHH", source.read(30))
            if mark != b"PK\x03\x04" or at < 0:
                raise CheckpointError(f"is corrupt: {name} is not where it is said to be")
            return int(at + 30 + name_length + extra_length)

        _check_byte_order("byteorder" not in members or bytes(member("byteorder")) == b"little")
        program = Source(io.BytesIO(member("data.pkl")), mapped=False)
        return _unpickle(program, lambda key, size: member(f"data/{key}", size), place)


def read_legacy(source: Source, place: Place) -> Any:
    """The older format: five pickles, and then each storage after its count of elements."""
    sizes: dict[str, int] = {}

    def stand_in(key: str, size: int) -> Array:
        source.claim(size)
        sizes[key] = size
        return np.zeros(size, np.uint8)

    def next_value() -> Any:
        return _unpickle(source, stand_in, lambda array, _: wrap(array))

    with _as_corrupt():
        if type(first := next_value()) is not int or first != _MAGIC:
            raise CheckpointError("is a pickle, but not one from torch.save")
        next_value()
        _check_byte_order(next_value()["little_endian"] is True)
        program = source.file.tell()
        next_value()  # Only a first reading tells where each storage lies.
        keys, at, starts = next_value(), source.file.tell(), {}
        for key in map(str.__str__, keys):
            starts[key] = at + 8
            at += 8 + sizes[key]
        source.check_reaches(at)
        source.unclaimed += sum(sizes.values())

        def storage(key: str, size: int) -> Array:
            back = source.file.tell()
            raw = source.take(starts[key], size)
            source.file.seek(back)
            return raw

        source.file.seek(program)
        value = _unpickle(source, storage, place)
        source.file.seek(at)  # Another value may have been saved after it.
        return value


class _NotTheFile(Exception):
    """Carries an error of `map_location` past the code that blames errors on the file."""


@contextlib.contextmanager
def _as_corrupt() -> Iterator[None]:
    try:
        yield
    except _NotTheFile as carrier:
        raise carrier.args[0] from None
    except CheckpointError:
        raise
    except zipfile.BadZipFile as error:
        raise CheckpointError(f"is cut short or corrupt ({error})") from error
    except (*MALFORMED, NotImplementedError, struct.error) as error:
        raise CheckpointError(f"is corrupt: its pickle cannot be read ({error!r:.200})") from error


def _check_byte_order(little: bool) -> None:
    if not little:
        raise CheckpointError("is from a big-endian machine; convert it to safetensors there")


def _unpickle(source: Source, bytes_of: Callable[[str, int], Array], place: Place) -> Any:
    storages: dict[str, tuple[str, int, _Storage]] = {}

    def fetch(reference: Any) -> _Storage:
        # The older format has a sixth item, which is None.
        match reference[:5] if type(reference) is tuple and reference[5:6] in ((), (None,)) else ():
            case "storage", _StorageClass(dtype), str(key), str(saved_on), int(count):
                if key not in storages:
                    values = typed(bytes_of(key, count * ITEM_SIZES[dtype]), dtype)
                    try:
                        storages[key] = dtype, count, _Storage(place(values, saved_on))
                    except Exception as error:
                        raise _NotTheFile(error) from None
                if storages[key][:2] == (dtype, count):
                    return storages[key][2]
        raise ValueError("a storage is not described as torch.save describes one")

    return Machine(source, _find, fetch).run()


def _tensor(
    storage: Any, offset: Any, shape: Any, strides: Any, trained: Any = False, *rest: Any
) -> Tensor:
    """A view of a storage, with every element inside it."""
    if not (
        type(storage) is _Storage and _counts((offset,)) and _counts(shape) and _counts(strides)
    ):
        raise ValueError("a tensor needs a storage, an offset, sizes and strides")
    if len(rest) > 1 and rest[1]:
        raise CheckpointError("holds a lazily negated tensor; save its resolve_neg()")
    values, count = storage.values._array, math.prod(shape)
    last = offset + sum((n - 1) * step for n, step in zip(shape, strides, strict=True))
    if count and (last >= values.size or count > max(values.size, _MOST_REPEATED)):
        raise CheckpointError(
            f"is corrupt: a tensor of shape {shape} claims more than its {values.size} values"
        )
    steps = [step * values.itemsize if count and n > 1 else 0 for n, step in zip(shape, strides)]
    view = storage.values._xp.library.lib.stride_tricks.as_strided(values[offset:], shape, steps)
    return _trained(wrap(view, None, share_storage(storage.values)), trained)


def _counts(values: Any) -> bool:
    usable = isinstance(values, tuple) and len(values) <= 64
    return usable and all(type(n) is int and 0 <= n < 2**63 for n in values)


def _trained(x: Any, trained: Any) -> Tensor:
    if not isinstance(x, Tensor) or type(trained) is not bool:
        raise ValueError("expected a tensor, and whether it requires grad")
    if trained and not x.is_floating_point():
        raise ValueError("integers cannot require grad")
    return x.requires_grad_(trained)


def _parameter(data: Any, trained: Any, hooks: Any, attributes: Any = None) -> Tensor:
    return _trained(Parameter(_trained(data, False), False), trained)


def _with_attributes(constructor: Any, kind: Any, arguments: Any, attributes: Any) -> Tensor:
    if constructor is not _NAMES["torch._utils._rebuild_tensor_v2"] or len(arguments) > 7:
        raise ValueError("expected a tensor")
    return _tensor(*arguments)


def _size(sizes: Any) -> Size:
    if not (type(sizes) is tuple and all(type(n) is int for n in sizes)):
        raise ValueError("a Size needs integers")
    return Size(sizes)


def _device(kind: Any, index: Any = None) -> device | str:
    if type(kind) is not str or len(kind) > 32 or not (index is None or type(index) is int):
        raise ValueError("a device needs a name and an index")
    return device(kind, index) if kind in ("cpu", "cuda") else kind


def _bytes(text: Any = "", encoding: Any = "latin1") -> bytes:
    return text if type(text) is bytes else str.encode(text, "latin-1")


def _listed(items: Any) -> Any:
    if type(items) not in (list, tuple):
        raise ValueError("expected a list")
    return items


def _defaultdict(factory: Any = None) -> defaultdict[Any, Any]:
    if not any(factory is known for known in (None, *_FACTORIES.values())):
        raise CheckpointError("holds a defaultdict of others than lists, dicts or numbers")
    return defaultdict(factory)


def _numpy_dtype(code: Any, *_: Any) -> Unfinished:
    if not (type(code) is str and re.fullmatch(r"[biufU]\d{1,4}", code)):
        raise CheckpointError("holds a NumPy array of objects, or of others than numbers and text")

    def finish(state: tuple[Any, ...]) -> Any:
        return np.dtype(code).newbyteorder(">" if state[1] == ">" else "<")

    return Unfinished(finish)


def _numpy_array(data: Any, dtype: Any, shape: Any, order: Any = "C") -> Array:
    if not (type(data) in (bytes, bytearray) and isinstance(dtype, np.dtype) and _counts(shape)):
        raise ValueError("an array needs bytes, a dtype and a shape")
    if dtype.kind == "U" and np.frombuffer(data, f"{dtype.byteorder}u4").max(initial=0) > 0x10FFFF:
        raise ValueError("an array of text holds what is not text")
    values = np.frombuffer(data, dtype).reshape(shape, order="F" if order == "F" else "C")
    return values.astype(dtype.newbyteorder("="))


def _numpy_state(state: tuple[Any, ...]) -> Array:
    _, shape, dtype, fortran, data = state
    return _numpy_array(data, dtype, shape, "F" if fortran is True else "C")


_FACTORIES = {"list": list, "dict": dict, "int": int, "long": int, "float": float}
_CONSTRUCTORS: dict[str, Callable[..., Any]] = {
    "torch._utils._rebuild_tensor": _tensor,
    "torch._utils._rebuild_tensor_v2": _tensor,
    "torch._utils._rebuild_parameter": _parameter,
    "torch._utils._rebuild_parameter_with_state": _parameter,
    "torch._tensor._rebuild_from_type_v2": _with_attributes,
    "torch.Size": _size,
    "torch.device": _device,
    "collections.OrderedDict": lambda items=(): OrderedDict(pairs(_listed(items))),
    "collections.Counter": lambda counts: Counter(dict.copy(counts)),
    "collections.defaultdict": _defaultdict,
    "builtins.set": lambda items=(): set(map(hashable, _listed(items))),
    "builtins.frozenset": lambda items=(): frozenset(map(hashable, _listed(items))),
    "builtins.bytes": _bytes,
    "builtins.bytearray": lambda data=b"": bytearray(_bytes(data)),
    "_codecs.encode": _bytes,
    "numpy.dtype": _numpy_dtype,
    "numpy._core.multiarray._reconstruct": lambda *_: Unfinished(_numpy_state),
    "numpy._core.multiarray.scalar": lambda dtype, data: _numpy_array(data, dtype, ())[()],
    "numpy._core.numeric._frombuffer": _numpy_array,
}


# All that a file may name.
_NAMES: dict[str, Any] = {
    **{name: Constructor(function) for name, function in _CONSTRUCTORS.items()},
    **{f"builtins.{name}": make for name, make in _FACTORIES.items()},
    **{f"torch.{name}Storage": _StorageClass(dtype) for name, dtype in _STORAGES.items()},
    **{f"torch.{name}": dtypes.named(name) for name in ITEM_SIZES if name != "bfloat16"},
    "torch.bfloat16": dtypes.named("float32"),  # As the tensors of that dtype become.
    "torch.Tensor": Tensor,
    "numpy.ndarray": np.ndarray,
}


def _find(module: str, name: str) -> Any:
    full = f"{module[:100]}.{name[:100]}"
    known = full.replace("__builtin__.", "builtins.").replace("numpy.core.", "numpy._core.")
    if known not in _NAMES:
        raise CheckpointError(
            f"is a pickle that names {full!r}, and only tensors and plain values are read, since "
            "anything else can run code. In PyTorch, save a state_dict() and not the whole object"
        )
    return _NAMES[known]
