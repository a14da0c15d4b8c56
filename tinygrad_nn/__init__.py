"""A minimal autograd engine and neural-network framework with PyTorch's API."""

from importlib import import_module
from math import e, inf, nan, pi
from typing import TYPE_CHECKING

# isort: off
# fmt: off
from . import accelerator, autograd, backends, cuda, errors, nn, optim
from .tensors import row_gradient as _row_gradient  # noqa: F401  (It tells the engine its class.)
from .tensors.tensor import Tensor
from .arrays.devices import device
from .backends.threads import get_num_threads, set_num_threads
from .arrays.dtypes import Named as dtype
from .arrays.dtypes import finfo, iinfo, named as _named
from .arrays.random import (
    Generator, default_generator, get_rng_state, initial_seed, manual_seed, seed, set_rng_state,
)
from .tensors.creation import (
    arange, as_tensor, empty, empty_like, eye, from_dlpack, from_numpy, full, full_like, is_tensor,
    linspace, meshgrid, ones, ones_like, tensor, zeros, zeros_like,
)
from .tensors.creation import (
    get_default_device, get_default_dtype, set_default_device, set_default_dtype,
)
from .tensors.legacy import BoolTensor, ByteTensor, DoubleTensor, FloatTensor, IntTensor, LongTensor
from .engine.mode import enable_grad, inference_mode, is_grad_enabled, no_grad, set_grad_enabled
from .ops.additions import index_add, scatter_add
from .ops.composed import (
    addcdiv, addcmul, broadcast_tensors, broadcast_to, clamp_min, diff, hstack, lerp, masked_select,
    nan_to_num, narrow, tile, unflatten, vstack,
)
from .ops.diagonals import diag, diagonal, trace, tril, triu
from .ops.distances import cdist
from .ops.einsum import einsum, tensordot
from .ops.elementwise import (
    abs, add, ceil, clamp, div, floor, floor_divide, masked_fill, maximum, minimum, mul, neg, pow,
    reciprocal, relu, remainder, round, rsqrt, sign, sqrt, square, sub, where,
)
from .ops.index import gather, index_select, nonzero, scatter, take_along_dim
from .ops.linalg import bmm, dot, matmul, mm, mv, outer
from .ops.logic import (
    allclose, eq, equal, ge, gt, isclose, isfinite, isinf, isnan, le, logical_and, logical_not,
    logical_or, lt, ne, bitwise_and, bitwise_not, bitwise_or,
)
from .ops.matrices import det, inverse
from .ops.order import argsort, bincount, histc, histogram, median, sort, topk, unique
from .ops.reduce import (
    all, amax, amin, any, argmax, argmin, cumsum, logsumexp, max, mean, min, norm, prod, std, sum,
    var, count_nonzero, cumprod,
)
from .ops.search import bucketize, searchsorted
from .ops.shape import (
    cat, chunk, clone, flatten, flip, movedim, permute, ravel, repeat_interleave, reshape, roll,
    split, squeeze, stack, t, transpose, unbind, unsqueeze,
)
from .ops.softmax import log_softmax, softmax
from .ops.transcendental import (
    acos, asin, atan, cos, cosh, erf, exp, expm1, log, log1p, log2, log10, sigmoid, sin, sinh, tan,
    tanh, atan2, logaddexp,
)
from .tensors.printing import set_printoptions
from .tensors.sampling import (
    bernoulli, multinomial, normal, rand, rand_like, randint, randint_like, randn, randn_like,
    randperm,
)
from .cuda import get_float32_matmul_precision, set_float32_matmul_precision
from .tensors.size import Size
# fmt: on
# isort: on

__version__ = "0.1.0"

bool, uint8, int8, int16, int32, int64 = map(_named, ("?", "u1", "i1", "i2", "i4", "i8"))
float16, float32, float64 = map(_named, ("f2", "f4", "f8"))
half, float, double, short, int, long = float16, float32, float64, int16, int32, int64
multiply, divide, subtract, arcsin, arccos, arctan = mul, div, sub, asin, acos, atan
clip, concat, concatenate, swapaxes = clamp, cat, cat, transpose
numel, detach = Tensor.numel, Tensor.detach

