"""The NumPy namespace: the reference, with a faster kernel for some of its names."""

from __future__ import annotations

import contextvars

import numpy as np

from .kernels import elementwise, index, layout, reduce, rows, windows
from .namespace import Namespace

# glibc returns freed blocks to the system, to be faulted in again on the next step, unless it has
# seen a larger block freed. This one is never touched, so it costs nothing.
np.empty(31 << 20, np.uint8)


def quiet_context() -> contextvars.Context:
    """A context in which NumPy makes inf and NaN without a warning, as PyTorch does."""
    context = contextvars.Context()
    context.run(np.seterr, all="ignore")
    return context


class NumPy(Namespace):
    as_strided = layout.as_strided
    assign = layout.assign
    broadcast_to = layout.broadcast_to
    full = layout.full
    packed = layout.packed
    zeros_like = layout.zeros_like

    clip = elementwise.clip
    floor_divide = elementwise.floor_divide
    gates = elementwise.gates
    is_not_max = elementwise.is_not_max
    remainder = elementwise.remainder
    scale_and_shift = elementwise.scale_and_shift
    sigmoid = elementwise.sigmoid
    sign = elementwise.sign
    where = elementwise.where

    argsort = reduce.argsort
    cumsum = reduce.cumsum
    first_in_order = reduce.first_in_order
    max = reduce.max
    min = reduce.min
    sum = reduce.sum
    sum_of_matmuls = reduce.sum_of_matmuls
    sum_of_products = reduce.sum_of_products

    add_at = index.add_at
    check_labels = index.check_labels
    landing = index.landing
    may_repeat = index.may_repeat
    minus_one_at = index.minus_one_at
    nonzero = index.nonzero
    pick = index.pick
    put = index.put
    take = index.take

    add_rows = staticmethod(rows.add_rows)
    distinct = staticmethod(rows.distinct)
    window_products = windows.window_products
    window_sums = windows.window_sums
