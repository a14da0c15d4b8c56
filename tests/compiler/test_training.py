"""A compiled training run equals the eager one, whatever is done between its steps."""

import copy
import types
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tinygrad_nn as tn
from tests.compiler.compare import assert_same, values
from tinygrad_nn import nn, optim
from tinygrad_nn.compiler import traces
from tinygrad_nn.nn import functional as F
from tinygrad_nn.optim import lr_scheduler

pytestmark = pytest.mark.usefixtures("must_replay")


class Recurrent(nn.Module):
    def __init__(self, kind):
        super().__init__()
        self.layer = kind(3, 8, batch_first=True)

    def forward(self, x):
        return self.layer(x)[0][:, -1]


def floats(*shape):
    return lambda n, generator: tn.randn(n, *shape, generator=generator)


def ids(n, generator):
    return tn.randint(0, 30, (n, 2), generator=generator)


# Layers that give 8 features, and how to draw a batch for them.
BODIES = {
    "dense": (lambda: [nn.Linear(5, 8), nn.ReLU()], floats(5)),
    "batch norm": (lambda: [nn.Linear(5, 8, bias=False), nn.BatchNorm1d(8), nn.Tanh()], floats(5)),
    "layer norm": (lambda: [nn.Linear(5, 8), nn.LayerNorm(8), nn.GELU()], floats(5)),
    "conv": (
        lambda: [nn.Conv2d(2, 2, 3, padding=1), nn.MaxPool2d(2), nn.Flatten()],
        floats(2, 4, 4),
    ),
    "embedding": (lambda: [nn.Embedding(30, 4), nn.Flatten()], ids),
    "sparse": (lambda: [nn.Embedding(30, 4, sparse=True), nn.Flatten()], ids),
    "bag": (lambda: [nn.EmbeddingBag(30, 8, sparse=True)], ids),
    "lstm": (lambda: [Recurrent(nn.LSTM)], floats(3, 3)),
    "gru": (lambda: [Recurrent(nn.GRU)], floats(3, 3)),
}
# With a tiny eps, these rules turn the rounding in a gradient near zero into a whole step.
OPTIMIZERS = {
    "SGD": lambda p: optim.SGD(p, 0.05),
    "Nesterov": lambda p: optim.SGD(p, 0.05, momentum=0.9, nesterov=True, weight_decay=0.01),
    "Adagrad": lambda p: optim.Adagrad(p, 0.05, lr_decay=0.1, eps=1e-2),
    "Adadelta": lambda p: optim.Adadelta(p, eps=1e-4),
    "RMSprop": lambda p: optim.RMSprop(p, 0.002, momentum=0.5, centered=True, eps=1e-2),
    "Adam": lambda p: optim.Adam(p, 0.01, amsgrad=True, eps=1e-2),
    "AdamW": lambda p: optim.AdamW(p, 0.01, eps=1e-2),
}
SCHEDULERS = {
    "none": lambda optimizer: None,
    "step": lambda optimizer: lr_scheduler.StepLR(optimizer, 4, 0.7),
    "cosine": lambda optimizer: lr_scheduler.CosineAnnealingLR(optimizer, 40),
}
CLIPS = {
    "none": lambda parameters: None,
    "norm": lambda parameters: nn.utils.clip_grad_norm_(parameters, 0.5),
    "value": lambda parameters: nn.utils.clip_grad_value_(parameters, 0.1),
}


