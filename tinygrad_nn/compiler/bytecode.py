"""Reading a function's bytecode for the names by which it can reach Python state."""

from __future__ import annotations

import dis
import functools
import itertools
import re
import types
from typing import NamedTuple

ANY = "*"  # Stands for every attribute.
# Code that names one of these can reach an attribute without naming it.
_ANY_NAME = {
    "getattr", "hasattr", "setattr", "vars", "__dict__", "__getattribute__", "attrgetter",
    "asdict", "astuple", "format",
}  # fmt: skip
_ANY_GLOBAL = {"globals", "eval", "exec"}  # These builtins can reach a global too.


class Mentions(NamedTuple):
    variables: set[str]  # The globals that it reads or writes.
    assigned: list[str]  # Those that it writes.
    imported: list[str]
    attributes: set[str]  # With the repr of each string constant, since it may be a key.
    any_variable: bool  # Whether it can reach a global without naming it.


@functools.lru_cache(1024)
def mentions(code: types.CodeType) -> Mentions:
    """The instruction that uses a name tells the global `step` from `optimizer.step`."""
    constants = [c for x in code.co_consts for c in (x if type(x) is tuple else [x])]
    attributes = {code.co_name, *(repr(text) for text in constants if type(text) is str)}
    variables, assigned, imported = set(), [], []
    for before, op in itertools.pairwise(dis.get_instructions(code)):
        if op.opcode not in dis.hasname or _formats_plainly(before, op):
            continue
        name = op.argval
        if op.opname.endswith(("_GLOBAL", "LOAD_NAME")):
            variables.add(name)
        elif op.opname == "IMPORT_NAME":
            imported.append(name)
        else:
            attributes.add(name)
        if op.opname == "STORE_GLOBAL":
            assigned.append(name)
        if name in _ANY_NAME:
            attributes.add(ANY)
    # `model.eval()` is not the builtin, but `builtins.eval()` is.
    builtins = code.co_names if "builtins" in code.co_names else variables
    if any_variable := not _ANY_GLOBAL.isdisjoint(builtins):
        attributes.add(ANY)
    return Mentions(variables, assigned, imported, attributes, any_variable)


def _formats_plainly(before: dis.Instruction, op: dis.Instruction) -> bool:
    """Whether this is `"{:.2f}".format`, which reads no attribute, unlike `"{.k}".format`."""
    literal = before.opname == "LOAD_CONST" and not op.is_jump_target
    return literal and op.argval == "format" and not re.search(r"{[^{}:]*\.", str(before.argval))
