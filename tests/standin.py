"""A strict stand-in for CuPy, so that the code for "cuda" runs on a machine with no GPU.

Its arrays wrap NumPy's. They refuse what CuPy's refuse, wrap an index array that is out of range,
and count each transfer and each wait for the device. Passing on it shows that nothing leaks to
the host; it does not show that anything ran on a GPU.
"""

import ctypes
import importlib.machinery
import inspect
import math
import re
import subprocess
import tempfile
import types
import weakref
from collections import Counter

import numpy as np

from tinygrad_nn.arrays.primitives import PRIMITIVES

# "uploads" and "downloads" copy an array. "waits" are all calls that block until a GPU is idle.
counts = Counter()

_SCALARS = (bool, int, float, np.generic)
_ATOMIC = ("float16", "float32", "float64", "int32", "int64", "uint32", "uint64")
_quiet = np.errstate(all="ignore")


def _wrap(values):
    array = object.__new__(ndarray)
    array._values = values
    return array


def _fresh(result):
    """CuPy's kernels write C-ordered arrays, which are 0-d where NumPy gives a scalar."""
    if isinstance(result, tuple):
        return tuple(map(_fresh, result))
    values = np.asarray(result, order="C")
    return _wrap(values if values.base is None else values.copy())


def _array(x):
    if not isinstance(x, ndarray):
        raise TypeError(f"Unsupported type {type(x)}")
    return x._values


def _operand(x):
    return x if isinstance(x, _SCALARS) else _array(x)


def _optional(x):
    return None if x is None else _operand(x)


def _uploaded(x):
    """Values that CuPy takes from either side, copying them to the device if it must."""
    if isinstance(x, ndarray):
        return x._values
    if isinstance(x, list | tuple) and x and all(isinstance(item, ndarray) for item in x):
        return np.stack([item._values for item in x])
    counts["uploads"] += 1
    return np.array(x)


def _floor_divide(a, b, **options):
    """For floats it is floor(a / b), so 1 // 0.1 is 10."""
    if np.result_type(a, b).kind != "f":
        return np.floor_divide(a, b, **options)
    return np.floor(np.divide(a, b), **options)


def _remainder(a, b, **options):
    return np.subtract(a, np.multiply(_floor_divide(a, b), b), **options)


def _power(a, b, **options):
    """An integer to a negative power is 0, and no error."""
    if np.result_type(a, b).kind != "i":
        return np.power(a, b, **options)
    b = np.asarray(b, np.result_type(a, b))
    return np.multiply(np.power(a, np.maximum(b, 0)), b >= 0, **options)


_OWN_KERNELS = {"floor_divide": _floor_divide, "remainder": _remainder, "power": _power}


def _search(name):
    """argmax or argmin. Of several NaNs it takes the last, and its int64 is `long long`."""

    def search(x, axis=None, keepdims=None):
        keepdims = bool(keepdims)
        found, nan = getattr(np, name)(x, axis, keepdims=keepdims), x != x
        last = np.argmax(np.cumsum(nan, axis).reshape(x.shape), axis, keepdims=keepdims)
        return np.where(nan.any(axis, keepdims=keepdims), last, found).astype(np.longlong)

    return search


def _assign(target, source):
    """Between like, contiguous arrays CuPy calls memcpy, which may garble an overlap."""
    garbled = (
        isinstance(source, np.ndarray)
        and (source.shape, source.dtype) == (target.shape, target.dtype)
        and source.flags.forc
        and source.strides == target.strides
        and source.ctypes.data != target.ctypes.data
        and np.may_share_memory(source, target)
    )
    target[...] = empty((), target.dtype)._values if garbled else source


