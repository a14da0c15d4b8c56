"""Tools for seeing backpropagation happen. They change no `.grad` and leave the graph usable.

recording.py notes the forward pass, and trace.py the backward pass, with anatomy.py to read a node.
explanation.py puts a trace into words. For a picture, folding.py chooses the cards, layout.py
places them, drawing.py draws them and viewer.py makes the page. table.py, layers.py and plots.py
look at a whole model, through probing.py.
"""

from .explanation import Explanation, explain
from .layers import layer_statistics
from .plots import plot_boundary, plot_layers, plot_surface
from .recording import record
from .table import summary
from .viewer import Graph, graph

__all__ = [
    "Explanation",
    "Graph",
    "explain",
    "graph",
    "layer_statistics",
    "plot_boundary",
    "plot_layers",
    "plot_surface",
    "record",
    "summary",
]
