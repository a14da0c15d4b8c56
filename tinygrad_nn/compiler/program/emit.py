"""Writing a program out as straight-line Python, and making that a function."""

from __future__ import annotations

import collections
import dataclasses
import itertools
import warnings
from typing import Any

import numpy as np

from ...arrays.primitives import PRIMITIVES
from ...arrays.sparse import Patch, Rows, Zeroed
from .arena import view
from .memory import pool, rounded, workspace
from .passes import Plan, optimise
from .steps import Buffer, Number, Opaque, Program, Ref, Step, leaves

OPERATORS = {"matmul": "@"} | {name: x.symbol for name, x in PRIMITIVES.items() if x.symbol}


_NAMED = (Rows, Patch, Zeroed)


class Source:
    """`text` defines `step`, which needs the names in `scope`."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.scope = {"xp": plan.xp, "np": np, "inf": np.inf, "nan": np.nan, "empty": pool.empty}
        self.scope |= {kind.__name__: kind for kind in _NAMED}
        self.views: dict[str, Buffer] = {}  # The temporaries that Python itself handles.
        self.lines: list[str] = []
        self.local = set(plan.inputs)  # The buffers that are variables of the function so far.
        self.section, self.origin = "", ("", 0)  # What the latest comments have announced.
        last_use = {b: i for i, step in enumerate(plan.steps) for b in (*step.reads, *step.writes)}
        for i, step in enumerate(plan.steps):
            if type(step) is Step:
                self._headings(step)
                self._step(step)
            else:
                self._loops(step)
            self._release([b for b in dict.fromkeys(step.reads) if last_use[b] == i])
        self.lines += ["", f"return {self._text(tuple(plan.outputs))}"]
        older = [*plan.inputs, *(buffer for buffer in last_use if buffer.kind == "state")]
        legend = [f"# {buffer.name}: {_describe(buffer)}" for buffer in older]
        head = f"def step({', '.join(self._parameters())}):\n"
        self.text = head + "".join(f"    {line}".rstrip() + "\n" for line in legend + self.lines)

    def _parameters(self) -> list[str]:
        given: list[Buffer | Number] = [*self.plan.inputs, *self.plan.numbers]
        return ["workspace", *(x.name for x in given)]

    def _headings(self, step: Step) -> None:
        if step.section != self.section:
            self.section = step.section
            self.lines += ["", f"# ---- {step.section} ----"]
        if step.origin and (step.origin, step.call) != self.origin:
            self.origin = step.origin, step.call
            self.lines.append(f"# {step.origin}")

    def _release(self, done: list[Buffer]) -> None:
        if names := [buffer.name for buffer in done if buffer in self.local and not buffer.lasts]:
            self.lines.append(f"del {', '.join(names)}")

    def _step(self, step: Step) -> None:
        line = self._statement(step)
        shapes = [str(ref.shape) for ref in leaves((step.out, step.results), Ref)]
        self.lines.append(f"{line}  # {', '.join(shapes)}" if shapes else line)

    def _statement(self, step: Step) -> str:
        self.local.update(ref.buffer for ref in leaves(step.results, Ref))
        args = [self._text(x) for x in step.args]
        args += [f"{name}={self._text(x)}" for name, x in step.kwargs.items()]
        if step.name == "assign" and self.plan.xp.library is not np:  # It minds overlaps.
            line = f"xp.assign({self._text(step.out)}, {args[0]})"
        elif step.name == "assign":
            target = self._text(step.out)
            line = f"{target}{'' if target[-1] == ']' else '[...]'} = {args[0]}"
        elif step.name == "host":
            line = f"{args[0]}({', '.join(args[1:])})"
        else:
            out = [] if step.out is None else [f"out={self._text(step.out)}"]
            line = f"xp.{step.name}({', '.join(args + out)})"
            if type(step.results) is Ref and not step.results.shape and self.plan.xp.library is np:
                line = f"np.asarray({line})"
        if step.results not in (None, []):
            line = f"{self._text(step.results, '_')} = {line}"
        return line

    def _loops(self, loops: Any) -> None:
        """A run of compiled loops. It is handed the arrays and numbers that vary."""
        places = {
            b: self.plan.offsets.get(b, self._array(b)) for b in (*loops.reads, *loops.writes)
        }
        varying = [buffer for buffer, place in places.items() if place is None]
        run = loops.link(places, varying)
        arrays = ", ".join([*map(self._name, varying), "workspace"])
        given = f"({arrays},), {self._text(loops.numbers)}"
        self.lines.append(f"{self._stored(run, 'loops')}({given})")

    def _array(self, buffer: Buffer) -> Any:
        return self.plan.arrays.get(buffer, buffer.array)

    @property
    def pooled(self) -> bool:
        return self.plan.fuse and self.plan.xp.library is np

    def _name(self, buffer: Buffer) -> str:
        """A buffer's name. One that has no memory of its own yet gets a line that allocates it."""
        if (array := self._array(buffer)) is not None:
            self.scope[buffer.name] = array
        elif buffer in self.plan.offsets:
            self.views[buffer.name] = buffer
        elif buffer not in self.local and self.pooled:
            self.local.add(buffer)
            dtype = self._stored(buffer.dtype, buffer.dtype.name)
            like = self.plan.layouts.get(buffer, buffer)
            layout = f"{like.shape}, {dtype}, {like.strides}, {rounded(buffer.nbytes)}"
            self.lines.append(f"{buffer.name} = empty({layout})")
        elif buffer not in self.local:
            self.local.add(buffer)
            order = sorted(range(len(buffer.shape)), key=lambda axis: -buffer.strides[axis])
            shape = tuple(buffer.shape[axis] for axis in order)
            made = f"xp.empty({shape}, {self._text(buffer.dtype)})"
            if order != sorted(order):
                made += f".transpose({tuple(map(order.index, range(len(order))))})"
            self.lines.append(f"{buffer.name} = {made}")
        return buffer.name

    def _text(self, x: Any, none: str = "None") -> str:
        if type(x) is Ref:
            name = self._name(x.buffer)
            return name if x.buffer in self.plan.layouts else x.text.format(name)
        if type(x) is Number:
            return x.name
        if isinstance(x, tuple | list):
            parts = ", ".join(self._text(part, none) for part in x)
            return f"{type(x).__name__ * (type(x) in _NAMED)}({parts}{',' * (len(x) == 1)})"
        if x is None:
            return none
        if type(x) in (bool, int, float, str, slice, type(...)):
            return repr(x)
        if isinstance(x, np.dtype) or (isinstance(x, type) and issubclass(x, np.generic)):
            name = np.dtype(x).name
            return f"np.{name}" if hasattr(np, name) else repr(name)  # It lacks bfloat16.
        if type(x) is Opaque:
            plain = type(x.value) in (str, int, type(None))
            return repr(x.value) if plain else self._stored(x.value, x.name)
        owner = type(x.__self__).__name__.lower() if hasattr(x, "__self__") else ""
        return self._stored(x, f"{owner}_{getattr(x, '__name__', type(x).__name__).strip('_<>')}")

    def _stored(self, x: Any, stem: str) -> str:
        """A name for an object. Buffers' names never end in an underscore."""
        stem = stem.strip("_") if stem.isidentifier() else "value"
        names = (f"{stem}{n or ''}_" for n in itertools.count())
        return next(name for name in names if self.scope.setdefault(name, x) is x)


