"""What is inside an op: its definition, its tensors' grids, its time steps and its memory."""

import json
import re

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.study.programs import LAYERS, through_time
from tinygrad_nn import nn, optim, study
from tinygrad_nn.engine.mode import mode
from tinygrad_nn.nn import functional as F
from tinygrad_nn.study.definitions import Opened
from tinygrad_nn.utils.checkpoint import checkpoint


def page_data(graph):
    return json.loads(re.search(r'application/json">(.*?)</script>', graph.html())[1])


@pytest.mark.parametrize("dtype", [tn.float32, tn.float16])
@pytest.mark.parametrize("layer", LAYERS)
def test_a_heavy_op_opens_into_a_textbooks_names(layer, dtype, device):
    function, shape, names = LAYERS[layer]
    x = tn.randn(shape, dtype=dtype, device=device, requires_grad=True)
    loss = function(x).square().sum()
    state = tn.get_rng_state()
    text = str(study.explain(loss, expand=True))
    assert set(names) <= set(re.findall(r"Step \d+\.\d+: (\w+)", text))
    assert not re.search(r"Step \d+\.\d+", str(study.explain(loss)))
    assert len(page_data(study.graph(loss))["passes"]) > 1
    assert x.grad is None and mode.hooks == () and tn.get_rng_state() == state


def test_an_op_past_a_limit_stays_closed_and_says_why():
    long = nn.RNN(1, 1)(tn.ones(50, 1))[0].sum()
    assert "not shown, since there are too many ops" in str(
        study.explain(long, expand=True, max_nodes=100)
    )
    large = F.max_pool2d(tn.ones(1, 1, 1002, 1002, requires_grad=True), 2).sum()
    assert "use a smaller batch" in str(study.explain(large, expand=True))
    assert mode.hooks == ()


def test_a_checkpointed_graph_is_refused_with_the_way_out():
    loss = checkpoint(tn.exp, tn.ones(2, requires_grad=True)).sum()
    with pytest.raises(RuntimeError, match="without checkpoint"):
        study.graph(loss)


def test_a_small_image_is_printed_as_an_aligned_grid():
    x = tn.arange(25.0).reshape(5, 5).requires_grad_()
    rows = str(study.explain((x * x).sum())).splitlines()[-5:]
    assert rows[0] == "  gradient  grad x = [[ 0,  2,  4,  6,  8],"
    assert rows[4].startswith("                      [40, 42, 44, 46, 48]]")


def test_a_page_keeps_whole_images_of_a_large_batch_and_stays_small():
    x = h = tn.randn(64, 1, 28, 28, requires_grad=True)
    with study.record():
        for _ in range(60):
            h = h.sin()
    graph = study.graph(h.sum())
    kept = study.explain(x.sum()).steps[0].inputs["x"].value.numbers
    np.testing.assert_array_equal(kept, x[:5].detach().numpy())
    assert len(graph.html()) < 2_000_000
    assert any("f4" not in array for array in page_data(graph)["arrays"])


def test_the_sizes_through_time_are_those_of_the_same_loop_by_hand():
    cell, layer, x = nn.LSTMCell(2, 3), nn.LSTM(2, 3), tn.randn(5, 1, 2)
    layer.load_state_dict({f"{name}_l0": w for name, w in cell.state_dict().items()})
    states, state = [], None
    for x_t in x:
        state = cell(x_t, state)
        states.append(state[0])
    expected = [g.square().mean().sqrt().item() for g in tn.autograd.grad(state[0].sum(), states)]
    sizes = study.gradient_through_time(layer(x)[0][-1].sum())
    assert list(sizes) == ["h", "c"] and sizes["h"] == pytest.approx(expected, rel=1e-5)


def test_a_loops_variable_is_followed_through_time():
    h = tn.ones(2, requires_grad=True) * 1
    with study.record():
        for _ in range(3):
            h = h / 2
        loss = h.sum()
    assert study.gradient_through_time(loss) == {"h": [0.125, 0.25, 0.5, 1]}


def test_the_gradient_vanishes_in_an_rnn_and_survives_in_an_lstm():
    rnn, lstm = (study.gradient_through_time(through_time(kind)) for kind in (nn.RNN, nn.LSTM))
    assert rnn["h"][0] < 1e-5 * rnn["h"][-1] and lstm["c"][0] > 0.01 * lstm["c"][-1]


