"""Time each op, layer and optimizer, the loader and checkpoints, beside PyTorch.

    python benchmarks/sweep.py [--only TEXT ...] [--worst 30] [--compile | --half]

Ops and layers run forward and backward: small, large, and large with their inputs transposed in
memory. Layers also run without gradients on a batch of one. Each figure is PyTorch's best time
over ours, so under 1 we are slower. With --compile our side is compiled, and is also compared with
our eager time. --half compares our layers in float16 and in float32.
"""

import argparse
import functools
import math
import os
import statistics
import sys
import tempfile
import time
import warnings
from pathlib import Path

for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # These pin BLAS to older kernels.
    os.environ.pop(name, None)
sys.path.insert(0, str(Path(__file__).parents[1]))

import numpy as np  # noqa: E402
import torch  # noqa: E402

import tinygrad_nn  # noqa: E402
from tests.ops.table import TABLE  # noqa: E402

LARGE = 200_000  # About how many values a large case has in its largest array.

# Each layer, the shape of one sample, and the vocabulary if the sample is token ids.
LAYERS = {
    "Linear": (lambda nn: nn.Linear(300, 200), (300,)),
    "Conv1d": (lambda nn: nn.Conv1d(50, 70, 5), (50, 60)),
    "Conv2d": (lambda nn: nn.Conv2d(24, 40, 3, padding=1), (24, 20, 20)),
    "Conv2d/first": (lambda nn: nn.Conv2d(3, 20, 5), (3, 32, 32)),
    "Conv2d/strided": (lambda nn: nn.Conv2d(24, 48, 3, 2, 1), (24, 20, 20)),
    "Conv2d/depthwise": (lambda nn: nn.Conv2d(32, 32, 3, padding=1, groups=32), (32, 20, 20)),
    "Conv2d/small image": (lambda nn: nn.Conv2d(16, 120, 5), (16, 5, 5)),
    "Conv2d/text": (lambda nn: nn.Conv2d(1, 100, (4, 128)), (1, 40, 128)),
    "ConvTranspose2d/last": (lambda nn: nn.ConvTranspose2d(64, 3, 4, 2, 1), (64, 16, 16)),
    "ConvTranspose2d": (lambda nn: nn.ConvTranspose2d(40, 20, 4, 2, 1), (40, 10, 10)),
    "MaxPool2d": (lambda nn: nn.MaxPool2d(3, 2, 1), (24, 20, 20)),
    "AvgPool2d/whole": (lambda nn: nn.AvgPool2d(7), (256, 7, 7)),
    "AvgPool2d": (lambda nn: nn.AvgPool2d(2), (24, 20, 20)),
    "BatchNorm2d": (lambda nn: nn.BatchNorm2d(24), (24, 20, 20)),
    "LayerNorm": (lambda nn: nn.LayerNorm(200), (30, 200)),
    "Embedding": (lambda nn: nn.Embedding(5000, 100), (40,), 5000),
    "EmbeddingBag": (lambda nn: nn.EmbeddingBag(5000, 100), (40,), 5000),
    "RNN": (lambda nn: nn.RNN(50, 100, batch_first=True), (30, 50)),
    "LSTM": (lambda nn: nn.LSTM(50, 100, 2, batch_first=True), (30, 50)),
    "GRU": (lambda nn: nn.GRU(50, 100, batch_first=True, bidirectional=True), (30, 50)),
    "LSTMCell": (lambda nn: nn.LSTMCell(50, 100), (50,)),
}


def first(result):
    return first(result[0]) if isinstance(result, tuple | list) else result


def forward_and_backward(fw, function, leaves):
    y = first(function())
    seed = y.detach().clone().fill_(1) if y.requires_grad else None  # In y's layout.

    def run():
        for x in leaves:
            x.grad = None
        y = first(function())
        if seed is not None:
            y.backward(seed)

    return run


def tensor(fw, array, transposed):
    values = np.asarray(getattr(array, "values", array))
    values = values.astype(np.float32) if values.dtype.kind == "f" else values
    if transposed and values.ndim > 1:
        x = fw.tensor(values.swapaxes(-1, -2).copy()).transpose(-1, -2)
    else:
        x = fw.tensor(values.copy())
    return x.requires_grad_(values.dtype.kind == "f" and isinstance(array, np.ndarray))


@functools.cache
def large(row):
    side, case = 6, row.example(4)
    while side < 2000:
        bigger = row.example(side)
        if max(np.size(getattr(a, "values", a)) for a in bigger.arrays) > LARGE * 1.5:
            break
        side, case = side * 5 // 4, bigger
    return case


def op_cases(row):
    def prepare(choose, transposed):
        def make(fw):
            case = choose(row)
            tensors = [tensor(fw, array, transposed) for array in case.arrays]
            return forward_and_backward(fw, functools.partial(case.function, fw, *tensors), tensors)

        return make

    yield f"{row.name} small", prepare(lambda row: row.example(4), False)
    yield f"{row.name} large", prepare(large, False)
    if "view" not in row.name:  # PyTorch refuses to view a transposed tensor.
        yield f"{row.name} transposed", prepare(large, True)


