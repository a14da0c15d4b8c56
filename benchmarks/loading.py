"""Time one shuffled epoch of Fashion-MNIST through each framework's DataLoader.

tinygrad_nn converts bytes to floats in every batch. PyTorch gets a TensorDataset that was converted
beforehand, which is its fastest ordinary path.
"""

import argparse
import statistics
import time

import torch

from tinygrad_nn.utils.data import DataLoader
from tinygrad_nn.vision import datasets, transforms


def epoch_seconds(loader):
    start = time.perf_counter()
    for _ in loader:
        pass
    return time.perf_counter() - start


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, help="the folder with the four IDX files")
    parser.add_argument("--batch", type=int, default=128)
    parser.add_argument("--rounds", type=int, default=7)
    args = parser.parse_args(argv)

    plain = datasets.FashionMNIST(args.data, transform=transforms.ToTensor())
    normalize = transforms.Compose([transforms.ToTensor(), transforms.Normalize(0.286, 0.353)])
    normalized = datasets.FashionMNIST(args.data, transform=normalize)
    tensors = torch.utils.data.TensorDataset(
        torch.tensor(plain.data.numpy())[:, None] / 255, torch.tensor(plain.targets.numpy())
    )
    loaders = {
        "torch, TensorDataset": torch.utils.data.DataLoader(tensors, args.batch, shuffle=True),
        "tinygrad_nn, ToTensor": DataLoader(plain, args.batch, shuffle=True),
        "tinygrad_nn, ToTensor and Normalize": DataLoader(normalized, args.batch, shuffle=True),
    }
    # The loaders take turns, so that a slow spell of the machine falls on all of them.
    rounds = [list(map(epoch_seconds, loaders.values())) for _ in range(args.rounds)]
    medians = list(map(statistics.median, zip(*rounds)))
    for name, seconds in zip(loaders, medians):
        print(f"{name:38}{seconds * 1000:7.1f} ms{medians[0] / seconds:6.1f}x")


if __name__ == "__main__":
    main()
