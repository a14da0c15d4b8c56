"""Name what is in a photograph, with a ResNet-18 that was trained on ImageNet in PyTorch.

The weights (47 MB) come from the Hugging Face Hub on the first run. Without arguments, it looks at
two photographs that come with scikit-learn. One is of a dahlia, which is not among ImageNet's
1000 classes: see how sure the network is of its wrong answer.
"""

import sys
from pathlib import Path

import common
from sklearn.datasets import load_sample_images

import tinygrad_nn as tn
from tinygrad_nn.vision import io, models


def main(argv=None):
    options = common.Options(__doc__, plot="pretrained.png")
    options.add_argument("photographs", nargs="*", help="files in any format that Pillow reads")
    args = options.start(argv)
    paths = args.photographs or load_sample_images().filenames
    weights = models.ResNet18_Weights.DEFAULT
    try:
        photographs = [io.read_image(path, "RGB", apply_exif_orientation=True) for path in paths]
        model, names = models.resnet18(weights=weights), weights.meta["categories"]
    except OSError as error:
        sys.exit(str(error))
    model.to(args.device).eval()
    prepare = weights.transforms()  # Scales, crops and normalises, as in the network's own tests.

    result, axes = [], common.subplots(1, min(len(paths), 6), size=(3.5, 3.8), squeeze=False)[0]
    for path, pixels in zip(paths, photographs):
        with tn.no_grad():
            chances, classes = model(prepare(pixels)[None].to(args.device))[0].softmax(0).topk(5)
        result.append({names[i]: p for i, p in zip(classes.tolist(), chances.tolist())})
        print(f"{Path(path).name}:", ", ".join(f"{name} {p:.1%}" for name, p in result[-1].items()))
    for pixels, guesses, ax in zip(photographs, result, axes):
        ax.imshow(pixels.permute(1, 2, 0))
        ax.set(title="{} ({:.0%})".format(*next(iter(guesses.items()))), xticks=[], yticks=[])
    common.save(ax, args.plot)
    return result


if __name__ == "__main__":
    main()
