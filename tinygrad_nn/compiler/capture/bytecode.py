"""Reading bytecode for the names by which each instruction can reach Python state."""

from __future__ import annotations

import dataclasses
import dis
import re
import types
from collections.abc import Hashable
from typing import Any

ANY = "*"  # Stands for every attribute.
# With one of these, code can read an attribute without naming it.
_ANY_ATTRIBUTE = {
    "__dict__", "__getattribute__", "__setattr__", "__delattr__", "__getstate__", "__reduce__",
    "__reduce_ex__", "format", "format_map", "__eq__", "__ne__", "__repr__", "__str__",
    "__format__", "__mod__",
}  # fmt: skip
TEXT = "<text>"  # Stands for turning an object into text.
_USES_ATTRIBUTE = ("LOAD_ATTR", "LOAD_METHOD", "STORE_ATTR")
# The instructions of `getattr(a.b, "name")` or `getattr(a.b, "name", c)`, after the first.
_LITERAL_LOOKUP = re.compile(
    r"(?:PUSH_NULL )?LOAD_\w+ (?:LOAD_ATTR )*LOAD_CONST (LOAD_(?:CONST|FAST\w*|SMALL_INT) )?"
    r"(?:PRE)?CALL "
)


@dataclasses.dataclass
class Uses:
    """What one instruction can reach. `names` are in the forms that `Reach` takes."""

    names: list[Hashable] = dataclasses.field(default_factory=list)
    attribute: str | None = None
    global_name: str | None = None
    is_lookup: bool = False  # Whether that global is `getattr`, called on a literal name.
    imported: str | None = None  # With any leading dots.


def _instructions(code: types.CodeType) -> list[dis.Instruction]:
    return [op for op in dis.get_instructions(code) if op.opname != "EXTENDED_ARG"]


def uses_by_offset(code: types.CodeType) -> dict[int, Uses]:
    """An instruction is reported at its own offset, or at that of a prefix to it."""
    ops, found, start = _instructions(code), dict[int, Uses](), 0
    for i, op in enumerate(ops):
        uses = _uses(code, ops[max(i - 2, 0) : i], op, ops[i + 1 : i + 12])
        found |= dict.fromkeys(range(start, op.offset + 1, 2), uses)
        start = op.offset + 2
    return found


def _uses(
    code: types.CodeType,
    before: list[dis.Instruction],
    op: dis.Instruction,
    after: list[dis.Instruction],
) -> Uses:
    """The instruction that uses a name tells the global `step` from `optimizer.step`."""
    uses, names = Uses(), list(op.argval) if type(op.argval) is tuple else [op.argval]
    if op.opcode in dis.hasconst:
        return Uses([("key", name) for name in names if type(name) is str])
    if op.opname == "IMPORT_NAME":
        return Uses(imported="." * before[0].argval + op.argval)
    if op.opname.endswith(("_GLOBAL", "_NAME", "_GLOBALS")):
        uses.global_name = op.argval
        if op.argval in ("getattr", "hasattr") and (literal := _literal_lookup(after)):
            uses.names, uses.attribute, uses.is_lookup = [literal, ("bare", literal)], literal, True
    elif op.opcode in dis.haslocal or op.opcode in dis.hasfree:
        uses.names = [(id(code), name) for name in names]
    elif op.opcode in dis.hasname:
        uses.names, uses.attribute = [op.argval], op.argval
        if op.argval in _ANY_ATTRIBUTE and not _formats_plainly(before[-1], op):
            uses.names.append(ANY)
        uses.names += [TEXT] * (op.argval == "format")
    elif op.opname == "MATCH_CLASS":
        return Uses([ANY])
    else:
        text = op.opname.startswith(("FORMAT", "CONVERT")) or op.argrepr == "%"
        return Uses([TEXT] * text)

    if not op.opname.startswith("STORE") or len(names) > 1:
        if after and after[0].opname in _USES_ATTRIBUTE and after[0].argval not in _ANY_ATTRIBUTE:
            uses.names.append((".", names.pop(), after[0].argval))
        elif after[1:] and after[0].opname == "LOAD_CONST" and _is_subscript(after[1]):
            names.pop()
        uses.names += [("bare", name) for name in names]
    return uses


def _is_subscript(op: dis.Instruction) -> bool:
    return op.opname == "BINARY_SUBSCR" or op.argrepr == "[]"


def _literal_lookup(ops: list[dis.Instruction]) -> str | None:
    """The name, if these instructions finish a call such as `getattr(x, "name")`."""
    match = _LITERAL_LOOKUP.match("".join(f"{op.opname} " for op in ops))
    if not match or ops[match[0].count(" ") - 1].arg != (3 if match[1] else 2):
        return None
    name = next(op.argval for op in ops[1:] if op.opname == "LOAD_CONST")
    return name if type(name) is str and name not in _ANY_ATTRIBUTE else None


def _formats_plainly(before: dis.Instruction, op: dis.Instruction) -> bool:
    """Whether this is `"{:.2f}".format`, which reads no attribute, unlike `"{.k}".format`."""
    literal = before.opname == "LOAD_CONST" and not op.is_jump_target
    return literal and op.argval == "format" and not re.search(r"{[^{}:]*\.", str(before.argval))


def writes(code: types.CodeType) -> bool:
    """Whether any instruction assigns to something other than a variable of its own."""
    return any(
        re.fullmatch(r"(STORE|DELETE)_(ATTR|SUBSCR|SLICE|GLOBAL)", op.opname)
        or (op.opname == "STORE_DEREF" and op.argval in code.co_freevars)
        for op in _instructions(code)
    )


def is_inside_try(code: types.CodeType, offset: int) -> bool:
    """Whether an error at this instruction would run an `except` or a `finally` clause."""
    entries: Any = dis.Bytecode(code).exception_entries  # type: ignore[attr-defined]
    names = {op.offset: op.opname for op in dis.get_instructions(code)}
    while entry := next((x for x in entries if x.start <= offset < x.end), None):
        offset = entry.target  # Those of a `with`, and Python's own, pass the error on.
        if names[offset] == "PUSH_EXC_INFO" and names[offset + 2] != "WITH_EXCEPT_START":
            return True
    return False
