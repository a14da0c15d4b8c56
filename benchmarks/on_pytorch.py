"""Run an example on PyTorch, with nothing changed but what `tinygrad_nn` names.

    python benchmarks/on_pytorch.py examples/language_model.py --data input.txt

It serves for examples that use only PyTorch's names. Steps run eagerly.
"""

import runpy
import sys
from pathlib import Path

import torch

if __name__ == "__main__":
    if len(sys.argv) < 2 or not Path(sys.argv[1]).is_file():
        sys.exit(__doc__)
    for name in ("", ".nn", ".nn.functional", ".optim", ".utils", ".utils.data"):
        sys.modules["tinygrad_nn" + name] = sys.modules["torch" + name]
    torch.compile = lambda step: step
    del sys.argv[0]
    sys.path[0] = str(Path(sys.argv[0]).parent)
    runpy.run_path(sys.argv[0], run_name="__main__")
