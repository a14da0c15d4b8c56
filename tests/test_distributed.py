import numpy as np
import pytest

import tinygrad_nn as tn
from tests import parallel_job
from tests.ranks import mpiexec, needs_mpi

pytestmark = needs_mpi


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    """What each of two ranks found."""
    folder = tmp_path_factory.mktemp("job")
    job = mpiexec(2, "-m", "tests.parallel_job", folder)
    assert job.returncode == 0, job.stderr
    return [tn.load(folder / f"rank{rank}") for rank in range(2)]


def assert_same_run(run, expected):
    for found, wanted in zip(run, expected):
        assert found.keys() == wanted.keys()
        for name in wanted:
            # Accuracy is a float32, whatever the model is.
            rtol = 1e-6 if "accuracy" in name else 1e-12
            np.testing.assert_allclose(found[name], wanted[name], rtol=rtol, err_msg=name)


@pytest.mark.parametrize("examples", parallel_job.SIZES)
def test_two_ranks_give_the_weights_and_history_of_one_process(ranks, examples):
    assert ranks[0][examples] == ranks[1][examples]
    assert_same_run(ranks[0][examples], ranks[0]["alone"][examples])


def test_class_weights_give_the_weights_and_history_of_one_process(ranks):
    assert_same_run(ranks[1]["weighted"], ranks[0]["alone"]["weighted"])


def test_values_too_large_for_one_message_arrive(ranks):
    assert ranks[0]["large"] == ranks[1]["large"] == [[1], [1], [2], [1.5]]


def test_ranks_share_extra_state_and_weights_that_state_dict_leaves_out(ranks):
    assert ranks[1]["custom"] == (ranks[0]["custom"][0], {"rank": 0})


def test_models_on_cuda_are_averaged_through_the_host(ranks):
    assert_same_run(ranks[1]["cuda"], ranks[0]["alone"][21])


def test_a_resumed_job_equals_an_unbroken_one_and_ranks_share_running_statistics(ranks):
    assert ranks[0]["resumed"] == ranks[1]["resumed"] == ranks[0]["unbroken"]


def test_a_nan_on_one_rank_stops_them_all(ranks):
    assert all("the loss became" in found["diverged"] for found in ranks)


def test_ranks_that_hold_different_data_are_refused(ranks):
    assert all("whole data set" in found["unequal"] for found in ranks)


def test_gradients_are_weighted_by_examples_and_may_be_missing_or_sparse(ranks):
    for found in ranks:
        assert found["gradients"] == [[0.75, 0.75], None, 1.75, [[0.25], [0.75]]]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("1 / 0", "ZeroDivisionError"),
        ("exit('no such file')", "['exit', 'gather']"),
        ("broadcast(0)", "['broadcast', 'gather']"),
    ],
)
def test_an_error_on_one_rank_ends_the_job(mistake, message):
    program = f"from tinygrad_nn.distributed import *; get_rank() or {mistake}; gather(0)"
    job = mpiexec(2, "-c", program)
    assert job.returncode != 0 and "TIMED OUT" not in job.stdout + job.stderr
    assert "which ends the job" in job.stderr and message in job.stderr
