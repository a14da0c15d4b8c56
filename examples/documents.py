"""Classify documents by their bags of words, with each loss, by a linear model and by an MLP.

Every combination of --features, --loss and --hidden is trained. The development set picks one, and
only that one sees the test set. Without --data, the task is to tell which package of Python's
library a docstring is from.
"""

import copy
import itertools
import sys
from collections import Counter
from functools import partial

import common
import numpy as np
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.metrics import ConfusionMatrixDisplay
from sklearn.model_selection import train_test_split
from tqdm import trange

import tinygrad_nn as tn
import tinygrad_nn.nn.functional as F
from tinygrad_nn import nn, optim

FEATURES = {
    "counts": CountVectorizer,
    "flags": partial(CountVectorizer, binary=True),
    "tfidf": partial(TfidfVectorizer, sublinear_tf=True),
}


def flags(scores, y):
    """1 for the true class and 0 for the rest: a binary loss treats each class as its own task."""
    return F.one_hot(y, scores.size(1)).float()


def good_and_bad(scores, y):
    """The scores of the true class and of another, drawn at random."""
    other = (y + tn.randint(1, scores.size(1), y.shape, device=y.device)) % scores.size(1)
    return scores.gather(1, y[:, None])[:, 0], scores.gather(1, other[:, None])[:, 0]


LOSSES = {
    "squared": lambda s, y: F.mse_loss(s, flags(s, y)),
    "hinge": lambda s, y: F.hinge_loss(s, 2 * flags(s, y) - 1),
    "multiclass-hinge": F.multiclass_hinge_loss,
    "log": F.log_loss,
    "binary-cross-entropy": lambda s, y: F.binary_cross_entropy_with_logits(s, flags(s, y)),
    "cross-entropy": F.cross_entropy,
    "ranking": lambda s, y: F.margin_ranking_loss(*good_and_bad(s, y), tn.ones_like(y), margin=1),
    "log-ranking": lambda s, y: F.log_ranking_loss(*good_and_bad(s, y)),
}


class BagOfWords(nn.Module):
    """x·W + b for a sparse matrix x, and then one more layer if there are hidden units.

    x·W is a weighted sum of the rows of W, one row for each word that a document has. So the zeros
    of x cost nothing, and a step changes only the rows that its batch used.
    """

    def __init__(self, words, hidden, classes):
        super().__init__()
        self.rows = nn.EmbeddingBag(words, hidden or classes, mode="sum", sparse=True)
        self.bias = nn.Parameter(tn.zeros(hidden or classes))
        nn.init.normal_(self.rows.weight, std=0.001)
        layers = [nn.ReLU(), nn.Dropout(0.5), nn.Linear(hidden, classes)] if hidden else []
        self.rest = nn.Sequential(*layers)

    def forward(self, x):
        put = partial(tn.tensor, device=self.bias.device)
        sums = self.rows(put(x.indices), put(x.indptr[:-1]), put(x.data, dtype=tn.float32))
        return self.rest(sums + self.bias)

    @tn.no_grad()
    def scores(self, x):
        return self.eval()(x).cpu().numpy()


def train(model, loss, x, y, x_dev, y_dev, args):
    """Leaves the model as it was after its best epoch, and returns that development accuracy."""
    optimizer, best = optim.Adagrad(model.parameters(), args.lr), -1
    for _ in trange(args.epochs, unit="epoch", leave=False):
        model.train()
        for batch in tn.randperm(len(y)).split(args.batch):
            rows = batch.numpy()
            optimizer.zero_grad()
            loss(model(x[rows]), tn.tensor(y[rows], device=args.device)).backward()
            optimizer.step()
        accuracy = np.mean(model.scores(x_dev).argmax(1) == y_dev)
        if accuracy > best:
            best, weights = accuracy, copy.deepcopy(model.state_dict())
    model.load_state_dict(weights)
    return best


