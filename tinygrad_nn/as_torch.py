"""Importing this makes `torch` and `torchvision` mean this package, in the whole process."""

from __future__ import annotations

import importlib
import re
import sys
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

import tinygrad_nn

from . import version
from .errors import not_here

_ALIASES = {"torch": "tinygrad_nn", "torchvision": "tinygrad_nn.vision"}


def _compared_by_number(method: str) -> Any:
    def numbers(value: Any) -> tuple[int, ...]:
        text = ".".join(map(str, value)) if isinstance(value, tuple) else str(value)
        return (*map(int, re.findall(r"\d+", text.partition("+")[0])), 0, 0, 0)[:3]

    return lambda self, other: getattr(numbers(self), method)(numbers(other))


class _Version(str):
    """As in PyTorch, "2.13.0" is above "2.9" and (2, 9), though as plain text it is not."""

    __lt__, __le__, __gt__, __ge__ = map(
        _compared_by_number, ("__lt__", "__le__", "__gt__", "__ge__")
    )


class _Aliases:
    """Gives `import` the modules that we have already, so that no class is made twice."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        top, _, rest = name.partition(".")
        if not (top in _ALIASES or (top == "tinygrad_nn" and rest)):
            return None
        # `from torch.nn import Conv3d` ends by looking for a module of that name.
        if rest and PathFinder.find_spec(name, path) is None:
            owner, _, last = _ours(name).rpartition(".")
            raise ModuleNotFoundError(not_here(owner, last))
        return ModuleSpec(name, self) if top in _ALIASES else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """Python makes an empty module, which `exec_module` fills or replaces."""

    def exec_module(self, module: ModuleType) -> None:
        if module.__name__ == "torch":  # A module apart, since its version is not ours.
            kept = {"__name__": "torch", "__spec__": module.__spec__}
            vars(module).update(vars(tinygrad_nn), **kept, __version__=_Version(version.pytorch))
        else:
            ours = sys.modules[module.__name__] = importlib.import_module(_ours(module.__name__))
            # Python asks `find_spec` for torch.cuda.amp only if it takes torch.cuda for a package.
            vars(ours).setdefault("__path__", [])


def _ours(name: str) -> str:
    top, dot, rest = name.partition(".")
    return _ALIASES.get(top, top) + dot + rest


for _name in _ALIASES:
    if not getattr(sys.modules.get(_name), "__package__", "tinygrad_nn").startswith("tinygrad_nn"):
        raise ImportError(
            f"as_torch: the real {_name} is already imported, and its tensors would not mix with "
            "ours. Restart Python or the notebook's kernel, and import tinygrad_nn.as_torch first."
        )
sys.meta_path.insert(0, _Aliases())
