"""Transforms of functions: each takes a function of tensors, and gives one of its derivatives.

All are built on the backward pass. They nest, and no `.grad` changes. Arguments and results may be
trees: tensors inside tuples, lists and dicts.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from .arrays.random import get_rng_state, set_rng_state
from .autograd import passes
from .engine.graph import Node
from .engine.mode import enable_grad, mode, set_grad_enabled
from .engine.state import node_of
from .errors import ShapeError, on_first_use
from .nn import Module, Parameter
from .ops.shape import stack
from .tensors.creation import zeros_like
from .tensors.tensor import Tensor

__all__ = [
    "functional_call", "grad", "grad_and_value", "hessian", "jacfwd", "jacrev", "jvp", "vjp", "vmap"
]  # fmt: skip

Function: TypeAlias = Callable[..., Any]
Argnums: TypeAlias = int | tuple[int, ...]


def _map(function: Function, tree: Any, *others: Any) -> Any:
    """A tree of `function(leaf, *the same place in each of the others)`."""
    if not isinstance(tree, tuple | list | dict):
        return function(tree, *others)
    keys = tree.keys() if isinstance(tree, dict) else range(len(tree))
    for other in others:
        found = range(len(other)) if isinstance(other, tuple | list) else None
        if keys != (other.keys() if isinstance(other, dict) else found):
            raise ValueError(f"expected the same nesting in {tree!r:.80} and {other!r:.80}")
    items = [_map(function, tree[key], *(other[key] for other in others)) for key in keys]
    if isinstance(tree, dict):
        return dict(zip(keys, items))
    return getattr(tree, "_make", type(tree))(items)


def _leaves(tree: Any, *others: Any) -> list[Any]:
    """The leaves of the last tree, in the order of the first."""
    found: list[Any] = []
    _map(lambda *leaves: found.append(leaves[-1]), tree, *others)
    return found


def _unflatten(tree: Any, leaves: Iterable[Any]) -> Any:
    remaining = iter(leaves)
    return _map(lambda _: next(remaining), tree)


class _Call:
    """One recorded call of a function, and the products of its Jacobian J with vectors."""

    def __init__(self, name: str, func: Function, primals: Any, has_aux: bool) -> None:
        self.name, outer = name, mode.grad_enabled

        def start(x: Tensor) -> Tensor:
            """A node of its own, even if x is given twice, or `func` also uses it directly."""
            joined = outer and self._floating(x, "inputs").requires_grad
            return x.clone() if joined else self._floating(x, "inputs").detach().requires_grad_()

        with enable_grad():
            self.primals = _map(start, primals)
            result = func(*self.primals)
        if has_aux and not (isinstance(result, tuple) and len(result) == 2):
            raise TypeError(f"{name}: with has_aux=True, func must return (output, aux)")
        output = result[0] if has_aux else result
        self.xs = _leaves(self.primals)
        self.ys = [self._floating(y, "outputs") for y in _leaves(output)]
        self.output, self.aux = self._result(output), [self._result(result[1])] if has_aux else []
        self.joined = outer and self._reaches_outside(self.ys)
        self._transposed: tuple[list[Tensor], list[Tensor]] | None = None

    def _floating(self, x: Any, what: str) -> Tensor:
        if not (isinstance(x, Tensor) and x.is_floating_point()):
            found = x.dtype if isinstance(x, Tensor) else type(x).__name__
            raise TypeError(f"{self.name}: the {what} must be floating-point tensors, not {found}")
        return x

    def _reaches_outside(self, tensors: Iterable[Tensor]) -> bool:
        """Whether their history leads to any leaf but those that were made for this call."""
        waiting: list[Node | None] = [node_of(x) for x in tensors]
        seen = {None, *(node_of(x) for x in self.xs if x.is_leaf)}
        while waiting:
            if (node := waiting.pop()) is not None and node not in seen:
                if not node.parents:
                    return True
                seen.add(node)
                waiting += node.parents
        return False

    def _result(self, tree: Any) -> Any:
        """A history that no one outside could use is cut off."""
        if mode.grad_enabled and self._reaches_outside(filter(_is_tensor, _leaves(tree))):
            return tree
        return _map(lambda x: x.detach() if _is_tensor(x) else x, tree)

    def _records(self, vectors: Sequence[Tensor]) -> bool:
        return mode.grad_enabled and (self.joined or any(v.requires_grad for v in vectors))

    def check(self, vectors: Sequence[Any], like: Sequence[Tensor], what: str) -> None:
        for v, x in zip(vectors, like):
            if self._floating(v, f"{what}s").shape != x.shape:
                raise ShapeError(
                    f"{self.name}: a {what} has shape {tuple(v.shape)}, and needs {tuple(x.shape)}"
                )

    def pull_back(self, vectors: Sequence[Tensor]) -> list[Tensor]:
        """Jᵀ·v, by one backward pass."""
        return _backward(self.ys, self.xs, vectors, self._records(vectors))

    def push_forward(self, vectors: Sequence[Tensor]) -> list[Tensor]:
        """J·v. The pull-back u ↦ Jᵀ·u is linear, so its own pull-back is v ↦ J·v."""
        if self._transposed is None:
            us = [zeros_like(y).requires_grad_() for y in self.ys]
            self._transposed = _backward(self.ys, self.xs, us, True), us
        return _backward(*self._transposed, vectors, self._records(vectors))


def _is_tensor(x: Any) -> bool:
    return isinstance(x, Tensor)


def _backward(
    ys: Sequence[Tensor], xs: Sequence[Tensor], vectors: Sequence[Tensor], record: bool
) -> list[Tensor]:
    pairs = [(y, v) for y, v in zip(ys, vectors) if y.requires_grad]
    if not pairs:
        return [zeros_like(x) for x in xs]
    outputs, seeds = zip(*pairs)
    with set_grad_enabled(record):
        return list(passes.grad(outputs, xs, seeds, True, record, materialize_grads=True))


def vjp(func: Function, *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`func(*primals)`, and the function v ↦ Jᵀ·v, which gives a tuple with one for each primal."""
    call = _Call("vjp", func, primals, has_aux)

    def pull_back(cotangents: Any) -> Any:
        vectors = _leaves(call.output, cotangents)
        call.check(vectors, call.ys, "cotangent")
        return _unflatten(primals, call.pull_back(vectors))

    return call.output, pull_back, *call.aux


