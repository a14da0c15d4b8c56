"""A seed gives what it gives on PyTorch's CPU."""

import json
import math

import numpy as np
import pytest

import tinygrad_nn as tn

SIZES = [0, 1, 2, 5, 15, 16, 17, 48, 1000, 70_001]
FLOATS = ["float16", "float32", "float64"]
# What release 0.1 drew in the last test.
FIRST_RELEASE = [
    5, 2, 0, 4, 1, 3, 0.7756857, -0.9261346, 22, 5, 43, 0, 0, 2, 2, 0, 0,
    1, 1, 0, 1, 2.594139, 28, 23,
]  # fmt: skip


def agree(program, seed=1):
    """Both give the same values, and leave the stream at the same place."""
    torch, results = pytest.importorskip("torch"), []
    for fw in (tn, torch):
        fw.manual_seed(seed)
        results.append([x.detach().cpu().numpy() for x in (*program(fw), fw.randn(3), fw.rand(2))])
    for ours, theirs in zip(*results, strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        if ours.dtype.kind == "f":
            tolerance = 16 * np.finfo(ours.dtype).eps
            np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)
        else:
            np.testing.assert_array_equal(ours, theirs)


def test_the_numbers_that_books_print_for_seed_42(device):
    tn.manual_seed(42)
    assert tn.rand(2, device=device).tolist() == pytest.approx([0.8823, 0.9150], abs=1e-4)
    tn.manual_seed(42)
    assert tn.randn(2, device=device).tolist() == pytest.approx([0.3367, 0.1288], abs=1e-4)


@pytest.mark.parametrize("seed", [0, 2**32 + 5, -1, 2**63 + 1])
def test_any_seed(seed):
    agree(lambda fw: [fw.rand(3)], seed)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    "draw",
    [
        lambda fw, x: fw.rand_like(x),
        lambda fw, x: fw.randn_like(x),
        lambda fw, x: x.uniform_(-0.3, 2),
        lambda fw, x: x.normal_(1, 0.2),
        lambda fw, x: x[::2].normal_(),
        lambda fw, x: fw.normal(x + 1, 0.5),
        lambda fw, x: fw.normal(1.0, x + 2),
        lambda fw, x: fw.normal(1.0, 2.0, x.shape, dtype=x.dtype),
        lambda fw, x: fw.bernoulli(x + 0.25),
        lambda fw, x: x.bernoulli_(0.3),
        lambda fw, x: x.bernoulli_(fw.full(x.shape, 0.6)),
    ],
)
def test_continuous_draws(draw, dtype):
    agree(lambda fw: [draw(fw, fw.zeros(n, dtype=getattr(fw, dtype))) for n in SIZES])


@pytest.mark.parametrize(
    "ends", [(0, 2), (-5, 7), (0, 2**28 - 1), (1, 2**28 + 1), (-(2**63), 2**63 - 1)]
)
def test_randint(ends):
    agree(lambda fw: [fw.randint(*ends, (n, 2)) for n in SIZES])


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int16", "int32", "int64", *FLOATS])
def test_random_and_randint_like(dtype):
    def program(fw):
        x = fw.zeros(9, dtype=getattr(fw, dtype))
        drawn = [x.clone().random_(*ends) for ends in [(), (2,), (1, 2), (0, None)]]
        return [*drawn, fw.randint_like(x, 2), fw.randint_like(x, low=0, high=2)]

    agree(program)


def test_bfloat16():
    pytest.importorskip("ml_dtypes")

    def program(fw):
        x = fw.zeros(1001, dtype=fw.bfloat16)
        return [y.float() for y in (fw.rand_like(x), x.clone().random_(), x.bernoulli(0.5))]

    agree(program)


def test_randperm():
    agree(lambda fw: [fw.randperm(n) for n in [*range(40), *SIZES]])


@pytest.mark.parametrize("replacement", [False, True])
@pytest.mark.parametrize("shape", [(30,), (7, 30), (1, 500)])
def test_multinomial(shape, replacement):
    agree(lambda fw: [fw.multinomial(fw.rand(shape), n, replacement) for n in (1, 2, 30)])


@pytest.mark.parametrize("shape", [(2, 3), (5, 4, 3), (40, 7)])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("uniform_", {"a": -1, "b": 3}),
        ("normal_", {"mean": 2, "std": 0.5}),
        ("trunc_normal_", {}),
        ("trunc_normal_", {"std": 0.02}),
        ("trunc_normal_", {"a": 0, "b": math.inf}),
        ("trunc_normal_", {"mean": 1, "a": 2, "b": 4}),
        ("xavier_uniform_", {"gain": 2}),
        ("xavier_normal_", {}),
        ("kaiming_uniform_", {"a": 5**0.5}),
        ("kaiming_normal_", {"mode": "fan_out", "nonlinearity": "tanh"}),
        ("orthogonal_", {"gain": 0.5}),
    ],
)
def test_initialisers(name, options, shape):
    agree(lambda fw: [getattr(fw.nn.init, name)(fw.empty(shape), **options)])


