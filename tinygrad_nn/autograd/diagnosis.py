"""Guessing the mistake in a backward rule, from how its Jacobian differs from the true one.

A Jacobian here has the axes of the output, then those of the input.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from typing import TypeAlias

import numpy as np

from ..arrays.namespace import Array

Close: TypeAlias = Callable[[Array, Array], bool]


def likely_mistake(
    found: Array, expected: Array, output_ndim: int, others: Mapping[str, Array], close: Close
) -> str:
    """`others` holds the true Jacobians for the other arguments that came out wrong, by name."""
    if not np.isfinite(found).all() or not np.isfinite(expected).all():
        return "a value is not finite. Look for a division by 0, or a log or a root of 0 or less."
    if not found.any():
        return "no gradient arrives. Look for a None, a detach(), or a step through NumPy."
    if close(-found, expected):
        return "the sign is wrong."
    factor = float((found * expected).sum() / max((expected * expected).sum(), 1e-300))
    if factor and close(found / factor, expected):
        return _off_by(factor, found.shape, output_ndim)
    if any(close(found, other) for other in _transposes(expected, output_ndim)):
        return "something is transposed. Check each .T, and the order of each matrix product."
    for name, other in others.items():
        if other.shape == found.shape and close(found, other):
            return f"this is the gradient of {name}. Return them in the order of the arguments."
    if close(found, expected.sum(tuple(range(output_ndim)), keepdims=True)):
        return "the incoming gradient is not used. The chain rule multiplies the slope by it."
    if not close(expected * (found == 0), np.zeros_like(expected)):
        return (
            "a term is missing. Some outputs depend on entries to which they send no gradient, as "
            "when a mean, a sum or a second use of the argument is taken for a constant."
        )
    return "a term is missing or wrong. Check the product rule, and each use of the argument."


def _off_by(factor: float, shape: tuple[int, ...], output_ndim: int) -> str:
    """A gradient that is a multiple of the true one. The multiple is often a size."""
    times, is_large = max(abs(factor), 1 / abs(factor)), abs(factor) > 1
    text = f"it is {times:.4g} times too {'large' if is_large else 'small'}"
    text += ", and the sign is wrong." if factor < 0 else "."
    own = shape[output_ndim:]
    sizes = [(n, f"the size of its axis {axis}") for axis, n in enumerate(own)]
    sizes += [(n, f"the size of the output's axis {a}") for a, n in enumerate(shape[:output_ndim])]
    sizes.append((math.prod(own), "its number of elements"))
    for n, meaning in sizes:
        if math.isclose(times, n, rel_tol=1e-3):
            batch = ", which may be the batch size" if meaning.endswith("axis 0") else ""
            advice = "a mean divides by it" if is_large else "a sum does not divide by it"
            return f"{text} {n} is {meaning}{batch}: {advice}."
    return f"{text} Look for a constant factor."


def _transposes(jacobian: Array, output_ndim: int) -> Iterator[Array]:
    """What a rule gives if it transposes its result, the incoming gradient or a saved matrix."""
    for a, b in itertools.combinations(range(jacobian.ndim), 2):
        if jacobian.shape[a] == jacobian.shape[b] or (a < output_ndim) == (b < output_ndim):
            yield jacobian.swapaxes(a, b).reshape(jacobian.shape)
