"""Sharing NumPy work between cores. NumPy releases the GIL while it computes."""

from __future__ import annotations

import contextvars
import functools
import itertools
import os
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")


def _count() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(min(cores or 1, int(asked) if asked.isdigit() else 8), 1)


THREADS = _count()


@functools.cache
def _pool(process: int) -> Any:
    """One for each process, since a fork copies no threads."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(THREADS - 1, "tinygrad_nn")


def in_parts(function: Callable[[Sequence[T]], R], items: Sequence[T]) -> list[R]:
    """`function` on one run of the items per thread. The cuts are fixed, so results repeat."""
    parts = min(THREADS, len(items))
    if parts < 2:
        return [function(items)]
    cuts = [len(items) * part // parts for part in range(parts + 1)]
    first, *rest = (items[start:stop] for start, stop in itertools.pairwise(cuts))
    pool = _pool(os.getpid())
    jobs = [pool.submit(contextvars.copy_context().run, function, run) for run in rest]
    results = [function(first)]
    # A job that no worker has begun, as on a busy machine, is taken back.
    return results + [
        function(run) if job.cancel() else job.result() for job, run in zip(jobs, rest)
    ]
