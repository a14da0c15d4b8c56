"""Gradients on request, custom ops, and checks against finite differences."""

import sys
from typing import TYPE_CHECKING

from ..errors import on_first_use
from . import functional
from .anomaly import AnomalyError, detect_anomaly, set_detect_anomaly
from .check import GradcheckError, gradcheck, gradgradcheck
from .function import Function
from .passes import Variable, backward, grad

if sys.platform == "emscripten":
    from .webassembly import free_graphs_without_recursion

    free_graphs_without_recursion()

__all__ = [
    "AnomalyError",
    "Function",
    "GradcheckError",
    "Variable",
    "backward",
    "detect_anomaly",
    "functional",
    "grad",
    "gradcheck",
    "gradgradcheck",
    "set_detect_anomaly",
]


if not TYPE_CHECKING:
    __getattr__ = on_first_use(__name__, {})
