"""Recurrent layers, and the cells that make one of their steps."""

from __future__ import annotations

import itertools
from typing import Any, ClassVar, TypeAlias

from ...arrays.devices import DeviceLike
from ...arrays.dtypes import DType
from ...errors import ShapeError
from ...ops.dropout import dropout
from ...ops.recurrent import recur
from ...ops.shape import cat, stack
from ...tensors.creation import zeros
from ...tensors.tensor import Tensor
from ..module import Module
from ..parameter import Parameter, start_uniform
from ..utils.rnn import PackedSequence

State: TypeAlias = tuple[Tensor, ...]  # (h,), or (h, c) in an LSTM.
_GATES = {"tanh": 1, "relu": 1, "gru": 3, "lstm": 4}
_WEIGHTS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")


class _Recurrent(Module):
    """What layers and cells share. Every parameter starts uniform on ±1/√hidden_size."""

    kind: str
    defaults: ClassVar[dict[str, Any]] = {"bias": True}

    def __init__(self, input_size: int, hidden_size: int, bias: bool) -> None:
        super().__init__()
        if min(input_size, hidden_size) < 1:
            raise ValueError(
                f"{type(self).__name__}: input_size={input_size} and hidden_size={hidden_size} "
                "must each be at least 1"
            )
        self.input_size, self.hidden_size, self.bias = input_size, hidden_size, bias

    def _add_weights(
        self, suffix: str, width: int, device: DeviceLike, dtype: DType | None
    ) -> None:
        rows = _GATES[self.kind] * self.hidden_size
        biases = [(rows,), (rows,)] if self.bias else []
        shapes = [(rows, width), (rows, self.hidden_size), *biases]
        for name, shape in zip(_WEIGHTS, shapes):
            setattr(self, name + suffix, Parameter(zeros(shape, device=device, dtype=dtype)))

    def _weights(self, suffix: str) -> list[Any]:
        return [getattr(self, name + suffix, None) for name in _WEIGHTS]

    def reset_parameters(self) -> None:
        start_uniform(self.hidden_size, *self.parameters(recurse=False))

    def _check_input(self, x: Tensor, ranks: tuple[int, ...]) -> None:
        if x.ndim not in ranks or x.shape[-1] != self.input_size:
            raise ShapeError(
                f"{type(self).__name__}: expected {' or '.join(map(str, ranks))} axes, the last of "
                f"size {self.input_size}, but the input has shape {tuple(x.shape)}"
            )

    def _state(self, hx: Any, x: Tensor, *leading: int) -> State:
        """The caller's state as a tuple, or zeros if there is none."""
        name, shape = type(self).__name__, (*leading, self.hidden_size)
        count = 2 if self.kind == "lstm" else 1
        if hx is None:
            return (x.new_zeros(shape),) * count
        state = tuple(hx) if count == 2 and isinstance(hx, tuple | list) else (hx,)
        if len(state) != count or not all(isinstance(part, Tensor) for part in state):
            wanted = "a pair of tensors (h, c)" if count == 2 else "one tensor"
            raise TypeError(f"{name}: the state must be {wanted}, not this {type(hx).__name__}")
        for part in state:
            if part.shape != shape:
                raise ShapeError(
                    f"{name}: the state has shape {tuple(part.shape)}, but input of shape "
                    f"{tuple(x.shape)} needs {shape}"
                )
        return state

    def extra_repr(self) -> str:
        changed = (name for name, value in self.defaults.items() if getattr(self, name) != value)
        options = "".join(f", {name}={getattr(self, name)}" for name in changed)
        return f"{self.input_size}, {self.hidden_size}{options}"


def _tensor_or_pair(state: State) -> Any:
    """The state as the caller gets it: h, or (h, c)."""
    return state if len(state) == 2 else state[0]


def _nonlinearity(layer: str, name: str) -> str:
    if name not in ("tanh", "relu"):
        raise ValueError(f"{layer}: nonlinearity must be 'tanh' or 'relu', not {name!r}")
    return name


