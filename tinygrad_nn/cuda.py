"""The GPU, through CuPy."""

from .backend.devices import namespace
from .backend.random import manual_seed

manual_seed_all = manual_seed  # One stream, on the host, serves every device.

__all__ = ["is_available", "device_count", "synchronize", "manual_seed", "manual_seed_all"]


def is_available() -> bool:
    """Whether CuPy is installed and finds a GPU."""
    try:
        namespace("cuda")
    except RuntimeError:
        return False
    return True


def device_count() -> int:
    """1 or 0: a process uses one GPU."""
    return int(is_available())


def synchronize(device: object = None) -> None:
    """Wait until the GPU has finished all the work that it was given."""
    namespace("cuda").synchronize()