def test_the_plot_through_time_has_a_line_for_each_state():
    pytest.importorskip("matplotlib")
    from matplotlib.figure import Figure

    losses = {"RNN": through_time(nn.RNN), "LSTM": through_time(nn.LSTM)}
    ax = study.plot_through_time(losses, ax=Figure().subplots())
    assert [line.get_label() for line in ax.lines] == ["RNN h", "LSTM h", "LSTM c"]
    assert list(ax.lines[0].get_ydata()) == study.gradient_through_time(losses["RNN"])["h"]
    with pytest.raises(ValueError, match="no time steps"):
        study.plot_through_time(tn.ones((), requires_grad=True) * 2)


def test_memory_counts_each_saved_array_once_and_no_leaf():
    w = tn.ones(100, requires_grad=True)
    h = w.exp()  # It saves h.
    loss = ((h * w) + 1).sin().sum()  # Mul saves h and w, and Sin its input.
    steps = study.explain(loss).steps[::-1]
    assert [step.memory.saved for step in steps] == [400, 800, 0, 400, 0]
    assert [step.memory.total for step in steps] == [400, 400, 400, 800, 800]


def test_a_constant_and_the_result_that_takes_its_name_are_told_apart():
    w, x = tn.tensor(2.0, requires_grad=True), tn.ones(2)
    with study.record():
        x = x + w * x
        loss = x.sum()
    assert "x#2 = Add(a=x#1, b=t1)" in str(study.explain(loss))


def test_a_saved_value_has_the_rules_name_and_the_users():
    w, b = tn.tensor(2.0, requires_grad=True), tn.tensor(5.0, requires_grad=True)
    text = str(study.explain(b * w))
    assert "saved     a (b) = 5" in text and "saved     b (w) = 2" in text


def test_a_network_trains_and_its_page_is_written(tmp_path):
    x, y = tn.randn(8, 1, 6, 6), tn.arange(8) % 2
    model = nn.Sequential(
        nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(16, 2)
    )
    optimizer = optim.Adam(model.parameters(), lr=0.05)
    for _ in range(30):
        optimizer.zero_grad()
        F.cross_entropy(model(x), y).backward()
        optimizer.step()
    assert model(x).argmax(1).equal(y)
    study.graph(F.cross_entropy(model(x), y)).save(tmp_path / "page.html")
    assert "feature_maps" in (tmp_path / "page.html").read_text("utf-8")


def test_a_long_sequence_opens_at_its_ends_and_keeps_every_size():
    loss = nn.LSTM(1, 2)(tn.randn(43, 1, 1))[0].sum()
    data = page_data(study.graph(loss))
    opened = [int(view["name"].split()[-1]) for view in data["views"] if "time" in view["name"]]
    assert opened == [*range(1, 21), *range(24, 44)]
    assert "only the first 20 and the last 20 time steps open" in data["texts"]
    expected = study.gradient_through_time(loss)
    assert dict(data["time"]) == {k: pytest.approx(v, rel=1e-3) for k, v in expected.items()}


def test_a_page_runs_a_recurrent_layers_definition_once(monkeypatch):
    loss, runs, definition = nn.RNN(1, 2)(tn.ones(3, 1))[0].sum(), [], Opened._run
    monkeypatch.setattr(Opened, "_run", lambda *args: runs.append(1) or definition(*args))
    study.graph(loss)
    assert runs == [1]


def test_a_rule_says_what_its_letters_mean():
    x = tn.randn(3, 2)
    texts = page_data(study.graph(nn.LSTM(2, 2)(x)[0].sum()))["texts"]
    assert any("a = W·x + b" in text and "four blocks" in text for text in texts)
    texts = page_data(study.graph(nn.BatchNorm1d(2).eval()(x).sum()))["texts"]
    assert any("σ = √(variance + eps)" in text for text in texts)
    texts = page_data(study.graph(nn.GroupNorm(1, 2)(x).sum()))["texts"]
    assert any("dx = (h - mean(h)" in text for text in texts)


def test_an_index_reads_as_it_was_written():
    x = tn.ones(2, 4, 4, requires_grad=True)
    assert "index=[:, 1:4:2, :3" in str(study.explain(x[:, 1:4:2, :3].sum()))


def test_a_nameless_constant_in_a_definition_is_called_after_its_use():
    x = tn.randn(3, 2, requires_grad=True)
    loss = F.scaled_dot_product_attention(x, x, x, is_causal=True).sum()
    assert "mask=MaskedFill.mask" in str(study.explain(loss, expand=True))
