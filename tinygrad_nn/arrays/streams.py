"""How random words become numbers: word for word as on PyTorch's CPU, so that seeds carry over."""

from __future__ import annotations

import math
from typing import Any, TypeAlias

import numpy as np

from .dtypes import NARROW, DType, float32, float64, int64
from .namespace import Array

BLOCK = 2**15  # So many values at a time, which keeps the temporaries in the cache.


def drawn_as(dtype: DType) -> DType:
    """The dtype of the values that a stream gives when asked for this one."""
    return float32 if dtype in NARROW else dtype


class Twister:
    """The Mersenne Twister's 32-bit words. Each method gives a vector of n values."""

    def __init__(self, seed: int) -> None:
        self.bits = np.random.MT19937(0)
        np.random.RandomState(self.bits).seed(seed % 2**32)
        self.spare: float | None = None  # Normal values come in pairs.

    def state(self) -> dict[str, Any]:
        return {**self.bits.state, "spare": self.spare}

    def key(self) -> tuple[int, int]:
        return self.bits.random_raw(), self.bits.random_raw()

    def words(self, n: int, wide: bool = False) -> Array:
        """32-bit words or, if `wide`, 64-bit ones with the first of each two on top."""
        words = self.bits.random_raw(2 * n if wide else n)
        return words[::2] << 32 | words[1::2] if wide else words

    def uniform(self, n: int, dtype: DType, low: float = 0.0, high: float = 1.0) -> Array:
        """A word's last 24 or 53 bits are a fraction of the way from low to high."""
        dtype = drawn_as(dtype)
        digits = 53 if dtype == float64 else 24
        start, width = dtype.type(low), dtype.type(high) - dtype.type(low)
        values = np.empty(n, dtype)
        for i in range(0, n, BLOCK):
            steps = self.words(min(BLOCK, n - i), digits > 32).view(int64) & (2**digits - 1)
            values[i : i + BLOCK] = steps * (float(width) / 2**digits) + start
        return values

    def normal(self, n: int, dtype: DType, in_blocks: bool = True) -> Array:
        """Box-Muller: r·cos θ and r·sin θ, with r = √(-2·log(1 - u)) and θ = 2π·v."""
        if n < 16 or not in_blocks:
            return self._normal_in_pairs(n).astype(drawn_as(dtype))
        if dtype in NARROW:  # For these, nothing is drawn for a ragged end and then dropped.
            values = np.pad(self.uniform(n - n % 16, dtype), (0, n % 16))
        else:
            values = self.uniform(n, dtype)
        whole = values[: n - n % 16]
        for i in range(0, len(whole), BLOCK):
            _box_muller(whole[i : i + BLOCK])
        if n % 16:
            values[-16:] = _box_muller(self.uniform(16, dtype))
        return values

    def _normal_in_pairs(self, n: int) -> Array:
        values = [] if self.spare is None else [self.spare]
        uniform = iter(self.uniform((n - len(values) + 1) // 2 * 2, float64).tolist())
        for v, u in zip(uniform, uniform):
            radius, angle = math.sqrt(-2 * math.log1p(-u)), math.tau * v
            values += radius * math.cos(angle), radius * math.sin(angle)
        self.spare = values.pop() if len(values) > n else None
        return np.array(values)

    def integers(self, n: int, low: int, high: int, wide: bool | None = None) -> Array:
        """low + word mod (high - low). Unless `wide` says, long ranges take 64-bit words."""
        words = self.words(n, high - low >= 2**28 if wide is None else wide)
        return (words if high - low == 2**64 else words % (high - low)).view(int64) + low

    def permutation(self, n: int) -> Array:
        """Fisher-Yates: step i swaps place i with a place from i on."""
        steps = np.arange(n)
        places = steps.copy()
        places[:-1] += self.words(max(n - 1, 0)).view(int64) % (n - steps[:-1])
        return _after_swaps(places)


def _box_muller(values: Array) -> Array:
    """In place, on uniform values in sixteens: eight give radii, and eight give angles."""
    u, v = values.reshape(-1, 2, 8).swapaxes(0, 1)
    radius, angle = np.sqrt(-2 * np.log(1 - u)), math.tau * v
    u[...], v[...] = radius * np.cos(angle), radius * np.sin(angle)
    return values


def _after_swaps(places: Array) -> Array:
    """What swapping i with places[i] ≥ i, for each i in turn, makes of 0, 1, 2, ..., with no loop.

    Step i takes what is at places[i]. That is places[i] itself, or what the latest step to choose
    the same place left there. And a step leaves what the latest step to choose *its* place left.
    """
    n = len(places)
    shift = n.bit_length()
    pairs = np.sort(places << shift | np.arange(n))
    place, step = pairs >> shift, pairs & (2**shift - 1)
    again = np.flatnonzero(place[1:] == place[:-1])
    latest = np.ones(n, bool)
    latest[again] = False
    left = np.arange(n)
    left[place[latest]] = step[latest]
    while not np.array_equal(left, further := left[left]):  # Follow each chain to its start.
        left = further
    places[step[again + 1]] = left[step[again]]
    return places


class Version1:
    """The draws of release 0.1, so that a run resumed from its checkpoint goes on as it did."""

    def __init__(self, bits: np.random.PCG64) -> None:
        self.bits, self.source = bits, np.random.Generator(bits)

    def state(self) -> dict[str, Any]:
        return dict(self.bits.state)

    def key(self) -> tuple[int, int]:
        return divmod(int(self.bits.random_raw()), 2**32)

    def uniform(self, n: int, dtype: DType, low: float = 0.0, high: float = 1.0) -> Array:
        return self.source.random(n, drawn_as(dtype)) * (high - low) + low

    def normal(self, n: int, dtype: DType, in_blocks: bool = True) -> Array:
        return self.source.standard_normal(n, drawn_as(dtype))

    def integers(self, n: int, low: int, high: int, wide: bool | None = None) -> Array:
        return self.source.integers(low, high, n)

    def permutation(self, n: int) -> Array:
        return self.source.permutation(n)


Stream: TypeAlias = Twister | Version1


def restore(state: Any) -> Stream:
    """The stream whose `state()` this is."""
    stream = Version1(np.random.PCG64(0)) if state["bit_generator"] == "PCG64" else Twister(0)
    if isinstance(stream, Twister):
        words = state["state"]
        if not 0 <= words["pos"] <= 624 or not any(words["key"]):  # NumPy checks neither.
            raise ValueError("the Mersenne Twister is never in this state")
        stream.spare = None if state["spare"] is None else float(state["spare"])
    stream.bits.state = state
    return stream


_PYTORCHS_STATE = [
    ("seed", "<u8"), ("left", "<i4"), ("seeded", "<i4"), ("next", "<u8"), ("key", "<u8", 624),
    ("x", "<f8"), ("spare", "<f8"), ("rho", "<f8"), ("has_spare", "<i4"), ("rest", "V12"),
]  # fmt: skip


def unpack(state: Any) -> tuple[int, dict[str, Any]]:
    """The seed and the `state()` in the bytes that PyTorch's `get_rng_state` returns."""
    (x,) = np.ascontiguousarray(state).view(np.dtype(_PYTORCHS_STATE))
    words = {"key": x["key"], "pos": 625 - int(x["left"])}
    spare = x["spare"] if x["has_spare"] else None
    return int(x["seed"]), {"bit_generator": "MT19937", "state": words, "spare": spare}
