"""Running an op on Tensors: unwrap them, compute, wrap the result, and record a node."""

from __future__ import annotations

from itertools import chain, repeat
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from ..backend import dtypes
from ..backend.devices import CPU, NAMESPACES
from ..backend.namespace import XP, Array, Shape
from ..errors import ShapeError
from ..graph import Node
from ..mode import mode
from ..variable import Storage, Variable, exposed, node_of, wrap
from .nodes import OpNode, Output
from .op import Op

if TYPE_CHECKING:
    from .._tensor import Tensor

_PLAIN = frozenset((float, int, bool, tuple, str, type(None), *map(type, dtypes.SUPPORTED)))


def apply(op: type[Op], *inputs: Any) -> Tensor:
    """op.forward on Tensors. An op with several outputs gives a tuple; see `apply_many`."""
    arrays, parents = [], []
    like: Any = None
    alike, needs = True, 0  # `needs` has a bit for each input that needs a gradient.
    for x in inputs:
        needs += needs
        if isinstance(x, Variable):
            array = x._array
            parent = x._node if x._view is None else node_of(x)
            if parent is not None:
                needs += 1
            if like is None:
                like = array
            elif array.dtype is not like.dtype or type(array) is not type(like):
                alike = False
            arrays.append(array)
            parents.append(parent)
        else:
            if type(x) not in _PLAIN:
                alike = False
            arrays.append(x)
            parents.append(None)
    if (not alike or like is None or like.dtype.kind != "f") and (ready := _promote(op, inputs)):
        return apply(op, *ready)

    xp = NAMESPACES[type(like)]
    try:
        y = mode.run(op.forward, xp, *arrays)
    except ValueError as error:
        _explain(op, arrays, error)
    values = list(y) if type(y) is tuple else [y]
    y = values[0]
    if type(y) is not type(like):  # NumPy turns a 0-d result into a scalar.
        y = values[0] = np.asarray(y) if isinstance(y, np.generic) else y
    result: Any = wrap(y)
    results = [result] if op.outputs == 1 else [result, *map(wrap, values[1 : op.outputs])]

    if needs and mode.grad_enabled and op.differentiable:
        if op.variadic:
            needs += 1 << len(inputs)
        plan = op.plans.get(needs) or op.plan(needs, tuple(p is not None for p in parents))
        if op.outputs == 1:
            node = result._node = OpNode(parents, xp, y.shape, y.dtype)
        else:
            node = OpNode(parents, xp, None, None)
            for i, output in enumerate(results):
                output._node = Output(node, i, output._array)
        node.op, node.plan = op, plan

        values.append(plan.needs)
        for i in op.shaped:
            values.append(getattr(arrays[i], "shape", ()))
        first = len(values)
        values += arrays
        for i in plan.saved:
            x = results[i] if i < first else inputs[i - first]
            if isinstance(x, Variable):
                values[i] = save(node, x)
        for i in plan.dropped:
            values[i] = None
        node.saved = values

    for hook in mode.hooks:
        hook.forward(op.__name__, inputs, results)
    return result if op.outputs == 1 else tuple(results)  # type: ignore[return-value]


def apply_many(op: type[Op], *inputs: Any) -> tuple[Tensor, ...]:
    return tuple(apply(op, *inputs))


def save(node: Node, x: Variable) -> Array:
    """x's values for `node` to keep: watched for writes, or copied if writes cannot be seen."""
    storage = x._storage
    if storage is None:
        storage = x._storage = Storage()
    elif storage.exposed:
        return mode.run(Clone.forward, x._xp, x._array, "K")
    node.stamps = (*node.stamps, storage.stamp)
    return x._array


class Clone(Op):
    """y = x, in memory of its own."""

    def forward(xp: XP, x: Array, order: str) -> Array:
        return xp.copy(x, order)

    def backward(xp: XP, grad: Array) -> Array:
        return grad


class Cast(Op):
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
    return wrap(mode.run(lambda xp: xp.full(shape, value, dtype), xp))


def _promote(op: type[Op], inputs: tuple[Any, ...]) -> list[Any] | None:
    """The inputs with the operands in one dtype, or None if they are so already."""
    ready, operands, devices = list(inputs), {}, set()
    for i, (x, is_operand) in enumerate(zip(inputs, chain(op.operands, repeat(op.operands[-1])))):
        if isinstance(x, Variable):
            devices.add(x._xp)
            if is_operand:
                operands[i] = x._array
        elif is_operand and x is not None:
            if type(x) not in dtypes.DEFAULTS:
                ready[i] = _operand(op, x)
                return ready
            operands[i] = x
    if len(devices) > 1:
        names = " and ".join(sorted(str(xp.device) for xp in devices))
        raise RuntimeError(f"{op.__name__}: got tensors on {names}; move one with .to(device)")

    arrays = [x for x in operands.values() if type(x) not in dtypes.DEFAULTS]
    if len(operands) == len(arrays) == 1 and not op.floating:
        return None
    dtype = dtypes.result_type(operands.values()) if operands else dtypes.float32
    if op.floating and dtype.kind != "f":
        dtype = dtypes.float32
    for i, x in operands.items():
        if type(x) not in dtypes.DEFAULTS:
            ready[i] = cast(ready[i], dtype)
        elif not arrays:
            ready[i] = constant(x, dtype, next(iter(devices), CPU))
    return None if all(a is b for a, b in zip(ready, inputs)) else ready


def _operand(op: type[Op], x: Any) -> Any:
    if isinstance(x, np.ndarray):
        return wrap(
            np.array(x, dtypes.float32 if x.dtype == dtypes.float64 else None), None, exposed()
        )
    if isinstance(x, np.generic) and x.dtype.kind in "biuf":
        return x.item()
    raise TypeError(
        f"{op.__name__}: expected a tensor or a number, got {type(x).__name__}; convert it with "
        "tensor(...)"
    )


def _explain(op: type[Op], arrays: list[Any], error: ValueError) -> NoReturn:
    if isinstance(error, ShapeError):
        raise error
    shapes = " and ".join(str(x.shape) for x in arrays if type(x) in NAMESPACES)
    advice = ""
    if "broadcast" in str(error):
        advice = ". Counted from the right, sizes must be equal or 1; use reshape() or unsqueeze()."
    raise ShapeError(f"{op.__name__} cannot take {shapes}: {str(error).strip()}{advice}") from None
