import gzip
import hashlib
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.vision.files import IMAGES, LABELS, PHOTOS, cifar, mnist, tar, write
from tinygrad_nn.utils.data import DataLoader, Subset
from tinygrad_nn.vision import transforms as T
from tinygrad_nn.vision.datasets import CIFAR10, CIFAR100, MNIST, FashionMNIST, VisionDataset

ARCHIVE = "cifar-10-binary.tar.gz"


@pytest.fixture
def root(tmp_path):
    return write(tmp_path, mnist() | cifar())


@pytest.fixture
def server(monkeypatch):
    """A server on loopback, at which every data set points. It has `files` and logs `requests`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            httpd.requests.append(self.path)
            content = httpd.files.get(self.path[1:])
            self.send_response(404 if content is None else 200)
            self.end_headers()
            self.wfile.write(content or b"")

    with HTTPServer(("127.0.0.1", 0), Handler) as httpd:
        httpd.files, httpd.requests = mnist() | {ARCHIVE: tar(cifar())}, []
        sums = {name: hashlib.md5(content).hexdigest() for name, content in httpd.files.items()}
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        for kind in (MNIST, FashionMNIST, CIFAR10):
            monkeypatch.setattr(kind, "url", f"http://127.0.0.1:{httpd.server_port}/")
            monkeypatch.setattr(kind, "checksums", {name: sums[name] for name in kind.checksums})
        thread = threading.Thread(target=httpd.serve_forever, args=(0.01,))
        thread.start()
        yield httpd
        httpd.shutdown()
        thread.join()


@pytest.mark.parametrize("folder", [".", "FashionMNIST/raw"])
@pytest.mark.parametrize("packed", [True, False])
def test_files_in_root_are_used_as_they_are(tmp_path, server, folder, packed):
    files = mnist() if packed else {k[:-3]: gzip.decompress(v) for k, v in mnist().items()}
    write(tmp_path / folder, files)
    train, test = (FashionMNIST(tmp_path, train, download=True) for train in (True, False))
    assert (len(train), len(test), server.requests) == (12, 4, [])
    assert (train.data.dtype, train.targets.dtype) == (tn.uint8, tn.int64)
    image, label = train[3]
    assert (image == IMAGES[3]).all()
    assert (type(label), label, train.class_to_idx["Dress"]) == (int, 3, 3)


@pytest.mark.parametrize(
    ("folder", "files"),
    [(".", cifar()), ("cifar-10-batches-bin", cifar()), (".", {ARCHIVE: tar(cifar())})],
)
def test_cifar_is_read_from_its_batches_or_its_archive(tmp_path, folder, files):
    write(tmp_path / folder, files)
    train, test = CIFAR10(tmp_path), CIFAR10(tmp_path, train=False)
    assert (train.data == PHOTOS[:10]).all()
    assert (test.data == PHOTOS[10:]).all()
    assert train.targets + test.targets == LABELS.tolist()


@pytest.mark.parametrize(("kind", "size"), [(MNIST, 12), (FashionMNIST, 12), (CIFAR10, 10)])
def test_a_data_set_is_downloaded_only_when_asked_and_only_once(tmp_path, server, kind, size):
    with pytest.raises(FileNotFoundError, match="download=True"):
        kind(tmp_path / "new")
    assert not server.requests
    assert len(kind(tmp_path / "new", download=True)) == size
    server.requests.clear()
    assert len(kind(tmp_path / "new", download=True)) == size
    assert not server.requests


@pytest.mark.parametrize(
    ("content", "error", "fault"), [(b"other", ValueError, "MD5"), (None, OSError, "404")]
)
def test_a_failed_download_leaves_no_file(tmp_path, server, content, error, fault):
    server.files[ARCHIVE] = content
    with pytest.raises(error, match=fault):
        CIFAR10(tmp_path, download=True)
    assert not list(tmp_path.iterdir())


def test_downloading_without_pooch_names_the_extra(tmp_path, server, monkeypatch):
    monkeypatch.setitem(sys.modules, "pooch", None)
    with pytest.raises(ImportError, match=r"\[vision\]"):
        MNIST(tmp_path, download=True)


@pytest.mark.parametrize("labels", [LABELS[:11], LABELS + 1])
def test_labels_that_do_not_fit_the_images_are_refused(tmp_path, labels):
    with pytest.raises(ValueError, match="each image needs one label under 10"):
        MNIST(write(tmp_path, mnist(labels=labels)))


@pytest.mark.parametrize("kind", [MNIST, CIFAR10])
@pytest.mark.parametrize(
    "transform",
    [None, T.ToTensor(), T.Compose([T.RandomHorizontalFlip(1), T.ToTensor(), T.Normalize(1, 2)])],
    ids=["none", "one", "several"],
)
def test_whole_batches_equal_those_stacked_item_by_item(root, monkeypatch, kind, transform):
    data = Subset(kind(root, transform=transform), [7, 0, 3, 3, 9])
    examples = list(data)
    monkeypatch.setattr(VisionDataset, "__getitem__", None)
    for batch, expected in zip(DataLoader(data, 3), DataLoader(examples, 3), strict=True):
        for x, y in zip(batch, expected, strict=True):
            assert x.dtype == y.dtype
            assert x.equal(y)


class Total(T.ToTensor):
    def __call__(self, image):
        return image.sum(dtype=int)


@pytest.mark.parametrize(
    "transform",
    [Total(), T.Compose([Total()]), T.Lambda(Total()), lambda image: int(image.sum())],
)
def test_a_transform_of_the_users_sees_one_image_at_a_time(root, transform):
    x, _ = next(iter(DataLoader(MNIST(root, transform=transform), 3)))
    assert x.tolist() == IMAGES[:3].sum((1, 2)).tolist()


def test_a_target_transform_is_honoured(root):
    _, y = next(iter(DataLoader(MNIST(root, target_transform=lambda label: label - 1), 3)))
    assert y.tolist() == [-1, 0, 1]


def test_data_and_targets_may_be_replaced(root):
    data = MNIST(root, transform=T.ToTensor())
    data.data, data.targets = data.data[data.targets == 1], data.targets[data.targets == 1]
    ((x, y),) = DataLoader(data, 8)
    assert (x.shape, y.tolist()) == ((2, 1, 28, 28), [1, 1])


@pytest.mark.parametrize(
    ("kind", "other", "start"),
    [(MNIST, FashionMNIST, "5041921314"), (FashionMNIST, MNIST, "9003027255")],
)
def test_loose_files_of_one_mnist_are_not_taken_for_the_other(tmp_path, server, kind, other, start):
    labels = np.array([*map(int, start), 0, 0], np.uint8)
    write(tmp_path, mnist(labels=labels))
    assert kind(tmp_path).targets.tolist() == labels.tolist()
    with pytest.raises(FileNotFoundError, match="download=True"):
        other(tmp_path)
    assert other(tmp_path, download=True).targets.tolist() == LABELS.tolist()


@pytest.mark.parametrize("packed", [True, False])
def test_cifar_100_gives_the_fine_labels(tmp_path, packed):
    pixels = PHOTOS.transpose(0, 3, 1, 2).reshape(12, -1)
    records = np.hstack([LABELS[:, None], LABELS[:, None] + 90, pixels])
    files = {"train.bin": records[:10].tobytes(), "test.bin": records[10:].tobytes()}
    if packed:
        write(tmp_path, {"cifar-100-binary.tar.gz": tar(files, "cifar-100-binary")})
    else:
        write(tmp_path / "cifar-100-binary", files)
    train, test = CIFAR100(tmp_path), CIFAR100(tmp_path, train=False)
    assert (train.data == PHOTOS[:10]).all()
    assert train.targets + test.targets == (LABELS + 90).tolist()
    assert (len(train.class_to_idx), train.classes[99]) == (100, "worm")
