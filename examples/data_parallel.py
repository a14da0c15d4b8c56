"""Train an MLP on scikit-learn's digits, with each batch shared among several processes.

    mpiexec -n 2 python examples/data_parallel.py

Any number of ranks gives the same weights, to rounding. Without mpiexec it runs as one.
"""

import argparse

from sklearn.datasets import load_digits

import tinygrad_nn as tn
from tinygrad_nn import distributed, nn, optim
from tinygrad_nn.training import accuracy
from tinygrad_nn.utils.data import TensorDataset, random_split


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu", help="cpu or cuda")
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args(argv)
    rank, ranks = distributed.get_rank(), distributed.get_world_size()

    # Every rank holds all the data and splits it alike. Only then do their seeds part.
    tn.manual_seed(args.seed)
    pixels, labels = load_digits(return_X_y=True)
    digits = TensorDataset(tn.tensor(pixels / 16, dtype=tn.float32), tn.tensor(labels))
    train, test = random_split(digits, [0.8, 0.2])
    tn.manual_seed(args.seed + rank)

    model = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 10)).to(args.device)
    history = tn.fit(
        model,
        nn.CrossEntropyLoss(),
        optim.Adam(model.parameters(), lr=0.01),
        distributed.ShardedLoader(train, batch_size=128, shuffle=True),
        distributed.ShardedLoader(test, batch_size=128),
        epochs=args.epochs,
        metrics={"accuracy": accuracy},
    )
    loss, score = history["val_loss"][-1], history["val_accuracy"][-1]
    if rank == 0:
        print(f"ranks: {ranks}, test loss: {loss:.4f}, test accuracy: {score:.2%}")
    return score


if __name__ == "__main__":
    main()
