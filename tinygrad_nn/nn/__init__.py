"""Layers, losses, and the Module class that models are built from."""

# ruff: noqa: F403
from typing import TYPE_CHECKING

from ..errors import on_first_use
from . import activations, basic, containers, layers, losses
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

_HOMES = {
    ".layers.attention": "MultiheadAttention",
    ".layers.transformer": """Transformer TransformerEncoder TransformerEncoderLayer
        TransformerDecoder TransformerDecoderLayer""",
    ".layers.lazy": "LazyLinear LazyConv2d LazyBatchNorm1d LazyBatchNorm2d UninitializedParameter",
    ".layers.spatial": "Upsample PixelShuffle ZeroPad2d ReflectionPad2d",
    ".parallel": "DataParallel",
}
if TYPE_CHECKING:
    from .layers.attention import *
    from .layers.lazy import *
    from .layers.spatial import *
    from .layers.transformer import *
    from .parallel import *
else:
    __getattr__ = on_first_use(__name__, _HOMES | {".parallel": "parallel DataParallel"})
    __all__ = ["Module", "Parameter", "functional", "init", "utils"]
    for _part in (activations, basic, containers, layers, losses):
        __all__ += _part.__all__
    __all__ += " ".join(_HOMES.values()).split()
