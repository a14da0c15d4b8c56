"""Random state. Every draw starts on the host, so a seed gives the same run on every device."""

from __future__ import annotations

import os
from typing import Any, Self

from .devices import DeviceLike
from .streams import Stream, Twister, Version1, restore, unpack


class Generator:
    """A stream of random numbers. Functions that draw take one as `generator=`."""

    version1 = False  # Whether it carries on from a state that release 0.1 saved.

    def __init__(self, device: DeviceLike = None) -> None:
        self.seed()

    def manual_seed(self, seed: int) -> Self:
        """Start the stream that this seed gives on PyTorch's CPU."""
        self._seed, self.version1 = int(seed) % 2**64, False
        self._stream: Stream | None = None
        return self

    def seed(self) -> int:
        """Start from a seed that the system chooses, and return it."""
        return self.manual_seed(int.from_bytes(os.urandom(8)))._seed

    def initial_seed(self) -> int:
        return self._seed

    @property
    def stream(self) -> Stream:
        if self._stream is None:  # Importing numpy.random is slow, so wait for the first draw.
            self._stream = Twister(self._seed)
        return self._stream

    def key(self) -> tuple[int, int]:
        """Two random 32-bit words, for `xp.bernoulli_mask`."""
        return self.stream.key()

    def get_state(self) -> str:
        """The position in the stream, as text that a checkpoint can hold."""
        import json  # Here, to keep the package's import quick.

        return json.dumps([self._seed, self.stream.state()], default=lambda words: words.tolist())

    def set_state(self, state: Any) -> Self:
        """Go back to what `get_state` returned, here or on PyTorch's CPU."""
        import json

        try:
            seed, saved = json.loads(state) if isinstance(state, str) else unpack(state)
            stream = restore(saved)
        except (TypeError, ValueError, LookupError, OverflowError) as error:
            raise ValueError("set_state: this is not a state that get_state returned") from error
        self._seed, self._stream = seed, stream
        self.version1 = isinstance(stream, Version1)
        return self


default_generator = Generator()
manual_seed = default_generator.manual_seed
seed = default_generator.seed
initial_seed = default_generator.initial_seed
get_rng_state = default_generator.get_state
set_rng_state = default_generator.set_state
