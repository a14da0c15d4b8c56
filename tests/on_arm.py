"""What .ci/arm runs: each way of training gives what NumPy alone gives."""

import platform
import warnings

import numpy as np

import tinygrad_nn as tn
from tinygrad_nn import nn
from tinygrad_nn.compiler import cpu, eager
from tinygrad_nn.engine.mode import Kernels


def train(way):
    tn.manual_seed(0)
    layers = nn.Conv2d(2, 8, 3), nn.BatchNorm2d(8), nn.GELU(), nn.MaxPool2d(2), nn.Dropout(0.1)
    model = nn.Sequential(*layers, nn.Flatten(), nn.Linear(8 * 81, 7))
    optimizer = tn.optim.SGD(model.parameters(), 0.01, 0.9)
    forward = tn.compile(model) if way == "module" else model

    def step(x, y):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(forward(x), y)
        loss.backward()
        optimizer.step()
        return loss

    step = tn.compile(step, fuse=True) if way == "step" else step
    return [step(tn.randn(16, 2, 20, 20), tn.randint(7, (16,))).item() for _ in range(5)]


warnings.simplefilter("error")
assert platform.machine() == "aarch64" and not cpu.OWN_PRODUCTS
losses = [train(way) for way in ("eager", "module", "step")]
on_kernels = {key[0].__qualname__ for key, calls in eager.cache.newer.items() if calls[0].run}
assert "Gelu.backward" in on_kernels and not on_kernels & {"Conv.forward", "Linear.forward"}
Kernels.least_size = np.inf
np.testing.assert_allclose(losses, [train("eager")] * 3, 1e-4)
print("On Arm, eager kernels and compiled steps equal NumPy.")
