"""Arrays and an `xp` that do the real work, and write down each call as a Step.

Views are not steps: a view is only another Ref to the same buffer.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ...arrays.devices import CPU, NAMESPACES
from ...arrays.namespace import LIBRARY_NAMES, XP, Array, Namespace, Shape
from ...arrays.primitives import PRIMITIVES
from ...arrays.sparse import Rows
from ..program.steps import MUTATES, Buffer, Item, Number, Ref, Step, mapped
from .layouts import result_like

TAKE_OUT = {*PRIMITIVES, "matmul"} - {"where"}  # These can write into memory that we give them.
_PRIMITIVE = {*LIBRARY_NAMES, *MUTATES, "take", "check_range", "distinct", "argsort", "erf64"}
_PRIMITIVE.remove("minus_one_at")
_PRIMITIVE.add("window_products")  # Its reference would copy out every window at once.
_PRIMITIVE.add("last_writes")  # Its kernel has little to do unless an index repeats.
_NEVER_STEPS = {"check_labels", "may_repeat", "update", "address", "block_size"}


class Tracer:
    """An array's values in this call, and where they will be in every call."""

    def __init__(self, xp: Tracing, value: Array, ref: Ref) -> None:
        self.xp, self.value, self.ref = xp, value, ref
        self.shape, self.strides, self.dtype = value.shape, value.strides, value.dtype
        self.ndim, self.size = value.ndim, value.size

    def view(self, value: Array, text: str) -> Tracer:
        ref, address = self.ref, self.xp.real.address
        offset = ref.offset + address(value) - address(self.value)
        if (offset, value.shape, value.strides) == (ref.offset, ref.shape, ref.strides):
            text = "{}"
        text = text.replace("{}", ref.text)
        cut = Ref(ref.buffer, offset, value.shape, value.strides, ref.dtype, text)
        return Tracer(self.xp, value, cut)

    def reshape(self, *shape: Any) -> Tracer:
        value = self.value.reshape(*shape)
        if value.size and not self.xp.real.library.may_share_memory(value, self.value):
            return self.xp.copy(self).reshape(*shape)
        return self.view(value, f"{{}}.reshape({value.shape})")

    def transpose(self, axes: Sequence[int]) -> Tracer:
        text = "{}.T" if tuple(axes) == (1, 0) else f"{{}}.transpose({tuple(axes)})"
        return self.view(self.value.transpose(axes), text)

    def swapaxes(self, a: int, b: int) -> Tracer:
        axes = list(range(self.ndim))
        axes[a], axes[b] = axes[b], axes[a]
        return self.transpose(axes)

    @property
    def T(self) -> Tracer:
        return self.transpose(tuple(reversed(range(self.ndim))))

    def __getitem__(self, index: Any) -> Any:
        parts = index if type(index) is tuple else (index,)
        if any(hasattr(part, "shape") or type(part) is list for part in parts):
            return self.xp.take(self, parts)
        if all(part is not ... for part in parts) and not self.value[parts].ndim:
            parts = (*parts, ...)  # A 0-d view, and not a scalar.
        return self.view(self.value[parts], f"{{}}[{', '.join(map(_index_text, parts)) or '()'}]")

    def __setitem__(self, index: Any, value: Any) -> None:
        parts = index if type(index) is tuple else (index,)
        if any(hasattr(part, "shape") or type(part) is list for part in parts):
            self.xp.put(self, parts, value)
        else:
            self.xp.assign(self[parts], value)

    def __len__(self) -> int:
        return len(self.value)

    def __iter__(self) -> Any:
        return map(self.__getitem__, range(len(self)))

    # A user's op may do anything else with its arrays. That works, but cannot be replayed.

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> Any:
        if method == "__call__" and ufunc.__name__ in TAKE_OUT and not kwargs:
            return self.xp.record(ufunc.__name__, *args)
        self.xp.refuse(f"an op calls np.{ufunc.__name__} on an array, and not a function of xp")
        kwargs = {name: mapped(_value, x) for name, x in kwargs.items()}
        return getattr(ufunc, method)(*mapped(_value, args), **kwargs)

    def __getattr__(self, name: str) -> Any:
        self.xp.refuse(f"an op calls .{name} on an array, and not a function of xp")
        return getattr(self.value, name)

    def __bool__(self) -> bool:
        return bool(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())


