"""Taking a state dict through a tree of modules, some of which save and load in their own way."""

from __future__ import annotations

import contextlib
import copy
import inspect
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from ..tensors.copying import copy_state

if TYPE_CHECKING:
    from .module import Module

EXTRA_STATE = "_extra_state"


class IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        missing, unexpected = self
        if not missing and not unexpected:
            return "<All keys matched successfully>"
        return f"IncompatibleKeys(missing_keys={missing}, unexpected_keys={unexpected})"


def overrides(module: Module, method: str) -> bool:
    """Whether a module's class has its own version of one of Module's methods."""
    return sum(method in vars(kind) for kind in type(module).__mro__) > 1


def _has_own_format(module: Module) -> bool:
    """Whether only its own `load_state_dict` can be trusted to read its `state_dict`."""
    return overrides(module, "state_dict") and overrides(module, "load_state_dict")


def _takes(method: Any, argument: str) -> bool:
    parameters = inspect.signature(method).parameters.values()
    return any(p.name == argument or p.kind is p.VAR_KEYWORD for p in parameters)


def save_child(child: Module, destination: Any, prefix: str, keep_vars: bool) -> None:
    """Add a child's entries to its parent's state dict."""
    if not overrides(child, "state_dict"):
        child.state_dict(destination, prefix, keep_vars)
        return
    # It gets a dict of its own, or a filter that it applies would drop its siblings' entries.
    own: Any = OrderedDict()
    options = {"destination": own, "prefix": prefix, "keep_vars": keep_vars}
    if _has_own_format(child):
        options["prefix"] = ""
    options = {name: x for name, x in options.items() if _takes(child.state_dict, name)}
    state = child.state_dict(**options)
    state = own if state is None else state

    def full(key: str) -> str:
        return key if options.get("prefix") and key.startswith(prefix) else prefix + key

    destination.update({full(key): value for key, value in state.items()})
    for path, entry in getattr(state, "_metadata", getattr(own, "_metadata", {})).items():
        note_version(destination, full(path and f"{path}."), entry["version"])


def note_version(state: Any, prefix: str, version: int | None) -> None:
    """Keep a module's `_version` where PyTorch does. A plain dict has no room for it."""
    if version is not None and isinstance(state, OrderedDict):
        vars(state).setdefault("_metadata", {})[prefix[:-1]] = {"version": version}


def load(model: Module, state: Mapping[str, Any], strict: bool) -> IncompatibleKeys:
    """Load all of a state, or change nothing."""
    if _runs_custom_code(model):
        with _undone_on_error(model):
            return _Load(state, strict).into(model)
    _Load(state, strict, dry_run=True).into(model)  # Checking first needs no copy of the model.
    return _Load(state, strict).into(model)


def _runs_custom_code(model: Module) -> bool:
    return any(
        overrides(module, "set_extra_state")
        or overrides(module, "_load_from_state_dict")
        or (module is not model and _has_own_format(module))
        for module in model.modules()
    )


class _Load:
    """One pass over the modules, parents first, which collects what does not fit."""

    def __init__(self, state: Mapping[str, Any], strict: bool, dry_run: bool = False) -> None:
        self.state, self.strict = state, strict
        self.metadata = getattr(state, "_metadata", {})
        self.options = {"dry_run": True} if dry_run else {}
        self.keys = IncompatibleKeys([], [])
        self.errors: list[str] = []

    def into(self, model: Module) -> IncompatibleKeys:
        if others := [key for key in self.state if not isinstance(key, str)]:
            self.keys.unexpected_keys.extend(others)
        self._visit(model, {key: x for key, x in self.state.items() if key not in others}, "")
        missing, unexpected = self.keys
        if self.strict and missing:  # What the model itself leaves out cannot be asked for.
            saved = model.state_dict()
            missing = [key for key in missing if key in saved or key.endswith(EXTRA_STATE)]
        problems = [
            f"{label} key(s) in state_dict: {names}; strict=False skips them"
            for label, names in (("Missing", missing), ("Unexpected", unexpected))
            if self.strict and names
        ]
        if problems or self.errors:
            title = f"load_state_dict: this state does not fit {type(model).__name__}:"
            raise RuntimeError("\n  ".join([title, *problems, *self.errors]))
        return self.keys

    def _visit(self, module: Module, state: dict[str, Any], prefix: str) -> None:
        metadata = {**self.metadata.get(prefix[:-1], {}), **self.options}
        module._load_from_state_dict(state, prefix, metadata, True, *self.keys, self.errors)
        for name, child in module._own_children():
            path = f"{prefix}{name}."
            part = {key: x for key, x in state.items() if key.startswith(path)}
            (self._hand_over if _has_own_format(child) else self._visit)(child, part, path)

    def _hand_over(self, child: Module, state: dict[str, Any], prefix: str) -> None:
        """Call a child's own `load_state_dict`, with the keys that it would have by itself."""
        if not state and (saved := child.state_dict()):
            self.keys.missing_keys.extend(prefix + key for key in saved)
            return
        own: Any = OrderedDict((key.removeprefix(prefix), x) for key, x in state.items())
        paths = (path for path in self.metadata if f"{path}.".startswith(prefix))
        own._metadata = {path[len(prefix) :]: self.metadata[path] for path in paths}
        lenient = not self.strict and _takes(child.load_state_dict, "strict")
        try:
            keys = child.load_state_dict(own, **({"strict": False} if lenient else {}))
        except Exception as error:
            error.add_note(f"This came from the load_state_dict of the child {prefix[:-1]!r}.")
            raise
        if isinstance(keys, IncompatibleKeys) and not self.strict:
            for found, names in zip(self.keys, keys):
                found.extend(prefix + name for name in names)


@contextlib.contextmanager
def _undone_on_error(model: Module) -> Iterator[None]:
    """Put a model back as it was if the block raises. A subclass's code cannot be tried first."""
    attributes = [(vars(module), copy.copy(vars(module))) for module in model.modules()]
    tensors = [(x, x.detach(), x.detach().clone()) for x in (*model.parameters(), *model.buffers())]
    state = {}
    with contextlib.suppress(Exception):  # A new module may have no extra state to give yet.
        state = copy_state(model.state_dict())
    try:
        yield
    except BaseException:
        with contextlib.suppress(Exception):  # Only its own code can undo a change within a list.
            _Load(state, strict=False).into(model)
        for table, contents in attributes:
            table.clear()
            table.update(contents)
        for x, memory, values in tensors:
            x.data = memory
            if not memory.equal(values):
                memory.copy_(values)
        raise
