"""VGG (Simonyan and Zisserman, 2014, "Very deep convolutional networks")."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ... import nn
from ...tensors.tensor import Tensor
from ..weights import VGG16_Weights, VGG19_Weights, build


class VGG(nn.Module):
    """`features`, which ends in 512 channels, and then three dense layers."""

    def __init__(
        self,
        features: nn.Module,
        num_classes: int = 1000,
        init_weights: bool = True,
        dropout: float = 0.5,
    ) -> None:
        super().__init__()
        self.features = features
        self.avgpool = nn.AdaptiveAvgPool2d((7, 7))
        self.classifier = nn.Sequential(
            nn.Linear(512 * 7 * 7, 4096), nn.ReLU(True), nn.Dropout(dropout),
            nn.Linear(4096, 4096), nn.ReLU(True), nn.Dropout(dropout),
            nn.Linear(4096, num_classes),
        )  # fmt: skip
        for layer in self.modules() if init_weights else ():
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")
            elif isinstance(layer, nn.Linear):
                nn.init.normal_(layer.weight, 0, 0.01)
            if isinstance(layer, nn.Conv2d | nn.Linear) and layer.bias is not None:
                nn.init.zeros_(layer.bias)

    def forward(self, x: Tensor) -> Any:
        return self.classifier(self.avgpool(self.features(x)).flatten(1))


def _vgg(depths: Sequence[int], **kwargs: Any) -> VGG:
    """Five stages of 3 by 3 convolutions. Each ends by halving the image."""
    layers: list[nn.Module] = []
    channels = 3
    for width, depth in zip((64, 128, 256, 512, 512), depths):
        for _ in range(depth):
            layers += [nn.Conv2d(channels, width, 3, padding=1), nn.ReLU(True)]
            channels = width
        layers.append(nn.MaxPool2d(2, 2))
    return VGG(nn.Sequential(*layers), **kwargs)


def vgg16(weights: Any = None, progress: bool = True, **kwargs: Any) -> VGG:
    """13 convolutions and 3 dense layers. The weights take 553 MB."""
    return build(_vgg, [(2, 2, 3, 3, 3)], kwargs, VGG16_Weights, weights, init_weights=False)


def vgg19(weights: Any = None, progress: bool = True, **kwargs: Any) -> VGG:
    """16 convolutions and 3 dense layers. The weights take 575 MB."""
    return build(_vgg, [(2, 2, 4, 4, 4)], kwargs, VGG19_Weights, weights, init_weights=False)
