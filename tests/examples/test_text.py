"""The examples that learn from text, on their own data and on a user's."""

import itertools
import random
import runpy
import sys
from pathlib import Path

import pytest

from examples import documents, embeddings, language_model, translation

TOPICS = {
    "fruit": ["apple", "apples", "pear", "plum", "fig", "lime", "date", "kiwi"],
    "tool": ["saw", "saws", "drill", "nail", "file", "vice", "awl", "axe"],
    "bird": ["owl", "owls", "wren", "crow", "gull", "tern", "lark", "swan"],
}


def sentences(count):
    """(topic, ten words of that topic)."""
    rng = random.Random(0)
    topics = rng.choices(list(TOPICS), k=count)
    return [(topic, " ".join(rng.choices(TOPICS[topic], k=10))) for topic in topics]


@pytest.fixture
def table(tmp_path):
    def write(rows, name="table.csv"):
        (tmp_path / name).write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
        return tmp_path / name

    return write


def test_every_loss_learns_the_packages_of_docstrings(run, capsys):
    assert run(documents, "--epochs", 2) > 0.7
    lines = [line for line in capsys.readouterr().out.splitlines() if "ment accuracy" in line]
    assert len(lines) == 2 * len(documents.LOSSES)
    assert all(float(line.split()[-1].rstrip("%")) > 55 for line in lines)


def test_documents_come_from_a_table_and_each_class_gets_its_words(run, table, device, capsys):
    path = table([("Kind", "Body"), *sentences(90)])
    options = "--columns kind body --features counts flags --loss ranking --hidden 0 8 --epochs 3"
    assert run(documents, "--data", path, "--device", device, *options.split()) == 1
    words = capsys.readouterr().out.split("  bird: ")[1].splitlines()[0].split(", ")
    assert set(words) == set(TOPICS["bird"])


def test_a_header_read_as_a_document_is_noticed(run, table):
    with pytest.raises(SystemExit, match=r"'kind' has 1\. Is that a header"):
        run(documents, "--data", table([("kind", "body"), *sentences(90)]), "--columns", 1, 2)


def test_a_test_file_cannot_bring_a_new_class(run, table):
    test = table([("label", "text"), ("fish", "cod")], "test.csv")
    with pytest.raises(SystemExit, match="has the class 'fish'"):
        run(documents, "--data", table([("label", "text"), *sentences(90)]), "--test", test)


def test_embeddings_of_the_documentation_bring_plurals_near(run, eager):
    assert run(embeddings, "--epochs", 6)["plurals"] > 0.7


@pytest.mark.usefixtures("unfused")
def test_embeddings_agree_with_ratings_of_what_belongs_together(run, table, device, monkeypatch):
    monkeypatch.setattr(embeddings, "COMMON", 1)  # Every word of so small a language is common.
    corpus = table([[text] for _, text in sentences(300)], "corpus.txt")
    words = [(word, topic) for topic in TOPICS for word in TOPICS[topic][2:5]]
    rows = [(a, b, int(s == t)) for (a, s), (b, t) in itertools.combinations(words, 2)]
    ratings = table([("word1", "word2", "similarity"), *rows])
    options = ["--data", corpus, "--ratings", ratings, "--epochs", 5, "--device", device]
    assert run(embeddings, *options)["spearman"] > 0.74  # With these ties, 0.75 is perfect.


@pytest.mark.parametrize("text", ["7,35", "nan", "n/a"])
def test_a_rating_that_is_no_plain_number_is_refused(run, table, text):
    ratings = table([("word1", "word2", "similarity"), ("a", "b", f'"{text}"')])
    with pytest.raises(SystemExit, match=f"line 2: '{text}' is not a rating"):
        run(embeddings, "--ratings", ratings)


def test_a_rating_may_be_spelled_as_a_spreadsheet_does():
    assert [embeddings.rating(text) for text in ("7.35E+00", "−1.5", "+2")] == [7.35, -1.5, 2]


SMALL = ["--hidden", 32, "--steps", 60, "--length", 16, "--batch", 16, "--lr", 0.03]


def test_the_language_model_beats_counting_characters(run, eager):
    assert run(language_model, *SMALL) < 2.7  # Their frequencies alone give over 3.


@pytest.mark.parametrize("cell", ["lstm", "gru"])
def test_the_language_model_continues_a_rhyme(run, table, cell, device, capsys, unfused):
    path = table([["one potato two potato three"]] * 30)
    options = ["--data", path, "--cell", cell, "--device", device, "--temperature", 0.1]
    assert run(language_model, *SMALL, *options, "--prompt", "one p") < 0.2
    assert "one potato two potato three\none" in capsys.readouterr().out


def test_the_language_model_runs_unchanged_on_pytorch(table, tmp_path, monkeypatch, capsys):
    torch = pytest.importorskip("torch")
    script = str(Path(__file__).parents[2] / "benchmarks/on_pytorch.py")
    path = table([["one potato two potato three"]] * 30)
    command = [script, language_model.__file__, "--data", path, *SMALL]
    # A new process would import PyTorch again. Here, all that the script replaces is put back.
    for name in ("", ".nn", ".nn.functional", ".optim", ".utils", ".utils.data"):
        monkeypatch.setitem(sys.modules, "tinygrad_nn" + name, None)
    monkeypatch.delitem(sys.modules, "common")
    monkeypatch.setattr(torch, "compile", torch.compile)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(sys, "argv", list(map(str, command)))
    monkeypatch.chdir(tmp_path)
    runpy.run_path(script, run_name="__main__")
    assert sys.modules["common"].tn is torch
    assert float(capsys.readouterr().out.split("held-out loss: ")[1].split()[0]) < 0.2


@pytest.mark.slow
def test_translation_learns_to_reverse_words_that_it_has_not_seen(run, table, device, capsys):
    words = ["".join(letters) for letters in itertools.product("abcdefgh", repeat=3)]
    path = table([("source", "target"), *((word, " ".join(word[::-1].upper())) for word in words)])
    options = ["--steps", 120, "--size", 16, "--lr", 0.03, "--translate", "abc", "--device", device]
    assert run(translation, "--data", path, *options) > 0.9
    assert "abc -> C B A" in capsys.readouterr().out


def test_translation_begins_to_pronounce_english(run, eager, monkeypatch):
    words = translation.pronunciations()[::10]
    monkeypatch.setattr(translation, "pronunciations", lambda: words)
    assert run(translation, "--steps", 100, "--size", 24, "--lr", 0.03) > 0.05