class Listing(Source):
    """The same program for a reader: operators, new arrays for results, and no planned memory."""

    def __init__(self, plan: Plan) -> None:
        self.writes = collections.Counter(b for step in plan.steps for b in step.writes)
        super().__init__(plan)

    pooled = False

    def _parameters(self) -> list[str]:
        return super()._parameters()[1:]

    def _release(self, done: list[Buffer]) -> None:
        """Freeing memory early is of no interest to a reader."""

    def _statement(self, step: Step) -> str:
        out, symbol = step.out, OPERATORS.get(step.name)
        if out is None or step.kwargs:
            return super()._statement(step)
        buffer, args = out.buffer, [self._text(x) for x in step.args]
        new = buffer.kind == "temporary" and buffer not in self.local and out.text == "{}"
        if step.name == "assign":
            if not (new and not buffer.shape and type(step.args[0]) in (int, float)):
                return super()._statement(step)
            value = f"xp.full((), {args[0]}, {self._text(buffer.dtype)})"
        elif new and (buffer.shape or self.writes[buffer] == 1):  # A scalar cannot be written to.
            value = f" {symbol} ".join(args) if symbol else f"xp.{step.name}({', '.join(args)})"
        elif symbol in ("+", "-", "*", "/", "^") and out.text == "{}" and args[0] == buffer.name:
            return f"{args[0]}{'[...]' * (buffer.kind == 'state')} {symbol}= {args[1]}"
        else:
            return super()._statement(step)
        self.local.add(buffer)
        return f"{buffer.name} = {value}"


def _describe(buffer: Buffer) -> str:
    array, text = buffer.array, f"{buffer.shape} {buffer.dtype}"
    shown = buffer.name.startswith("constant") and type(array) is np.ndarray and array.size <= 8
    return f"{text}, {np.asarray(array).tolist()}" if shown else text


class Executable:
    """A program as a function of its inputs. It borrows this thread's workspace while it runs."""

    def __init__(self, plan: Plan) -> None:
        source = Source(plan)
        exec(compile(source.text, "<compiled step>", "exec"), source.scope)
        self.function = source.scope.pop("step")
        self.scope, self.size = source.scope, plan.workspace
        self.views = [(name, plan.offsets[b], b) for name, b in source.views.items()]
        self.block: Any = None  # The workspace that those are views of.

    def __call__(self, *inputs: Any) -> Any:
        if not self.size:
            return self.function(_NOTHING, *inputs)
        block = workspace.take(self.size)
        try:
            if self.views and block is not self.block:
                self.scope.update((name, view(block, at, b)) for name, at, b in self.views)
                self.block = block
                workspace.users.add(self)
            return self.function(block, *inputs)
        finally:
            workspace.block = block

    def let_go(self, block: Any) -> None:
        if block is self.block:
            self.block = None
            self.scope.update((name, None) for name, _, _ in self.views)


_NOTHING = np.empty(0)


def build(program: Program, must_fuse: bool) -> Executable:
    try:
        return Executable(optimise(program))
    except Exception as error:  # LLVM may not load, or may not know this processor.
        if must_fuse or not program.fuse:
            raise
        warnings.warn(f"compile: replaying without fusion: {error}", RuntimeWarning, 4)
        return Executable(optimise(dataclasses.replace(program, fuse=False)))
