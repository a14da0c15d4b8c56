"""`compile`: trace a function's real calls, then replay them with no graph bookkeeping.

compiled.py decides what each call does. capture/ and tracer.py record one, as the steps of
program.py, and guard the Python state that it depends on.
passes.py improves the steps, emit.py writes them out, and replay.py runs them.

To fuse steps, statements.py says what each does to one element, and schedule.py gathers those into
the loops of loops.py. native/ makes each loop a kernel for the CPU, and cuda.py one for a GPU.
"""

from .compiled import Compiled, Stats, compile

__all__ = ["Compiled", "Stats", "compile"]
