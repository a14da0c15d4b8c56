"""L1, L2 and dropout against overfitting.

A large MLP gets 80 noisy points from two half-moons. Left alone it learns the noise by heart: its
training loss keeps falling while its loss on fresh points climbs.
"""

import common
from sklearn.datasets import make_moons
from tqdm import trange

import tinygrad_nn as tn
import tinygrad_nn.nn.functional as F
from tinygrad_nn import nn, optim, study

# The λ of the L1 penalty, the λ of the L2 penalty, and the share of units dropped.
REMEDIES = {"none": (0, 0, 0), "L1": (0.002, 0, 0), "L2": (0, 0.005, 0), "dropout": (0, 0, 0.8)}


def moons(n, seed, device):
    x, y = make_moons(n, noise=0.35, random_state=seed)
    return tn.tensor(x, dtype=tn.float32, device=device), tn.tensor(y, device=device)


@tn.no_grad()
def evaluate(model, x, y):
    scores = model.eval()(x)
    return F.cross_entropy(scores, y).item(), (scores.argmax(1) == y).float().mean().item()


def main(argv=None):
    args = common.Options(__doc__, epochs=500, plot="overfitting.png").start(argv)
    x, y = train = moons(80, args.seed, args.device)
    test = moons(1000, args.seed + 1, args.device)

    result, axes = {}, common.subplots(2, 4, size=(3.6, 3.4), sharey="row")
    for (name, (l1, l2, drop)), (top, bottom) in zip(REMEDIES.items(), axes.T):
        model = nn.Sequential(
            nn.Linear(2, 64), nn.ReLU(), nn.Dropout(drop),
            nn.Linear(64, 64), nn.ReLU(), nn.Dropout(drop),
            nn.Linear(64, 2),
        ).to(args.device)  # fmt: skip
        weights = [p for p in model.parameters() if p.ndim == 2]  # Biases go unpunished.
        optimizer, curves = optim.Adam(model.parameters(), lr=0.005), []
        for epoch in trange(args.epochs, desc=name, leave=False):
            if epoch % 10 == 0:
                curves.append((evaluate(model, *train)[0], evaluate(model, *test)[0]))
            optimizer.zero_grad()
            penalty = l1 * nn.utils.l1_penalty(weights) + l2 * nn.utils.l2_penalty(weights)
            (F.cross_entropy(model.train()(x), y) + penalty).backward()
            optimizer.step()

        (_, seen), (loss, fresh) = evaluate(model, *train), evaluate(model, *test)
        zeros = (tn.cat([w.flatten() for w in weights]).abs() < 0.005).float().mean().item()
        result[name] = {"train": seen, "test": fresh, "test loss": loss, "zeros": zeros}
        print(
            f"{name:8} training accuracy {seen:6.1%}   test accuracy {fresh:.1%}   "
            f"test loss {loss:.2f}   weights near 0 {zeros:.1%}"
        )
        study.plot_boundary(model, x, y, ax=top).set_title(f"{name}: {fresh:.1%} on fresh points")
        bottom.plot(range(0, args.epochs, 10), curves, label=["training loss", "test loss"])
        bottom.set(xlabel="epoch", ylim=(0, 1.5))
    bottom.legend()
    common.save(top, args.plot)
    return result


if __name__ == "__main__":
    main()
