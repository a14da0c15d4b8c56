import os

import pytest
from sklearn.datasets import load_sample_images

import tinygrad_nn as tn
from tinygrad_nn.vision import io, models
from tinygrad_nn.vision.models.resnet import BasicBlock, Bottleneck, stage

downloads = pytest.mark.skipif(
    not os.environ.get("TINYGRAD_NN_DOWNLOAD"), reason="set TINYGRAD_NN_DOWNLOAD=1"
)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A folder that stands in for the Hugging Face Hub."""
    monkeypatch.setattr(
        "huggingface_hub.hf_hub_download", lambda repo, name: tmp_path / repo / name
    )

    def publish(repository, state):
        (tmp_path / repository).mkdir(parents=True)
        tn.save(state, tmp_path / repository / "model.safetensors")

    return publish


def test_resnet18_has_the_published_size_and_takes_its_weights_however_they_are_named(hub):
    state = models.resnet18().state_dict()
    hub("timm/resnet18.tv_in1k", state)
    for options in (
        {"weights": models.ResNet18_Weights.DEFAULT},
        {"weights": "DEFAULT"},
        {"pretrained": True},
    ):
        model = models.resnet18(**options)
        assert all(value.equal(state[key]) for key, value in model.state_dict().items())
    assert sum(p.numel() for p in model.parameters()) == 11_689_512


def test_the_hubs_vgg_gets_torchvisions_names_and_shapes(hub):
    names = ["features.0.weight", "pre_logits.fc1.weight", "pre_logits.fc2.weight"]
    hub(
        "timm/vgg16.tv_in1k",
        {name: tn.ones(2, 3, 2, 2) for name in names} | {"head.fc.bias": tn.ones(2)},
    )
    assert {k: v.shape for k, v in models.VGG16_Weights.DEFAULT.get_state_dict().items()} == {
        "features.0.weight": (2, 3, 2, 2),
        "classifier.0.weight": (2, 12),
        "classifier.3.weight": (2, 12),
        "classifier.6.bias": (2,),
    }


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (lambda: models.resnet18(weights=models.ResNet34_Weights.DEFAULT), "ResNet18_Weights"),
        (lambda: models.resnet18(weights="IMAGENET1K_V2"), "IMAGENET1K_V1"),
        (lambda: models.resnet18(weights="DEFAULT", num_classes=2), "replace the last layer"),
        (lambda: models.alexnet(pretrained=True), "no weights"),
    ],
)
def test_weights_that_cannot_fit_are_refused_before_any_download(hub, mistake, advice):
    with pytest.raises(ValueError, match=advice):
        mistake()


@pytest.mark.filterwarnings("error::tinygrad_nn.errors.CompileWarning")
@pytest.mark.parametrize("block", [BasicBlock, Bottleneck])
def test_the_blocks_run_compiled(device, block):
    model = stage(block, 2, 4, depth=2, stride=2).to(device)
    step = tn.compile(
        lambda x: tn.autograd.grad(model(x).square().sum(), model[0].conv1.weight)[0], fuse=False
    )
    for x in tn.randn(4, 2, 2, 6, 6, device=device):
        model.zero_grad()
        model(x).square().sum().backward()
        assert step(x).allclose(model[0].conv1.weight.grad, atol=1e-4)


@downloads
@pytest.mark.parametrize("name", ["ResNet18", "ResNet34", "ResNet50", "VGG16"])
def test_published_weights_see_a_palace(name):
    weights = getattr(models, f"{name}_Weights").IMAGENET1K_V1
    model = getattr(models, name.lower())(weights=weights).eval()
    x = weights.transforms()(io.read_image(load_sample_images().filenames[0]))
    with tn.no_grad():
        best = model(x[None])[0].topk(5).indices.tolist()
    assert "palace" in [weights.meta["categories"][i] for i in best]
