"""RAdam, NAdam, and the schedules that warm up or cycle, each beside PyTorch's."""

import copy

import pytest

import tinygrad_nn as tn
from tests.helpers import through_a_file
from tests.nn.oracle import same

pytestmark = pytest.mark.filterwarnings("ignore:Detected call of", "ignore:The epoch parameter")
DECAY = "weight_decay=0.1, maximize=True"
SETUPS = [
    ("RAdam(p, 0.1)", None),
    (f"RAdam(p, 0.1, (0.8, 0.9), 0.1, {DECAY})", None),
    (f"RAdam(p, 0.1, decoupled_weight_decay=True, {DECAY})", "LinearLR(o)"),
    ("NAdam(p)", None),
    (f"NAdam(p, 0.1, (0.8, 0.9), 0.1, momentum_decay=0.5, {DECAY})", "LinearLR(o, 1, 0, 9)"),
    (f"NAdam(p, decoupled_weight_decay=True, {DECAY})", "OneCycleLR(o, 0.1, 14)"),
    ("SGD(p, 0.1)", "OneCycleLR(o, [0.1, 0.2], epochs=2, steps_per_epoch=7, three_phase=True)"),
    ("Adagrad(p)", "OneCycleLR(o, 0.1, 20, None, None, 0.5, 'linear', False)"),
    ("SGD(p, 0.1)", "CosineAnnealingWarmRestarts(o, 4)"),
    ("SGD(p, 0.1)", "CosineAnnealingWarmRestarts(o, 2, 2, 0.01)"),
    ("SGD(p, 0.1)", "SequentialLR(o, [LinearLR(o, 0.1, 1, 3), CosineAnnealingLR(o, 9)], [3])"),
    ("SGD(p, 0.1)", "SequentialLR(o, [LinearLR(o, 0.1, 1, 8), ExponentialLR(o, 0.5)], [9])"),
    (
        "SGD(p, 0.1)",
        "SequentialLR(o, [StepLR(o, 1), LambdaLR(o, lambda t: 1 / (t + 2)), "
        "CosineAnnealingWarmRestarts(o, 3), MultiStepLR(o, [0, 2])], [2, 4, 9])",
    ),
]


class Run:
    def __init__(self, T, rule, device="cpu"):
        self.T, options = T, {"dtype": T.float64, "device": device, "requires_grad": True}
        self.params = [T.tensor(x, **options) for x in ([1.0, -2.0], [[0.5]])]
        groups = [{"params": [p]} for p in self.params]
        self.optimizer, self.scheduler = (
            eval(f"optim.{rule}", {"optim": T.optim, "p": groups}),
            None,
        )

    def follow(self, schedule):
        names = vars(self.T.optim.lr_scheduler) | {"o": self.optimizer}
        self.scheduler = schedule and eval(schedule, names)
        return self

    def steps(self, count):
        """The rates that it went through."""
        rates = []
        for _ in range(count):
            rates += [group["lr"] for group in self.optimizer.param_groups]
            self.optimizer.zero_grad()
            (self.params[0].sin().sum() * self.params[1].exp()).sum().backward()
            self.optimizer.step()
            if self.scheduler:
                self.scheduler.step()
                rates += self.scheduler.get_last_lr()
        return rates


def assert_alike(ours, theirs, count):
    assert ours.steps(count) == pytest.approx(theirs.steps(count), 1e-12, 1e-15)
    for a, b in zip(ours.params, theirs.params):
        same(a, b, 1e-7)


@pytest.mark.parametrize("rule, schedule", SETUPS)
def test_it_follows_pytorchs_path(device, rule, schedule):
    theirs = Run(pytest.importorskip("torch"), rule).follow(schedule)
    assert_alike(Run(tn, rule, device).follow(schedule), theirs, 14)


@pytest.mark.parametrize(
    "source, optimizer_first", [("tinygrad_nn", 0), ("tinygrad_nn", 1), ("torch", 0)]
)
@pytest.mark.parametrize("rule, schedule", SETUPS)
def test_it_resumes_from_a_saved_state(rule, schedule, source, optimizer_first):
    first, second = Run(pytest.importorskip(source), rule).follow(schedule), Run(tn, rule)
    first.steps(7)
    saved = copy.deepcopy if source == "torch" else through_a_file
    for p, trained in zip(second.params, first.params):
        p.data.copy_(tn.tensor(trained.detach().numpy()))
    if not optimizer_first:
        second.follow(schedule)
    second.optimizer.load_state_dict(saved(first.optimizer.state_dict()))
    if optimizer_first:
        second.follow(schedule)
    if schedule:
        second.scheduler.load_state_dict(saved(first.scheduler.state_dict()))
    assert_alike(second, first, 7)


@pytest.mark.parametrize("rule, schedule", [setup for setup in SETUPS if setup[1]])
def test_last_epoch_goes_on_from_where_it_was(rule, schedule):
    first, second = Run(tn, rule).follow(schedule), Run(tn, rule)
    first.steps(7)
    second.optimizer.load_state_dict(first.optimizer.state_dict())
    second.follow(f"{schedule[:-1]}, last_epoch=6)")
    assert second.steps(7) == pytest.approx(first.steps(7))


@pytest.mark.parametrize("T_mult", [1, 2])
def test_warm_restarts_take_a_fractional_epoch(T_mult):
    rates = []
    for T in (tn, pytest.importorskip("torch")):
        scheduler = (
            Run(T, "SGD(p)").follow(f"CosineAnnealingWarmRestarts(o, 2, {T_mult})").scheduler
        )
        rates.append([])
        for epoch in (0.25, 1.5, 2, 6.75, None, None, 0.5):
            scheduler.step(epoch)
            rates[-1] += [*scheduler.get_last_lr(), scheduler.last_epoch]
    assert rates[0] == pytest.approx(rates[1])


@pytest.mark.parametrize(
    "schedule, message",
    [
        ("LinearLR(o, 0)", "start_factor"),
        ("OneCycleLR(o, 0.1)", "total_steps"),
        ("OneCycleLR(o, 0.1, 9)", "cycle_momentum=False"),
        ("CosineAnnealingWarmRestarts(o, 2.5)", "T_0"),
        ("SequentialLR(o, [StepLR(o, 1)], [3])", "milestone"),
        ("SequentialLR(o, [ReduceLROnPlateau(o)], [])", "metric"),
    ],
)
def test_a_bad_schedule_is_named_and_changes_no_rate(schedule, message):
    run = Run(tn, "Adagrad(p, 0.5)")
    with pytest.raises(ValueError, match=message):
        run.follow(schedule)
    assert run.steps(1) == [0.5, 0.5]


def test_one_cycle_ends():
    with pytest.raises(ValueError, match="only 5 steps"):
        Run(tn, "SGD(p)").follow("OneCycleLR(o, 0.1, 5)").steps(6)
