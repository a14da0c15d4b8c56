"""Apple's GPUs."""

__all__ = ["is_available"]


def is_available() -> bool:
    """False: the devices are "cpu" and "cuda"."""
    return False
