"""Train a small MLP on scikit-learn's bundled 8 by 8 digits. Nothing is downloaded."""

import argparse

from sklearn.datasets import load_digits
from tqdm import trange

import tinygrad_nn as tn
from tinygrad_nn import nn, optim
from tinygrad_nn.utils.data import DataLoader, TensorDataset


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu", help="cpu or cuda")
    parser.add_argument("--epochs", type=int, default=60)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args(argv)
    tn.manual_seed(args.seed)

    pixels, labels = load_digits(return_X_y=True)
    x = tn.tensor(pixels / 16, dtype=tn.float32, device=args.device)
    y = tn.tensor(labels, device=args.device)
    held_out = tn.arange(len(x), device=args.device) % 5 == 0
    loader = DataLoader(TensorDataset(x[~held_out], y[~held_out]), batch_size=64, shuffle=True)

    model = nn.Sequential(nn.Linear(64, 256), nn.ReLU(), nn.Dropout(0.2), nn.Linear(256, 10))
    model.to(args.device)
    criterion = nn.CrossEntropyLoss(label_smoothing=0.1)
    optimizer = optim.Adam(model.parameters(), lr=0.01)
    schedule = optim.lr_scheduler.CosineAnnealingLR(optimizer, args.epochs)

    for _ in (progress := trange(args.epochs, unit="epoch")):
        for images, targets in loader:
            optimizer.zero_grad()
            loss = criterion(model(images), targets)
            loss.backward()
            optimizer.step()
        schedule.step()
        progress.set_postfix(loss=loss.item(), refresh=False)

    model.eval()
    with tn.no_grad():
        accuracy = (model(x[held_out]).argmax(1) == y[held_out]).float().mean().item()
    print(f"test accuracy: {accuracy:.2%}")
    return accuracy


if __name__ == "__main__":
    main()
