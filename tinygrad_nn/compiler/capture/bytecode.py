"""Reading bytecode for the names by which each line can reach Python state."""

from __future__ import annotations

import collections
import dataclasses
import dis
import re
import types

ANY = "*"  # Stands for every attribute.
# With one of these, code can read an attribute without naming it.
_ANY_ATTRIBUTE = {
    "__dict__", "__getattribute__", "__getstate__", "__reduce__", "__reduce_ex__", "format",
    "format_map",
}  # fmt: skip
_USES_ATTRIBUTE = ("LOAD_ATTR", "LOAD_METHOD", "STORE_ATTR")
# The instructions of `getattr(a.b, "name")` or `getattr(a.b, "name", c)`, after the first.
_LITERAL_LOOKUP = re.compile(
    r"(PUSH_NULL )?LOAD_\w+ (LOAD_ATTR )*LOAD_CONST (LOAD_(CONST|FAST\w*|SMALL_INT) )?(PRE)?CALL "
)
_WRITES = re.compile(r"(STORE|DELETE)_(ATTR|SUBSCR|SLICE|GLOBAL|DEREF)")


@dataclasses.dataclass
class Line:
    """The names on one line."""

    globals: list[str] = dataclasses.field(default_factory=list)
    lookups: list[str] = dataclasses.field(default_factory=list)  # `getattr`, on a literal name.
    variables: list[str] = dataclasses.field(default_factory=list)  # Local, or from a closure.
    attributes: list[str] = dataclasses.field(default_factory=list)
    strings: list[str] = dataclasses.field(default_factory=list)  # Any of which may be a key.
    dotted: list[tuple[str, str]] = dataclasses.field(default_factory=list)  # Each `a.b`.
    bare: list[str] = dataclasses.field(default_factory=list)  # Names that no dot follows.
    imports: list[tuple[str, int]] = dataclasses.field(default_factory=list)  # With their dots.


def _instructions(code: types.CodeType) -> list[dis.Instruction]:
    return [op for op in dis.get_instructions(code) if op.opname != "EXTENDED_ARG"]


def lines_of(code: types.CodeType) -> dict[int | None, Line]:
    """The instruction that uses a name tells the global `step` from `optimizer.step`."""
    ops, lines = _instructions(code), collections.defaultdict[int | None, Line](Line)
    for i, op in enumerate(ops[:-1]):
        line = lines[op.positions and op.positions.lineno]
        names = list(op.argval) if type(op.argval) is tuple else [op.argval]
        if op.opcode in dis.hasconst:
            line.strings += [name for name in names if type(name) is str]
            continue
        if op.opname == "IMPORT_NAME":
            line.imports.append((op.argval, ops[i - 2].argval))
        elif op.opname.endswith(("_GLOBAL", "_NAME", "_GLOBALS")):
            if literal := _literal_lookup(ops[i : i + 12]):
                line.attributes.append(literal)
            (line.lookups if literal else line.globals).append(op.argval)
        elif op.opcode in dis.haslocal or op.opcode in dis.hasfree:
            line.variables += names
        elif op.opcode in dis.hasname and not _formats_plainly(ops[i - 1], op):
            line.attributes += [op.argval, ANY] if op.argval in _ANY_ATTRIBUTE else names
        else:
            line.attributes += [ANY] * (op.opname == "MATCH_CLASS")
            continue
        if op.opname.startswith("STORE") and len(names) == 1:
            continue
        if ops[i + 1].opname in _USES_ATTRIBUTE and ops[i + 1].argval not in _ANY_ATTRIBUTE:
            line.dotted.append((names.pop(), ops[i + 1].argval))
        line.bare += names
    return lines


def _literal_lookup(ops: list[dis.Instruction]) -> str | None:
    """The name, if these instructions start a call such as `getattr(x, "name")`."""
    text = "".join(f"{op.opname} " for op in ops[1:])
    if ops[0].argval not in ("getattr", "hasattr") or not _LITERAL_LOOKUP.match(text):
        return None
    name = next(op.argval for op in ops[2:] if op.opname == "LOAD_CONST")
    return name if type(name) is str and name not in _ANY_ATTRIBUTE else None


def _formats_plainly(before: dis.Instruction, op: dis.Instruction) -> bool:
    """Whether this is `"{:.2f}".format`, which reads no attribute, unlike `"{.k}".format`."""
    literal = before.opname == "LOAD_CONST" and not op.is_jump_target
    return literal and op.argval == "format" and not re.search(r"{[^{}:]*\.", str(before.argval))


def writes(code: types.CodeType) -> bool:
    """Whether any line assigns to something other than a local variable."""
    return any(_WRITES.fullmatch(op.opname) for op in _instructions(code))


def catches(code: types.CodeType) -> bool:
    """Whether it has an `except` clause, with or without a class."""
    text = " ".join(op.opname for op in _instructions(code))
    return "CHECK_EXC_MATCH" in text or "PUSH_EXC_INFO POP_TOP" in text
