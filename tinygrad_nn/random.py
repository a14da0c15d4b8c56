"""PyTorch's other name for seeding."""

from .backend.random import manual_seed

__all__ = ["manual_seed"]
