import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tinygrad_nn as tn
from tests.helpers import through_a_file
from tests.nn.oracle import generators
from tinygrad_nn.engine.hooks import Hook, watching
from tinygrad_nn.optim import lr_scheduler

CASES = [
    ("LambdaLR", {"lr_lambda": lambda epoch: 1 / (2 + epoch)}),
    ("LambdaLR", {"lr_lambda": [lambda epoch: epoch / 5, lambda epoch: 0.9**epoch]}),
    ("StepLR", {"step_size": 3}),
    ("StepLR", {"step_size": 1, "gamma": 0.5}),
    ("MultiStepLR", {"milestones": [7, 0, 2, 2], "gamma": 0.5}),
    ("ExponentialLR", {"gamma": 0.8}),
    ("CosineAnnealingLR", {"T_max": 20}),
    ("CosineAnnealingLR", {"T_max": 3, "eta_min": 0.01}),
    ("CosineAnnealingLR", {"T_max": 1}),
]
each_case = pytest.mark.parametrize(("name", "options"), CASES)


def two_groups(lib=tn):
    a, b = (lib.zeros(1, requires_grad=True) for _ in range(2))
    return lib.optim.SGD([{"params": [a]}, {"params": [b], "lr": 0.1}], lr=1.0)


def make(name, options, optimizer, lib=tn):
    return getattr(lib.optim.lr_scheduler, name)(optimizer, **options)


def history(epochs, *schedulers):
    """The rates of both groups in each epoch."""
    optimizer, rates = schedulers[0].optimizer, []
    for _ in range(epochs):
        rates += [group["lr"] for group in optimizer.param_groups]
        assert schedulers[-1].get_last_lr() == rates[-2:]
        optimizer.step()
        for scheduler in schedulers:
            scheduler.step()
    return rates


def assert_like_pytorch(run):
    assert run(tn) == pytest.approx(run(pytest.importorskip("torch")), rel=1e-9, abs=1e-15)


@each_case
@pytest.mark.parametrize("chained", [False, True])
def test_rates_are_pytorchs_alone_and_chained(name, options, chained):
    def run(lib):
        optimizer = two_groups(lib)
        others = [make("ExponentialLR", {"gamma": 0.9}, optimizer, lib)] if chained else []
        return history(14, *others, make(name, options, optimizer, lib))

    assert_like_pytorch(run)


@each_case
def test_resuming_from_last_epoch_is_pytorchs(name, options):
    def run(lib):
        optimizer = two_groups(lib)
        history(5, make(name, options, optimizer, lib))
        return history(6, make(name, {**options, "last_epoch": 5}, optimizer, lib))

    assert_like_pytorch(run)


@each_case
@pytest.mark.parametrize("start", ["saved", "saved and chained", "initial rates"])
def test_a_schedule_resumed_by_last_epoch_is_the_unbroken_one(name, options, start):
    def build(optimizer, **more):
        chained = [("StepLR", {"step_size": 2, "gamma": 0.7})] * (start == "saved and chained")
        return [make(n, o | more, optimizer) for n, o in [(name, options), *chained]]

    # One sets the rate whatever it finds. The other climbs back to a rate that looks undropped.
    if (name == "LambdaLR" or options.get("T_max") == 1) and start == "saved and chained":
        start = "saved"
    for done in range(1, 9):
        first, optimizer = build(two_groups()), two_groups()
        history(done, *first)
        if start == "initial rates":
            for group in optimizer.param_groups:
                group["initial_lr"] = group["lr"]
        else:
            optimizer.load_state_dict(first[0].optimizer.state_dict())
        resumed = build(optimizer, last_epoch=done - 1)
        assert history(5, *resumed) == pytest.approx(history(5, *first)), done


def test_a_schedule_resumed_by_last_epoch_does_not_drop_twice():
    first, second = two_groups(), two_groups()
    history(4, lr_scheduler.StepLR(first, 2, 0.5))
    second.load_state_dict(first.state_dict())
    assert lr_scheduler.StepLR(second, 2, 0.5, last_epoch=3).get_last_lr() == [0.25, 0.025]


@each_case
@pytest.mark.parametrize("carry", [dict, through_a_file])
def test_pytorchs_state_resumes_the_schedule(name, options, carry):
    torch = pytest.importorskip("torch")
    theirs, ours = make(name, options, two_groups(torch), torch), make(name, options, two_groups())
    history(1, theirs)
    ours.optimizer.load_state_dict(carry(theirs.optimizer.state_dict()))
    ours.load_state_dict(carry(theirs.state_dict()))
    assert history(9, ours) == pytest.approx(history(9, theirs))


