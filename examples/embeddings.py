"""Learn word vectors by skip-gram with negative sampling, and look at their neighbours.

A word should score high with the words around it and low with words drawn at random:

    loss = -log σ(word·context) - Σ log σ(-word·noise)

Without --data, the text is Python's own documentation.
"""

import re
import sys
from collections import Counter

import common
import numpy as np
from scipy.stats import spearmanr
from tqdm import trange

import tinygrad_nn as tn
import tinygrad_nn.nn.functional as F
from tinygrad_nn import nn, optim

NEGATIVES = 5  # How much the noise weighs against one true pair.
SHARED = 64  # A batch shares this many noise words, which makes their scores one matrix product.
COMMON = 1e-4  # A word that is over this share of the text is sometimes skipped.
STRETCHES, LENGTH = 16, 32  # A batch is so many stretches of text, of so many words.


class SkipGram(nn.Module):
    def __init__(self, words, size, window):
        super().__init__()
        self.words = nn.Embedding(words, size, sparse=True)
        self.contexts = nn.Embedding(words, size, sparse=True)
        for table in (self.words, self.contexts):
            nn.init.normal_(table.weight, std=0.1 / size**0.5)
        gap = (tn.arange(LENGTH) - tn.arange(LENGTH)[:, None]).abs()
        self.register_buffer("nearness", (1 - (gap - 1) / window).clamp(min=0) * (gap > 0))

    def forward(self, ids, line_of, noise):
        """The loss of ids[stretch, place]. Two words of a line are a pair, weighted by nearness."""
        weights = self.nearness * (line_of[:, :, None] == line_of[:, None])
        vectors, others = self.words(ids), self.contexts(tn.cat([ids.flatten(), noise]))
        true = F.logsigmoid(vectors @ others[:-SHARED].view_as(vectors).mT)
        false = F.logsigmoid(-F.linear(vectors, others[-SHARED:])).mean(2, keepdim=True)
        return -(weights * (true + NEGATIVES * false)).sum() / ids.numel()


def batches(ids, line_of, frequency, rng):
    """One epoch's [batch, (id, line), stretch, place], with the common words thinned out."""
    kept = rng.random(len(ids)) < np.sqrt(COMMON / frequency)[ids]
    text = np.stack([ids[kept], line_of[kept]], 1)
    count = len(text) // (STRETCHES * LENGTH) + 1
    stretches = np.resize(text, (count * STRETCHES, LENGTH, 2))  # The start fills up the end.
    return rng.permutation(stretches).reshape(count, STRETCHES, LENGTH, 2).transpose(0, 3, 1, 2)


def train(lines, index, args):
    """A vector of length 1 for each word."""
    ids, line_of = np.array(
        [(index[word], n) for n, line in enumerate(lines) for word in line if word in index]
    ).T
    frequency, rng = np.bincount(ids) / len(ids), np.random.default_rng(args.seed)
    noisiness = frequency**0.75 / np.sum(frequency**0.75)
    model = SkipGram(len(index), args.size, args.window).to(args.device)
    optimizer = optim.Adagrad(model.parameters(), args.lr)

    @tn.compile
    def step(batch, noise):
        optimizer.zero_grad()
        loss = model(*batch, noise)
        loss.backward()
        optimizer.step()
        return loss.detach()

    for _ in (progress := trange(args.epochs, unit="epoch")):
        epoch = tn.tensor(batches(ids, line_of, frequency, rng), device=args.device)
        noises = rng.choice(len(index), (len(epoch), SHARED), p=noisiness)
        for batch, noise in zip(epoch, tn.tensor(noises, device=args.device)):
            loss = step(batch, noise)
        progress.set_postfix(loss=loss.item())
    with tn.no_grad():
        vectors = model.words.weight + model.contexts.weight
        return F.normalize(vectors - vectors.mean(0)).cpu().numpy()


def rating(text):
    if not re.fullmatch(r"[-+]?\d*\.?\d+([eE][-+]?\d\d?)?", text := text.replace("−", "-")):
        raise ValueError(f"{text!r} is not a rating; write a number such as 7.35")
    return float(text)


def main(argv=None):
    options = common.Options(
        __doc__,
        data="a text file, with a sentence or paragraph on each line",
        columns=["word1", "word2", "similarity"],
        epochs=30,
        plot="embeddings.png",
    )
    options.add_argument("--ratings", help="a CSV or TSV file of word pairs, rated by people")
    options.add_argument("--words", nargs="+", type=str.lower, help="show the neighbours of these")
    options.number("--size", 100, "numbers in a vector")
    options.number("--window", 10, "how far a context reaches to each side")
    options.number("--min-count", 5, "rarer words are left out")
    options.number("--lr", 0.1, "AdaGrad's learning rate")
    args = options.start(argv)

    if args.data:
        lines = common.read_text(args.data, args.encoding).splitlines()
    else:
        lines = common.paragraphs() + [text for _, text in common.docstrings()]
    lines = [re.findall(r"[^\W\d_]+", line.lower()) for line in lines]
    counts = Counter(word for line in lines for word in line)
    words = [word for word, count in counts.most_common() if count >= args.min_count]
    index = {word: i for i, word in enumerate(words)}
    print(f"{counts.total():,} words of text, and a vocabulary of {len(words):,}")
    if len(words) < 20:
        sys.exit(f"{args.data} is too short: it needs 20 words that occur {args.min_count} times")
    if unknown := [word for word in args.words or [] if word not in index]:
        sys.exit(f"--words: {unknown[0]!r} occurs under {args.min_count} times in the text")
    if args.ratings:
        kinds = (str.lower, str.lower, rating)
        rated = common.read_table(args.ratings, args.columns, args.encoding, kinds)
        known = [(index[a], index[b], r) for a, b, r in rated if a in index and b in index]
        if len(known) < 3:
            sys.exit(f"{args.ratings}: only {len(known)} pairs have both words in the vocabulary")

    vectors = train(lines, index, args)

    groups = {}
    for word in args.words or [word for word in words if len(word) > 5][10:90:10] or words[:8]:
        groups[word] = np.argsort(-vectors @ vectors[index[word]])[:7]
        print(f"  {word}: {', '.join(words[i] for i in groups[word][1:])}")
    result = {}
    # A score that needs no ratings: in English, a word is like its form with an s.
    if plurals := [(index[w], index[w + "s"]) for w in words[:3000] if w + "s" in index]:
        a, b = np.array(plurals).T
        cosines = vectors[a] @ vectors.T
        result["plurals"] = np.mean(cosines < cosines[np.arange(len(a)), b, None])
        print(f"a word's plural is nearer than {result['plurals']:.1%} of all words (chance: 50%)")
    if args.ratings:
        cosines = [vectors[a] @ vectors[b] for a, b, _ in known]
        result["spearman"] = spearmanr(cosines, [r for _, _, r in known]).statistic
        print(f"Spearman: {result['spearman']:.3f}, on {len(known)} of {len(rated)} rated pairs")

    shown = [i for group in groups.values() for i in group[:5]]
    ax = common.subplots(1, 1, size=(10, 9))
    ax.figure.colorbar(ax.imshow(vectors[shown] @ vectors[shown].T, cmap="Blues", vmin=0, vmax=1))
    ax.set_xticks(range(len(shown)), [words[i] for i in shown], rotation=90)
    ax.set_yticks(range(len(shown)), [words[i] for i in shown])
    ax.set_title("Cosines between some words and their nearest neighbours")
    common.save(ax, args.plot)
    return result


if __name__ == "__main__":
    main()
