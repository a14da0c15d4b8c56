"""Layers that learn the size of their input from the first one, and then are ordinary layers."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from typing import Any, ClassVar, NoReturn

from ...arrays.devices import DeviceLike
from ...arrays.dtypes import DType
from ...errors import ShapeError
from ...ops.window import Sizes
from ...tensors.tensor import Tensor
from ..basic import Linear
from ..module import Module
from ..parameter import Parameter
from .conv import Conv2d
from .norm import BatchNorm1d, BatchNorm2d, _BatchNorm


class UninitializedParameter(Parameter):
    """A lazy layer's parameter before its first input. It becomes a Parameter, the same object."""

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise ValueError(
            "this parameter of a lazy layer has no shape or values yet; call the model on one "
            "batch first"
        )

    detach = numel = nelement = size = _refuse
    shape = property(_refuse)

    @property
    def data(self) -> Tensor:
        """An empty tensor, which has the dtype and the device."""
        return Tensor.detach(self)

    @data.setter
    def data(self, other: Tensor) -> None:
        self.__class__ = Parameter  # type: ignore[assignment]
        try:
            self.data = other
        finally:
            if not self._array.size:
                self.__class__ = UninitializedParameter

    def __deepcopy__(self, memo: dict[int, Any]) -> UninitializedParameter:
        return UninitializedParameter(self.data.clone(), self.requires_grad)

    def __repr__(self) -> str:
        return "<UninitializedParameter>"


class _Lazy(Module):
    """It is built for a size of 0, and comes before the class that it becomes among the bases."""

    becomes: ClassVar[Any]
    size_name: ClassVar[str]  # The attribute that is 0 until the size is known.

    def _empty(self) -> None:
        """Take the values out of a layer that has just been built."""
        for name, parameter in self._own_parameters():
            setattr(self, name, UninitializedParameter(parameter.new_zeros(0)))
        setattr(self, self.size_name, 0)

    def _size_from_input(self, input: Tensor) -> int:
        raise NotImplementedError

    def _size_from_state(self, shapes: dict[str, Any]) -> int:
        raise NotImplementedError

    def _shapes(self, size: int) -> dict[str, tuple[int, ...]]:
        """The shape of each parameter and buffer that waits for the size."""
        raise NotImplementedError

    def _allocate(self, size: int) -> None:
        for name, shape in self._shapes(size).items():
            if (x := getattr(self, name)) is not None:
                x.data = x.data.new_zeros(shape)
        setattr(self, self.size_name, size)
        if "becomes" in vars(type(self)):  # A user's subclass keeps its class.
            self.__class__ = self.becomes

    def reset_parameters(self) -> None:
        if getattr(self, self.size_name):
            self.becomes.reset_parameters(self)

    def forward(self, input: Tensor) -> Tensor:
        layer = self.becomes
        if not getattr(self, self.size_name):
            self._allocate(self._size_from_input(input))
            self.reset_parameters()
        return layer.forward(self, input)  # type: ignore[no-any-return]

    def _prepare_to_load(
        self, state: Mapping[str, Any], prefix: str, undo: contextlib.ExitStack
    ) -> None:
        if getattr(self, self.size_name):
            return
        found = {name: getattr(state.get(prefix + name), "shape", ()) for name in self._shapes(0)}
        if size := self._size_from_state(found):
            empty = [(x, x.data) for name in found if (x := getattr(self, name)) is not None]
            undo.callback(_Lazy._deallocate, self, type(self), self.size_name, empty)
            self._allocate(size)
            if any(len(found[name]) == 0 for name in found if getattr(self, name) is not None):
                self.reset_parameters()  # Under strict=False, the state may leave some out.

    def _deallocate(self, kind: type[_Lazy], size_name: str, empty: list[Any]) -> None:
        for x, nothing in empty:
            x.data = nothing
            if isinstance(x, Parameter):
                x.__class__ = UninitializedParameter
        setattr(self, size_name, 0)
        self.__class__ = kind

    def _axis(self, input: Tensor, ranks: Any, axis: int) -> int:
        if input.ndim not in ranks or not input.size(axis):
            raise ShapeError(
                f"{type(self).__name__}: cannot find {self.size_name} in an input of shape "
                f"{tuple(input.shape)}"
            )
        return input.size(axis)  # type: ignore[no-any-return]


class LazyLinear(_Lazy, Linear):
    """A `Linear` that takes `in_features` from its first input, or from a state that it loads."""

    becomes, size_name = Linear, "in_features"

    def __init__(
        self,
        out_features: int,
        bias: bool = True,
        device: DeviceLike = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__(0, out_features, bias, device, dtype)
        self._empty()

    def _size_from_input(self, input: Tensor) -> int:
        return self._axis(input, range(1, input.ndim + 1), -1)

    def _size_from_state(self, shapes: dict[str, Any]) -> int:
        return shapes["weight"][1] if len(shapes["weight"]) == 2 else 0

    def _shapes(self, size: int) -> dict[str, tuple[int, ...]]:
        return {"weight": (self.out_features, size), "bias": (self.out_features,)}


class LazyConv2d(_Lazy, Conv2d):
    """A `Conv2d` that takes `in_channels` from its first input, or from a state that it loads."""

    becomes, size_name, fewest_inputs = Conv2d, "in_channels", 0

    def __init__(
        self,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: DeviceLike = None,
        dtype: DType | None = None,
    ) -> None:
        geometry = kernel_size, stride, padding, dilation
        super().__init__(0, out_channels, *geometry, groups, bias, padding_mode, device, dtype)
        self._empty()

    def _size_from_input(self, input: Tensor) -> int:
        if (channels := self._axis(input, (3, 4), -3)) % self.groups:
            raise ShapeError(f"LazyConv2d: groups={self.groups} must divide {channels} channels")
        return channels

    def _size_from_state(self, shapes: dict[str, Any]) -> int:
        return shapes["weight"][1] * self.groups if len(shapes["weight"]) == 4 else 0

    def _shapes(self, size: int) -> dict[str, tuple[int, ...]]:
        weight = (self.out_channels, size // self.groups, *self.kernel_size)
        return {"weight": weight, "bias": (self.out_channels,)}


class _LazyBatchNorm(_Lazy, _BatchNorm):
    size_name = "num_features"

    def __init__(
        self,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: DeviceLike = None,
        dtype: DType | None = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(0, eps, momentum, affine, track_running_stats, device, dtype, bias=bias)
        self._empty()

    def _size_from_input(self, input: Tensor) -> int:
        return self._axis(input, self.ranks, 1)

    def _size_from_state(self, shapes: dict[str, Any]) -> int:
        return max((shape[0] for shape in shapes.values() if len(shape) == 1), default=0)

    def _shapes(self, size: int) -> dict[str, tuple[int, ...]]:
        return dict.fromkeys(("weight", "bias", "running_mean", "running_var"), (size,))


class LazyBatchNorm1d(_LazyBatchNorm, BatchNorm1d):
    """A `BatchNorm1d` that takes `num_features` from its first input."""

    becomes = BatchNorm1d


class LazyBatchNorm2d(_LazyBatchNorm, BatchNorm2d):
    """A `BatchNorm2d` that takes `num_features` from its first input."""

    becomes = BatchNorm2d