class Run:
    """A training loop. Each method in ACTIONS is a thing that is done between steps."""

    def __init__(self, body, optimizer, scheduler="none", clip="none", to_none=True, device="cpu"):
        tn.manual_seed(0)
        layers, self.draw = BODIES[body]
        self.model = nn.Sequential(*layers(), nn.Dropout(0.2), nn.Linear(8, 3)).to(device)
        self.optimizer = OPTIMIZERS[optimizer](self.model.parameters())
        self.scheduler, self.clip = SCHEDULERS[scheduler](self.optimizer), CLIPS[clip]
        self.config = types.SimpleNamespace(smoothing=0.0, to_none=to_none)
        self.generator, self.device = tn.Generator().manual_seed(1), device
        self.run, self.kept, self.saved = self.step, [], self.checkpoint()

    def step(self, x, y, zero=True, update=True):
        if zero:
            self.optimizer.zero_grad(self.config.to_none)
        logits = self.model(x)
        loss = F.cross_entropy(logits, y, label_smoothing=self.config.smoothing)
        loss.backward()
        if update:
            self.clip(self.model.parameters())
            self.optimizer.step()
            if self.scheduler:
                self.scheduler.step()
        return loss, logits

    def batch(self, n=6):
        x, y = self.draw(n, self.generator), tn.randint(0, 3, (n,), generator=self.generator)
        return x.to(self.device), y.to(self.device)

    def train(self, n=6):
        """Results and gradients are kept as they are, to show that later steps leave them alone."""
        self.kept.append(self.run(*self.batch(n)))
        if self.config.to_none:
            self.kept.append([p.grad for p in self.model.parameters()])

    def checkpoint(self):
        return copy.deepcopy((self.model.state_dict(), self.optimizer.state_dict()))

    def switch_mode(self):
        self.model.train(not self.model.training)

    def set_rate(self):
        self.optimizer.param_groups[0]["lr"] *= 0.5

    def set_attribute(self):
        self.model[-2].p = 0.7 - self.model[-2].p

    def set_config(self):
        self.config.smoothing += 0.05

    def set_maximize(self):
        self.optimizer.param_groups[0]["maximize"] ^= True

    def save(self):
        self.saved = self.checkpoint()

    def load_model(self):
        self.model.load_state_dict(self.saved[0])

    def load_optimizer(self):
        self.optimizer.load_state_dict(self.saved[1])

    def freeze_or_thaw(self):
        weight = next(self.model.parameters())
        weight.requires_grad_(not weight.requires_grad)

    def replace_parameter(self):
        self.model[-1].bias = nn.Parameter(tn.ones(3, device=self.device))

    def replace_data(self):
        self.model[-1].weight.data = self.model[-1].weight.data * 0.5

    def short_batch(self):
        self.train(4)

    def eager_step(self):
        self.kept.append(self.step(*self.batch()))

    def reseed(self):
        tn.manual_seed(7)

    def accumulate(self):
        for i in range(3):
            self.kept.append(self.run(*self.batch(), zero=i == 0, update=i == 2))

    def drop_gradients(self):
        self.model.zero_grad()

    def switch_zeroing(self):
        self.config.to_none ^= True


ACTIONS = [
    *("switch_mode", "set_rate", "set_attribute", "set_config", "set_maximize", "save", "reseed"),
    *("load_model", "load_optimizer", "freeze_or_thaw", "replace_parameter", "replace_data"),
    *("short_batch", "eager_step", "accumulate", "drop_gradients", "switch_zeroing"),
]


def compare(setup, actions, fuse, device="cpu"):
    outcomes = []
    for compiling in (True, False):
        run = Run(*setup, device=device)
        if compiling:
            run.run = step = tn.compile(run.step, fuse=fuse)
        for action in ["drop_gradients", *actions]:
            getattr(run, action)()
            for _ in range(3):
                run.train()
            before = step.stats.replays
            run.train()
            assert step.stats.replays == before + compiling, (action, step.stats)
        outcomes.append(values([run.kept, run.checkpoint()]))
    assert step.stats.eager == 0
    assert_same(*outcomes)


def names(table):
    return st.sampled_from(list(table))


@pytest.fixture
def no_limit_on_traces():
    """A run with many kinds of change would pass the limit, and not be a test of replay."""
    with mock.patch.multiple(traces, MOST_TRACES=100, FREE_TRACES=100):
        yield


def test_drawn_runs_equal_the_eager_ones(fuse, no_limit_on_traces):
    @settings(max_examples=settings.default.max_examples // (7 if fuse else 1))
    @given(
        st.tuples(*map(names, (BODIES, OPTIMIZERS, SCHEDULERS, CLIPS)), st.booleans()),
        st.lists(names(ACTIONS), min_size=1, max_size=4),
    )
    def check(setup, actions):
        compare(setup, actions, fuse)

    check()


@pytest.mark.parametrize("action", ACTIONS)
def test_replay_follows_a_thing_done_between_steps(action):
    compare(("batch norm", "Adam", "step", "norm"), [action], False)


@pytest.mark.parametrize("body", BODIES)
def test_each_model_trains_as_it_does_eagerly(body, fuse):
    compare((body, "Adagrad"), [], fuse)


@pytest.mark.parametrize("body", BODIES)
def test_each_model_trains_on_cuda_as_it_does_eagerly(body, cuda):
    compare((body, "Adagrad"), [], False, cuda)


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_each_optimizer_is_fused_with_its_schedule(optimizer):
    pytest.importorskip("llvmlite")
    compare(("dense", optimizer, "cosine"), [], True)


@pytest.mark.parametrize("body, bad", [("dense", 1), ("bag", 1), ("bag", 0), ("sparse", 0)])
@pytest.mark.parametrize("value", [30, -1])
def test_a_bad_label_or_id_in_a_replay_raises_and_changes_nothing(body, bad, value, fuse):
    run = Run(body, "Adagrad", "step")
    step = tn.compile(run.step, fuse=fuse)
    for _ in range(4):
        step(*run.batch())
    before, batch, replays = run.checkpoint(), run.batch(), step.stats.replays
    batch[bad][-1] = value
    with pytest.raises(IndexError, match=str(value)):
        step(*batch)
    assert step.stats.replays == replays + 1
    assert_same(run.checkpoint(), before)
    assert run.scheduler.last_epoch == 4
    assert step(*run.batch())[0].isfinite()
