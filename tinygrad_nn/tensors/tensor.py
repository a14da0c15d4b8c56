"""Tensor: its properties, and one line that binds each op as a method."""

from __future__ import annotations

import builtins
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self, Unpack

import numpy as np

from ..arrays import devices, dtypes
from ..arrays.namespace import Array
from ..engine.graph import Node
from ..engine.hooks import GradientHooks, RemovableHandle, escape
from ..engine.state import TensorState, make_leaf, node_of, wrap
from ..engine.views import share_storage
from ..errors import ShapeError
from ..ops import (
    additions,
    composed,
    diagonals,
    elementwise,
    index,
    linalg,
    logic,
    matrices,
    order,
    reduce,
    transcendental,
    transfer,
)
from ..ops import shape as layout
from ..ops import softmax as normalised
from ..ops.arguments import axis_of
from ..ops.elementwise import Operand
from ..ops.transfer import cast
from ..ops.writes import in_place, overlaps, write
from . import copying, creation, exchange, legacy, memory, printing, sampling
from .backward import backward
from .creation import Options, like
from .size import Size


def _reflected(function: Callable[..., Tensor]) -> Callable[[Tensor, Any], Tensor]:
    return lambda self, other: function(other, self)


def _converter(dtype: dtypes.DType) -> Callable[[Tensor], Tensor]:
    return lambda self: cast(self, dtype)


