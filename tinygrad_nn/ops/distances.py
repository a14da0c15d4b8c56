"""Distances between points."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..errors import ShapeError
from .apply import apply
from .precision import in_float32
from .reduce import Root, floating, norm

if TYPE_CHECKING:
    from ..tensors.tensor import Tensor

# For each mode, the most points on a side whose distances are taken from their differences.
_MOST_POINTS = {
    "use_mm_for_euclid_dist_if_necessary": 25,
    "use_mm_for_euclid_dist": 0,
    "donot_use_mm_for_euclid_dist": float("inf"),
}


@in_float32
def cdist(
    x1: Tensor,
    x2: Tensor,
    p: float = 2.0,
    compute_mode: str = "use_mm_for_euclid_dist_if_necessary",
) -> Tensor:
    """y[i, j] = ‖x1[i] - x2[j]‖ₚ, for matrices or stacks of them.

    For p = 2 and over 25 points, it uses ‖a - b‖² = ‖a‖² + ‖b‖² - 2·a·b. That is one matrix product
    and needs little memory, but is less exact for points that are close.
    """
    if min(x1.ndim, x2.ndim) < 2 or x1.size(-1) != x2.size(-1):
        shapes = f"{tuple(x1.shape)} and {tuple(x2.shape)}"
        raise ShapeError(f"cdist: needs two matrices with rows of one length, not shapes {shapes}")
    if p < 0 or compute_mode not in _MOST_POINTS:
        raise ValueError(f"cdist: needs p >= 0, and a compute_mode among {list(_MOST_POINTS)}")
    a, b = floating("cdist", x1), floating("cdist", x2)
    if p != 2 or max(a.size(-2), b.size(-2)) <= _MOST_POINTS[compute_mode]:
        return norm(a.unsqueeze(-2) - b.unsqueeze(-3), p, -1)
    squares = (-2 * a) @ b.mT + a.square().sum(-1, True) + b.square().sum(-1).unsqueeze(-2)
    return apply(Root, squares.relu(), 2)
