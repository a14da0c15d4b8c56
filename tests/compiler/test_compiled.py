"""Modules, methods, results, interruptions and the source of a compiled function."""

import copy
import enum
import gc
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.compiler.compare import assert_same, values
from tests.compiler.test_training import BODIES, Run
from tinygrad_nn import nn, optim, study
from tinygrad_nn.engine.mode import mode

pytestmark = pytest.mark.usefixtures("must_replay")


def warm(function, *args, **options):
    compiled = tn.compile(function, **{"fuse": False} | options)
    while not compiled.stats.replays:
        compiled(*args)
    return compiled


def test_a_module_in_an_eager_loop_gives_the_right_gradients_and_replays(must_replay):
    eager = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Tanh(), nn.Linear(4, 1))
    compiled, batches = tn.compile(copy.deepcopy(eager), fuse=False), tn.randn(4, 5, 3)
    outcomes = []
    for model in (compiled, eager):
        optimizer = optim.SGD(model.parameters(), 0.1)
        for x in batches:
            optimizer.zero_grad()
            model(x).square().mean().backward()
            optimizer.step()
        with tn.no_grad():
            outputs = [model.eval()(x) for x in batches]
        outcomes.append([outputs, model.state_dict(), [p.grad for p in model.parameters()]])
    assert_same(*outcomes)
    assert compiled.stats.replays == 6
    assert list(compiled.state_dict()) == list(eager.state_dict())


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_of_a_compiled_module_has_its_own_parameters_and_traces(duplicate):
    x = tn.ones(1, 2)
    with tn.no_grad():
        first = warm(nn.Linear(2, 2, bias=False), x)
        second = duplicate(first)
        second.weight.zero_()
        assert all(first(x).any() and not second(x).any() for _ in range(3))
    assert second.stats == tn.compiler.Stats(traces=1, replays=2)


def test_a_keyword_argument_is_not_taken_for_a_pair():
    x = tn.ones(1)
    scaled = warm(lambda x, pair=None, k=1: x * k, x, ("k", 2))
    assert scaled(x, k=2).item() == 2


class Rounded(float):
    def __repr__(self):
        return f"{self:.0f}"


@pytest.mark.parametrize("first, second", [(Rounded(1), Rounded(1.25)), (0.1, np.float32(0.1))])
def test_arguments_that_print_alike_are_told_apart(first, second):
    x = tn.ones(1, dtype=tn.float64)
    with np.printoptions(legacy="1.25"):
        assert repr(first) == repr(second)
        assert warm(lambda x, k: x * float(k), x, first)(x, second).item() == float(second)


def test_a_member_of_an_enum_can_be_passed_and_returned():
    x, size = tn.ones(1), enum.IntEnum("Size", "SMALL LARGE")
    scaled = warm(lambda x, k: (x * k.value, size(3 - k)), x, size.SMALL)
    for _ in range(2):
        y, other = scaled(x, size.LARGE)
        assert y.item() == 2 and other is size.SMALL
    assert scaled.stats.replays == 2


def test_a_decorated_method_keeps_its_instances_apart():
    class Scale:
        def __init__(self, k):
            self.k = k

        @tn.compile(fuse=False)
        def apply(self, x, *, shift=0):
            return x * self.k + shift

    a, b, x = Scale(2), Scale(3), tn.ones(())
    for _ in range(3):
        assert [y.item() for y in (a.apply(x), b.apply(x), b.apply(x, shift=1))] == [2, 3, 4]
    assert Scale.apply.stats == tn.compiler.Stats(traces=3, replays=6)


def test_tools_that_watch_see_every_op():
    w = nn.Parameter(tn.ones(2))
    step = warm(lambda x: (w * x).sqrt().sum().backward(), tn.ones(2))
    with study.record():
        step(tn.ones(2))
    with pytest.raises(RuntimeError, match="Sqrt"), tn.autograd.detect_anomaly():
        step(-tn.ones(2))
    assert step.stats.replays == 1


def test_a_replayed_write_is_seen_by_a_graph_that_saved_the_old_values():
    w, x = nn.Parameter(tn.ones(2)), tn.ones(2)
    for step in (warm(tn.no_grad()(lambda x: w.mul_(2)), x), warm(lambda x: x.mul_(2), x)):
        loss = (w * w * x).sum()
        step(x)
        with pytest.raises(RuntimeError, match="in-place"):
            loss.backward()


