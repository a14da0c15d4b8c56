"""Universal approximation: one hidden layer fits any curve if it is wide, and depth saves units.

The first row trains wider and wider layers on a smooth curve. The second spends 10 ReLUs on a
zigzag. Side by side, each adds one straight piece; but a layer folds all that came before it, so in
depth the pieces multiply. Those weights are set by hand: that a network exists does not mean that
gradient descent finds it.
"""

import common
from tqdm import trange

import tinygrad_nn as tn
import tinygrad_nn.nn.functional as F
from tinygrad_nn import nn, optim


def trained(width, x, y, epochs):
    """One layer of tanh units. Each is a soft step, and they start evenly spread over [0, 1]."""
    model = nn.Sequential(nn.Linear(1, width), nn.Tanh(), nn.Linear(width, 1))
    with tn.no_grad():
        model[0].weight.fill_(width)
        model[0].bias.copy_(-0.5 - tn.arange(width))
    optimizer = optim.Adam(model.to(x.device).parameters(), lr=0.05)
    schedule = optim.lr_scheduler.CosineAnnealingLR(optimizer, epochs)
    for _ in trange(epochs, leave=False):
        optimizer.zero_grad()
        F.mse_loss(model(x), y).backward()
        optimizer.step()
        schedule.step()
    return model


def fold(units):
    """A zigzag from [0, 1] onto [0, 1]: unit i turns the line round at x = i / units."""
    model = nn.Sequential(nn.Linear(1, units), nn.ReLU(), nn.Linear(units, 1, bias=False))
    with tn.no_grad():
        model[0].weight.fill_(units)
        model[0].bias.copy_(-tn.arange(units))
        model[2].weight.copy_(tn.tensor([[1] + [2 * (-1) ** i for i in range(1, units)]]))
    return model


def main(argv=None):
    args = common.Options(__doc__, epochs=2000, plot="approximation.png").start(argv)
    x = tn.linspace(0, 1, 801, device=args.device)[:, None]
    curve = tn.sin(16 * x * x) * (1 - x / 2)
    errors, pieces, (top, bottom) = {}, {}, common.subplots(2, 3, size=(4, 3))

    for width, ax in zip((2, 4, 32), top):
        y = trained(width, x[::4], curve[::4], args.epochs)(x).detach()
        errors[width] = F.mse_loss(y, curve).item()
        print(title := f"1 layer of {width}: mean squared error {errors[width]:.5f}")
        ax.plot(x.cpu(), curve.cpu(), color="0.8", linewidth=4)
        ax.plot(x.cpu(), y.cpu())
        ax.set_title(title, size=11)

    for (depth, width), ax in zip([(1, 10), (2, 5), (5, 2)], bottom):
        y = nn.Sequential(*(fold(width) for _ in range(depth))).to(args.device)(x).detach()
        rising = y[1:] > y[:-1]
        pieces[depth] = 1 + (rising[1:] != rising[:-1]).sum().item()
        print(title := f"depth {depth}, width {width}: {pieces[depth]} pieces from 10 units")
        ax.plot(x.cpu(), y.cpu())
        ax.set_title(title, size=11)
    common.save(ax, args.plot)
    return {"errors": errors, "pieces": pieces}


if __name__ == "__main__":
    main()