class ufunc:
    def __init__(self, function):
        self.function, self.__name__ = function, function.__name__
        self.kernel = _OWN_KERNELS.get(self.__name__, function)

    @_quiet
    def __call__(self, *args, out=None, dtype=None, casting="same_kind"):
        if len(args) > self.function.nin:
            *args, out = args
        target = None if out is None else _array(out)
        result = self.kernel(*map(_operand, args), out=target, dtype=dtype, casting=casting)
        return _fresh(result) if out is None else out

    @_quiet
    def at(self, a, indices, b=None):
        if self.function is not np.add:
            raise NotImplementedError(f"`{self.__name__}.at` is not in the stand-in")
        if a.dtype.name not in _ATOMIC:
            raise TypeError(f"cupy.add.at only supports {', '.join(_ATOMIC)} as data type")
        np.add.at(_array(a), _index(a, indices)[0], _operand(b))


def _index(x, index):
    """The index for NumPy, and whether it holds arrays. Those wrap; a plain integer does not."""
    parts = []
    for part in index if isinstance(index, tuple) else (index,):
        if isinstance(part, ndarray | np.ndarray | list):
            values = _uploaded(part)
            part = values.astype(np.int64) if isinstance(part, list) and not part else values
        parts.append(part)

    def width(part):
        is_mask = isinstance(part, np.ndarray) and part.dtype == bool
        return part.ndim if is_mask else int(part is not None and part is not ...)

    axis, spare = 0, x.ndim - sum(map(width, parts))
    for i, part in enumerate(parts):
        if isinstance(part, np.ndarray) and part.dtype == bool:
            counts["waits"] += 1
        elif isinstance(part, np.ndarray) and part.dtype.kind in "iu" and axis < x.ndim:
            parts[i] = np.asarray(part.astype(np.int64) % max(x.shape[axis], 1))
        axis += spare if part is ... else width(part)
    advanced = any(isinstance(part, np.ndarray) for part in parts)
    if not any(part is ... for part in parts):
        parts.append(...)  # One element is a 0-d view, not a scalar.
    return tuple(parts), advanced


class Flags:
    """CuPy's flags, which do not include `writeable`."""

    __slots__ = ("c_contiguous", "f_contiguous", "owndata")

    def __init__(self, flags):
        for name in self.__slots__:
            setattr(self, name, getattr(flags, name))


class ndarray:
    """A wrapper, because a subclass of NumPy's array would slip through `np.asarray`."""

    __slots__ = ("_values", "__weakref__")
    __array_priority__ = 100
    __hash__ = None

    shape = property(lambda self: self._values.shape)
    strides = property(lambda self: self._values.strides)
    dtype = property(lambda self: self._values.dtype)
    ndim = property(lambda self: self._values.ndim)
    size = property(lambda self: self._values.size)
    itemsize = property(lambda self: self._values.itemsize)
    nbytes = property(lambda self: self._values.nbytes)
    flags = property(lambda self: Flags(self._values.flags))
    T = property(lambda self: self.transpose())
    data = property(lambda self: types.SimpleNamespace(ptr=self._values.ctypes.data))

    @property
    def base(self):
        base = self._values.base
        return base if base is None else _wrap(base if type(base) is np.ndarray else self._values)

    # Reaching the host.

    def get(self):
        counts.update(("downloads", "waits"))
        return self._values.copy()

    def item(self):
        return self.get().item()

    def tolist(self):
        return self.get().tolist()

    def __bool__(self):
        return bool(self.get())

    def __int__(self):
        return int(self.get())

    def __float__(self):
        return float(self.get())

    def __repr__(self):
        return repr(self.get())

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Please use `.get()`.")

    def __array_ufunc__(self, function, method, *inputs, out=(None,), **options):
        if method != "__call__" or function.__name__ not in vars(cupy):
            return NotImplemented
        return getattr(cupy, function.__name__)(*inputs, out=out[0], **options)

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        to_host = dl_device is not None and dl_device[0] == 1
        if copy is not None and bool(copy) != to_host:
            raise BufferError("CuPy copies when it exports to the CPU, and never otherwise")
        values = self.get() if to_host else self._values
        return values.__dlpack__(**({"max_version": max_version} if max_version else {}))

    def __dlpack_device__(self):
        return (2, 0)

    # Indexing.

    def __len__(self):
        return len(self._values)

    def __iter__(self):
        return (self[i] for i in range(len(self)))

    def __getitem__(self, index):
        index, advanced = _index(self, index)
        return (_fresh if advanced else _wrap)(self._values[index])

    @_quiet
    def __setitem__(self, index, value):
        index, advanced = _index(self, index)
        if not advanced:
            _assign(self._values[index], _operand(value))
            return
        # CuPy keeps any one of the writes to a repeated index. NumPy keeps the last, so keep the
        # first: code that counts on NumPy's choice then fails.
        places = np.arange(self.size).reshape(self.shape)[index]
        values = np.empty(places.shape, self.dtype)
        values[...] = value if isinstance(value, _SCALARS) else _uploaded(value)
        self._values.flat[places.ravel()[::-1]] = values.ravel()[::-1]

    def take(self, indices, axis=None):
        return _fresh(self._values.take(_uploaded(indices), axis, mode="wrap"))

    # Memory.

    @_quiet
    def astype(self, dtype, order="K", *, copy=True):
        values = self._values.astype(dtype, order, copy=copy)
        return self if values is self._values else _wrap(values)

    def copy(self, order="C"):
        return _wrap(self._values.copy(order))

    def fill(self, value):
        self[...] = value


