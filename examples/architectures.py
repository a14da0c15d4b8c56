"""Five convolutional networks, each with the idea that it brought, scaled down for small images.

Each is made from the images' `channels` and `size` (their height and width, 8 or more), the number
of `classes`, and the `width` of its first layer. `vision.models` has the real ones, at full size.
"""

import tinygrad_nn as tn
from tinygrad_nn import nn
from tinygrad_nn.vision.models.resnet import BasicBlock, stage


def lenet(channels, size, classes, width):
    """LeNet (1998): convolutions share their weights across the image, and pooling shrinks it."""
    return nn.Sequential(
        nn.Conv2d(channels, width, 5, padding=2), nn.Tanh(), nn.AvgPool2d(2),
        nn.Conv2d(width, 2 * width, 5, padding=2), nn.Tanh(), nn.AvgPool2d(2),
        nn.Flatten(),
        nn.Linear(2 * width * (size // 4) ** 2, 120), nn.Tanh(),
        nn.Linear(120, 84), nn.Tanh(),
        nn.Linear(84, classes),
    )  # fmt: skip


def alexnet(channels, size, classes, width):
    """AlexNet (2012): deeper, with ReLU to train faster and dropout to overfit less."""
    model = nn.Sequential(
        nn.Conv2d(channels, width, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2),
        nn.Conv2d(width, 2 * width, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2),
        nn.Conv2d(2 * width, 4 * width, 3, padding=1), nn.ReLU(),
        nn.Conv2d(4 * width, 4 * width, 3, padding=1), nn.ReLU(),
        nn.Conv2d(4 * width, 2 * width, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(2 * width * (size // 8) ** 2, 256), nn.ReLU(), nn.Dropout(0.3),
        nn.Linear(256, 256), nn.ReLU(), nn.Dropout(0.3),
        nn.Linear(256, classes),
    )  # fmt: skip
    for layer in model:
        if isinstance(layer, nn.Conv2d):  # Without this, the signal fades with each layer.
            nn.init.kaiming_normal_(layer.weight)
    return model


def unit(inputs, outputs, kernel=3, stride=1):
    """Batch normalisation (2015) came after VGG and GoogLeNet, and speeds up both."""
    # It has no bias, which the normalisation would subtract again.
    layer = nn.Conv2d(inputs, outputs, kernel, stride, padding=kernel // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), nn.ReLU())


def vgg(channels, size, classes, width):
    """VGG (2014): only 3 by 3 kernels. Two of them see as far as a 5 by 5, with fewer weights."""
    return nn.Sequential(
        unit(channels, width), unit(width, width), nn.MaxPool2d(2),
        unit(width, 2 * width), unit(2 * width, 2 * width), nn.MaxPool2d(2),
        unit(2 * width, 4 * width), unit(4 * width, 4 * width), nn.MaxPool2d(2, ceil_mode=True),
        nn.Flatten(),
        nn.Linear(4 * width * ((size // 4 + 1) // 2) ** 2, 128), nn.ReLU(), nn.Dropout(0.2),
        nn.Linear(128, classes),
    )  # fmt: skip


class Inception(nn.Module):
    """Four branches of n channels each. The 1 by 1 kernels make the larger ones cheap."""

    def __init__(self, inputs, n):
        super().__init__()
        self.branches = nn.ModuleList(
            [
                unit(inputs, n, 1),
                nn.Sequential(unit(inputs, n, 1), unit(n, n, 3)),
                nn.Sequential(unit(inputs, n, 1), unit(n, n, 5)),
                nn.Sequential(nn.MaxPool2d(3, stride=1, padding=1), unit(inputs, n, 1)),
            ]
        )

    def forward(self, x):
        return tn.cat([branch(x) for branch in self.branches], 1)


def googlenet(channels, size, classes, width):
    """GoogLeNet (2014): kernels of several sizes at once, and an average for the dense layers."""
    return nn.Sequential(
        unit(channels, width), nn.MaxPool2d(2),
        Inception(width, width), nn.MaxPool2d(2),
        Inception(4 * width, width), Inception(4 * width, 2 * width),
        nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(0.2), nn.Linear(8 * width, classes),
    )  # fmt: skip


def resnet(channels, size, classes, width):
    """ResNet (2015): a block learns a correction to its input, and the gradient flows round it."""
    return nn.Sequential(
        unit(channels, width), BasicBlock(width, width),
        *stage(BasicBlock, width, 2 * width, depth=1, stride=2),
        *stage(BasicBlock, 2 * width, 4 * width, depth=1, stride=2),
        nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4 * width, classes),
    )  # fmt: skip


ARCHITECTURES = {make.__name__: make for make in (lenet, alexnet, vgg, googlenet, resnet)}
