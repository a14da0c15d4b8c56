"""`compile`: trace a function's real calls, then replay them with no graph bookkeeping.

compiled.py decides what each call does. trace.py and tracer.py record one, as the steps of
program.py, while reach.py finds the Python state that it depends on, for guards.py to watch.
passes.py and native/ improve the steps, emit.py writes them out, and replay.py runs them.
"""

from .compiled import Compiled, Stats, compile

__all__ = ["Compiled", "Stats", "compile"]
