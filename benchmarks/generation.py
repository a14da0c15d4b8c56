"""Sample from a small GPT, token by token, beside PyTorch. Every step brings new shapes.

    python benchmarks/generation.py

The first text pays for planning each shape, and the second shows the settled speed.
"""

import importlib
import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor

WIDTH, HEADS, DEPTH, VOCAB, TOKENS = 384, 6, 6, 5000, 200


def generate(engine, cached):
    fw = importlib.import_module(engine)
    nn, F = fw.nn, fw.nn.functional

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.norm1, self.norm2 = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
            self.qkv, self.out = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
            self.up, self.down = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)

        def forward(self, x, past):
            parts = self.qkv(self.norm1(x)).split(WIDTH, 2)
            q, k, v = (p.view(1, -1, HEADS, WIDTH // HEADS).transpose(1, 2) for p in parts)
            if past:
                k, v = fw.cat([past[0], k], 2), fw.cat([past[1], v], 2)
            y = F.scaled_dot_product_attention(q, k, v, is_causal=not past)
            x = x + self.out(y.transpose(1, 2).reshape(1, -1, WIDTH))
            return x + self.down(F.gelu(self.up(self.norm2(x)))), (k, v) if cached else None

    embed, head = nn.Embedding(VOCAB, WIDTH), nn.Linear(WIDTH, VOCAB)
    blocks, times = [Block() for _ in range(DEPTH)], []
    for _ in range(2):
        start, text, pasts = time.perf_counter(), fw.zeros(1, 1, dtype=fw.long), [None] * DEPTH
        with fw.no_grad():
            for _ in range(TOKENS):
                x = embed(text[:, -1:] if cached else text)
                for i, block in enumerate(blocks):
                    x, pasts[i] = block(x, pasts[i])
                text = fw.cat([text, fw.multinomial(head(x[:, -1]).softmax(1), 1)], 1)
        times.append((time.perf_counter() - start) / TOKENS * 1e3)
    return *times, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


if __name__ == "__main__":
    for cached in (True, False):
        for engine in ("torch", "tinygrad_nn"):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                first, second, peak = pool.submit(generate, engine, cached).result()
            label = "with a cache" if cached else "whole text"
            print(
                f"{label:13} {engine:12} {first:6.2f}, then {second:6.2f} ms a token, {peak:.0f} MB"
            )