def _view_method(name):
    return lambda self, *args: _wrap(getattr(self._values, name)(*args).view())


def _operator(name, reflected=False, in_place=False):
    def method(self, *others):
        if any(getattr(x, "__array_priority__", 0) > self.__array_priority__ for x in others):
            return NotImplemented
        operands = (*others, self) if reflected else (self, *others)
        return getattr(cupy, name)(*operands, out=self if in_place else None)

    return method


def _kernel(name, keywords="", arrays=1, waits=False, own=None):
    """NumPy's function, for device arrays only, and with only the arguments that CuPy takes."""
    parameters = ", ".join(word if word == "*" else f"{word}=None" for word in keywords.split())
    signature = inspect.signature(eval(f"lambda {', '.join('ab'[:arrays])}, /, {parameters}: 0"))

    @_quiet
    def function(*args, **options):
        options = dict(list(signature.bind(*args, **options).arguments.items())[arrays:])
        out = options.pop("out", None)
        counts["waits"] += waits
        result = _fresh((own or getattr(np, name))(*map(_array, args[:arrays]), **options))
        if out is None:
            return result
        np.copyto(_array(out), result._values)
        return out

    function.__signature__ = signature
    return function


@_quiet
def array(obj, dtype=None, copy=True, order="K"):
    values = _uploaded(obj)
    result = np.array(values, dtype, copy=copy or None, order=order)
    return obj if result is values and isinstance(obj, ndarray) else _wrap(result)


def asarray(a, dtype=None, order=None):
    return array(a, dtype, False, order or "K")


def empty(shape, dtype=float, order="C"):
    """Filled with rubbish, so that reading before writing shows."""
    return _wrap(np.full(shape, np.nan if np.dtype(dtype).kind in "fV" else 113, dtype, order))


def empty_like(a, /, dtype=None, order="K", *, shape=None):
    values = np.empty_like(_array(a), dtype, order, shape=shape)
    values[...] = empty((), values.dtype)._values
    return _wrap(values)


def zeros(shape, dtype=float, order="C"):
    return _wrap(np.zeros(shape, dtype, order))


def zeros_like(a, dtype=None, order="K", *, shape=None):
    return _wrap(np.zeros_like(_array(a), dtype, order, shape=shape))


def full(shape, fill_value, dtype=None, order="C"):
    return _wrap(np.full(shape, _operand(fill_value), dtype, order))


def ones(shape, dtype=float, order="C"):
    return full(shape, 1, dtype, order)


