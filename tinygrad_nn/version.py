"""What PyTorch scripts ask of `torch.version`."""

__all__ = ["pytorch", "cuda"]

pytorch = "2.13.0"  # The release that we follow. Under `as_torch` it is `torch.__version__`.
cuda = None  # Nothing here is built against CUDA; CuPy brings its own.
