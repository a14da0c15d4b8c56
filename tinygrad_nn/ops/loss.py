"""Losses whose gradient is more than the chain rule would find from simple ops."""

from __future__ import annotations

from ..backend.namespace import XP, Array
from .op import Op


def _logs(xp: XP, p: Array) -> tuple[Array, Array]:
    return xp.clip(xp.log(p), -100, 0), xp.clip(xp.log1p(-p), -100, 0)


class BinaryCrossEntropy(Op):
    """y = -t·log p - (1 - t)·log(1 - p), so dy/dp = (p - t) / (p·(1 - p)).

    Both stay finite when p is 0 or 1: a log stops at -100, and the divisor at 10⁻¹².
    """

    floating = True

    def forward(xp: XP, p: Array, t: Array) -> Array:
        yes, no = _logs(xp, p)
        return (t - 1) * no - t * yes

    def backward_p(xp: XP, grad: Array, p: Array, t: Array) -> Array:
        least = 1e-12 if p.dtype.itemsize > 2 else 1e-4  # float16 cannot hold the quotient.
        return grad * (p - t) / xp.clip(p * (1 - p), least, 1)

    def backward_t(xp: XP, grad: Array, p: Array) -> Array:
        yes, no = _logs(xp, p)
        return grad * (no - yes)
