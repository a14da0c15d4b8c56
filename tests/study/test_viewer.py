import itertools
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings

import tinygrad_nn as tn
from tests.study.programs import HOSTILE, hostile_loss, programs, residual_loss, run
from tinygrad_nn import nn, study


def elements(graph, kind):
    root = ElementTree.fromstring(graph.svg())
    return [e for e in root.iter() if kind in e.get("class", "").split()]


def titles(graph, kind):
    return [card[1].text for card in elements(graph, kind) if len(card)]


@settings(max_examples=40, derandomize=True, deadline=None)
@given(programs)
def test_no_card_covers_a_card_or_an_edge_and_every_edge_goes_down(program):
    with study.record():
        graph = study.graph(run(program)[0])
    boxes = []
    for card in elements(graph, "card"):
        x, y = map(float, re.findall(r"-?\d+", card.get("transform")))
        boxes.append((x, y, x + float(card[0].get("width")), y + float(card[0].get("height"))))

    def overlap(a, b):
        return a[0] < b[2] and b[0] < a[2] and a[1] + 1 < b[3] and b[1] + 1 < a[3]

    assert min(min(box) for box in boxes) >= 0
    assert not any(overlap(a, b) for a, b in itertools.combinations(boxes, 2))
    for edge in elements(graph, "edge"):
        numbers = list(map(float, re.findall(r"-?\d+", edge.get("d"))))
        for (x0, y0), (x1, y1) in itertools.pairwise(zip(numbers[::6], numbers[1::6])):
            assert y0 <= y1
            assert not any(overlap((min(x0, x1), y0, max(x0, x1), y1), box) for box in boxes)


def test_modules_fold_to_the_depth_asked_for_or_until_the_picture_is_small():
    loss = residual_loss(blocks=10)
    assert titles(study.graph(loss, depth=0), "box") == ["model Sequential"]
    assert titles(study.graph(loss), "box") == [f"model.{i} Residual" for i in range(10)]
    assert titles(study.graph(loss, depth=2), "box")[0] == "model.0.inner Linear"
    assert titles(study.graph(loss, depth=3), "box") == []
    assert titles(study.graph(residual_loss(blocks=2)), "box") == []
    assert titles(study.graph(loss), "constant") == ["x#1"]


def test_each_call_of_a_module_is_a_box_and_their_shared_parameters_stay_outside():
    cell, h = nn.Sequential(nn.Linear(2, 2), nn.Tanh()), tn.ones(1, 2)
    with study.record():
        for _ in range(3):
            h = cell(h)
        graph = study.graph(h.sum(), depth=0)
    assert titles(graph, "box") == ["cell Sequential"] * 3
    assert titles(graph, "leaf") == ["cell.0.weight", "cell.0.bias"]


def test_a_leaf_alone_is_a_graph():
    x = tn.tensor(1.0, requires_grad=True)
    assert titles(study.graph(x), "card") == ["x"]


def test_a_graph_of_two_thousand_nodes_is_drawn_whole():
    x = y = tn.tensor(1.0, requires_grad=True)
    for _ in range(2000):
        y = y + x
    graph = study.graph(y)
    assert len(elements(graph, "card")) == 2001
    assert [text.text for text in elements(graph, "card")[0]][-1] == "grad 2001"


def test_save_writes_the_format_of_the_suffix_and_leaves_the_graph_usable(tmp_path):
    x = tn.tensor(3.0, requires_grad=True)
    loss = x * x
    graph = study.graph(loss)
    for suffix, start in {"svg": "<svg", "dot": "digraph", "html": "<!doctype html>"}.items():
        graph.save(tmp_path / f"g.{suffix}")
        text = (tmp_path / f"g.{suffix}").read_text("utf-8")
        assert text.startswith(start) and "grad 6" in text
    with pytest.raises(ValueError, match=r"\.html, \.svg or \.dot"):
        graph.save(tmp_path / "g.png")
    with pytest.raises(ValueError, match="depth"):
        study.graph(loss, depth=-1)
    assert x.grad is None and not (tmp_path / "g.png").exists()
    loss.backward()
    assert x.grad.item() == 6


def test_markup_in_a_name_stays_text_in_svg_dot_and_explanations():
    loss = hostile_loss()
    graph = study.graph(loss)
    assert f"model.{HOSTILE}.weight" in titles(graph, "leaf")
    assert not [e for e in ElementTree.fromstring(graph.svg()).iter() if e.tag.endswith("}b")]

    statement = r'  n\d+ (-> n\d+|\[label="([^"\\]|\\["\\l])*", style="[a-z,]+"\]);'
    assert all(re.fullmatch(statement, line) for line in graph.dot().splitlines()[2:-1])
    assert r"&lt;/script&gt;&lt;b&gt;\"\\.weight" in graph.dot()

    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda *tag: tags.append(tag), texts.append
    parser.feed(study.explain(loss)._repr_html_())
    assert any(HOSTILE in text for text in texts)
    assert [tag for tag, _ in tags].count("b") == [tag for tag, _ in tags].count("summary")


def test_a_control_character_in_a_name_leaves_the_svg_well_formed():
    assert titles(study.graph(hostile_loss("a\0\nb")), "leaf")[0] == r"model.a\x00\nb.weight"
