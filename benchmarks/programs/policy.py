"""REINFORCE with a learned baseline: a Gaussian policy learns to push a cart to the origin."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.distributions import Normal

rng = np.random.default_rng(0)
torch.manual_seed(0)


class Cart:
    """The state is position and speed, and the action a force."""

    def reset(self):
        self.state = rng.uniform(-1, 1, 2)
        return self.state

    def step(self, force):
        position, speed = self.state
        speed = 0.9 * speed + 0.2 * np.clip(force, -2, 2)
        self.state = np.array([position + 0.2 * speed, speed])
        return self.state, -(position**2) - 0.01 * force**2


class Agent(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(2, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh())
        self.mean, self.value = nn.Linear(64, 1), nn.Linear(64, 1)
        self.log_std = nn.Parameter(torch.full((1,), -0.5))

    def forward(self, state):
        hidden = self.body(state)
        return Normal(self.mean(hidden), self.log_std.exp()), self.value(hidden)


cart, agent, scores = Cart(), Agent(), []
optimizer = torch.optim.Adam(agent.parameters(), lr=1e-3)
for episode in range(1, 301):
    state, log_probs, entropies, values, rewards = cart.reset(), [], [], [], []
    for _ in range(30):
        policy, value = agent(torch.from_numpy(state).float())
        action = policy.sample()
        state, reward = cart.step(action.item())
        log_probs.append(policy.log_prob(action))
        entropies.append(policy.entropy())
        values.append(value)
        rewards.append(reward)

    returns = [0.0]
    for reward in reversed(rewards):
        returns.insert(0, reward + 0.9 * returns[0])
    returns, values = torch.tensor(returns[:-1], dtype=torch.float32), torch.cat(values)
    advantages = returns - values.detach()
    loss = -(torch.cat(log_probs) * advantages).mean() - 0.01 * torch.cat(entropies).mean()
    optimizer.zero_grad()
    (loss + 0.5 * F.smooth_l1_loss(values, returns)).backward()
    optimizer.step()

    scores.append(sum(rewards))
    if episode % 50 == 0:
        spread = agent.log_std.exp().item()
        print(f"episode {episode}: mean reward {np.mean(scores[-50:]):.3f}, spread {spread:.4f}")
