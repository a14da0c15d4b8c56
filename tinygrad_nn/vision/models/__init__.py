"""Networks for ImageNet, with torchvision's layers and its published weights."""

from typing import TYPE_CHECKING

from ...errors import on_first_use
from ..weights import (
    ResNet18_Weights,
    ResNet34_Weights,
    ResNet50_Weights,
    VGG16_Weights,
    VGG19_Weights,
)
from .alexnet import AlexNet, alexnet
from .resnet import ResNet, resnet18, resnet34, resnet50
from .vgg import VGG, vgg16, vgg19

__all__ = [
    "alexnet", "vgg16", "vgg19", "resnet18", "resnet34", "resnet50", "AlexNet", "VGG", "ResNet",
    "VGG16_Weights", "VGG19_Weights", "ResNet18_Weights", "ResNet34_Weights", "ResNet50_Weights",
]  # fmt: skip


if not TYPE_CHECKING:
    __getattr__ = on_first_use(__name__, {})
