"""Image files, and folders of them."""

import numpy as np
import pytest
from PIL import Image

import tinygrad_nn as tn
from tests.vision.files import PHOTOS, write
from tinygrad_nn.utils.data import DataLoader
from tinygrad_nn.vision import io, utils
from tinygrad_nn.vision import transforms as T
from tinygrad_nn.vision.datasets import ImageFolder

GREY = Image.new("RGB", (9, 7), (102, 102, 102))


def save(root, files):
    for name, image in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        image.save(root / name)
    return root


@pytest.mark.filterwarnings("error")
def test_a_folder_as_people_have_it_gives_batches_of_colour_images(tmp_path):
    clear = GREY.convert("P")
    clear.info["transparency"] = bytes(range(200))
    files = {
        "cats/IMG_1.JPG": GREY,
        "cats/grey.jpeg": GREY.convert("L"),
        "cats/print.jpg": GREY.convert("CMYK"),
        "cats/more/é ü.Png": GREY.convert("RGBA"),
        "dogs/palette.png": GREY.convert("P"),
        "dogs/clear.png": clear,
        "dogs/deep.png": Image.fromarray(np.full((5, 5), 102 * 257, np.uint16)),
        "dogs/.thumbnails/1.png": GREY,
        ".ipynb_checkpoints/1.png": GREY,
        "__MACOSX/cats/1.png": GREY,
        "cover.png": GREY,
    }
    save(tmp_path, files)
    write(
        tmp_path / "cats", dict.fromkeys(["._IMG_1.JPG", ".DS_Store", "Thumbs.db", "a.txt"], b"x")
    )
    (tmp_path / "cats/more/again").symlink_to(tmp_path / "cats")
    data = ImageFolder(tmp_path, T.Compose([T.Resize((4, 4)), T.ToTensor()]))
    ((x, y),) = DataLoader(data, 20)
    assert (data.classes, y.tolist()) == (["cats", "dogs"], [0, 0, 0, 0, 1, 1, 1])
    assert x.shape == (7, 3, 4, 4) and x.allclose(tn.full_like(x, 0.4), atol=0.01)


def test_a_photograph_is_turned_upright(tmp_path):
    image, exif, path = (
        Image.linear_gradient("L"),
        Image.Exif(),
        write(tmp_path / "a", {}) / "1.jpg",
    )
    exif[0x0112] = 3  # The camera was upside down, so the black top belongs at the bottom.
    image.save(path, exif=exif)
    assert ImageFolder(tmp_path)[0][0].getpixel((0, 0))[0] > 250
    assert io.read_image(path, apply_exif_orientation=True)[0, 0, 0] > 250
    assert io.read_image(path)[0, 0, 0] < 5


@pytest.mark.parametrize("suffix", ["jpg", "png", "bmp", "webp", "tiff"])
@pytest.mark.parametrize("kept", [0, 0.01, 0.6])
@pytest.mark.filterwarnings("ignore:Corrupt EXIF", "ignore:Truncated")
def test_a_broken_image_is_named(tmp_path, suffix, kept):
    path = save(tmp_path, {f"a/bad.{suffix}": Image.fromarray(PHOTOS[0])}) / f"a/bad.{suffix}"
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    for read in (
        lambda: next(iter(DataLoader(ImageFolder(tmp_path)))),
        lambda: io.read_image(path),
    ):
        with pytest.raises(OSError, match=f"cannot read the image .*bad.{suffix}"):
            read()


def test_an_image_that_claims_too_many_pixels_is_refused_by_name(tmp_path):
    write(tmp_path, {"huge.pgm": b"P5 90000 90000 255 "})
    with pytest.raises(OSError, match=r"huge\.pgm.*exceeds limit"):
        io.read_image(tmp_path / "huge.pgm")


def test_pictures_that_are_left_out_are_reported(tmp_path):
    save(tmp_path, {"a/1.png": GREY, "a/2.gif": GREY})
    with pytest.warns(UserWarning, match=r"left out 1 .*2\.gif"):
        assert len(ImageFolder(tmp_path)) == 1
    chosen = ImageFolder(tmp_path, None, str, str.upper, lambda path: path.endswith("gif"))
    assert list(chosen) == [(str(tmp_path / "a/2.gif").upper(), "0")]


def test_missing_classes_and_empty_ones_get_advice(tmp_path):
    with pytest.raises(FileNotFoundError, match="no folders"):
        ImageFolder(save(tmp_path, {"1.png": GREY}))
    write(save(tmp_path, {"b/1.png": GREY}) / "a", {})
    with pytest.raises(FileNotFoundError, match="allow_empty"):
        ImageFolder(tmp_path)
    assert ImageFolder(tmp_path, allow_empty=True).targets == [1]


@pytest.mark.parametrize(
    ("mode", "pixel"),
    [("UNCHANGED", [102] * 3), ("gray", [102]), (io.ImageReadMode.RGB_ALPHA, [102] * 3 + [255])],
)
def test_an_image_is_read_with_the_channels_asked_for(tmp_path, mode, pixel):
    x = io.read_image(save(tmp_path, {"1.png": GREY}) / "1.png", mode)
    assert (x.dtype, x.shape[1:], x[:, 0, 0].tolist()) == (tn.uint8, (7, 9), pixel)


def test_a_saved_grid_reads_back(tmp_path, device):
    images = tn.tensor([0.2, 2, -1], device=device).reshape(3, 1, 1, 1)
    utils.save_image(images, tmp_path / "grid.png", nrow=2, padding=0, pad_value=0.4)
    assert io.read_image(tmp_path / "grid.png").tolist() == [[[51, 255], [0, 102]]] * 3
    with pytest.raises(TypeError, match="by 255"):
        utils.save_image(tn.tensor([[9]], dtype=tn.uint8), tmp_path / "grid.png")
