"""`fit`: the training loop, with the chores that go round it.

loop.py is the loop, arguments.py checks what it is given, and steps.py is the step that it repeats.
scores.py averages the loss and metrics, history.py keeps them, stopping.py decides when to stop
short, and checkpoint.py saves the run.
"""

from .history import History
from .loop import fit
from .scores import Score, accuracy, evaluate
from .stopping import Diverged

__all__ = ["Diverged", "History", "Score", "accuracy", "evaluate", "fit"]
