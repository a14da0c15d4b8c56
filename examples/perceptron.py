"""The perceptron: its boundary as it moves, its updates against the bound, and where it fails.

If some (w, b) of norm 1 has y·(b + w·x) >= γ for every example, and every |(x, 1)| <= R, then the
perceptron makes at most R²/γ² updates, in whatever order the examples come. If no line separates
the classes, it never settles.
"""

import warnings

import common
import numpy as np
from matplotlib import cm
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC

from tinygrad_nn.estimators import Perceptron


def separable(gap, rng):
    """Points in a square, labelled ±1 by a line, with none closer to that line than `gap`."""
    x = rng.uniform(-1, 1, (100, 2))
    side = x @ [0.6, 0.8] - 0.3
    return x[abs(side) > gap], np.sign(side[abs(side) > gap])


def bound(x, y):
    """R²/γ². The best margin γ is that of a hard-margin SVM on (x, 1)."""
    points = np.c_[x, np.ones(len(x))]
    w = LinearSVC(C=1e6, fit_intercept=False, tol=1e-10).fit(points, y).coef_[0]
    margin = np.min(y * (points @ w)) / np.linalg.norm(w)
    return np.max(np.sum(points**2, 1)) / margin**2


def fit(x, y, passes):
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # We look for it.
        return Perceptron(max_iter=passes).fit(x, y)


def draw(ax, x, y, passes):
    """The points, and the boundary after each update, from yellow to dark blue."""
    ax.scatter(*x.T, c=np.where(y > 0, "C3", "C0"), s=12)
    ax.set(xlim=(-1.05, 1.05), ylim=(-1.05, 1.05))
    xs, ys = np.tile(x, (passes, 1)), np.tile(y, passes)
    # One pass over the first n examples shows where the perceptron stood after example n.
    models = [fit(xs[:n], ys[:n], 1) for n in range(np.argmax(y != y[0]) + 1, len(ys) + 1)]
    moves = {model.n_updates_: (model.coef_[0], model.intercept_[0]) for model in models}
    for (w, b), colour in zip(moves.values(), cm.viridis(np.linspace(1, 0, len(moves)))):
        ax.axline((0, -b / w[1]), slope=-w[0] / w[1], color=colour, linewidth=1)
    ax.lines[-1].set_linewidth(3)


def main(argv=None):
    options = common.Options(__doc__, epochs=100, plot="perceptron.png", device=False)
    args = options.start(argv)
    rng = np.random.default_rng(args.seed)
    (moving, counted), (restless, mistakes) = common.subplots(2, 2, size=(5.5, 4.5))

    print("  gap  passes  updates   bound  margin found")
    gaps, updates, bounds = [0.02, 0.05, 0.1, 0.2, 0.4], [], []
    for gap in gaps:
        x, y = separable(gap, rng)
        model = fit(x, y, args.epochs)
        updates.append(model.n_updates_)
        bounds.append(bound(x, y))
        print(f"{gap:5}{model.n_iter_:8}{updates[-1]:9}{bounds[-1]:8.0f}{model.margin_:14.3f}")
    counted.semilogy(gaps, bounds, "o--", label="the bound R²/γ²")
    counted.semilogy(gaps, updates, "o-", label="updates made")
    counted.set(title="A narrower gap takes more updates", xlabel="gap")
    counted.legend()

    x, y = separable(0.08, rng)
    model = fit(x, y, args.epochs)
    draw(moving, x, y, model.n_iter_)
    moving.set_title("Separable: the boundary after each update")

    y[:5] *= -1
    noisy = fit(x, y, args.epochs)
    print(f"with 5 labels flipped, pass {noisy.n_iter_} still makes {noisy.updates_[-1]} mistakes")
    draw(restless, x, y, 2)
    restless.set_title("Not separable: the first two passes")
    for name, fitted in (("separable", model), ("not separable", noisy)):
        mistakes.plot(range(1, fitted.n_iter_ + 1), fitted.updates_, label=name)
    mistakes.set(title="Mistakes in each pass", xlabel="pass", ylim=0)
    mistakes.legend()
    common.save(moving, args.plot)
    return {"updates": updates, "bounds": bounds, "settled": [model.converged_, noisy.converged_]}


if __name__ == "__main__":
    main()
