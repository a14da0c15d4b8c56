"""Convolution, pooling, normalisation, embedding, recurrent and highway layers."""

from .conv import Conv1d, Conv2d, ConvTranspose1d, ConvTranspose2d
from .embedding import Embedding, EmbeddingBag
from .highway import Highway
from .norm import BatchNorm1d, BatchNorm2d, GroupNorm, InstanceNorm2d, LayerNorm, RMSNorm
from .pool import (
    AdaptiveAvgPool1d,
    AdaptiveAvgPool2d,
    AdaptiveMaxPool2d,
    AvgPool1d,
    AvgPool2d,
    MaxPool1d,
    MaxPool2d,
)
from .recurrent import GRU, LSTM, RNN, GRUCell, LSTMCell, RNNBase, RNNCell

# fmt: off
__all__ = [
    "Conv1d", "Conv2d", "ConvTranspose2d", "Embedding", "EmbeddingBag", "Highway", "BatchNorm1d",
    "BatchNorm2d", "LayerNorm", "AdaptiveAvgPool1d", "AdaptiveAvgPool2d", "AdaptiveMaxPool2d",
    "AvgPool2d", "MaxPool1d", "MaxPool2d", "GRU", "LSTM", "RNN", "GRUCell", "LSTMCell", "RNNCell",
    "RNNBase", "ConvTranspose1d", "AvgPool1d", "GroupNorm", "InstanceNorm2d", "RMSNorm",
]
# fmt: on