def layer_cases(name, build, shape, vocabulary=None):
    def prepare(batch, training):
        def make(fw):
            rng, layer = np.random.default_rng(0), build(fw.nn).train(training)
            size = (batch, *shape)
            x = tensor(
                fw, rng.integers(0, vocabulary, size) if vocabulary else rng.random(size), False
            )
            if not training:
                return fw.no_grad()(lambda: layer(x))
            return forward_and_backward(fw, lambda: layer(x), [x, *layer.parameters()])

        return make

    for label, batch, training in (
        ("small", 2, True),
        ("large", 50, True),
        ("inference", 1, False),
    ):
        yield f"layer {name} {label}", prepare(batch, training)


def other_cases(folder, only_steps):
    def optimizer(name, side):
        def make(fw):
            params = [fw.randn(side, side, requires_grad=True) for _ in range(6)]
            for p in params:
                p.grad = fw.randn(side, side)
            return getattr(fw.optim, name)(params, lr=1e-4).step

        return make

    def loader(width):
        def make(fw):
            data = fw.utils.data.TensorDataset(fw.randn(2000, width), fw.randn(2000))
            return lambda: list(fw.utils.data.DataLoader(data, 50, shuffle=True))

        return make

    def checkpoint(side, loading):
        def make(fw):
            state, path = {str(i): fw.randn(side, side) for i in range(20)}, folder / fw.__name__
            fw.save(state, path)
            return (lambda: fw.load(path)) if loading else lambda: fw.save(state, path)

        return make

    for label, side in (("small", 8), ("large", 500)):
        for name in ("SGD", "Adagrad", "Adadelta", "RMSprop", "Adam", "AdamW"):
            yield f"optim {name} {label}", optimizer(name, side)
        if not only_steps:
            yield f"DataLoader {label}", loader(side)
            yield f"save {label}", checkpoint(side, False)
            yield f"load {label}", checkpoint(side, True)


def compiled(run):
    step = tinygrad_nn.compile(run)
    for _ in range(4):  # Tracing and building are not timed.
        step()
    return step


def best_time(run, seconds):
    """The least of many runs, which an interruption cannot spoil."""
    best, deadline, runs = math.inf, time.perf_counter() + seconds, 0
    while runs < 3 or time.perf_counter() < deadline:
        start = time.perf_counter()
        run()
        best, runs = min(best, time.perf_counter() - start), runs + 1
    return best


def half_precision(seconds):
    """Our time for each layer in float16, over our time in float32."""
    for name, (build, shape, *vocabulary) in LAYERS.items():
        times = []
        for dtype in (tinygrad_nn.float32, tinygrad_nn.float16):
            layer, size = build(tinygrad_nn.nn).to(dtype), (50, *shape)
            x = tinygrad_nn.randint(*vocabulary, size) if vocabulary else tinygrad_nn.rand(size)
            x = x if vocabulary else x.to(dtype).requires_grad_()
            leaves = [x, *layer.parameters()]
            run = forward_and_backward(tinygrad_nn, functools.partial(layer, x), leaves)
            times.append(best_time(run, seconds))
        print(f"{name:24} float16 takes {times[1] / times[0]:5.2f} times as long")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--only", nargs="+", default=[""])
    parser.add_argument("--worst", type=int, default=30)
    parser.add_argument("--seconds", type=float, default=0.02)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--compile", action="store_true")
    parser.add_argument("--half", action="store_true")
    args = parser.parse_args()
    if args.half:
        return half_precision(args.seconds)
    warnings.filterwarnings("ignore", module="torch")

    with tempfile.TemporaryDirectory() as folder:
        cases = [case for row in TABLE if row.in_torch for case in op_cases(row)]
        cases += [case for name, spec in LAYERS.items() for case in layer_cases(name, *spec)]
        cases += other_cases(Path(folder), only_steps=args.compile)
        cases = {name: make for name, make in cases if any(text in name for text in args.only)}
        sides = [lambda make: make(torch), lambda make: make(tinygrad_nn)]
        sides += [lambda make: compiled(make(tinygrad_nn))] * args.compile
        # One side at a time, so that the others' threads are asleep.
        rounds = [
            [[best_time(side(make), args.seconds) for make in cases.values()] for side in sides]
            for _ in range(args.rounds)
        ]
    theirs, *ours = np.min(rounds, 0)
    report(cases, "PyTorch", theirs, ours[-1], args.worst)
    if args.compile:
        report(cases, "eager", *ours, args.worst)


def report(names, peer, theirs, ours, worst):
    rows = sorted((a / b, name, a, b) for name, a, b in zip(names, theirs, ours))
    for ratio, name, a, b in rows[:worst]:
        print(f"{name:48} {peer} {a * 1e6:9.1f} µs  ours {b * 1e6:9.1f} µs  {ratio:5.2f}x")
    for kind in ("small", "large", "transposed", "inference", ""):
        if ratios := [ratio for ratio, name, _, _ in rows if name.endswith(kind)]:
            slow = sum(ratio < 1 / 3 for ratio in ratios)
            mean = statistics.geometric_mean(ratios)
            counts = f"{len(ratios)} entries, {slow} over 3x slower"
            print(f"{kind or 'all':12} geometric mean {mean:.2f}x  {counts}")


if __name__ == "__main__":
    main()
