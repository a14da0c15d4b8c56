import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tinygrad_nn as tn
from tests.nn.oracle import generators
from tinygrad_nn.mode import Hook, watching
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
