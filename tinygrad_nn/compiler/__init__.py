"""`compile`: trace a function's real calls, then replay them with no graph bookkeeping.

compiled.py decides what each call does. capture/ records one, and guards the Python state that it
depends on. program/ improves the steps, groups them into loops and writes them out, and replay.py
runs them. cpu/ makes each loop a kernel for the CPU, and cuda.py one for a GPU. nodes.py lets a
backward pass come after the call. eager.py puts the same kernels under ops that are not compiled.
"""

from .compiled import Compiled, Stats, compile

__all__ = ["Compiled", "Stats", "compile"]
