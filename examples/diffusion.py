"""Draw new digits with a diffusion model: a U-Net learns to tell what noise was added to an image.

This is a PyTorch program. Run it unedited: python -m tinygrad_nn examples/diffusion.py
"""

import argparse

import torch
import torch.nn.functional as F
from sklearn.datasets import load_digits
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
from torchvision.utils import save_image

STEPS = 100
BETAS = torch.linspace(1e-3, 0.12, STEPS)  # The variance of the noise that each step adds.
KEPT = torch.cumprod(1 - BETAS, dim=0)  # The share of the image's variance that is left after it.


class Block(nn.Module):
    """Two convolutions with a shortcut. Between them it is told the step and the digit."""

    def __init__(self, inputs, outputs):
        super().__init__()
        self.first = nn.Sequential(
            nn.GroupNorm(8, inputs), nn.SiLU(), nn.Conv2d(inputs, outputs, 3, padding=1)
        )
        self.hint = nn.Linear(64, outputs)
        self.second = nn.Sequential(
            nn.GroupNorm(8, outputs), nn.SiLU(), nn.Conv2d(outputs, outputs, 3, padding=1)
        )
        self.shortcut = nn.Conv2d(inputs, outputs, 1) if inputs != outputs else nn.Identity()

    def forward(self, x, hint):
        return self.shortcut(x) + self.second(self.first(x) + self.hint(hint)[:, :, None, None])


class UNet(nn.Module):
    """It halves the image to see the whole, and doubles it again beside the finer details."""

    def __init__(self, width=32):
        super().__init__()
        self.time = nn.Sequential(nn.Linear(32, 64), nn.SiLU(), nn.Linear(64, 64))
        self.digit = nn.Embedding(10, 64)
        self.start = nn.Conv2d(1, width, 3, padding=1)
        self.down, self.middle = Block(width, width), Block(width, 2 * width)
        self.up, self.end = Block(3 * width, width), nn.Conv2d(width, 1, 3, padding=1)

    def forward(self, x, t, digits):
        angles = t[:, None] * STEPS ** -torch.linspace(0, 1, 16)
        hint = F.silu(self.time(torch.cat([angles.sin(), angles.cos()], 1)) + self.digit(digits))
        details = self.down(self.start(x), hint)
        whole = F.interpolate(self.middle(F.avg_pool2d(details, 2), hint), scale_factor=2)
        return self.end(self.up(torch.cat([whole, details], 1), hint))


@torch.no_grad()
def draw(model, digits):
    """Start from pure noise, and undo one step at a time (Ho, Jain and Abbeel, 2020)."""
    x = torch.randn(len(digits), 1, 8, 8)
    for t in reversed(range(STEPS)):
        noise = model(x, torch.full((len(x),), t), digits)
        x = (x - BETAS[t] / (1 - KEPT[t]).sqrt() * noise) / (1 - BETAS[t]).sqrt()
        if t > 0:
            x += BETAS[t].sqrt() * torch.randn_like(x)
    return x.clamp(-1, 1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=10, help="passes over the digits")
    parser.add_argument("--seed", type=int, default=0, help="of all random choices")
    parser.add_argument("--plot", default="diffusion.png", help="where to save the new digits")
    args = parser.parse_args()
    torch.manual_seed(args.seed)

    data = load_digits()
    images = torch.tensor(data.images, dtype=torch.float32).unsqueeze(1) / 8 - 1
    labels = torch.tensor(data.target)
    loader = DataLoader(TensorDataset(images, labels), batch_size=64, shuffle=True)
    model = UNet()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)

    for epoch in range(1, args.epochs + 1):
        total = 0
        for x, digits in loader:
            t, noise = torch.randint(STEPS, (len(x),)), torch.randn_like(x)
            kept = KEPT[t].view(-1, 1, 1, 1)
            loss = F.mse_loss(model(kept.sqrt() * x + (1 - kept).sqrt() * noise, t, digits), noise)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            total += loss.item() * len(x)
        print(f"epoch {epoch}: loss {total / len(images):.4f}")

    wanted = torch.arange(10).repeat(4)
    drawn = draw(model.eval(), wanted)
    nearest = torch.cdist(drawn.flatten(1), images.flatten(1)).argmin(1)
    right = (labels[nearest] == wanted).float().mean()
    print(f"nearest to a real image of the digit that was asked for: {right:.1%}")
    save_image(F.interpolate(drawn, scale_factor=6), args.plot, nrow=10, normalize=True)
    print(f"saved {args.plot}")


if __name__ == "__main__":
    main()
