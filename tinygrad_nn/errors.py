"""The errors that are particular to this package."""

import importlib
import sys
from collections.abc import Callable
from fnmatch import fnmatchcase
from types import ModuleType
from typing import Any

from .left_out import ADVICE


class ShapeError(RuntimeError, ValueError):
    """Shapes that do not fit. PyTorch raises RuntimeError for these and NumPy ValueError."""


class LinAlgError(RuntimeError, ValueError):
    """A matrix that cannot be inverted or factored."""


class CompileWarning(UserWarning):
    """A compiled function runs eagerly. The message says why."""


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"this needs {module}, which cannot be imported. In the tinygrad_nn checkout, run: "
            f'pip install ".[{extra}]"'
        ) from error


def on_first_use(package: str, homes: dict[str, str]) -> Callable[[str], Any]:
    """A `__getattr__` for a package, which keeps importing it quick.

    `homes` has each module that is to wait, with the names that it gives. One may be its own.
    """

    def find(name: str) -> Any:
        for home, names in homes.items():
            if name in names.split():
                module = importlib.import_module(home, package)
                found = module if home == f".{name}" else getattr(module, name)
                setattr(sys.modules[package], name, found)
                return found
        raise AttributeError(not_here(package, name))

    return find


def not_here(module: str, name: str) -> str:
    """The message for a name that one of our modules lacks."""
    for patterns, advice in ADVICE.get(module.partition(".")[2], {}).items():
        if any(fnmatchcase(name, pattern) for pattern in patterns.split()):
            return f"{module}.{name} is left out. {advice}"
    return (
        f"module {module!r} has no attribute {name!r}. If PyTorch has it, it is left out; "
        "docs/api.md lists what is here"
    )
