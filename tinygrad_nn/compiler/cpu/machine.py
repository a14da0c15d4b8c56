"""What the kernels need to know about this processor."""

import platform

import llvmlite.binding as llvm

from ...arrays.dtypes import DType
from ...backends.threads import usable

CPU_NAME: str = llvm.get_host_cpu_name()
FEATURES: str = llvm.get_host_cpu_features().flatten()
WIDE = "+avx512f" in FEATURES.split(",")  # 32 registers of 16 floats, with masks that cost nothing.
LANES = 16 if WIDE else 8
# The product kernel has been timed only on x86. Elsewhere BLAS may have units that we cannot reach.
GOOD_AT_PRODUCTS = {"+avx2", "+fma"} <= set(FEATURES.split(","))
HAS_FLOAT16 = "+f16c" in FEATURES.split(",") or platform.machine() in ("arm64", "aarch64")
THREADS = usable(16, "OMP_NUM_THREADS")
# Two pools of threads would fight, so either ours does every product, or that of BLAS does.
OWN_PRODUCTS = GOOD_AT_PRODUCTS and usable(64, "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS") <= THREADS


def lanes_of(dtype: DType) -> int:
    """How many values fill one register."""
    return LANES * 4 // dtype.itemsize
