"""Choosing a device without naming it."""

from .arrays.devices import device
from .cuda import is_available

__all__ = ["is_available", "current_accelerator"]


def current_accelerator(check_available: bool = False) -> device | None:
    return device("cuda") if is_available() else None
