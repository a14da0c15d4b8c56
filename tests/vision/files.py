"""Small made-up data sets in the real file formats."""

import gzip
import io
import struct
import tarfile

import numpy as np

IMAGES = np.random.default_rng(0).integers(0, 256, (12, 28, 28), np.uint8)
PHOTOS = np.random.default_rng(1).integers(0, 256, (12, 32, 32, 3), np.uint8)
LABELS = np.arange(12, dtype=np.uint8) % 10


def idx(array, shape=None):
    shape = shape or array.shape
    return struct.pack(f">{1 + len(shape)}I", 0x800 + len(shape), *shape) + array.tobytes()


def mnist(images=IMAGES, labels=LABELS):
    """The four files by name. The test set is the first four examples."""
    return {
        f"{part}-{what}-idx{array.ndim}-ubyte.gz": gzip.compress(idx(array[:n]))
        for part, n in (("train", None), ("t10k", 4))
        for what, array in (("images", images), ("labels", labels))
    }


def cifar():
    """The six batches by name, with two examples each. The last is the test set."""
    records = np.hstack([LABELS[:, None], PHOTOS.transpose(0, 3, 1, 2).reshape(12, -1)])
    names = [*(f"data_batch_{i}.bin" for i in range(1, 6)), "test_batch.bin"]
    return {name: part.tobytes() for name, part in zip(names, np.split(records, 6))}


def tar(files, folder="cifar-10-batches-bin"):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(f"{folder}/{name}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def write(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return folder
