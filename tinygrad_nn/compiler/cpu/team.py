"""The pool of threads that share a launch, and the kernels that hand the work out.

A part takes microseconds, far less than waking a thread does. So a worker spins for a while, then
yields its core to any other thread that wants it, and sleeps only when work has stopped coming.
Workers never come back to Python, so they never ask for the GIL.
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
from typing import Any

import numpy as np

from .cache import addresses_of, fixed
from .machine import THREADS
from .words import Variable, Word, as_long_as, call, either, loop, pause, peek, poke, swap, when

SPINS, YIELDS = 1000, 4000  # Together, a millisecond or two.
# Each thread has a mailbox, on cache lines of its own. That of a worker holds its task, whether it
# is asleep, and the lock that it sleeps on. A task is a kernel's address, followed by its table.
MAILBOX, ASLEEP, LOCK = 128, 8, 16
IDLE, BUSY, STOP = 0, 1, 2  # In place of a task.
# The first mailbox says whether the pool is taken, and then holds three C functions.
YIELD, ACQUIRE, RELEASE = 1, 2, 3


def start(t: Word) -> None:
    """Run a bundle. First, the addresses of this call's arrays are patched into its tables.

    The table: where an array keeps its address, the patches and their number, the task, the pool's
    mailboxes, some that no worker reads, where to note which are in use, and then the arrays.
    """
    patches = t[1]
    for i in loop(0, t[2]):
        poke(patches[3 * i], peek(t[7 + patches[3 * i + 1]] + t[0]) + patches[3 * i + 2])
    for free in either(swap(t[4], IDLE, BUSY)):
        poke(t[6], t[4] if free else t[5])
        _perform(t[3])
        if free:
            poke(t[4], IDLE)


def repeat(t: Word) -> None:
    """Run launches so many times, moving some words on after each time, and back at the end.

    The table: the times, the launches and their number, the words with their steps and their
    number, and where to find the mailboxes. A launch is a number of parts, then a task for each.
    """
    mail, moves = peek(t[5]), t[3]

    def move(times: Word | int) -> None:
        for i in loop(0, t[4]):
            poke(moves[2 * i], peek(moves[2 * i]) + moves[2 * i + 1] * times)

    for _ in loop(0, t[0]):
        for i in loop(0, t[2]):
            _share(t[1][i], mail)
        move(1)
    move(0 - t[0])


def unless_finite(t: Word) -> None:
    """The address of a float64, and then the table of `repeat`."""
    with when((peek(t[0]) & 0x7FF << 52).equals(0x7FF << 52)):
        repeat(t + 8)


def _perform(task: Word) -> None:
    call(task[0], task + 8)


def _share(launch: Word, mail: Word) -> None:
    """A part that no worker has taken in time is done here."""
    for part in loop(1, launch[0]):
        box = mail + MAILBOX * part
        poke(box, launch[part + 1])
        _wake(box, mail)
    _perform(launch[1])
    for part in loop(1, launch[0]):
        box, task, waited = mail + MAILBOX * part, launch[part + 1], Variable(0)
        with when(peek(box).equals(task)), when(swap(box, task, IDLE)):
            _perform(task)
        for _ in as_long_as(lambda: peek(box).differs(IDLE)):  # noqa: B023
            _wait(waited, mail)


def _wake(box: Word, mail: Word) -> None:
    with when(peek(box + ASLEEP).equals(1)), when(swap(box + ASLEEP, 1, 0)):
        call(mail[RELEASE], peek(box + LOCK))


def _wait(waited: Variable, mail: Word) -> None:
    waited.set(waited.get() + 1)
    for spinning in either(waited.get() < SPINS):
        pause() if spinning else call(mail[YIELD])


def serve(t: Word) -> None:
    """A worker's whole life. Its table has the pool's mailboxes, and then its own."""
    mail, box, waited = t[0], t[1], Variable(0)
    for _ in as_long_as(lambda: peek(box).differs(STOP)):
        task = peek(box)
        with when(task > STOP), when(swap(box, task, BUSY)):
            _perform(task)
            poke(box, IDLE)
            waited.set(0)
        _wait(waited, mail)
        with when(waited.get() > SPINS + YIELDS):
            waited.set(0)
            with when(peek(mail).equals(IDLE)):  # Otherwise a bundle is still running.
                poke(box + ASLEEP, 1)
                call(mail[ACQUIRE], peek(box + LOCK), 1)


def callable_kernel(name: str) -> Callable[[int], None]:
    """A kernel of this file as a Python function, which releases the GIL."""
    source = fixed(f"team.{name}")
    return ctypes.CFUNCTYPE(None, ctypes.c_void_p)(addresses_of([source])[source])


def mailboxes() -> np.ndarray:
    mail = np.zeros((THREADS + 1, MAILBOX // 8), np.int64)
    mail[0, 1:4] = _c_functions()
    return mail


@functools.cache
def _c_functions() -> list[Any]:
    python = ctypes.pythonapi
    if sys.platform == "win32":
        give_way = ctypes.windll.kernel32.SwitchToThread
    else:
        give_way = ctypes.CDLL(None).sched_yield
    functions = give_way, python.PyThread_acquire_lock, python.PyThread_release_lock
    return [ctypes.cast(function, ctypes.c_void_p).value for function in functions]


class Team:
    def __init__(self) -> None:
        self.mail = mailboxes()
        self.address = self.mail.ctypes.data
        self.forget()

    def forget(self) -> None:
        """Start with no workers, as a forked child has none."""
        self.mail[0, 0] = self.mail[1:] = 0
        self.started, self.starting = False, threading.Lock()
        self.threads: list[threading.Thread] = []

    def start(self) -> None:
        with self.starting:
            if self.started:
                return
            serve = callable_kernel("serve")
            for part in range(1, THREADS):
                lock = self.mail[part, LOCK // 8] = _python("allocate_lock")()
                _python("acquire_lock", ctypes.c_void_p, ctypes.c_int)(lock, 1)
                table = (ctypes.c_int64 * 2)(self.address, self.address + MAILBOX * part)
                thread = threading.Thread(target=serve, args=[table], daemon=True)
                with contextlib.suppress(RuntimeError):  # Without workers, one thread does it all.
                    thread.start()
                    self.threads.append(thread)
            self.started = True

    def stop(self) -> None:
        """Workers must be out of the machine code before Python frees it."""
        for box, thread in zip(self.mail[1:], self.threads):
            while thread.is_alive():
                if not box[0] and not self.mail[0, 0]:
                    box[0] = STOP
                if box[0] == STOP and box[ASLEEP // 8]:
                    box[ASLEEP // 8] = 0
                    _python("release_lock", ctypes.c_void_p)(int(box[LOCK // 8]))
                thread.join(0.001)
                if self.mail[0, 0]:  # A daemon thread is in the middle of a step.
                    return
        self.mail[0, 0] = BUSY  # Later bundles run on one thread.


def _python(name: str, *arguments: type[ctypes.c_void_p | ctypes.c_int]) -> Callable[..., int]:
    """One of the interpreter's own functions on locks, which work on every system."""
    return ctypes.PYFUNCTYPE(ctypes.c_void_p, *arguments)((f"PyThread_{name}", ctypes.pythonapi))


team = Team()
atexit.register(team.stop)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=team.forget)
