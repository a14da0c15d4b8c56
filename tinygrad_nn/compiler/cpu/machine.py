"""What the kernels need to know about this processor."""

import math
import os
from pathlib import Path

import llvmlite.binding as llvm

CPU_NAME: str = llvm.get_host_cpu_name()
FEATURES: str = llvm.get_host_cpu_features().flatten()
WIDE = "+avx512f" in FEATURES.split(",")  # 32 registers of 16 floats, with masks that cost nothing.
LANES = 16 if WIDE else 8
TILE_ROWS = 8 if WIDE else 6  # Rows of a matrix product that are summed in registers at once.


def cpu_quota(root: Path = Path("/sys/fs/cgroup"), own: Path = Path("/proc/self/cgroup")) -> float:
    """How many cores' worth of time Linux allows this process, as a container may limit it."""
    groups = [Path(line.split(":", 2)[2].lstrip("/")) for line in _words(own) if line[:3] == "0::"]
    folders = [root, *(root / folder for group in groups for folder in (group, *group.parents))]
    limits = [_words(folder / "cpu.max") for folder in folders]
    limits.append(_words(root / "cpu/cpu.cfs_quota_us") + _words(root / "cpu/cpu.cfs_period_us"))
    shares = (int(x[0]) / int(x[1]) for x in limits if len(x) == 2 and x[0].isdigit())
    return min(shares, default=math.inf)


def _words(path: Path) -> list[str]:
    return path.read_text().split() if os.access(path, os.R_OK) else []


def _threads() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(int(min(cores or 1, cpu_quota(), int(asked) if asked.isdigit() else 8)), 1)


THREADS = _threads()
