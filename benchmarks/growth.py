"""Check that ten times the size costs about ten times the CPU time and memory, or less.

    python benchmarks/growth.py [word ...]

Each case is one forward and backward pass, at a size n and at 10n. Time is the least of three runs.
Memory is the peak that tracemalloc sees during a run. Words choose cases by name.
"""

import os
import sys
import time
import tracemalloc

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"  # Idle threads spin.

import tinygrad_nn as tn
from tinygrad_nn import nn, optim
from tinygrad_nn.nn import functional as F

LIMIT = 20  # Linear is 10 and quadratic is 100. Outgrowing a cache accounts for the margin.
CASES = {}


def case(name, n):
    """Register a function of a size that returns the work to measure."""
    return lambda function: CASES.setdefault(name, (function, n))[0]


def training(model, x, rule=optim.Adam):
    optimizer = rule(model.parameters(), lr=0.001)

    def step():
        optimizer.zero_grad()
        y = model(x)
        (y[0] if isinstance(y, tuple) else y).square().mean().backward()
        optimizer.step()

    return step


def stack_of(n, width):
    return nn.Sequential(*(m for _ in range(n) for m in (nn.Linear(width, width), nn.Tanh())))


def convolutions():
    return nn.Sequential(nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(2))


case("batch, dense", 512)(lambda n: training(stack_of(3, 128), tn.randn(n, 128)))
case("batch, convolution", 32)(lambda n: training(convolutions(), tn.randn(n, 3, 32, 32)))
case("sequence, LSTM", 100)(lambda n: training(nn.LSTM(32, 64), tn.randn(n, 16, 32)))
case("sequence, Conv1d", 1000)(lambda n: training(nn.Conv1d(32, 32, 5), tn.randn(8, 32, n)))
case("width, a kernel as wide", 100)(
    lambda n: training(nn.Conv2d(1, 32, (3, n)), tn.randn(16, 1, 30, n, requires_grad=True))
)
case("parameters, in one tensor", 2000)(lambda n: training(nn.Linear(256, n), tn.randn(16, 256)))
case("parameters, in many tensors", 100)(lambda n: training(stack_of(n, 8), tn.randn(4, 8)))


@case("parameters, traced and replayed", 20)
def compiled(n):
    step = training(stack_of(n, 8), tn.randn(4, 8))

    def work():
        replay = tn.compile(step, fuse=False)
        for _ in range(3):
            replay()

    return work


@case("sequence, a loop over a cell", 50)
def cell_loop(n):
    cell, embedding, ids = nn.GRUCell(32, 32), nn.Embedding(5000, 32), tn.randint(5000, (n, 16))

    def work():
        h, outputs = None, []
        for row in ids:
            outputs.append(h := cell(embedding(row), h))
        tn.stack(outputs).sum().backward()

    return work


@case("vocabulary, embedding", 20_000)
def embedding(n):
    return training(nn.Embedding(n, 32), tn.randint(n, (64, 16)), optim.SGD)


@case("vocabulary, softmax", 5000)
def softmax(n):
    layer, x, labels = nn.Linear(32, n), tn.randn(64, 32), tn.randint(n, (64,))
    return lambda: F.cross_entropy(layer(x), labels).backward()


def chain(link):
    def work(n):
        y = tn.ones(4, requires_grad=True) * 1
        for _ in range(n):
            y = link(y)
        y.sum().backward()

    return lambda n: lambda: work(n)


case("depth, ops", 3000)(chain(lambda y: y.tanh()))
case("depth, diamonds", 2000)(chain(lambda y: (y + y) * 0.5))
case("depth, views", 2000)(chain(lambda y: y[:]))


def taken(pieces):
    def build(n):
        x = tn.randn(n, 256, requires_grad=True)
        return lambda: sum(piece.sum() for piece in pieces(x * 2)).backward()

    return build


case("slices taken, x[i]", 300)(taken(lambda x: [x[i] for i in range(len(x))]))
case("slices taken, x[[i]]", 300)(taken(lambda x: [x[[i]] for i in range(len(x))]))
case("slices taken, x.T[:, i]", 300)(taken(lambda x: [x.T[:, i] for i in range(len(x))]))
case("slices taken, x[None][0][i]", 300)(taken(lambda x: [x[None][0][i] for i in range(len(x))]))
case("slices taken, unbind", 300)(taken(tn.unbind))


def assigned(write):
    def work(x):
        out = tn.zeros_like(x)
        for i, row in enumerate(x):
            write(out, i, row * 2)
        out.sum().backward()

    return lambda n: lambda: work(tn.ones(n, 256, requires_grad=True))


case("slices assigned, out[i] = y", 200)(assigned(lambda out, i, y: out.__setitem__(i, y)))
case("slices assigned, out[i].add_(y)", 200)(assigned(lambda out, i, y: out[i].add_(y)))
case("slices assigned, out[[i]] = y", 200)(assigned(lambda out, i, y: out.__setitem__([i], y)))


def seconds(work):
    start = time.process_time()
    work()
    return time.process_time() - start


def peak(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def convolution_peak(batch, side, kernel):
    """Peak memory in images' worth. Unfolding every window at once would take kernel²."""
    x = tn.randn(batch, 16, side, side, requires_grad=True)
    layer = nn.Conv2d(16, 16, kernel, padding="same")
    return peak(lambda: layer(x).sum().backward()) / (4 * x.numel())


def main(words):
    over = []
    print(f"{'case':34}{'n':>7}{'ms at 10n':>11}{'time':>8}{'memory':>8}")
    for name, (build, n) in CASES.items():
        if words and not any(word in name for word in words):
            continue
        small, large = (
            (min(seconds(work) for _ in range(3)), peak(work)) for work in map(build, (n, 10 * n))
        )
        slower, larger = large[0] / small[0], large[1] / small[1]
        print(f"{name:34}{n:7}{1000 * large[0]:11.0f}{slower:7.1f}x{larger:7.1f}x", flush=True)
        if max(larger, slower) > LIMIT:
            over.append(name)
    for batch, side in () if words else ((256, 32), (1, 512)):
        narrow, wide = (convolution_peak(batch, side, kernel) for kernel in (3, 7))
        name = f"convolution of {batch} x 16 x {side} x {side}"
        print(f"{name}: the peak is {narrow:.1f} inputs with 3 x 3, and {wide:.1f} with 7 x 7")
        if wide > 2 * narrow:
            over.append(name)
    sys.exit(f"grows too fast: {'; '.join(over)}" if over else 0)


if __name__ == "__main__":
    main(sys.argv[1:])
