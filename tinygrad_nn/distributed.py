"""Data-parallel training under `mpiexec`: each rank works on its share of every batch.

Every rank must make the same calls in the same order. Values travel through host memory, since an
MPI library need not know about GPUs.
"""

from __future__ import annotations

import atexit
import functools
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from .arrays.random import Generator, default_generator
from .errors import ShapeError, on_first_use, require
from .nn.loading import overrides
from .nn.module import Module
from .tensors.creation import from_numpy
from .tensors.tensor import Tensor
from .utils.data import BatchSampler, DataLoader, RandomSampler

T = TypeVar("T")
MOST_VALUES = 2**27  # In one all-reduce, which keeps it under 2 GiB.


@functools.cache
def _world() -> Any:
    """Join the job. From here on an uncaught error ends it, or the others would wait for ever."""
    try:
        mpi, report = require("mpi4py.MPI", "mpi"), sys.excepthook
    except RuntimeError as error:
        raise RuntimeError(
            "distributed: mpi4py finds no MPI library. Run `pip install mpich`, or load the "
            "cluster's own."
        ) from error
    world = mpi.COMM_WORLD

    def abort(*error: Any) -> None:
        try:
            sys.stderr.write(f"rank {world.rank} failed, which ends the job:\n")
            report(*error)
            sys.stderr.flush()
            sys.stdout.flush()
            time.sleep(0.3)  # On Abort, mpiexec drops the output that it has not yet passed on.
        finally:
            world.Abort(1)

    def leave() -> None:  # sys.exit() passes by the hook, so answer any rank that still calls.
        while not mpi.Is_finalized() and set(world.allgather("exit")) != {"exit"}:
            pass

    if world.size > 1:
        sys.excepthook = abort
        atexit.register(leave)
    return world


def _together(call: str) -> Any:
    """The job, once every rank has come to this same call. A mismatch would hang, or mix data."""
    calls = _world().allgather(call)
    if set(calls) != {call}:
        raise RuntimeError(f"every rank must make the same calls, but they have come to {calls}")
    return _world()


def _for_any_size(world: Any) -> Any:
    """The job, with a way of sending objects that does not stop at MPI-3's limit of 2 GiB."""
    return require("mpi4py.util.pkl5", "mpi").Intracomm(world)


def get_rank() -> int:
    """This process's number, from 0."""
    return int(_world().rank)


def get_world_size() -> int:
    """The number of processes: 1 without `mpiexec`."""
    return int(_world().size)


def broadcast(value: T) -> T:
    """Rank 0's value, on every rank."""
    return _for_any_size(_together("broadcast")).bcast(value)  # type: ignore[no-any-return]


def gather(value: T) -> list[T]:
    """The values of all the ranks, on every rank."""
    return _for_any_size(_together("gather")).allgather(value)  # type: ignore[no-any-return]


def broadcast_weights(model: Module) -> None:
    """Give this model the parameters, buffers and extra state that it has on rank 0."""
    # Not through `state_dict`, which a subclass may have made to leave weights out.
    own = dict(
        model._named_members(lambda module: module._own_state(), "", recurse=True, once=True)
    )
    pair = "get_extra_state", "set_extra_state"
    extras = [x for x in model.modules() if all(overrides(x, method) for method in pair)]
    values = {name: x.detach().cpu() for name, x in own.items()}
    values, states = broadcast((values, [module.get_extra_state() for module in extras]))
    ours, theirs = ({(name, *x.shape) for name, x in d.items()} for d in (own, values))
    if ours != theirs:
        raise ShapeError(f"broadcast_weights: this model and rank 0's differ in {ours ^ theirs}")
    for name, x in own.items():
        x.detach().copy_(values[name])
    for module, state in zip(extras, states):
        module.set_extra_state(state)


def average_gradients(parameters: Iterable[Tensor], examples: float = 1) -> None:
    """Replace each gradient by Σ examples·grad / Σ examples over the ranks, in one all-reduce.

    If each rank's loss is the mean over its examples, that is the gradient of the joined batch.
    A parameter that no rank used keeps a gradient of None.
    """
    trained = [p for p in parameters if p.requires_grad]
    ends = np.cumsum([0, *(p.numel() for p in trained)])
    dtype = np.result_type(np.float32, *{p.dtype for p in trained})
    message = np.zeros(ends[-1] + len(trained) + 1, dtype)
    *grads, used = np.split(message, ends[1:])  # `used` ends with the number of examples.
    used[-1] = examples
    for i, (p, grad) in enumerate(zip(trained, grads)):
        if p.grad is not None and examples:
            np.multiply(p.grad._read("average_gradients").ravel(), examples, grad, dtype=dtype)
            used[i] = 1
    world = _together(f"average_gradients of {ends[-1]} {dtype} values in {len(trained)} tensors")
    for start in range(0, len(message), MOST_VALUES):
        world.Allreduce(require("mpi4py.MPI", "mpi").IN_PLACE, message[start : start + MOST_VALUES])
    if not used[-1] > 0:
        raise ValueError("average_gradients: no rank had any examples")
    message[: ends[-1]] /= used[-1]
    for p, grad, users in zip(trained, grads, used):
        p.grad = from_numpy(grad.reshape(p.shape)).to(p) if users else None


class ShardedLoader(DataLoader[Any]):
    """Cuts the batches that a DataLoader would, and gives this rank its share of each.

    `batch_size` is that of the joined batch. `examples` is the size of the latest share. A rank
    whose share is empty gets one example to keep it in step, with `examples` 0.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int,
        shuffle: bool = False,
        *,
        collate_fn: Callable[[Any], Any] | None = None,
        drop_last: bool = False,
        generator: Generator | None = None,
    ) -> None:
        if len(set(found := gather((len(dataset), batch_size, shuffle, drop_last)))) > 1:
            raise ValueError(
                "ShardedLoader: every rank needs the whole data set and the same settings, but "
                f"(examples, batch_size, shuffle, drop_last) are {found}"
            )
        # The order has a stream of its own: ranks draw unequally from the default one.
        generator = generator or Generator().manual_seed(default_generator.key()[0])
        generator.set_state(broadcast(generator.get_state()))
        order = RandomSampler(dataset, generator=generator) if shuffle else range(len(dataset))
        self._shares = _Shares(order, batch_size, drop_last)
        super().__init__(
            dataset, batch_sampler=self._shares, collate_fn=collate_fn, generator=generator
        )

    @property
    def examples(self) -> int:
        return self._shares.examples


class _Shares(BatchSampler):
    examples = 0

    def __iter__(self) -> Iterator[list[Any]]:
        for batch in super().__iter__():
            share = batch[get_rank() :: get_world_size()]
            self.examples = len(share)
            yield share or batch[:1]


if not TYPE_CHECKING:
    __getattr__ = on_first_use(__name__, {})
