"""Optimizers, and schedules for their learning rates."""

from typing import TYPE_CHECKING

from ..errors import on_first_use
from .optimizer import Optimizer
from .rules import SGD, Adadelta, Adagrad, Adam, AdamW, RMSprop

if TYPE_CHECKING:
    from . import lr_scheduler
    from .adam_variants import NAdam, RAdam
    from .lbfgs import LBFGS
else:
    _HOMES = {".lr_scheduler": "lr_scheduler", ".adam_variants": "RAdam NAdam", ".lbfgs": "LBFGS"}
    __getattr__ = on_first_use(__name__, _HOMES)

# fmt: off
__all__ = [
    "Optimizer", "SGD", "Adagrad", "Adadelta", "RMSprop", "Adam", "AdamW", "RAdam", "NAdam",
    "LBFGS", "lr_scheduler",
]
# fmt: on
