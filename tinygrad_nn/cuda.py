"""The GPU, through CuPy."""

from .arrays.devices import CPU, NAMESPACES, DeviceLike, namespace
from .arrays.random import manual_seed

manual_seed_all = manual_seed  # One stream, on the host, serves every device.

# fmt: off
__all__ = [
    "is_available", "device_count", "get_device_name", "synchronize", "empty_cache", "manual_seed",
    "manual_seed_all",
]
# fmt: on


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


def get_device_name(device: DeviceLike = None) -> str:
    """The GPU's model."""
    xp = namespace("cuda" if device is None else device)
    if xp is CPU:
        raise ValueError(f"get_device_name: needs a cuda device, not {device}")
    cuda = xp.library.cuda
    return str(cuda.runtime.getDeviceProperties(cuda.Device().id)["name"], "utf-8")


def empty_cache() -> None:
    """Give the GPU back the memory that CuPy's pool holds unused. With no GPU, do nothing."""
    for xp in NAMESPACES.values():
        if xp is not CPU:
            xp.library.get_default_memory_pool().free_all_blocks()
