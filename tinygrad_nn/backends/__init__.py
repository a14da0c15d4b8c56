"""What PyTorch scripts ask of `torch.backends`. The array libraries are in `backend`."""

from . import cudnn, mps

__all__ = ["cudnn", "mps"]
