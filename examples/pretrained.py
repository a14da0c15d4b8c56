"""Name what is in a photograph, with a ResNet-18 that was trained on ImageNet in PyTorch.

The weights (47 MB, timm/resnet18.a1_in1k) come from the Hugging Face Hub on the first run. Without
arguments, it looks at two photographs that come with scikit-learn.
"""

import json
import sys
from pathlib import Path

import common
import numpy as np
from architectures import resnet18
from huggingface_hub import hf_hub_download
from PIL import Image, ImageOps
from sklearn.datasets import load_sample_images

import tinygrad_nn as tn
from tinygrad_nn.vision import transforms

# The mean and the spread of each colour in ImageNet.
PREPARE = transforms.Compose(
    [transforms.ToTensor(), transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))]
)


def read_photograph(path):
    """The middle of it, upright, as 224 by 224 colour pixels."""
    try:
        with Image.open(path) as image:
            upright = ImageOps.exif_transpose(image).convert("RGB")
    except OSError as error:
        sys.exit(f"cannot read {path} as a picture: {error}")
    return np.array(ImageOps.fit(upright, (236, 236)))[6:-6, 6:-6]


def download():
    """The weights, and the names of ImageNet's classes, which another model's settings list."""
    try:
        weights = hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
        settings = hf_hub_download("microsoft/resnet-50", "config.json")
    except OSError as error:
        sys.exit(f"cannot download the model from the Hugging Face Hub: {error}")
    names = json.loads(Path(settings).read_bytes())["id2label"]
    return tn.load(weights), [names[str(i)].split(",")[0] for i in range(len(names))]


def main(argv=None):
    options = common.Options(__doc__, plot="pretrained.png")
    options.add_argument("photographs", nargs="*", help="files in any format that Pillow reads")
    args = options.start(argv)
    paths = args.photographs or load_sample_images().filenames
    photographs = [read_photograph(path) for path in paths]

    weights, names = download()
    model = resnet18()
    model.load_state_dict(weights)
    model.to(args.device).eval()

    result, axes = [], common.subplots(1, min(len(paths), 6), size=(3.5, 3.8), squeeze=False)[0]
    for path, pixels in zip(paths, photographs):
        with tn.no_grad():
            chances, classes = model(PREPARE(pixels)[None].to(args.device))[0].softmax(0).topk(5)
        result.append({names[i]: p for i, p in zip(classes.tolist(), chances.tolist())})
        print(f"{Path(path).name}:", ", ".join(f"{name} {p:.1%}" for name, p in result[-1].items()))
    for pixels, guesses, ax in zip(photographs, result, axes):
        ax.imshow(pixels)
        ax.set(title="{} ({:.0%})".format(*next(iter(guesses.items()))), xticks=[], yticks=[])
    common.save(ax, args.plot)
    return result


if __name__ == "__main__":
    main()
