"""Whatever the package parses itself is read rightly or refused clearly, however it is damaged."""

import contextlib
import gzip
import io
import json
import os
import random
import struct
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

import tinygrad_nn as tn
from tests.vision import files
from tinygrad_nn.serialization import CheckpointError, native
from tinygrad_nn.vision.formats import read_cifar, read_idx

ODD = [None, True, -1, 0, 1, 2**63, 10**30, 0.5, float("inf"), "", "w", "F64", "\ud800", [], {}]
ODD += [[0, 2**62], [[]], [1] * 70, {"tensor": "w"}, {"trained": "n"}, {"dict": [[{}, 1]]}]
CHECKPOINT = {"w": tn.ones(2, 2), "n": tn.arange(3), "rest": (np.zeros(0), [0.5, {1: None}])}


def rounds(share):
    """Seeded generators. `--hypothesis-profile thorough` asks for more."""
    return map(random.Random, range(share * settings.default.max_examples))


def altered(tree, rng):
    """A JSON value with one part replaced or removed."""
    if not tree or not isinstance(tree, dict | list) or rng.random() < 0.1:
        return rng.choice(ODD)
    tree, key = tree.copy(), rng.choice(list(tree) if isinstance(tree, dict) else range(len(tree)))
    if rng.random() < 0.1:
        del tree[key]
    else:
        tree[key] = altered(tree[key], rng)
    return tree


def damaged(content, rng, within=None):
    content = bytearray(content)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(within or len(content))
        content[at : at + rng.choice((0, 1, 1, 1, 4))] = rng.randbytes(rng.choice((0, 1, 1, 1, 4)))
    return bytes(content)


def saved(value):
    tn.save(value, file := io.BytesIO())
    return file.getvalue()


def with_header(header, data=b""):
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def test_an_altered_checkpoint_header_gives_the_same_tensors_or_a_checkpoint_error():
    whole = saved(CHECKPOINT)
    end = 8 + int.from_bytes(whole[:8], "little")
    header = json.loads(json.dumps(json.loads(whole[8:end]), sort_keys=True))
    for rng in rounds(100):
        with contextlib.suppress(CheckpointError):
            value = tn.load(io.BytesIO(with_header(altered(header, rng), whole[end:])))
            assert tn.equal(value["w"], CHECKPOINT["w"])


def test_an_altered_structure_with_a_true_checksum_is_data_or_a_checkpoint_error(monkeypatch):
    def encode_altered(value, path, *rest):
        tree = encode(value, path, *rest)
        return tree if path or value is not CHECKPOINT else altered(tree, rng)

    encode, refused = native._encode, 0
    monkeypatch.setattr(native, "_encode", encode_altered)
    for rng in rounds(50):  # noqa: B007
        try:
            tn.load(io.BytesIO(saved(CHECKPOINT)))
        except CheckpointError:
            refused += 1
    assert refused > 100


def test_dicts_in_place_of_pairs_cannot_nest_without_limit(monkeypatch):
    structure = {"dict": []}
    for _ in range(400):
        structure = {"dict": [structure]}
    monkeypatch.setattr(native, "_encode", lambda *args: structure)
    with pytest.raises(CheckpointError, match="corrupt"):
        tn.load(io.BytesIO(saved(None)))


def test_a_damaged_idx_file_has_the_shape_it_claims_or_is_refused_by_name(tmp_path):
    whole = files.idx(files.IMAGES[:2, :3, :3])
    for i, rng in enumerate(rounds(25)):
        path, content = tmp_path / f"images{i}", damaged(whole, rng)
        packed = [content, gzip.compress(content), damaged(gzip.compress(whole, mtime=0), rng)]
        path.write_bytes(rng.choice(packed))
        try:
            assert files.idx(read_idx(path, 3)) in (whole, content)
        except ValueError as error:
            assert str(path) in str(error)


