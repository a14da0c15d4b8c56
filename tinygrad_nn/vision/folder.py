"""A data set of image files, with a folder for each class."""

from __future__ import annotations

import mimetypes
import os
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ..utils.data.dataset import Dataset
from .images import open_image

IMG_EXTENSIONS = (".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp")


def default_loader(path: str) -> Any:
    """An image file as an upright PIL image in RGB."""
    return open_image(path, "RGB", upright=True)


class ImageFolder(Dataset[tuple[Any, Any]]):
    """Pairs (PIL image, class) from `root/cat/1.jpg`, `root/dog/more/2.PNG` and so on.

    Classes are numbered in sorted order. Hidden files and folders are passed over.
    """

    def __init__(
        self,
        root: str | os.PathLike[str],
        transform: Callable[[Any], Any] | None = None,
        target_transform: Callable[[Any], Any] | None = None,
        loader: Callable[[str], Any] = default_loader,
        is_valid_file: Callable[[str], bool] | None = None,
        allow_empty: bool = False,
    ) -> None:
        self.root, self.loader = os.path.expanduser(root), loader
        self.transform, self.target_transform = transform, target_transform
        self.classes, self.class_to_idx = self.find_classes(self.root)
        self.samples: list[tuple[str, int]] = []
        for name, label in sorted(self.class_to_idx.items()):
            folder = os.path.join(self.root, name)
            paths = list(_files(folder))
            paths = list(filter(is_valid_file, paths)) if is_valid_file else _images(paths)
            if not paths and not allow_empty:
                kinds = "pass is_valid_file" if is_valid_file else f"end in {IMG_EXTENSIONS}"
                raise FileNotFoundError(
                    f"ImageFolder: {folder} has no files that {kinds}; remove that folder, or "
                    "pass allow_empty=True"
                )
            self.samples += [(path, label) for path in paths]
        self.imgs, self.targets = self.samples, [label for _, label in self.samples]

    def find_classes(self, directory: str) -> tuple[list[str], dict[str, int]]:
        """The names of the classes, and the number of each. Override it to choose some."""
        names = sorted(p.name for p in Path(directory).iterdir() if p.is_dir() and _shown(p.name))
        if not names:
            raise FileNotFoundError(
                f"ImageFolder: {directory} has no folders; put the images of each class in one"
            )
        return names, {name: i for i, name in enumerate(names)}

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: Any) -> tuple[Any, Any]:
        path, target = self.samples[index]
        image = self.loader(path)
        return (
            image if self.transform is None else self.transform(image),
            target if self.target_transform is None else self.target_transform(target),
        )

    def __repr__(self) -> str:
        arguments = f"{self.root!r}, transform={self.transform}"
        return f"{type(self).__name__}({arguments}) of {len(self)} images"


def _shown(name: str) -> bool:
    return not name.startswith(".") and name != "__MACOSX"


def _files(top: str) -> Iterator[str]:
    """Every file under a folder, in torchvision's order."""

    def fail(error: OSError) -> None:
        raise error

    found, seen = [], set()
    for folder, folders, names in os.walk(top, onerror=fail, followlinks=True):
        if (real := os.path.realpath(folder)) in seen:  # A link may lead round in a circle.
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(filter(_shown, folders))
        found += [(folder, name) for name in names if _shown(name)]
    return (os.path.join(folder, name) for folder, name in sorted(found))


def _images(paths: list[str]) -> list[str]:
    """Those with the usual extensions. Pictures of other kinds are not dropped in silence."""
    others = [path for path in paths if not path.lower().endswith(IMG_EXTENSIONS)]
    if missed := [p for p in others if str(mimetypes.guess_type(p)[0]).startswith("image/")]:
        warnings.warn(
            f"ImageFolder: left out {len(missed)} of other formats, such as {missed[0]}; convert "
            "them to JPEG or PNG, or choose the files with is_valid_file",
            stacklevel=3,
        )
    return [path for path in paths if path.lower().endswith(IMG_EXTENSIONS)]
