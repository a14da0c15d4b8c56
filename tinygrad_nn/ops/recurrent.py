"""Recurrent layers: three cells, and backpropagation through time.

A cell's `step` gets its gates' inputs in two parts, from x and from h, each [gate, batch, hidden].
`back` gets the gradient of the new state. It returns the gradients of both parts, and what reaches
the old state without passing through them.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..arrays.namespace import XP, Array
from ..errors import ShapeError
from .apply import apply_many
from .higher_order import RECORDER
from .linalg import linear
from .op import Op
from .shape import stack

if TYPE_CHECKING:
    from ..tensors.tensor import Tensor


class Elman:
    """h' = f(W·x + U·h), where f is tanh or relu."""

    gates = 1

    def __init__(self, relu: bool) -> None:
        self.relu = relu

    def step(self, xp: XP, from_x: Array, from_h: Array, h: Array, c: None) -> tuple[Any, ...]:
        total = from_x[0] + from_h[0]
        h = xp.where(~(total <= 0), total, 0) if self.relu else xp.tanh(total)
        return h, None, h

    def back(self, xp: XP, dh: Array, dc: None, h: Array) -> tuple[Any, ...]:
        dgates = [xp.where(h != 0, dh, 0) if self.relu else dh * (1 - h * h)]
        return dgates, dgates, None, None


class LSTM:
    """c' = f·c + i·g and h' = o·tanh c', where i, f and o are sigmoid gates and g is a tanh."""

    gates = 4

    def step(self, xp: XP, from_x: Array, from_h: Array, h: Array, c: Array) -> tuple[Any, ...]:
        i, f, g, o = xp.gates(from_x, from_h, ("sigmoid", "sigmoid", "tanh", "sigmoid"))
        remembered, added = f * c, i * g
        c = remembered + added
        squashed = xp.tanh(c)
        h = o * squashed
        return h, c, (i, f, g, o, remembered, added, squashed, h)

    def back(self, xp: XP, dh: Array, dc: Array, kept: tuple[Array, ...]) -> tuple[Any, ...]:
        i, f, g, o, remembered, added, squashed, h = kept
        dc = dc + dh * (o - h * squashed)  # o·(1 - tanh² c)
        df = dc * remembered
        di, do = dc * added, dh * h
        dgates = [di - di * i, df - df * f, dc * i - di * g, do - do * o]
        return dgates, dgates, None, dc * f


class GRU:
    """h' = (1 - z)·n + z·h with n = tanh(W·x + r·U·h), where r and z are sigmoid gates."""

    gates = 3

    def step(self, xp: XP, from_x: Array, from_h: Array, h: Array, c: None) -> tuple[Any, ...]:
        r, z = xp.gates(from_x[:2], from_h[:2], ("sigmoid", "sigmoid"))
        recalled = r * from_h[2]
        n = xp.tanh(from_x[2] + recalled)
        held = z * (h - n)
        return n + held, None, (r, z, n, recalled, held)

    def back(self, xp: XP, dh: Array, dc: None, kept: tuple[Array, ...]) -> tuple[Any, ...]:
        r, z, n, recalled, held = kept
        direct = dh * z
        rest = dh - direct
        dn = rest * (1 - n * n)
        dr, dz = dn * recalled * (1 - r), rest * held
        return [dr, dz, dn], [dr, dz, dn * r], direct, None


CELLS: dict[str, Any] = {"tanh": Elman(False), "relu": Elman(True), "lstm": LSTM(), "gru": GRU()}


