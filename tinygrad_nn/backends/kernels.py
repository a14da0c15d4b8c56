"""Which work goes to compiled kernels. It depends on the call alone, never on what came before."""

from __future__ import annotations

import functools
import math
import os
from collections.abc import Callable
from typing import Any

import numpy as np

from ..arrays.namespace import XP
from ..arrays.sparse import Patch
from ..engine.gradients import accumulate
from ..engine.mode import Kernels
from ..ops.attention import Attention
from ..ops.elementwise import Add, Div, Mul, Sub

# A kernel costs several microseconds to call. That is repaid soon if NumPy would make many passes
# or wake BLAS's threads, and later if it would make only one.
LEAST, LEAST_FOR_ONE_PASS = 2**12, 2**15
_MANY_PASSES = {"activation", "attention", "conv", "dropout", "linalg", "loss", "norm", "optimizer"}
_MANY_PASSES |= {"pool", "recurrent", "softmax"}
_NO_WORK = {"Slice", "Permute", "Expand", "Strided", "Write", "Overwrite", "view_of", "upload"}
_ARITHMETIC = {op.forward for op in (Add, Sub, Mul, Div)}
_ARITHMETIC |= {rule.function for op in (Mul, Div) for rule in op.rules if rule}
_PACKAGE = __name__.partition(".")[0]


@functools.lru_cache(4096)
def _least_size(function: Callable[..., Any]) -> float:
    """A user's function, or a closure, may read any state, so its kernel could go stale."""
    module, name = str(getattr(function, "__module__", "")).split("."), function.__qualname__
    if module[0] != _PACKAGE or "<" in name or name.partition(".")[0] in _NO_WORK:
        return math.inf
    return LEAST if module[-1] in _MANY_PASSES else LEAST_FOR_ONE_PASS


def _run(on_numpy: Callable[..., Any], function: Any, xp: XP, *args: Any) -> Any:
    least, measured = _least_size(function), args
    if function is accumulate:  # The work is that of the part, however large the total is.
        measured = (args[1].values if type(args[1]) is Patch else args[1],)
    elif function is Attention.forward:  # A few queries, as in generation, meet ever more keys.
        measured = args[:1]
    for x in measured:
        if type(x) is np.ndarray and x.size >= least:
            if function in _ARITHMETIC and x.dtype.kind == "f":  # Each int would need a plan.
                args = tuple([float(n) if type(n) is int and abs(n) < 2**53 else n for n in args])
            return _compiled()(on_numpy, function, xp, args)
    return on_numpy(function, xp, *args)


@functools.cache
def _compiled() -> Any:
    """Whether the `fast` extra is there is asked only now, which keeps the import quick."""
    import importlib.util

    if importlib.util.find_spec("llvmlite"):
        return importlib.import_module(f"{_PACKAGE}.compiler.eager").run
    Kernels.least_size = math.inf
    return lambda on_numpy, function, xp, args: on_numpy(function, xp, *args)


Kernels.run = _run
if os.environ.get("TINYGRAD_NN_KERNELS") != "0":
    Kernels.least_size = LEAST