def jvp(
    func: Function, primals: Any, tangents: Any, *, strict: bool = False, has_aux: bool = False
) -> tuple[Any, ...]:
    """`func(*primals)`, and J·tangents: how it changes as the primals move along the tangents.

    It takes two backward passes, so the ops must have second derivatives.
    """
    if strict:
        raise ValueError("jvp: strict=True is not supported; an unrelated output's tangent is 0")
    if not (isinstance(primals, tuple) and isinstance(tangents, tuple)):
        raise TypeError("jvp: primals and tangents must be tuples, as in jvp(f, (x,), (v,))")
    vectors, call = _leaves(primals, tangents), _Call("jvp", func, primals, has_aux)
    call.check(vectors, call.xs, "tangent")
    return call.output, _unflatten(call.output, call.push_forward(vectors)), *call.aux


def _call(name: str, func: Function, argnums: Argnums, aux: bool, args: Any, kwargs: Any) -> _Call:
    """A call with one primal: the argument, or the tuple of arguments, that `argnums` names."""
    numbers, n = [argnums] if isinstance(argnums, int) else argnums, len(args)
    places = [i % n for i in numbers if -n <= i < n]
    if not places or len(set(places)) < len(numbers):
        raise ValueError(f"{name}: argnums={argnums} must name distinct ones of the {n} arguments")

    def of_chosen(chosen: Any) -> Any:
        varied = dict(zip(places, [chosen] if isinstance(argnums, int) else chosen))
        return func(*(varied.get(i, x) for i, x in enumerate(args)), **kwargs)

    chosen = tuple(args[i] for i in places)
    return _Call(name, of_chosen, chosen if isinstance(argnums, int) else (chosen,), aux)


