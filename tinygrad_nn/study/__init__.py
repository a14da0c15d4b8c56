"""Tools for seeing backpropagation happen. They change no `.grad` and leave the graph usable.

recording.py notes the forward pass, and records.py the backward pass. anatomy.py reads a node, and
memory.py weighs it. tracing.py adds what is inside each op, from definitions.py and slopes.py.
explanation.py puts the record into words. For a picture, folding.py chooses the cards, layout.py
places them, drawing.py draws them, panels.py describes them and viewer.py makes the page. table.py,
layers.py and plots.py look at a whole model, through probing.py.
"""

from .explanation import Explanation, explain
from .layers import layer_statistics
from .plots import plot_boundary, plot_layers, plot_surface, plot_through_time
from .recording import record
from .table import summary
from .tracing import gradient_through_time
from .viewer import Graph, graph

__all__ = [
    "Explanation",
    "Graph",
    "explain",
    "gradient_through_time",
    "graph",
    "layer_statistics",
    "plot_boundary",
    "plot_layers",
    "plot_surface",
    "plot_through_time",
    "record",
    "summary",
]
