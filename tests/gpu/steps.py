"""Training steps for the tests of the GPU path."""

import numpy as np

import tinygrad_nn as tn
from benchmarks.workloads import WORKLOADS

SMALL = {
    "tiny": {"batch": 4, "width": 4},
    "mlp": {"batch": 4, "width": 4},
    "cnn": {"batch": 2, "width": 2},
    "resnet": {"batch": 2, "width": 2},
    "lstm": {"batch": 2, "width": 4, "length": 3, "vocab": 5},
    "transformer": {"batch": 2, "width": 8, "length": 3, "vocab": 5},
    "bow": {"batch": 4, "width": 4, "length": 5, "vocab": 30},
}


def prepared(function, how):
    return function if how == "eager" else tn.compile(function, fuse=how == "fused")


def training_step(model, optimizer, how):
    def step(x, y):
        optimizer.zero_grad()
        loss = tn.nn.functional.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        return loss

    return prepared(step, how)


def workload(name, device, how):
    """A small copy of one of the benchmark's models: its step, and the batches."""
    tn.manual_seed(0)
    model, optimizer, batches = WORKLOADS[name](tn, np.random.default_rng(0), **SMALL[name])
    model.to(device)
    batches = [[tn.tensor(array, device=device) for array in batch] for batch in batches]
    return training_step(model, optimizer(model.parameters()), how), batches