def _by_gate(xp: XP, x: Array, steps: int, cell: Any) -> Array:
    """A view of x[(time, batch), (gate, hidden)] as [time, gate, batch, hidden]."""
    shape = (steps, len(x) // steps, cell.gates, x.shape[1] // cell.gates)
    return xp.transpose(x.reshape(shape), (0, 2, 1, 3))


class Recurrence(Op):
    """A cell run over x[time, batch, in]. Gives every h, and the last c.

    Only the product with h must wait for the step before. All else is done for all steps at once.
    """

    widens = True
    returns = ("y", "last_c", "history", "kept")
    outputs = 2

    def definition(
        x: Any, h: Any, c: Any, w_ih: Any, w_hh: Any, b_ih: Any, b_hh: Any, kind: str
    ) -> tuple[Tensor, Tensor]:
        cell, outputs = CELLS[kind], []
        for x_t in x:
            parts = linear(x_t, w_ih, b_ih), linear(h, w_hh, b_hh)
            h, c, _ = cell.step(RECORDER, *(part.chunk(cell.gates, 1) for part in parts), h, c)
            outputs.append(h)
        return stack(outputs), h if c is None else c

    def forward(
        xp: XP,
        x: Array,
        h: Array,
        c: Array | None,
        w_ih: Array,
        w_hh: Array,
        b_ih: Array | None,
        b_hh: Array | None,
        kind: str,
    ) -> tuple[Any, ...]:
        cell, (steps, batch, width), kept = CELLS[kind], x.shape, []
        from_x = x.reshape(steps * batch, width) @ w_ih.T
        if b_hh is not None and kind != "gru":  # Only the GRU tells the two biases apart.
            b_ih, b_hh = b_hh if b_ih is None else b_ih + b_hh, None
        if b_ih is not None:
            from_x += b_ih
        from_x = _by_gate(xp, from_x, steps, cell)
        recurrent = xp.swap(w_hh.reshape(cell.gates, h.shape[1], h.shape[1]))
        recurrent = xp.packed(recurrent) if steps > 1 else recurrent
        history = xp.empty((steps + 1, *h.shape), h.dtype)
        history[0] = h
        for t in range(steps):
            from_h = history[t] @ recurrent
            if b_hh is not None:
                from_h += b_hh.reshape(cell.gates, 1, h.shape[1])
            history[t + 1], c, values = cell.step(xp, from_x[t], from_h, history[t], c)
            kept.append(values)
        return xp.copy(history[1:]), xp.copy(h if c is None else c), history, kept

    def backward(
        xp: XP,
        grads: tuple[Array, Array],
        x: Array,
        w_ih: Array,
        w_hh: Array,
        history: Array,
        kept: list[Any],
        kind: str,
        needs: tuple[bool, ...],
    ) -> tuple[Array, ...]:
        cell, (dy, dc), (steps, batch, width) = CELLS[kind], grads, x.shape
        dh = xp.zeros(history.shape[1:], x.dtype)
        dc = dh if dc is None else dc
        dfrom_x = xp.empty((steps * batch, len(w_hh)), x.dtype)
        dfrom_h = xp.empty_like(dfrom_x) if kind == "gru" else dfrom_x
        into_x, into_h = (_by_gate(xp, d, steps, cell) for d in (dfrom_x, dfrom_h))
        recurrent = (xp.packed(w_hh) if steps > 1 else w_hh).reshape(cell.gates, *[dh.shape[1]] * 2)
        for t in reversed(range(steps)):
            of_x, of_h, direct, dc = cell.back(xp, dh if dy is None else dh + dy[t], dc, kept[t])
            for gate in range(cell.gates):
                into_x[t, gate] = of_x[gate]
                if dfrom_h is not dfrom_x:
                    into_h[t, gate] = of_h[gate]
            dh = xp.sum_of_matmuls(into_h[t], recurrent)
            if direct is not None:
                dh += direct

        dx = (dfrom_x @ w_ih).reshape(x.shape) if needs[0] else None
        dw_ih = xp.matmul(dfrom_x.T, x.reshape(steps * batch, width))
        dw_hh = xp.matmul(dfrom_h.T, history[:-1].reshape(steps * batch, dh.shape[1]))
        db_ih = xp.sum(dfrom_x, (0,))
        db_hh = xp.sum(dfrom_h, (0,)) if kind == "gru" else db_ih
        return dx, dh, dc, dw_ih, dw_hh, db_ih, db_hh


def recur(
    kind: str,
    x: Tensor,
    state: tuple[Tensor, ...],
    w_ih: Tensor,
    w_hh: Tensor,
    b_ih: Tensor | None,
    b_hh: Tensor | None,
) -> tuple[Tensor, tuple[Tensor, ...]]:
    """One layer in one direction: every h, and the last state: (h,), or for "lstm" (h, c)."""
    if x.ndim != 3 or not len(x) or x.size(2) != w_ih.size(1):
        raise ShapeError(
            f"{kind}: expected one or more steps of {w_ih.size(1)} features (input_size), but "
            f"[time, batch, features] is {tuple(x.shape)}"
        )
    shapes = [(x.size(1), w_hh.size(1))] * (2 if kind == "lstm" else 1)
    if [part.shape for part in state] != shapes:
        raise ShapeError(
            f"{kind}: the state must be {shapes}, not {[tuple(s.shape) for s in state]}"
        )
    h, c = state[0], state[1] if kind == "lstm" else None
    y, last_c = apply_many(Recurrence, x, h, c, w_ih, w_hh, b_ih, b_hh, kind)
    return y, (y[-1].clone(), last_c)[: len(state)]
