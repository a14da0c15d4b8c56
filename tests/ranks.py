"""Running Python under mpiexec, with every rank on this machine."""

import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
MPIEXEC = shutil.which("mpiexec", path=Path(sys.executable).parent) or shutil.which("mpiexec")
needs_mpi = pytest.mark.skipif(
    not (MPIEXEC and find_spec("mpi4py")), reason="needs mpiexec and mpi4py"
)
# MPICH's launcher and its two network layers, kept to loopback.
LOOPBACK = {"HYDRA_IFACE": "lo", "FI_PROVIDER": "tcp", "FI_TCP_IFACE": "lo", "UCX_TLS": "self,sm"}


def mpiexec(ranks, *arguments):
    # MPIEXEC_TIMEOUT makes the launcher end a job that hangs, with all its ranks.
    settings = {"PYTHONPATH": str(ROOT), "OPENBLAS_NUM_THREADS": "1", "MPIEXEC_TIMEOUT": "120"}
    return subprocess.run(
        [MPIEXEC, "-n", str(ranks), sys.executable, *map(str, arguments)],
        env=os.environ | settings | (LOOPBACK if sys.platform == "linux" else {}),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=150,
    )
