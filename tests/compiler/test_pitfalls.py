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


@pytest.mark.parametrize("kind", [list, tuple])
def test_a_container_argument_is_told_from_an_equal_one(kind):
    x = tn.ones(2)
    first, other = kind([x]), kind([x])
    named = tn.compile(lambda batch: batch[0] * (2 if batch is first else 3))
    paired = tn.compile(lambda a, b: a[0] * (2 if a is b else 3))
    for batch, factor in [(first, 2), (other, 3)] * 2:
        check(named(batch), [factor] * 2)
        check(paired(first, batch), [factor] * 2)
    assert named.stats.replays == paired.stats.replays == 2


def test_retain_grad_on_an_argument_takes_effect_on_every_call():
    @tn.compile
    def double(h):
        h.retain_grad()
        return h * 2

    w = tn.ones(2, requires_grad=True)
    with pytest.warns(CompileWarning, match="changes an argument"):
        for _ in range(5):
            double(h := w * 3).sum().backward()
            check(h.grad, [2, 2])


def test_a_container_that_is_given_and_returned_is_the_same_one():
    step = tn.compile(lambda state: (state["h"].mul_(2) + 1, state))
    for _ in range(3):
        state = {"h": tn.ones(2)}
        assert step(state)[1] is state
        check(state["h"], [2, 2])
    assert step.stats.replays == 2


def test_a_list_that_is_returned_twice_is_one_list():
    twice = tn.compile(lambda x: [[x * 2]] * 2)
    with pytest.warns(CompileWarning, match="one list or dict twice"):
        results = [twice(tn.ones(2)) for _ in range(3)]
    assert all(a is b for a, b in results)


def test_replacing_a_list_inside_an_argument_takes_effect_on_every_call():
    @tn.compile
    def step(state):
        state["cache"] = list(state["cache"])
        return state["cache"][0] * 2

    with pytest.warns(CompileWarning, match="changes an argument"):
        for _ in range(5):
            step(state := {"cache": (cache := [tn.ones(2)])})
            assert state["cache"] is not cache


@pytest.mark.parametrize(
    "show",
    [
        lambda: str(np.array([1 / 3])),
        lambda: f"{np.array([1 / 3])}",
        lambda: np.array2string(np.array([1 / 3])),
        lambda: np.array([1 / 3]).__repr__(),
        lambda: repr(np.float32(0.5)),
    ],
)
def test_text_follows_numpys_print_options(show):
    labelled = tn.compile(lambda x: (x * 2, show()), fuse=False)
    texts = set()
    for options in [{}, {"precision": 2, "legacy": "1.13"}] * 2:
        with np.printoptions(**options):
            texts.add(show())
            assert labelled(tn.ones(2))[1] == show()
    assert len(texts) == 2
    assert labelled.stats.replays == 2


def test_an_import_in_a_host_call_is_no_reason_to_run_eagerly(tmp_path, monkeypatch):
    (tmp_path / "decay_settings.py").write_text("FACTOR = 0.5")
    monkeypatch.syspath_prepend(tmp_path)
    optimizer = tn.optim.SGD([tn.ones(2, requires_grad=True)], lr=1.0)
    schedule = tn.optim.lr_scheduler.LambdaLR(
        optimizer, lambda n: __import__("decay_settings").FACTOR ** n if n else 1.0
    )
    step = tn.compile(lambda x: (optimizer.step(), schedule.step(), x * 2)[-1])
    for _ in range(5):
        step(tn.ones(2))
    assert schedule.get_last_lr() == [0.5**5]
    assert step.stats.replays >= 3
