"""The autograd engine: the graph, the backward pass, and the state of a tensor. See graph.py."""
