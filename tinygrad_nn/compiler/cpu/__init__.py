"""Fusion on the CPU: steps become kernels that LLVM compiles, and that run on all cores.

lowering.py chooses a kernel for each step. codegen.py writes those of fused loops. Products
(products.py, winograd.py) and transposes.py use the fixed kernels of tiles.py, and rows.py and
indexing.py those of kernels.py. All are written in the operations of words.py and lanes.py, and
compiled and stored by cache.py. launch.py lays out their arguments, and team.py's threads run them.
"""

from .launch import bundle
from .lowering import lower
from .machine import OWN_PRODUCTS

__all__ = ["OWN_PRODUCTS", "bundle", "lower"]