# These are imported when first used, which keeps `import tinygrad_nn` quick.
if TYPE_CHECKING:
    from . import distributions, utils
    from . import func as func
    from . import linalg as linalg
    from . import random as random
    from . import version as version
    from .compiler import compile
    from .serialization import load, save
    from .tensors.legacy import range as range
    from .training import fit

    bfloat16 = _named("bfloat16")
else:
    _HOMES = {"compile": "compiler", "fit": "training"}
    _HOMES["range"] = "tensors.legacy"  # Not in `__all__`, where it would hide Python's.
    _HOMES["load"] = _HOMES["save"] = "serialization"
    _MODULES = ("distributed", "distributions", "estimators", "study", "testing", "utils", "vision")
    _MODULES += ("func", "linalg", "random", "serialization", "version")

    def __getattr__(name):
        if name in _HOMES:
            return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
        if name == "bfloat16":
            return _named(name)
        if name in _MODULES:
            return import_module(f"{__name__}.{name}")
        raise AttributeError(errors.not_here(__name__, name))


# fmt: off
__all__ = [
    "seed", "randint_like", "get_default_device", "get_default_dtype", "set_default_device",
    "set_default_dtype", "get_float32_matmul_precision", "set_float32_matmul_precision",
    "nn", "optim", "utils", "distributions", "compile", "save", "load", "fit",
    "e", "inf", "nan", "pi", "dtype", "accelerator", "autograd", "backends", "cuda", "DoubleTensor",
    "FloatTensor", "LongTensor", "Size", "Tensor", "device", "bool", "float16", "float32",
    "float64", "int8", "int16", "int32", "int64", "uint8", "Generator", "default_generator",
    "get_rng_state", "initial_seed", "manual_seed", "set_rng_state", "arange", "as_tensor", "empty",
    "empty_like", "eye", "from_dlpack", "from_numpy", "full", "full_like", "is_tensor", "linspace",
    "meshgrid", "ones", "ones_like", "tensor", "zeros", "zeros_like", "enable_grad",
    "inference_mode", "is_grad_enabled", "no_grad", "set_grad_enabled", "einsum", "abs", "add",
    "ceil", "clamp", "div", "floor", "floor_divide", "masked_fill", "maximum", "minimum", "mul",
    "neg", "pow", "reciprocal", "relu", "remainder", "round", "rsqrt", "sign", "sqrt", "square",
    "sub", "where", "diag", "gather", "index_select", "nonzero", "scatter", "tril", "triu", "bmm",
    "dot", "matmul", "mm", "mv", "outer", "allclose", "eq", "equal", "ge", "gt", "isclose",
    "isfinite", "isinf", "isnan", "le", "logical_and", "logical_not", "logical_or", "lt", "ne",
    "argsort", "histogram", "sort", "topk", "unique", "all", "amax", "amin", "any", "argmax",
    "argmin", "cumsum", "logsumexp", "max", "mean", "min", "norm", "prod", "std", "sum", "var",
    "cat", "chunk", "clone", "flatten", "flip", "movedim", "permute", "ravel", "repeat_interleave",
    "reshape", "roll", "split", "squeeze", "stack", "t", "transpose", "unbind", "unsqueeze",
    "log_softmax", "softmax", "acos", "asin", "atan", "cos", "cosh", "erf", "exp", "expm1", "log",
    "log1p", "log2", "log10", "sigmoid", "sin", "sinh", "tan", "tanh", "set_printoptions",
    "bernoulli", "multinomial", "normal", "rand", "rand_like", "randint", "randn", "randn_like",
    "randperm", "half", "float", "double", "int", "long", "clip", "concat", "swapaxes",
    "numel", "detach", "addcdiv", "addcmul", "hstack", "lerp", "unflatten", "vstack",
    "BoolTensor", "ByteTensor", "IntTensor", "finfo", "iinfo", "concatenate", "clamp_min",
    "short", "multiply", "divide", "subtract", "arccos", "arcsin", "arctan", "atan2", "nan_to_num",
    "cumprod", "median", "count_nonzero", "diff", "diagonal", "trace", "tile", "narrow",
    "masked_select", "take_along_dim", "index_add", "scatter_add", "bucketize", "searchsorted",
    "cdist", "tensordot", "histc", "logaddexp", "broadcast_to", "broadcast_tensors", "bitwise_and",
    "bitwise_or", "bitwise_not", "det", "inverse",
    "bincount", "get_num_threads", "set_num_threads",
]
# fmt: on
