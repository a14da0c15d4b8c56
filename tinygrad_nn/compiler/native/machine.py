"""What the kernels need to know about this processor."""

import os

import llvmlite.binding as llvm

CPU_NAME: str = llvm.get_host_cpu_name()
FEATURES: str = llvm.get_host_cpu_features().flatten()
WIDE = "+avx512f" in FEATURES.split(",")  # 32 registers of 16 floats, with masks that cost nothing.
LANES = 16 if WIDE else 8
TILE_ROWS = 8 if WIDE else 6  # Rows of a matrix product that are summed in registers at once.


def _threads() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(min(cores or 1, int(asked) if asked.isdigit() else 8), 1)


THREADS = _threads()
