import copy
import pickle

import pytest

import tinygrad_nn as tn
from tests.nn.oracle import same
from tinygrad_nn import nn, optim


def network(nn):
    return nn.Sequential(
        *(nn.LazyConv2d(4, 3, groups=2), nn.LazyBatchNorm2d(), nn.Flatten()),
        *(nn.LazyLinear(3, bias=False), nn.LazyBatchNorm1d(affine=False)),
    )


BUILDERS = {
    "lazy": (network, [(3, 6, 4, 4)]),
    "attention": (lambda nn: nn.MultiheadAttention(4, 2, add_bias_kv=True), [(3, 4)] * 3),
    "widths": (lambda nn: nn.MultiheadAttention(4, 2, kdim=3), [(3, 4), (3, 3), (3, 4)]),
    "transformer": (lambda nn: nn.Transformer(4, 2, 2, 2, 8, 0.0, batch_first=True), [(3, 4)] * 2),
    "transposed": (lambda nn: nn.ConvTranspose1d(2, 4, 3), [(2, 5)]),
}


@pytest.mark.parametrize("name", BUILDERS)
def test_a_seed_gives_pytorchs_first_weights_under_its_keys(name):
    torch = pytest.importorskip("torch")
    (build, shapes), states = BUILDERS[name], []
    for T in (tn, torch):
        T.manual_seed(3)
        model = build(T.nn)
        y = model(*[T.randn(shape) for shape in shapes])
        states.append({"y": y[0], "next": T.rand(2), **model.state_dict()})
    assert list(states[0]) == list(states[1])
    for key, x in states[0].items():
        same(x, states[1][key], 1e-4, 1e-5)


def test_lazy_layers_become_ordinary_and_keep_their_parameters(device):
    model = network(nn).to(device, tn.float64)
    before, optimizer = list(model.parameters()), optim.Adam(model.parameters())
    assert repr(before[0]) == "<UninitializedParameter>"
    model(tn.randn(3, 2, 4, 4).to(device, tn.float64))[0, 0].backward()
    optimizer.step()
    assert [type(model[i]) for i in (0, 1, 3)] == [nn.Conv2d, nn.BatchNorm2d, nn.Linear]
    assert repr(model[3]) == "Linear(in_features=16, out_features=3, bias=False)"
    for p, old in zip(model.parameters(), before, strict=True):
        assert p is old and type(p) is nn.Parameter and p in optimizer.state
        assert (p.dtype, p.device.type) == (tn.float64, device)


def test_a_lazy_parameter_cannot_be_counted_or_initialised():
    weight = nn.LazyLinear(2).weight
    for use in (lambda w: w.numel(), nn.init.zeros_, nn.init.xavier_uniform_, lambda w: w.shape):
        with pytest.raises(ValueError, match="call the model on one batch"):
            use(weight)
    assert weight.data.normal_().numel() == 0  # "Dive into Deep Learning" does this.


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_finds_its_own_size(duplicate):
    layer = nn.LazyLinear(2).requires_grad_(False)
    other = duplicate(layer)
    layer(tn.ones(3)), other(tn.ones(5))
    assert (layer.weight.shape, other.weight.shape) == ((2, 3), (2, 5))
    assert not other.weight.requires_grad


def test_lazy_layers_take_their_sizes_from_a_state():
    trained, model, x = network(nn), network(nn), tn.randn(3, 6, 4, 4)
    model.load_state_dict(trained.state_dict())  # Neither has a size yet.
    trained(x)
    model.load_state_dict(trained.state_dict())
    assert model.eval()(x).equal(trained.eval()(x))


def test_a_state_that_does_not_fit_leaves_them_lazy():
    trained, model = network(nn), network(nn)
    trained(tn.randn(3, 6, 4, 4))
    with pytest.raises(RuntimeError, match="Unexpected"):
        model.load_state_dict(trained.state_dict() | {"more": tn.ones(1)})
    assert repr(model) == repr(network(nn)) and type(model[0].weight) is nn.UninitializedParameter
    assert model(tn.randn(3, 2, 5, 5)).shape == (3, 3)


def test_what_a_state_leaves_out_starts_as_usual():
    layer = nn.LazyBatchNorm1d()
    layer.load_state_dict({"bias": tn.full((2,), 3.0)}, strict=False)
    assert (layer.weight.tolist(), layer.bias.tolist()) == ([1, 1], [3, 3])


def test_a_subclass_keeps_its_own_forward():
    class Doubled(nn.LazyLinear):
        def forward(self, x):
            return 2 * super().forward(x)

    layer = Doubled(2)
    assert layer(tn.ones(3)).equal(layer(tn.ones(3))) and type(layer) is Doubled


def test_a_bad_first_input_settles_nothing():
    layer = nn.LazyConv2d(2, 1, groups=2)
    for shape in [(3, 3), (1, 3, 2, 2)]:
        with pytest.raises(ValueError, match="LazyConv2d"):
            layer(tn.ones(shape))
    assert layer(tn.ones(4, 2, 2)).shape == (2, 2, 2)


def test_fit_trains_a_model_that_has_seen_no_input():
    model, batches = network(nn), [(tn.randn(6, 2, 4, 4), tn.arange(6) % 3)]
    loss = nn.CrossEntropyLoss()
    tn.fit(model, loss, optim.Adam(model.parameters(), 0.1), batches, batches, epochs=10)
    assert loss(model.train()(batches[0][0]), batches[0][1]) < 0.5
