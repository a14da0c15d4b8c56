"""Build two data sets from the files of WordNet 3.0 (Princeton University).

wordnet8-train.tsv, wordnet8-test.tsv: the definitions of the nouns in eight of WordNet's own
categories. Each text is kept once, and a fifth of them, chosen by their hashes, are the test set.
wordnet-corpus.txt: a line for each entry of WordNet, with its words and then its definition.
"""

import argparse
import csv
import hashlib
import re
from pathlib import Path

# By the number of the lexicographer's file, which is the second field of an entry.
CATEGORIES = {
    5: "animal", 6: "artifact", 8: "body", 13: "food",
    15: "location", 18: "person", 20: "plant", 27: "substance",
}  # fmt: skip
PARTS = ["noun", "verb", "adj", "adv"]


def entries(path):
    """The category's number, the words and the definition of each entry in a data file."""
    for line in path.read_text(encoding="utf-8").splitlines():
        if not line.startswith(" "):  # The licence at the top is indented.
            head, _, definition = line.partition(" | ")
            fields = head.split()
            words = " ".join(fields[4 : 4 + 2 * int(fields[3], 16) : 2])
            words = re.sub(r"\((a|p|ip)\)", "", words)  # Where an adjective may stand.
            yield int(fields[1]), words.replace("_", " "), definition.strip()


def main(argv=None):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("wordnet", type=Path, help="the folder with data.noun and the others")
    parser.add_argument("--out", type=Path, default="data", help="where to write (default: data)")
    args = parser.parse_args(argv)
    try:
        everything = [entry for part in PARTS for entry in entries(args.wordnet / f"data.{part}")]
    except OSError as error:
        parser.error(f"{error}; give WordNet's dict folder, or /usr/share/wordnet on Debian")

    labels = {text: CATEGORIES[number] for number, _, text in everything if number in CATEGORIES}
    texts = sorted(labels, key=lambda text: hashlib.sha256(text.encode()).digest())
    split = {"train": texts[len(texts) // 5 :], "test": texts[: len(texts) // 5]}
    args.out.mkdir(parents=True, exist_ok=True)
    for name, part in split.items():
        with open(args.out / f"wordnet8-{name}.tsv", "w", encoding="utf-8", newline="") as file:
            rows = [("label", "text"), *((labels[text], text) for text in part)]
            csv.writer(file, delimiter="\t", lineterminator="\n").writerows(rows)
    corpus = "".join(f"{words} {text}\n" for _, words, text in everything)
    (args.out / "wordnet-corpus.txt").write_text(corpus, encoding="utf-8")

    sizes = {name: len(part) for name, part in split.items()} | {"corpus": len(everything)}
    print(f"wrote to {args.out}:", ", ".join(f"{name} {n:,}" for name, n in sizes.items()))
    return sizes


if __name__ == "__main__":
    main()
