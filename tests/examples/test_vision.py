"""The examples that learn from pictures."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

import tinygrad_nn as tn
from examples import architectures, images, pretrained, segmentation
from tests.vision.files import cifar, write


@pytest.mark.parametrize("model", architectures.ARCHITECTURES)
def test_each_architecture_learns_the_digits(run, model):
    assert run(images, "--model", model, "--epochs", 3, "--width", 8, "--lr", 0.01) > 0.8


@pytest.mark.parametrize("make", architectures.ARCHITECTURES.values())
@pytest.mark.parametrize("size", [11, 28, 32])
def test_each_architecture_takes_other_sizes_of_image(make, size):
    assert make(3, size, 7, 4)(tn.randn(2, 3, size, size)).shape == (2, 7)


def test_a_data_set_comes_from_a_folder(run, tmp_path, device):
    files = cifar()
    folder = write(tmp_path / "cifar", files | {"test_batch.bin": files["data_batch_1.bin"]})
    options = ["--model", "lenet", "--width", 4, "--epochs", 15, "--device", device]
    assert run(images, "--dataset", "cifar-10", "--data", folder, *options) == 1


def test_a_missing_data_set_points_to_the_options(run, tmp_path):
    with pytest.raises(SystemExit, match="give --data DIR, or --download"):
        run(images, "--dataset", "mnist", "--data", tmp_path)


def test_segmentation_finds_the_shapes_and_begins_to_tell_them_apart(run):
    overlap = run(segmentation, "--steps", 200)
    assert overlap.pop("background") > 0.95
    assert min(overlap.values()) > 0.3


def test_a_file_that_is_no_picture_is_refused(run):
    with pytest.raises(SystemExit, match="cannot read the image"):
        run(pretrained, __file__)


@pytest.mark.skipif(not os.environ.get("TINYGRAD_NN_DOWNLOAD"), reason="set TINYGRAD_NN_DOWNLOAD=1")
def test_the_pretrained_network_says_what_it_says_in_torchvision(run, device):
    building, flower = run(pretrained, "--device", device)
    assert building["palace"] == pytest.approx(0.31, abs=0.02)
    assert flower["honeycomb"] == pytest.approx(0.66, abs=0.02)


def as_pytorch(name, *arguments):
    root = Path(__file__).parents[2]
    command = [sys.executable, "-m", "tinygrad_nn", f"examples/{name}.py", *map(str, arguments)]
    return subprocess.run(command, cwd=root, capture_output=True, text=True)


def losses(done):
    assert done.returncode == 0, done.stderr
    return [float(text) for text in re.findall(r"loss ([\d.]+)", done.stdout)]


@pytest.fixture
def pets(tmp_path):
    for name, colour in (("cats", "red"), ("dogs", "blue")):
        for i in range(5):
            Image.new("RGB", (40, 30 + i), colour).save(write(tmp_path / name, {}) / f"{i}.PNG")
    return tmp_path


def test_fine_tuning_learns_a_folder_and_saves_the_weights(pets):
    saved = pets / "new.safetensors"
    done = as_pytorch(
        "finetune", "--data", pets, "--size", 64, "--untrained", "--epochs", 4, "--save", saved
    )
    assert losses(done)[-1] < losses(done)[0] / 2
    assert tn.load(saved)["fc.weight"].shape == (2, 512)


def test_fine_tuning_names_a_broken_image(pets):
    done = as_pytorch(
        "finetune",
        "--data",
        write(pets / "dogs", {"bad.jpg": b""}).parent,
        "--size",
        32,
        "--untrained",
    )
    assert done.returncode and re.fullmatch(r"cannot read the image .*bad\.jpg: .*\n", done.stderr)


@pytest.mark.slow
def test_the_diffusion_model_draws_the_digits_that_it_is_asked_for(tmp_path):
    done = as_pytorch("diffusion", "--plot", tmp_path / "new.png")
    assert losses(done)[-1] < 0.15
    assert float(re.search(r"asked for: ([\d.]+)%", done.stdout)[1]) > 50
    assert Image.open(tmp_path / "new.png").size == (502, 202)
