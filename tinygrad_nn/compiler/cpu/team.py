"""The threads that share a launch.

A part takes microseconds, far less than waking a thread does, so workers spin while a step runs and
sleep soon after. One that has spun for long yields, in case there are more threads than cores.
A program uses these threads or those of BLAS, so that the two do not compete.
"""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import functools
import os
import sys
import threading
from collections.abc import Callable

import numpy as np

from .cache import addresses_of
from .machine import THREADS

_Kernel = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p)
_UNUSED = ctypes.c_int64()  # Where Numba puts a result, and these kernels have none.


def fixed(expression: str) -> str:
    """The source that names a kernel of kernels.py."""
    return f"from {__package__} import kernels\nkernel = kernels.{expression}\n"


def callable_kernel(name: str) -> Callable[[int], int]:
    """A kernel as a Python function, which releases the GIL."""
    address = addresses_of([fixed(name)])[fixed(name)]
    return functools.partial(_Kernel(address), *[ctypes.addressof(_UNUSED)] * 2)


def mailboxes() -> np.ndarray:
    """One word for each thread, on cache lines of their own. The next word says how to yield."""
    mail = np.zeros(16 * (THREADS + 1), np.int64)
    if sys.platform == "win32":
        give_way = ctypes.windll.kernel32.SwitchToThread
    else:
        give_way = ctypes.CDLL(None).sched_yield
    mail[1] = ctypes.cast(give_way, ctypes.c_void_p).value or 0
    return mail


class Team:
    def __init__(self) -> None:
        self.lock = threading.Lock()  # Held by the one thread whose launches the workers serve.
        self.mail = mailboxes()
        self.address = self.mail.ctypes.data
        self.gates: list[threading.Lock] = []
        self.threads: list[threading.Thread] = []
        self.stopping = False

    def wake(self) -> None:
        if not self.gates:
            serve = callable_kernel("serve")
            self.gates = [threading.Lock() for _ in range(1, THREADS)]
            for part, gate in enumerate(self.gates, 1):
                args = gate, serve, np.array([self.address, self.address + 128 * part], np.int64)
                self.threads.append(threading.Thread(target=self._work, args=args, daemon=True))
                with contextlib.suppress(RuntimeError):  # Without workers, `lead` does every part.
                    self.threads[-1].start()
        for gate in self.gates:
            if gate.locked():
                gate.release()

    def _work(self, gate: threading.Lock, serve: Callable[[int], int], table: np.ndarray) -> None:
        while gate.acquire() and not self.stopping:
            serve(table.ctypes.data)

    def stop(self) -> None:
        """Workers must be out of the machine code before Python frees it."""
        with self.lock:
            self.stopping = True
            if self.gates:
                self.wake()
        for thread in filter(threading.Thread.is_alive, self.threads):
            thread.join()


team = Team()
atexit.register(team.stop)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=team.__init__)  # type: ignore[misc]
