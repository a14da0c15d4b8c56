"""Matrix decompositions, and the norms that need them. Only `linalg` imports this."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

from ..arrays.dtypes import DType
from ..arrays.namespace import XP, Array
from ..engine.mode import mode
from ..errors import ShapeError
from . import reduce
from .apply import apply, apply_many
from .arguments import Dims, axes_of, numpy_names, sizes_of
from .matrices import LogDet, matrices, refuse_where
from .op import Op
from .precision import in_float32

if TYPE_CHECKING:
    from ..tensors.tensor import Tensor


class SignAndLog(NamedTuple):
    sign: Tensor
    logabsdet: Tensor


class SVD(NamedTuple):
    U: Tensor
    S: Tensor
    Vh: Tensor


class QR(NamedTuple):
    Q: Tensor
    R: Tensor


class Eigen(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


class OneFactor(Op):
    widens = True

    def forward(xp: XP, a: Array, name: str, *options: object) -> Any:
        return xp.linalg(name, a, *options)


class TwoFactors(OneFactor):
    outputs = 2


class ThreeFactors(OneFactor):
    outputs = 3


def _checked(op: str, a: Tensor, square: bool = False) -> Tensor:
    if matrices(op, a, square).requires_grad and mode.grad_enabled:
        raise RuntimeError(f"{op}: no gradient passes through it; detach() the matrix")
    finite = a.isfinite()
    refuse_where(~finite.all(), f"{op}: the matrix holds NaN or inf")
    return a.where(finite, 0)  # A GPU raises later, and LAPACK may never finish on these.


def slogdet(A: Tensor) -> SignAndLog:
    """The sign of det A, and log |det A|, which does not overflow."""
    return SignAndLog(*apply_many(LogDet, matrices("slogdet", A)))


def svd(A: Tensor, full_matrices: bool = True) -> SVD:
    """A = U·diag(S)·Vh, with S in descending order. It has no gradient."""
    return SVD(*apply_many(ThreeFactors, _checked("svd", A), "svd", full_matrices))


def qr(A: Tensor, mode: str = "reduced") -> QR:
    """A = Q·R, for orthonormal columns Q and an upper triangular R. It has no gradient."""
    if mode not in ("reduced", "complete", "r"):
        raise ValueError(f"qr: mode is {mode!r}; use 'reduced', 'complete' or 'r'")
    if mode == "r":
        return QR(A.new_zeros(0), apply(OneFactor, _checked("qr", A), "qr", mode))
    return QR(*apply_many(TwoFactors, _checked("qr", A), "qr", mode))


def eigh(A: Tensor, UPLO: str = "L") -> Eigen:
    """A symmetric A = V·diag(λ)·Vᵀ, with λ in ascending order. It has no gradient.

    Only the lower triangle is read, or the upper if `UPLO` is "U".
    """
    if UPLO not in ("L", "U"):
        raise ValueError(f"eigh: UPLO is {UPLO!r}; use 'L' or 'U'")
    return Eigen(*apply_many(TwoFactors, _checked("eigh", A, square=True), "eigh", UPLO))


@in_float32
def _norm(x: Tensor, ord: Any, dim: Dims, keepdim: bool) -> Tensor:
    if ord is None:
        return reduce.norm(x, 2, dim, keepdim)
    dims = tuple(range(x.ndim)) if dim is None else sizes_of([dim])
    if len(dims) == 1 and not isinstance(ord, str):
        return reduce.norm(x, ord, dims, keepdim)
    if len(dims) != 2:
        raise ShapeError(
            f"norm: ord={ord!r} does not apply to {len(dims)} axes; let dim name a vector's axis "
            "or a matrix's two"
        )
    if ord == "fro":
        return reduce.norm(x, 2, dims, keepdim)
    axes = axes_of("norm", dims, x.ndim)
    stack = x.permute(*(i for i in range(x.ndim) if i not in axes), *dims)
    if ord in (2, -2, "nuc"):
        values = apply(OneFactor, _checked(f"norm with ord={ord!r}", stack), "svdvals")
    elif ord in (1, -1, math.inf, -math.inf):
        values = stack.abs().sum(-2 if abs(ord) == 1 else -1)
    else:
        raise ValueError(f"norm: a matrix's ord is 'fro', 'nuc', ±1, ±2 or ±inf, not {ord!r}")
    y = values.sum(-1) if ord == "nuc" else values.amax(-1) if ord > 0 else values.amin(-1)
    return y.reshape(reduce.kept(x.shape, axes)) if keepdim else y


@numpy_names
def norm(
    input: Tensor,
    ord: float | str | None = None,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
) -> Tensor:
    """A vector's norm along one dim, or a matrix's over two. By default, √Σx² over all.

    For a matrix, 1 and inf are the largest sums of a column and of a row. 2 and "nuc" are the
    largest singular value and their sum, which have no gradient.
    """
    return _norm(reduce.floating("norm", input.to(dtype)), ord, dim, keepdim)
