#!/usr/bin/env python3
"""Time a step whose team of 8 threads must share one core, as on a busy machine. Linux only.

The exit status is 1 if the compiled step uses over twice the processor time of the eager one.
"""

import os
import sys
import time

os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="8")
os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
os.sched_getaffinity = lambda process: set(range(8))


def main():
    import tinygrad_nn as tn
    from tinygrad_nn import nn

    model = nn.Sequential(nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 10))
    optimizer = tn.optim.SGD(model.parameters(), 0.01)
    batch = tn.randn(64, 784), tn.randint(10, (64,))

    def step(x, y):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x), y).backward()
        optimizer.step()

    times = {}
    for name, function in (("eager", step), ("compiled", tn.compile(step))):
        for i in range(504):
            if i == 4:
                start = time.process_time()
            function(*batch)
        times[name] = (time.process_time() - start) / 500
        print(f"{name:10}{times[name] * 1e3:7.3f} ms")
    return times["compiled"] > 2 * times["eager"]


if __name__ == "__main__":
    sys.exit(main())
