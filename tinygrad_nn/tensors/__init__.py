"""Tensor, and the ways in and out: creation, sampling, exchange with NumPy, and printing."""
