"""The errors that are particular to this package."""

import importlib
from types import ModuleType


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
