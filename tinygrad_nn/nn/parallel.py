"""DataParallel, for code that was written for several GPUs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..errors import on_first_use
from ..tensors.tensor import Tensor
from .module import Module


class DataParallel(Module):
    """Calls `.module` on the device that it is on, since there is no second GPU to share a batch.

    As in PyTorch, tensor arguments are moved to a module on the GPU, and the keys of the
    `state_dict` start with "module.". To train on several processes, see `distributed`.
    """

    def __init__(
        self,
        module: Module,
        device_ids: Sequence[Any] | None = None,
        output_device: Any = None,
        dim: int = 0,
    ) -> None:
        super().__init__()
        self.module, self.dim = module, dim
        self.device_ids, self.output_device = list(device_ids or ()), output_device

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        first = next(self.parameters(), None)
        if first is not None and first.is_cuda:
            inputs, kwargs = _on_gpu((inputs, kwargs))
        return self.module(*inputs, **kwargs)


def _on_gpu(x: Any) -> Any:
    if type(x) in (list, tuple):
        return type(x)(map(_on_gpu, x))
    if type(x) is dict:
        return {key: _on_gpu(value) for key, value in x.items()}
    return x.cuda() if isinstance(x, Tensor) else x


if not TYPE_CHECKING:
    __getattr__ = on_first_use(__name__, {})
