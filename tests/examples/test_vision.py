"""The examples that learn from pictures."""

import os

import numpy as np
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


def test_resnet18_has_the_published_size_and_names():
    model = architectures.resnet18()
    assert sum(p.numel() for p in model.parameters()) == 11_689_512
    assert model.state_dict()["layer2.0.downsample.1.running_var"].shape == (128,)


def test_a_photograph_is_turned_upright_and_given_three_colours(tmp_path):
    image, exif = Image.linear_gradient("L"), Image.Exif()  # Black at the top.
    exif[0x0112] = 3  # The camera was upside down.
    image.save(tmp_path / "grey.jpg", exif=exif)
    pixels = pretrained.read_photograph(tmp_path / "grey.jpg")
    assert pixels.shape == (224, 224, 3) and np.all(pixels[0] > pixels[-1])


def test_a_file_that_is_no_picture_is_refused(run):
    with pytest.raises(SystemExit, match="as a picture"):
        run(pretrained, __file__)


@pytest.mark.skipif(not os.environ.get("TINYGRAD_NN_DOWNLOAD"), reason="set TINYGRAD_NN_DOWNLOAD=1")
def test_the_pretrained_network_sees_a_building_and_a_flower(run, device):
    building, flower = run(pretrained, "--device", device)
    assert {"palace", "monastery"} <= set(building) and "daisy" in flower
