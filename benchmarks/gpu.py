#!/usr/bin/env python3
"""Run the device's tests on a GPU, then time the training steps on it, within 8 minutes.

    gpu.py [engine ...]

The engines are those of measure.py, and speed-ups are over the first. The exit status is 0 only if
there is a GPU, the tests pass, and every engine gives the first one's results.
"""

import argparse
import importlib.util
import os
import subprocess
import sys
import time
from pathlib import Path

import tinygrad_nn as tn

ROOT = Path(__file__).resolve().parent.parent
SECONDS, SECONDS_FOR_TESTS = 460, 300
TESTS = "-m pytest --device cuda -m gpu -q --tb=line --no-header"
MEASURE = "benchmarks/measure.py --device cuda --seconds 0.5 --rounds 1"


def run(arguments, seconds, lines):
    """Run Python, print the last lines of its output, and return whether it succeeded."""
    # PyTorch convolves in TF32 by default, which is too coarse to compare results with.
    environment = os.environ | {"NVIDIA_TF32_OVERRIDE": "0", "PYTHONUNBUFFERED": "1"}
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "timeout": seconds}
    try:
        done = subprocess.run([sys.executable, *arguments], cwd=ROOT, env=environment, **options)
        output, passed = done.stdout, done.returncode == 0
    except subprocess.TimeoutExpired as late:
        output, passed = (late.stdout or b"") + b"\nstopped after %d s" % seconds, False
    print(*output.decode(errors="replace").splitlines()[-lines:], sep="\n", flush=True)
    return passed


def usual_engines():
    peer = importlib.util.find_spec("torch") and importlib.import_module("torch")
    peers = ["torch"] if peer and peer.cuda.is_available() else []
    return [*peers, "tinygrad_nn", "tinygrad_nn:compile", "tinygrad_nn:fused"]


def main(argv=None):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("engines", nargs="*")
    engines, deadline = parser.parse_args(argv).engines, time.monotonic() + SECONDS
    try:
        tn.zeros(1, device="cuda")
    except RuntimeError as error:
        return f"There is no GPU, so nothing was run: {error}"
    import cupy

    card = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()
    print(f"{card}, CuPy {cupy.__version__}, TF32 off", flush=True)
    engines = engines or usual_engines()
    passed = run(TESTS.split(), SECONDS_FOR_TESTS, lines=10)
    for suite in ("courses", "workloads"):
        command, left = [*MEASURE.split(), *engines, "--suite", suite], deadline - time.monotonic()
        passed &= run(command, max(left, 1), 8 * len(engines))
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