def test_a_second_backward_through_a_replayed_loss_raises_as_it_does_eagerly():
    run = Run("dense", "SGD")
    loss, _ = warm(run.step, *run.batch())(*run.batch())
    with pytest.raises(RuntimeError, match="freed"):
        loss.backward()


def test_an_interrupted_trace_leaves_the_interpreter_as_it_was():
    def step(x, error):
        if error:
            raise KeyboardInterrupt
        return x * 2

    before, step = (
        (sys.gettrace(), gc.isenabled(), mode.run, mode.hooks),
        tn.compile(step, fuse=False),
    )
    with pytest.raises(KeyboardInterrupt):
        step(tn.ones(2), True)
    assert (sys.gettrace(), gc.isenabled(), mode.run, mode.hooks) == before
    assert [step(tn.ones(()), False).item() for _ in range(2)] == [2, 2]
    assert step.stats.replays == 1


def test_an_interrupted_replay_can_be_followed_by_another(fuse):
    def schedule(epoch):
        if epoch == 5:
            raise KeyboardInterrupt
        return 1

    outcomes = []
    for compiling in (False, True):
        run = Run("dense", "SGD")
        run.scheduler = optim.lr_scheduler.LambdaLR(run.optimizer, schedule)
        step = tn.compile(run.step, fuse=fuse) if compiling else run.step
        with pytest.raises(KeyboardInterrupt):
            while True:
                step(*run.batch())
        run.load_model()  # How much of the interrupted step was done is not promised.
        outcomes.append(values([step(*run.batch()), step(*run.batch()), run.checkpoint()]))
    assert_same(*outcomes)
    assert step.stats.replays == 4


def test_threads_may_share_a_function_or_have_their_own(fuse):
    def function(x):
        return (x @ x).tanh().sum(0)

    batches, start = list(tn.randn(4, 150, 150) / 10), threading.Barrier(4)
    shared = warm(function, batches[0], fuse=fuse)

    def work(x):
        start.wait()
        own = warm(function, x, fuse=fuse)
        return [f(x) for _ in range(20) for f in (shared, own)]

    with ThreadPoolExecutor(4) as pool:
        assert_same(list(pool.map(work, batches)), [[function(x)] * 40 for x in batches])
    assert shared.stats.replays > 1


def test_the_source_names_the_parameters_and_sets_the_three_parts_apart():
    run = Run("dense", "Adam")
    source = warm(run.step, *run.batch()).source
    expected = [
        "def step(x, y):",
        "# self_model_0_weight: (8, 5) float32",
        "# ---- forward ----",
        "h1 = x @ self_model_0_weight.T  # (6, 8)",
        "# ---- backward ----\n    # The gradient of the loss with respect to itself",
        "g1 = xp.full((), 1, np.float32)",
        "grad_self_model_0_weight = ",
        "# ---- update ----\n    # Adam counts the step",
        "# Adam updates self.model.0.weight",
        "self_model_0_weight[...] -= ",
    ]
    places = list(map(source.index, expected))
    assert places == sorted(places)


@pytest.mark.parametrize("body", BODIES)
def test_running_the_source_is_a_training_step(body, fuse):
    outcomes = []
    for compiling in (True, False):
        run = Run(body, "Adagrad", "step", "norm" if body == "dense" else "none")
        step = tn.compile(run.step, fuse=fuse) if compiling else run.step
        for _ in range(2):
            step(*run.batch())
        if compiling:
            scope = step._latest.listing().scope
            exec(step.source, scope)
            scope["step"](*(x.numpy() for x in run.batch()))
        else:
            step(*run.batch())
        outcomes.append(values(run.checkpoint()))
    assert_same(*outcomes)


def test_bad_uses_are_refused():
    with pytest.raises(TypeError, match="function or a module, not int"):
        tn.compile(3)
    with pytest.raises(RuntimeError, match="no program to show"):
        _ = tn.compile(abs).source


def test_a_change_of_the_default_dtype_is_followed():
    step = tn.compile(lambda: tn.ones(2), fuse=False)
    before = [step().dtype for _ in range(3)]
    tn.set_default_dtype(tn.float64)
    try:
        assert (before[-1], step().dtype) == (tn.float32, tn.float64)
    finally:
        tn.set_default_dtype(tn.float32)


def test_a_step_on_a_gpu_may_upload_a_constant_and_write_state(cuda, must_replay):
    total = tn.zeros(2, device=cuda)
    step = tn.compile(lambda x: total.add_(x * x.new_tensor([1.0, 2.0])))
    for _ in range(3):
        step(tn.ones(2, device=cuda))
    assert total.tolist() == [3, 6]
