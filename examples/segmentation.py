"""A fully convolutional network gives each pixel a class: background, disc, square or cross.

The shapes are drawn at random, in random greys under noise, so one pixel says nothing of its class.
The network shrinks the picture to see whole shapes, then grows it back, with skip connections for
the detail. It has no dense layer, so it is tested on larger pictures than it was trained on.
"""

import common
import numpy as np
from architectures import unit
from tqdm import trange

import tinygrad_nn as tn
import tinygrad_nn.nn.functional as F
from tinygrad_nn import nn, optim

CLASSES = ["background", "disc", "square", "cross"]


def draw(count, size, rng):
    """Pictures [count, 1, size, size], and the class of each of their pixels."""
    pictures, classes = np.zeros((count, size, size)), np.zeros((count, size, size), np.int64)
    rows, columns = np.indices((size, size))
    for _ in range(size * size // 400):
        y, x = rng.uniform(3, size - 3, (2, count, 1, 1))
        radius, kind = rng.uniform(4, 7, (count, 1, 1)), rng.integers(1, 4, (count, 1, 1))
        dy, dx = abs(rows - y) / radius, abs(columns - x) / radius
        square = np.maximum(dy, dx) < 1
        shapes = [dy**2 + dx**2 < 1, square, square & (np.minimum(dy, dx) < 0.35)]
        inside = np.choose(kind - 1, shapes)
        pictures = np.where(inside, rng.uniform(0.5, 1.5, (count, 1, 1)), pictures)
        classes = np.where(inside, kind, classes)
    pictures += rng.normal(0, 0.15, pictures.shape)
    return tn.tensor(pictures[:, None], dtype=tn.float32), tn.tensor(classes)


class Segmenter(nn.Module):
    def __init__(self):
        super().__init__()
        self.fine = unit(1, 16)
        self.middle = nn.Sequential(unit(16, 32, stride=2), unit(32, 32))
        self.coarse = nn.Sequential(unit(32, 32, stride=2), unit(32, 32))
        self.to_middle = nn.ConvTranspose2d(32, 32, 2, stride=2)
        self.to_fine = nn.Sequential(unit(32, 32), nn.ConvTranspose2d(32, 16, 2, stride=2))
        self.output = nn.Sequential(unit(16, 16, 1), nn.Conv2d(16, len(CLASSES), 1))

    def forward(self, x):
        fine = self.fine(x)
        middle = self.middle(fine)
        middle = middle + self.to_middle(self.coarse(middle))
        return self.output(fine + self.to_fine(middle))


def main(argv=None):
    options = common.Options(__doc__, plot="segmentation.png")
    options.number("--steps", 600, "of training, each on 16 fresh pictures")
    args = options.start(argv)
    rng, model = np.random.default_rng(args.seed), Segmenter().to(args.device)
    optimizer = optim.Adam(model.parameters(), lr=0.01)
    schedule = optim.lr_scheduler.CosineAnnealingLR(optimizer, args.steps)

    @tn.compile
    def step(pictures, classes):
        optimizer.zero_grad()
        loss = F.cross_entropy(model(pictures), classes)
        loss.backward()
        optimizer.step()
        return loss.detach()

    for _ in (progress := trange(args.steps, unit="step")):
        pictures, classes = draw(16, 32, rng)
        loss = step(pictures.to(args.device), classes.to(args.device))
        schedule.step()
        progress.set_postfix(loss=loss.item(), refresh=False)

    pictures, truth = draw(50, 48, rng)
    with tn.no_grad():
        found = model.eval()(pictures.to(args.device)).argmax(1).cpu()
    overlap = {
        name: (((found == i) & (truth == i)).sum() / ((found == i) | (truth == i)).sum()).item()
        for i, name in enumerate(CLASSES)
    }
    print("intersection over union:", ", ".join(f"{name} {x:.2f}" for name, x in overlap.items()))

    axes = common.subplots(3, 6, size=(2, 2), subplot_kw={"xticks": [], "yticks": []})
    for i, column in enumerate(axes.T):
        column[0].imshow(pictures[i, 0], cmap="gray")
        for ax, classes in zip(column[1:], (truth, found)):
            ax.imshow(classes[i], vmin=0, vmax=3, interpolation="nearest")
    for ax, name in zip(axes[:, 0], ("picture", "truth", "network")):
        ax.set_ylabel(name)
    common.save(ax, args.plot)
    return overlap


if __name__ == "__main__":
    main()
