"""What test_distributed.py runs on each rank: `parallel_job.py FOLDER` saves what it found."""

import math
import pickle
import sys
from pathlib import Path
from unittest.mock import patch

import tinygrad_nn as tn
from tests import standin
from tinygrad_nn import distributed, nn, optim
from tinygrad_nn.distributed import ShardedLoader
from tinygrad_nn.nn import functional as F
from tinygrad_nn.training import Diverged, accuracy
from tinygrad_nn.utils.data import DataLoader, TensorDataset

SIZES = (24, 21, 17)  # In batches of 8, the last is even, uneven, or too small to share.


def data(n):
    x = tn.randn(n, 3, dtype=tn.float64, generator=tn.Generator().manual_seed(n))
    return TensorDataset(x, (x[:, 0] > 0).long())


def train(loader, n, seed, extra=(), device="cpu", loss=F.cross_entropy, **options):
    tn.manual_seed(seed)
    layers = nn.Linear(3, 5), *(make() for make in extra), nn.Tanh(), nn.Linear(5, 2)
    model = nn.Sequential(*layers).double().to(device)
    history = tn.fit(
        model,
        loss,
        optim.SGD(model.parameters(), 0.1, momentum=0.9),
        loader(data(n), 8, shuffle=True, generator=tn.Generator().manual_seed(seed)),
        loader(data(9), 8),
        metrics={"accuracy": accuracy},
        max_grad_norm=0.5,
        progress=False,
        **{"epochs": 3} | options,
    )
    return {name: x.tolist() for name, x in model.state_dict().items()}, dict(history)


def weighted():
    return nn.CrossEntropyLoss(tn.tensor([1.0, 7.0]).double())


class Secretive(nn.Linear):
    """Saves no weights, and has extra state."""

    def state_dict(self):
        return {}

    def get_extra_state(self):
        return self.note

    def set_extra_state(self, state):
        self.note = state


def with_small_messages():
    """What large values come to where, as under MPI-3 at 2 GiB, plain calls refuse them."""
    from mpi4py import MPI

    def small(value):
        assert len(pickle.dumps(value)) < 1000
        return value

    class Limited(MPI.Intracomm):
        def bcast(self, value):
            return super().bcast(small(value))

        def allgather(self, value):
            return super().allgather(small(value))

        def Allreduce(self, source, message):
            super().Allreduce(source, small(message))

    world, x = Limited(MPI.COMM_WORLD), tn.zeros(500, requires_grad=True)
    x.grad = tn.full((500,), world.rank + 1.0)
    with patch.multiple(distributed, _world=lambda: world, MOST_VALUES=64):
        found = [distributed.broadcast(x.grad), *distributed.gather(x.grad)]
        distributed.average_gradients([x])
    return [values.unique().tolist() for values in (*found, x.grad)]


def main(folder):
    rank = distributed.get_rank()
    found = {n: train(ShardedLoader, n, rank) for n in SIZES}
    found["alone"] = {n: train(DataLoader, n, 0) for n in SIZES}
    found["weighted"] = train(ShardedLoader, 21, rank, loss=weighted())
    found["alone"]["weighted"] = train(DataLoader, 21, 0, loss=weighted())
    found["large"] = with_small_messages()
    tn.manual_seed(rank)
    layer = Secretive(1, 1)
    layer.note = {"rank": rank}
    distributed.broadcast_weights(layer)
    found["custom"] = layer.weight.item(), layer.note
    sys.modules.update(standin.modules)
    found["cuda"] = train(ShardedLoader, 21, rank, device="cuda")

    noisy = {"extra": (nn.Dropout, lambda: nn.BatchNorm1d(5))}
    found["unbroken"] = train(ShardedLoader, 24, rank, **noisy)
    saving = noisy | {"checkpoint": folder / f"only-rank-0-sees-{rank}", "resume": True}
    train(ShardedLoader, 24, rank, epochs=1, **saving)
    found["resumed"] = train(ShardedLoader, 24, rank + 10, **saving)

    try:
        train(ShardedLoader, 24, rank, loss=lambda *xs: F.cross_entropy(*xs) + (0, math.nan)[rank])
    except Diverged as error:
        found["diverged"] = str(error)
    try:
        ShardedLoader(data(8 + rank), 4)
    except ValueError as error:
        found["unequal"] = str(error)

    some, never, scalar = (tn.ones(shape, requires_grad=True) for shape in (2, 2, ()))
    table = nn.Embedding(2, 1, sparse=True)
    (scalar * (rank + 1) + table(tn.tensor([rank])).sum() + (some.sum() if rank else 0)).backward()
    parameters = some, never, scalar, table.weight
    distributed.average_gradients(parameters, examples=(1, 3)[rank])
    found["gradients"] = [None if p.grad is None else p.grad.tolist() for p in parameters]
    tn.save(found, folder / f"rank{rank}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
