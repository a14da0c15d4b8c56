"""Layers, losses, and the Module class that models are built from."""

# ruff: noqa: F403
from . import functional as functional
from . import init as init
from . import utils as utils
from .activations import *
from .basic import *
from .containers import *
from .layers import *
from .losses import *
from .module import Module as Module
from .parameter import Parameter as Parameter
