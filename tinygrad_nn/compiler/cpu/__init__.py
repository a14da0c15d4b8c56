"""Fusion on the CPU: steps become kernels that LLVM compiles, and that run on all cores.

lowering.py chooses a kernel for each step. codegen.py writes those of fused loops. Matrix products
(products.py) and row sums (rows.py) use the fixed kernels of kernels.py. All are written in the
operations of words.py and lanes.py, and compiled and stored by cache.py. launch.py lays out their
arguments, and the threads of team.py run them.
"""

from .launch import bundle
from .lowering import lower
from .machine import OWN_PRODUCTS

__all__ = ["OWN_PRODUCTS", "bundle", "lower"]
