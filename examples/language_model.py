"""Train a recurrent network to predict the next character of a text, then let it write.

The last tenth of the text is held out. The loss is in nats a character: exp(loss) is how many
characters the model is, in effect, choosing between. Without --data, the text is Python's own
documentation.
"""

import math
import sys

import common
import numpy as np
from tqdm import trange

import tinygrad_nn as tn
import tinygrad_nn.nn.functional as F
from tinygrad_nn import nn, optim

CELLS = {"lstm": nn.LSTM, "gru": nn.GRU}


class LanguageModel(nn.Module):
    def __init__(self, characters, cell, hidden):
        super().__init__()
        self.embedding = nn.Embedding(characters, 64)
        self.recurrent = cell(64, hidden)
        self.output = nn.Linear(hidden, characters)

    def forward(self, ids, state=None):
        """Scores for the character after each of ids[time, batch], and the state to go on from."""
        hidden, state = self.recurrent(self.embedding(ids), state)
        return self.output(hidden), state


def train(model, ids, args):
    """Each step reads stretches from random places in the text. Returns each step's loss."""
    optimizer = optim.AdamW(model.parameters(), args.lr, betas=(0.9, 0.99), weight_decay=0.05)
    schedule = optim.lr_scheduler.CosineAnnealingLR(optimizer, args.steps)

    @tn.compile
    def step(text):
        optimizer.zero_grad()
        scores, _ = model(text[:-1])
        loss = F.cross_entropy(scores.flatten(0, 1), text[1:].flatten())
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        return loss.detach()

    rng, losses = np.random.default_rng(args.seed), []
    for _ in (progress := trange(args.steps, unit="step")):
        starts = rng.integers(len(ids) - args.length, size=args.batch)
        text = ids[starts + np.arange(args.length + 1)[:, None]]
        losses.append(step(tn.tensor(text, device=args.device)).item())
        schedule.step()
        progress.set_postfix(loss=losses[-1], refresh=False)
    return losses


@tn.no_grad()
def evaluate(model, ids):
    """The mean loss of every character but the first, reading the text from start to end."""
    total, state = 0, None
    for inputs, targets in zip(ids[:-1].split(1000), ids[1:].split(1000)):
        scores, state = model(inputs[:, None], state)
        total += F.cross_entropy(scores[:, 0], targets, reduction="sum").item()
    return total / (len(ids) - 1)


@tn.no_grad()
def sample(model, prompt, count, temperature):
    """Draw a character, feed it back, and repeat."""
    ids, state, written = prompt[:, None], None, []
    for _ in range(count):
        scores, state = model(ids, state)
        ids = tn.multinomial(F.softmax(scores[-1] / temperature, dim=1), 1)
        written.append(ids.item())
    return written


def main(argv=None):
    options = common.Options(__doc__, data="a text file", plot="language_model.png")
    options.add_argument("--cell", choices=CELLS, default="lstm", help="the recurrent layer")
    options.number("--hidden", 128, "units in it")
    options.number("--steps", 1000, "of training")
    options.number("--batch", 32, "stretches of text in a step")
    options.number("--length", 64, "characters in a stretch")
    options.number("--lr", 0.01, "AdamW's learning rate at the start")
    options.add_argument("--prompt", default="", help="what the sample begins with")
    options.number("--temperature", 0.7, "lower gives a safer sample, and higher a wilder one")
    args = options.start(argv)

    if args.data:
        text = common.read_text(args.data, args.encoding)
    else:
        text = "\n\n".join(common.paragraphs())
    characters, prompt = sorted(set(text)), args.prompt or text[:1]
    if len(text) < 20 * args.length:
        sys.exit(f"{args.data} has {len(text)} characters; give {20 * args.length} or more")
    if unknown := set(prompt) - set(characters):
        sys.exit(f"--prompt has {min(unknown)!r}, which is nowhere in the text")
    index = {character: i for i, character in enumerate(characters)}
    ids, cut = np.array([index[character] for character in text]), len(text) * 9 // 10

    model = LanguageModel(len(characters), CELLS[args.cell], args.hidden).to(args.device)
    losses = train(model, ids[:cut], args)
    loss = evaluate(model, tn.tensor(ids[cut:], device=args.device))
    start = tn.tensor([index[character] for character in prompt], device=args.device)
    print(prompt + "".join(characters[i] for i in sample(model, start, 400, args.temperature)))
    print(f"\nheld-out loss: {loss:.3f} nats a character (guessing: {math.log(len(index)):.3f})")

    ax = common.subplots(1, 1, size=(7, 4))
    ax.plot(losses, linewidth=0.7, label="training")
    ax.axhline(loss, color="C1", label="held out, at the end")
    ax.set(xlabel="step", ylabel="nats a character")
    ax.legend()
    common.save(ax, args.plot)
    return loss


if __name__ == "__main__":
    main()
