"""MNIST, Fashion-MNIST, CIFAR-10 and CIFAR-100, and folders of your own images."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from ..arrays.dtypes import int64
from ..arrays.namespace import Array
from ..errors import on_first_use, require
from ..tensors.creation import as_tensor, tensor
from ..tensors.tensor import Tensor
from ..utils.data.dataset import Dataset, takes_batches
from .folder import ImageFolder
from .formats import read_cifar, read_idx

__all__ = ["CIFAR10", "CIFAR100", "MNIST", "FashionMNIST", "ImageFolder", "VisionDataset"]

_FIRST_LABELS = {
    "5041921314": "MNIST", "7210414959": "MNIST",
    "9003027255": "FashionMNIST", "9211614657": "FashionMNIST",
}  # fmt: skip


class VisionDataset(Dataset[tuple[Any, Any]]):
    """Pairs (image, class). Before its transform, an image is a uint8 array [h, w] or [h, w, 3].

    Files that are already in `root` are used as they are. With `download`, any that are missing
    are fetched from `url` and checked against their published MD5 sums.
    """

    url: ClassVar[str]
    checksums: ClassVar[dict[str, str]]
    classes: ClassVar[list[str]]
    data: Any
    targets: Any
    _load: Callable[..., None]

    def __init__(
        self,
        root: str | os.PathLike[str],
        train: bool = True,
        transform: Callable[[Any], Any] | None = None,
        target_transform: Callable[[Any], Any] | None = None,
        download: bool = False,
    ) -> None:
        self.root, self.train = os.path.expanduser(root), train
        self.transform, self.target_transform = transform, target_transform
        self._load(download)

    def _find(
        self, folder: Path, name: str, unpacked: str, download: bool, loose: bool = True
    ) -> Path:
        """A file, or its unpacked form, in `folder`, where downloads go, or `loose` in `root`."""
        places = dict.fromkeys((folder, Path(self.root)) if loose else (folder,))
        for path in (place / form for place in places for form in (unpacked, name)):
            if path.exists():
                return path
        if not download:
            raise FileNotFoundError(
                f"{type(self).__name__}: found no {name} in {' or '.join(map(str, places))}; put "
                "it there, or pass download=True"
            )
        pooch = require("pooch", "vision")
        pooch.retrieve(self.url + name, f"md5:{self.checksums[name]}", name, folder)
        return folder / name

    def _check_labels(self, images: Array, labels: Array) -> None:
        if len(images) != len(labels) or labels.max(initial=0) >= len(self.classes):
            raise ValueError(
                f"{type(self).__name__}: the files in {self.root} hold {len(images)} images and "
                f"{len(labels)} labels up to {labels.max(initial=0)}, but each image needs one "
                f"label under {len(self.classes)}. Delete them and get them again."
            )

    @property
    def class_to_idx(self) -> dict[str, int]:
        return {name: i for i, name in enumerate(self.classes)}

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, index: Any) -> tuple[Any, Any]:
        image, target = np.array(self.data[index]), int(self.targets[index])
        return (
            image if self.transform is None else self.transform(image),
            target if self.target_transform is None else self.target_transform(target),
        )

    def _batchable(self) -> bool:
        built_in = self.transform is None or takes_batches(self.transform, "__call__")
        return built_in and self.target_transform is None

    def _batch(self, indices: Sequence[int]) -> list[Tensor]:
        rows, targets, transform = np.array(indices), self.targets, self.transform
        images = np.asarray(self.data)[rows]
        labels = [targets[i] for i in rows] if isinstance(targets, list) else targets[rows]
        if transform is not None:
            images = transform._batch(images)  # type: ignore[attr-defined]
        return [as_tensor(images), as_tensor(labels, int64)]

    def __repr__(self) -> str:
        options = f"train={self.train}, transform={self.transform}"
        return f"{type(self).__name__}({self.root!r}, {options}) of {len(self)} images"


class MNIST(VisionDataset):
    """Handwritten digits, 28 by 28 (LeCun, Cortes and Burges). `data` and `targets` are tensors."""

    url = "https://ossci-datasets.s3.amazonaws.com/mnist/"
    folder = "MNIST"
    checksums: ClassVar = {
        "train-images-idx3-ubyte.gz": "f68b3c2dcbeaaa9fbdd348bbdeb94873",
        "train-labels-idx1-ubyte.gz": "d53e105ee54ea40749a09fcbcd1e9432",
        "t10k-images-idx3-ubyte.gz": "9fb629c4189551a2d022fa330f9573f3",
        "t10k-labels-idx1-ubyte.gz": "ec29112dd5afa0611ce80d1b7f02629c",
    }
    classes: ClassVar = [
        "0 - zero", "1 - one", "2 - two", "3 - three", "4 - four", "5 - five", "6 - six",
        "7 - seven", "8 - eight", "9 - nine",
    ]  # fmt: skip

    def _load(self, download: bool) -> None:
        part, folder = "train" if self.train else "t10k", Path(self.root, self.folder, "raw")
        loose = not self._root_holds_the_other(f"{part}-labels-idx1-ubyte")

        def read(what: str, ndim: int) -> Array:
            name = f"{part}-{what}-idx{ndim}-ubyte"
            return read_idx(self._find(folder, f"{name}.gz", name, download, loose), ndim)

        images, labels = read("images", 3), read("labels", 1)
        self._check_labels(images, labels)
        self.data, self.targets = as_tensor(images), tensor(labels, dtype=int64)

    def _root_holds_the_other(self, name: str) -> bool:
        """MNIST and Fashion-MNIST use the same file names, but their labels start differently."""
        paths = (Path(self.root, form) for form in (name, f"{name}.gz"))
        if (path := next((path for path in paths if path.exists()), None)) is None:
            return False
        start = "".join(map(str, read_idx(path, 1)[:10]))
        return _FIRST_LABELS.get(start, self.folder) != self.folder


class FashionMNIST(MNIST):
    """Clothes, in MNIST's format (Xiao, Rasul and Vollgraf)."""

    url = "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/"
    folder = "FashionMNIST"
    checksums: ClassVar = {
        "train-images-idx3-ubyte.gz": "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
        "train-labels-idx1-ubyte.gz": "25c81989df183df01b3e8a0aad5dffbe",
        "t10k-images-idx3-ubyte.gz": "bef4ecab320f06d8554ea6380940ec79",
        "t10k-labels-idx1-ubyte.gz": "bb300cfdad3c16e7a12a480ee83cd310",
    }
    classes: ClassVar = [
        "T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag",
        "Ankle boot",
    ]  # fmt: skip


