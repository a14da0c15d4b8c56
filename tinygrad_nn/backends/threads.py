"""How many threads share the work on the CPU."""

from __future__ import annotations

import math
import operator

limit: float = math.inf  # What `set_num_threads` has asked for.


def set_num_threads(count: int) -> None:
    """Use at most so many threads, in kernels that are planned from now on, and in BLAS."""
    import threadpoolctl

    global limit
    if operator.index(count) < 1:
        raise ValueError(f"set_num_threads: expected a positive integer, not {count}")
    threadpoolctl.threadpool_limits(count, "blas")
    limit = count


def get_num_threads() -> int:
    from .cores import usable

    return int(min(limit, usable(2**16, "OMP_NUM_THREADS")))
