import pytest
from hypothesis import given
from hypothesis import strategies as st

import tinygrad_nn as tn
from tests.nn.layers.peer import assert_agrees, flags, normal
from tinygrad_nn import nn

kinds = pytest.mark.parametrize(
    ("name", "extra"), [("RNN", {}), ("RNN", {"nonlinearity": "relu"}), ("LSTM", {}), ("GRU", {})]
)
stacks = st.fixed_dictionaries(
    {"num_layers": st.integers(1, 3), "bias": flags, "batch_first": flags, "bidirectional": flags}
)
batches = st.sampled_from([(2,), (1,), ()])


def start(name, given, *shape):
    return [normal(*shape, seed=i) for i in range((2 if name == "LSTM" else 1) * given)]


def hx(state):
    return (state or None) if len(state) != 1 else state[0]


def call(fw, layer, x, *state):
    return layer(x, hx(state))


def depth(options):
    return options["num_layers"] * (1 + options["bidirectional"])


@kinds
@given(options=stacks, batch=batches, steps=st.integers(1, 4), started=flags)
def test_a_layer_agrees_with_pytorch(device, name, extra, options, batch, steps, started):
    x = normal(*batch, steps, 3) if options["batch_first"] else normal(steps, *batch, 3)
    arrays = [x, *start(name, started, depth(options), *batch, 2)]
    assert_agrees(device, lambda nn: getattr(nn, name)(3, 2, **options, **extra), arrays, call)


@pytest.mark.parametrize("name", ["RNN", "LSTM", "GRU"])
@given(options=stacks, lengths=st.lists(st.integers(1, 4), min_size=1, max_size=4), started=flags)
def test_a_layer_agrees_with_pytorch_on_packed_input(device, name, options, lengths, started):
    def packed(fw, layer, x, *state):
        ordered = lengths == sorted(lengths, reverse=True)
        x = fw.nn.utils.rnn.pack_padded_sequence(x, lengths, enforce_sorted=ordered)
        y, last = layer(x, hx(state))
        return fw.nn.utils.rnn.pad_packed_sequence(y), last

    arrays = [normal(4, len(lengths), 3), *start(name, started, depth(options), len(lengths), 2)]
    assert_agrees(device, lambda nn: getattr(nn, name)(3, 2, **options), arrays, packed)


@kinds
@given(batch=batches, bias=flags, started=flags)
def test_two_steps_of_a_cell_agree_with_pytorch(device, name, extra, batch, bias, started):
    def twice(fw, cell, x, *state):
        return cell(x[1], cell(x[0], hx(state)))

    arrays = [normal(2, *batch, 3), *start(name, started, *batch, 2)]
    assert_agrees(device, lambda nn: getattr(nn, f"{name}Cell")(3, 2, bias, **extra), arrays, twice)


def test_dropout_acts_only_between_layers_and_only_in_training():
    layer, a, b = nn.GRU(3, 4, num_layers=2, dropout=1), tn.randn(5, 2, 3), tn.randn(5, 2, 3)
    (ya, ha), (yb, hb) = layer(a), layer(b)
    assert ya.equal(yb)  # The second layer saw only zeros.
    assert ya.all()
    assert not ha[0].allclose(hb[0])
    assert not layer.eval()(a)[0].allclose(layer(b)[0])


def test_changing_the_last_state_leaves_the_output_alone():
    with tn.no_grad():
        y, (h, _) = nn.LSTM(3, 4)(tn.randn(2, 1, 3))
        h.zero_()
    assert y.all()


def test_parameters_start_within_one_over_the_root_of_the_hidden_size():
    for x in nn.LSTM(8, 25, bidirectional=True).parameters():
        assert 0.18 < x.abs().max().item() <= 0.20001


def test_a_layer_prints_the_settings_that_differ_from_the_defaults():
    assert repr(nn.LSTM(3, 4, 2, batch_first=True)) == "LSTM(3, 4, num_layers=2, batch_first=True)"


x, h = tn.zeros(5, 2, 3), tn.zeros(1, 2, 4)


@pytest.mark.parametrize(
    ("mistake", "error", "advice"),
    [
        (lambda: nn.GRU(4, 4)(x), ValueError, r"size 4.*\(5, 2, 3\)"),
        (lambda: nn.GRU(3, 4)(x[:0]), ValueError, "no time steps"),
        (lambda: nn.GRU(3, 4, batch_first=True)(x, h), ValueError, r"needs \(1, 5, 4\)"),
        (lambda: nn.GRU(3, 4)(x, h[:, :1]), ValueError, r"needs \(1, 2, 4\)"),
        (lambda: nn.GRU(3, 4)(x, (h, h)), TypeError, "one tensor"),
        (lambda: nn.LSTM(3, 4)(x, h), TypeError, r"\(h, c\)"),
        (lambda: nn.LSTMCell(3, 4)(x), ValueError, "1 or 2 axes"),
        (lambda: nn.RNN(3, 4, nonlinearity="gelu"), ValueError, "'gelu'"),
        (lambda: nn.RNN(3, 4, num_layers=0), ValueError, "num_layers"),
        (lambda: nn.RNN(3, 0), ValueError, "hidden_size"),
        (lambda: nn.RNN(3, 4, dropout=2), ValueError, "dropout"),
        (lambda: nn.LSTM(3, 4, proj_size=2), ValueError, "proj_size"),
    ],
)
def test_a_mistake_gets_advice(mistake, error, advice):
    with pytest.raises(error, match=advice):
        mistake()
