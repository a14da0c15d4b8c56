"""Running an op on Tensors: unwrap them, compute, wrap the result, and record a node."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from ..backend import dtypes
from ..backend.devices import CPU, NAMESPACES
from ..backend.dtypes import NARROW, float32, float64
from ..backend.namespace import XP, Array, Shape, by_name
from ..errors import ShapeError
from ..mode import mode
from ..variable import Variable, allocate, exposed, keep_layout, node_of, wrap
from .nodes import OpNode, Output
from .op import Elementwise, Op
from .plan import plan_for
from .precision import rounding_to

if TYPE_CHECKING:
    from .._tensor import Tensor

_PLAIN = frozenset((float, int, bool, tuple, slice, str, type(None), *map(type, dtypes.SUPPORTED)))
# The Python numbers that outrank each kind of dtype.
_WIDER: dict[str, set[type]] = {"b": {int, float}, "i": {float}, "u": {float}}


def apply(op: type[Op], *inputs: Any) -> Tensor:
    """op.forward on Tensors. An op with several outputs gives a tuple; see `apply_many`."""
    arrays: list[Any] = []
    parents = []
    like: Any = None  # The first array. If the others match it, there is nothing to promote.
    alike, needed, key = True, False, 1  # `key` has a bit for each input that needs a gradient.
    for x in inputs:
        key += key
        if isinstance(x, Variable):
            parent = x._node if x._view is None else node_of(x)
            x = x._array
            if parent is not None:
                needed, key = True, key + 1
            if like is None:
                like, dtype = x, x.dtype
            elif type(x) is not type(like) or (x.dtype is not dtype and op.is_operand(len(arrays))):
                alike = False
        else:
            parent = None
            if type(x) not in _PLAIN and op.is_operand(len(arrays)):
                alike = False
        arrays.append(x)
        parents.append(parent)
    settled = alike and like is not None and (dtype is float32 or _stays(op, dtype, arrays))
    if not settled and op.promotes and (call := _promote(op, inputs)):
        return apply(*call)

    xp = NAMESPACES[type(like)]
    try:
        y = kept = mode.run(op.forward, xp, *arrays)
    except ValueError as error:
        _explain(op, arrays, error)
    if type(y) is not xp.array_type:
        y = _output(y[0] if type(y) is tuple else y)
    result = allocate(Variable.tensor_type)  # `wrap`, less the cost of calling it.
    result._array = y
    result._node = result._storage = result._view = result._grad = None
    if op.keeps_layout and not y.flags.c_contiguous:
        keep_layout(result, inputs)
    results: tuple[Tensor, ...] = (result,)
    if several := op.outputs > 1:
        results += tuple(map(wrap, map(_output, kept[1 : op.outputs])))

    if needed and mode.grad_enabled and op.rules:
        node = result._node = OpNode(parents, xp, y.shape, y.dtype)
        node.plan = plan = op.plans.get(key) or plan_for(op, key, parents)
        node.lasting = plan.lasting
        if plan.names:
            node.saved = plan.keep(node.stamps, results, kept, inputs, arrays)
        if several:
            node.shape = node.dtype = None
            for i, output in enumerate(results):
                output._node = Output(node, i, output._array)

    if mode.hooks:
        for hook in mode.hooks:
            hook.forward(op.__name__, inputs, results)
    return results if several else result  # type: ignore[return-value]


def _output(y: Any) -> Array:
    """NumPy gives a scalar for a 0-d result."""
    return np.asarray(y) if isinstance(y, np.generic) else y


def apply_many(op: type[Op], *inputs: Any) -> tuple[Tensor, ...]:
    return tuple(apply(op, *inputs))


class Clone(Elementwise):
    """y = x, in memory of its own."""

    def forward(xp: XP, x: Array, order: str) -> Array:
        return xp.copy(x, order)

    def backward(xp: XP, grad: Array) -> Array:
        return grad


class Cast(Elementwise):
    """y = x in another dtype. The engine casts each gradient to the dtype of its input."""

    def forward(xp: XP, x: Array, dtype: dtypes.DType) -> Array:
        return xp.astype(x, dtype)

    def backward(xp: XP, grad: Array) -> Array:
        return grad


def cast(x: Tensor, dtype: dtypes.DType) -> Tensor:
    if x._array.dtype == dtype:
        return x
    return apply(Cast, x if dtype.kind == "f" or not x.requires_grad else x.detach(), dtype)


def constant(value: Any, dtype: dtypes.DType, xp: XP, shape: Shape = ()) -> Tensor:
    """A number as a Tensor."""
    return wrap(mode.run(by_name, xp, "full", shape, value, dtype))


def _stays(op: type[Op], dtype: dtypes.DType, arrays: list[Any]) -> bool:
    """Whether operands of one dtype, with any numbers among them, plainly need no other."""
    if dtype.kind == "f":
        return not (op.widens and dtype in NARROW)
    if op.floating or not op.operands[-1 if op.variadic else 0]:
        return False
    return _WIDER[dtype.kind].isdisjoint(map(type, arrays))


def _promote(op: type[Op], inputs: tuple[Any, ...]) -> tuple[Any, ...] | None:
    """The op to run and its inputs, with the operands in one dtype; or None if all is ready."""
    ready, operands, devices = list(inputs), {}, set()
    for i, x in enumerate(inputs):
        is_operand = op.is_operand(i)
        if isinstance(x, Variable):
            devices.add(x._xp)
            if is_operand:
                operands[i] = x._array
        elif is_operand and x is not None:
            if type(x) not in dtypes.DEFAULTS:
                ready[i] = _operand(op, x, inputs)
                return op, *ready
            operands[i] = x
    if len(devices) > 1:
        names = " and ".join(sorted(str(xp.device) for xp in devices))
        raise RuntimeError(f"{op.__name__}: got tensors on {names}; move one with .to(device)")

    arrays = [x for x in operands.values() if type(x) not in dtypes.DEFAULTS]
    if len(operands) == len(arrays) == 1 and not op.widens:
        return None
    dtype = dtypes.result_type(operands.values()) if operands else float32
    if op.floating and dtype.kind != "f":
        dtype = float32
    # The result's dtype may be too narrow for an operand: uint8 for tensor(256), float16 for 1e5.
    wide = float32 if op.widens and dtype in NARROW else dtype
    if dtype.kind in "iu":
        wide = functools.reduce(dtypes.promote, [x.dtype for x in arrays], dtype)
    for i, x in operands.items():
        if type(x) not in dtypes.DEFAULTS:
            ready[i] = ready[i] if x.dtype == dtype and dtype in NARROW else cast(ready[i], wide)
        elif not arrays:
            ready[i] = constant(x, wide, next(iter(devices), CPU))
    if wide != dtype:
        return rounding_to(op, dtype), *ready  # type: ignore[arg-type]
    return None if all(a is b for a, b in zip(ready, inputs)) else (op, *ready)


def _operand(op: type[Op], x: Any, inputs: tuple[Any, ...]) -> Any:
    """A NumPy array as a tensor, and a NumPy scalar as a number."""
    if not isinstance(x, np.ndarray | np.generic) or x.dtype.kind not in "biuf":
        raise TypeError(
            f"{op.__name__}: expected a tensor or a number, got {type(x).__name__}; convert it "
            "with tensor(...)"
        )
    if isinstance(x, np.generic):
        return x.item()
    dtype = x.dtype
    if dtype == float64:  # NumPy's default dtype should not turn a float32 model into float64.
        operands = [t for i, t in enumerate(inputs) if op.is_operand(i)]
        beside = [t._array.dtype for t in operands if isinstance(t, Variable)]
        if functools.reduce(dtypes.promote, beside or [float32]) in (float32, *NARROW):
            dtype = float32
    return wrap(np.array(x, dtype), None, exposed())


def _explain(op: type[Op], arrays: list[Any], error: ValueError) -> NoReturn:
    if isinstance(error, ShapeError):
        raise error
    shapes = " and ".join(str(x.shape) for x in arrays if type(x) in NAMESPACES)
    advice = ""
    if "broadcast" in str(error):
        advice = ". Counted from the right, sizes must be equal or 1; use reshape() or unsqueeze()."
    raise ShapeError(f"{op.__name__} cannot take {shapes}: {str(error).strip()}{advice}") from None
