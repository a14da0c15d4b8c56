import io
import json
import math
import os
import pickle
import signal
import stat
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import tinygrad_nn as tn
from tinygrad_nn import nn
from tinygrad_nn.arrays.dtypes import SUPPORTED
from tinygrad_nn.serialization import CheckpointError, load, native, save
from tinygrad_nn.utils.data import DataLoader, TensorDataset

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files and signals")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.pt"


def saved(value):
    file = io.BytesIO()
    save(value, file)
    return file.getvalue()


def exactly(value):
    """A form that compares equal only if types, order and bits all agree."""
    if isinstance(value, dict):
        return dict, [(exactly(key), exactly(item)) for key, item in value.items()]
    if isinstance(value, list | tuple):
        return type(value), [exactly(item) for item in value]
    if isinstance(value, tn.Tensor):
        return tn.Tensor, value.requires_grad, exactly(value.numpy(force=True))
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    return type(value), repr(value)


def stored_value():
    return {
        "model": {"w": tn.arange(6.0).reshape(2, 3), "count": tn.tensor(7)},
        "state": {0: (None, True, "é"), 1: [-math.inf, math.nan, 0.1, 2**70]},
        "trained": tn.ones(1, dtype=tn.float64, requires_grad=True),
        "array": np.array([1, 2], np.uint8),
    }


def test_a_stored_file_of_version_1_still_opens():
    assert exactly(load(Path(__file__).with_name("version1.safetensors"))) == exactly(
        stored_value()
    )


plain = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3)
array = arrays.arrays(st.sampled_from(list(SUPPORTED)), arrays.array_shapes(min_dims=0, min_side=0))
keys = plain | st.tuples(st.integers(), st.text(max_size=1))
nested = st.recursive(
    plain | array | array.map(lambda x: tn.tensor(x).T),
    lambda inner: st.lists(inner) | st.lists(inner).map(tuple) | st.dictionaries(keys, inner),
    max_leaves=8,
)


@given(st.lists(nested, min_size=3, max_size=3))
def test_nested_values_come_back_exactly(value):
    assert exactly(load(io.BytesIO(saved(value)))) == exactly(value)


def test_views_shared_tensors_and_clashing_names_come_back_apart(path):
    x = tn.arange(12.0).reshape(3, 4)
    value = {"a": {"b": x.T}, "a.b": x[:, ::2], "__metadata__": x, 1: x[0].expand(2, 4), "1": x}
    save(value, path)
    back = load(path)
    assert exactly(back) == exactly(value)
    back["1"].zero_()
    assert back["__metadata__"].equal(x)


def test_parameters_come_back_as_parameters_and_tied_ones_stay_tied(device):
    tied, frozen = nn.Parameter(tn.ones(2)), nn.Parameter(tn.ones(1), requires_grad=False)
    content = saved({"embed": tied, "output": tied, "frozen": frozen})
    back = load(io.BytesIO(content), map_location=device)
    assert back["embed"] is back["output"] and {type(x) for x in back.values()} == {nn.Parameter}
    assert [x.requires_grad for x in back.values()] == [True, True, False]
    assert safetensors.numpy.load(content).keys() == back.keys()


def test_a_counter_comes_back_as_one():
    counts = load(io.BytesIO(saved(Counter("aab"))))
    counts.update(Counter("ac"))
    assert counts == {"a": 3, "b": 1, "c": 1}


def test_a_checkpoint_that_pytorch_has_loaded_can_be_saved():
    torch = pytest.importorskip("torch")
    theirs, ours = torch.nn.BatchNorm1d(2), nn.BatchNorm1d(2)
    theirs(torch.randn(4, 2))
    ours.load_state_dict(load(io.BytesIO(saved({"model": theirs.state_dict()})))["model"])
    assert ours.running_var.tolist() == theirs.running_var.tolist()


def test_numpy_scalars_become_python_numbers():
    assert exactly(load(io.BytesIO(saved([np.float32(0.5), np.int8(3)])))) == exactly([0.5, 3])


def test_tensors_arrive_on_the_cpu_unless_told_otherwise(path, cuda):
    save([tn.ones(2, 3, device=cuda, requires_grad=True)], path)
    for where in (None, "cpu", tn.device("cpu"), {"cuda:0": "cpu"}, lambda x, _: x):
        assert not load(path, where, weights_only=True)[0].is_cuda
    for where in (cuda, {"cpu": cuda}, lambda x, _: x.cuda()):
        (x,) = load(path, map_location=where)
        assert (x.is_cuda, x.is_leaf, x.requires_grad, x.sum().item()) == (True, True, True, 6)


def test_state_dicts_travel_to_pytorch_and_back(path):
    torch = pytest.importorskip("torch")
    from safetensors.torch import load_file, save_file

    ours, theirs = nn.Linear(3, 2), torch.nn.Linear(3, 2)
    save(ours.state_dict(), path)
    theirs.load_state_dict(load_file(path))
    assert theirs.weight.tolist() == ours.weight.tolist()
    save_file(theirs.bfloat16().state_dict(), path)
    ours.load_state_dict(load(path))
    assert theirs.weight.tolist() == ours.weight.tolist()


def test_a_file_cut_anywhere_is_called_cut():
    whole = saved({"w": tn.ones(4)})
    for keep in range(len(whole)):
        with pytest.raises(CheckpointError, match="cut short"):
            load(io.BytesIO(whole[:keep]))


def test_no_flipped_bit_gives_another_value():
    value = {"w": tn.ones(2, 2), "lr": 0.125}
    whole = saved(value)
    for at in range(len(whole)):
        damaged = bytearray(whole)
        damaged[at] ^= 1 << at % 8
        try:
            assert exactly(load(io.BytesIO(damaged))) == exactly(value)
        except CheckpointError as error:
            assert at < len(whole) - 16 or "corrupt" in str(error)


