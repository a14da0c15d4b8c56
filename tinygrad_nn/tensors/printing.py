"""How a tensor prints, which is as in PyTorch."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from ..arrays.dtypes import DEFAULTS, FLOATS
from ..arrays.namespace import Array, Shape

if TYPE_CHECKING:
    from .tensor import Tensor

_options: dict[str, Any] = {
    "precision": 4,
    "threshold": 1000,
    "edgeitems": 3,
    "linewidth": 80,
    "sci_mode": None,
}


def set_printoptions(
    precision: int | None = None,
    threshold: float | None = None,
    edgeitems: int | None = None,
    linewidth: int | None = None,
    *,
    sci_mode: bool | None = None,
) -> None:
    """Set the digits shown, and the size past which only the edges of a tensor are.

    A number that is left out stays as it is. A `sci_mode` of None lets the values decide.
    """
    given = zip(_options, (precision, threshold, edgeitems, linewidth))
    _options.update((name, value) for name, value in given if value is not None)
    _options["sci_mode"] = sci_mode


def _float_format(sizes: Array) -> str:
    """For values of these sizes, which are finite and not 0."""
    whole, scientific = bool((sizes % 1 == 0).all()), _options["sci_mode"]
    if scientific is None and sizes.size:
        scientific = sizes.max() > 1e8 or sizes.min() < 1e-4 or sizes.max() > 1e3 * sizes.min()
    if scientific:
        return f".{_options['precision']}e"
    return "#.0f" if whole else f".{_options['precision']}f"


def _texts(values: Array) -> tuple[list[str], int]:
    """Each value as text, and the width of a column, in which 0, NaN and inf have no say."""
    spec, measured = "", values.ravel()
    if values.dtype.kind in FLOATS:
        values = values.astype(np.float64)
        measured = values[np.isfinite(values) & (values != 0)]
        spec = _float_format(np.abs(measured))
    width = max((len(format(value, spec)) for value in measured.tolist()), default=1)
    return [format(value, spec).rjust(width) for value in values.ravel().tolist()], width


def _nested(texts: list[str], shape: Shape, cut: list[bool], width: int, indent: int) -> str:
    """The texts in brackets, with dots in the middle of each axis that was cut."""
    if not shape:
        return texts[0]
    n = math.prod(shape[1:])
    parts = [texts[i * n : (i + 1) * n] for i in range(shape[0])]
    items = [_nested(part, shape[1:], cut[1:], width, indent + 1) for part in parts]
    if cut[0]:
        items.insert(shape[0] // 2, "..." if shape[1:] else " ...")
    if not shape[1:]:
        n = max((_options["linewidth"] - indent) // (width + 2), 1)
        items = [", ".join(items[i : i + n]) for i in range(0, len(items), n)]
    separator = "," + "\n" * max(len(shape) - 1, 1) + " " * (indent + 1)
    return f"[{separator.join(items)}]"


def describe(x: Tensor) -> str:
    values, text = x._read("printing a tensor"), "tensor("
    edge, indent = _options["edgeitems"], len(text)
    cut = [values.size > _options["threshold"] and n > 2 * edge for n in values.shape]
    for axis in np.flatnonzero(cut):
        values = values.take(np.r_[:edge, -edge:0], axis)
    texts, width = _texts(values)
    text += _nested(texts, values.shape, cut, width, indent) if x.numel() else "[]"
    usual = DEFAULTS.values() if x.numel() else [DEFAULTS[float]]
    notes = {
        f"device='{x.device}'": x.is_cuda,
        f"size={tuple(x.shape)}": not x.numel() and x.ndim > 1,
        f"dtype={x.dtype}": x.dtype not in usual,
        f"grad_fn={x.grad_fn}" if x.grad_fn else "requires_grad=True": x.requires_grad,
    }
    column = len(text.rpartition("\n")[2]) + 2
    for note in filter(notes.get, notes):
        fits = column + len(note) + 2 <= _options["linewidth"]
        text += f", {note}" if fits else f",\n{' ' * indent}{note}"
        column = len(note) + (column + 2 if fits else indent)
    return text + ")"
