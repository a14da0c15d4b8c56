"""Time `study.graph(loss).save(...)` on graphs of 2,000 nodes. The target is about 1 s each."""

import tempfile
import time
from pathlib import Path

import tinygrad_nn as tn
from tinygrad_nn import nn, study


def recurrence() -> tn.Tensor:
    """A long chain, with two leaves that are used all along it."""
    w, b = tn.randn(8, 8, requires_grad=True), tn.randn(8, requires_grad=True)
    h = tn.randn(4, 8)
    for _ in range(666):
        h = (h @ w + b).tanh()
    return h.sum()


def crossings() -> tn.Tensor:
    """Many leaves, each used early and late, so that long edges pass most rows."""
    leaves = [tn.tensor(0.1, requires_grad=True) for _ in range(667)]
    return sum(leaves[1:] + leaves, leaves[0])


def modules() -> tn.Tensor:
    model = nn.Sequential(*(nn.Sequential(nn.Linear(8, 8), nn.Tanh()) for _ in range(500)))
    return model(tn.randn(4, 8)).sum()


def opened() -> tn.Tensor:
    """An LSTM whose definition has as many nodes."""
    return nn.LSTM(8, 8)(tn.randn(125, 4, 8))[0].sum()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for build in (recurrence, crossings, modules, opened):
            with study.record():
                loss = build()
            path, wall, cpu = Path(folder, "graph.html"), time.perf_counter(), time.process_time()
            study.graph(loss).save(path)
            wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
            size = path.stat().st_size / 1e6
            print(f"{build.__name__:12}{wall:.2f} s ({cpu:.2f} s of CPU), {size:.1f} MB")
