"""Every row of the op table, forward and backward, replayed on values that it was not traced on."""

import functools
import itertools
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tinygrad_nn as tn
from tests.compiler.compare import assert_same, replay_and_compare
from tests.ops.table import TABLE
from tests.ops.test_random_programs import CLEAR, fit, mask, write_program
from tests.ops.test_table import every, outputs_and_gradients
from tinygrad_nn.testing import to_tensor

# These warn and run eagerly: a shape depends on the values, or the values leave the device.
EAGER = {"Tensor.__getitem__/mask", "Tensor.__setitem__/mask", "Tensor.cpu", "repeat_interleave"}
EAGER.add("masked_select")


def check(row, case, fuse, device="cpu"):
    stats = replay_and_compare(
        functools.partial(case.function, tn), case.arrays, fuse, device=device
    )
    assert stats.replays == 2 or (row.name in EAGER and stats.reason), stats


@every(TABLE)
def test_a_row_replays_unfused(row, device):
    check(row, row.example(), False, device)


@pytest.mark.slow
def test_drawn_cases_replay(fuse):
    rows = {row.name: row for row in TABLE}

    @settings(max_examples=settings.default.max_examples * (1 if fuse else 20) // 2)
    @given(st.sampled_from(list(rows)), st.data())
    def drawn(name, data):
        check(rows[name], data.draw(rows[name].cases()), fuse)

    drawn()


@every(TABLE)
@pytest.mark.slow
def test_a_row_replays_fused(row):
    pytest.importorskip("llvmlite")
    check(row, row.example(side=5), True)


@every(TABLE)
def test_a_row_gives_the_same_on_eager_kernels(row, request):
    case = row.example(side=5)

    def results():
        tn.manual_seed(0)
        return outputs_and_gradients(tn, case, [to_tensor(x, tn.float32) for x in case.arrays])

    expected = results()
    request.getfixturevalue("kernels")
    assert_same(results(), expected)


def test_random_programs_of_views_and_writes_replay(fuse):
    sources = map(write_program, itertools.count())
    fixed_shapes = (source for source in sources if "[mask(" not in source)
    count, replayed = settings.default.max_examples * 2 // (13 if fuse else 1), 0
    for source in itertools.islice(fixed_shapes, count):
        scope = {"tn": tn, "fit": fit, "mask": mask}
        exec(source, scope)
        a, b = np.random.default_rng(0).uniform(-0.7, 0.7, (2, 6))
        try:
            stats = replay_and_compare(scope["program"], [a.reshape(2, 3), b.reshape(3, 2)], fuse)
            assert stats.replays == 2, stats
            replayed += 1
        except Exception as error:
            if type(error) is not RuntimeError or not re.search(CLEAR, str(error)):
                pytest.fail(f"{error!r}\n{source}")
    assert replayed > count / 2


def test_a_result_is_not_written_over_memory_that_its_kernel_reads_transposed(fuse):
    def program(a, weights):
        h = a + 0
        h[tn.arange(9).reshape(3, 3) % 4 == 1] = 0.5
        h[:] = h.t().clone()
        h[0] = 0.0
        return tn.autograd.grad((h * weights).sum(), a)[0]

    step, weights = tn.compile(program, fuse=fuse), tn.arange(1.0, 10).reshape(3, 3)
    for _ in range(3):
        found = step(tn.ones(3, 3, requires_grad=True), weights)
        assert found.tolist() == [[0, 0, 7], [0, 5, 0], [0, 6, 9]]
    assert step.stats.replays


def test_an_empty_batch_replays_through_a_transposed_convolution(fuse):
    weight = tn.ones(3, 3, 9, 4)
    step = tn.compile(
        lambda x: tn.nn.functional.conv_transpose2d(x, weight, stride=(4, 1)), fuse=fuse
    )
    assert [step(tn.ones(0, 3, 4, 4)).shape for _ in range(3)] == [(0, 3, 21, 7)] * 3