@pytest.mark.parametrize(
    "layer",
    [
        lambda nn: nn.Linear(5, 7),
        lambda nn: nn.Conv1d(4, 6, 3, groups=2),
        lambda nn: nn.Conv2d(3, 4, (2, 3)),
        lambda nn: nn.ConvTranspose2d(4, 6, 3, groups=2),
        lambda nn: nn.Embedding(9, 5, padding_idx=2),
        lambda nn: nn.EmbeddingBag(3, 4),
        lambda nn: nn.RNN(3, 4, 2),
        lambda nn: nn.GRU(3, 4, bias=False),
        lambda nn: nn.LSTM(3, 4, 2, bidirectional=True),
        lambda nn: nn.LSTMCell(3, 4),
        lambda nn: nn.GRUCell(3, 4),
        lambda nn: nn.ConvTranspose1d(4, 6, 3),
        lambda nn: nn.MultiheadAttention(8, 2, add_bias_kv=True, kdim=3, vdim=5),
        lambda nn: nn.TransformerDecoder(nn.TransformerDecoderLayer(8, 2, 16), 2),
        lambda nn: nn.Transformer(8, 2, 1, 2, 16, batch_first=True),
        lambda nn: nn.Sequential(nn.BatchNorm1d(3), nn.LayerNorm(3), nn.PReLU()),
    ],
)
def test_first_weights(layer):
    agree(lambda fw: layer(fw.nn).state_dict().values())


@pytest.mark.parametrize("own_generator", [False, True])
@pytest.mark.parametrize(
    "order",
    [
        lambda data, g: {},
        lambda data, g: {"shuffle": True},
        lambda data, g: {"shuffle": True, "drop_last": True, "worker_init_fn": print},
        lambda data, g: {"sampler": data.RandomSampler(range(10), True, 70, g)},
        lambda data, g: {"sampler": data.RandomSampler(range(10), False, 25, g)},
        lambda data, g: {"sampler": data.SubsetRandomSampler([1, 3, 5, 7, 9], g)},
        lambda data, g: {"sampler": data.WeightedRandomSampler(range(10), 12, True, g)},
        lambda data, g: {"sampler": data.WeightedRandomSampler(range(10), 6, False, g)},
    ],
)
def test_splits_and_loaders(order, own_generator):
    def program(fw):
        data, g = fw.utils.data, fw.Generator().manual_seed(3) if own_generator else None
        examples = data.TensorDataset(fw.arange(14))
        part, _ = data.random_split(examples, [10, 4], *[g] * own_generator)
        loader = data.DataLoader(part, 4, generator=g, **order(data, g))
        batches = [x + fw.rand(1) for _ in range(2) for (x,) in loader]
        return [*batches, *next(iter(loader)), fw.rand(1, generator=g)]

    agree(program)


def test_two_epochs_of_training():
    def program(fw):
        nn, data = fw.nn, fw.utils.data
        examples = data.TensorDataset(fw.randn(60, 1, 6, 6).double(), fw.randint(3, (60,)))
        train, held_out = data.random_split(examples, [0.8, 0.2])
        model = nn.Sequential(nn.Conv2d(1, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(64, 3))
        optimizer = fw.optim.SGD(model.double().parameters(), 0.1)
        for _ in range(2):
            for x, y in data.DataLoader(train, 8, shuffle=True):
                optimizer.zero_grad()
                (loss := nn.functional.cross_entropy(model(x), y)).backward()
                optimizer.step()
                yield loss.float()
            yield from (model(x).float() for x, _ in data.DataLoader(held_out, 8))

    agree(program)


@pytest.mark.parametrize("drawn", [0, 1, 624, 1001])
def test_pytorchs_own_state_carries_on_here(drawn):
    torch = pytest.importorskip("torch")
    torch.manual_seed(5)
    torch.rand(drawn), torch.randn(drawn % 2)
    tn.set_rng_state(tn.tensor(torch.get_rng_state().numpy()))
    assert tn.initial_seed() == 5
    np.testing.assert_allclose(tn.randn(4).numpy(), torch.randn(4).numpy(), rtol=1e-6)


def test_a_saved_state_keeps_the_spare_normal_value():
    tn.randn(1)
    state, expected = tn.get_rng_state(), tn.randn(3)
    tn.set_rng_state(state)
    assert tn.randn(3).equal(expected)


def test_a_state_that_no_generator_had_is_refused_and_changes_nothing():
    before = tn.get_rng_state()
    seed, state = json.loads(before)
    words = [{"key": [1] * 624, "pos": 10**6}, {"key": [0] * 624, "pos": 0}, {"key": [1], "pos": 0}]
    for bad in [
        "",
        "[]",
        None,
        tn.zeros(3),
        *(json.dumps([seed, state | {"state": x}]) for x in words),
    ]:
        with pytest.raises(ValueError, match="not a state"):
            tn.set_rng_state(bad)
    assert tn.get_rng_state() == before


def test_a_state_from_the_first_release_goes_on_as_it_did():
    tn.set_rng_state(json.dumps([7, np.random.PCG64(7).state]))
    tn.set_rng_state(tn.get_rng_state())
    loader = tn.utils.data.DataLoader(range(6), 6, shuffle=True)
    drawn = [
        *next(iter(loader)), *tn.rand(1), *tn.randn(1), *tn.randint(100, (2,)),
        *tn.ones(50).multinomial(1), *tn.nn.functional.dropout(tn.ones(6)),
        *tn.zeros(4).bernoulli_(), *tn.zeros(1).uniform_(1, 3), *tn.ones(50).multinomial(2),
    ]  # fmt: skip
    assert [x.item() for x in drawn] == pytest.approx(FIRST_RELEASE, abs=1e-6)
    tn.manual_seed(42)
    assert tn.rand(1).item() == pytest.approx(0.8823, abs=1e-4)
