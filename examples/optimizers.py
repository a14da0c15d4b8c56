"""Five optimizers side by side, on a convex surface and on one with four hollows.

In the narrow convex valley all are bound for the same minimum, and differ in how fast they go. On
the other surface, where one ends depends on its path, and only one hollow is the deepest.
"""

from functools import partial

import common

import tinygrad_nn as tn
from tinygrad_nn import optim, study

OPTIMIZERS = {
    "SGD": partial(optim.SGD, lr=0.09),
    "momentum": partial(optim.SGD, lr=0.03, momentum=0.9),
    "AdaGrad": partial(optim.Adagrad, lr=0.5),
    "RMSProp": partial(optim.RMSprop, lr=0.05),
    "Adam": partial(optim.Adam, lr=0.3),
}


def valley(w):
    """Its minimum is 0, at (0, 0)."""
    return 0.2 * (w[0] + 0.2 * w[1]) ** 2 + 9 * (w[1] - 0.2 * w[0]) ** 2


def hollows(w):
    """Its minima are near (±1, ±1), and the deepest is 0, at (1, 1)."""
    return (0.5 * (w * w - 1) ** 2 + 0.08 * (w - 1) ** 2).sum()


def descend(surface, start, make, steps):
    """The height before each step."""
    w, heights = start.clone().requires_grad_(), []
    optimizer = make([w])
    for _ in range(steps):
        optimizer.zero_grad()
        height = surface(w)
        height.backward()
        optimizer.step()
        heights.append(height.item())
    return heights


def main(argv=None):
    options = common.Options(__doc__, plot="optimizers.png")
    options.number("--steps", 150, "for each optimizer")
    args = options.start(argv)

    result, axes = {}, common.subplots(2, 2, size=(6, 4.5))
    cases = {"convex": (valley, [-4.0, 0.5]), "non-convex": (hollows, [-2.2, -1.7])}
    for (title, (surface, start)), (top, bottom) in zip(cases.items(), axes.T):
        start, result[title] = tn.tensor(start, device=args.device), {}
        study.plot_surface(surface, start, OPTIMIZERS, steps=args.steps, ax=top).set_title(title)
        print(f"{title}: the loss starts at {surface(start).item():.2f}, and can reach 0")
        for name, make in OPTIMIZERS.items():
            heights = descend(surface, start, make, args.steps)
            result[title][name] = heights[-1]
            print(f"  {name:10}{heights[-1]:.5f}")
            bottom.plot(heights)
        bottom.set(xlabel="step", ylabel="loss", yscale="log", ylim=(1e-6, 100))
    common.save(top, args.plot)
    return result


if __name__ == "__main__":
    main()
