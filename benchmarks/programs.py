"""Run six PyTorch programs, unedited, on PyTorch and on us. Compare what they print, and time them.

    python benchmarks/programs.py [NAME ...] [--repeat 3] [--untrained]

It needs the `peers` and `examples` extras. The PyTorch side uses the real torchvision, and both
sides fine-tune the same file of weights from the Hugging Face Hub, unless `--untrained`.
The ratio leaves out the time to start, which is mostly PyTorch's imports and would flatter us.

Fine-tuning is timed as written, but its numbers are compared in float64, on smaller images. In
float32, two of PyTorch's own convolution kernels leave its losses 5% apart.
"""

import argparse
import math
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PROGRAMS = {
    "translator": "benchmarks/programs/translator.py",
    "diffusion": "examples/diffusion.py",
    "graph": "benchmarks/programs/graph.py",
    "physics": "benchmarks/programs/physics.py",
    "policy": "benchmarks/programs/policy.py",
    "finetune": "examples/finetune.py",
}
TOLERANCE = 0.01  # Training magnifies differences in rounding.
NUMBER = re.compile(r"-?\d+\.\d+(?:e[-+]\d+)?")
OURS = ["-m", "tinygrad_nn"]
# The module left out serves torchvision's C++ ops, which need the very same build of PyTorch.
PYTORCH = [
    "-c",
    "import runpy, sys, types; del sys.argv[0];"
    "sys.modules['torchvision._meta_registrations'] = types.ModuleType('unused');"
    "runpy.run_path(sys.argv[0], run_name='__main__')",
]


def run(side, script, folder, *arguments):
    """What a script prints, and the seconds that it takes."""
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": path, "TORCH_HOME": str(folder)}
    command, start = [sys.executable, *side, script, *arguments], time.perf_counter()
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{script} failed:\n{done.stderr}")
    return done.stdout, time.perf_counter() - start


def share_weights(folder):
    """Put the Hub's copy of ResNet-18 where torchvision looks before it downloads its own."""
    import torch
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    state = load_file(hf_hub_download("timm/resnet18.tv_in1k", "model.safetensors"))
    Path(folder, "hub/checkpoints").mkdir(parents=True, exist_ok=True)
    torch.save(state, Path(folder, "hub/checkpoints/resnet18-f37072fd.pth"))


def both(name, folder, untrained=False, double=False):
    """PyTorch's output and seconds, and then ours."""
    script, arguments = ROOT / PROGRAMS[name], []
    if name == "finetune" and untrained:
        arguments.append("--untrained")
    elif name == "finetune":
        share_weights(folder)
    if double:
        source = "import torch; torch.set_default_dtype(torch.float64)\n" + script.read_text(
            "utf-8"
        )
        script = Path(folder, "double.py")
        script.write_text(source, "utf-8")
        arguments += ["--size", "48", "--epochs", "2"]
    return [run(side, script, folder, *arguments) for side in (PYTORCH, OURS)]


def starts(name, folder):
    """Each side's seconds for the program's imports, and for those of a first optimizer."""
    source, script = (ROOT / PROGRAMS[name]).read_text("utf-8"), Path(folder, "start.py")
    imports = re.findall(r"^(?:import|from) [\w., ]+$", source, re.M)
    script.write_text("\n".join([*imports, "torch.optim.SGD([torch.zeros(1)], lr=1)"]))
    return [min(run(side, script, folder)[1] for _ in range(3)) for side in (PYTORCH, OURS)]


def difference(expected, found):
    """The largest relative difference between the numbers; infinite if anything else differs."""
    if NUMBER.sub("#", expected) != NUMBER.sub("#", found):
        return math.inf
    pairs = zip(*(map(float, NUMBER.findall(text)) for text in (expected, found)))
    return max(abs(a - b) / (max(abs(a), abs(b)) or 1) for a, b in pairs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(PROGRAMS)}")
    parser.add_argument("--repeat", type=int, default=1, help="runs, of which the best counts")
    parser.add_argument("--untrained", action="store_true", help="download no weights")
    args = parser.parse_args()
    if set(args.names) - set(PROGRAMS) or args.repeat < 1:
        parser.error(f"give names from {', '.join(PROGRAMS)}, and a --repeat of 1 or more")

    print("| program | PyTorch, s | its start | ours, s | our start | ratio | numbers differ by |")
    print("|---" * 7 + "|")
    failed = []
    for name in args.names or PROGRAMS:
        with tempfile.TemporaryDirectory() as folder:
            runs = [both(name, folder, args.untrained) for _ in range(args.repeat)]
            compared = both(name, folder, args.untrained, True) if name == "finetune" else runs[0]
            their_start, our_start = starts(name, folder)
        theirs, ours = (min(seconds for _, seconds in side) for side in zip(*runs))
        (expected, _), (found, _) = compared
        gap, ratio = difference(expected, found), (ours - our_start) / (theirs - their_start)
        cells = (f"{x:.2f}" for x in (theirs, their_start, ours, our_start, ratio))
        print(f"| {name} | {' | '.join(cells)} | {gap:.2%} |", flush=True)
        if gap > TOLERANCE:
            failed.append(f"{name}: PyTorch printed\n{expected}but we printed\n{found}")
    sys.exit("\n".join(failed) or None)


if __name__ == "__main__":
    main()
