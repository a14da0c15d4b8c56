"""Training beside threads, across a fork, and through Ctrl-C."""

import itertools
import multiprocessing
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import tinygrad_nn as tn
from tests.compiler.compare import assert_same, values
from tinygrad_nn import nn, optim
from tinygrad_nn.engine.mode import mode
from tinygrad_nn.nn import functional as F

pytestmark = pytest.mark.filterwarnings("error::tinygrad_nn.errors.CompileWarning")


@pytest.fixture(params=["eager", "kernels", "unfused", "fused"])
def prepare(request):
    """Turns a step into the form under test."""
    if request.param == "kernels":
        request.getfixturevalue("kernels")
    if request.param in ("eager", "kernels"):
        return lambda step: step
    if request.param == "fused":
        pytest.importorskip("llvmlite")
    return lambda step: tn.compile(step, fuse=request.param == "fused")


class Run:
    def __init__(self, seed=0):
        tn.manual_seed(seed)
        self.model = nn.Sequential(nn.Linear(5, 8), nn.ReLU(), nn.Linear(8, 3))
        self.optimizer = optim.SGD(self.model.parameters(), lr=0.1)
        self.batch = tn.randn(6, 5), tn.randint(3, (6,))

    def step(self, x, labels):
        self.optimizer.zero_grad()
        F.cross_entropy(self.model(x), labels).backward()
        self.optimizer.step()

    def train(self, step, count):
        for _ in range(count):
            step(*self.batch)
        return values(list(self.model.parameters()))


def test_threads_train_separate_models_at_once(prepare):
    def work(run):
        start.wait()
        return run.train(prepare(run.step), 30)

    expected = [run.train(run.step, 30) for run in map(Run, range(4))]
    start, interval = threading.Barrier(4), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert_same(list(pool.map(work, [Run(seed) for seed in range(4)])), expected)
    finally:
        sys.setswitchinterval(interval)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_after_a_fork_parent_and_child_each_train_their_own_copy(prepare):
    run, twin = Run(), Run()
    step, expected = prepare(run.step), twin.train(twin.step, 10)
    run.train(step, 5)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: assert_same(run.train(step, 5), expected), daemon=True
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0
    assert_same(run.train(step, 5), expected)


def interrupted(function, moment):
    """Whether `function` got as far as its call number `moment`, where Ctrl-C then arrived."""
    calls = itertools.count()

    def profile(frame, event, argument):
        if event == "call" and next(calls) == moment:
            raise KeyboardInterrupt

    try:
        sys.setprofile(profile)
        function()
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
    return False


def test_ctrl_c_anywhere_in_backward_leaves_a_retained_graph_usable():
    run = Run()
    loss = F.cross_entropy(run.model(run.batch[0]), run.batch[1])
    parameters = list(run.model.parameters())
    expected = tn.autograd.grad(loss, parameters, retain_graph=True)
    for moment in itertools.count():
        if not interrupted(lambda: loss.backward(retain_graph=True), moment):
            break
        assert tn.is_grad_enabled()
        run.model.zero_grad()
        loss.backward(retain_graph=True)
        assert_same([p.grad for p in parameters], expected)
    assert moment > 10


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_training_goes_on_after_ctrl_c_anywhere_in_a_step(prepare):
    run, twin = Run(), Run()
    step, start = prepare(run.step), Run().model.state_dict()
    run.train(step, 3)
    expected, state = twin.train(twin.step, 1), (mode.run, mode.hooks, True)
    for moment in itertools.count():
        if not interrupted(lambda: step(*run.batch), moment):
            break
        assert (mode.run, mode.hooks, tn.is_grad_enabled()) == state, moment
        run.model.load_state_dict(start)  # How much of the interrupted step was done is open.
        assert_same(run.train(step, 1), expected)
    assert moment > 3
