"""Peak memory of each settled training step: eager, and replayed without and with fusion.

It counts every array and Python object that the model, the batches and the step hold, but not
imported libraries or machine code.
"""

import gc
import tracemalloc

from measure import make_step
from workloads import WORKLOADS

import tinygrad_nn as tn

MODES = {
    "eager": lambda step: step,
    "replay": tn.compile(fuse=False),
    "fused": tn.compile(fuse=True),
}


def peak(workload, wrap):
    step, _, _, _, batches = make_step("tinygrad_nn", WORKLOADS[workload], {}, "cpu")
    step = wrap(step)
    for _ in range(2):
        gc.collect()
        tracemalloc.reset_peak()
        for batch in batches[:4]:
            step(*batch)
    return tracemalloc.get_traced_memory()[1] / 2**20


if __name__ == "__main__":
    for workload in WORKLOADS:
        figures = []
        for name, wrap in MODES.items():
            peak(workload, wrap)  # Imports and kernels come first.
            tracemalloc.start()
            figures.append(f"{name} {peak(workload, wrap):6.2f} MB")
            tracemalloc.stop()
        print(f"{workload:12}", *figures, sep="  ")
