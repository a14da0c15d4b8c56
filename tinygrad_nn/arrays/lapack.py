"""`xp.linalg`: NumPy's linear algebra, by name. Every device runs it on the host.

A matrix that cannot be inverted or factored gives NaN, and spoils no other in its stack.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from .namespace import XP, Array


def linalg(xp: XP, name: str, *args: Any) -> Any:
    """np.linalg.name(*args), or "cofactors"."""
    values = [xp.to_host(x) if type(x) is xp.array_type else x for x in args]
    function = _cofactors if name == "cofactors" else getattr(np.linalg, name)
    may_fail = name in ("inv", "solve", "cholesky", "cofactors")
    found = _or_nan(function, *values) if may_fail else function(*values)
    if isinstance(found, tuple):
        return tuple([xp.from_host(np.asarray(part, order="C")) for part in found])
    return xp.from_host(np.asarray(found, order="C"))


def _or_nan(function: Callable[..., Array], *stacks: Array) -> Array:
    try:
        return function(*stacks)
    except np.linalg.LinAlgError:
        if stacks[0].ndim == 2:
            return np.full_like(stacks[-1], np.nan)
        return np.stack([_or_nan(function, *each) for each in zip(*stacks)])


def _cofactors(a: Array) -> Array:
    """det A · A⁻ᵀ. For a singular A = U·S·Vᵀ, each value of S becomes the others' product."""
    try:
        return np.linalg.det(a)[..., None, None] * np.linalg.inv(a).mT
    except np.linalg.LinAlgError:
        u, s, vh = np.linalg.svd(a)
        others = np.where(np.eye(a.shape[-1], dtype=bool), 1, s[..., None, :]).prod(-1)
        return np.linalg.det(u @ vh)[..., None, None] * (u * others[..., None, :]) @ vh
