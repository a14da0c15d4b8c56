import gzip

import pytest

from tests.vision.files import IMAGES, PHOTOS, cifar, idx, tar, write
from tinygrad_nn.vision.formats import read_cifar, read_idx


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_an_idx_file_is_read_whether_or_not_it_is_gzipped(tmp_path, pack):
    write(tmp_path, {"x": pack(idx(IMAGES))})
    assert (read_idx(tmp_path / "x", 3) == IMAGES).all()


BROKEN = {
    "empty": (b"", "not an IDX file"),
    "a web page": (b"<html>Not found</html>", "not an IDX file"),
    "labels": (idx(IMAGES.ravel()), "with 3 axes"),
    "cut": (idx(IMAGES)[:-1], "length does not match"),
    "too long": (idx(IMAGES) + b"\0", "length does not match"),
    "absurd": (idx(IMAGES, (2**32 - 1,) * 3), "claims shape"),
    "absurd but empty": (idx(IMAGES[:0], (0, 2**32 - 1, 2**32 - 1)), "claims shape"),
    "cut gzip": (gzip.compress(idx(IMAGES))[:-20], "ended before"),
    "damaged gzip": (gzip.compress(idx(IMAGES))[:-8] + bytes(8), "CRC"),
}


@pytest.mark.parametrize("case", BROKEN)
def test_a_broken_idx_file_is_named_with_its_fault(tmp_path, case):
    content, fault = BROKEN[case]
    write(tmp_path, {"images": content})
    with pytest.raises(ValueError, match=f"images: .*{fault}"):
        read_idx(tmp_path / "images", 3)


def test_an_archive_is_read_without_writing_anything(tmp_path):
    write(tmp_path / "root", {"a.tar.gz": tar(cifar(), folder="..")})
    images, _ = read_cifar(tmp_path / "root/a.tar.gz", ["test_batch.bin"])
    assert (images == PHOTOS[10:]).all()
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["a.tar.gz", "root"]


@pytest.mark.parametrize(
    ("content", "fault"),
    [
        (tar({"test_batch.bin": bytes(3074)}), "3074 bytes"),
        (tar({"readme": b""}), "lacks test_batch.bin"),
        (tar(cifar())[:-2000], "ended before"),
        (b"<html>", "header"),
    ],
    ids=["size", "missing", "cut", "a web page"],
)
def test_a_broken_archive_is_named_with_its_fault(tmp_path, content, fault):
    write(tmp_path, {"a.tar.gz": content})
    with pytest.raises(ValueError, match=f"a.tar.gz: .*{fault}"):
        read_cifar(tmp_path / "a.tar.gz", ["test_batch.bin"])
