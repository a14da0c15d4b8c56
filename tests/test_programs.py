"""Whole programs that `import torch` print PyTorch's numbers."""

import math
import os
from importlib.util import find_spec

import pytest

from benchmarks import programs


def test_outputs_are_compared_by_their_words_and_their_numbers():
    difference = programs.difference
    assert difference("step 1: -2.0e-3, 0.00", "step 1: -1.9e-3, 0.00") == pytest.approx(0.05)
    assert difference("loss 1.0", "loss nan") == difference("1: 1.0", "2: 1.0") == math.inf


@pytest.mark.slow
@pytest.mark.parametrize("name", programs.PROGRAMS)
def test_a_program_prints_what_it_prints_on_pytorch(name, tmp_path):
    if not find_spec("torch") or not find_spec("torchvision"):
        pytest.skip("needs torch and torchvision")
    untrained = not os.environ.get("TINYGRAD_NN_DOWNLOAD")
    (expected, _), (found, _) = programs.both(name, tmp_path, untrained, double=name == "finetune")
    assert programs.difference(expected, found) <= programs.TOLERANCE, expected + found
