"""With the same seed, each transform gives torchvision's pixels and uses up the same draws."""

import numpy as np
import pytest
from PIL import Image

import tinygrad_nn as tn
from tinygrad_nn import vision

torch = pytest.importorskip("torch")

PIXELS = np.random.default_rng(0).integers(0, 256, (21, 30, 3), np.uint8)
TRANSFORMS = [
    "Resize(12)",
    "Resize((40, 17))",
    "Resize([12], max_size=14)",
    "Resize(12, T.InterpolationMode.BICUBIC)",
    "Resize(13, T.InterpolationMode.NEAREST)",
    "Resize(13, 2, antialias=False)",
    "CenterCrop(10)",
    "CenterCrop((12, 15))",
    "CenterCrop((24, 35))",
    "CenterCrop((26, 3))",
    "Pad(2, fill=1)",
    "Pad((1, 3), padding_mode='edge')",
    "Pad((1, 2, 3, 4), padding_mode='reflect')",
    "Pad(3, padding_mode='symmetric')",
    "RandomCrop(16, padding=4)",
    "RandomCrop((21, 30))",
    "RandomCrop((21, 20))",
    "RandomCrop(25, pad_if_needed=True, padding_mode='edge')",
    "RandomResizedCrop(16)",
    "RandomResizedCrop((8, 9), scale=(0.9, 1), ratio=(0.5, 0.6))",
    "RandomResizedCrop(8, scale=(0.9, 1), ratio=(3, 4))",
    "RandomHorizontalFlip()",
    "RandomVerticalFlip(0.3)",
    "RandomRotation(40)",
    "RandomRotation((10, 200), T.InterpolationMode.BILINEAR, expand=True, fill=1)",
    "RandomRotation(90, center=(3, 5))",
    "RandomRotation(90, center=(3, 5), expand=True)",
    "ColorJitter(brightness=0.5)",
    "ColorJitter(contrast=(0.2, 2))",
    "ColorJitter(saturation=1.5)",
    "ColorJitter(hue=0.5)",
    "ColorJitter(0.3, 0.3, 0.3, 0.1)",
    "Grayscale()",
    "Grayscale(3)",
]


def kinds(library, kind):
    """The image as we take it or as torchvision does."""
    if kind in ("floats", "bytes", "batch"):
        x = library.tensor(PIXELS).permute(2, 0, 1)
        x = library.stack([x, x.flip(0)]) if kind == "batch" else x
        return x if kind == "bytes" else x / 255
    if kind == "array":
        return PIXELS if library is tn else Image.fromarray(PIXELS)
    return Image.fromarray(PIXELS).convert(kind)


def outputs(library, T, source, kind):
    library.manual_seed(1)
    transform = eval(f"T.{source}", {"T": T})
    images = [transform(kinds(library, kind)) for _ in range(5)]
    return [np.asarray(x.numpy() if library.is_tensor(x) else x) for x in images], library.rand(
        1
    ).item()


@pytest.mark.filterwarnings("ignore:Anti-alias")
@pytest.mark.parametrize("kind", ["RGB", "L", "array", "floats", "bytes", "batch"])
@pytest.mark.parametrize("source", TRANSFORMS)
def test_a_transform_gives_torchvisions_pixels(torchvision, source, kind):
    images, next_draw = outputs(tn, vision.transforms, source, kind)
    expected, expected_draw = outputs(torch, torchvision.transforms, source, kind)
    assert next_draw == expected_draw
    for image, theirs in zip(images, expected):
        assert (image.shape, image.dtype) == (theirs.shape, theirs.dtype)
        # In bytes, a tie may round either way.
        tolerance = {"floats": 1e-5, "batch": 1e-5, "bytes": 1}.get(kind, 0)
        np.testing.assert_allclose(image.astype(float), theirs, rtol=0, atol=tolerance)


@pytest.mark.parametrize("mode", ["1", "L", "P", "LA", "RGB", "RGBA", "CMYK", "I", "F"])
@pytest.mark.parametrize("source", ["Pad(1)", "Resize(9)", "CenterCrop(40)", "RandomRotation(9)"])
def test_each_mode_of_pil_image_is_kept_and_becomes_the_same_tensor(torchvision, mode, source):
    def result(library, T):
        library.manual_seed(0)
        image = eval(f"T.{source}", {"T": T})(kinds(library, mode))
        x = T.ToTensor()(image).numpy()
        return image.mode, image.getpalette(), x.dtype, x.tolist()

    assert result(tn, vision.transforms) == result(torch, torchvision.transforms)


