"""Tools for seeing backpropagation happen. They change no `.grad` and leave the graph usable."""

from .explanation import Explanation, explain
from .layers import layer_statistics, summary
from .plots import plot_boundary, plot_layers, plot_surface
from .recording import record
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
