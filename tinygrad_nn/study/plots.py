"""Plots, drawn with matplotlib. Each returns the axes that it drew on."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ..arrays.namespace import Array
from ..autograd import grad
from ..autograd.sketch import host_values
from ..engine.mode import enable_grad, no_grad
from ..errors import ShapeError, require
from ..nn.module import Module
from ..tensors.creation import as_tensor, tensor
from ..tensors.tensor import Tensor
from .layers import layer_statistics
from .probing import evaluating
from .tracing import gradient_through_time


def _axes(ax: Any, count: int = 1, size: tuple[float, float] = (5.5, 4.5)) -> Any:
    if ax is not None:
        return ax
    pyplot = require("matplotlib.pyplot", "plot")
    return pyplot.subplots(1, count, figsize=size, layout="constrained")[1]


def plot_layers(model: Module, loss: Callable[[], Tensor], *, axes: Any = None) -> Any:
    """Plot `layer_statistics` on three axes: outputs, gradients, and dead or saturated units."""
    layers = layer_statistics(model, loss)
    axes, places = _axes(axes, 3, (12, 3.5)), range(len(layers))

    def column(field: str) -> Array:
        return np.array([getattr(layer, field) for layer in layers], float)  # None becomes NaN.

    axes[0].plot(column("activation"), "o-")
    axes[0].set(title="Size of each layer's output (RMS)", yscale="log")
    axes[1].plot(column("gradient"), "o-", label="of the output")
    axes[1].plot(column("weight_gradient"), "s--", label="of the parameters")
    axes[1].set(title="Size of the gradient (RMS)", yscale="log")
    axes[2].bar(places, np.nan_to_num(column("dead")), label="dead (ReLU)")
    axes[2].bar(places, np.nan_to_num(column("saturated")), label="saturated (tanh, sigmoid)")
    axes[2].set(title="Share that passes no gradient", ylim=(0, 1))
    for ax in axes:
        ax.set_xticks(places, [layer.name for layer in layers], rotation=90, parse_math=False)
    for ax in axes[1:]:
        ax.legend()
    return axes


def plot_through_time(losses: Tensor | Mapping[str, Tensor], *, ax: Any = None) -> Any:
    """Plot `gradient_through_time` for a loss or, to compare models, for several losses by name."""
    curves: dict[str, list[float]] = {}
    for model, loss in losses.items() if isinstance(losses, Mapping) else [("", losses)]:
        if not (sizes := gradient_through_time(loss)):
            raise ValueError(
                f"plot_through_time: {model or 'this loss'} has no time steps. It needs a "
                "recurrent layer, or a loop that sets a variable again and again under record()."
            )
        curves |= {f"{model} {name}".strip(): each for name, each in sizes.items()}
    ax = _axes(ax, size=(6.5, 4))
    for name, each in curves.items():
        ax.plot(range(1, len(each) + 1), each, ".-", label=name)
    ax.set(title="Size of the gradient (RMS)", xlabel="time step", yscale="log")
    ax.legend()
    return ax


def _grid(low: Array, high: Array, resolution: int) -> Array:
    """Points [row, column, 2] that cover a rectangle."""
    return np.stack(np.meshgrid(*np.linspace(low, high, resolution).T), -1)


def _around(points: Array, margin: float) -> tuple[Array, Array]:
    low, high = points.min(0), points.max(0)
    room = np.where(high > low, (high - low) * margin, 1)
    return low - room, high + room


def plot_boundary(
    model: Callable[[Tensor], Tensor],
    x: Any,
    y: Any,
    *,
    threshold: float = 0,
    resolution: int = 200,
    ax: Any = None,
) -> Any:
    """Colour the plane by the class that the model gives it, under the points x and their labels y.

    The model returns a score for each class or one score, which means the second class if it is
    over `threshold`. For a probability, pass `threshold=0.5`.
    """
    x, labels = as_tensor(x), host_values(y).ravel()
    if x.ndim != 2 or x.shape[1] != 2 or len(labels) != len(x):
        raise ShapeError(
            f"plot_boundary: needs points of shape (n, 2) and n labels, not {tuple(x.shape)} and "
            f"{len(labels)} labels"
        )
    points = host_values(x)
    grid = _grid(*_around(points, 0.1), resolution)
    like = next(iter(model.parameters()), x) if isinstance(model, Module) else x
    with evaluating(model):
        scores = host_values(model(like.new_tensor(grid.reshape(-1, 2))))
    scores = scores.reshape(resolution, resolution, -1)
    classes = scores.argmax(-1)
    if scores.shape[-1] == 1:
        classes, labels = scores[..., 0] > threshold, labels > 0
    ax, colours = _axes(ax), {"cmap": "tab10", "vmin": -0.5, "vmax": 9.5}
    ax.pcolormesh(grid[..., 0], grid[..., 1], classes % 10, alpha=0.3, rasterized=True, **colours)
    ax.scatter(*points.T, c=labels % 10, s=16, edgecolors="white", linewidths=0.5, **colours)
    return ax


def plot_surface(
    loss: Callable[[Tensor], Tensor],
    start: Sequence[float] | Tensor,
    optimizers: Mapping[str, Callable[[list[Tensor]], Any]],
    *,
    steps: int = 100,
    limits: tuple[tuple[float, float], tuple[float, float]] | None = None,
    resolution: int = 60,
    ax: Any = None,
) -> Any:
    """Draw the contours of `loss(w)` for two numbers w, and each optimizer's path from `start`.

    `optimizers` maps a name to a function such as `lambda w: optim.SGD(w, lr=0.1)`. `limits` is
    ((left, right), (bottom, top)); by default the plot covers the paths that do not diverge.
    """
    origin = host_values(start)
    if origin.shape != (2,):
        raise ShapeError(f"plot_surface: start must be two numbers, not of shape {origin.shape}")
    like = start if isinstance(start, Tensor) and start.is_floating_point() else tensor(0.0)

    def height(point: Array) -> float:
        with no_grad():
            return float(loss(like.new_tensor(point)))

    paths = {
        name: np.array([origin, *_descend(loss, like.new_tensor(origin), make, steps)])
        for name, make in optimizers.items()
    }
    settled = {name for name, path in paths.items() if height(path[-1]) <= height(origin)}
    covered = np.concatenate([origin[None], *(paths[name] for name in settled)])
    low, high = _around(covered, 0.25) if limits is None else np.transpose(limits)
    grid = _grid(low, high, resolution)
    heights = np.ma.masked_invalid([[height(point) for point in row] for row in grid])
    ax = _axes(ax)
    # Levels at quantiles show the floor of a valley as well as its walls.
    levels = np.unique(np.quantile(heights.compressed(), np.linspace(0, 1, 16) ** 2))
    ax.contour(grid[..., 0], grid[..., 1], heights, levels, colors="0.7", linewidths=0.8)
    for name, points in paths.items():
        label = name if name in settled else f"{name} (diverges)"
        ax.plot(*points.T, ".-", markersize=4, label=label)
    ax.plot(*origin, "ko", label="start")
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), xlabel="w[0]", ylabel="w[1]")
    ax.legend()
    return ax


def _descend(
    loss: Callable[[Tensor], Tensor], w: Tensor, make: Callable[[list[Tensor]], Any], steps: int
) -> Iterator[Array]:
    """Where w is after each step of the optimizer that `make` gives."""
    optimizer = make([w.requires_grad_()])

    def evaluate() -> Tensor:
        with enable_grad():
            value = loss(w)
        (w.grad,) = grad(value, w)  # Not backward(), which would reach other tensors' .grad.
        return value

    for _ in range(steps):
        optimizer.step(evaluate)
        yield host_values(w).copy()
