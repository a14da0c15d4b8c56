import numpy as np
import pytest

import tinygrad_nn as tn
from tests.vision.files import IMAGES, PHOTOS, cifar, write
from tinygrad_nn.utils.data import DataLoader
from tinygrad_nn.vision import transforms as T
from tinygrad_nn.vision.datasets import CIFAR10


def test_to_tensor_puts_channels_first_and_scales_bytes():
    grey, colour = T.ToTensor()(IMAGES[0]), T.ToTensor()(PHOTOS[0])
    assert (grey.shape, grey.dtype, colour.is_contiguous()) == ((1, 28, 28), tn.float32, True)
    assert (colour.numpy() == PHOTOS[0].transpose(2, 0, 1) / np.float32(255)).all()


def test_to_tensor_copies_floats_unscaled():
    image = np.full((2, 2), 9.0)
    assert T.ToTensor()(image).add_(1).tolist() == [[[10, 10], [10, 10]]]
    assert (image == 9).all()


def test_to_tensor_takes_a_pil_image():
    image = pytest.importorskip("PIL.Image").fromarray(PHOTOS[0])
    assert T.ToTensor()(image).equal(T.ToTensor()(PHOTOS[0]))


def test_normalize_works_channel_by_channel(device):
    x = T.Normalize((1, 2, 3), (1, 2, 4))(tn.full((3, 1, 1), 5.0, device=device))
    assert (x.flatten().tolist(), x.dtype) == ([4, 1.5, 0.5], tn.float32)


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric"])
@pytest.mark.parametrize("channels", [(), (3,)])
def test_a_crop_is_any_window_of_the_padded_image(mode, channels):
    image = np.random.default_rng(0).random((3, 4, *channels))
    options = {"constant_values": 7} if mode == "constant" else {}
    padded = np.pad(image, [(2, 0), (1, 2), *[(0, 0)] * len(channels)], mode, **options)
    windows = {padded[i : i + 4, j : j + 5].tobytes() for i in range(2) for j in range(3)}
    crop = T.RandomCrop((4, 5), padding=(1, 2, 2, 0), fill=7, padding_mode=mode)
    assert {crop(image).tobytes() for _ in range(50)} == windows


@pytest.mark.parametrize("transform", [T.RandomCrop(30, (1, 2)), T.RandomHorizontalFlip(1)])
def test_a_tensor_is_moved_as_its_array_would_be(device, transform):
    expected = T.ToTensor()(transform(PHOTOS[0]))
    tn.manual_seed(0)
    assert transform(T.ToTensor()(PHOTOS[0]).to(device)).cpu().equal(expected)


def test_a_small_image_is_padded_only_if_allowed():
    assert T.RandomCrop(30, pad_if_needed=True)(IMAGES[0]).shape == (30, 30)
    with pytest.raises(ValueError, match="pad_if_needed"):
        T.RandomCrop(30)(IMAGES[0])


def test_each_image_of_a_batch_gets_its_own_draw(tmp_path):
    def batch(transform):
        data = CIFAR10(write(tmp_path, cifar()), transform=transform)
        return next(iter(DataLoader(data, 400, sampler=[0] * 400)))[0].numpy()

    flips = batch(T.RandomHorizontalFlip(0.25))
    kept, mirrored = ((flips == x).all((1, 2, 3)).mean() for x in (PHOTOS[0], PHOTOS[0, :, ::-1]))
    assert kept + mirrored == pytest.approx(1)
    assert mirrored == pytest.approx(0.25, abs=0.06)
    assert len({crop.tobytes() for crop in batch(T.RandomCrop(32, padding=1))}) == 9


@pytest.mark.parametrize(
    ("mistake", "error", "advice"),
    [
        (lambda: T.Normalize(0, (1, 0)), ValueError, "non-zero"),
        (lambda: T.Normalize(0, 1)(IMAGES[0]), TypeError, "ToTensor"),
        (lambda: T.Normalize((0, 0, 0), 1)(tn.zeros(1, 2, 2)), ValueError, "each channel"),
        (lambda: T.ToTensor()(tn.zeros(2, 2)), TypeError, "already"),
        (lambda: T.ToTensor()(np.zeros(2)), ValueError, r"\[h, w\]"),
        (lambda: T.RandomHorizontalFlip(2), ValueError, "between 0 and 1"),
        (lambda: T.RandomCrop(2, (1, 2, 3)), ValueError, "1, 2 or 4"),
        (lambda: T.RandomCrop(2, padding_mode="wrap"), ValueError, "'wrap'"),
        (lambda: T.Pad(2, fill=(1, 2, 3))(IMAGES[0]), ValueError, "fill"),
        (lambda: T.functional.crop(IMAGES[0], 0, 0, -2, 3), ValueError, "0 or more"),
        (lambda: T.Resize(4)(tn.zeros(3, 0, 2)), ValueError, "no pixels"),
        (lambda: T.Resize(0), ValueError, "positive"),
        (lambda: T.Resize(2.5), ValueError, "whole"),
        (lambda: T.Resize(4, "cubic"), ValueError, "'cubic'"),
        (lambda: T.Resize(4, max_size=3)(IMAGES[0]), ValueError, "max_size"),
        (lambda: T.Resize(4)(np.zeros((8, 8))), TypeError, "ToTensor"),
        (lambda: T.Resize(4)("cat.jpg"), TypeError, "not str"),
        (lambda: T.RandomRotation(-5), ValueError, "0 or more"),
        (lambda: T.RandomResizedCrop(4, scale=(1, 0.5)), ValueError, "lowest, highest"),
        (lambda: T.ColorJitter(hue=0.6), ValueError, "hue=0.6"),
        (lambda: T.Grayscale()(tn.zeros(4, 2, 2)), ValueError, "1 or 3"),
        (lambda: T.ToPILImage()(tn.zeros(8, 8, 3)), ValueError, "up to 4 channels"),
        (lambda: T.v2.ToDtype(tn.float32)(IMAGES[0]), TypeError, "ToImage"),
        (lambda: T.v2.ToDtype(tn.int64, True)(tn.zeros(1, 1, 1)), TypeError, "uint8 and floats"),
    ],
)
def test_a_mistake_gets_advice(mistake, error, advice):
    with pytest.raises(error, match=advice):
        mistake()