class RNNCellBase(_Recurrent):
    """`cell(x, state)` gives the next state, for x[batch, input_size] or x[input_size]."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: DeviceLike = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias)
        self._add_weights("", input_size, device, dtype)
        if not bias:
            self.bias_ih = self.bias_hh = None
        self.reset_parameters()

    def forward(self, input: Tensor, hx: Any = None) -> Any:
        self._check_input(input, (1, 2))
        state = self._state(hx, input, *input.shape[:-1])
        if input.ndim == 2:
            x = input.reshape(1, *input.shape)
            return _tensor_or_pair(recur(self.kind, x, state, *self._weights(""), once=True)[1])
        state = tuple(part[None] for part in state)
        _, state = recur(self.kind, input[None, None], state, *self._weights(""))
        return _tensor_or_pair(tuple(part[0] for part in state))


class RNNCell(RNNCellBase):
    """One step of `RNN`."""

    defaults: ClassVar[dict[str, Any]] = {"bias": True, "nonlinearity": "tanh"}

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: DeviceLike = None,
        dtype: DType | None = None,
    ) -> None:
        self.kind = self.nonlinearity = _nonlinearity("RNNCell", nonlinearity)
        super().__init__(input_size, hidden_size, bias, device, dtype)


class LSTMCell(RNNCellBase):
    """One step of `LSTM`. The state is (h, c)."""

    kind = "lstm"


class GRUCell(RNNCellBase):
    """One step of `GRU`."""

    kind = "gru"


class RNNBase(_Recurrent):
    """`layer(x, state)` gives the top layer's output at every step, and each layer's last state.

    x is [time, batch, input_size], [time, input_size] or a `PackedSequence`. `batch_first` swaps
    the first two axes of x and of the output; the state stays [layers · directions, batch, hidden].
    In training, `dropout` acts between layers.
    """

    defaults: ClassVar[dict[str, Any]] = {
        "num_layers": 1, "bias": True, "batch_first": False, "dropout": 0, "bidirectional": False,
    }  # fmt: skip

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: DeviceLike = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias)
        name = type(self).__name__
        if num_layers < 1:
            raise ValueError(f"{name}: num_layers must be at least 1, not {num_layers}")
        if not 0 <= dropout <= 1:
            raise ValueError(f"{name}: dropout must be between 0 and 1, not {dropout}")
        if proj_size:
            raise ValueError(f"{name}: proj_size is not supported; add a Linear layer")
        self.num_layers, self.batch_first = num_layers, batch_first
        self.dropout, self.bidirectional = float(dropout), bidirectional
        self._directions = ("", "_reverse") if bidirectional else ("",)
        for layer, direction in itertools.product(range(num_layers), self._directions):
            width = hidden_size * len(self._directions) if layer else input_size
            self._add_weights(f"_l{layer}{direction}", width, device, dtype)
        self.reset_parameters()

    def flatten_parameters(self) -> None:
        """A hint to cuDNN in PyTorch, which needs no work here."""

    def forward(self, input: Tensor | PackedSequence, hx: Any = None) -> tuple[Any, Any]:
        if isinstance(input, PackedSequence):
            return self._forward_packed(input, hx)
        self._check_input(input, (2, 3))
        batched = input.ndim == 3
        x = input.transpose(0, 1) if batched and self.batch_first else input
        if not len(x):
            raise ShapeError(f"{type(self).__name__}: shape {tuple(input.shape)} has no time steps")
        sweeps = self.num_layers * len(self._directions)
        state = self._state(hx, input, sweeps, *x.shape[1:-1])
        if not batched:
            (y,), state = self._layers([x[:, None]], tuple(part[:, None] for part in state))
            return y[:, 0], _tensor_or_pair(tuple(part[:, 0] for part in state))
        (y,), state = self._layers([x], state)
        return y.transpose(0, 1) if self.batch_first else y, _tensor_or_pair(state)

    def _forward_packed(self, packed: PackedSequence, hx: Any) -> tuple[PackedSequence, Any]:
        self._check_input(packed.data, (2,))
        runs = packed.runs()
        sweeps = self.num_layers * len(self._directions)
        state = self._state(hx, packed.data, sweeps, runs[0].size(1))
        if packed.sorted_indices is not None:
            state = tuple(part[:, packed.sorted_indices] for part in state)
        runs, state = self._layers(runs, state)
        if packed.unsorted_indices is not None:
            state = tuple(part[:, packed.unsorted_indices] for part in state)
        return packed._replace(data=cat([y.flatten(0, 1) for y in runs])), _tensor_or_pair(state)

    def _layers(self, runs: list[Tensor], start: State) -> tuple[list[Tensor], State]:
        """Every layer, over consecutive runs of steps [time, batch, features]."""
        last: list[State] = []
        for layer in range(self.num_layers):
            if layer and self.dropout:
                runs = [dropout(x, self.dropout, self.training) for x in runs]
            by_direction = []
            for direction in self._directions:
                state = tuple(part[len(last)] for part in start)
                weights = self._weights(f"_l{layer}{direction}")
                if direction:
                    outputs, state = self._sweep(_backwards(runs), state, weights)
                    outputs = _backwards(outputs)
                else:
                    outputs, state = self._sweep(runs, state, weights)
                by_direction.append(outputs)
                last.append(state)
            runs = [cat(pair, 2) for pair in zip(*by_direction)] if self.bidirectional else outputs
        return runs, tuple(stack(parts) for parts in zip(*last))

    def _sweep(
        self, runs: list[Tensor], state: State, weights: list[Any]
    ) -> tuple[list[Tensor], State]:
        """One layer in one direction. Sequences that are absent from a run keep their state."""
        outputs = []
        for x in runs:
            n = x.size(1)
            if n == len(state[0]):
                y, state = recur(self.kind, x, state, *weights)
            else:
                y, moved = recur(self.kind, x, tuple(part[:n] for part in state), *weights)
                state = tuple(cat([new, old[n:]]) for new, old in zip(moved, state))
            outputs.append(y)
        return outputs, state


def _backwards(runs: list[Tensor]) -> list[Tensor]:
    return [x.flip(0) for x in reversed(runs)]


class RNN(RNNBase):
    """h' = tanh(W_ih·x + b_ih + W_hh·h + b_hh), or with relu. See `RNNBase` for the shapes."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        *args: Any,
        **options: Any,
    ) -> None:
        self.kind = self.nonlinearity = _nonlinearity("RNN", nonlinearity)
        super().__init__(input_size, hidden_size, num_layers, *args, **options)


class LSTM(RNNBase):
    """c' = σ(f)·c + σ(i)·tanh(g) and h' = σ(o)·tanh(c'), with the state (h, c).

    i, f, g and o are the quarters of W_ih·x + b_ih + W_hh·h + b_hh. See `RNNBase` for the shapes.
    """

    kind = "lstm"


class GRU(RNNBase):
    """h' = z·h + (1 - z)·tanh(a_n + r·b_n), where r = σ(a_r + b_r) and z = σ(a_z + b_z).

    a = W_ih·x + b_ih and b = W_hh·h + b_hh, in thirds r, z, n. See `RNNBase` for the shapes.
    """

    kind = "gru"
