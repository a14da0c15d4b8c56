"""How many threads share the work on the CPU."""

from __future__ import annotations

import math
import operator
import os
from typing import Any

limit: float = math.inf  # What `set_num_threads` has asked for.


def cpu_quota(top: Any = "/sys/fs/cgroup", own: Any = "/proc/self/cgroup") -> float:
    """How many cores' worth of time Linux allows this process, as a container may limit it."""
    from pathlib import Path  # Here, to keep the package's import quick.

    root, own = Path(top), Path(own)
    groups = [Path(line.split(":", 2)[2].lstrip("/")) for line in _words(own) if line[:3] == "0::"]
    folders = [root, *(root / folder for group in groups for folder in (group, *group.parents))]
    limits = [_words(folder / "cpu.max") for folder in folders]
    limits.append(_words(root / "cpu/cpu.cfs_quota_us") + _words(root / "cpu/cpu.cfs_period_us"))
    shares = (int(x[0]) / int(x[1]) for x in limits if len(x) == 2 and x[0].isdigit())
    return min(shares, default=math.inf)


def _words(path: Any) -> Any:
    return path.read_text().split() if os.access(path, os.R_OK) else []


def usable(most: int, *variables: str) -> int:
    """As many as there are cores to use, unless one of these variables asks for fewer."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    asked = [int(text) for name in variables if (text := os.environ.get(name, "")).isdigit()]
    return max(int(min(cores or 1, cpu_quota(), asked[0] if asked else most)), 1)


def set_num_threads(count: int) -> None:
    """Use at most so many threads, in kernels that are planned from now on, and in BLAS."""
    import threadpoolctl

    global limit
    if operator.index(count) < 1:
        raise ValueError(f"set_num_threads: expected a positive integer, not {count}")
    threadpoolctl.threadpool_limits(count, "blas")
    limit = count


def get_num_threads() -> int:
    return int(min(limit, usable(2**16, "OMP_NUM_THREADS")))
