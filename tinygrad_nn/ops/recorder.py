"""`xp` for Tensors. A rule that runs on it records a graph, so its result can be differentiated."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..backend import dtypes
from ..backend.namespace import XP, Axes, Namespace, Shape
from . import elementwise, index, linalg, reduce, shape, transcendental
from .apply import Clone, apply, cast
from .views import Put

if TYPE_CHECKING:
    from .._tensor import Tensor


class Recorder:
    """The names of `Namespace` that rules use."""

    array_type = None

    def __init__(self) -> None:
        trigonometry = ("sin", "cos", "sinh", "cosh", "tanh")
        for name in ("exp", "expm1", "log", "log1p", "erf", "sigmoid", *trigonometry):
            setattr(self, name, getattr(transcendental, name))
        for name in ("sqrt", "abs", "sign", "maximum", "minimum", "where", "floor_divide"):
            setattr(self, name, getattr(elementwise, name))
        self.add_into, self.raise_to = elementwise.add, elementwise.pow
        self.transpose, self.broadcast_to = shape.permute, shape.expand
        self.astype, self.clip, self.matmul = cast, elementwise.clamp, linalg.matmul
        self.sum, self.cumsum, self.concatenate = reduce.sum, reduce.cumsum, shape.cat

    def copy(self, x: Tensor, order: str = "C") -> Tensor:
        return apply(Clone, x, order)

    def zeros_like(self, x: Tensor) -> Tensor:
        return x.new_zeros(x.shape)

    def pad(self, x: Tensor, widths: tuple[tuple[int, int], ...]) -> Tensor:
        return apply(shape.Pad, x, widths, 0)

    def swap(self, x: Tensor) -> Tensor:
        return x.mT

    def transfer(self, x: Tensor, target: XP) -> Tensor:
        return x.to(target.device)

    def sum_of_products(self, a: Tensor, b: Tensor, axis: Axes) -> Tensor:
        return reduce.sum(a * b, axis, True)

    gates, scale_and_shift = Namespace.gates, Namespace.scale_and_shift

    def constant_in(self, y: Tensor, x: Tensor) -> Tensor:
        """y, as a function of x whose slope is 0."""
        return y.where(x.new_ones((), dtype=dtypes.bool), x)

    def take(self, x: Tensor, where: tuple[Any, ...]) -> Tensor:
        return apply(index.Take, x, *where)

    def without(self, x: Tensor, where: tuple[Any, ...]) -> Tensor:
        return apply(Put, x, 0, *where)

    def patch(self, shape: Shape, where: tuple[Any, ...], values: Tensor) -> Tensor:
        return apply(index.Spread, values, shape, *where)


RECORDER: XP = Recorder()
