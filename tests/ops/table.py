"""The table of ops: one row for each differentiable public op. See `rows.py` for what a row is.

In the functions that draw arguments, `d` is a `rows.Draw`; `T` is tinygrad_nn or torch.
"""

import functools
import math
import operator

import numpy as np

from tests.ops.rows import Row, factors
from tinygrad_nn.testing import Constant

# Elementwise.


def unary(low=-2.0, high=2.0):
    return lambda d: (d.array(None, low, high),)


def binary(a=(-2.0, 2.0), b=(-2.0, 2.0)):
    def arguments(d):
        shape = d.shape()
        if d.flag():
            return d.array(d.within(shape), *a), d.array(d.within(shape), *b)
        return d.array(shape, *a), d.array(d.within(shape), *b)

    return arguments


def update(a=(-2.0, 2.0), b=(-2.0, 2.0)):
    """A tensor, and a number or a tensor that broadcasts to it."""

    def arguments(d):
        x = d.array(None, *a)
        return x, (b[0] + 3 * b[1]) / 4 if d.flag() else d.array(d.within(x.shape), *b)

    return arguments


def blend(*options):
    def arguments(d):
        shape = d.shape()
        return d.array(shape), d.array(d.within(shape)), d.array(d.within(shape), 0.25, 2), *options

    return arguments


def with_number(low=-2.0, high=2.0):
    return lambda d: (d.array(None, low, high), d.one_of(1.5, 2, 0.75))


def bounds(d):
    x = d.array()
    tensors = d.array(d.within(x.shape), -2, 0.5), d.array(d.within(x.shape), -0.5, 2)
    return x, *d.one_of((-1.0, 0.5), (None, 0.5), (0, None), (1, -1), tensors, (None, tensors[1]))


def choice(d):
    shape = d.shape()
    a, b = d.array(d.within(shape)), d.array(d.within(shape))
    return d.mask(d.within(shape)), *d.one_of((a, b), (a, 0.5), (0, b))


def filling(d):
    x = d.array()
    return x, d.mask(d.within(x.shape)), d.one_of(0.5, d.array(()), 0)


def clamped(x, low, high):
    return np.minimum(
        np.maximum(x, -np.inf if low is None else low), np.inf if high is None else high
    )


erf = np.vectorize(math.erf, otypes=[float])
POSITIVE, UNIT = (0.25, 2.0), (-0.9, 0.9)

