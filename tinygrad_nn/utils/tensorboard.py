"""Logs for TensorBoard, which tensorboardX writes."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from ..arrays.dtypes import uint8
from ..engine.graph import Node
from ..engine.mode import enable_grad
from ..errors import require
from ..tensors.tensor import Tensor

_files = itertools.count()


def _plain(value: Any) -> Any:
    """Tensors as arrays, and those of one number as numbers, wherever they lie."""
    if isinstance(value, Tensor):
        x = value.detach().cpu()
        array = (x.float() if x.is_floating_point() and x.dtype.itemsize < 4 else x).numpy()
        return array.item() if array.ndim == 0 else array
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, list) else value


def _pixels(images: Any) -> Any:
    """tensorboardX would let floats beyond 0 to 1 wrap round."""
    array = np.asarray(_plain(images))
    return array if array.dtype == uint8 else array.clip(0, 1)


class SummaryWriter:
    """Writes events to `log_dir`, by default a new folder in `runs`, for `tensorboard --logdir`.

    Besides the methods here, it has tensorboardX's `add_scalars`, `add_histogram`, `add_text`,
    `add_figure`, `add_embedding`, `add_pr_curve` and the rest, and they take tensors.
    """

    def __init__(
        self,
        log_dir: str | os.PathLike[str] | None = None,
        comment: str = "",
        purge_step: int | None = None,
        max_queue: int = 10,
        flush_secs: int = 120,
        filename_suffix: str = "",
    ) -> None:
        self._options = {"max_queue": max_queue, "flush_secs": flush_secs}
        self.filename_suffix = filename_suffix
        self._open = self._start(log_dir and os.fspath(log_dir), comment, purge_step)
        self.log_dir: str = self._open.logdir

    def _start(self, *arguments: Any) -> Any:
        # tensorboardX names a file by the second, so two in one second would overwrite each other.
        suffix = f".{os.getpid()}.{next(_files):06}{self.filename_suffix}"
        writer = require("tensorboardX", "tensorboard").SummaryWriter
        return writer(*arguments, filename_suffix=suffix, **self._options)

    @property
    def _writer(self) -> Any:
        self._open = self._open or self._start(self.log_dir)
        return self._open

    def __getattr__(self, name: str) -> Callable[..., None]:
        if not name.startswith("add_"):
            raise AttributeError(f"SummaryWriter has no attribute {name!r}")
        add = getattr(self._writer, name)
        return lambda *args, **kwargs: add(*map(_plain, args), **_plain(kwargs))

    def add_scalar(
        self, tag: str, scalar_value: Any, global_step: Any = None, walltime: float | None = None
    ) -> None:
        """One point of a curve."""
        value = np.asarray(_plain(scalar_value))
        if value.size != 1:
            raise ValueError(f"add_scalar: {tag!r} needs one number, not shape {value.shape}")
        self._writer.add_scalar(tag, value.item(), _plain(global_step), walltime)

    def add_image(self, tag: str, img_tensor: Any, *args: Any, **kwargs: Any) -> None:
        """An image [c, h, w] of bytes, or of floats from 0 to 1."""
        self._writer.add_image(tag, _pixels(img_tensor), *args, **kwargs)

    def add_images(self, tag: str, img_tensor: Any, *args: Any, **kwargs: Any) -> None:
        """Images [n, c, h, w], side by side."""
        self._writer.add_images(tag, _pixels(img_tensor), *args, **kwargs)

    def add_hparams(
        self,
        hparam_dict: dict[str, Any],
        metric_dict: dict[str, Any],
        *,
        run_name: str | None = None,
        global_step: int | None = None,
    ) -> None:
        """A run's settings and its results, for the table that compares runs."""
        self._writer.add_hparams(_plain(hparam_dict), _plain(metric_dict), run_name, global_step)

    def add_graph(self, model: Any, input_to_model: Tensor | Sequence[Tensor]) -> None:
        """The autograd graph of one call of the model in eval mode, grouped by module."""
        graphs = require("tensorboardX.proto.graph_pb2", "tensorboard")
        inputs = [input_to_model] if isinstance(input_to_model, Tensor) else input_to_model
        graph, names = graphs.GraphDef(), _name_nodes(model, inputs)
        for node, name in names.items():
            parents = [names[parent] for parent in node.parents if parent]
            shape = graph.node.add(name=name, op=node.name, input=parents).attr["_output_shapes"]
            shape.list.shape.add(dim=[{"size": n} for n in node.shape])
        events = require("tensorboardX.proto.event_pb2", "tensorboard")
        self._writer.file_writer.add_event(events.Event(graph_def=graph.SerializeToString()))

    def get_logdir(self) -> str:
        return self.log_dir

    def close(self) -> None:
        """Write all that is queued. Whatever is added later goes into a new file."""
        if self._open:
            self._open.close()
        self._open = None

    flush = close  # tensorboardX's own flush leaves events in its queue.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _name_nodes(model: Any, inputs: Sequence[Tensor]) -> dict[Node, str]:
    """Run the model, and name each node after the module that made it: Net/fc/Linear_3."""
    names: dict[Node, str] = {}
    scopes = ["input"]

    def claim(values: Any) -> None:
        """Nodes that have no name yet were made in the present scope."""
        waiting = [values]
        while waiting:
            value = waiting.pop()
            if isinstance(value, tuple | list | dict):
                waiting += value.values() if isinstance(value, dict) else value
            elif isinstance(value, Tensor):
                waiting.append(value.grad_fn)
            elif isinstance(value, Node) and value not in names:
                names[value] = f"{scopes[-1]}/{value.name}_{len(names)}"
                waiting += value.parents

    def enter(module: Any, args: Any) -> None:
        claim(args)
        scopes.append(paths[module])

    def leave(module: Any, args: Any, output: Any) -> None:
        claim(output)
        scopes.pop()

    named = model.named_modules(prefix=type(model).__name__)
    paths = {module: path.replace(".", "/") for path, module in named}
    modes = {module: module.training for module in paths}
    hooks = [module.register_forward_pre_hook(enter) for module in paths]
    hooks += [module.register_forward_hook(leave) for module in paths]
    try:
        with enable_grad():  # The graph holds only what leads back to a tensor with a gradient.
            model.eval()(
                *(x.detach().requires_grad_(x.is_floating_point()).clone() for x in inputs)
            )
    finally:
        for hook in hooks:
            hook.remove()
        for module, training in modes.items():
            module.training = training
    return names