@pytest.mark.parametrize("min_lr", [0.02, [0.3, 0.01]])
def test_pytorchs_state_resumes_a_plateau(min_lr):
    torch = pytest.importorskip("torch")
    options = {"factor": 0.5, "patience": 1, "cooldown": 1, "min_lr": min_lr}
    theirs = make("ReduceLROnPlateau", options, two_groups(torch), torch)
    ours = lr_scheduler.ReduceLROnPlateau(two_groups(), "max")
    for _ in range(3):
        theirs.step(1.0)
    ours.optimizer.load_state_dict(through_a_file(theirs.optimizer.state_dict()))
    ours.load_state_dict(through_a_file(theirs.state_dict()))
    for _ in range(12):
        ours.step(1.0)
        theirs.step(1.0)
        assert ours.get_last_lr() == theirs.get_last_lr()


def test_milestones_may_come_as_pytorchs_counts():
    scheduler = lr_scheduler.MultiStepLR(two_groups(), [5], 0.5)
    scheduler.load_state_dict(scheduler.state_dict() | {"milestones": {1: 2}})
    assert history(2, scheduler)[::2] == [1, 0.25]


@each_case
def test_a_schedule_may_be_built_after_its_optimizer_is_loaded(name, options):
    first, optimizer = make(name, options, two_groups()), two_groups()
    history(4, first)
    optimizer.load_state_dict(first.optimizer.state_dict())
    second = make(name, options, optimizer)
    second.load_state_dict(first.state_dict())
    assert history(6, second) == history(6, first)


class Halving:
    def __init__(self):
        self.factor, self.log = 2.0, print

    def __call__(self, epoch):
        self.factor /= 2
        return self.factor


class WarmupThen(lr_scheduler.LRScheduler):
    """Holds a function, and another schedule for the same optimizer."""

    def __init__(self, optimizer):
        self.ramp = lambda epoch: (epoch + 1) / 2
        self.after = [lr_scheduler.StepLR(optimizer, 2, 0.5)]
        super().__init__(optimizer)

    def get_lr(self):
        if self.last_epoch < 2:
            return [lr * self.ramp(self.last_epoch) for lr in self.base_lrs]
        self.after[0].step()
        return self.after[0].get_last_lr()


class Renaming(lr_scheduler.ExponentialLR):
    def state_dict(self):
        return {"inner": super().state_dict()}

    def load_state_dict(self, state):
        super().load_state_dict(state["inner"])


@pytest.mark.parametrize("carry", [dict, through_a_file])
@pytest.mark.parametrize(
    "build",
    [lambda x: lr_scheduler.LambdaLR(x, Halving()), WarmupThen, lambda x: Renaming(x, 0.5)],
)
def test_a_schedule_of_ones_own_resumes(build, carry):
    first, second = build(two_groups()), build(two_groups())
    history(3, first)
    second.optimizer.load_state_dict(first.optimizer.state_dict())
    second.load_state_dict(carry(first.state_dict()))
    assert history(6, second) == history(6, first)


def test_a_lambda_state_without_its_functions_still_loads():
    scheduler = lr_scheduler.LambdaLR(two_groups(), lambda epoch: 1 / (1 + epoch))
    saved = {"_last_lr": [1, 1], "base_lrs": [1, 1], "last_epoch": 2, "_step_count": 3}
    scheduler.load_state_dict(saved)
    scheduler.step()
    assert scheduler.get_last_lr() == [0.25, 0.25]


@pytest.mark.parametrize(
    ("build", "change", "message"),
    [
        (lambda x: lr_scheduler.ExponentialLR(x, 0.5), {"step_size": 3}, "has .'step_size'"),
        (lambda x: lr_scheduler.StepLR(x, 2), {"base_lrs": [1, 1, 1]}, "only 2 groups"),
        (lambda x: lr_scheduler.LambdaLR(x, abs), {"lr_lambdas": [None]}, "1 functions"),
        (WarmupThen, {"after": [{}]}, "lacks"),
    ],
)
def test_a_state_that_does_not_fit_changes_nothing(build, change, message):
    scheduler = build(two_groups())
    before = scheduler.state_dict()
    with pytest.raises(ValueError, match=message):
        scheduler.load_state_dict({"last_epoch": 0} | before | {"last_epoch": 7} | change)
    assert scheduler.state_dict() == before


