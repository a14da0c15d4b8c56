"""Linear algebra, on matrices or stacks of them. LAPACK does the work, on the host."""

from typing import TYPE_CHECKING

from .errors import LinAlgError, on_first_use
from .ops.decompositions import eigh, norm, qr, slogdet, svd
from .ops.matrices import cholesky, det, solve
from .ops.matrices import inverse as inv

__all__ = [
    "LinAlgError", "cholesky", "det", "eigh", "inv", "norm", "qr", "slogdet", "solve", "svd"
]  # fmt: skip


if not TYPE_CHECKING:
    __getattr__ = on_first_use(__name__, {})
