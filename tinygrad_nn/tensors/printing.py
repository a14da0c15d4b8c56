"""How a tensor prints."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ..arrays.dtypes import DEFAULTS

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


def _float_format(values: Any) -> str:
    sizes = np.abs(values[np.isfinite(values) & (values != 0)].astype(np.float64))
    whole, scientific = bool((sizes % 1 == 0).all()), _options["sci_mode"]
    if scientific is None and sizes.size:
        scientific = sizes.max() > 1e8 or sizes.min() < 1e-4 or sizes.max() > 1e3 * sizes.min()
    if scientific:
        return f".{_options['precision']}e"
    return "#.0f" if whole else f".{_options['precision']}f"


def _visible(values: Any) -> Any:
    """The elements that get printed: of a large array, only the ends of each axis."""
    if values.size <= _options["threshold"]:
        return values
    edge = _options["edgeitems"]
    ends = (np.r_[: min(edge, n), max(n - edge, 0) : n] for n in values.shape)
    return values[np.ix_(*ends)]


def describe(x: Tensor) -> str:
    values = x._read("printing a tensor")
    formatter: Any = None
    if values.dtype.kind == "f":
        shown = _visible(values)
        spec = _float_format(shown)
        width = max((len(format(value, spec)) for value in shown.flat), default=0)
        formatter = {"float_kind": lambda value: format(value, spec).rjust(width)}
    text = np.array2string(
        values,
        _options["linewidth"],
        separator=", ",
        prefix="tensor(",
        formatter=formatter,
        threshold=_options["threshold"],
        edgeitems=_options["edgeitems"],
    )
    notes = {
        f"size={values.shape}": not values.size and values.ndim > 1,
        f"device='{x.device}'": x.is_cuda,
        f"dtype={x.dtype}": x.dtype not in DEFAULTS.values(),
        f"grad_fn={x.grad_fn}" if x.grad_fn else "requires_grad=True": x.requires_grad,
    }
    return f"tensor({', '.join([text, *(note for note, applies in notes.items() if applies)])})"
