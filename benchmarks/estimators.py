"""Time NeuralClassifier against MLPClassifier, with the same layers, batches, Adam and epochs.

MLPClassifier runs twice, since it computes in the dtype of its input: on float64, which is what
scikit-learn's loaders and vectorizers give, and on float32. NeuralClassifier gets float64, and the
time that it takes to convert and to compile is counted.
"""

import argparse
import csv
import statistics
import time
import warnings

import numpy as np
from sklearn.datasets import load_digits, make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

from tinygrad_nn.estimators import NeuralClassifier
from tinygrad_nn.vision.datasets import FashionMNIST


def digits(args):
    X, y = load_digits(return_X_y=True)
    return train_test_split(X / 16, y, random_state=0), 200


def wide(args):
    if args.images:
        images = FashionMNIST(args.images)
        X, y = images.data.numpy().reshape(-1, 784) / 255, images.targets.numpy()
    else:
        X, y = make_classification(
            20_000, 784, n_informative=60, n_classes=10, class_sep=3, random_state=0
        )
        X /= X.std(0)
    return train_test_split(X, y, random_state=0), 10


def words(args):
    if args.text:
        with open(args.text, encoding="utf-8", newline="") as file:
            y, texts = zip(*csv.reader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
    else:  # Words follow Zipf's law, and each class has its own spelling of the rarer ones.
        random = np.random.default_rng(0)
        y, ranks = random.integers(8, size=20_000), random.zipf(1.2, (20_000, 12)) % 20_000
        ranks += np.where((ranks > 20) & (random.random(ranks.shape) < 0.5), y[:, None] * 997, 0)
        texts = [" ".join(f"w{rank}" for rank in row) for row in ranks]
    train, test, *labels = train_test_split(texts, np.array(y), random_state=0)
    tfidf = TfidfVectorizer()
    return (tfidf.fit_transform(train), tfidf.transform(test), *labels), 3


def measure(model, dtype, X, test_X, y, test_y):
    X, start = X.astype(dtype), time.perf_counter()
    model.fit(X, y)
    return time.perf_counter() - start, model.score(test_X.astype(dtype), test_y)


def main(argv=None):
    tasks = {task.__name__: task for task in (digits, wide, words)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=tasks, default=list(tasks))
    parser.add_argument("--images", help="Fashion-MNIST's folder, for wide (default: synthetic)")
    parser.add_argument("--text", help="lines of label, tab, text, for words (default: synthetic)")
    parser.add_argument("--hidden", type=int, default=100)
    parser.add_argument("--epochs", type=int, help="default: 200, 10 and 3, by task")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args(argv)
    warnings.simplefilter("ignore", ConvergenceWarning)

    for name in args.tasks:
        data, epochs = tasks[name](args)
        epochs = args.epochs or epochs
        theirs = MLPClassifier(args.hidden, alpha=0, max_iter=epochs, n_iter_no_change=epochs)
        runs = {
            "MLPClassifier, float64": (theirs, np.float64),
            "MLPClassifier, float32": (theirs, np.float32),
            "NeuralClassifier": (NeuralClassifier(args.hidden, epochs=epochs), np.float64),
        }
        print(f"{name}: {data[0].shape[0]} examples, {data[0].shape[1]} features, {epochs} epochs")
        # The models take turns, so that a slow spell of the machine falls on all of them.
        rounds = [
            [measure(m.set_params(random_state=seed), dtype, *data) for m, dtype in runs.values()]
            for seed in range(args.rounds)
        ]
        times = [[seconds for seconds, _ in results] for results in zip(*rounds)]
        for label, seconds, results in zip(runs, times, zip(*rounds)):
            median, score = statistics.median(seconds), statistics.mean(s for _, s in results)
            print(
                f"  {label:24}{median:7.2f} s{statistics.median(times[0]) / median:6.1f}x"
                f"   first fit {seconds[0]:6.2f} s   accuracy {score:.2%}"
            )


if __name__ == "__main__":
    main()
