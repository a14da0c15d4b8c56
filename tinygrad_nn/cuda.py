"""The GPU, through CuPy."""

from typing import TYPE_CHECKING, Any

from .arrays.devices import CPU, NAMESPACES, DeviceLike, namespace
from .arrays.random import manual_seed
from .engine.hooks import escape
from .errors import on_first_use

manual_seed_all = manual_seed  # One stream, on the host, serves every device.
_earlier_peak = 0  # The most that the pool held before it was last emptied.
_matmul_precision = "highest"

# fmt: off
__all__ = [
    "is_available", "device_count", "get_device_name", "synchronize", "empty_cache", "manual_seed",
    "manual_seed_all", "current_device", "memory_allocated", "max_memory_allocated",
    "memory_reserved", "reset_peak_memory_stats",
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


def current_device() -> int:
    """0, or an error if there is no GPU."""
    return int(namespace("cuda").device.index)


def _pools(device: DeviceLike) -> list[Any]:
    """CuPy's memory pool, if the GPU has been used."""
    if device is not None and len(NAMESPACES) > 1 and namespace(device) is CPU:
        raise ValueError(f"memory is counted on a cuda device, not on {device}")
    return [xp.library.get_default_memory_pool() for xp in NAMESPACES.values() if xp is not CPU]


def memory_allocated(device: DeviceLike = None) -> int:
    """The bytes that arrays on the GPU take now."""
    escape("memory_allocated")
    return sum(pool.used_bytes() for pool in _pools(device))


def memory_reserved(device: DeviceLike = None) -> int:
    """The bytes that CuPy's pool holds, in use or kept for reuse."""
    escape("memory_reserved")
    return sum(pool.total_bytes() for pool in _pools(device))


def max_memory_allocated(device: DeviceLike = None) -> int:
    """The peak of `memory_reserved`. CuPy keeps no peak of the bytes in use; this bounds it."""
    return max(_earlier_peak, memory_reserved(device))


def reset_peak_memory_stats(device: DeviceLike = None) -> None:
    """Start `max_memory_allocated` again from what is in use now."""
    global _earlier_peak
    escape("reset_peak_memory_stats")
    _earlier_peak = 0
    for pool in _pools(device):
        pool.free_all_blocks()


def empty_cache() -> None:
    """Give the GPU back the memory that CuPy's pool holds unused. With no GPU, do nothing."""
    global _earlier_peak
    for pool in _pools(None):
        _earlier_peak = max(_earlier_peak, pool.total_bytes())
        pool.free_all_blocks()


def set_float32_matmul_precision(precision: str) -> None:
    """A hint, which allows coarser products. They stay in full float32."""
    global _matmul_precision
    if precision not in ("highest", "high", "medium"):
        raise ValueError(f"the precision must be 'highest', 'high' or 'medium', not {precision!r}")
    _matmul_precision = precision


def get_float32_matmul_precision() -> str:
    return _matmul_precision


if not TYPE_CHECKING:
    __getattr__ = on_first_use(__name__, {})
