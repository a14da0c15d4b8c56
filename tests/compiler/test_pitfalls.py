"""Ways in which tracing compilers commonly go wrong."""

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.helpers import array, check
from tinygrad_nn import nn, optim
from tinygrad_nn.errors import CompileWarning


def test_compiled_dropout_draws_a_new_mask_each_call_and_obeys_eval():
    drop, x = nn.Dropout(0.5), tn.ones(256)
    run = tn.compile(lambda t: drop(t) * 1.0)
    outputs = [array(run(x)) for _ in range(5)]
    assert len({out.tobytes() for out in outputs}) == 5
    assert run.stats.replays == 4
    assert all(set(out.tolist()) == {0.0, 2.0} for out in outputs)
    drop.eval()
    check(run(x), np.ones(256))


def test_compiled_training_step_follows_learning_rate_changes():
    w = nn.Parameter(tn.zeros(1))
    opt = optim.SGD([w], lr=1.0)

    def step(x):
        opt.zero_grad()
        loss = (w * x).sum()
        loss.backward()
        opt.step()
        return loss.detach()

    step = tn.compile(step)
    for lr in (1.0, 1.0, 1.0, 1.0, 0.25, 0.0):
        opt.param_groups[0]["lr"] = lr
        step(tn.ones(1))
    check(w, [-4.25])
    assert step.stats.replays == 4


def test_compiled_results_are_not_overwritten_by_later_calls():
    square = tn.compile(lambda t: t * t)
    results = [square(tn.tensor([float(i)])) for i in range(6)]
    assert [r.item() for r in results] == [0.0, 1.0, 4.0, 9.0, 16.0, 25.0]
    assert square.stats.replays == 5


def test_compiled_function_does_not_freeze_python_number_arguments():
    scale, x = tn.compile(lambda t, factor: t * factor), tn.tensor([1.0, 2.0])
    for factor in (2.0, 2.0, 2.0, 2.0, -3.0):
        check(scale(x, factor), [factor, 2 * factor])
    assert scale.stats.replays == 3


def test_compiled_branch_on_a_tensor_value_is_never_silently_frozen():
    run = tn.compile(lambda t: t * 2.0 if t.sum().item() > 0 else t * -5.0)
    with pytest.warns(CompileWarning, match="reading a value"):
        for value, expected in [(1.0, 2.0)] * 4 + [(-1.0, 5.0)]:
            check(run(tn.tensor([value])), [expected])
