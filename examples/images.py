"""Classify images with LeNet, AlexNet, VGG, GoogLeNet or ResNet, from architectures.py.

By default the images are scikit-learn's 8 by 8 digits. The test images are only reported on: the
model that counts is the one after the last epoch.
"""

import sys
import time

import common
from architectures import ARCHITECTURES
from sklearn.datasets import load_digits

import tinygrad_nn as tn
import tinygrad_nn.nn.functional as F
from tinygrad_nn import optim, study
from tinygrad_nn.training import accuracy
from tinygrad_nn.utils.data import DataLoader, TensorDataset
from tinygrad_nn.vision import datasets, transforms

DATASETS = {
    "mnist": datasets.MNIST,
    "fashion-mnist": datasets.FashionMNIST,
    "cifar-10": datasets.CIFAR10,
}


def load(args):
    """The training set, the test set and the names of the classes. Pixels run from -1 to 1."""
    if args.dataset == "digits":
        digits = load_digits()
        x, y = tn.tensor(digits.images[:, None] / 8 - 1, dtype=tn.float32), tn.tensor(digits.target)
        test = tn.arange(len(x)) % 5 == 0
        return TensorDataset(x[~test], y[~test]), TensorDataset(x[test], y[test]), "0123456789"
    transform = transforms.Compose([transforms.ToTensor(), transforms.Normalize(0.5, 0.5)])
    folder = args.data or "data"
    try:
        train, test = (
            DATASETS[args.dataset](folder, part, transform, download=args.download)
            for part in (True, False)
        )
    except FileNotFoundError:
        sys.exit(f"{args.dataset} is not in {folder}; give --data DIR, or --download")
    except (OSError, ValueError) as error:
        sys.exit(str(error))
    return train, test, train.classes


def main(argv=None):
    options = common.Options(__doc__, epochs=10, plot="images.png")
    options.add_argument("--model", choices=ARCHITECTURES, default="resnet", help="the network")
    options.add_argument("--dataset", choices=["digits", *DATASETS], default="digits", help="which")
    options.add_argument("--data", help="the folder with its files, if that is not ./data")
    options.add_argument("--download", action="store_true", help="fetch them if they are missing")
    options.number("--width", 16, "channels in the first layer")
    options.number("--batch", 64, "images in a step")
    options.number("--lr", 0.003, "AdamW's highest learning rate")
    args = options.start(argv)
    if args.data and args.dataset == "digits":
        options.error("say which --dataset is in that folder")

    started = time.perf_counter()
    train, test, names = load(args)
    images, labels = next(iter(DataLoader(test, batch_size=12)))
    model = ARCHITECTURES[args.model](images.size(1), images.size(2), len(names), args.width)
    print(study.summary(model, images[:1], depth=1))
    model.to(args.device)

    loader = DataLoader(train, min(args.batch, len(train)), shuffle=True, drop_last=True)
    optimizer = optim.AdamW(model.parameters(), args.lr, weight_decay=0.1)
    steps = args.epochs * len(loader)
    # The rate climbs for the first tenth of the steps, and then falls to 0.
    schedule = optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min(10 * (step + 1) / steps, (1 - step / steps) / 0.9, 1)
    )
    history = tn.fit(
        model, F.cross_entropy, optimizer, loader, DataLoader(test, args.batch),
        epochs=args.epochs, metrics={"accuracy": accuracy},
        scheduler=schedule, schedule_every="step",
    )  # fmt: skip
    if history.stopped == "interrupted":
        sys.exit("stopped by Ctrl-C")
    result = history["val_accuracy"][-1]
    print(f"test accuracy: {result:.2%}, after {time.perf_counter() - started:.0f} s")

    left, right = common.subplots(1, 2, size=(5.5, 4))
    for key, label in (("accuracy", "training"), ("val_accuracy", "test")):
        left.plot(range(1, args.epochs + 1), history[key], ".-", label=label)
    left.set(title=f"{args.model} on {args.dataset}", xlabel="epoch", ylabel="accuracy")
    left.legend()
    right.axis("off")
    guesses = model(images.to(args.device)).argmax(1).tolist()
    for i, (image, label, guess) in enumerate(zip(images, labels.tolist(), guesses)):
        ax = right.inset_axes((i % 4 / 4, 0.68 - i // 4 / 3, 0.23, 0.25), xticks=[], yticks=[])
        ax.imshow(image.permute(1, 2, 0).squeeze() / 2 + 0.5, cmap="gray")
        ax.set_title(names[guess], color="green" if guess == label else "red", size=9)
    common.save(left, args.plot)
    return result


if __name__ == "__main__":
    main()
