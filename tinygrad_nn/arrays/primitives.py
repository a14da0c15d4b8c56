"""The elementwise functions of `xp`, by NumPy's names. Every other list is made from this."""

from typing import NamedTuple


class Primitive(NamedTuple):
    fuses: str = ""  # The kinds of dtype (float, signed, unsigned, bool) that a kernel can take.
    symbol: str = ""  # Its operator, in Python and in C.
    method: str = ""  # The special method behind its operator: "add" for `__add__`.
    gives_bool: bool = False
    is_series: bool = False  # Whether a kernel computes it by a series, which is for float32 only.


_SERIES = "exp expm1 log log1p log2 log10 tanh sinh cosh arcsin arccos arctan arctan2"
_UNFUSED = "sin cos tan"
PRIMITIVES = {
    "add": Primitive("fiu", "+", "add"),
    "subtract": Primitive("fiu", "-", "sub"),
    "multiply": Primitive("fiu", "*", "mul"),
    "divide": Primitive("f", "/", "truediv"),
    "negative": Primitive("f", method="neg"),
    "abs": Primitive("f", method="abs"),
    "power": Primitive(method="pow"),
    "remainder": Primitive(method="mod"),
    "floor_divide": Primitive(method="floordiv"),
    "equal": Primitive("fiub", "==", "eq", True),
    "not_equal": Primitive("fiub", "!=", "ne", True),
    "less": Primitive("fiub", "<", "lt", True),
    "less_equal": Primitive("fiub", "<=", "le", True),
    "greater": Primitive("fiub", ">", "gt", True),
    "greater_equal": Primitive("fiub", ">=", "ge", True),
    "bitwise_and": Primitive("iub", "&", "and"),
    "bitwise_or": Primitive("iub", "|", "or"),
    "bitwise_xor": Primitive("iub", "^", "xor"),
    "invert": Primitive("iub", method="invert"),
    "right_shift": Primitive("u", ">>", "rshift"),
    "where": Primitive("fiub"),
    "isnan": Primitive("f", gives_bool=True),
    **dict.fromkeys(("isinf", "isfinite"), Primitive(gives_bool=True)),
    **dict.fromkeys(("maximum", "minimum"), Primitive("fiu")),
    **dict.fromkeys(("sqrt", "floor", "ceil", "rint", "trunc", "sign", "clip"), Primitive("f")),
    **dict.fromkeys(_SERIES.split(), Primitive("f", is_series=True)),
    **dict.fromkeys(_UNFUSED.split(), Primitive()),
}
