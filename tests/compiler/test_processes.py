"""What takes a process of its own: the disk cache, no LLVM, narrow vectors, and fork."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("llvmlite")

STEP = """
import tinygrad_nn as tn
x = tn.arange(100_000.0)
step = tn.compile(lambda x: x * 2 + 1)
for _ in range(3):
    assert tn.equal(step(x), x * 2 + 1)
assert step.stats.replays == 2
"""
COMPILED = "from tinygrad_nn.compiler.cpu import cache; print(cache._seconds_compiling > 0)"


def start(script, cache=None):
    environment = os.environ | {"OMP_NUM_THREADS": "2"}
    environment |= {"TINYGRAD_NN_CACHE": str(cache)} if cache else {}
    command, root = [sys.executable, "-c", script], Path(__file__).parents[2]
    return subprocess.Popen(command, cwd=root, env=environment, stdout=subprocess.PIPE, text=True)


def output(process):
    try:
        text = process.communicate(timeout=300)[0]
    finally:
        process.kill()
    assert process.returncode == 0, text
    return text.strip()


def test_the_cache_is_shared_and_mends_a_damaged_entry(tmp_path):
    for process in [start(STEP, tmp_path) for _ in range(2)]:
        output(process)
    entries = list(tmp_path.iterdir())
    assert len(entries) > 1 and all(map(Path.is_file, entries))
    cut, flipped = entries[:2]
    cut.write_bytes(cut.read_bytes()[:20])
    flipped.write_bytes(flipped.read_bytes()[:-100] + b"\xff" * 100)
    assert output(start(STEP + COMPILED, tmp_path)) == "True"
    assert output(start(STEP + COMPILED, tmp_path)) == "False"


def test_a_cache_that_cannot_be_written_costs_only_time(tmp_path):
    (tmp_path / "file").touch()
    assert output(start(STEP + COMPILED, tmp_path / "file" / "cache")) == "True"


def test_without_llvm_a_step_replays_on_numpy_and_fusing_names_the_extra():
    hide = "import sys; sys.modules['llvmlite'] = None"
    ask = "try: tn.compile(abs, fuse=True)(x)\nexcept ImportError as error: print(error)"
    assert "[fast]" in output(start(hide + STEP + ask))


def test_an_llvm_that_refuses_to_load_gives_a_warning_and_replay_on_numpy(tmp_path):
    (tmp_path / "llvmlite.py").write_text("raise ImportError('needs an older NumPy')")
    setup = f"import sys; sys.path.insert(0, {str(tmp_path)!r}); sys.stderr = sys.stdout"
    assert "without fusion: needs an older NumPy" in output(start(setup + STEP, tmp_path / "cache"))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_replays_without_its_parents_threads():
    fork = """
import os
child = os.fork()
assert tn.equal(step(x + 1), x * 2 + 3) and step.stats.replays == 3
if child:
    print(os.waitpid(child, 0)[1])
"""
    assert output(start(STEP + fork)) == "0"


def test_the_kernels_are_right_on_eight_lanes_and_three_threads():
    """The processor is reported without AVX-512, so that this runs the code that AVX2 gets."""
    script = """
import os
os.sched_getaffinity, os.environ["OMP_NUM_THREADS"] = lambda process: range(3), "3"
import llvmlite.binding as llvm
features = llvm.get_host_cpu_features()
features.update({name: False for name in features if name.startswith("avx512")})
llvm.get_host_cpu_features = lambda: features

from tests.compiler import test_kernels as kernels
from tinygrad_nn.compiler.cpu import machine
for name in ("a product of transposes", "sums of rows and columns", "a transposed operand"):
    kernels.test_a_large_case_equals_eager(name)
print(machine.LANES, machine.THREADS)
"""
    assert output(start(script)) == "8 3"


@pytest.mark.parametrize(
    "files, cores",
    [
        ({"cpu.max": "max 100000"}, float("inf")),
        ({"cpu.max": "150000 100000"}, 1.5),
        ({"a/cpu.max": "200000 100000", "a/b/cpu.max": "400000 100000"}, 2),
        ({"cpu/cpu.cfs_quota_us": "300000", "cpu/cpu.cfs_period_us": "100000"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, float("inf")),
    ],
)
def test_a_containers_quota_limits_the_team(files, cores, tmp_path):
    from tinygrad_nn.backends.threads import cpu_quota

    for name, text in (files | {"own": "0::/a/b"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert cpu_quota(tmp_path, tmp_path / "own") == cores


def test_an_import_in_the_first_call_does_not_keep_a_step_eager():
    script = """
import sys, tinygrad_nn as tn
class Finder:
    def find_spec(self, *args): pass
sys.meta_path.insert(0, Finder())
step = tn.compile(lambda x: tn.nn.functional.pixel_shuffle(x, 2) + 1, fuse=False)
for _ in range(4):
    step(tn.ones(1, 4, 2, 2))
print(step.stats.replays)
"""
    assert int(output(start(script))) >= 2
