"""What a row of the op table is, and the ways to draw its arguments.

case = row.example(side=64)          # or draw one from row.cases()
tensors = [to_tensor(a, tn.float32) for a in case.arrays]
case.function(tn, *tensors)          # or case.function(torch, *map(to_torch, case.arrays))
"""

import functools
import math
import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st

from tinygrad_nn import testing
from tinygrad_nn.ops.op import Op
from tinygrad_nn.testing import Constant


class Draw:
    """Makes the choices that a row asks for. Hypothesis is behind each one."""

    def __init__(self, draw):
        self.draw = draw

    def one_of(self, *options):
        """The first option should be the usual one."""
        return self.draw(st.sampled_from(options))

    def shape(self, min_dims=0, max_dims=3, min_side=0):
        return self.draw(testing.shapes(min_dims, max_dims, min_side, max(4, min_side + 2)))

    def within(self, shape):
        """A shape that broadcasts to `shape`."""
        return self.draw(testing.broadcastable(shape))

    def array(self, shape=None, low=-2.0, high=2.0):
        return self.draw(testing.arrays(self.shape() if shape is None else shape, low, high))

    def side(self, least=0):
        return self.shape(1, 1, least)[0]

    def flag(self):
        return self.one_of(False, True)

    def dim(self, x):
        """An axis of x, counted from either end."""
        return self.one_of(*range(-max(x.ndim, 1), max(x.ndim, 1))[::-1])

    def permutation(self, n):
        return self.array((n,)).argsort().tolist()

    def integers(self, shape, low, high):
        return np.array(np.floor(self.array(shape, low, high)).clip(low, high - 1), np.int64)

    def mask(self, shape):
        return np.array(self.array(shape) > 0)

    def constant(self, shape, low=-2.0, high=2.0):
        return Constant(self.array(shape, low, high))

    def maybe(self, value):
        return None if self.flag() else value


class Usual(Draw):
    """Always makes the usual choice, with contiguous arrays whose sides all have one size."""

    def __init__(self, side):
        self.size, self.random = side, np.random.default_rng(0)

    def one_of(self, *options):
        return options[0]

    def shape(self, min_dims=0, max_dims=3, min_side=0):
        return (max(self.size, min_side),) * min(max(2, min_dims), max_dims)

    def within(self, shape):
        return shape

    def array(self, shape=None, low=-2.0, high=2.0):
        values = self.random.uniform(low, high, self.shape() if shape is None else shape)
        return values.astype(np.float32).astype(np.float64)


class Case(NamedTuple):
    """One call of an op. Its options are fixed, and its tensors are made from `arrays`."""

    function: Callable  # Of a framework's module, then the tensors.
    arrays: list  # NumPy arrays. One that takes no gradient is an integer, a mask or a Constant.
    reference: Callable | None  # Of the arrays.
    arguments: tuple  # All of them, to show in a failure.

    def __repr__(self):
        return f"Case{self.arguments!r}"

    def _repr_pretty_(self, printer, cycle):
        printer.text(repr(self))


class Row(NamedTuple):
    """An op, and how to call it.

    `name` is "sum", "Tensor.view", "F.relu" or "nn.LSTM"; a variant has a suffix, as in "max/dim".
    `arguments` turns a Draw into a tuple, whose last item may be a dict of keywords.
    `reference` takes the same arguments, as NumPy arrays.
    `function` takes a framework's module and then the arguments; by default it calls `name`.
    `in_torch` is false if PyTorch lacks the op, or if its result is random or not specified.
    """

    name: str
    arguments: Callable
    reference: Callable | None = None
    function: Callable | None = None
    in_torch: bool = True

    @property
    def op(self):
        return self.name.partition("/")[0]

    def cases(self):
        """A Hypothesis strategy."""
        return st.composite(lambda draw: self._case(Draw(draw)))()

    def example(self, side=3):
        """The usual call, at any size."""
        return self._case(Usual(side))

    def _case(self, draw):
        arguments, arrays = self.arguments(draw), []
        template = _replace(arguments, lambda x: arrays.append(x) or _PLACE)

        def call(function, *values):
            remaining = iter(values)
            args = list(_replace(template, lambda _: next(remaining)))
            keywords = args.pop() if args and type(args[-1]) is dict else {}
            return function(*args, **keywords)

        def function(framework, *tensors):
            return call(functools.partial(self.function or self._by_name, framework), *tensors)

        reference = self.reference and functools.partial(call, self.reference)
        return Case(function, arrays, reference, arguments)

    def _by_name(self, framework, *args, **keywords):
        owner, _, name = self.op.rpartition(".")
        if owner == "Tensor":
            x = args[0].clone() if is_in_place(name) else args[0]
            return getattr(x, name)(*args[1:], **keywords)
        if owner == "linalg":
            return getattr(framework.linalg, name)(*args, **keywords)
        return getattr(framework.nn.functional if owner else framework, name)(*args, **keywords)


def our_ops(base=Op):
    """Every op that the package defines."""
    for op in base.__subclasses__():
        if getattr(sys.modules.get(op.__module__), op.__name__, None) is op:
            yield from [op] * op.__module__.startswith("tinygrad_nn.")
            yield from our_ops(op)


def is_in_place(name):
    return name.startswith("__i") or name == "__setitem__" or (name[-1] == "_" and name[0] != "_")


_PLACE = np.empty(0)  # Stands for each array, so that a case's function holds none of the values.


def _replace(tree, function):
    """The same nesting, with `function` applied to each array."""
    if isinstance(tree, np.ndarray | Constant):
        return function(tree)
    if isinstance(tree, dict):
        return {key: _replace(value, function) for key, value in tree.items()}
    if isinstance(tree, tuple | list):
        return type(tree)(_replace(item, function) for item in tree)
    return tree


def to_torch(array, dtype=None):
    """`testing.to_tensor` for PyTorch. Floats become float32 unless `dtype` is given."""
    import torch

    if isinstance(array, Constant):
        return to_torch(array.values, dtype).detach()
    x = torch.from_numpy(np.array(array, order="C"))
    return x.to(dtype or torch.float32).requires_grad_() if x.is_floating_point() else x


def factors(draw, shape):
    """Another shape with as many elements."""
    sizes = [shape[axis] for axis in draw.permutation(len(shape))]
    return draw.one_of((math.prod(sizes[:2]), *sizes[2:]), (*sizes, 1), (math.prod(sizes),))
