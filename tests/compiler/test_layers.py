"""Training steps with the layers and optimizers that are composed on top of the core."""

import pytest

import tinygrad_nn as tn
import tinygrad_nn.nn.functional as F
from tests.compiler.compare import assert_same
from tinygrad_nn import nn, optim
from tinygrad_nn.optim import lr_scheduler
from tinygrad_nn.utils.checkpoint import checkpoint


class Translator(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Transformer(4, 2, 1, 1, 8, batch_first=True)
        self.pool = nn.MultiheadAttention(4, 2, 0.1, add_bias_kv=True)

    def forward(self, x):
        x = x.flatten(2).mT
        later = nn.Transformer.generate_square_subsequent_mask(9, x.device)
        y = self.body(x, x, tgt_mask=later, src_key_padding_mask=x[..., 0] > 1)
        return F.gumbel_softmax(self.pool(y, y, y)[0])


class Recomputed(nn.Sequential):
    def forward(self, x):
        for block in self._modules.values():
            x = checkpoint(block, x, use_reentrant=False)
        return x


def images():
    return nn.Sequential(
        *(nn.ReflectionPad2d(1), nn.LazyConv2d(8, 3), nn.GroupNorm(2, 8), nn.PixelShuffle(2)),
        *(nn.Upsample(scale_factor=2), nn.InstanceNorm2d(2, track_running_stats=True)),
        *(nn.Upsample(5, mode="bilinear"), nn.LazyBatchNorm2d(), nn.Flatten(2)),
        *(nn.ConvTranspose1d(2, 2, 2), nn.AvgPool1d(2), nn.RMSNorm(13), nn.LazyLinear(2)),
    )


def recomputed():
    block = nn.Sequential(nn.Conv2d(4, 2, 1), nn.BatchNorm2d(2), nn.Dropout(), nn.Tanh())
    return nn.DataParallel(Recomputed(block, nn.Linear(3, 2)))


def warm_up(optimizer):
    parts = lr_scheduler.LinearLR(optimizer), lr_scheduler.CosineAnnealingWarmRestarts(optimizer, 2)
    return lr_scheduler.SequentialLR(optimizer, parts, [4])


def train(build, rule, schedule, wrapped, device="cpu"):
    tn.manual_seed(0)
    model = build().to(device)
    optimizer = rule(model.parameters(), 0.01, eps=1e-2)
    scheduler = schedule(optimizer)

    def step(x):
        optimizer.zero_grad()
        loss = F.mse_loss(y := model(x), tn.ones_like(y), size_average=False)
        loss.backward()
        optimizer.step()
        scheduler.step()
        return loss.detach()

    step = wrapped(step)
    losses = [step(tn.randn(2, 4, 3, 3, device=device)) for _ in range(8)]
    return step, [losses, model.state_dict()]


STEPS = [(Translator, optim.RAdam), (images, optim.NAdam), (recomputed, optim.NAdam)]


def check_replays(build, rule, fuse, device):
    step, found = train(build, rule, warm_up, lambda f: tn.compile(f, fuse=fuse), device)
    assert_same(found, train(build, rule, warm_up, lambda f: f, device)[1])
    assert step.stats.replays >= 5, step.stats


@pytest.mark.parametrize("build, rule", STEPS)
def test_a_step_replays(build, rule, device, must_replay):
    check_replays(build, rule, False, device)


@pytest.mark.slow
@pytest.mark.parametrize("build, rule", STEPS)
def test_a_step_replays_fused(build, rule, must_replay):
    pytest.importorskip("llvmlite")
    check_replays(build, rule, True, "cpu")


@pytest.mark.filterwarnings("ignore::tinygrad_nn.errors.CompileWarning")
def test_a_momentum_that_cycles_is_never_frozen():
    setup = recomputed, optim.Adam, lambda o: lr_scheduler.OneCycleLR(o, 0.1, 8)
    assert_same(
        train(*setup, lambda f: tn.compile(f, fuse=False))[1], train(*setup, lambda f: f)[1]
    )


def test_lbfgs_replays_a_compiled_closure(must_replay):
    def minimise(wrapped):
        tn.manual_seed(0)
        model, x = nn.Linear(3, 2).double(), tn.randn(9, 3).double()

        @wrapped
        def closure():
            model.zero_grad()
            (loss := (model(x).tanh() - x[:, 1:]).square().mean()).backward()
            return loss.detach()

        optim.LBFGS(model.parameters(), max_iter=6, line_search_fn="strong_wolfe").step(closure)
        return closure, model.state_dict()

    closure, found = minimise(lambda f: tn.compile(f, fuse=False))
    assert_same(found, minimise(lambda f: f)[1])
    assert closure.stats.replays > 3