class CIFAR10(VisionDataset):
    """Colour photographs, 32 by 32 (Krizhevsky). `data` is an array and `targets` a list.

    It reads the binary edition, since the Python edition is a pickle.
    """

    url = "https://www.cs.toronto.edu/~kriz/"
    checksums: ClassVar = {"cifar-10-binary.tar.gz": "c32a1d4ab5d03f1284b67883e8d87530"}
    classes: ClassVar = [
        "airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck",
    ]  # fmt: skip
    _folder, _labels = "cifar-10-batches-bin", 1
    _files = (("test_batch.bin",), tuple(f"data_batch_{i}.bin" for i in range(1, 6)))

    def _load(self, download: bool) -> None:
        names, path, (archive,) = self._files[bool(self.train)], Path(self.root), self.checksums
        if not (path / names[0]).exists():
            path = self._find(path, archive, self._folder, download)
        images, labels = read_cifar(path, names, self._labels)
        self._check_labels(images, labels)
        self.data, self.targets = images, labels.tolist()


class CIFAR100(CIFAR10):
    """Photographs like CIFAR-10's, in 100 classes."""

    checksums: ClassVar = {"cifar-100-binary.tar.gz": "03b5dce01913d631647c71ecec9e9cb8"}
    classes: ClassVar = """
        apple aquarium_fish baby bear beaver bed bee beetle bicycle bottle bowl boy bridge bus
        butterfly camel can castle caterpillar cattle chair chimpanzee clock cloud cockroach couch
        crab crocodile cup dinosaur dolphin elephant flatfish forest fox girl hamster house kangaroo
        keyboard lamp lawn_mower leopard lion lizard lobster man maple_tree motorcycle mountain
        mouse mushroom oak_tree orange orchid otter palm_tree pear pickup_truck pine_tree plain
        plate poppy porcupine possum rabbit raccoon ray road rocket rose sea seal shark shrew skunk
        skyscraper snail snake spider squirrel streetcar sunflower sweet_pepper table tank telephone
        television tiger tractor train trout tulip turtle wardrobe whale willow_tree wolf woman worm
    """.split()  # noqa: SIM905
    _folder, _labels = "cifar-100-binary", 2  # A record has a coarse label, then the fine one.
    _files = (("test.bin",), ("train.bin",))


if not TYPE_CHECKING:
    __getattr__ = on_first_use(__name__, {})
