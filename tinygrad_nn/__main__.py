"""Run a PyTorch program, unedited, with `torch` and `torchvision` meaning tinygrad_nn.

python -m tinygrad_nn script.py [arguments]
python -m tinygrad_nn -m module [arguments]
"""

import importlib
import os
import runpy
import sys


def main(arguments: list[str]) -> None:
    match arguments:
        case ["-h" | "--help"]:
            print(__doc__)
        case ["-m", module, *rest]:
            importlib.import_module("tinygrad_nn.as_torch")
            sys.argv = [module, *rest]
            runpy.run_module(module, run_name="__main__", alter_sys=True)
        case [script, *_] if not script.startswith("-"):
            if not os.path.exists(script):
                sys.exit(f"tinygrad_nn: there is no file {script}")
            if script.endswith(".ipynb"):
                sys.exit("tinygrad_nn: in a notebook, start with `import tinygrad_nn.as_torch`")
            importlib.import_module("tinygrad_nn.as_torch")
            sys.argv = arguments
            if not sys.flags.safe_path:  # As Python does, look beside the script for its imports.
                sys.path[0] = os.path.dirname(os.path.realpath(script))
            runpy.run_path(os.path.abspath(script), run_name="__main__")
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main(sys.argv[1:])
