"""Train a 784-256-128-10 MLP with dropout on Fashion-MNIST."""

import argparse

from tqdm import trange

import tinygrad_nn as tn
from tinygrad_nn import nn, optim
from tinygrad_nn.utils.data import DataLoader
from tinygrad_nn.vision import datasets, transforms


@tn.no_grad()
def evaluate(model, data, device):
    model.eval()
    correct = sum(
        (model(images.to(device)).argmax(1) == labels.to(device)).sum().item()
        for images, labels in DataLoader(data, batch_size=1000)
    )
    return correct / len(data)


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="data", help="the folder with the four IDX files")
    parser.add_argument("--download", action="store_true", help="fetch them if they are missing")
    parser.add_argument("--device", default="cpu", help="cpu or cuda")
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args(argv)
    tn.manual_seed(args.seed)

    transform = transforms.Compose([transforms.ToTensor(), transforms.Normalize(0.286, 0.353)])
    try:
        train, test = (
            datasets.FashionMNIST(args.data, part, transform, download=args.download)
            for part in (True, False)
        )
    except FileNotFoundError:
        parser.error(f"Fashion-MNIST is not in {args.data}; give --data DIR, or --download")
    loader = DataLoader(train, batch_size=128, shuffle=True)

    model = nn.Sequential(
        nn.Flatten(),
        nn.Linear(784, 256), nn.ReLU(), nn.Dropout(0.2),
        nn.Linear(256, 128), nn.ReLU(), nn.Dropout(0.2),
        nn.Linear(128, 10),
    ).to(args.device)  # fmt: skip
    criterion = nn.CrossEntropyLoss()
    optimizer = optim.Adam(model.parameters(), lr=1e-3)
    schedule = optim.lr_scheduler.CosineAnnealingLR(optimizer, args.epochs)

    for _ in (progress := trange(args.epochs, unit="epoch")):
        for images, labels in loader:
            optimizer.zero_grad()
            loss = criterion(model(images.to(args.device)), labels.to(args.device))
            loss.backward()
            optimizer.step()
        schedule.step()
        progress.set_postfix(loss=loss.item())

    accuracy = evaluate(model, test, args.device)
    print(f"test accuracy: {accuracy:.2%}")
    return accuracy


if __name__ == "__main__":
    main()
