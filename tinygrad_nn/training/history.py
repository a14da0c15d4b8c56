"""What `fit` returns."""

from __future__ import annotations

import os
from typing import Any, Literal

from .. import errors


class History(dict[str, list[float]]):
    """A value for each whole epoch under "loss", each metric, their "val_" twins, and "lr"."""

    best_epoch = 0  # Counted from 1.
    stopped: Literal["finished", "early", "interrupted", "diverged"] = "finished"

    def plot(self, path: str | os.PathLike[str] | None = None) -> Any:
        """Draw a panel for each score. Returns the figure, after saving it if a path is given."""
        pyplot = errors.require("matplotlib.pyplot", "plot")
        names = [name for name in self if name != "lr" and not name.startswith("val_")]
        figure = pyplot.figure(figsize=(4.5 * len(names), 3.5), layout="constrained")
        for name, ax in zip(names, figure.subplots(1, len(names), squeeze=False)[0]):
            for key, label in ((name, "train"), (f"val_{name}", "validation")):
                if key in self:
                    ax.plot(range(1, len(self[key]) + 1), self[key], ".-", label=label)
            ax.set(xlabel="epoch", ylabel=name)
            ax.locator_params("x", integer=True)
            ax.legend()
        if path is not None:
            figure.savefig(path)
        return figure