def arange(start, stop=None, step=1, dtype=None):
    return _wrap(np.arange(start, stop, step, dtype))


@_quiet
def where(condition, x, y):
    return _fresh(np.where(_array(condition), _operand(x), _operand(y)))


@_quiet
def clip(a, a_min, a_max, /, out=None):
    result = np.clip(_array(a), _optional(a_min), _optional(a_max), out=_optional(out))
    return _fresh(result) if out is None else out


def concatenate(tup, axis=0, out=None):
    result = np.concatenate([_array(x) for x in tup], axis, out=_optional(out))
    return _fresh(result) if out is None else out


def copyto(dst, src, casting="same_kind"):
    np.copyto(_array(dst), _operand(src), casting)


def as_strided(x, shape=None, strides=None):
    return _wrap(np.lib.stride_tricks.as_strided(_array(x), shape, strides))


def broadcast_to(array, shape):
    """Unlike NumPy's, the view can be written to."""
    view = np.broadcast_to(_array(array), shape)
    return as_strided(array, view.shape, view.strides)


def may_share_memory(a, b):
    return np.may_share_memory(_array(a), _array(b))


def from_dlpack(array):
    if array.__dlpack_device__()[0] not in (2, 13):
        raise BufferError("CuPy cannot import a CPU array through DLPack")
    return _wrap(np.from_dlpack(array))


def erf(x):
    return _fresh(np.vectorize(math.erf, otypes=[x.dtype])(_array(x)))


_MATH = "sqrt fabs floor ceil rint trunc exp expm1 log log1p log2 log10 tanh sinh cosh asin acos "
_MATH += "atan atan2"
_PRELUDE = "#define __global__\nstatic struct { unsigned x; } blockIdx, threadIdx;\n" + "".join(
    f"#define {name} __builtin_{name}\n#define {name}f __builtin_{name}f\n"
    for name in _MATH.split()
)
_LAUNCH = """
extern "C" void launch{i}(unsigned blocks, unsigned threads, {parameters}) {{
    for (blockIdx.x = blocks; blockIdx.x--;)
        for (threadIdx.x = threads; threadIdx.x--;) kernel{i}({arguments});
}}
"""
_GCC = "g++ -x c++ - -shared -fPIC -pipe -ffp-contract=off -o kernels.so"


class RawKernel:
    """Runs CUDA C on the host, one thread at a time and the last first. It has no barriers."""

    _alive, _built = weakref.WeakSet(), {}

    def __init__(self, code, name, options=()):
        self.code, self.name, self.options = code, name, options
        self._alive.add(self)

    def __call__(self, grid, block, args):
        if self.code not in self._built:
            self._build({k.code: k.name for k in self._alive if k.code not in self._built})
        values = (
            ctypes.c_void_p(x.data.ptr)
            if isinstance(x, ndarray)
            else np.ctypeslib.as_ctypes_type(x.dtype)(x.item())
            for x in args
        )
        self._built[self.code](*grid, *block, *values)

    def _build(self, names):
        """Starting g++ is slow, so build all the kernels that are waiting at once."""
        text = _PRELUDE
        for i, (code, name) in enumerate(names.items()):
            parameters = re.search(rf" {name}\((.*?)\)", code)[1]
            arguments = ", ".join(part.split()[-1] for part in parameters.split(","))
            text += code.replace(f" {name}(", f" kernel{i}(")
            text += _LAUNCH.format(i=i, parameters=parameters, arguments=arguments)
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run(_GCC.split(), input=text, text=True, check=True, cwd=folder)
            library = ctypes.CDLL(f"{folder}/kernels.so")
        self._built.update({code: library[f"launch{i}"] for i, code in enumerate(names)})


class Device:
    id = 0

    def synchronize(self):
        counts["waits"] += 1