class Tensor(TensorState):
    """An array that remembers how it was computed, so that it can be differentiated.

    `Tensor(data)` is float32, on the memory of an array that is so already, and `Tensor(2, 3)`
    makes zeros. `tensor` always copies, and infers the dtype.
    """

    __array_priority__ = 1000  # Other array libraries then leave `array * tensor` to us.
    is_sparse = False  # Even a gradient from `sparse=True` reads as an ordinary tensor.

    def __init__(self, *args: Any, device: devices.DeviceLike = None) -> None:
        x = legacy.legacy_constructor(creation.get_default_dtype())(*args, device=device)
        wrap(x._array, x._node, x._storage, into=self)._view = x._view

    # What it holds.

    @property
    def shape(self) -> Size:
        return Size(self._array.shape)

    @property
    def ndim(self) -> builtins.int:
        return self._array.ndim  # type: ignore[no-any-return]

    @property
    def dtype(self) -> dtypes.DType:
        return dtypes.named(self._array.dtype)

    @property
    def device(self) -> devices.device:
        return self._xp.device  # type: ignore[no-any-return]

    @property
    def is_cuda(self) -> builtins.bool:
        return self.device.type == "cuda"

    def size(self, dim: builtins.int | None = None) -> Any:
        shape = self._array.shape
        if dim is not None and not shape:
            raise IndexError(f"size: a 0-d tensor has no dim {dim}")
        return Size(shape) if dim is None else shape[axis_of("size", dim, len(shape))]

    def dim(self) -> builtins.int:
        return self.ndim

    ndimension = dim

    def numel(self) -> builtins.int:
        return self._array.size  # type: ignore[no-any-return]

    nelement = numel

    def is_floating_point(self) -> builtins.bool:
        return self._array.dtype.kind in dtypes.FLOATS

    is_contiguous = layout.is_contiguous
    element_size = memory.element_size
    stride = memory.stride
    storage_offset = memory.storage_offset
    data_ptr = memory.data_ptr

    def __len__(self) -> builtins.int:
        if not self._array.ndim:
            raise TypeError("a 0-d tensor has no length and cannot be iterated; use item()")
        return self._array.shape[0]  # type: ignore[no-any-return]

    def __iter__(self) -> Iterator[Tensor]:
        return map(self.__getitem__, range(len(self)))

    def __reversed__(self) -> Tensor:
        return self.flip(0) if self.ndim else self

    def __contains__(self, value: Operand) -> builtins.bool:
        return builtins.bool((self == value).any())

    # Its place in the graph.

    @property
    def requires_grad(self) -> builtins.bool:
        return node_of(self) is not None

    @requires_grad.setter
    def requires_grad(self, wanted: builtins.bool) -> None:
        if wanted and not self.requires_grad:
            make_leaf(self)
        elif not wanted and self.requires_grad:
            if not self.is_leaf:
                raise RuntimeError("only a leaf's requires_grad can be changed; use detach()")
            self._node, self._frozen_node = None, self._node

    def requires_grad_(self, requires_grad: builtins.bool = True) -> Self:
        self.requires_grad = requires_grad
        return self

    @property
    def grad_fn(self) -> Node | None:
        node = node_of(self)
        return node if node is not None and node.parents else None

    @property
    def is_leaf(self) -> builtins.bool:
        return self.grad_fn is None

    @property
    def grad(self) -> Tensor | None:
        return self._grad

    @grad.setter
    def grad(self, grad: Tensor | None) -> None:
        if grad is not None and _layout(grad) != _layout(self):
            raise ShapeError(
                f"cannot assign a grad of {_layout(grad)} to a tensor of {_layout(self)}"
            )
        self._grad = grad.clone() if grad is not None and overlaps(grad._array) else grad

    @property
    def data(self) -> Tensor:
        """`detach()`. Assigning to it swaps in other memory, unrecorded."""
        return self.detach()

    @data.setter
    def data(self, other: Tensor) -> None:
        if not isinstance(other, Tensor):
            raise TypeError(f"data must be a tensor, not {builtins.type(other).__name__}")
        if other._array is self._array:
            return
        changed, trained = _layout(other) != _layout(self), self.requires_grad
        if changed and trained and not (self.is_leaf and other.is_floating_point()):
            raise RuntimeError(
                f"cannot assign data of {_layout(other)} to this tensor; detach() it"
            )
        self._storage, self._array, self._view = share_storage(other), other._array, None
        if changed:
            self._grad = None
            if trained:
                make_leaf(self)

    def detach(self) -> Tensor:
        """A tensor on the same memory, with no history."""
        storage = share_storage(self)  # This may move the values, so it comes first.
        return wrap(self._array, None, storage)

    def detach_(self) -> Self:
        self._node = self._view = None
        return self

    def _required_node(self, method: str) -> Node:
        node = node_of(self)
        if node is None:
            raise RuntimeError(f"{method}: this tensor does not require grad, so it will get none")
        return node

    def retain_grad(self) -> None:
        """Keep this tensor's gradient in `.grad`, as a leaf does."""
        self._required_node("retain_grad").owner = weakref.ref(self)

    def register_hook(self, hook: Callable[[Tensor], Tensor | None]) -> RemovableHandle:
        """Call `hook(grad)` when this tensor's gradient is complete. It may return another."""
        node = self._required_node("register_hook")
        if node.hooks is None:
            node.hooks = GradientHooks()
        return RemovableHandle(node.hooks, hook)

    backward = backward

    # Reading values out.

    def _read(self, how: str) -> Array:
        """The values on the host, to look at and not to keep."""
        escape(how)
        return self._xp.to_host(self._array)

    def item(self) -> Any:
        if self._array.size != 1:
            raise ShapeError(
                f"a tensor of shape {tuple(self.shape)} is not one value; use tolist(), or reduce "
                "it with sum(), any() or all()"
            )
        return self._read("reading a value (item(), float(), int() or a branch)").item()

    def tolist(self) -> Any:
        return self._read("tolist()").tolist()

    def __bool__(self) -> builtins.bool:
        return builtins.bool(self.item())

    def __float__(self) -> builtins.float:
        return builtins.float(self.item())

    def __int__(self) -> builtins.int:
        return builtins.int(self.item())

    def __index__(self) -> builtins.int:
        if self.is_floating_point() or self.numel() != 1:
            raise TypeError(f"only one integer can be a size or an index, not {_layout(self)}")
        return builtins.int(self)

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec or not self.ndim else repr(self)

    __repr__ = printing.describe
    numpy = exchange.numpy
    __array__ = exchange.as_array
    __array_ufunc__ = exchange.array_ufunc
    __dlpack__ = exchange.to_dlpack

    def __dlpack_device__(self) -> Any:
        return self._array.__dlpack_device__()

    __deepcopy__ = copying.deep_copy
    __copy__ = copying.shallow_copy
    __reduce__ = copying.pickled

    # Converting.

    to = transfer.to
    _cast = transfer.cast
    half = _converter(dtypes.float16)
    float = _converter(dtypes.float32)
    double = _converter(dtypes.float64)
    byte = _converter(dtypes.uint8)
    short = _converter(dtypes.int16)
    int = _converter(dtypes.int32)
    long = _converter(dtypes.int64)
    bool = _converter(dtypes.bool)

    def bfloat16(self) -> Tensor:
        return cast(self, dtypes.bfloat16())

    def cpu(self) -> Tensor:
        return self.to("cpu")

    def cuda(
        self, device: devices.DeviceLike = None, non_blocking: builtins.bool = False
    ) -> Tensor:
        return self.to("cuda" if device is None else device)

    type = legacy.tensor_type

    def type_as(self, other: Tensor) -> Tensor:
        return self.to(other)

    def new_tensor(self, data: Any, **options: Unpack[Options]) -> Tensor:
        return creation.tensor(data, **like(self, options))

    def new_full(
        self, size: Sequence[builtins.int], fill_value: Any, **options: Unpack[Options]
    ) -> Tensor:
        return creation.full(size, fill_value, **like(self, options))

    def new_zeros(self, *size: Any, **options: Unpack[Options]) -> Tensor:
        return creation.zeros(*size, **like(self, options))

    def new_ones(self, *size: Any, **options: Unpack[Options]) -> Tensor:
        return creation.ones(*size, **like(self, options))

    new_empty = new_zeros

    # Operators.

    def __eq__(self, other: Any) -> Tensor:  # type: ignore[override]
        return logic.eq(self, other) if isinstance(other, _COMPARABLE) else NotImplemented

    def __ne__(self, other: Any) -> Tensor:  # type: ignore[override]
        return logic.ne(self, other) if isinstance(other, _COMPARABLE) else NotImplemented

    def __pos__(self) -> Self:
        return self

    __hash__ = object.__hash__
    __add__ = __radd__ = elementwise.add
    __sub__ = elementwise.sub
    __mul__ = __rmul__ = elementwise.mul
    __truediv__ = elementwise.div
    __rsub__ = _reflected(elementwise.sub)
    __rtruediv__ = _reflected(elementwise.div)
    __floordiv__ = elementwise.floor_divide
    __rfloordiv__ = _reflected(elementwise.floor_divide)
    __mod__ = elementwise.remainder
    __rmod__ = _reflected(elementwise.remainder)
    __pow__ = elementwise.pow
    __rpow__ = _reflected(elementwise.pow)
    __matmul__ = linalg.matmul
    __rmatmul__ = _reflected(linalg.matmul)
    __and__ = __rand__ = logic.bitwise_and
    __or__ = __ror__ = logic.bitwise_or
    __xor__ = __rxor__ = logic.bitwise_xor
    __lt__ = logic.lt
    __le__ = logic.le
    __gt__ = logic.gt
    __ge__ = logic.ge
    __invert__ = logic.bitwise_not
    __neg__ = elementwise.neg
    __abs__ = elementwise.abs
    __getitem__ = index.getitem
    __setitem__ = index.setitem

    # Ops.

    @property
    def T(self) -> Tensor:
        return self.permute(tuple(reversed(range(self.ndim))))

    @property
    def mT(self) -> Tensor:
        return self.transpose(-2, -1)

    def where(self, condition: Tensor, other: Operand) -> Tensor:
        return elementwise.where(condition, self, other)  # type: ignore[no-any-return]

    # Elementwise.
    add = elementwise.add
    sub = subtract = elementwise.sub
    mul = multiply = elementwise.mul
    div = divide = elementwise.div
    floor_divide = elementwise.floor_divide
    remainder = elementwise.remainder
    neg = elementwise.neg
    pow = elementwise.pow
    square = elementwise.square
    sqrt = elementwise.sqrt
    rsqrt = elementwise.rsqrt
    reciprocal = elementwise.reciprocal
    abs = elementwise.abs
    sign = elementwise.sign
    floor = elementwise.floor
    ceil = elementwise.ceil
    round = elementwise.round
    relu = elementwise.relu
    maximum = elementwise.maximum
    minimum = elementwise.minimum
    clamp = clip = elementwise.clamp
    clamp_min = composed.clamp_min
    nan_to_num = composed.nan_to_num
    masked_fill = elementwise.masked_fill
    exp = transcendental.exp
    expm1 = transcendental.expm1
    log = transcendental.log
    log1p = transcendental.log1p
    log2 = transcendental.log2
    log10 = transcendental.log10
    logaddexp = transcendental.logaddexp
    sin = transcendental.sin
    cos = transcendental.cos
    tan = transcendental.tan
    asin = arcsin = transcendental.asin
    acos = arccos = transcendental.acos
    atan = arctan = transcendental.atan
    atan2 = transcendental.atan2
    sinh = transcendental.sinh
    cosh = transcendental.cosh
    tanh = transcendental.tanh
    sigmoid = transcendental.sigmoid
    erf = transcendental.erf

    # Comparisons and logic.
    eq = logic.eq
    ne = logic.ne
    lt = logic.lt
    le = logic.le
    gt = logic.gt
    ge = logic.ge
    logical_and = logic.logical_and
    logical_or = logic.logical_or
    logical_not = logic.logical_not
    bitwise_and = logic.bitwise_and
    bitwise_or = logic.bitwise_or
    bitwise_not = logic.bitwise_not
    isnan = logic.isnan
    isinf = logic.isinf
    isfinite = logic.isfinite
    isclose = logic.isclose
    allclose = logic.allclose
    equal = logic.equal

    # Along axes.
    sum = reduce.sum
    mean = reduce.mean
    prod = reduce.prod
    var = reduce.var
    std = reduce.std
    norm = reduce.norm
    max = reduce.max
    min = reduce.min
    amax = reduce.amax
    amin = reduce.amin
    argmax = reduce.argmax
    argmin = reduce.argmin
    any = reduce.any
    all = reduce.all
    logsumexp = reduce.logsumexp
    cumsum = reduce.cumsum
    cumprod = reduce.cumprod
    count_nonzero = reduce.count_nonzero
    softmax = normalised.softmax
    log_softmax = normalised.log_softmax
    sort = order.sort
    argsort = order.argsort
    topk = order.topk
    median = order.median
    unique = order.unique
    bincount = order.bincount
    histogram = order.histogram
    histc = order.histc

    # Matrices.
    matmul = linalg.matmul
    mm = linalg.mm
    bmm = linalg.bmm
    mv = linalg.mv
    dot = linalg.dot
    outer = linalg.outer
    det = matrices.det
    inverse = matrices.inverse

    # Shapes.
    clone = layout.clone
    contiguous = layout.contiguous
    reshape = layout.reshape
    reshape_as = composed.reshape_as
    view = layout.view
    view_as = layout.view_as
    flatten = layout.flatten
    ravel = layout.ravel
    squeeze = layout.squeeze
    unsqueeze = layout.unsqueeze
    permute = layout.permute
    transpose = swapaxes = layout.transpose
    movedim = layout.movedim
    t = layout.t
    expand = layout.expand
    expand_as = layout.expand_as
    repeat = layout.repeat
    repeat_interleave = layout.repeat_interleave
    split = layout.split
    chunk = layout.chunk
    unbind = layout.unbind
    flip = layout.flip
    roll = layout.roll

    # Indexing.
    gather = index.gather
    scatter = index.scatter
    index_select = index.index_select
    take_along_dim = index.take_along_dim
    nonzero = index.nonzero
    index_add = additions.index_add
    scatter_add = additions.scatter_add
    tril = diagonals.tril
    triu = diagonals.triu
    diag = diagonals.diag
    diagonal = diagonals.diagonal
    trace = diagonals.trace

    # Composed of the above.
    addcmul = composed.addcmul
    addcdiv = composed.addcdiv
    lerp = composed.lerp
    unflatten = composed.unflatten
    unfold = composed.unfold
    diff = composed.diff
    tile = composed.tile
    narrow = composed.narrow
    masked_select = composed.masked_select
    broadcast_to = composed.broadcast_to

    # Random.
    bernoulli = sampling.bernoulli
    multinomial = sampling.multinomial

    # In place.

    def copy_(self, src: Tensor, non_blocking: builtins.bool = False) -> Tensor:
        return write("copy_", self, src)

    def fill_(self, value: Operand) -> Tensor:
        return write("fill_", self, elementwise.one_value("fill_", self, value))

    def zero_(self) -> Tensor:
        return write("zero_", self, 0)

    add_ = __iadd__ = in_place(add, saves_input=False)
    sub_ = __isub__ = in_place(sub, saves_input=False)
    mul_ = __imul__ = in_place(mul)
    div_ = __itruediv__ = in_place(div)
    pow_ = __ipow__ = in_place(pow)
    floor_divide_ = __ifloordiv__ = in_place(floor_divide)
    remainder_ = __imod__ = in_place(remainder)
    __iand__ = in_place(logic.bitwise_and)
    __ior__ = in_place(logic.bitwise_or)
    __ixor__ = in_place(logic.bitwise_xor)
    clamp_ = clip_ = in_place(clamp)
    neg_ = in_place(neg, saves_input=False)
    addcmul_ = in_place(addcmul)
    addcdiv_ = in_place(addcdiv)
    lerp_ = in_place(lerp)
    abs_ = in_place(abs)
    sign_ = in_place(sign, saves_input=False)
    sqrt_ = in_place(sqrt, saves_input=False)
    exp_ = in_place(exp, saves_input=False)
    log_ = in_place(log)
    tanh_ = in_place(tanh, saves_input=False)
    sigmoid_ = in_place(sigmoid, saves_input=False)
    relu_ = in_place(relu, saves_input=False)
    floor_ = in_place(floor, saves_input=False)
    round_ = in_place(round, saves_input=False)
    masked_fill_ = in_place(masked_fill)
    scatter_ = in_place(scatter)
    scatter_add_ = in_place(scatter_add)
    index_add_ = in_place(index_add)
    index_put_ = additions.index_put_
    squeeze_ = memory.squeeze_
    unsqueeze_ = memory.unsqueeze_
    tril_ = in_place(tril)
    triu_ = in_place(triu)
    normal_ = sampling.normal_
    uniform_ = sampling.uniform_
    bernoulli_ = sampling.bernoulli_
    random_ = sampling.random_


TensorState.tensor_type = Tensor
_COMPARABLE: Any = (Tensor, int, float, np.generic, np.ndarray)


def _layout(x: Tensor) -> str:
    return f"shape {tuple(x.shape)}, {x.dtype} on {x.device}"
