"""A graph network that finds each node's community, from its neighbours and a few labels."""

import torch
import torch.nn.functional as F
from torch import nn

NODES, EDGES, FEATURES, CLASSES = 3000, 12_000, 64, 6


class GraphConvolution(nn.Module):
    """Each node sums its neighbours' messages, weighted by 1 / sqrt(degree · degree)."""

    def __init__(self, inputs, outputs):
        super().__init__()
        self.linear = nn.Linear(inputs, outputs)

    def forward(self, x, source, target):
        degree = torch.zeros(len(x)).scatter_add_(0, target, torch.ones(len(target)))
        weight = (degree[source] * degree[target]).rsqrt()
        x = self.linear(x)
        return torch.zeros_like(x).index_add_(0, target, x[source] * weight.unsqueeze(1))


class GraphAttention(nn.Module):
    """Each node weighs its neighbours' messages by a softmax over its own edges."""

    def __init__(self, inputs, outputs):
        super().__init__()
        self.linear = nn.Linear(inputs, outputs, bias=False)
        self.score = nn.Linear(2 * outputs, 1)

    def forward(self, x, source, target):
        x = self.linear(x)
        sent, received = x.index_select(0, source), x.index_select(0, target)
        scores = F.leaky_relu(self.score(torch.cat([sent, received], dim=1)), 0.2)
        weight = (scores - scores.max()).exp()
        total = x.new_zeros(len(x), 1).index_add(0, target, weight)
        return torch.zeros_like(x).index_add(0, target, sent * weight / total[target])


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = GraphConvolution(FEATURES, 64), GraphAttention(64, 16)
        self.out = nn.Linear(16, CLASSES)

    def forward(self, x, edges):
        return self.out(F.elu(self.second(F.relu(self.first(x, *edges)), *edges)))


torch.manual_seed(0)
labels = torch.arange(NODES) % CLASSES
features = 0.15 * torch.randn(CLASSES, FEATURES)[labels] + torch.randn(NODES, FEATURES)
# Most edges stay within a community. Each goes both ways, and every node has a loop.
a, b = torch.randint(NODES, (2, EDGES))
b = torch.where(torch.rand(EDGES) < 0.6, b - b % CLASSES + labels[a], b)
loops = torch.arange(NODES)
edges = torch.stack([torch.cat([a, b, loops]), torch.cat([b, a, loops])])
known = torch.rand(NODES) < 0.1

model = Network()
optimizer = torch.optim.Adam(model.parameters(), lr=0.005, weight_decay=5e-3)
for epoch in range(1, 151):
    logits = model(features, edges)
    loss = F.cross_entropy(logits[known], labels[known])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if epoch % 30 == 0:
        accuracy = (logits.argmax(1) == labels)[~known].float().mean()
        print(f"epoch {epoch}: loss {loss.item():.4f}, accuracy on the rest {accuracy:.3f}")
