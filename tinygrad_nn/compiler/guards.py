"""Guards: a snapshot of Python state, and a quick test that it still holds.

A snapshot that differs before a call means that the trace is out of date. One that differs after
the traced call means that the step has side effects, which a replay would skip.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..backend.devices import device

_PLAIN = {int, float, complex, bool, str, bytes, type(None), range, device}
_GONE = (KeyError, AttributeError, ValueError)  # A deleted key, attribute or closure variable.
_VIEWS, _ITEMS, _ATTRIBUTES = range(3)


def is_plain(x: Any) -> bool:
    """Whether x is only a value. An object of a subclass of `float`, say, may hold more."""
    return type(x) in _PLAIN or isinstance(x, (np.generic, np.dtype))


def fingerprint(x: Any) -> Any:
    """Equal for plain values that act alike. Unlike ==, it tells 0.0 from -0.0, and matches NaN."""
    # What a NumPy scalar's repr shows depends on the print options.
    return (type(x), x.dtype.str, x.tobytes()) if isinstance(x, np.generic) else repr(x)


class Guards:
    """Watches are kept in columns, so that checking them runs no Python code for each one."""

    def __init__(self) -> None:
        # Three kinds of watch by identity: all of a container, one key, and one attribute.
        self.views: list[Any] = []
        self.items: tuple[list[Any], list[Any]] = ([], [])
        self.attributes: tuple[list[Any], list[str]] = ([], [])
        # For each of those kinds, what its watches saw, and the path to each value.
        self.values: tuple[list[Any], ...] = ([], [], [])
        self.labels: tuple[list[str], ...] = ([], [], [])
        # Two kinds of watch by equality: a container's size, and what a function returns.
        self.sized: list[Any] = []
        self.sizes: list[int] = []
        self.size_labels: list[str] = []
        self.copies: list[tuple[Callable[[], Any], Any, str]] = []

    def size(self, container: Any, label: str) -> None:
        self.sized.append(container)
        self.sizes.append(len(container))
        self.size_labels.append(label)

    def view(self, view: Any, labels: list[str]) -> None:
        """Watch all that a live iterable yields. Its size needs a watch of its own."""
        self.views.append(view)
        self.values[_VIEWS].extend(view)
        self.labels[_VIEWS].extend(labels)

    def item(self, table: Any, key: Any, label: str) -> None:
        self.items[0].append(table)
        self.items[1].append(key)
        self.values[_ITEMS].append(table[key])
        self.labels[_ITEMS].append(label)

    def attribute(self, x: Any, name: str, label: str) -> None:
        self.attributes[0].append(x)
        self.attributes[1].append(name)
        self.values[_ATTRIBUTES].append(getattr(x, name))
        self.labels[_ATTRIBUTES].append(label)

    def by_value(self, read: Callable[[], Any], label: str) -> None:
        """Watch what a function returns, which is compared with ==."""
        self.copies.append((read, read(), label))

    def _now(self) -> Iterator[Any]:
        return itertools.chain(
            *self.views,
            map(operator.getitem, *self.items),
            map(getattr, *self.attributes),
        )

    def broken(self) -> str | None:
        """The path to something that has changed, if anything has."""
        if list(map(len, self.sized)) != self.sizes:
            watches = zip(self.sized, self.sizes, self.size_labels)
            return next(label for container, size, label in watches if len(container) != size)
        for read, then, label in self.copies:
            if read() != then:
                return label
        try:
            if all(map(operator.is_, self._now(), itertools.chain(*self.values))):
                return None
        except _GONE:
            pass
        return self._changed_value()

    def _changed_value(self) -> str | None:
        """The slow test, which accepts an equal number or string in place of the one it saw."""
        now = self._now()
        for then, label in zip(itertools.chain(*self.values), itertools.chain(*self.labels)):
            try:
                if (value := next(now)) is not then and not _equal(value, then):
                    return label
            except _GONE:
                return label
        return None


def _equal(a: Any, b: Any) -> bool:
    if a is b or type(a) is not type(b):
        return a is b
    if isinstance(a, tuple):
        return len(a) == len(b) and all(map(_equal, a, b))
    return is_plain(a) and fingerprint(a) == fingerprint(b)