@pytest.mark.parametrize("kind", ["RGB", "L", "floats", "bytes"])
@pytest.mark.parametrize(
    "source",
    [
        "T.ToImage(), T.ToDtype(lib.float32)",
        "T.ToImage(), T.ToDtype(lib.uint8, scale=True)",
        "T.ToImage(), T.ToDtype(lib.float32, True), T.Resize(9), T.Normalize([1], [2])",
        "T.ToImage(), T.ToDtype(lib.float32, True), T.RandomResizedCrop(9), T.ColorJitter(0.2)",
        "T.RandomCrop(9, 2), T.RandomHorizontalFlip(), T.RandomRotation(9), T.ToImage()",
    ],
)
def test_the_newer_names_agree_too(torchvision, source, kind):
    def result(library, T):
        library.manual_seed(0)
        return T.Compose(eval(source, {"T": T, "lib": library}))(kinds(library, kind)).numpy()

    ours, theirs = result(tn, vision.transforms.v2), result(torch, torchvision.transforms.v2)
    assert ours.dtype == theirs.dtype
    np.testing.assert_allclose(ours, theirs, atol=1e-5)


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_a_tensor_becomes_the_same_pil_image(torchvision, channels, dtype):
    x = (
        np.random.default_rng(0).random((channels, 4, 5)) * (1 + 254 * (dtype is np.uint8))
    ).astype(dtype)
    assert vision.transforms.ToPILImage()(tn.tensor(x)) == torchvision.transforms.ToPILImage()(
        torch.tensor(x)
    )


@pytest.mark.parametrize("shape", [(4, 5), (1, 4, 5), (1, 3, 4, 5), (7, 1, 4, 5), (7, 3, 4, 5)])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"nrow": 3, "padding": 1, "pad_value": 0.5, "normalize": True},
        {"normalize": True, "scale_each": True},
        {"normalize": True, "value_range": (-1, 1)},
    ],
)
def test_a_grid_is_the_same_and_is_saved_the_same(torchvision, tmp_path, shape, options):
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    grid = vision.utils.make_grid(tn.tensor(x), **options)
    np.testing.assert_allclose(
        grid.numpy(), torchvision.utils.make_grid(torch.tensor(x), **options), atol=1e-6
    )
    vision.utils.save_image(tn.tensor(x), tmp_path / "ours.png", **options)
    torchvision.utils.save_image(torch.tensor(x), tmp_path / "theirs.png", **options)
    assert (tmp_path / "ours.png").read_bytes() == (tmp_path / "theirs.png").read_bytes()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("resnet18", {"num_classes": 7}),
        *(
            pytest.param(name, options, marks=pytest.mark.slow)
            for name, options in [
                ("resnet34", {"zero_init_residual": True}),
                ("resnet50", {}),
                ("alexnet", {}),
                ("vgg16", {}),
                ("vgg19", {"num_classes": 3}),
            ]
        ),
    ],
)
def test_a_model_starts_with_torchvisions_weights_and_gives_its_outputs(torchvision, name, options):
    torch.manual_seed(0)
    ours, theirs = (getattr(v.models, name)(**options).eval() for v in (vision, torchvision))
    assert [n for n, _ in ours.named_modules()] == [n for n, _ in theirs.named_modules()]
    state, expected = ours.state_dict(), theirs.state_dict()
    assert list(state) == list(expected)
    assert all(np.allclose(state[key].numpy(), expected[key].numpy(), atol=1e-6) for key in state)
    with tn.no_grad(), torch.no_grad():
        y, expected = ours(tn.rand(2, 3, 64, 70)), theirs(torch.rand(2, 3, 64, 70))
    np.testing.assert_allclose(y.numpy(), expected, atol=1e-4 * expected.abs().max().item())


@pytest.mark.parametrize("kind", ["RGB", "bytes", "batch"])
@pytest.mark.parametrize("name", ["IMAGENET1K_V1", "DEFAULT"])
def test_weights_prepare_an_image_the_same_way(torchvision, kind, name):
    ours = vision.models.ResNet50_Weights[name].transforms()(kinds(tn, kind))
    theirs = torchvision.models.ResNet50_Weights[name].transforms()(kinds(torch, kind))
    np.testing.assert_allclose(
        ours.numpy(), theirs, atol=0.018 if kind == "bytes" else 1e-4
    )  # 1/255/std


def test_a_folder_is_listed_in_the_same_order(torchvision, tmp_path):
    for name in (
        "b/10.png",
        "b/9.PNG",
        "b/a/1.jpg",
        "b/a-1/1.bmp",
        "b/a/z/0.png",
        "B 2/x.png",
        "a/Z.png",
    ):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(PIXELS).save(tmp_path / name)
    ours, theirs = (v.datasets.ImageFolder(tmp_path) for v in (vision, torchvision))
    for name in ("classes", "class_to_idx", "samples", "imgs", "targets"):
        assert getattr(ours, name) == getattr(theirs, name)
    assert list(ours) and all(a[0].tobytes() == b[0].tobytes() for a, b in zip(ours, theirs))
