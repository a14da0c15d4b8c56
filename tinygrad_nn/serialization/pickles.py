"""Reading a pickle as data.

A pickle is a program for a stack machine. Python's own machine calls whatever the program names,
and trusts its sizes. This one builds plain values, and calls only what its owner hands it.
"""

from __future__ import annotations

import pickletools
from collections import OrderedDict
from collections.abc import Callable, Iterable
from typing import Any

from .files import MAX_HEADER, CheckpointError, Source

_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_EMPTY = {"EMPTY_LIST": list, "EMPTY_DICT": dict, "EMPTY_SET": set}
_LITERALS = {
    "INT", "BININT", "BININT1", "BININT2", "LONG1", "BINFLOAT", "BINUNICODE", "SHORT_BINUNICODE",
    "BINBYTES", "SHORT_BINBYTES", "BYTEARRAY8",
}  # fmt: skip
_KEY_PARTS = 100


class Constructor:
    """A function that a pickle may call. Nothing else can be called, or given a state."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function


class Unfinished:
    """A value that a pickle makes first and describes afterwards, as it does a NumPy array."""

    def __init__(self, finish: Callable[[Any], Any]) -> None:
        self.finish = finish
        self.places: list[int] = []  # Where the memo has it.


def hashable(key: Any) -> Any:
    """key, if it is small. Hashing a tuple visits each part, however often the parts repeat."""
    parts = [key]
    for part in parts:
        if isinstance(part, tuple | frozenset):
            if len(parts) + len(part) > _KEY_PARTS:
                raise CheckpointError(f"has a key of more than {_KEY_PARTS} parts")
            parts += part
    return key


def pairs(items: Iterable[Any]) -> list[tuple[Any, Any]]:
    return [(hashable(key), value) for key, value in items]


class Machine:
    """`find(module, name)` gives what a name stands for, and `fetch(id)` what lies outside."""

    def __init__(
        self, source: Source, find: Callable[[str, str], Any], fetch: Callable[[Any], Any]
    ) -> None:
        self.source, self.find, self.fetch = source, find, fetch
        self.stack: list[Any] = []
        self.marked: list[list[Any]] = []  # The stack as it was at each open MARK.
        self.memo: dict[int, Any] = {}
        self.length = self.work = 0

    def read(self, n: int) -> bytes:
        self.length += n
        if self.length > MAX_HEADER:
            raise CheckpointError("claims over 100 MB of names and plain values")
        return self.source.read(n)

    def readline(self) -> bytes:
        line = self.source.file.readline(1000)
        self.length += len(line)
        if b"\\" in line:
            raise ValueError("no name or number has an escape")
        return line

    def run(self) -> Any:
        for code, argument, _ in pickletools.genops(self):  # type: ignore[arg-type]
            self._step(code.name, argument)
        (result,) = self.stack
        return result

    def _step(self, code: str, argument: Any) -> None:
        stack = self.stack
        match code:
            case "BINPUT" | "LONG_BINPUT" | "MEMOIZE":
                place = len(self.memo) if argument is None else argument
                self.memo[place] = stack[-1]
                if type(stack[-1]) is Unfinished:
                    stack[-1].places.append(place)
            case "BINGET" | "LONG_BINGET":
                stack.append(self.memo[argument])
            case _ if code in _LITERALS:
                stack.append(argument)
            case _ if code in _CONSTANTS:
                stack.append(_CONSTANTS[code])
            case _ if code in _EMPTY:
                stack.append(_EMPTY[code]())
            case "BINSTRING" | "SHORT_BINSTRING":  # Python 2's text.
                stack.append(argument.encode("latin-1").decode())
            case "MARK":
                self.marked.append(stack)
                self.stack = []
            case "TUPLE" | "FROZENSET":
                self.stack = self.marked.pop()
                self.stack.append(
                    tuple(stack) if code == "TUPLE" else frozenset(map(hashable, stack))
                )
            case "TUPLE1" | "TUPLE2" | "TUPLE3":
                stack.append(tuple(self._pop(int(code[-1]))))
            case "APPEND" | "SETITEM":
                self._add(code, self._pop(1 if code == "APPEND" else 2))
            case "APPENDS" | "SETITEMS" | "ADDITEMS":
                self.stack = self.marked.pop()
                self._add(code, stack)
            case "GLOBAL":
                stack.append(self.find(*argument.split(" ")))
            case "STACK_GLOBAL":
                stack.append(self.find(*map(str.__str__, self._pop(2))))
            case "BINPERSID":
                stack.append(self.fetch(stack.pop()))
            case "REDUCE":
                stack.append(self._call(*self._pop(2)))
            case "BUILD":
                stack.append(self._build(*self._pop(2)))
            case "PROTO" | "FRAME" | "STOP":
                pass
            case _:
                raise ValueError(f"plain data has no use for the instruction {code}")

    def _pop(self, n: int) -> list[Any]:
        return [self.stack.pop() for _ in range(n)][::-1]

    def _add(self, code: str, items: list[Any]) -> None:
        match self.stack[-1]:
            case list() as target if code.startswith("APPEND"):
                target.extend(items)
            case dict() as target if code.startswith("SETITEM"):
                for key, value in pairs(zip(items[::2], items[1::2], strict=True)):
                    target[key] = value
            case set() as target if code == "ADDITEMS":
                target.update(map(hashable, items))
            case _:
                raise ValueError(f"{code} has nothing to add to")

    def _call(self, constructor: Any, arguments: Any) -> Any:
        if type(constructor) is not Constructor or type(arguments) is not tuple:
            raise ValueError("it calls what is not a constructor")
        self._charge(arguments)
        return constructor.function(*arguments)

    def _build(self, target: Any, state: Any) -> Any:
        if type(target) is OrderedDict and type(state) is dict:
            if "_metadata" in state:  # Any other attribute could hide a method.
                vars(target)["_metadata"] = state["_metadata"]
            return target
        if type(target) is not Unfinished or type(state) is not tuple:
            raise ValueError("it gives a state to what has none")
        self._charge(state)
        value = target.finish(state)
        while target.places:
            self.memo[target.places.pop()] = value
        return value

    def _charge(self, arguments: tuple[Any, ...]) -> None:
        """A few bytes can ask for a copy of a long value, so count what may be copied."""
        plain = (x for x in arguments if isinstance(x, _COPIED))
        self.work += len(arguments) + sum(map(len, plain))
        if self.work > 8 * self.length:
            raise CheckpointError("is corrupt: it claims far more values than it holds")


_COPIED: Any = str | bytes | bytearray | tuple | list | dict | set | frozenset