class MemoryPool:
    used = spare = 0  # A test sets these: the stand-in's arrays take no memory from it.

    def used_bytes(self):
        return self.used

    def total_bytes(self):
        return self.used + self.spare

    def free_all_blocks(self):
        MemoryPool.spare = 0
        counts["frees"] += 1


_UFUNCS = " ".join(name for name in PRIMITIVES if isinstance(getattr(np, name), np.ufunc))
_UFUNCS += """ positive square reciprocal logaddexp absolute logical_and logical_or logical_not
    left_shift fmod copysign"""
_FUNCTIONS = (array, asarray, empty, empty_like, zeros, zeros_like, ones, full, arange, where)
_FUNCTIONS += (concatenate, copyto, broadcast_to, may_share_memory, from_dlpack, ndarray)
_FUNCTIONS += (RawKernel,)
_METHODS = {
    **{f: _kernel(f, "axis dtype out keepdims") for f in ("sum", "prod")},
    **{f: _kernel(f, "axis dtype out") for f in ("cumsum", "cumprod")},
    "argsort": _kernel("argsort", "axis kind"),
    "nonzero": _kernel("nonzero", waits=True),
    "clip": clip,
    **{f: _kernel(f, "axis out keepdims") for f in ("max", "min", "any", "all")},
    **{f: _kernel(f, "axis * out keepdims", own=_search(f)) for f in ("argmax", "argmin")},
}

modules = {}


def _module(name, **contents):
    module = modules[name] = types.ModuleType(name)
    vars(module).update(contents, __spec__=importlib.machinery.ModuleSpec(name, None), __path__=[])
    parent, _, last = name.rpartition(".")
    if parent:
        setattr(modules[parent], last, module)
    return module


cupy = _module(
    "cupy",
    get_default_memory_pool=MemoryPool,
    matmul=_kernel("matmul", "* out", arrays=2),
    tensordot=_kernel("tensordot", "axes", arrays=2),
    searchsorted=_kernel("searchsorted", "side", arrays=2),
    unique=_kernel("unique", "return_index return_inverse return_counts", waits=True),
    **{name: ufunc(getattr(np, name)) for name in _UFUNCS.split()},
    **{function.__name__: function for function in _FUNCTIONS},
    **_METHODS,
)
_module("cupy.cuda", is_available=lambda: True, Device=Device)
_module("cupy.cuda.runtime", getDeviceProperties=lambda device: {"name": b"Stand-in"})
_module("cupy.lib")
_module("cupy.lib.stride_tricks", as_strided=as_strided)
_module("cupyx")
_module("cupyx.scipy")
_module("cupyx.scipy.special", erf=erf)

for _name, _function in _METHODS.items():
    setattr(ndarray, _name, _function)
for _name in ("reshape", "ravel", "transpose", "swapaxes", "squeeze", "view"):
    setattr(ndarray, _name, _view_method(_name))
for _symbol, _name in {
    **{"add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide", "pow": "power"},
    **{"floordiv": "floor_divide", "mod": "remainder", "and": "bitwise_and", "or": "bitwise_or"},
    **{"xor": "bitwise_xor", "lshift": "left_shift", "rshift": "right_shift", "matmul": "matmul"},
}.items():
    setattr(ndarray, f"__{_symbol}__", _operator(_name))
    setattr(ndarray, f"__r{_symbol}__", _operator(_name, reflected=True))
    if _symbol != "matmul":
        setattr(ndarray, f"__i{_symbol}__", _operator(_name, in_place=True))
for _symbol, _name in {
    **{"eq": "equal", "ne": "not_equal", "lt": "less", "le": "less_equal", "gt": "greater"},
    **{"ge": "greater_equal", "neg": "negative", "abs": "absolute", "invert": "invert"},
}.items():
    setattr(ndarray, f"__{_symbol}__", _operator(_name))

# `compile` guards what a step's own code reads. Like CuPy's, this code is a library's.
__name__ = "cupy.standin"
