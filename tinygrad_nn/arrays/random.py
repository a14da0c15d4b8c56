"""Random state. Every draw starts on the host, so a seed gives the same run on every device."""

from __future__ import annotations

import json
import os
from typing import Any, Self

import numpy as np

from .devices import DeviceLike


class Generator:
    """A stream of random numbers. Functions that draw take one as `generator=`."""

    def __init__(self, device: DeviceLike = None) -> None:
        self._seed = int.from_bytes(os.urandom(8))
        self._stream: Any = None  # Importing numpy.random is slow, so wait for the first draw.

    def manual_seed(self, seed: int) -> Self:
        self._seed, self._stream = int(seed) % 2**64, None
        return self

    def initial_seed(self) -> int:
        return self._seed

    @property
    def stream(self) -> np.random.Generator:
        if self._stream is None:
            self._stream = np.random.Generator(np.random.PCG64(self._seed))
        return self._stream  # type: ignore[no-any-return]

    def key(self) -> tuple[int, int]:
        """Two random 32-bit words, for `xp.bernoulli_mask`."""
        return divmod(int(self.stream.bit_generator.random_raw()), 2**32)

    def get_state(self) -> str:
        """The position in the stream, as text that a checkpoint can hold."""
        return json.dumps([self._seed, self.stream.bit_generator.state])

    def set_state(self, state: str) -> Self:
        bits = np.random.PCG64(0)
        try:
            seed, bits.state = json.loads(state)
        except (TypeError, ValueError, KeyError) as error:
            raise ValueError("set_state: this is not a state that get_state returned") from error
        self._seed, self._stream = seed, np.random.Generator(bits)
        return self


default_generator = Generator()
manual_seed = default_generator.manual_seed
initial_seed = default_generator.initial_seed
get_rng_state = default_generator.get_state
set_rng_state = default_generator.set_state
