"""Layers, losses, and the Module class that models are built from."""

from . import functional, init
from .basic import Dropout, Dropout2d, Flatten, Identity, Linear
from .containers import ModuleDict, ModuleList, ParameterList, Sequential
from .layers import *  # noqa: F403
from .module import Module
from .parameter import Parameter
