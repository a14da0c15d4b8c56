"""Recurrent layers: three cells, and backpropagation through time.

A cell gets its gates' inputs in two parts, a = W·x + b and u = U·h + b', with the gates side by
side. Its state is (h,) or (h, c). `backward` gets the gradient of the new state. It returns da, du,
and what reaches the old state without passing through u. A sigmoid's slope is σ·(1 - σ), and that
of a tanh is 1 - tanh².
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..arrays.namespace import XP, Array
from ..errors import ShapeError
from .apply import apply_many
from .higher_order import RECORDER
from .linalg import Linear, linear
from .op import Op
from .shape import stack

if TYPE_CHECKING:
    from ..tensors.tensor import Tensor


State = tuple[Array, ...]


class Elman:
    """h' = tanh(a + u), so da = du = dh'·(1 - h'²)."""

    @staticmethod
    def forward(xp: XP, a: Array, u: Array, state: State) -> tuple[State, State]:
        h = xp.tanh(a + u)
        return (h,), (h,)

    @staticmethod
    def backward(xp: XP, dstate: State, h: Array) -> tuple[Array, Array, State]:
        da = dstate[0] * (1 - h * h)
        return da, da, (None,)


class ElmanRelu:
    """h' = max(a + u, 0), so da = du = dh' where h' > 0, and 0 elsewhere."""

    @staticmethod
    def forward(xp: XP, a: Array, u: Array, state: State) -> tuple[State, State]:
        total = a + u
        h = xp.where(~(total <= 0), total, 0)
        return (h,), (h,)

    @staticmethod
    def backward(xp: XP, dstate: State, h: Array) -> tuple[Array, Array, State]:
        da = xp.where(h != 0, dstate[0], 0)
        return da, da, (None,)


class LSTM:
    """c' = f·c + i·g and h' = o·tanh c', where i, f and o are sigmoids of a + u, and g is a tanh.

    c' is also used by h', so its whole gradient is d = dc' + dh'·o·(1 - tanh² c'). Then
        di = d·g, df = d·c, dg = d·i, do = dh'·tanh c', dc = d·f
    and da = du is each gate's gradient times that gate's slope.
    """

    @staticmethod
    def forward(xp: XP, a: Array, u: Array, state: State) -> tuple[State, State]:
        i, f, g, o = xp.gates(a + u, ("sigmoid", "sigmoid", "tanh", "sigmoid"))
        c = state[1]
        new_c = f * c + i * g
        tanh_c = xp.tanh(new_c)
        return (o * tanh_c, new_c), (i, f, g, o, c, tanh_c)

    @staticmethod
    def backward(xp: XP, dstate: State, *kept: Array) -> tuple[Array, Array, State]:
        (dh, dc), (i, f, g, o, c, tanh_c) = dstate, kept
        d = dc + dh * o * (1 - tanh_c * tanh_c)
        di, df, dg, do = d * g, d * c, d * i, dh * tanh_c
        gates = [di * i * (1 - i), df * f * (1 - f), dg * (1 - g * g), do * o * (1 - o)]
        da = xp.concatenate(gates, 1)
        return da, da, (None, d * f)


class GRU:
    """h' = (1 - z)·n + z·h with n = tanh(aₙ + r·uₙ), where r and z are sigmoids of a + u.

    So daₙ = dh'·(1 - z)·(1 - n²), duₙ = daₙ·r, dr = daₙ·uₙ, dz = dh'·(h - n), and dh gets dh'·z.
    For r and z, da = du is the gate's gradient times its slope.
    """

    @staticmethod
    def forward(xp: XP, a: Array, u: Array, state: State) -> tuple[State, State]:
        (h,), two = state, 2 * state[0].shape[1]
        r, z = xp.gates(a[:, :two] + u[:, :two], ("sigmoid", "sigmoid"))
        n = xp.tanh(a[:, two:] + r * u[:, two:])
        return (n + z * (h - n),), (r, z, n, u[:, two:], h)

    @staticmethod
    def backward(xp: XP, dstate: State, *kept: Array) -> tuple[Array, Array, State]:
        (dh,), (r, z, n, u_n, h) = dstate, kept
        da_n = dh * (1 - z) * (1 - n * n)
        gates = [da_n * u_n * r * (1 - r), dh * (h - n) * z * (1 - z)]
        return xp.concatenate([*gates, da_n], 1), xp.concatenate([*gates, da_n * r], 1), (dh * z,)


CELLS: dict[str, Any] = {"tanh": Elman, "relu": ElmanRelu, "lstm": LSTM, "gru": GRU}


class Recurrence(Op):
    """A cell run over x[time, batch, in]. Gives every h, and the last c. W is w_ih, and U is w_hh.

    The backward pass walks back in time. At each step, h has the gradient of its own output plus
    what the next step passed back, which is du·U. The weights are used at every step, so
        dW = Σ_t daᵀ·x, dU = Σ_t duᵀ·h, db = Σ_t da, db' = Σ_t du, and dx = da·W.
    Only the products with U must wait for another step. The rest are done for all steps at once.
    """

    widens = True
    returns = ("y", "last_c", "old_h", "kept")
    outputs = 2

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
        a = Linear.forward(xp, x, w_ih, b_ih)
        first, w_hh_T = (h,) if c is None else (h, c), xp.packed(w_hh.T) if len(x) > 1 else w_hh.T
        last, (y, *kept) = xp.scan(_forward_step, first, [a], w_hh_T, b_hh, kind)
        y = xp.stack(y)
        return y, xp.copy(last[-1]), xp.concatenate([h[None], y[:-1]], 0), kept

    def backward(
        xp: XP,
        grads: tuple[Array, Array],
        x: Array,
        w_ih: Array,
        w_hh: Array,
        old_h: Array,
        kept: list[Any],
        kind: str,
        needs: tuple[bool, ...],
    ) -> tuple[Array, ...]:
        (dy, dc), zeros = grads, xp.zeros(old_h.shape[1:], x.dtype)
        dy = xp.broadcast_to(zeros, old_h.shape) if dy is None else dy
        last = (zeros, zeros if dc is None else dc) if kind == "lstm" else (zeros,)
        first, parts = xp.scan(_backward_step, last, [dy, *kept], w_hh, kind, reverse=True)
        parts = [xp.stack(part) for part in parts]
        da, du = parts[0], parts[-1]
        dx = Linear.backward_x(xp, da, w_ih) if needs[0] else None
        dw_ih = Linear.backward_weight(xp, da, x)
        dw_hh = Linear.backward_weight(xp, du, old_h)
        db_ih = Linear.backward_bias(xp, da)
        db_hh = db_ih if du is da else Linear.backward_bias(xp, du)
        return dx, first[0], first[-1], dw_ih, dw_hh, db_ih, db_hh

    def definition(
        x: Any, h: Any, c: Any, w_ih: Any, w_hh: Any, b_ih: Any, b_hh: Any, kind: str
    ) -> tuple[Tensor, Tensor]:
        state, outputs = (h,) if c is None else (h, c), []
        for t in range(len(x)):
            x_t = x[t]
            from_input = linear(x_t, w_ih, b_ih)
            from_state = linear(h, w_hh, b_hh)
            state, _ = CELLS[kind].forward(RECORDER, from_input, from_state, state)
            h = state[0]
            outputs.append(h)
        return stack(outputs), state[-1]


def _forward_step(xp: XP, state: State, items: State, w_hh_T: Array, bias: Array, kind: str) -> Any:
    u = state[0] @ w_hh_T
    state, kept = CELLS[kind].forward(xp, items[0], u if bias is None else u + bias, state)
    return state, (state[0], *kept)


def _backward_step(xp: XP, dstate: State, items: State, w_hh: Array, kind: str) -> Any:
    dy, *kept = items
    da, du, (direct, *dc) = CELLS[kind].backward(xp, (dstate[0] + dy, *dstate[1:]), *kept)
    dh = du @ w_hh
    return (dh if direct is None else dh + direct, *dc), (da,) if du is da else (da, du)


def recur(
    kind: str,
    x: Tensor,
    state: tuple[Tensor, ...],
    w_ih: Tensor,
    w_hh: Tensor,
    b_ih: Tensor | None,
    b_hh: Tensor | None,
    *,
    once: bool = False,
) -> tuple[Tensor, tuple[Tensor, ...]]:
    """One layer in one direction: every h, and the last state: (h,), or for "lstm" (h, c).

    A cell takes one step, `once`, and keeps only the state, which then need not be a copy.
    """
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
    return y, (y.reshape(h.shape) if once else y[-1].clone(), last_c)[: len(state)]
