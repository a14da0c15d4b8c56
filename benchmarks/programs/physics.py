"""A physics-informed network for the heat equation u_t = k·u_xx, by Adam and then L-BFGS.

A rod from 0 to 1 is cold at its ends and starts as sin(πx), so the answer is exp(-kπ²t)·sin(πx).
"""

import math

import torch
from torch import nn

torch.set_default_dtype(torch.float64)
torch.manual_seed(0)
K = 0.2

model = nn.Sequential(
    nn.Linear(2, 32), nn.Tanh(), nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 32), nn.Tanh(),
    nn.Linear(32, 1),
)  # fmt: skip
x, t = (torch.rand(2000, 1, requires_grad=True) for _ in range(2))
line = torch.linspace(0, 1, 100).unsqueeze(1)
zero = torch.zeros_like(line)


def u(x, t):
    return model(torch.cat([x, t], dim=1))


def derivative(y, x):
    return torch.autograd.grad(y, x, torch.ones_like(y), create_graph=True)[0]


def closure():
    model.zero_grad()
    heat = u(x, t)
    residual = derivative(heat, t) - K * derivative(derivative(heat, x), x)
    start = u(line, zero) - torch.sin(math.pi * line)
    ends = torch.cat([u(zero, line), u(zero + 1, line)])
    loss = residual.pow(2).mean() + start.pow(2).mean() + ends.pow(2).mean()
    loss.backward()
    return loss


def report(name):
    with torch.no_grad():
        error = u(x, t) - torch.exp(-K * math.pi**2 * t) * torch.sin(math.pi * x)
    print(f"{name}: loss {closure().item():.4e}, largest error {error.abs().max().item():.4e}")


adam = torch.optim.Adam(model.parameters(), lr=3e-3)
for _ in range(200):
    adam.step(closure)
report("Adam")

lbfgs = torch.optim.LBFGS(model.parameters(), history_size=50, line_search_fn="strong_wolfe")
for step in range(1, 5):
    lbfgs.step(closure)
    report(f"L-BFGS step {step}")
