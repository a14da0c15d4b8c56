"""Layers, activations and losses as functions."""

from typing import TYPE_CHECKING

from ...errors import on_first_use
from ...ops.attention import scaled_dot_product_attention
from ...ops.conv import conv1d, conv2d, conv_transpose2d
from ...ops.dropout import dropout, dropout2d
from ...ops.embedding import embedding, embedding_bag
from ...ops.linalg import linear
from ...ops.norm import batch_norm, layer_norm
from ...ops.pool import (
    adaptive_avg_pool1d,
    adaptive_avg_pool2d,
    adaptive_max_pool2d,
    avg_pool2d,
    max_pool1d,
    max_pool2d,
)
from ...ops.transcendental import sigmoid, tanh
from .activations import (
    elu,
    gelu,
    gumbel_softmax,
    hardtanh,
    leaky_relu,
    log_softmax,
    logsigmoid,
    prelu,
    relu,
    relu6,
    silu,
    softmax,
    softplus,
    srelu,
)
from .features import cosine_similarity, normalize, one_hot, pad
from .losses import (
    binary_cross_entropy,
    binary_cross_entropy_with_logits,
    cross_entropy,
    hinge_loss,
    huber_loss,
    kl_div,
    l1_loss,
    log_loss,
    log_ranking_loss,
    margin_ranking_loss,
    mse_loss,
    multi_margin_loss,
    multiclass_hinge_loss,
    nll_loss,
    perceptron_loss,
    smooth_l1_loss,
    triplet_margin_loss,
)

if TYPE_CHECKING:
    from ...ops.interpolation import interpolate
    from .norms import group_norm, instance_norm, rms_norm
    from .spatial import avg_pool1d, conv_transpose1d, pixel_shuffle
else:
    _HOMES = {
        "...ops.interpolation": "interpolate",
        ".norms": "group_norm instance_norm rms_norm",
        ".spatial": "avg_pool1d conv_transpose1d pixel_shuffle",
    }
    __getattr__ = on_first_use(__name__, _HOMES)

# fmt: off
__all__ = [
    "linear", "sigmoid", "tanh", "dropout", "dropout2d", "conv1d", "conv2d", "conv_transpose2d",
    "max_pool1d", "max_pool2d", "avg_pool2d", "adaptive_avg_pool1d", "adaptive_avg_pool2d",
    "adaptive_max_pool2d", "batch_norm", "layer_norm", "embedding", "embedding_bag",
    "scaled_dot_product_attention", "relu", "leaky_relu", "hardtanh", "elu", "silu", "gelu",
    "softplus", "logsigmoid", "softmax", "log_softmax", "prelu", "srelu", "pad", "one_hot",
    "normalize", "cosine_similarity", "mse_loss", "l1_loss", "smooth_l1_loss",
    "binary_cross_entropy", "binary_cross_entropy_with_logits", "hinge_loss", "perceptron_loss",
    "nll_loss", "cross_entropy", "kl_div", "multi_margin_loss", "multiclass_hinge_loss", "log_loss",
    "margin_ranking_loss", "log_ranking_loss", "triplet_margin_loss", "huber_loss", "relu6",
    "interpolate", "group_norm", "instance_norm", "rms_norm", "avg_pool1d", "conv_transpose1d",
    "pixel_shuffle", "gumbel_softmax",
]
# fmt: on
