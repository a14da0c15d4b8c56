"""Gradients on request, custom ops, and checks against finite differences."""

from . import functional
from .check import GradcheckError, gradcheck, gradgradcheck
from .function import Function
from .passes import Variable, backward, grad

__all__ = [
    "Function",
    "GradcheckError",
    "Variable",
    "backward",
    "functional",
    "grad",
    "gradcheck",
    "gradgradcheck",
]
