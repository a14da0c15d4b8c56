from benchmarks import wordnet
from examples.common import read_table


def test_the_split_has_each_text_of_the_eight_categories_once(tmp_path):
    nouns = [f"01 05 n 01 beast 0 000 | animal {i}  " for i in (*range(9), 0)]
    nouns += ['02 13 n 02 ice_cream 0 gelato 1 000 | "cold" food', "03 09 n 01 idea 0 000 | notion"]
    files = {"noun": nouns, "adj": ["04 00 s 01 outback(a) 0 000 | remote"], "verb": [], "adv": []}
    for part, lines in files.items():
        (tmp_path / f"data.{part}").write_text("\n".join(["  1 The licence", *lines]))
    wordnet.main([str(tmp_path), "--out", str(tmp_path)])

    train, test = (
        read_table(tmp_path / f"wordnet8-{part}.tsv", ["label", "text"])
        for part in ("train", "test")
    )
    assert len(test) == 2
    assert sorted(train + test) == [
        *(["animal", f"animal {i}"] for i in range(9)),
        ["food", '"cold" food'],
    ]
    corpus = (tmp_path / "wordnet-corpus.txt").read_text().splitlines()
    assert corpus[-3:] == ['ice cream gelato "cold" food', "idea notion", "outback remote"]
