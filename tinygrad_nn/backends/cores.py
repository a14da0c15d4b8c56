"""How many cores this process may use."""

from __future__ import annotations

import math
import os
from pathlib import Path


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


def usable(most: int, *variables: str) -> int:
    """As many as there are cores to use, unless one of these variables asks for fewer."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    asked = [int(text) for name in variables if (text := os.environ.get(name, "")).isdigit()]
    return max(int(min(cores or 1, cpu_quota(), asked[0] if asked else most)), 1)
