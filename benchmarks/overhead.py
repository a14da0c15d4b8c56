"""What the engine itself costs: chains of 1,000 small ops beside PyTorch, and the import.

It prints the matrix rates too, since much of any lead on larger models comes from those.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
import timeit

import torch

import tinygrad_nn

# Each link is so many ops on 8 values. `w` is a constant and `x` needs a gradient.
CHAINS = {
    "h * 1.0001 + 0.001": (2, lambda h, w, x: h * 1.0001 + 0.001),
    "((h * 1.01 + w) * w).tanh()": (4, lambda h, w, x: ((h * 1.01 + w) * w).tanh()),
    "(h * x + x).tanh()": (3, lambda h, w, x: (h * x + x).tanh()),
}


def chain(fw, ops, link):
    w, x = fw.full((8,), 0.5), fw.ones(8, requires_grad=True)
    start, h = time.perf_counter(), x
    for _ in range(1000 // ops):
        h = link(h, w, x)
    h.sum().backward()
    del h
    return time.perf_counter() - start


def matrix_rate(fw):
    """GFLOP/s in a float32 product of 1024 × 1024 matrices."""
    a = fw.ones(1024, 1024)
    return 2 * 1024**3 / min(timeit.repeat(lambda: a @ a, number=1, repeat=50)) / 1e9


def import_time():
    """With the bytecode cached, as it is after `pip install`."""
    code = "import numpy, time; t = time.time(); import tinygrad_nn; print(time.time() - t)"
    with tempfile.TemporaryDirectory() as cache:
        env = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": cache}
        runs = [subprocess.check_output([sys.executable, "-c", code], env=env) for _ in range(9)]
    return statistics.median(map(float, runs))


if __name__ == "__main__":
    for fw in (torch, tinygrad_nn):
        print(f"matrix rate of {fw.__name__}: {matrix_rate(fw):.0f} GFLOP/s")
    for name, link in CHAINS.items():
        runs = [[chain(fw, *link) for fw in (torch, tinygrad_nn)] for _ in range(200)]
        theirs, ours = (statistics.median(times) * 1e3 for times in zip(*runs))
        print(f"{name:30} PyTorch {theirs:.2f} ms  ours {ours:.2f} ms  {theirs / ours:.2f}x")
    print(f"import, after NumPy's: {import_time() * 1e3:.0f} ms")
