"""The parts of Python and NumPy that are written in C, and yet are known to hide nothing.

Python code can be followed line by line, but C code cannot. So a step may use only what is listed
here. That one rule keeps out clocks, files, `print` and outside random numbers.
"""

from __future__ import annotations

import abc
import array
import builtins
import collections
import datetime
import functools
import operator
import os
import re
import sys
import types
import typing
import weakref
from typing import Any

import numpy as np

PACKAGE = __name__.partition(".")[0]
CACHED_FUNCTION = type(functools.cache(int))
ARRAYS = (np.ndarray, bytearray, array.array)
SEQUENCES = (list, set, collections.deque)
_TABLES: Any = ({}, collections.OrderedDict())
_VIEWS = tuple(map(operator.methodcaller, ("keys", "values", "items")))
# What one of these holds is all that the garbage collector finds in it.
HOLDERS = (
    *(types.MethodType, types.MappingProxyType, types.GenericAlias, types.UnionType, slice),
    *(property, staticmethod, classmethod, functools.partial, CACHED_FUNCTION),
    *(operator.itemgetter, operator.attrgetter, operator.methodcaller),
    *(type(view(table)) for table in _TABLES for view in _VIEWS),
)
BOUND_METHODS = (types.BuiltinMethodType, types.MethodWrapperType)
DESCRIPTORS = (
    *(types.MethodDescriptorType, types.WrapperDescriptorType, types.ClassMethodDescriptorType),
    *(types.GetSetDescriptorType, types.MemberDescriptorType),
)
# The C classes whose objects' whole state can be watched.
_WATCHABLE = {
    *(object, type, bool, int, float, complex, str, bytes, tuple, frozenset, range, typing.Generic),
    *(dict, collections.OrderedDict, collections.defaultdict, types.SimpleNamespace),
    *(datetime.date, datetime.datetime, datetime.timedelta, datetime.timezone, datetime.tzinfo),
    *(types.FunctionType, types.ModuleType, types.EllipsisType, types.NotImplementedType),
    *(type(np.dtype), re.Pattern, type(vars(abc.ABC)["_abc_impl"]), *ARRAYS, *SEQUENCES, *HOLDERS),
    *(*BOUND_METHODS, *DESCRIPTORS, type(vars(collections.namedtuple("Pair", "a"))["a"])),
}
# These read attributes whose names are computed.
REFLECTIVE = (getattr, hasattr, setattr, delattr, vars, dir, operator.attrgetter)
REFLECTIVE += (operator.methodcaller,)  # type: ignore[assignment]
_PURE_BUILTINS = (
    "abs all any ascii bin callable chr delattr dir divmod format getattr hasattr hex isinstance "
    "issubclass iter len max min next oct ord pow repr round setattr sorted sum vars"
)
_PURE_NUMPY = "arange array asanyarray asarray ascontiguousarray empty frombuffer zeros"
_PURE_FUNCTIONS = [getattr(builtins, name) for name in _PURE_BUILTINS.split()]
_PURE_FUNCTIONS += [getattr(np, name) for name in _PURE_NUMPY.split()]
_PURE_FUNCTIONS += [os.fspath]
_PURE_MODULES = {"math", "cmath", "operator", "_operator", "itertools", "_functools"}
_PURE_MODULES |= {"_bisect", "_heapq", "_collections", "_abc"}
# Attributes that lead from a known object to a file, a clock or the interpreter's own state.
UNSEEN_ATTRIBUTES = {
    "tofile", "dump", "ctypes", "cache_info", "gi_frame", "tb_frame", "__globals__", "__closure__",
    "__builtins__", "__subclasses__", "_array", "now", "utcnow", "today",
}  # fmt: skip


def is_ours(module: Any) -> bool:
    """Whether a module's name is this package's."""
    return type(module) is str and module.partition(".")[0] == PACKAGE


def is_library(module: Any) -> bool:
    """Whether a module's name is that of a library which this package itself calls."""
    name = str(module).partition(".")[0]
    return name in sys.stdlib_module_names or name.startswith(("numpy", "cupy", "namedtuple_"))


def is_written_in_c(kind: type) -> bool:
    """A class statement makes no descriptors but those for slots, `__dict__` and `__weakref__`."""
    for name, member in vars(kind).items():
        own = type(member) in DESCRIPTORS and member.__objclass__ is kind
        slot = type(member) is types.MemberDescriptorType and "__slots__" in vars(kind)
        if own and not slot and name not in ("__dict__", "__weakref__"):
            return True
    immutable = kind.__flags__ & 1 << 8
    return bool(immutable) or getattr(vars(kind).get("__new__"), "__self__", None) is kind


def can_watch(kind: type) -> bool:
    """Whether the whole state of this C class's objects can be watched."""
    of_a_cache = kind.__name__ == "_lru_list_elem"  # The cache itself shows what it holds.
    return kind in _WATCHABLE or issubclass(kind, tuple) or of_a_cache


def is_pure_class(kind: type) -> bool:
    """Whether making and using an object of this C class depends on its arguments alone."""
    if can_watch(kind) or issubclass(kind, BaseException | np.number | np.bool_ | np.dtype):
        return True
    named = any(x is kind for module in (builtins, types) for x in vars(module).values())
    named |= kind in (np.generic, weakref.ref)
    return named or kind.__module__ in _PURE_MODULES


def is_pure_function(function: Any) -> bool:
    """Whether this is a C function that depends on its arguments alone, and changes only those."""
    if type(function) is np.ufunc:
        return vars(np).get(function.__name__) is function
    if type(function) is type(np.sum):  # Most of NumPy's functions on arrays.
        return not function.__name__.startswith("save")
    if type(function) is not types.BuiltinFunctionType:
        return False
    return function in _PURE_FUNCTIONS or function.__module__ in _PURE_MODULES
