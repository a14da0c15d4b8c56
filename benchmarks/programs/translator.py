"""A Transformer that translates numbers from digits into English words."""

import math
import random

import torch
from torch import nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader

SMALL = "one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen"
SMALL = ["", *SMALL.split(), "sixteen", "seventeen", "eighteen", "nineteen"]
TENS = ["", "", "twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"]
WORDS = ["<pad>", "<start>", "<end>", *"0123456789", *SMALL[1:], *TENS[2:], "hundred", "thousand"]
PAD, START, END = range(3)


def spell(n):
    for size, name in ((1000, "thousand"), (100, "hundred")):
        if n >= size:
            return [*spell(n // size), name, *spell(n % size)]
    if n >= 20:
        return [TENS[n // 10], *spell(n % 10)]
    return [SMALL[n]] if n else []


def encode(words):
    return torch.tensor([START, *map(WORDS.index, words), END])


def collate(pairs):
    return [pad_sequence(side, batch_first=True, padding_value=PAD) for side in zip(*pairs)]


class Translator(nn.Module):
    def __init__(self, width=128, longest=16):
        super().__init__()
        self.embed = nn.Embedding(len(WORDS), width, padding_idx=PAD)
        rates = torch.exp(-math.log(10000) * torch.arange(0, width, 2) / width)
        angles = torch.arange(longest).unsqueeze(1) * rates
        positions = torch.zeros(longest, width)
        positions[:, 0::2], positions[:, 1::2] = torch.sin(angles), torch.cos(angles)
        self.register_buffer("positions", positions)
        self.transformer = nn.Transformer(width, 4, 2, 2, 256, dropout=0.0, batch_first=True)
        self.out = nn.Linear(width, len(WORDS))

    def forward(self, source, target):
        n = target.size(1)
        hidden = self.transformer(
            self.embed(source) + self.positions[: source.size(1)],
            self.embed(target) + self.positions[:n],
            tgt_mask=torch.ones(n, n, dtype=torch.bool).triu(1),
            src_key_padding_mask=source == PAD,
            tgt_key_padding_mask=target == PAD,
            memory_key_padding_mask=source == PAD,
        )
        return self.out(hidden)


@torch.no_grad()
def translate(model, number):
    source, target = encode(str(number)).unsqueeze(0), torch.tensor([[START]])
    while target[0, -1] != END and target.size(1) < 12:
        target = torch.cat([target, model(source, target)[:, -1:].argmax(-1)], dim=1)
    return " ".join(WORDS[i] for i in target[0, 1:-1].tolist())


random.seed(0)
torch.manual_seed(0)
numbers = random.sample(range(1, 10_000), 2563)
pairs = [(encode(str(n)), encode(spell(n))) for n in numbers[3:]]
loader = DataLoader(pairs, batch_size=64, shuffle=True, collate_fn=collate)
model = Translator()
criterion = nn.CrossEntropyLoss(ignore_index=PAD, label_smoothing=0.1)
optimizer = torch.optim.Adam(model.parameters(), lr=5e-4, betas=(0.9, 0.98))

for epoch in range(1, 4):
    total = 0
    for source, target in loader:
        logits = model(source, target[:, :-1])
        loss = criterion(logits.reshape(-1, len(WORDS)), target[:, 1:].reshape(-1))
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        total += loss.item()
    print(f"epoch {epoch}: loss {total / len(loader):.4f}")

model.eval()
for number in numbers[:3]:
    print(f"{number}: {translate(model, number)}")
