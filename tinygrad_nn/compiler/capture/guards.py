"""Guards: a snapshot of Python state, and a quick test that it still holds.

A snapshot that differs before a call means that the trace is out of date. One that differs after
the traced call means that the step has side effects, which a replay would skip.
"""

from __future__ import annotations

import keyword
import operator
from collections.abc import Callable, Container, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...arrays.devices import device
from ...arrays.dtypes import Named

_PLAIN = {int, float, complex, bool, str, bytes, type(None), range, device, Named}
_GONE = (KeyError, AttributeError, ValueError)  # A deleted key, attribute or closure variable.


def is_plain(x: Any) -> bool:
    """Whether x is only a value. An object of a subclass of `float`, say, may hold more."""
    return type(x) in _PLAIN or issubclass(type(x), (np.number, np.bool_, np.str_, np.dtype))


def fingerprint(x: Any) -> Any:
    """Equal for plain values that act alike. Unlike ==, it tells 0.0 from -0.0, and matches NaN."""
    # What a NumPy scalar's repr shows depends on the print options.
    return (type(x), x.dtype.str, x.tobytes()) if isinstance(x, np.generic) else repr(x)


class Guard(NamedTuple):
    """`read(owner, *key)` must still give `value`. The label is the path by which it is known."""

    read: Callable[..., Any]
    owner: Any
    key: tuple[Any, ...]
    value: Any
    label: str
    by_identity: bool
    labels: Sequence[str] = ()  # For a container: the path to each thing in it.

    def culprit(self) -> str:
        now = self.read(self.owner, *self.key) if self.labels else ()
        pairs = zip(now, self.value, self.labels) if self.labels else ()
        return next((label for a, b, label in pairs if not _equal(a, b)), self.label)

    def holds(self) -> bool:
        """An equal number or string may stand in for the one that was seen."""
        try:
            now = self.read(self.owner, *self.key)
        except _GONE:
            return False
        return _equal(now, self.value) if self.by_identity else bool(now == self.value)

    def test(self, name: Callable[[Any], str]) -> str:
        """An expression that is true if the very same value is there."""
        owner, value = name(self.owner), name(self.value)
        if self.read is _contents and len(self.value) <= 32:
            each = [f"t[{i}] is {name(x)}" for i, x in enumerate(self.value)]
            return " and ".join([f"len(t := [*{name(self.key[0])}]) == {len(each)}", *each])
        if self.read is _contents:
            same = f"all(map({name(operator.is_)}, {name(self.key[0])}, {value}))"
            return f"len({owner}) == {len(self.value)} and {same}"
        if self.read is operator.getitem:
            now = f"{owner}[{name(self.key[0])}]"
        elif self.read is getattr and _is_name(self.key[0]):
            now = f"{owner}.{self.key[0]}"
        elif self.read is list:
            now = f"[*{owner}]"
        elif self.read in (len, type):
            now = f"{self.read.__name__}({owner})"
        else:
            now = f"{name(self.read)}({', '.join([owner, *map(name, self.key)])})"
        return f"{now} {'is' if self.by_identity else '=='} {value}"


class Guards:
    def __init__(self) -> None:
        self.guards: list[Guard] = []
        self._all_same: Callable[[], bool] | None = None

    def same(self, label: str, read: Callable[..., Any], owner: Any, *key: Any) -> Any:
        """Guard which object `read(owner, *key)` gives, and return that."""
        self.guards.append(Guard(read, owner, key, read(owner, *key), label, True))
        return self.guards[-1].value

    def equal(self, label: str, read: Callable[..., Any], owner: Any, *key: Any) -> None:
        """Guard a value that `read` makes afresh, such as a size."""
        self.guards.append(Guard(read, owner, key, read(owner, *key), label, False))

    def contents(
        self, label: str, container: Any, view: Iterable[Any], labels: Sequence[str] = ()
    ) -> tuple[Any, ...]:
        """Guard all that a live view of a container yields, and return that."""
        values = tuple(view)
        self.guards.append(Guard(_contents, container, (view,), values, label, True, labels))
        return values

    def changed(self, owners: Container[int] | None = None) -> str | None:
        """The path to something that has changed: anywhere, or in the objects with these ids."""
        for guard in self.guards:
            if (owners is None or id(guard.owner) in owners) and not guard.holds():
                return guard.culprit()
        return None

    def broken(self) -> str | None:
        """`changed`, for guards that are complete. As one expression, each takes nanoseconds."""
        self._all_same = self._all_same or self._compile()
        try:
            if self._all_same():
                return None
        except _GONE:
            pass
        return self.changed()

    def _compile(self) -> Callable[[], bool]:
        scope: dict[str, Any] = {}

        def name(x: Any) -> str:
            scope[text := f"x{id(x)}"] = x
            return text

        tests = [guard.test(name) for guard in self.guards] or ["True"]
        return eval(f"lambda: {' and '.join(tests)}", scope)  # type: ignore[no-any-return]


def _is_name(text: str) -> bool:
    return text.isascii() and text.isidentifier() and not keyword.iskeyword(text)


def _contents(container: Any, view: Iterable[Any]) -> tuple[Any, ...]:
    return tuple(view)


def _equal(a: Any, b: Any) -> bool:
    if a is b or type(a) is not type(b):
        return a is b
    if isinstance(a, tuple) and not hasattr(a, "__dict__"):
        return len(a) == len(b) and all(map(_equal, a, b))
    return is_plain(a) and fingerprint(a) == fingerprint(b)