def load(args):
    """The classes, and the (texts, class numbers) of the training, development and test sets."""

    def read(path):
        return common.read_table(path, args.columns, args.encoding, kinds=(str.lower, str))

    rows = read(args.data) if args.data else common.docstrings()
    counts = Counter(label for label, _ in rows)
    rarest = min(counts, key=counts.get)
    if len(counts) < 2 or counts[rarest] < 10:
        sys.exit(
            f"{args.data}: there must be two or more classes, each with 10 or more documents, but "
            f"of the {len(counts)} found, {rarest[:60]!r} has {counts[rarest]}. Is that a header, "
            "a misspelling, or the wrong column? --columns takes the label's and then the text's."
        )

    def hold_out(rows, share):
        labels, size = [label for label, _ in rows], max(int(len(rows) * share), len(counts))
        return train_test_split(rows, test_size=size, stratify=labels, random_state=args.seed)

    rows, test = (rows, read(args.test)) if args.test else hold_out(rows, 0.2)
    if unknown := {label for label, _ in test} - set(counts):
        sys.exit(f"{args.test} has the class {min(unknown)!r}, which the training data lacks")
    classes = sorted(counts)
    print("classes:", ", ".join(f"{label} ({counts[label]})" for label in classes))
    return classes, [
        ([text for _, text in part], np.array([classes.index(label) for label, _ in part]))
        for part in (*hold_out(rows, 0.1), test)
    ]


def main(argv=None):
    options = common.Options(
        __doc__,
        data="a CSV or TSV file of labelled documents",
        columns=["label", "text"],
        epochs=8,
        plot="documents.png",
    )
    options.add_argument("--test", help="a second such file (otherwise a fifth is held out)")
    several = partial(options.add_argument, nargs="+")
    several("--features", choices=FEATURES, default=["tfidf"], help="a word's value in the bag")
    several("--loss", choices=LOSSES, default=list(LOSSES), metavar="LOSS", help="one or more")
    several("--hidden", type=int, default=[0, 64], help="hidden units; 0 is the linear model")
    options.number("--ngrams", 1, "count runs of up to this many words")
    options.number("--batch", 64, "documents in a step")
    options.number("--lr", 0.1, "AdaGrad's learning rate")
    args = options.start(argv)
    if min(args.hidden) < 0:
        options.error("--hidden cannot be negative")

    classes, ((texts, y), (dev_texts, y_dev), (test_texts, y_test)) = load(args)
    print(f"{len(y)} training, {len(y_dev)} development and {len(y_test)} test documents")
    best = -1
    for features in args.features:
        vectorizer = FEATURES[features](ngram_range=(1, args.ngrams), token_pattern=r"\w+|[^\w\s]")
        x, x_dev = vectorizer.fit_transform(texts), vectorizer.transform(dev_texts)
        for loss, hidden in itertools.product(args.loss, args.hidden):
            model = BagOfWords(x.shape[1], hidden, len(classes)).to(args.device)
            accuracy = train(model, LOSSES[loss], x, y, x_dev, y_dev, args)
            name = f"{features}, {loss}, {f'MLP of {hidden}' if hidden else 'linear'}"
            print(f"{name:42} development accuracy {accuracy:.2%}")
            if accuracy > best:
                best, winner = accuracy, (name, vectorizer, model)

    name, vectorizer, model = winner
    words = vectorizer.get_feature_names_out()
    scores = model.scores(vectorizer.transform(words))  # Each word as a document of its own.
    scores -= scores.mean(1, keepdims=True)
    print("\nthe words that speak most for each class")
    for label, column in zip(classes, scores.T):
        print(f"  {label}: {', '.join(words[np.argsort(-column)[:8]])}")

    predicted = model.scores(vectorizer.transform(test_texts)).argmax(1)
    accuracy = np.mean(predicted == y_test)
    print(f"\ntest accuracy: {accuracy:.2%} ({name})")
    ax = common.subplots(1, 1, size=(7, 6))
    ConfusionMatrixDisplay.from_predictions(
        y_test, predicted, labels=range(len(classes)), display_labels=classes,
        xticks_rotation="vertical", cmap="Blues", colorbar=False, values_format="d", ax=ax,
    )  # fmt: skip
    ax.set_title(f"{name}: {accuracy:.1%} on the test set")
    common.save(ax, args.plot)
    return accuracy


if __name__ == "__main__":
    main()
