"""Gradients on request, custom ops, and checks against finite differences."""

import sys
from typing import TYPE_CHECKING

from ..errors import on_first_use
from . import functional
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


if TYPE_CHECKING:
    from .anomaly import AnomalyError, detect_anomaly, set_detect_anomaly
    from .check import GradcheckError, gradcheck, gradgradcheck
else:
    __getattr__ = on_first_use(
        __name__,
        {
            ".anomaly": "AnomalyError detect_anomaly set_detect_anomaly",
            ".check": "GradcheckError gradcheck gradgradcheck",
        },
    )
