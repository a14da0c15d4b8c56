import re

import pytest

from tests.ranks import ROOT, mpiexec, needs_mpi

pytest.importorskip("sklearn")


@needs_mpi
def test_two_ranks_learn_the_digits_and_report_once():
    job = mpiexec(2, ROOT / "examples/data_parallel.py", "--epochs", 4)
    assert job.returncode == 0, job.stderr
    (score,) = re.findall(r"ranks: 2, .* test accuracy: ([\d.]+)%", job.stdout)
    assert float(score) > 88