PRIMITIVES = [
    Row("add", binary(), np.add),
    Row("add/alpha", lambda d: (*binary()(d), {"alpha": -2}), lambda a, b, alpha: a + alpha * b),
    Row("sub", binary(), np.subtract),
    Row("sub/alpha", lambda d: (*binary()(d), {"alpha": 3}), lambda a, b, alpha: a - alpha * b),
    Row("mul", binary(), np.multiply),
    Row("mul/self", unary(), np.square, lambda T, x: x * x),
    Row("div", binary(b=POSITIVE), np.divide),
    Row("div/trunc", lambda d: (*binary(b=POSITIVE)(d), {"rounding_mode": "trunc"})),
    Row("floor_divide", binary(b=POSITIVE), np.floor_divide, in_torch=False),  # No gradient there.
    Row("remainder", binary(b=POSITIVE), np.remainder),
    Row("pow", binary(a=POSITIVE), np.power),
    Row("pow/whole", lambda d: (d.array(), d.one_of(3, 2, 0, 1, 4, 5)), np.power),
    Row("pow/real", lambda d: (*unary(*POSITIVE)(d), d.one_of(1.7, 0.5, -0.5, -1, -2)), np.power),
    Row("lerp", blend(), lambda a, b, weight: a + weight * (b - a)),
    Row("addcmul", blend({"value": -2}), lambda a, b, c, value: a + value * b * c),
    Row("addcdiv", blend({"value": 0.5}), lambda a, b, c, value: a + value * b / c),
    Row("maximum", binary(), np.maximum),
    Row("minimum", binary(), np.minimum),
    Row("max/other", binary(), np.maximum),
    Row("min/other", binary(), np.minimum),
    Row("clamp", bounds, clamped),
    Row(
        "clamp/tensors",
        lambda d: (x := d.array(), d.array(x.shape, -2, 0), d.array(x.shape, 0, 2)),
        clamped,
    ),
    Row("clamp_min", lambda d: (d.array(), 0.3), np.maximum),
    Row("where", choice, np.where),
    Row("Tensor.where", lambda d: (x := d.array(), d.mask(x.shape), d.array(d.within(x.shape)))),
    Row("masked_fill", filling, lambda x, mask, value: np.where(mask, value, x)),
    Row("neg", unary(), np.negative),
    Row("abs", unary(), np.abs),
    Row("sign", unary(), np.sign),
    Row("floor", unary(), np.floor),
    Row("ceil", unary(), np.ceil),
    Row("round", unary(), np.rint),
    Row("relu", unary(), lambda x: np.maximum(x, 0)),
    Row("square", unary(), np.square),
    Row("sqrt", unary(*POSITIVE), np.sqrt),
    Row("rsqrt", unary(*POSITIVE), lambda x: 1 / np.sqrt(x)),
    Row("reciprocal", unary(*POSITIVE), np.reciprocal),
    Row("exp", unary(), np.exp),
    Row("expm1", unary(), np.expm1),
    Row("log", unary(*POSITIVE), np.log),
    Row("log1p", unary(*UNIT), np.log1p),
    Row("log2", unary(*POSITIVE), np.log2),
    Row("log10", unary(*POSITIVE), np.log10),
    Row("sin", unary(), np.sin),
    Row("cos", unary(), np.cos),
    Row("tan", unary(*UNIT), np.tan),
    Row("asin", unary(*UNIT), np.arcsin),
    Row("acos", unary(*UNIT), np.arccos),
    Row("atan", unary(), np.arctan),
    Row("atan2", binary(), np.arctan2),
    Row("logaddexp", binary(), np.logaddexp),
    Row("nan_to_num", unary(), np.nan_to_num),
    Row("sinh", unary(), np.sinh),
    Row("cosh", unary(), np.cosh),
    Row("tanh", unary(), np.tanh),
    Row("sigmoid", unary(), lambda x: 1 / (1 + np.exp(-x))),
    Row("erf", unary(), erf),
    Row("Tensor.__add__", update(), operator.add),
    Row("Tensor.__sub__", update(), operator.sub),
    Row("Tensor.__mul__", update(), operator.mul),
    Row("Tensor.__truediv__", update(b=POSITIVE), operator.truediv),
    Row("Tensor.__rsub__", with_number(), lambda x, n: n - x),
    Row("Tensor.__rtruediv__", with_number(*POSITIVE), lambda x, n: n / x),
    Row("Tensor.__rfloordiv__", with_number(*POSITIVE), lambda x, n: n // x, in_torch=False),
    Row("Tensor.__rmod__", with_number(*POSITIVE), lambda x, n: n % x, in_torch=False),
    Row("Tensor.__rpow__", with_number(), lambda x, n: n**x),
    Row("Tensor.to", unary(), np.array, lambda T, x: x.to(T.float64, copy=True).to(x.dtype)),
    Row("Tensor.type", unary(), np.array, lambda T, x: x.type(T.float64).type(x.dtype)),
    Row("Tensor.double", unary(), np.array, lambda T, x: x.double().to(x)),
    Row("Tensor.type_as", unary(), np.array, lambda T, x: x.double().type_as(x)),
    Row("Tensor.cpu", unary(), np.square, lambda T, x: x.cpu().square().to(x.device)),
]

# Reductions.


def over_dims(least=0, low=-2.0, high=2.0):
    def arguments(d):
        x = d.array(d.shape(min_side=least), low, high)
        several = tuple(d.permutation(x.ndim)[: d.one_of(2, 3, 1)]) or 0
        return x, {"dim": d.one_of(d.dim(x), several), "keepdim": d.flag()}

    return arguments


def along_dim(least=0, keepdim=False):
    def arguments(d):
        x = d.array(d.shape(min_side=least))
        return (x, d.dim(x), d.flag()) if keepdim else (x, d.dim(x))

    return arguments


def whole(least=0):
    return lambda d: (d.array(d.shape(min_side=least)),)


def reduced(function):
    return lambda x, dim, keepdim: function(x, dim if x.ndim else None, keepdims=keepdim)


def spread(d):
    x = d.array(d.shape(1, min_side=3))
    return x, {"dim": d.one_of(d.dim(x), None), "correction": d.one_of(1, 0), "keepdim": d.flag()}


def norm_arguments(d):
    x, options = over_dims(1, 0.25, 2.0)(d)
    x[d.mask(x.shape)] *= -1
    return x, {"p": d.one_of(2, 1, 3, 0.5, -1, math.inf, -math.inf), **options}


def softmax(x, dim):
    return np.exp(x) / np.exp(x).sum(dim if x.ndim else None, keepdims=True)


def top(d):
    x = d.array(d.shape(1))
    n = x.shape[dim := d.dim(x)]
    return x, d.one_of(min(n, 2), n, 0), dim, d.flag()


REDUCTIONS = [
    Row("sum", over_dims(), reduced(np.sum)),
    Row("sum/all", whole(), np.sum),
    Row("mean", over_dims(1), reduced(np.mean)),
    Row("mean/all", whole(1), np.mean),
    Row("prod", along_dim(keepdim=True), reduced(np.prod)),
    Row("prod/all", lambda d: (d.array(None, 0.8, 1.2),), np.prod),
    Row(
        "var",
        spread,
        lambda x, dim, correction, keepdim: x.var(dim, ddof=correction, keepdims=keepdim),
    ),
    Row(
        "std",
        spread,
        lambda x, dim, correction, keepdim: x.std(dim, ddof=correction, keepdims=keepdim),
    ),
    Row("norm", norm_arguments),
    Row("norm/all", whole(), lambda x: np.sqrt(np.sum(x * x))),
    Row("amax", over_dims(1), reduced(np.max)),
    Row("amin", over_dims(1), reduced(np.min)),
    Row("max", whole(1), np.max),
    Row("min", whole(1), np.min),
    Row("max/dim", along_dim(1, True), lambda *a: (reduced(np.max)(*a), reduced(np.argmax)(*a))),
    Row("min/dim", along_dim(1, True), lambda *a: (reduced(np.min)(*a), reduced(np.argmin)(*a))),
    Row("logsumexp", over_dims(1), lambda x, **k: np.log(reduced(np.sum)(np.exp(x), **k))),
    Row("cumsum", along_dim(), lambda x, dim: np.cumsum(x, dim).reshape(x.shape)),
    Row("cumprod", along_dim(), lambda x, dim: np.cumprod(x, dim).reshape(x.shape)),
    Row("diff", lambda d: (x := d.array(d.shape(1)), d.one_of(1, 2, 0), d.dim(x)), np.diff),
    Row("median", whole(1), lambda x: np.quantile(x, 0.5, method="lower")),
    Row("median/dim", along_dim(1, True)),
    Row("softmax", along_dim(), softmax),
    Row("log_softmax", along_dim(), lambda x, dim: np.log(softmax(x, dim))),
    Row("sort", lambda d: (*along_dim()(d), d.flag())),
    Row("topk", top),
]

# Products.


def product(*terms):
    """Arrays whose axes are named by letters. Equal letters are equal sizes."""

    def arguments(d):
        sizes = {letter: d.side() for letter in sorted(set("".join(terms)))}
        return tuple(d.array([sizes[letter] for letter in term]) for term in terms)

    return arguments


def matrices(d):
    batch, (n, k, m) = d.one_of((), d.shape(1, 2)), d.shape(3, 3)
    a, b = d.one_of((*d.within(batch), n, k), (k,)), d.one_of((*d.within(batch), k, m), (k,))
    return d.array(a), d.array(b)


def equation(d):
    text = d.one_of(
        *("bij,bjk->bik", "ij,jk", "ii->i", "ii", "ij->", "ij->ji", "i,j->ij", "ij,ij->i", ",i->i"),
        *("...ij,...j->...i", "i...->...", "bi,oij,bj->bo", "iij,jk->ki", "ij,kl->il", "i,i,i"),
    )
    return text, *product(*text.partition("->")[0].replace("...", "xy").split(","))(d)


def contracted(d):
    dims, *terms = d.one_of((1, "ij", "jk"), (0, "i", "j"), (([2, 0], [0, -1]), "ijk", "kli"))
    return *product(*terms)(d), dims


def points(d):
    batch, (n, m, width) = d.one_of((), d.shape(1, 1)), d.shape(3, 3, 1)
    a, b = d.array((*batch, n, width)), d.array((*d.within(batch), m, width))
    return a, b, *d.one_of((2.0,), (2.0, "use_mm_for_euclid_dist"), (1.0,), (3.0,), (math.inf,))


def invertible(d):
    """Each diagonal element outweighs the rest of its row."""
    batch, n = d.one_of((), d.shape(1, 2)), d.side()
    x = d.array((*batch, n, n), -1 / (n + 1), 1 / (n + 1))
    x += 1.5 * np.eye(n)
    return x


def square(d):
    (x := invertible(d))[..., :1, :] *= d.one_of(1, -1)
    return (x,)


def system(d):
    *batch, n, _ = (a := invertible(d)).shape
    return a, d.array(d.one_of((*batch, n, d.side()), (n,), (*batch, n), (2, *batch, n, 1)))


def cholesky(T, x, upper):
    return T.linalg.cholesky(x / 2 + x.mT / 2, upper=upper)  # Its gradient is for a symmetric x.


def matrix_norm(d):
    x = d.array(d.shape(2, 3, 1))
    dims = tuple(d.permutation(x.ndim)[:2])
    choices = (1, dims), ("fro", dims), (-math.inf, dims), (3, -1), (None, None)
    return x, *d.one_of(*choices), d.flag()


PRODUCTS = [
    Row("matmul", matrices, np.matmul),
    Row("Tensor.__rmatmul__", lambda d: matrices(d)[::-1], lambda b, a: a @ b),
    Row("mm", product("ij", "jk"), np.matmul),
    Row("bmm", product("bij", "bjk"), np.matmul),
    Row("mv", product("ij", "j"), np.matmul),
    Row("dot", product("i", "i"), np.dot),
    Row("outer", product("i", "j"), np.outer),
    Row("einsum", equation, np.einsum),
    Row("tensordot", contracted, np.tensordot),
    Row("cdist", points),
    Row("inverse", square, np.linalg.inv),
    Row("det", square, np.linalg.det),
    Row("linalg.slogdet", square, np.linalg.slogdet),
    Row("linalg.solve", system),
    Row("linalg.cholesky", lambda d: (invertible(d), d.flag()), function=cholesky),
    Row("linalg.norm", matrix_norm, np.linalg.norm),
]

# Shapes.


def two_dims(d):
    x = d.array(d.shape(1))
    return x, d.dim(x), d.dim(x)


def span(d):
    x, a, b = two_dims(d)
    return x, *sorted((a, b), key=lambda dim: dim % x.ndim)


def reshaped(d):
    return (x := d.array()), factors(d, x.shape)


def expanded(d):
    return d.array(d.within(shape := d.shape())), shape


def joined(d):
    x = d.array(d.shape(1))
    dim, parts = d.dim(x), [x]
    for _ in range(d.one_of(1, 2, 0)):
        shape = list(x.shape)
        shape[dim] = d.side()
        parts.append(d.array(shape))
    return parts, dim


def stacked(d):
    shape = d.shape()
    dim = d.one_of(0, *range(-len(shape) - 1, len(shape) + 1))
    return [d.array(shape) for _ in range(d.one_of(2, 3, 1))], dim


def sections(d):
    x = d.array(d.shape(1))
    n = x.shape[dim := d.dim(x)]
    return x, d.one_of(n // 2 + 1, 1, [n // 3, 0, n - n // 3]), dim


def interleaved(d):
    x = d.array(d.shape(1))
    dim = d.maybe(d.dim(x))
    counts = d.integers((x.size if dim is None else x.shape[dim],), 0, 3)
    return x, d.one_of(2, counts, 0), dim


def rolled(d):
    x, a, b = two_dims(d)
    return x, *d.one_of((1, a), (-5, a), ((2, -1), (a, b)), (3,))


def triangle(d):
    return d.array(d.shape(2)), d.one_of(0, 1, -1, 5)


def windows(d):
    x = d.array(d.shape(1, 3, 2))
    return x, d.dim(x), d.one_of(2, 1), d.one_of(1, 2, 3)


def unflattened(d):
    x = d.array(d.shape(1))
    return x, (dim := d.dim(x)), d.one_of((1, x.shape[dim]), (x.shape[dim], 1, 1))


def diagonals(d):
    x = d.array(d.shape(2))
    a, b = d.permutation(x.ndim)[:2]
    return x, d.one_of(0, 1, -1, 5), a, b - x.ndim


def narrowed(d):
    x = d.array(d.shape(1, 3, 2))
    return x, d.dim(x), *d.one_of((1, 1), (0, 2), (-2, 2), (2, 0))


SHAPES = [
    Row("clone", unary(), np.array),
    Row("Tensor.contiguous", unary(), np.array),
    Row("reshape", reshaped, np.reshape),
    Row("Tensor.view", reshaped, np.reshape),
    Row("Tensor.view_as", lambda d: (x := d.array(), d.constant(factors(d, x.shape)))),
    Row("Tensor.reshape_as", lambda d: (x := d.array(), d.constant(factors(d, x.shape)))),
    Row("flatten", span),
    Row("ravel", unary(), np.ravel),
    Row("squeeze", lambda d: (x := d.array(d.within(d.shape())), d.dim(x))),
    Row("squeeze/all", lambda d: (d.array(d.within(d.shape())),), np.squeeze),
    Row("unsqueeze", lambda d: (x := d.array(), d.dim(x[None])), np.expand_dims),
    Row("permute", lambda d: (x := d.array(), d.permutation(x.ndim)), np.transpose),
    Row("transpose", two_dims, np.swapaxes),
    Row("movedim", two_dims, np.moveaxis),
    Row("t", lambda d: (d.array(d.shape(0, 2)),), np.transpose),
    Row("Tensor.T", lambda d: (d.array(d.shape(2, 2)),), np.transpose, lambda T, x: x.T),
    Row("Tensor.mT", lambda d: (d.array(d.shape(2)),), lambda x: x.mT, lambda T, x: x.mT),
    Row("Tensor.expand", expanded, np.broadcast_to),
    Row("Tensor.expand_as", lambda d: (d.array(d.within(s := d.shape())), d.constant(s))),
    Row(
        "Tensor.repeat",
        lambda d: (d.array(), d.one_of((2, 1, 2), (1, 1, 1), (2, 1, 0, 3))),
        np.tile,
    ),
    Row("tile", lambda d: (d.array(), d.one_of((2,), (2, 1, 2), (0, 3))), np.tile),
    Row("broadcast_to", expanded, np.broadcast_to),
    Row("broadcast_tensors", binary(), np.broadcast_arrays),
    Row("narrow", narrowed),
    Row("diagonal", diagonals, np.diagonal),
    Row("trace", product("ij"), np.trace),
    Row("repeat_interleave", interleaved, np.repeat),
    Row("cat", joined, np.concatenate),
    Row("stack", stacked, np.stack),
    Row("hstack", lambda d: stacked(d)[:1], np.hstack),
    Row("vstack", lambda d: stacked(d)[:1], np.vstack),
    Row("unflatten", unflattened),
    Row("Tensor.unfold", windows),
    Row("split", sections),
    Row("chunk", lambda d: (x := d.array(d.shape(1)), d.one_of(2, 3, 1, 5), d.dim(x))),
    Row(
        "unbind",
        lambda d: (x := d.array(d.shape(1)), d.dim(x)),
        lambda x, dim: list(np.moveaxis(x, dim, 0)),
    ),
    Row("Tensor.__iter__", lambda d: (d.array(d.shape(1)),), list, lambda T, x: list(x)),
    Row("flip", lambda d: (x := d.array(), d.permutation(x.ndim)[: d.one_of(1, 2)]), np.flip),
    Row("roll", rolled, np.roll),
    Row("tril", triangle, np.tril),
    Row("triu", triangle, np.triu),
    Row("diag/vector", lambda d: (d.array(d.shape(1, 1)), d.one_of(0, 1, -1)), np.diag),
    Row("diag/matrix", lambda d: (d.array(d.shape(2, 2)), d.one_of(0, 1, -1, -5)), np.diag),
    Row(
        "meshgrid",
        lambda d: (*product("i", "j")(d), {"indexing": d.one_of("ij", "xy")}),
        np.meshgrid,
    ),
]

# Indexing.


def basic_index(d, x, steps=(None, 2)):
    parts = []
    for n in x.shape[: d.one_of(3, 2, 1, 0)]:
        cut = slice(d.one_of(1, None, -2), d.one_of(None, -1, 9), d.one_of(*steps))
        parts += d.one_of([cut], [d.one_of(0, -1)] if n else [cut], [None, cut], [slice(None)])
    return (..., *parts) if len(parts) >= x.ndim and d.flag() else tuple(parts)


def array_index(d, x, repeats=True):
    """Integer arrays that broadcast together, among slices."""
    shape = d.shape(1, 2) if repeats else (d.one_of(*range(min(x.shape), -1, -1)),)
    chosen = d.permutation(x.ndim)[: d.one_of(1, 2, 3)]

    def positions(n):
        if repeats:
            return d.integers(d.within(shape) or (1,), -n, n)
        return np.array(d.permutation(n)[: shape[0]], np.int64)

    return tuple(
        positions(n) if axis in chosen else slice(d.one_of(None, 1), None)
        for axis, n in enumerate(x.shape)
    )


def mask_index(d, x):
    start = d.one_of(*range(x.ndim))
    return *[slice(None)] * start, d.mask(x.shape[start : start + d.one_of(3, 2, 1)])


def indexed(index, min_dims=1, least=1, **options):
    return lambda d: (x := d.array(d.shape(min_dims, 3, least)), index(d, x, **options))


def assigning(index, *args, **options):
    def arguments(d):
        x, where = indexed(index, *args, **options)(d)
        return x, where, 0.5 if d.flag() else d.array(d.within(x[where].shape))

    return arguments


def assign(x, index, value):
    x = x.copy() if isinstance(x, np.ndarray) else x.clone()
    x[index] = value
    return x


def assignment(name, arguments):
    return Row(f"Tensor.__setitem__/{name}", arguments, assign, lambda T, *args: assign(*args))


def whole_mask(d):
    return (x := d.array()), d.mask(x.shape), d.one_of(0.5, d.array(()))


def gathered(d):
    x, dim = along_dim(1)(d)
    shape = [d.side() if i == dim % x.ndim else n - d.flag() for i, n in enumerate(x.shape)]
    return x, dim, d.integers(shape, 0, (x.shape or (1,))[dim])


def scattered(d):
    x = d.array(d.shape(1, 3, 1))
    dim = d.dim(x)
    index = d.array(x.shape).argsort(dim).take(range(x.shape[dim] - d.flag()), dim)
    return x, dim, index, d.one_of(d.array(index.shape), 1.5)


def repeated_scatter(d):
    x = d.array(d.shape(1, 3, 1))
    dim = d.dim(x)
    return x, dim, d.integers(x.shape, 0, x.shape[dim]), d.array(x.shape)


def selected(d):
    x = d.array(d.shape(1, 3, 1))
    return x, (dim := d.dim(x)), d.integers((d.side(),), 0, x.shape[dim])


def taken(d):
    x = d.array(d.shape(1, 3, 1))
    shape, dim = [d.one_of(n, 1) for n in x.shape], d.dim(x)
    shape[dim] = d.side()
    return x, d.integers(shape, -x.shape[dim], x.shape[dim]), dim


def added_slices(d):
    x, dim, index = selected(d)
    return x, dim, index, d.array(x.take(index, dim).shape), {"alpha": d.one_of(1, -0.5)}


def scatter_add_slices(T, x, dim, index, src, alpha):
    """An index that is expanded from a vector, as a graph network's is."""
    line = index.reshape(len(index), *[1] * (x.ndim - 1 - dim % x.ndim))
    return x.scatter_add(dim, line.expand_as(src), src)


def accumulated(d):
    x = d.array(d.shape(1, 3, 1))
    index = tuple(d.integers((3,), -n, n) for n in x.shape[: d.one_of(1, 2)])
    return x, index, d.array(d.within(x[index].shape)), True


def add_at(x, index, values, accumulate):
    np.add.at(x := x.copy(), index, np.broadcast_to(values, x[index].shape))
    return x


def put_along(x, dim, index, src):
    np.put_along_axis(x := x.copy(), index, src, dim)
    return x


INDEXING = [
    Row("Tensor.__getitem__/slices", indexed(basic_index, 0, 0), operator.getitem),
    Row(
        "Tensor.__getitem__/reversed",
        indexed(basic_index, steps=(-1, -2)),
        operator.getitem,
        in_torch=False,
    ),
    Row("Tensor.__getitem__/arrays", indexed(array_index), operator.getitem),
    Row(
        "Tensor.__getitem__/0-d",
        lambda d: (x := d.array(d.shape(2, 3, 1)), (slice(None), d.integers((), -1, x.shape[1]))),
        operator.getitem,
    ),
    Row("Tensor.__getitem__/mask", indexed(mask_index, 1, 0), operator.getitem),
    assignment("slices", assigning(basic_index, 0, 0)),
    assignment("arrays", assigning(array_index, repeats=False)),
    assignment("mask", assigning(mask_index, 1, 0)),
    assignment("whole mask", whole_mask),
    assignment("repeats", assigning(array_index))._replace(reference=None, in_torch=False),
    Row("gather", gathered),
    Row("scatter", scattered, put_along),
    Row("scatter/repeats", repeated_scatter, in_torch=False),
    Row("index_select", selected, lambda x, dim, index: x.take(index, dim)),
    Row("take_along_dim", taken, np.take_along_axis),
    Row("masked_select", lambda d: (x := d.array(), d.mask(d.within(x.shape)))),
    Row("index_add", added_slices),
    Row("scatter_add", repeated_scatter),
    Row("scatter_add/slices", added_slices, function=scatter_add_slices),
]

# In place. Each row writes to a clone.


def in_place(name, arguments=None, **changes):
    """The row of a plain op, for its in-place method."""
    (row,) = (row for row in (*PRIMITIVES, *SHAPES, *INDEXING) if row.name == name)
    return row._replace(name=f"Tensor.{name}_", arguments=arguments or row.arguments, **changes)


def overwritten(x, value=0):
    return np.broadcast_to(value, x.shape)


IN_PLACE = [
    *(in_place(name, update()) for name in ("add", "sub", "mul")),
    *(in_place(name, update(b=POSITIVE)) for name in ("div", "floor_divide")),
    in_place("remainder", update(b=POSITIVE), in_torch=False),  # Its own rule reads the old value.
    in_place("pow", update(a=POSITIVE)),
    *map(in_place, ("clamp", "neg", "abs", "sqrt", "exp", "log", "tanh", "sigmoid", "relu")),
    *map(in_place, ("floor", "round", "masked_fill", "scatter", "tril", "triu")),
    *map(in_place, ("sign", "lerp", "addcmul", "addcdiv")),
    *map(in_place, ("index_add", "scatter_add", "squeeze", "unsqueeze")),
    Row("Tensor.index_put_", accumulated, add_at),
    Row("Tensor.copy_", lambda d: (x := d.array(), d.array(d.within(x.shape))), overwritten),
    Row("Tensor.fill_", lambda d: (d.array(), d.one_of(1.5, d.array(()))), overwritten),
    Row("Tensor.zero_", unary(), overwritten),
]

# Activations, and other functions of features.


def with_options(*choices):
    return lambda d: (d.array(None, -4, 4), d.one_of(*choices))


def per_channel(count):
    def arguments(d):
        x = d.array(d.shape(2, 3, 1))
        return x, *(d.array((d.one_of(x.shape[1], 1),)) for _ in range(count))

    return arguments


def srelu(x, *parameters):
    tl, al, tr, ar = (p.reshape(-1, *[1] * (x.ndim - 2)) for p in parameters)
    return np.where(x >= tr, tr + ar * (x - tr), np.where(x <= tl, tl + al * (x - tl), x))


def padded(d):
    x, mode = d.array(d.shape(3, 3, 3)), d.one_of("constant", "reflect", "replicate", "circular")
    if mode == "constant":
        return x, d.one_of((1, 2), (0, 1, 2, 0), (-1, 2), (-1, -1, 0, 0, 1, 1)), mode, d.maybe(1.5)
    return x, d.one_of((1, 2), (0, 1, 2, 0)), mode


def activation(name, reference, *options):
    """Rows for an activation that can also work in place."""
    arguments = with_options(*options, {})

    def in_place(T, x, **options):
        getattr(T.nn.functional, name)(y := x.clone(), **options, inplace=True)
        return y

    plain = Row(f"F.{name}", arguments, reference)
    return plain, plain._replace(name=f"F.{name}/inplace", function=in_place)


ACTIVATIONS = [
    *activation("relu", lambda x: np.maximum(x, 0)),
    *activation(
        "leaky_relu",
        lambda x, negative_slope=0.01: np.where(x > 0, x, negative_slope * x),
        {"negative_slope": 0.2},
    ),
    *activation(
        "hardtanh",
        lambda x, min_val=-1, max_val=1: np.clip(x, min_val, max_val),
        {"min_val": -2.0, "max_val": 0.5},
    ),
    Row("F.relu6", unary(-3, 9), lambda x: np.clip(x, 0, 6)),
    *activation("elu", lambda x, alpha=1: np.where(x > 0, x, alpha * np.expm1(x)), {"alpha": 2.0}),
    *activation("silu", lambda x: x / (1 + np.exp(-x))),
    Row("F.gelu", unary(-4, 4), lambda x: x * (1 + erf(x / math.sqrt(2))) / 2),
    Row("F.gelu/tanh", with_options({"approximate": "tanh"})),
    Row("F.softplus", with_options({}, {"beta": 2.0, "threshold": 3.0}, {"beta": -0.5})),
    Row("F.logsigmoid", unary(-4, 4), lambda x: -np.log1p(np.exp(-x))),
    Row("F.softmax", along_dim(), softmax),
    Row("F.log_softmax", along_dim(), lambda x, dim: np.log(softmax(x, dim))),
    Row("F.prelu", per_channel(1)),
    Row("F.srelu", per_channel(4), srelu, in_torch=False),
    Row("F.pad", padded),
    Row("F.normalize", lambda d: (x := d.array(d.shape(1, 3, 2)), d.one_of(2, 1, 3), d.dim(x))),
    Row(
        "F.cosine_similarity",
        lambda d: (x := d.array(d.shape(1, 3, 2)), d.array(x.shape), d.dim(x)),
    ),
    Row("F.dropout", lambda d: (d.array(), d.one_of(0.3, 0.0, 1.0)), in_torch=False),
    Row("F.dropout2d", lambda d: (d.array(d.shape(3, 4)), 0.4), in_torch=False),
]

# Losses.


def reduction(d, **options):
    return {"reduction": d.one_of("mean", "sum", "none"), **options}


def reducing(terms):
    def reference(*args, reduction, **options):
        return {"mean": np.mean, "sum": np.sum, "none": np.array}[reduction](
            terms(*args, **options)
        )

    return reference


def pairs(a=(-2.0, 2.0), b=(-2.0, 2.0), **choices):
    def arguments(d):
        x = d.array(d.shape(min_side=1), *a)
        options = {name: d.one_of(*values) for name, values in choices.items()}
        return x, d.array(x.shape, *b), reduction(d, **options)

    return arguments


def binary_targets(scores, *weights):
    def arguments(d):
        x, target, options = pairs(scores, PROBABILITY)(d)
        given = {name: d.constant(d.within(x.shape), *POSITIVE) for name in weights if d.flag()}
        return x, target, options | given

    return arguments


def signs(d, shape):
    return Constant(np.where(d.mask(shape), 1.0, -1.0))


def signed(d):
    return (x := d.array(d.shape(min_side=1))), signs(d, x.shape), reduction(d)


def ranked(d):
    a, b, options = pairs(margin=(0.5, 0.0))(d)
    return a, b, signs(d, a.shape), options


def labelled(max_dims=2, weighted=False, **choices):
    def arguments(d):
        x = d.array(d.shape(2, max_dims, 2))
        labels = d.integers((len(x), *x.shape[2:]), 0, x.shape[1])
        labels.flat[0] = 1  # Never ignored, so that a mean has something to divide by.
        options = {name: d.one_of(*values) for name, values in choices.items()}
        if weighted and d.flag():
            options["weight"] = d.constant(x.shape[1:2], *POSITIVE)
        return x, labels, reduction(d, **options)

    return arguments


def soft_labels(d):
    x, _, options = labelled(3, True, label_smoothing=(0.0, 0.2))(d)
    return x, d.array(x.shape, *PROBABILITY), options


def lead(scores, labels):
    """The true class's score, less the best of the others."""
    true = labels[:, None] == np.arange(scores.shape[1])
    return scores[true] - np.where(true, -np.inf, scores).max(1)


def triplets(d):
    shape = d.shape(2, 2, 2)
    options = reduction(d, p=d.one_of(2, 1), swap=d.flag())
    return d.array(shape), d.array(shape), d.array(shape), options


PROBABILITY = (0.05, 0.95)

LOSSES = [
    Row("F.mse_loss", pairs(), reducing(lambda x, y: (x - y) ** 2)),
    Row("F.l1_loss", pairs(), reducing(lambda x, y: abs(x - y))),
    Row("F.smooth_l1_loss", pairs(beta=(1.0, 0.5, 0.0))),
    Row("F.huber_loss", pairs(delta=(1.0, 0.5))),
    Row("F.binary_cross_entropy", binary_targets(PROBABILITY, "weight")),
    Row("F.binary_cross_entropy_with_logits", binary_targets((-4, 4), "weight", "pos_weight")),
    Row("F.nll_loss", labelled(3, True, ignore_index=(-100, 0))),
    Row(
        "F.cross_entropy",
        labelled(),
        reducing(lambda x, labels: -np.log(softmax(x, 1))[np.arange(len(x)), labels]),
    ),
    Row("F.cross_entropy/ignoring", labelled(3, ignore_index=(0,))),
    Row(
        "F.cross_entropy/options",
        labelled(3, True, ignore_index=(-100, 0), label_smoothing=(0.1, 0.0)),
    ),
    Row("F.cross_entropy/probabilities", soft_labels),
    Row("F.kl_div", pairs(b=PROBABILITY, log_target=(False, True), reduction=("sum", "none"))),
    Row("F.multi_margin_loss", labelled(2, True, p=(1, 2), margin=(1.0, 0.5))),
    Row("F.margin_ranking_loss", ranked),
    Row("F.triplet_margin_loss", triplets),
    *(
        Row(f"F.{name}", arguments, reducing(terms), in_torch=False)
        for name, arguments, terms in (
            ("hinge_loss", signed, lambda x, sign: np.maximum(0, 1 - sign * x)),
            ("perceptron_loss", signed, lambda x, sign: np.maximum(0, -sign * x)),
            ("multiclass_hinge_loss", labelled(), lambda *args: np.maximum(0, 1 - lead(*args))),
            ("log_loss", labelled(), lambda *args: np.logaddexp(0, -lead(*args))),
            ("log_ranking_loss", pairs(), lambda good, bad: np.logaddexp(0, bad - good)),
        )
    ),
]

# Layers.


def affine(d):
    x, out = d.array(d.shape(1)), d.side()
    return x, d.array((out, x.shape[-1])), d.maybe(d.array((out,)))


def images(d, dims, channels=None):
    """Sides of 5 or more, which every window below fits. Some have no batch axis."""
    return d.array((*d.one_of((2,), (1,), ()), channels or d.side(1), *d.shape(dims, dims, 5)))


def each(d, dims, *options):
    return tuple(d.one_of(*options) for _ in range(dims))


def convolution(dims, transposed=False):
    def arguments(d):
        groups, (inner, outer) = d.one_of(1, 1, 2), d.shape(2, 2, 1)
        channels = (inner * groups, outer) if transposed else (outer * groups, inner)
        options = {
            "stride": (stride := each(d, dims, 1, 2, 3)),
            "padding": each(d, dims, 1, 0, 2),
            "dilation": each(d, dims, 1, 2),
            "groups": groups,
        }
        if transposed:
            options["output_padding"] = tuple(d.one_of(0, s - 1) for s in stride)
        elif d.one_of(False, False, True):
            options |= {"stride": 1, "padding": "same"}
        weight, bias = d.array(channels + each(d, dims, 3, 2, 1)), d.array((outer * groups,))
        return images(d, dims, inner * groups), weight, d.maybe(bias), options

    return arguments


def depthwise(d):
    channels = d.side(5)
    weight = d.array((channels * d.one_of(1, 2), 1, *each(d, 2, 3, 2, 1)))
    options = {
        "stride": each(d, 2, 1, 2),
        "padding": each(d, 2, 1, 0),
        "dilation": each(d, 2, 1, 2),
    }
    bias = d.maybe(d.array(weight.shape[:1]))
    return images(d, 2, channels), weight, bias, options | {"groups": channels}


def pooling(dims, **choices):
    def arguments(d):
        size = each(d, dims, 2, 3, 1)
        return images(d, dims), {
            "kernel_size": size,
            "stride": d.one_of(None, each(d, dims, 1, 2, 3)),
            "padding": tuple(d.one_of(0, k // 2) for k in size),
            "ceil_mode": d.flag(),
            **{name: d.one_of(*values) for name, values in choices.items()},
        }

    return arguments


def one_window(d):
    return (x := images(d, 2)), x.shape[-2:]


def adaptive(dims):
    return lambda d: (images(d, dims), each(d, dims, 1, 2, 3, 7))


def batch(training):
    def arguments(d):
        x = d.array(d.shape(2, 4, 3))
        channels = x.shape[1:2]
        running = d.constant(channels), d.constant(channels, *POSITIVE)
        return x, *running, d.maybe(d.array(channels)), d.maybe(d.array(channels)), training

    return arguments


def batch_norm(T, x, mean, var, *rest):
    return T.nn.functional.batch_norm(x, mean.clone(), var.clone(), *rest)


def layer(d):
    x = d.array(d.shape(1, 3, 3))
    shape = x.shape[-d.one_of(1, 2) :]
    return x, shape, d.maybe(d.array(shape)), d.maybe(d.array(shape))


def grouped(d):
    groups, (batch, per_group, side) = d.one_of(2, 1, 3), d.shape(3, 3, 1)
    x = d.array((batch, groups * per_group, side + 2, *d.one_of((2,), ())))
    weight, bias = d.array(x.shape[1:2]), d.array(x.shape[1:2])
    return x, groups, *d.one_of((weight, bias), (weight, None), (None, None))


def instances(d):
    x, _, weight, bias = grouped(d)
    return x, None, None, weight, bias


def resizing(mode, axes, **choices):
    def arguments(d):
        x = d.array(d.shape(axes + 2, axes + 2, 1))
        sizes = {"size": [2 * d.side(1) - 1 for _ in range(axes)]}
        options = d.one_of({"scale_factor": 2}, {"scale_factor": 1.5}, sizes)
        return x, options | {key: d.one_of(*values) for key, values in choices.items()} | mode

    return arguments


def shuffling(d):
    r, (channels, *sides) = d.one_of(2, 1, 3), d.shape(3, 3, 1)
    return d.array((*d.one_of((2,), ()), channels * r * r, *sides)), r


def lookup(d):
    table = d.array(d.shape(2, 2, 1))
    return d.integers(d.shape(0, 2), 0, len(table)), table


def bags(d):
    table, mode = d.array(d.shape(2, 2, 1)), d.one_of("mean", "sum", "max")
    ids = d.integers(d.shape(1, 2, 1), 0, len(table))
    offsets = None if ids.ndim == 2 else np.sort([0, *d.integers((2,), 0, len(ids) + 1)])
    weights = d.maybe(d.array(ids.shape)) if mode == "sum" else None
    return ids, table, offsets, {"mode": mode, "per_sample_weights": weights}


def weighted_bags(d):
    ids, table, offsets, _ = bags(d)
    return ids, table, offsets, {"mode": "sum", "per_sample_weights": d.array(ids.shape)}


def attention(d):
    batch, (queries, keys, width), out = d.shape(1, 2, 1), d.shape(3, 3, 1), d.side(1)
    masks = d.mask((queries, keys)), d.array((*d.within(batch), queries, keys))
    options = d.one_of({"is_causal": True}, {}, {"scale": 0.3}, *({"attn_mask": m} for m in masks))
    shapes = (queries, width), (keys, width), (keys, out)
    return *(d.array(batch + shape) for shape in shapes), options


@functools.cache
def module(T, name, *sizes, **options):
    """A layer whose parameters have been taken out, and their names."""
    layer = getattr(T.nn, name)(*sizes, **options)
    names = [name for name, _ in layer.named_parameters()]
    for name in names:
        delattr(layer, name)
    return layer, names


def recurrent(name, gates, **choices):
    """A row for a recurrent layer or cell, as a function of its input, state and weights."""

    def arguments(d):
        steps, count, width, hidden = d.shape(4, 4, 1)
        options = {key: d.one_of(*values) for key, values in choices.items()}
        options["bias"] = d.one_of(True, False)
        layers, directions, weights = (
            options.get("num_layers", 1),
            1 + options.get("bidirectional", 0),
            [],
        )
        for i in range(layers * directions):
            shapes = [(width if i < directions else hidden * directions,), (hidden,), (), ()]
            bound = 1 / math.sqrt(hidden)
            weights += [
                d.array((gates * hidden, *s), -bound, bound)
                for s in shapes[: 2 + 2 * options["bias"]]
            ]
        time, stack = ((), ()) if "Cell" in name else ((steps,), (layers * directions,))
        state = tuple(d.array((*stack, count, hidden)) for _ in range(1 + ("LSTM" in name)))
        state = d.maybe(state if state[1:] else state[0])
        return d.array((*time, count, width)), state, weights, options

    def function(T, x, state, weights, **options):
        layer, names = module(T, name, x.shape[-1], weights[1].shape[1], **options)
        for key, weight in zip(names, weights, strict=True):
            setattr(layer, key, weight)
        outputs = layer(x, state)
        for key in names:  # A function that leaves a change behind would not be replayed.
            delattr(layer, key)
        return outputs

    return Row(f"nn.{name}", arguments, function=function)


DEEP = {"num_layers": (1, 2), "bidirectional": (False, True)}
MAX_POOL = {"dilation": (1, 2), "return_indices": (False, True)}

LAYERS = [
    Row("F.linear", affine, lambda x, w, b: x @ w.T + (0 if b is None else b)),
    Row("F.conv1d", convolution(1)),
    Row("F.conv2d", convolution(2)),
    Row("F.conv2d/depthwise", depthwise),
    Row("F.conv_transpose2d", convolution(2, transposed=True)),
    Row("F.max_pool1d", pooling(1, **MAX_POOL)),
    Row("F.max_pool2d", pooling(2, **MAX_POOL)),
    Row("F.avg_pool2d", pooling(2, count_include_pad=(True, False), divisor_override=(None, 3))),
    Row("F.max_pool2d/whole", one_window),
    Row("F.avg_pool2d/whole", one_window),
    Row("F.adaptive_avg_pool1d", adaptive(1)),
    Row("F.adaptive_avg_pool2d", adaptive(2)),
    Row("F.adaptive_max_pool2d", adaptive(2)),
    Row("F.batch_norm", batch(training=True), function=batch_norm),
    Row("F.batch_norm/eval", batch(training=False)),
    Row("F.layer_norm", layer),
    Row("F.group_norm", grouped),
    Row("F.instance_norm", instances),
    Row("F.rms_norm", lambda d: (*layer(d)[:3], 1e-5)),
    Row("F.conv_transpose1d", convolution(1, transposed=True)),
    Row("F.avg_pool1d", pooling(1, count_include_pad=(True, False))),
    Row("F.pixel_shuffle", shuffling),
    Row("F.interpolate", resizing({}, 2)),
    Row("F.interpolate/linear", resizing({"mode": "linear"}, 1, align_corners=(False, True))),
    Row("F.interpolate/bilinear", resizing({"mode": "bilinear"}, 2, antialias=(False, True))),
    Row("F.embedding", lookup, lambda ids, table: table[ids]),
    Row("F.embedding/sparse", lambda d: (*lookup(d), {"sparse": True}), in_torch=False),
    Row("F.embedding_bag", bags),
    Row("F.embedding_bag/weighted", weighted_bags),
    Row("F.scaled_dot_product_attention", attention),
    recurrent("RNN", 1, nonlinearity=("tanh", "relu"), **DEEP),
    recurrent("LSTM", 4, **DEEP),
    recurrent("GRU", 3, **DEEP),
    recurrent("RNNCell", 1, nonlinearity=("tanh", "relu")),
    recurrent("LSTMCell", 4),
    recurrent("GRUCell", 3),
]

TABLE = [
    *(*PRIMITIVES, *REDUCTIONS, *PRODUCTS, *SHAPES, *INDEXING, *IN_PLACE),
    *(*ACTIVATIONS, *LOSSES, *LAYERS),
]
