"""XOR three ways: a linear model fails, a hand-made map rescues it, and an MLP learns its own map.

The first two differ only in what they see: (x1, x2), or (x1·x2, x1 + x2).
"""

import common

import tinygrad_nn as tn
import tinygrad_nn.nn.functional as F
from tinygrad_nn import nn, optim, study


class HandMadeMap(nn.Module):
    def forward(self, x):
        return tn.stack([x[:, 0] * x[:, 1], x[:, 0] + x[:, 1]], 1)


def main(argv=None):
    args = common.Options(__doc__, epochs=500, plot="xor.png").start(argv)
    x = tn.tensor([[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]], device=args.device)
    y = tn.tensor([[0.0], [1.0], [1.0], [0.0]], device=args.device)
    models = {
        "linear": nn.Linear(2, 1),
        "hand-made map": nn.Sequential(HandMadeMap(), nn.Linear(2, 1)),
        "MLP": nn.Sequential(nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, 1)),
    }

    losses, axes = {}, common.subplots(1, 3, size=(4, 4))
    for (name, model), ax in zip(models.items(), axes):
        optimizer = optim.Adam(model.to(args.device).parameters(), lr=0.05)
        for _ in range(args.epochs):
            optimizer.zero_grad()
            loss = F.binary_cross_entropy_with_logits(model(x), y)
            loss.backward()
            optimizer.step()
        losses[name] = loss.item()
        outputs = "  ".join(f"{p:.2f}" for p in model(x).sigmoid().flatten().tolist())
        print(f"{name:14} loss {losses[name]:.3f}   P(1) at 00, 01, 10, 11:  {outputs}")
        study.plot_boundary(model, x, y, ax=ax).collections[-1].set_sizes([150])
        ax.set(title=f"{name}: loss {losses[name]:.3f}", xlabel="x1", ylabel="x2")
    print("A loss of log 2 = 0.693 is a coin toss: no line can do better.")
    common.save(ax, args.plot)
    return losses


if __name__ == "__main__":
    main()
