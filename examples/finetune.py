"""Teach a ResNet-18 that was trained on ImageNet the classes in a folder of your own images.

This is a PyTorch program. Run it unedited: python -m tinygrad_nn examples/finetune.py --data DIR
DIR holds a folder of images for each class. Without it, the program draws some shapes to learn.
"""

import argparse
import random
import sys
import tempfile
from pathlib import Path

import torch
from PIL import Image, ImageDraw
from torch import nn
from torch.utils.data import DataLoader, Subset
from torchvision import datasets, models, transforms


def draw_shapes(root, each=40):
    """Polygons of any colour, size and angle."""
    for name, sides in {"circle": 60, "square": 4, "triangle": 3}.items():
        Path(root, name).mkdir()
        for i in range(each):
            image = Image.new("RGB", (200, 160), tuple(random.choices(range(100), k=3)))
            place = random.randint(85, 115), random.randint(70, 90), random.randint(35, 60)
            colour = tuple(random.choices(range(130, 256), k=3))
            ImageDraw.Draw(image).regular_polygon(place, sides, random.randrange(360), colour)
            image.save(Path(root, name, f"{i}.jpg"))
    return root


def load(root, size):
    """Loaders of four fifths of the images, varied at random, and of the rest as they are."""
    # The mean and the spread of each colour in ImageNet.
    finish = [
        transforms.ToTensor(),
        transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    ]
    vary = [transforms.RandomResizedCrop(size, scale=(0.5, 1)), transforms.RandomHorizontalFlip()]
    fit = [transforms.Resize(size * 8 // 7), transforms.CenterCrop(size)]
    varied = datasets.ImageFolder(root, transforms.Compose(vary + finish))
    plain = datasets.ImageFolder(root, transforms.Compose(fit + finish))
    order, held = torch.randperm(len(plain)).tolist(), len(plain) // 5
    if not held or len(plain.classes) < 2:
        sys.exit(f"{root} needs 2 folders or more, with 5 images or more in all")
    train = DataLoader(Subset(varied, order[held:]), batch_size=16, shuffle=True)
    return train, DataLoader(Subset(plain, order[:held]), batch_size=16), plain.classes


def run_epoch(model, loader, device, optimizer=None):
    """The mean loss and the accuracy. With an optimizer, it also learns."""
    model.train(optimizer is not None)
    total = right = 0
    for images, labels in loader:
        images, labels = images.to(device), labels.to(device)
        with torch.set_grad_enabled(model.training):
            logits = model(images)
            loss = nn.functional.cross_entropy(logits, labels)
        if optimizer:
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        total += loss.item() * len(labels)
        right += (logits.argmax(1) == labels).sum().item()
    return total / len(loader.dataset), right / len(loader.dataset)


def main(scratch):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="a folder with a folder of images for each class")
    parser.add_argument("--epochs", type=int, default=3, help="passes over the training images")
    parser.add_argument("--size", type=int, default=128, help="of an image; ImageNet's is 224")
    parser.add_argument("--untrained", action="store_true", help="start from random weights")
    parser.add_argument("--save", help="where to save the new weights")
    parser.add_argument("--device", default="cpu", help="cpu or cuda")
    parser.add_argument("--seed", type=int, default=0, help="of all random choices")
    args = parser.parse_args()
    random.seed(args.seed)
    torch.manual_seed(args.seed)

    train, held_out, classes = load(args.data or draw_shapes(scratch), args.size)
    print(f"{len(train.dataset)} training images of {', '.join(classes)}")
    model = models.resnet18(weights=None if args.untrained else models.ResNet18_Weights.DEFAULT)
    model.fc = nn.Linear(model.fc.in_features, len(classes))  # ImageNet's had 1000 outputs.
    model.to(args.device)
    # A small rate, so as not to wipe out what the network knows.
    optimizer = torch.optim.SGD(model.parameters(), lr=0.001, momentum=0.9)

    for epoch in range(1, args.epochs + 1):
        loss, _ = run_epoch(model, train, args.device, optimizer)
        held_loss, accuracy = run_epoch(model, held_out, args.device)
        print(f"epoch {epoch}: loss {loss:.4f}; held out {held_loss:.4f}, accuracy {accuracy:.1%}")
    if args.save:
        torch.save(model.state_dict(), args.save)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        try:
            main(scratch)
        except OSError as error:  # A missing folder, a broken image, or no way to the weights.
            sys.exit(str(error))
