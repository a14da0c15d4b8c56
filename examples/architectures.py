"""Five convolutional networks, each with the idea that it brought, scaled down for small images.

Each is made from the images' `channels` and `size` (their height and width, 8 or more), the number
of `classes`, and the `width` of its first layer. `resnet18` is the real one, at full size.
"""

from collections import OrderedDict

import tinygrad_nn as tn
from tinygrad_nn import nn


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


def convolution(inputs, outputs, kernel, stride=1):
    """It has no bias, which the batch normalisation after it would subtract again."""
    return nn.Conv2d(inputs, outputs, kernel, stride, padding=kernel // 2, bias=False)


def unit(inputs, outputs, kernel=3, stride=1):
    """Batch normalisation (2015) came after VGG and GoogLeNet, and speeds up both."""
    layer = convolution(inputs, outputs, kernel, stride)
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


class Residual(nn.Module):
    """relu(x + f(x)). Where f changes the shape, a 1 by 1 kernel changes x to match."""

    def __init__(self, inputs, outputs, stride=1):
        super().__init__()
        self.conv1, self.bn1 = convolution(inputs, outputs, 3, stride), nn.BatchNorm2d(outputs)
        self.conv2, self.bn2 = convolution(outputs, outputs, 3), nn.BatchNorm2d(outputs)
        self.downsample = nn.Identity()
        if stride > 1 or inputs != outputs:
            shortcut = convolution(inputs, outputs, 1, stride)
            self.downsample = nn.Sequential(shortcut, nn.BatchNorm2d(outputs))

    def forward(self, x):
        y = self.bn1(self.conv1(x)).relu()
        return (self.downsample(x) + self.bn2(self.conv2(y))).relu()


def resnet(channels, size, classes, width):
    """ResNet (2015): a block learns a correction to its input, and the gradient flows round it."""
    return nn.Sequential(
        unit(channels, width), Residual(width, width),
        Residual(width, 2 * width, stride=2), Residual(2 * width, 4 * width, stride=2),
        nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4 * width, classes),
    )  # fmt: skip


def resnet18(classes=1000):
    """For colour photographs. Its layers have the names that the published weights use."""

    def stage(inputs, outputs, stride):
        return nn.Sequential(Residual(inputs, outputs, stride), Residual(outputs, outputs))

    layers = OrderedDict(
        conv1=convolution(3, 64, 7, stride=2),
        bn1=nn.BatchNorm2d(64),
        relu=nn.ReLU(),
        maxpool=nn.MaxPool2d(3, stride=2, padding=1),
        layer1=stage(64, 64, 1),
        layer2=stage(64, 128, 2),
        layer3=stage(128, 256, 2),
        layer4=stage(256, 512, 2),
        avgpool=nn.AdaptiveAvgPool2d(1),
        flatten=nn.Flatten(),
        fc=nn.Linear(512, classes),
    )
    return nn.Sequential(layers)


ARCHITECTURES = {make.__name__: make for make in (lenet, alexnet, vgg, googlenet, resnet)}
