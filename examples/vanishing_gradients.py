"""Why deep networks were hard to train, and what cured it.

Each layer multiplies the gradient by its weights and by its activation's slope. A sigmoid's slope
is at most ¼, so the first layers hear nothing. A ReLU's slope is 1 where it is active, which
serves for some depth. Highway and residual layers add a path that skips the product, and go deeper.
"""

import common
from sklearn.datasets import load_digits

import tinygrad_nn as tn
import tinygrad_nn.nn.functional as F
from tinygrad_nn import nn, optim, study
from tinygrad_nn.utils.data import DataLoader, TensorDataset

WIDTH = 32


class Residual(nn.Module):
    """y = x + f(x). The second layer starts small, so that a deep stack does not blow up."""

    def __init__(self):
        super().__init__()
        self.inner, self.outer = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, WIDTH, bias=False)
        nn.init.normal_(self.outer.weight, std=0.02)

    def forward(self, x):
        return x + self.outer(self.inner(x).relu())


def plain(activation):
    layer = nn.Linear(WIDTH, WIDTH)
    nn.init.xavier_uniform_(layer.weight)
    return nn.Sequential(layer, activation)


BLOCKS = {
    "sigmoid": lambda: plain(nn.Sigmoid()),
    "ReLU": lambda: plain(nn.ReLU()),
    "highway": lambda: nn.Highway(WIDTH, gate_bias=-3.0),
    "residual": Residual,
}
CONTESTS = [(8, ["sigmoid", "ReLU"]), (40, ["ReLU", "highway", "residual"])]


def gradient_sizes(model, x, y):
    """The size of the gradient of the weights, from the first block to the last."""
    layers = study.layer_statistics(model, lambda: F.cross_entropy(model(x), y))
    return list({layer.name.split(".")[0]: layer.weight_gradient for layer in layers}.values())


def main(argv=None):
    args = common.Options(__doc__, epochs=12, plot="vanishing_gradients.png").start(argv)
    pixels, labels = load_digits(return_X_y=True)
    x = tn.tensor((pixels - pixels.mean(0)) / 4, dtype=tn.float32, device=args.device)
    y = tn.tensor(labels, device=args.device)
    loader = DataLoader(TensorDataset(x, y), batch_size=50, shuffle=True)

    result = {}
    for (depth, kinds), (left, right) in zip(CONTESTS, common.subplots(2, 2, size=(5.5, 3.6))):
        for kind in kinds:
            blocks = [BLOCKS[kind]() for _ in range(depth)]
            model = nn.Sequential(nn.Linear(64, WIDTH), *blocks, nn.Linear(WIDTH, 10))
            sizes = gradient_sizes(model.to(args.device), x, y)
            optimizer = optim.SGD(model.parameters(), lr=0.02, momentum=0.9)
            losses = tn.fit(
                model, F.cross_entropy, optimizer, loader, epochs=args.epochs, max_grad_norm=1.0
            )["loss"]
            result[kind, depth] = {"gradient": sizes[0], "loss": losses[-1]}
            print(
                f"{depth:2} {kind:8} blocks: the first layer's gradient starts at {sizes[0]:.0e}, "
                f"and the training loss ends at {losses[-1]:.3f}"
            )
            left.semilogy(sizes[1:-1], ".-", label=kind)
            right.plot(range(1, args.epochs + 1), losses)
        left.set(title=f"{depth} blocks: gradient before training", xlabel="block")
        right.set(title=f"{depth} blocks: training loss on digits", xlabel="epoch")
        left.legend()
    common.save(left, args.plot)
    return result


if __name__ == "__main__":
    main()
