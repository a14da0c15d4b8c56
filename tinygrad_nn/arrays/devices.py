"""Devices. A tensor's device is wherever its array lives."""

from __future__ import annotations

import re
from typing import Any, TypeAlias

import numpy as np

from ..errors import require
from .cpu import NumPy
from .cuda import CuPy
from .namespace import XP


class device:
    """`device("cpu")`, `device("cuda")` or `device("cuda:0")`."""

    def __init__(self, type: str | int | device, index: int | None = None) -> None:
        name = f"cuda:{type}" if isinstance(type, int) else str(type)
        match = re.fullmatch(r"(cpu|cuda)(?::(\d+))?", name)
        if not match:
            raise ValueError(f"unknown device {name!r}; use 'cpu' or 'cuda'")
        self.type = match[1]
        self.index = int(match[2]) if match[2] else index

    def __eq__(self, other: object) -> bool:
        return isinstance(other, device) and hash(self) == hash(other)

    def __hash__(self) -> int:
        return hash((self.type, self.index or 0))

    def __str__(self) -> str:
        return self.type if self.index is None else f"{self.type}:{self.index}"

    def __repr__(self) -> str:
        index = "" if self.index is None else f", index={self.index}"
        return f"device(type={self.type!r}{index})"


DeviceLike: TypeAlias = str | int | device | None

CPU: XP = NumPy(np)
CPU.device = device("cpu")
NAMESPACES: dict[type, XP] = {np.ndarray: CPU}  # By the type of a device's arrays.


def namespace(where: DeviceLike) -> XP:
    """The array functions of a device. CuPy is imported on first use."""
    if where is None:
        return CPU
    where = where if isinstance(where, device) else device(where)
    if where.type == "cpu":
        return CPU
    if where.index:
        raise ValueError(
            f"device {where}: one process uses one GPU, cuda:0. Choose which with "
            "CUDA_VISIBLE_DEVICES."
        )
    cupy = _cupy()
    if cupy.ndarray not in NAMESPACES:
        if not cupy.cuda.is_available():
            raise RuntimeError("device 'cuda': CuPy finds no usable GPU. Use device='cpu'.")
        NAMESPACES[cupy.ndarray] = xp = CuPy(cupy)
        xp.device = device("cuda", 0)
    return NAMESPACES[cupy.ndarray]


def _cupy() -> Any:
    try:
        return require("cupy", "cuda13")
    except ImportError as error:
        raise RuntimeError(f"device 'cuda': {error} (or cuda12), or use device='cpu'") from error
