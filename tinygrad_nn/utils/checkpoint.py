"""Activation checkpointing, which saves memory. To save a model to a file, see `save`."""

from ..ops.recompute import checkpoint

__all__ = ["checkpoint"]
