"""Three more models, unlike those of courses.py, to show whether its figures carry over."""

from functools import partial

from workloads import BATCHES, _images


def unet(fw, rng, batch=8, width=24, side=48):
    """Segmentation, with group norms, transposed convolutions and joined skips."""
    nn = fw.nn

    def block(before, after):
        return nn.Sequential(
            nn.Conv2d(before, after, 3, padding=1), nn.GroupNorm(4, after), nn.SiLU(),
            nn.Conv2d(after, after, 3, padding=1), nn.GroupNorm(4, after), nn.SiLU(),
        )  # fmt: skip

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            sizes = width, 2 * width, 4 * width
            self.down = nn.ModuleList(map(block, (3, *sizes), sizes))
            self.grow = nn.ModuleList(nn.ConvTranspose2d(2 * n, n, 2, 2) for n in sizes[1::-1])
            self.up = nn.ModuleList(block(2 * n, n) for n in sizes[1::-1])
            self.head = nn.Conv2d(width, 5, 1)

        def forward(self, x):
            skips = [self.down[0](x)]
            for down in self.down[1:]:
                skips.append(down(nn.functional.avg_pool2d(skips[-1], 2)))
            x = skips.pop()
            for grow, up in zip(self.grow, self.up):
                x = up(fw.cat([grow(x), skips.pop()], 1))
            return self.head(x)

    images = _images(rng, batch, (3, side, side), 5)
    batches = [(x, rng.integers(0, 5, (batch, side, side))) for x, _ in images]
    return Model(), partial(fw.optim.Adam, lr=1e-4), batches


def vit(fw, rng, batch=24, width=192):
    """A vision Transformer from the library's own layers, with a class token."""
    nn = fw.nn

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.patches, self.head = nn.Conv2d(3, width, 4, 4), nn.Linear(width, 10)
            self.token = nn.Parameter(fw.zeros(1, 1, width))
            self.position = nn.Parameter(fw.zeros(65, width))
            layer = nn.TransformerEncoderLayer(width, 6, 2 * width, 0.0, "gelu", batch_first=True)
            self.body = nn.TransformerEncoder(layer, 3)

        def forward(self, x):
            x = self.patches(x).flatten(2).transpose(1, 2)
            x = fw.cat([self.token.expand(len(x), -1, -1), x], 1) + self.position
            return self.head(self.body(x)[:, 0])

    return Model(), partial(fw.optim.AdamW, lr=1e-4), _images(rng, batch, (3, 32, 32), 10)


def textcnn(fw, rng, batch=50, width=100, length=60, vocab=10_000):
    """Convolutions of three widths over word vectors, and the largest value over time."""
    nn = fw.nn

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.embed, self.drop = nn.Embedding(vocab, width), nn.Dropout(0.5)
            self.convs = nn.ModuleList(nn.Conv1d(width, width, size) for size in (3, 4, 5))
            self.head = nn.Linear(3 * width, 2)

        def forward(self, x):
            x = self.embed(x).permute(0, 2, 1)
            found = [conv(x).relu().max(2).values for conv in self.convs]
            return self.head(self.drop(fw.cat(found, 1)))

    batches = [
        (rng.integers(0, vocab, (batch, length)), rng.integers(0, 2, batch)) for _ in range(BATCHES)
    ]
    return Model(), partial(fw.optim.Adam, lr=1e-4), batches


WORKLOADS = {build.__name__: build for build in (unet, vit, textcnn)}