@pytest.mark.parametrize("protocol", [2, 5])
def test_a_pickle_is_called_a_pickle_and_is_not_run(path, protocol):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(path.with_name("ran")),)

    path.write_bytes(pickle.dumps(Trap(), protocol))
    with pytest.raises(CheckpointError, match=r"model\.pt is a pickle"):
        load(path, weights_only=False)
    assert not path.with_name("ran").exists()


def test_a_header_whose_length_starts_like_a_pickle_is_read():
    files = (saved("x" * n) for n in range(400, 600))
    content = next(content for content in files if content.startswith(b"\x80\x02"))
    assert set(load(io.BytesIO(content))) == {"x"}


def test_a_newer_format_is_called_newer(path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(native, "VERSION", 2)
        save({}, path)
    with pytest.raises(CheckpointError, match="newer format, version 2"):
        load(path)


def test_a_dtype_that_tensors_lack_is_named():
    with pytest.raises(CheckpointError, match="'ids' as U32"):
        load(io.BytesIO(safetensors.numpy.save({"ids": np.ones(1, np.uint32)})))


@pytest.mark.parametrize(
    "structure",
    [
        {"tensor": "absent"},
        {"dict": [[[], 1]]},
        {"dict": [1]},
        {"set": []},
        json.loads("[" * 150 + "]" * 150),
    ],
)
def test_a_structure_that_save_never_writes_is_called_corrupt(monkeypatch, structure):
    monkeypatch.setattr(native, "_encode", lambda *args: structure)
    with pytest.raises(CheckpointError, match="corrupt"):
        load(io.BytesIO(saved(None)))


def test_whatever_nesting_can_be_saved_can_be_loaded():
    value = 1
    for _ in range(native.MAX_DEPTH):
        value = {0: value}
    assert load(io.BytesIO(saved(value))) == value
    with pytest.raises(ValueError, match="100 deep"):
        saved([value])


def test_a_refused_save_says_why_and_leaves_the_earlier_file(path, monkeypatch):
    save("earlier", path)
    loop = []
    loop.append(loop)
    with pytest.raises(ValueError, match="holds itself"):
        save(loop, path)
    with pytest.raises(TypeError, match=r"'run\.model' is a Linear.*state_dict"):
        save({"run": {"model": nn.Linear(1, 1)}}, path)
    with pytest.raises(FileNotFoundError, match="no directory"):
        save(1, path.parent / "absent" / "x")
    monkeypatch.setattr(native, "MAX_HEADER", 1000)
    with pytest.raises(ValueError, match="as tensors"):
        save([0.5] * 1000, path)
    assert load(path) == "earlier"


def test_a_full_disk_leaves_the_earlier_file_and_nothing_else(path, monkeypatch):
    def full(descriptor):
        raise OSError("No space left on device")

    save("earlier", path)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        save("later", path)
    assert (load(path), list(path.parent.iterdir())) == ("earlier", [path])


@posix
def test_a_process_killed_half_way_through_writing_leaves_the_earlier_file(path):
    save({"w": tn.ones(3)}, path)
    script = f"""if True:
        import resource, signal
        import tinygrad_nn as tn
        from tinygrad_nn.serialization import save
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)  # The kernel kills us at byte 200,000.
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))
        save(dict(w=tn.zeros(100_000)), {str(path)!r})
    """
    child = subprocess.run([sys.executable, "-c", script], cwd=Path(tn.__file__).parents[1])
    assert child.returncode == -signal.SIGXFSZ
    assert max(file.stat().st_size for file in path.parent.iterdir()) == 200_000
    assert load(path)["w"].tolist() == [1, 1, 1]


@posix
def test_permissions_and_links_are_as_if_the_file_were_written_in_place(path):
    ordinary, link = path.with_name("ordinary"), path.with_name("latest")
    ordinary.touch()
    save(1, path)
    assert path.stat().st_mode == ordinary.stat().st_mode
    path.chmod(0o640)
    link.symlink_to(path)
    save(2, link)
    assert (link.is_symlink(), load(path), stat.S_IMODE(path.stat().st_mode)) == (True, 2, 0o640)


def test_a_resumed_run_equals_an_unbroken_one_bit_for_bit(path, device):
    data = TensorDataset(tn.randn(24, 5, device=device), tn.randint(3, (24,), device=device))

    def build():
        layers = nn.Linear(5, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Dropout(0.3), nn.Linear(8, 3)
        model = nn.Sequential(*layers).to(device)
        optimizer = tn.optim.Adam(model.parameters(), lr=0.05)
        return model, optimizer, tn.optim.lr_scheduler.CosineAnnealingLR(optimizer, 4)

    def train(model, optimizer, scheduler):
        for _ in range(2):
            for x, y in DataLoader(data, 8, shuffle=True):
                optimizer.zero_grad()
                nn.functional.cross_entropy(model(x), y).backward()
                optimizer.step()
            scheduler.step()
        return [part.state_dict() for part in (model, optimizer, scheduler)]

    run = build()
    save({"parts": train(*run), "random": tn.get_rng_state()}, path)
    unbroken = train(*run)

    tn.manual_seed(99)
    run, checkpoint = build(), load(path)
    for part, state in zip(run, checkpoint["parts"]):
        part.load_state_dict(state)
    tn.set_rng_state(checkpoint["random"])
    assert exactly(train(*run)) == exactly(unbroken)


def test_a_dtype_is_refused_by_the_name_that_users_know(tmp_path):
    with pytest.raises(TypeError, match=r"'kind' is the dtype torch\.float32.*save its \.name"):
        tn.save({"kind": tn.float32}, tmp_path / "run.pt")
