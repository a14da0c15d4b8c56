import gc
import inspect
import re
import threading
import tracemalloc
import weakref

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings

import tinygrad_nn as tn
from tests.study.programs import Both, programs, rounded, run, shown, true_gradients
from tinygrad_nn import nn, study
from tinygrad_nn.engine.mode import mode
from tinygrad_nn.ops.elementwise import Mul


def leaf(values):
    return tn.tensor(values, requires_grad=True)


@pytest.mark.parametrize("recorded", [True, False])
@settings(max_examples=30, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(program=programs)
def test_the_numbers_are_those_of_backward(program, recorded, device):
    with study.record(recorded):
        loss, xs = run(program, device)
    explanation = study.explain(loss)
    assert all(x.grad is None for x in xs)
    expected = true_gradients(loss, xs)

    rows = re.findall(r"(?m)^.{12}(grad xs\[.*(?:\n {13}.*)*)", str(explanation))
    printed = {row.split()[1]: shown(row) for row in rows}
    assert printed == {name: rounded(grad) for name, grad in expected.items()}
    for name, grad in explanation.gradients.items():
        np.testing.assert_array_equal(grad.cpu().numpy(), expected[name])
    for step in explanation.steps:
        for parameter in step.parts:
            x = step.inputs[parameter]
            np.testing.assert_array_equal(sum(p.fitted.numbers for p in x.parts), x.grad.numbers)
            np.testing.assert_array_equal(x.parts[-1].total.numbers, x.grad.numbers)


def test_a_step_shows_its_line_rule_saved_values_and_sums():
    w, x = leaf(3.0), tn.tensor([1.0, 2.0])
    with study.record():
        h = w * x
        loss = (h * w).sum()
    line = inspect.currentframe().f_lineno - 2
    text = str(study.explain(loss))
    last = text[text.index("Step 3") :]
    assert last.startswith("Step 3: h = Mul(a=w, b=x)")
    for row in (
        f"line      test_explanation.py:{line}  h = w * x",
        "value     h = [3, 6]",
        "incoming  grad h = [3, 3]",
        "saved     b (x) = [1, 2]",
        Mul.__doc__,
        "return grad * b",
        "result    for w: [3, 6]",
        "w was broadcast from () to (2,), so sum over the copies: 9",
        "part 2 of 2 for w; the total is 18",
        "grad w = 18  (the sum of 2 parts, from steps 2, 3)",
    ):
        assert row in last
    assert "backward_b" not in last and "study.record()" not in text


def test_without_recording_names_come_from_the_caller_and_it_says_how_to_get_more():
    model, x, extra = nn.Linear(2, 1), tn.ones(1, 2), {"scale": leaf(2.0)}
    cost = (model(x) * extra["scale"]).sum()
    text = str(study.explain(cost))
    assert "Linear(x=x, weight=model.weight, bias=model.bias)" in text
    assert "grad extra['scale']" in text and "grad cost = 1" in text
    assert "study.record()" in text and "  line " not in text


def test_recording_finds_names_inside_functions_and_modules():
    def forward():
        model = nn.Sequential(nn.Linear(2, 2), nn.Tanh())
        h = tn.ones(1, 2)
        for _ in range(2):
            h = model(h)
        return h.sum()

    with study.record():
        explanation = study.explain(forward())
    assert set(explanation.gradients) == {"model.0.weight", "model.0.bias"}
    assert "h#2 = Tanh" in str(explanation) and "module    model.1 (Tanh)" in str(explanation)


def test_a_large_tensor_shows_its_shape_and_statistics():
    x = tn.arange(101.0).requires_grad_()
    text = str(study.explain((x * x).sum()))
    assert "grad x = shape (101,): from 0 to 200, mean 100, std 58.31" in text


def test_sparse_gradients_are_written_out():
    table = nn.Embedding(3, 2)
    text = str(study.explain(table(tn.tensor([2, 0, 2])).sum()))
    assert "grad table.weight = [[1, 1], [0, 0], [2, 2]]" in " ".join(text.split())


def test_a_function_is_one_step_with_its_own_source():
    a, b = leaf(2.0), leaf(5.0)
    total, product = Both.apply(a, b)
    text = str(study.explain(total + product))
    assert "Step 2: total, product = Both(input0=a, input1=b)" in text
    assert "total + product * b" in text and "saved_tensors[1] = 5" in text


def test_a_gradient_hook_is_seen():
    x = leaf(1.0)
    x.register_hook(lambda grad: -grad)
    assert "grad x = -2  (after a hook, which was given 2)" in str(study.explain(x * 2))


def test_an_output_that_is_not_one_value_takes_a_gradient():
    x = leaf([1.0, 2.0])
    assert study.explain(x * x, tn.tensor([1.0, 10.0])).gradients["x"].tolist() == [2, 40]
    with pytest.raises(RuntimeError, match="not one value"):
        study.explain(x * x)


def test_a_graph_of_gradients_can_be_explained():
    x = leaf(2.0)
    with study.record():
        (slope,) = tn.autograd.grad(x**3, x, create_graph=True)
    assert study.explain(slope).gradients["x"].item() == 12


@pytest.mark.parametrize("tool", [study.explain, study.graph])
def test_what_cannot_be_shown_is_refused_with_the_way_out(tool):
    x = leaf(1.0)
    loss = x * x * x
    with pytest.raises(ValueError, match=r"3 nodes.*max_nodes"):
        tool(loss, max_nodes=2)
    loss.backward()
    with pytest.raises(RuntimeError, match=r"before backward\(\)"):
        tool(loss)
    with pytest.raises(RuntimeError, match="does not require grad"):
        tool(loss.detach())
    with pytest.raises(TypeError, match="not float"):
        tool(1.0)
    assert mode.hooks == ()


def test_recording_stays_on_until_turned_off_and_only_in_its_thread():
    def is_recorded():
        seen.append(study.explain(leaf(1.0) * 2).steps[0].line is not None)

    seen = []
    study.record()
    try:
        with study.record():
            pass
        is_recorded()
        thread = threading.Thread(target=is_recorded)
        thread.start()
        thread.join()
    finally:
        study.record(False)
    is_recorded()
    assert seen == [True, False, False] and mode.hooks == ()


def test_recording_keeps_no_large_array_and_makes_no_cycle(no_kernels):
    model = nn.Sequential(nn.Identity(), nn.Flatten())
    x = tn.ones(500, 500, requires_grad=True)
    gc.disable()
    tracemalloc.start()
    try:
        with study.record():
            h = model(x + 1)
            loss = (h + 1).sum()
        value = weakref.ref(loss.grad_fn.note.value)
        del h
        assert tracemalloc.get_traced_memory()[0] < 500_000  # One such array is 1 MB.
        study.explain(loss)
        del loss
        assert value() is None
    finally:
        tracemalloc.stop()
        gc.enable()
