"""torchvision's published weights, from timm's copies of them on the Hugging Face Hub."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from enum import Enum
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from ..arrays.dtypes import float32
from ..errors import require
from ..nn import Module
from ..serialization import load
from ..tensors.tensor import Tensor
from .transforms import v2

M = TypeVar("M", bound=Module)
# timm has other names for VGG's dense layers, and holds the first two as convolutions.
_DENSE = {
    "pre_logits.fc1": "classifier.0",
    "pre_logits.fc2": "classifier.3",
    "head.fc": "classifier.6",
}


def _download(repository: str, name: str) -> str:
    """The path of the file in huggingface_hub's cache."""
    try:
        return str(require("huggingface_hub", "vision").hf_hub_download(repository, name))
    except OSError as error:
        raise OSError(f"cannot get {repository} from the Hugging Face Hub: {error}") from error


class Weights(Enum):
    """Each member is (its repository, the size to which its images are scaled before cropping)."""

    def get_state_dict(self, progress: bool = True, check_hash: bool = False) -> dict[str, Tensor]:
        """The weights, under torchvision's names. They are downloaded the first time."""
        state = {}
        for key, value in load(_download(self.value[0], "model.safetensors")).items():
            layer, _, kind = key.rpartition(".")
            flatten = layer in _DENSE and value.ndim == 4
            state[f"{_DENSE.get(layer, layer)}.{kind}"] = value.flatten(1) if flatten else value
        return state

    def transforms(self) -> v2.Compose:
        """What prepares an image, or a batch of them, as the network's test images were."""
        return v2.Compose([
            v2.Resize(self.value[1]), v2.CenterCrop(224), v2.ToImage(), v2.ToDtype(float32, True),
            v2.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
        ])  # fmt: skip

    @cached_property
    def meta(self) -> dict[str, Any]:
        """Under "categories", the names of ImageNet's classes, from another model's settings."""
        settings = json.loads(Path(_download("microsoft/resnet-50", "config.json")).read_bytes())
        names = settings["id2label"]
        return {"categories": [names[str(i)].split(",")[0] for i in range(len(names))]}

    def __repr__(self) -> str:
        return str(self)


class ResNet18_Weights(Weights):
    """`IMAGENET1K_V1`, which is the `DEFAULT`."""

    IMAGENET1K_V1 = DEFAULT = ("timm/resnet18.tv_in1k", 256)


class ResNet34_Weights(Weights):
    """`IMAGENET1K_V1`, which is the `DEFAULT`."""

    IMAGENET1K_V1 = DEFAULT = ("timm/resnet34.tv_in1k", 256)


class ResNet50_Weights(Weights):
    """`IMAGENET1K_V1`, and the better `IMAGENET1K_V2`, which is the `DEFAULT`."""

    IMAGENET1K_V1 = ("timm/resnet50.tv_in1k", 256)
    IMAGENET1K_V2 = DEFAULT = ("timm/resnet50.tv2_in1k", 232)


class VGG16_Weights(Weights):
    """`IMAGENET1K_V1`, which is the `DEFAULT`."""

    IMAGENET1K_V1 = DEFAULT = ("timm/vgg16.tv_in1k", 256)


class VGG19_Weights(Weights):
    """`IMAGENET1K_V1`, which is the `DEFAULT`."""

    IMAGENET1K_V1 = DEFAULT = ("timm/vgg19.tv_in1k", 256)


def build(
    make: Callable[..., M],
    args: Sequence[Any],
    kwargs: dict[str, Any],
    kind: type[Weights],
    weights: Any,
    **if_trained: Any,
) -> M:
    """`make(*args, **kwargs)`, holding `weights`: None, a member of `kind`, or a member's name."""
    if kwargs.pop("pretrained", False) or weights is True:  # The older way to ask.
        weights = "IMAGENET1K_V1" if weights in (None, True) else weights
    if weights is None or weights is False:
        return make(*args, **kwargs)
    if isinstance(weights, str):
        weights = kind.__members__.get(weights.removeprefix(f"{kind.__name__}."), weights)
    if not isinstance(weights, kind):
        names = ", ".join(f"{kind.__name__}.{name}" for name in kind.__members__)
        raise ValueError(f"weights must be None or one of {names}, not {weights!r}")
    if kwargs.get("num_classes", 1000) != 1000:
        raise ValueError(
            f"{weights} has 1000 classes, not num_classes={kwargs['num_classes']}; load it as it "
            "is, and then replace the last layer"
        )
    state = weights.get_state_dict()
    model = make(*args, **kwargs | if_trained)
    model.load_state_dict(state)
    return model
