"""Square matrices, or stacks of them: inverses, determinants, systems and Cholesky factors."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ..arrays.namespace import XP, Array, Index
from ..errors import LinAlgError, ShapeError
from .apply import apply
from .index import check_range
from .op import Op
from .reduce import floating

if TYPE_CHECKING:
    from ..tensors.tensor import Tensor


class Inverse(Op):
    """Y = A⁻¹, so dA = -Yᵀ·G·Yᵀ."""

    widens = True

    def forward(xp: XP, a: Array) -> Array:
        return xp.linalg("inv", a)

    def backward(xp: XP, grad: Array, y: Array) -> Array:
        return -(xp.swap(y) @ grad @ xp.swap(y))


class Solve(Op):
    """Y = A⁻¹·B, so dB = A⁻ᵀ·G and dA = -dB·Yᵀ."""

    widens = True

    def forward(xp: XP, a: Array, b: Array) -> Array:
        return xp.linalg("solve", a, b)

    def backward(xp: XP, grad: Array, a: Array, y: Array) -> tuple[Array, Array]:
        grad_b = xp.linalg("solve", xp.swap(a), grad)
        return -(grad_b @ xp.swap(y)), grad_b


class Det(Op):
    """y = det A, so dy/dA is the matrix of cofactors, even where A is singular."""

    widens = True

    def forward(xp: XP, a: Array) -> Array:
        return xp.linalg("det", a)

    def backward(xp: XP, grad: Array, a: Array) -> Array:
        return grad[..., None, None] * xp.linalg("cofactors", a)


class Cofactors(Op):
    """Y = det A · A⁻ᵀ, so dA = (Σ G∘Y)·A⁻ᵀ - A⁻ᵀ·Gᵀ·Y. It gives the second derivative of `Det`."""

    widens = True

    def forward(xp: XP, a: Array) -> Array:
        return xp.linalg("cofactors", a)

    def backward(xp: XP, grad: Array, a: Array, y: Array) -> Array:
        total = xp.sum_of_products(grad, y, (y.ndim - 2, y.ndim - 1))
        inverse = xp.swap(xp.linalg("inv", a))
        return total * inverse - inverse @ xp.swap(grad) @ y


class LogDet(Op):
    """The sign of det A, and y = log |det A|, so dy/dA = A⁻ᵀ."""

    widens = True
    returns, outputs = ("sign", "y"), 2

    def forward(xp: XP, a: Array) -> tuple[Array, Array]:
        return xp.linalg("slogdet", a)  # type: ignore[no-any-return]

    def backward(xp: XP, grad: tuple[Array, Array], a: Array) -> Array:
        if grad[1] is None:
            return xp.zeros_like(a)
        return grad[1][..., None, None] * xp.swap(xp.linalg("inv", a))


class Cholesky(Op):
    """The lower triangular Y with A = Y·Yᵀ, so dA is the symmetric part of Y⁻ᵀ·Φ(Yᵀ·G)·Y⁻¹.

    Φ multiplies by `triangle`: 1 under the diagonal, ½ on it and 0 above.
    """

    widens = True

    def forward(xp: XP, a: Array, triangle: Index) -> Array:
        return xp.linalg("cholesky", a)

    def backward(xp: XP, grad: Array, y: Array, triangle: Index) -> Array:
        inverse = xp.linalg("inv", y)
        part = xp.swap(inverse) @ (xp.swap(y) @ grad * triangle) @ inverse
        return (part + xp.swap(part)) / 2


def recorded(name: str, *matrices: Tensor) -> Tensor:
    """`xp.linalg` on Tensors, for the rules above."""
    return apply({"inv": Inverse, "solve": Solve, "cofactors": Cofactors}[name], *matrices)


def matrices(op: str, x: Tensor, square: bool = True) -> Tensor:
    if floating(op, x).ndim < 2 or (square and x.size(-1) != x.size(-2)):
        kind = "square matrix" if square else "matrix"
        raise ShapeError(f"{op}: needs a {kind} or a stack of them, not shape {tuple(x.shape)}")
    return x


def refuse_where(failed: Tensor, message: str) -> None:
    check_range(failed, 0, 1, message, LinAlgError)


def _unless_singular(op: str, y: Tensor, *inputs: Tensor) -> Tensor:
    """A singular matrix has given NaN. One that held NaN or inf already may pass it on."""
    failed = y.isnan().any((-2, -1))
    for x in inputs:
        failed = failed & x.isfinite().all((-2, -1))
    refuse_where(failed, f"{op}: the matrix is singular; add a small multiple of eye(n) to it")
    return y


def inverse(A: Tensor) -> Tensor:
    """A⁻¹. To multiply by it, `linalg.solve` is faster and more exact."""
    return _unless_singular("inverse", apply(Inverse, matrices("inverse", A)), A)


def det(A: Tensor) -> Tensor:
    """The determinant."""
    return apply(Det, matrices("det", A))


def solve(A: Tensor, B: Tensor, *, left: bool = True) -> Tensor:
    """The X with A·X = B or, unless `left`, X·A = B. B holds matrices, or A's count of vectors."""
    n = matrices("solve", A).size(-1)
    if not left:
        return solve(A.mT, matrices("solve", B, square=False).mT).mT
    if B.ndim == 1 or B.shape == A.shape[:-1]:
        return _solve(A, B.unsqueeze(-1), n).squeeze(-1)
    return _solve(A, B, n)


def _solve(a: Tensor, b: Tensor, n: int) -> Tensor:
    if matrices("solve", b, square=False).size(-2) != n:
        raise ShapeError(f"solve: A has {n} rows, but B has {b.size(-2)}")
    batch: Any = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    y = apply(Solve, a.expand(*batch, -1, -1), b.expand(*batch, -1, -1))
    return _unless_singular("solve", y, a, b)


def cholesky(A: Tensor, *, upper: bool = False) -> Tensor:
    """The lower triangular L with A = L·Lᵀ, or Lᵀ if `upper`. Only that triangle of A is read."""
    if upper:
        return cholesky(A.mT).mT
    ones = matrices("cholesky", A).new_ones(A.shape[-2:])
    y = apply(Cholesky, A, (ones.tril() + ones.tril(-1)) / 2)
    message = "cholesky: the matrix is not positive-definite; add a small multiple of eye(n) to it"
    refuse_where(y.isnan().any(), message)
    return y