def test_a_damaged_archive_gives_whole_images_or_is_refused_by_name(tmp_path):
    name = "test_batch.bin"
    whole = gzip.decompress(files.tar({"x" * 120: b"a long name", name: files.cifar()[name]}))
    packed = gzip.compress(whole, mtime=0)
    for i, rng in enumerate(rounds(25)):
        path, zipped = tmp_path / f"cifar{i}", rng.random() < 0.5
        path.write_bytes(damaged(packed, rng) if zipped else damaged(whole, rng, 2560))
        try:
            images, _ = read_cifar(path, [name])
        except ValueError as error:
            assert str(path) in str(error)
        else:  # Only gzip has a checksum of the contents.
            assert np.array_equal(images, files.PHOTOS[10:]) if zipped else len(images) == 2


def test_an_einsum_string_gives_what_numpy_gives_or_is_refused_by_name():
    tokens, accepted = [*"iiijjjkkA", "...", "...", ",", "->", *" .->1é\n"], 0
    for rng in rounds(150):
        usual = rng.random() < 0.7
        *terms, output = (
            "".join(rng.choices(tokens[: 11 if usual else None], k=rng.randint(0, 3)))
            for _ in range(rng.randint(2, 4))
        )
        equation = ",".join(terms) + rng.choice(("", "->" + output))
        ranks = [len(t.replace("...", "." * rng.randint(0, 2))) for t in terms]
        shapes = [rng.choices((2, 1, 3, 0), (20, 2, 1, 1), k=rank) for rank in ranks]
        operands = [tn.randn(shape, dtype=tn.float64) for shape in shapes]
        try:
            result = tn.einsum(equation, *operands).numpy()
        except ValueError as error:
            assert "einsum" in str(error), equation
            continue
        try:
            expected = np.einsum(equation, *(x.numpy() for x in operands))
        except ValueError:  # NumPy is stricter than PyTorch about spaces, and sums no ellipsis.
            assert " " in equation or "..." in equation
        else:
            np.testing.assert_allclose(result, expected, 1e-9, 1e-9, err_msg=equation, strict=True)
            accepted += 1
    assert accepted > 300


def member(name, size, kind=tarfile.REGTYPE):
    header = tarfile.TarInfo(name)
    header.size, header.type = size, kind
    return header.tobuf(tarfile.GNU_FORMAT)


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits")
def test_a_header_that_claims_too_much_is_refused_at_once_under_a_memory_cap(tmp_path):
    huge = {"w": {"dtype": "F32", "shape": [2**38], "data_offsets": [0, 2**40]}}
    zeros = gzip.compress(bytes(2**23)) * 64  # Half a gigabyte, unpacked.
    contents = {
        "tensor.pt": with_header(huge),
        "shape.pt": with_header({"w": huge["w"] | {"data_offsets": [0, 4]}}, bytes(4)),
        "header.pt": struct.pack("<Q", 2**31) + b"{",
        "images.idx": gzip.compress(files.idx(files.IMAGES, (2**16, 2**16, 28))) + zeros,
        "batch.tar": gzip.compress(member("batch", 3073 * 2**30)) + zeros,
        "other.tar": member("other", 2**60),
        "name.tar": gzip.compress(member("name", 2**40, tarfile.GNUTYPE_LONGNAME)) + zeros,
    }
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    os.truncate(tmp_path / "header.pt", 2**31 + 8)  # A hole, which takes no room on disk.
    script = """if True:
        import pathlib, resource, sys
        from tinygrad_nn import load
        from tinygrad_nn.vision.formats import read_cifar, read_idx
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 2**27, used + 2**27))
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))
        for path in pathlib.Path(sys.argv[1]).iterdir():
            try:
                if path.suffix == ".pt":
                    load(path)
                else:
                    read_idx(path, 3) if path.suffix == ".idx" else read_cifar(path, ["batch"])
            except ValueError as error:
                print(error)
    """
    command, root = [sys.executable, "-c", script, tmp_path], Path(__file__).parents[1]
    errors = subprocess.run(command, cwd=root, stdout=subprocess.PIPE, text=True, check=True).stdout
    assert [name for name in contents if name not in errors] == []
