"""Helpers around training."""

from typing import TYPE_CHECKING

from ..errors import on_first_use
from . import checkpoint, data

__all__ = ["checkpoint", "data"]


if not TYPE_CHECKING:
    __getattr__ = on_first_use(__name__, {".tensorboard": "tensorboard"})
