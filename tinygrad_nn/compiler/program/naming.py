"""Names for a program's buffers and numbers, so that its source can be read."""

from __future__ import annotations

import collections
import itertools
import keyword
import re

from ...nn import Module
from ...optim import Optimizer
from ...tensors.tensor import Tensor
from ..capture.trace import Trace
from .steps import Number, Program, leaves

_TAKEN = ("xp", "np", "step", "inf", "nan", "slice", "Ellipsis", "Rows")
_PREFIX = {"forward": "h", "backward": "g", "update": "u"}


def _tensor_names(trace: Trace) -> dict[Tensor, str]:
    """A tensor is known by its place in a model if it has one, and otherwise by its path."""
    reached = list(trace.reach.paths.values())
    names: dict[Tensor, str] = {}
    for x, path in reached:
        if isinstance(x, Module):
            for name, tensor in (*x.named_parameters(), *x.named_buffers()):
                names.setdefault(tensor, f"{path}.{name}")
    paths = {x: path for x, path in reached if isinstance(x, Tensor)}
    for x, _ in reached:
        for p, state in x.state.items() if isinstance(x, Optimizer) else ():
            for name, tensor in state.items():
                if isinstance(tensor, Tensor):
                    names[tensor] = f"{names.get(p) or paths.get(p)}.{name}"
    return paths | names


def name_buffers(program: Program, trace: Trace, arguments: list[str], read: list[Tensor]) -> None:
    """`read` holds the tensors whose old gradients follow the arguments in the program's inputs."""
    taken = {*_TAKEN, *keyword.kwlist}
    counts: collections.Counter[str] = collections.Counter()

    def unique(text: str, numbered: bool = False) -> str:
        stem = re.sub(r"\W+", "_", text, flags=re.ASCII).strip("_")
        stem = name = stem if stem[:1].isalpha() else f"x{stem}"
        while numbered or name in taken:
            counts[stem] += 1
            name, numbered = f"{stem}{counts[stem]}", False
        taken.add(name)
        return name

    names, xp = dict(zip(trace.arguments, arguments)) | _tensor_names(trace), trace.tracing()
    for buffer, text in zip(program.inputs, arguments + [f"old_grad_{names[x]}" for x in read]):
        buffer.name = unique(text)
    for x, text in names.items():
        grad = None if getattr(x._grad, "rows", None) else x._grad
        for tensor, name in ((x, text), (grad, f"grad_{text}")):
            if tensor is not None and (ref := xp.known(tensor._array)) and not ref.buffer.name:
                ref.buffer.name = unique(name)
    for buffer in xp.older:
        buffer.name = buffer.name or unique("constant", numbered=True)
    for step in program.steps:
        for buffer in step.writes:
            buffer.name = buffer.name or unique(_PREFIX[step.section], numbered=True)
        for number in leaves(step.results, Number):
            number.name = unique("n", numbered=True)
    _name_updates(program, {id(x._array): text for x, text in names.items() if x.requires_grad})


def _name_updates(program: Program, parameters: dict[int, str]) -> None:
    """Head each run of an optimizer's rule with the optimizer and the parameter."""
    optimizer = ""
    for _, run in itertools.groupby(program.steps, lambda step: step.call):
        steps = list(run)
        owner = getattr(steps[-1].args[0], "__self__", None) if steps[-1].name == "host" else None
        if isinstance(owner, Optimizer):
            optimizer = type(owner).__name__
            heading = f"{optimizer} counts the step, and gives the numbers that vary with it"
            steps[-1].origin = heading
        elif steps[0].origin == "update":
            arrays = (id(buffer.array) for step in steps for buffer in step.writes)
            name = next(filter(None, map(parameters.get, arrays)), "a parameter")
            for step in steps:
                step.origin = f"{optimizer} updates {name}"
