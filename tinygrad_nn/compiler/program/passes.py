"""From a trace to a program that is ready to emit: less work, and a place for every temporary."""

from __future__ import annotations

import collections
import dataclasses
from typing import Any

import numpy as np

from ...arrays.devices import CPU
from ...arrays.namespace import Array
from . import arena
from .access import merged
from .steps import Buffer, Number, Program, Ref, Step, leaves, mapped

LARGEST_CONSTANT = 2**16  # In bytes. A larger array is cheaper to make again than to keep.


@dataclasses.dataclass
class Plan(Program):
    """A program with its memory: its constants, and the places of its temporaries."""

    arrays: dict[Buffer, Array] = dataclasses.field(default_factory=dict)
    offsets: dict[Buffer, int] = dataclasses.field(default_factory=dict)  # In the workspace.
    layouts: dict[Buffer, Ref] = dataclasses.field(default_factory=dict)  # See `choose_layouts`.
    workspace: int = 0  # The bytes of it that are needed.


def live_plan(program: Program) -> Plan:
    plan = Plan(**vars(program))
    plan.steps = drop_dead(plan.steps)
    return plan


def optimise(program: Program) -> Plan:
    plan = live_plan(program)
    if plan.xp is CPU:
        fold_constants(plan)
        if plan.fuse:
            from .. import cpu

            plan.steps = cpu.lower(plan.steps)
            return finish_on_cpu(plan)
        place_temporaries(plan)
    elif plan.fuse:
        from .. import cuda

        plan.steps = cuda.lower(plan.steps)
    return plan


def finish_on_cpu(plan: Plan) -> Plan:
    from .. import cpu

    number_buffers(plan.steps)
    place_temporaries(plan)
    choose_layouts(plan)
    plan.steps = cpu.bundle(plan.steps)
    return plan


def number_buffers(steps: list[Any]) -> None:
    """Names for those that have none, and that no reader will see."""
    buffers = dict.fromkeys(b for step in steps for b in (*step.reads, *step.writes) if not b.name)
    for buffer in buffers:
        buffer.name = f"_{id(buffer):x}"


def choose_layouts(plan: Plan) -> None:
    """A result that only kernels touch is allocated as it is returned, and so is no view."""
    refs = leaves(plan.outputs, Ref)
    users = collections.Counter(ref.buffer for ref in refs)
    users.update(b for x in plan.steps if type(x) is Step for b in (*x.reads, *x.writes))
    for ref in refs:
        buffer, axes = ref.buffer, sorted(zip(ref.strides, ref.shape), reverse=True)
        whole = ((buffer.nbytes // ref.dtype.itemsize, ref.dtype.itemsize),)
        new = buffer.kind in ("temporary", "result") and users[buffer] == 1
        if new and merged((size, stride) for stride, size in axes) == whole:
            plan.layouts[buffer] = ref


def drop_dead(steps: list[Step]) -> list[Step]:
    """Drop the steps whose results nothing uses."""
    needed: set[Buffer] = set()
    kept = []
    for step in reversed(steps):
        if step.acts or any(buffer.lasts or buffer in needed for buffer in step.writes):
            needed.update(step.reads)
            kept.append(step)
    return kept[::-1]


def fold_constants(plan: Plan) -> None:
    """Do now, once, the small steps that depend on no input and no state."""
    varying, rest = _varying_buffers(plan.steps), []
    for step in plan.steps:
        if _varies(step, varying) or not step.writes:
            rest.append(step)
        else:
            _run_now(step, plan.arrays)
    plan.steps = rest


def _varies(step: Step, varying: set[Buffer]) -> bool:
    if (
        step.name in ("host", "view_at")
        or type(step.results) in (tuple, list)
        or any(leaves(step.args, Number))
    ):
        return True
    touched = (*step.reads, *step.writes)
    return any(b.lasts or b in varying or b.nbytes > LARGEST_CONSTANT for b in touched)


def _varying_buffers(steps: list[Step]) -> set[Buffer]:
    """Those that a varying step writes, and those written after one has read them."""
    varying: set[Buffer] = set()
    count = -1
    while count != len(varying):
        count = len(varying)
        read: set[Buffer] = set()
        for step in steps:
            if _varies(step, varying) or not read.isdisjoint(step.writes):
                varying.update(step.writes)
                read.update(step.reads)
    return varying


def _run_now(step: Step, arrays: dict[Buffer, Array]) -> None:
    def value(x: Any) -> Any:
        if type(x) is not Ref:
            return x
        if x.buffer not in arrays:
            arrays[x.buffer] = arena.view(np.empty(x.buffer.nbytes, np.uint8), 0, x.buffer)
        return eval(x.text.format("x"), {"x": arrays[x.buffer], "xp": CPU})

    args = mapped(value, step.args)
    with np.errstate(all="ignore"):
        if step.name == "assign":
            value(step.out)[...] = args[0]
        elif step.out is not None:
            getattr(CPU, step.name)(*args, **step.kwargs, out=value(step.out))
        else:
            result = getattr(CPU, step.name)(*args, **step.kwargs)
            if result is not None and step.results:
                value(step.results)[...] = result


def place_temporaries(plan: Plan) -> None:
    made = {b for step in plan.steps if type(step) is Step and step.results for b in step.writes}
    plan.offsets, plan.workspace = arena.place(
        plan.steps, lambda b: not (b.lasts or b in made or b in plan.arrays or b.array is not None)
    )