def _operator(name: str, form: str) -> Callable[..., Any]:
    def method(self: Tracer, *other: Any) -> Any:
        operands = (*other, self) if form == "r" else (self, *other)
        return self.xp.record(name, *operands, **({"out": self} if form == "i" else {}))

    return method


for _name, _dunder in {"matmul": "matmul", **{k: x.method for k, x in PRIMITIVES.items()}}.items():
    for _form in ("", "r", "i"):
        if hasattr(np.ndarray, f"__{_form}{_dunder}__"):
            setattr(Tracer, f"__{_form}{_dunder}__", _operator(_name, _form))


def _index_text(part: Any) -> str:
    if type(part) is not slice:
        return "..." if part is ... else str(part)
    bounds = ["" if n is None else str(n) for n in (part.start, part.stop, part.step)]
    return ":".join(bounds).removesuffix(":")


class Tracing(Namespace):
    """The `xp` of a trace.

    A name that the device serves with a kernel of its own is one step, unless the program is to be
    fused: then its reference definition is traced, which gives the fuser more to work with.
    """

    def __init__(
        self, real: XP, fuse: bool, refuse: Callable[[str], None], computes: bool = True
    ) -> None:
        self.real, self.fuse, self.refuse = real, fuse, refuse
        self.computes = computes  # If not, the arrays that steps make have no values.
        self.device, self.array_type, self.block_size = real.device, Tracer, real.block_size
        self.steps: list[Step] = []
        self.label: dict[str, Any] = {}  # The section, origin and call of the next steps.
        self.refs: dict[int, tuple[Any, Ref]] = {}  # By the id of each array that we know.
        self.older: list[Buffer] = []
        served = set() if fuse else {name for name in vars(type(real)) if name[0] != "_"}
        for name in served - _NEVER_STEPS - vars(Tracing).keys():
            setattr(self, name, functools.partial(self.record, name))
        if real is not CPU:  # A GPU's checks raise later, so it has its own way to update.
            self.checks_pass = functools.partial(self.record, "checks_pass")
            for name in ("update", "if_checks_pass"):
                setattr(self, name, functools.partial(getattr(type(real), name), self))

    def __getattr__(self, name: str) -> Any:
        self.refuse(f"an op uses xp.{name}, which cannot be traced")
        function = getattr(self.real, name)
        return lambda *args, **kwargs: function(*mapped(_value, args), **kwargs)

    # Between arrays and tracers.

    def known(self, array: Array) -> Ref | None:
        alive, ref = self.refs.get(id(array), (None, None))
        return ref if alive and alive() is array else None

    def remember(self, array: Array, ref: Ref) -> None:
        if not self.known(array):
            self.refs[id(array)] = weakref.ref(array), ref

    def lift(self, x: Any) -> Any:
        """An array as a Tracer. One that no step made is older than this call."""
        if type(x) not in NAMESPACES:
            return x
        ref = self.known(x)
        if ref is None:
            if x.base is not None and (base := self.known(x.base)) and not base.buffer.lasts:
                self.refuse("a view of an array is made outside any op")
            self.older.append(Buffer("", "state", x.shape, x.strides, x.dtype, x))
            self.remember(x, ref := self.older[-1].whole())
        return Tracer(self, x, ref)

    def lower(self, x: Any) -> Any:
        """A Tracer as its array, which will be recognised when it comes back."""
        if type(x) is not Tracer:
            return x
        self.remember(x.value, x.ref)
        return x.value

    def as_input(self, array: Array) -> Buffer:
        """Declare that an older array will be handed in anew on each call."""
        buffer: Buffer = self.lift(array).ref.buffer
        if buffer.kind == "input":  # The same array again, which the step will not read.
            buffer = dataclasses.replace(buffer)
        buffer.kind, buffer.array = "input", None
        return buffer

    def new(self, value: Any, kind: Any) -> Any:
        if isinstance(value, np.generic):
            value = np.asarray(value)
        if type(value) not in NAMESPACES:
            return value
        buffer = Buffer("", kind, value.shape, value.strides, value.dtype)
        return Tracer(self, value, buffer.whole())

    def stand_in(self, ref: Any) -> Any:
        """A Tracer for a view in another trace. It is on memory that is never touched."""
        if type(ref) is not Ref:
            return ref
        reach = sum(abs(stride) * (n - 1) for n, stride in zip(ref.shape, ref.strides))
        memory = np.empty(2 * reach + ref.dtype.itemsize, np.uint8)
        return Tracer(self, np.ndarray(ref.shape, ref.dtype, memory, reach, ref.strides), ref)

    # Recording.

    def add_step(self, name: str, args: Any, **fields: Any) -> Step:
        self.steps.append(Step(name, mapped(_ref, args), **fields, **self.label))
        return self.steps[-1]

    def record(self, name: str, *args: Any, out: Tracer | None = None, **kwargs: Any) -> Any:
        args = mapped(self.lift, args)
        values = mapped(_value, args)
        if out is not None:
            self._result(name, values, kwargs | {"out": out.value})
            self.add_step(name, args, kwargs=kwargs, out=out.ref)
            return out
        if name in ("nonzero", "unique", "distinct"):
            self.refuse(f"{name} gives a shape that depends on values")
        result = self._result(name, values, kwargs)
        if values and result is values[0] is not None:
            if name in MUTATES:
                self.add_step(name, args)
            return args[0]
        if name in TAKE_OUT:
            out = self.new(result, "temporary")
            self.add_step(name, args, kwargs=kwargs, out=out.ref)
            return out
        results = mapped(lambda value: self.new(value, "result"), result)
        self.add_step(name, args, kwargs=kwargs, results=mapped(_ref, results))
        return results

    def _result(self, name: str, values: Any, kwargs: dict[str, Any]) -> Any:
        if self.computes:
            return getattr(self.real, name)(*values, **kwargs)
        return result_like(name, *values, **kwargs)

    def view_at(self, x: Tracer, index: tuple[Any, ...]) -> Any:
        """The program does not know that the result is on x's memory, which must so stay apart."""
        x.ref.buffer.escapes = True
        return self.record("view_at", x, index)

    # Making arrays. All of these come down to "assign".

    def assign(self, target: Tracer, source: Any) -> Tracer:
        source = self.lift(source)
        self._result("assign", (target.value, _value(source)), {})
        self.add_step("assign", (source,), out=target.ref)
        return target

    def empty(self, shape: Shape, dtype: Any) -> Any:
        return self.new(self.real.empty(shape, dtype), "temporary")

    def empty_like(self, x: Any, dtype: Any = None) -> Any:
        return self.new(self.real.empty_like(_value(x), dtype), "temporary")

    def full(self, shape: Shape, value: Any, dtype: Any) -> Tracer:
        return self.assign(self.empty(shape, dtype), value)

    def zeros(self, shape: Shape, dtype: Any) -> Tracer:
        return self.full(shape, 0, dtype)

    def zeros_like(self, x: Any) -> Tracer:
        return self.assign(self.empty_like(x), 0)

    def copy(self, x: Any, order: str = "C", dtype: Any = None) -> Tracer:
        dtype = dtype or x.dtype
        out = self.empty(x.shape, dtype) if order == "C" else self.empty_like(x, dtype)
        return self.assign(out, x)

    def astype(self, x: Any, dtype: Any) -> Tracer:
        return self.copy(x, "K", dtype)

    def concatenate(self, parts: Sequence[Tracer], axis: int) -> Any:
        if not self.fuse:
            return self.record("concatenate", parts, axis)
        joined = self._result("concatenate", (mapped(_value, parts), axis), {})
        out, at = self.new(joined, "temporary"), 0
        for part in parts:
            out[*[slice(None)] * axis, at : at + part.shape[axis]] = part
            at += part.shape[axis]
        return out

    def from_host(self, x: Any) -> Any:
        return x if self.real is CPU else self.record("from_host", x)

    def broadcast_to(self, x: Tracer, shape: Shape) -> Tracer:
        value = self.real.broadcast_to(x.value, shape)
        return x.view(value, f"xp.broadcast_to({{}}, {tuple(shape)})")

    def as_strided(self, x: Tracer, shape: Shape, strides: Shape) -> Tracer:
        value = self.real.as_strided(x.value, shape, strides)
        return x.view(value, f"xp.as_strided({{}}, {shape}, {strides})")

    def update_rows(self, rule: Any, grad: Rows, arrays: Sequence[Tracer], numbers: Any) -> None:
        """One step, since the number of rows varies. For the fuser, the rule is traced as well."""
        self.record("update_rows", rule, grad, arrays, numbers)
        if self.fuse and self.real is CPU and min(grad.shape) > 1:
            with self._inside(self.steps[-1].body):
                total = self.zeros((2, grad.shape[1]), grad.source.dtype)
                rule(self, total, *[x[:2] for x in arrays], *numbers)

    def for_each(
        self,
        body: Any,
        reads: Sequence[Tracer],
        writes: Sequence[Tracer],
        fixed: Any,
        independent: bool,
    ) -> None:
        """One step. For the fuser, the body is traced once, on stand-ins for the items."""
        self.record("for_each", body, reads, writes, fixed, independent)
        step, items = self.steps[-1], []
        if not (self.fuse and self.real is CPU and len(writes[0])):
            return
        for x in (*reads, *writes):
            items.append(self.new(x.value[0, ...], "input"))
            step.items.append(Item(items[-1].ref.buffer, x.ref))
        with self._inside(step.body):
            body(self, *items, *fixed)

    @contextlib.contextmanager
    def _inside(self, body: list[Step]) -> Iterator[None]:
        """Record into a step's body, and compute nothing. If that fails, it stays empty."""
        before, self.steps, self.computes = (self.steps, self.computes), body, False
        try:
            yield
        except NotImplementedError:
            body.clear()
        finally:
            self.steps, self.computes = before

    def scan(
        self, step: Any, state: Any, sequences: Any, *fixed: Any, reverse: bool = False
    ) -> Any:
        """As a `for_each`, with each state and output written into an array of all the times."""
        count, order = len(sequences[0]), slice(None, None, -1 if reverse else 1)
        examples: list[Tracer] = []
        if self.fuse and self.real is CPU and count > 1:
            with self._inside([]):
                examples += step(self, state, [x[0] for x in sequences], *fixed)[1]
        if not examples:
            return Namespace.scan(self, step, state, sequences, *fixed, reverse=reverse)
        outputs = [self.empty((count, *x.shape), x.dtype) for x in examples]
        states = [self.empty((count + 1, *x.shape), x.dtype)[order] for x in state]
        for history, first in zip(states, state):
            history[0] = first
        sequences = [self.stack(x)[order] for x in sequences]
        reads = [*(x[:-1] for x in states), *sequences]
        writes = [*(x[1:] for x in states), *(x[order] for x in outputs)]
        body = functools.partial(_turn_of_scan, step, len(states), len(reads), len(writes))
        self.for_each(body, reads, writes, fixed, False)
        return [x[-1] for x in states], outputs


def _turn_of_scan(step: Any, states: int, reads: int, writes: int, xp: XP, *args: Any) -> None:
    state, outputs = step(xp, args[:states], args[states:reads], *args[reads + writes :])
    for target, value in zip(args[reads : reads + writes], (*state, *outputs)):
        target[...] = value


def _recorded(name: str) -> Callable[..., Any]:
    return lambda self, *args, **kwargs: self.record(name, *args, **kwargs)


for _name in _PRIMITIVE - _NEVER_STEPS - vars(Tracing).keys():
    setattr(Tracing, _name, _recorded(_name))


def refuse(problem: str) -> None:
    """For a trace that computes nothing, and so cannot go on."""
    raise NotImplementedError(problem)


def _value(x: Any) -> Any:
    return x.value if type(x) in (Tracer, Number) else x


def _ref(x: Any) -> Any:
    return x.ref if type(x) is Tracer else x