@pytest.mark.parametrize("inplace", [False, True])
def test_normalize_writes_into_the_image_only_if_asked(inplace):
    image = tn.ones(1, 1, 2)
    assert T.Normalize(0.5, 0.25, inplace)(image).tolist() == [[[2, 2]]]
    assert image.tolist() == [[[2, 2] if inplace else [1, 1]]]


@pytest.mark.parametrize(
    "chain",
    [
        [T.RandomCrop(32, 4), T.RandomHorizontalFlip(), T.ToTensor(), T.Normalize(0.5, 0.5)],
        [T.ToTensor(), T.RandomRotation(20), T.ColorJitter(0.4), T.Normalize(0.5, 0.5)],
        [T.Resize(16), T.Grayscale(), T.v2.ToImage(), T.v2.ToDtype(tn.float32, scale=True)],
    ],
)
def test_a_whole_batch_draws_what_its_images_would_one_by_one(tmp_path, chain):
    data = CIFAR10(write(tmp_path, cifar()), transform=T.Compose(chain))
    assert data._batchable()
    expected = tn.stack([data[i][0] for i in range(6)])
    tn.manual_seed(0)
    assert data._batch(range(6))[0].equal(expected)


def test_a_quarter_turn_is_anticlockwise(device):
    turn = T.RandomRotation((90, 90), expand=True)
    image, expected = np.arange(8, dtype=np.uint8).reshape(2, 4), [[3, 7], [2, 6], [1, 5], [0, 4]]
    assert turn(image).tolist() == turn(tn.tensor(image, device=device)).tolist() == expected


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
@pytest.mark.parametrize("size", [(9, 50), 13])
def test_a_tensor_is_scaled_as_pillow_scales(device, mode, size):
    image = pytest.importorskip("PIL.Image").fromarray(np.float32(IMAGES[0]))
    resize = T.Resize(size, mode)
    expected = T.ToTensor()(resize(image))
    assert resize(T.ToTensor()(image).to(device)).cpu().allclose(expected, atol=1e-3)


def test_a_third_of_a_turn_of_hue_makes_red_green(device):
    red = tn.tensor([1.0, 0, 0], device=device)[:, None, None]
    assert T.functional.adjust_hue(red, 1 / 3).flatten().tolist() == pytest.approx([0, 1, 0])


def test_gradients_flow_through_the_transforms_of_a_tensor():
    def chain(x):
        x = T.functional.rotate(T.functional.pad(x, 1, padding_mode="reflect"), 20, "bilinear")
        return T.functional.adjust_hue(T.functional.resize(x, (3, 2)), 0.1)

    assert tn.autograd.gradcheck(chain, [tn.rand(3, 4, 4, dtype=tn.float64, requires_grad=True)])


@pytest.mark.filterwarnings("ignore::tinygrad_nn.errors.CompileWarning")
@pytest.mark.parametrize(
    "transform", [T.RandomCrop(28), T.RandomHorizontalFlip(), T.RandomRotation(30), T.Resize(9)]
)
@pytest.mark.parametrize("on_array", [False, True])
def test_a_compiled_step_neither_freezes_a_draw_nor_an_image(transform, on_array):
    def results(wrap):
        tn.manual_seed(0)
        pixels = PHOTOS[0].copy()
        chain = T.Compose([transform, T.ToTensor()] if on_array else [T.ToTensor(), transform])
        step = wrap(lambda x: chain(pixels) + x)
        return tn.stack([np.copyto(pixels, photo) or step(tn.ones(1)).clone() for photo in PHOTOS])

    assert results(lambda step: tn.compile(step, fuse=False)).allclose(results(lambda step: step))