@each_case
def test_a_state_of_plain_values_resumes_the_schedule(name, options):
    first, second = (make(name, options, two_groups()) for _ in range(2))
    history(4, first)
    second.optimizer.load_state_dict(first.optimizer.state_dict())
    second.load_state_dict(json.loads(json.dumps(first.state_dict())))
    assert history(6, second) == history(6, first)


def test_cosine_runs_from_the_first_rate_down_to_the_floor():
    scheduler = lr_scheduler.CosineAnnealingLR(two_groups(), T_max=4, eta_min=0.05)
    expected = [0.05 + 0.95 * (1 + math.cos(math.pi * epoch / 4)) / 2 for epoch in range(9)]
    assert history(9, scheduler)[::2] == pytest.approx(expected)


@given(
    options=st.fixed_dictionaries(
        {
            "mode": st.sampled_from(["min", "max"]),
            "threshold_mode": st.sampled_from(["rel", "abs"]),
            "threshold": st.sampled_from([0, 0.2]),
            "patience": st.integers(0, 3),
            "cooldown": st.integers(0, 2),
            "min_lr": st.sampled_from([0, 0.2, [0.3, 0.01]]),
            "eps": st.sampled_from([1e-8, 0.02]),
        }
    ),
    rng=generators,
)
def test_plateau_cuts_when_pytorchs_does(options, rng):
    metrics = [math.nan, *rng.normal(size=30).cumsum().round(1).tolist()]

    def run(lib):
        scheduler = make("ReduceLROnPlateau", {**options, "factor": 0.5}, two_groups(lib), lib)
        rates = []
        for metric in metrics:
            scheduler.step(metric)
            rates += scheduler.get_last_lr()
        return rates

    assert_like_pytorch(run)


def test_plateau_takes_a_loss_tensor_and_remembers_its_patience():
    first, second = (lr_scheduler.ReduceLROnPlateau(two_groups(), patience=1) for _ in range(2))
    for loss in (1.0, 2.0):
        first.step(tn.tensor(loss, requires_grad=True))
    second.load_state_dict(json.loads(json.dumps(first.state_dict())))
    assert second.get_last_lr() == [1, 0.1]
    second.step(1.0)
    assert second.get_last_lr() == pytest.approx([0.1, 0.01])


def test_a_subclass_needs_only_get_lr():
    class Warmup(lr_scheduler.LRScheduler):
        def get_lr(self):
            return [lr * min(self.last_epoch / 2, 1) for lr in self.base_lrs]

    assert history(4, Warmup(two_groups()))[::2] == [0, 0.5, 1, 1]


def test_all_of_a_step_is_one_call_that_a_compiled_function_can_rerun():
    class Postpone(Hook):
        def host(self, function, args):
            self.call = lambda: function(*args)

    scheduler, hook = lr_scheduler.ExponentialLR(two_groups(), 0.5), Postpone()
    before = scheduler.state_dict()
    with watching(hook):
        scheduler.step()
    assert scheduler.state_dict() == before
    hook.call()
    hook.call()
    assert scheduler.get_last_lr() == [0.25, 0.025]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("StepLR", {"step_size": 0}),
        ("ExponentialLR", {"gamma": -1}),
        ("CosineAnnealingLR", {"T_max": 0}),
        ("LambdaLR", {"lr_lambda": [abs]}),
        ("ReduceLROnPlateau", {"factor": 1}),
        ("ReduceLROnPlateau", {"mode": "low"}),
        ("ReduceLROnPlateau", {"threshold_mode": "percent"}),
        ("ReduceLROnPlateau", {"min_lr": [0, 0, 0]}),
    ],
)
def test_a_bad_setting_is_refused_by_name(name, options):
    with pytest.raises(ValueError, match=f"{name}: {next(iter(options))}"):
        make(name, options, two_groups())


def test_misuse_is_explained():
    with pytest.raises(TypeError, match="Optimizer"):
        lr_scheduler.StepLR([tn.ones(1)], 1)
    with pytest.raises(KeyError, match="initial_lr"):
        lr_scheduler.StepLR(two_groups(), 1, last_epoch=3)
    with pytest.raises(ValueError, match="step_size"):
        other = lr_scheduler.ExponentialLR(two_groups(), 0.5)
        lr_scheduler.StepLR(two_groups(), 1).load_state_dict(other.state_dict())