def grad_and_value(func: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """A function that gives `(gradient, what func returns)`."""

    @functools.wraps(func, updated=())
    def both(*args: Any, **kwargs: Any) -> Any:
        call = _call("grad", func, argnums, has_aux, args, kwargs)
        y = call.output
        if not isinstance(y, Tensor) or y.ndim:
            found = f"shape {tuple(y.shape)}" if isinstance(y, Tensor) else type(y).__name__
            raise ShapeError(f"grad: func must return a 0-d tensor, not {found}; use jacrev or vjp")
        (gradient,) = _unflatten(call.primals, call.pull_back([y.new_ones(())]))
        return gradient, (y, *call.aux) if has_aux else y

    return both


def grad(func: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """The gradient of a function with one value, with respect to the arguments at `argnums`."""
    both = grad_and_value(func, argnums, has_aux)

    @functools.wraps(func, updated=())
    def gradient(*args: Any, **kwargs: Any) -> Any:
        found, value = both(*args, **kwargs)
        return (found, value[1]) if has_aux else found

    return gradient


def _on_unit_vectors(
    product: Function, sources: list[Tensor], targets: list[Tensor], axis: int
) -> list[list[Tensor]]:
    """For each source and target, the products with the source's unit vectors, along `axis`."""
    blocks = []
    for source in sources:
        found = []
        for i in range(source.numel()):
            unit = zeros_like(source)
            unit.view(-1)[i] = 1
            found.append(product([unit if x is source else zeros_like(x) for x in sources]))
        stacks = [stack(parts, axis) for parts in zip(*found)]
        blocks.append(stacks or [x.new_zeros(0) for x in targets])
    return blocks


def _jacobian(name: str, func: Function, argnums: Argnums, has_aux: bool) -> Function:
    @functools.wraps(func, updated=())
    def jacobian(*args: Any, **kwargs: Any) -> Any:
        call = _call(name, func, argnums, has_aux, args, kwargs)
        xs, ys = ([x.detach() for x in side] for side in (call.xs, call.ys))
        table: Iterable[Sequence[Tensor]]
        if name == "jacrev":
            table = _on_unit_vectors(call.pull_back, ys, xs, 0)
        else:
            table = zip(*_on_unit_vectors(call.push_forward, xs, ys, -1))
        rows = (
            _unflatten(call.primals[0], (J.reshape(y.shape + x.shape) for J, x in zip(row, xs)))
            for row, y in zip(table, ys)
        )
        found = _unflatten(call.output, rows)
        return (found, *call.aux) if has_aux else found

    return jacobian


def jacrev(
    func: Function, argnums: Argnums = 0, *, has_aux: bool = False, chunk_size: int | None = None
) -> Function:
    """J[i…, j…] = d func(x)[i…] / d x[j…], by one pass for each element of the output."""
    return _jacobian("jacrev", func, argnums, has_aux)


def jacfwd(
    func: Function, argnums: Argnums = 0, has_aux: bool = False, *, randomness: str = "error"
) -> Function:
    """The same as `jacrev`, by one pass for each element of the input. `func` is called once."""
    if randomness not in ("error", "same"):
        raise ValueError(f"jacfwd: randomness={randomness!r} is not supported; use 'same'")
    return _jacobian("jacfwd", func, argnums, has_aux)


def hessian(func: Function, argnums: Argnums = 0) -> Function:
    """The second derivatives: the Jacobian of the Jacobian."""
    return jacrev(jacrev(func, argnums), argnums)


def _for_each_leaf(dims: Any, tree: Any) -> list[int | None]:
    """A dim for each leaf, where one dim may stand for a whole branch."""
    return _leaves(_map(lambda dim, branch: [dim] * len(_leaves(branch)), dims, tree))


def vmap(
    func: Function,
    in_dims: Any = 0,
    out_dims: Any = 0,
    randomness: str = "error",
    *,
    chunk_size: int | None = None,
) -> Function:
    """`func` on each slice along `in_dims`, stacked along `out_dims`. It is a Python loop.

    A dim of None passes an argument whole. `randomness` says whether draws from the default
    generator are an "error", the "same" for each slice, or "different".
    """
    if randomness not in ("error", "same", "different"):
        raise ValueError(f"vmap: randomness is {randomness!r}; use 'error', 'same' or 'different'")

    def joined(dim: int | None, *results: Any) -> Any:
        if dim is not None:
            return stack(results, dim)
        if not all(y.allclose(results[0], 0, 0, True) for y in filter(_is_tensor, results)):
            raise ValueError("vmap: an output differs by slice, so its out_dim cannot be None")
        return results[0]

    @functools.wraps(func, updated=())
    def mapped(*args: Any, **kwargs: Any) -> Any:
        pairs = list(zip(_leaves(args), _for_each_leaf(in_dims, args)))
        if not all(dim is None or _is_tensor(x) for x, dim in pairs):
            raise TypeError("vmap: only a tensor can be sliced; give others an in_dim of None")
        sizes = {x.size(dim) for x, dim in pairs if dim is not None}
        if len(sizes) != 1 or 0 in sizes:
            raise ShapeError(f"vmap: the mapped dims need one size above 0, not {sorted(sizes)}")
        (n,), state, results = sizes, get_rng_state(), []
        for slices in zip(*([x] * n if dim is None else x.unbind(dim) for x, dim in pairs)):
            if randomness == "same":
                set_rng_state(state)
            results.append(func(*_unflatten(args, slices), **kwargs))
        if randomness == "error" and not np.array_equal(state, get_rng_state()):
            raise RuntimeError("vmap: func draws at random; pass randomness='different' or 'same'")
        first = results[0]
        columns = (_leaves(first, result) for result in results)
        return _unflatten(first, map(joined, _for_each_leaf(out_dims, first), *columns))

    return mapped


def functional_call(
    module: Module,
    parameter_and_buffer_dicts: Mapping[str, Tensor] | Sequence[Mapping[str, Tensor]],
    args: Any = None,
    kwargs: dict[str, Any] | None = None,
    *,
    tie_weights: bool = True,
    strict: bool = False,
) -> Any:
    """`module(*args, **kwargs)`, with these tensors in place of the parameters and buffers."""
    dicts: Any = parameter_and_buffer_dicts
    dicts = [dicts] if isinstance(dicts, Mapping) else dicts
    given = {name: x for each in dicts for name, x in each.items()}
    if len(given) < sum(map(len, dicts)):
        raise ValueError("functional_call: a name is in more than one of the dicts")
    own: dict[str, Tensor] = dict(module.named_parameters(remove_duplicate=False))
    own.update(module.named_buffers(remove_duplicate=False))
    if tie_weights:
        chosen: dict[Tensor, Tensor] = {}
        for name in given.keys() & own.keys():
            if chosen.setdefault(own[name], given[name]) is not given[name]:
                raise ValueError(
                    f"functional_call: {name} is tied to a weight that is given another value; "
                    "give one, or pass tie_weights=False"
                )
        given |= {name: chosen[x] for name, x in own.items() if x in chosen}
    if strict and (odd := given.keys() ^ own.keys()):
        raise RuntimeError(f"functional_call: these names are missing or unexpected: {sorted(odd)}")

    modules = dict(module.named_modules(remove_duplicate=False))
    stand_ins: dict[Tensor, Tensor] = {}
    swaps: list[tuple[dict[str, Any], str, Any]] = []
    for name, x in given.items():
        path, _, key = name.rpartition(".")
        if path not in modules or key not in vars(modules[path]):
            raise AttributeError(f"functional_call: {type(module).__name__} has no {name!r}")
        if not isinstance(x, Tensor):
            raise TypeError(f"functional_call: {name} must be a tensor, not {type(x).__name__}")
        if isinstance(own.get(name), Parameter) and not isinstance(x, Parameter):
            # A view that is a Parameter, so that `parameters()` still finds it inside `forward`.
            x = stand_ins.setdefault(x, x[...])
            x.__class__ = Parameter
        swaps.append((vars(modules[path]), key, x))
    originals = [(table, key, table[key]) for table, key, _ in swaps]
    args = () if args is None else args if isinstance(args, tuple) else (args,)
    try:
        for table, key, x in swaps:
            table[key] = x
        result = module(*args, **kwargs or {})
        for name, (table, key, x) in zip(given, swaps):  # `forward` may have assigned to a buffer.
            for each in dicts:
                if name in each and table[key] is not x:
                    each[name] = table[key]
        return result
    finally:
        for table, key, x in originals:
            table[key] = x


if not TYPE_CHECKING:
    __getattr__ = on_first_use(__name__, {})
