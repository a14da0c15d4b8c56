"""`load` reads the data that `torch.save` writes, and nothing else, however a file is made."""

import argparse
import contextlib
import io
import itertools
import os
import pickle
import pickletools
import struct
import subprocess
import sys
import tracemalloc
import zipfile
from collections import Counter, OrderedDict, defaultdict

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.test_fuzz import damaged, rounds
from tinygrad_nn import nn
from tinygrad_nn.serialization import CheckpointError

DTYPES = ["bool", "uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64"]
either_format = pytest.mark.parametrize("zipped", [True, False], ids=["zip", "legacy"])


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def written(torch, value, zipped=True, **options):
    torch.save(value, file := io.BytesIO(), _use_new_zipfile_serialization=zipped, **options)
    return file.getvalue()


def load(content, *args, **options):
    return tn.load(io.BytesIO(content), *args, **options)


def described(x):
    """A form in which our values and PyTorch's compare equal."""
    if hasattr(x, "requires_grad"):
        return type(x).__name__, x.requires_grad, described(x.detach().numpy())
    if isinstance(x, np.ndarray | np.generic):
        return type(x), x.dtype.newbyteorder("="), x.shape, x.tolist()
    if isinstance(x, dict):
        return type(x), getattr(x, "_metadata", None), [(k, described(v)) for k, v in x.items()]
    if isinstance(x, list | tuple):
        return type(x).__name__, [described(item) for item in x]
    return type(x).__name__, str(x).removeprefix("torch.")


def everything(torch):
    grid, noted = torch.arange(24.0).reshape(2, 3, 4), torch.ones(2)
    noted.note = "dropped"
    return {
        "model": torch.nn.BatchNorm1d(2).state_dict(),
        "dtypes": [torch.arange(3).to(getattr(torch, name)) for name in DTYPES],
        "views": [grid.mT, grid[1, 1:, ::2], grid[0, 0].expand(5, 4), grid[1, 2, 3], grid[2:]],
        "others": (torch.zeros(0, 3), torch.ones(1, requires_grad=True), noted, grid.shape),
        "parameters": [torch.nn.Parameter(grid[0]), torch.nn.Parameter(grid.long(), False)],
        "plain": [None, True, -(2**70), 0.5, "é", b"", b"\xff", bytearray(b"a")],
        "sets": [{1}, frozenset([2])],
        (1, "key"): [Counter("aab"), defaultdict(list, a=[1]), torch.device("cuda", 1)],
        "numpy": [np.float64(0.5), np.arange(6).reshape(2, 3).T, np.ones(2, ">f4")],
        "text": np.array(["ab"]),
    }  # fmt: skip


@either_format
@pytest.mark.parametrize("protocol", [2, 4])
@pytest.mark.parametrize("mmap", [False, True])
def test_tensors_and_plain_values_load_as_they_were(torch, tmp_path, zipped, protocol, mmap):
    value, path = everything(torch), tmp_path / "weights.pth"
    path.write_bytes(written(torch, value, zipped, pickle_protocol=protocol))
    assert described(tn.load(path, mmap=mmap)) == described(value)
    assert load(written(torch, torch.float16, zipped)) is tn.float16


def test_bfloat16_keeps_its_values(torch):
    assert load(written(torch, torch.tensor([1.5, -3.0]).bfloat16())).tolist() == [1.5, -3.0]


@either_format
def test_tensors_that_shared_memory_still_do(torch, zipped, device):
    x = torch.zeros(2, 3)
    whole, again, row = load(written(torch, [x, x, x[1]], zipped), map_location=device)
    y = (tn.ones(3, device=device, requires_grad=True) * row).sum()
    whole[1] = 5
    assert whole is again and row.tolist() == [5, 5, 5] and row.device == tn.device(device)
    with pytest.raises(RuntimeError, match=r"in.place"):
        y.backward()


def test_a_run_that_pytorch_saved_goes_on_here_as_it_does_there(torch):
    def build(fw):
        model = fw.nn.Sequential(fw.nn.Linear(3, 4), fw.nn.BatchNorm1d(4), fw.nn.Linear(4, 1))
        model[0].bias = None  # Its gradient would be only rounding, which Adam magnifies.
        optimizer = fw.optim.Adam(model.parameters(), 0.05)
        return model, optimizer, fw.optim.lr_scheduler.MultiStepLR(optimizer, [1, 4])

    def train(fw, model, optimizer, scheduler):
        for _ in range(3):
            optimizer.zero_grad()
            (loss := (model(fw.randn(8, 3)) - 1).square().mean()).backward()
            optimizer.step()
            scheduler.step()
            yield loss.item()

    torch.manual_seed(0)
    theirs, ours = build(torch), build(tn)
    list(train(torch, *theirs))
    *states, random = load(
        written(torch, [*(x.state_dict() for x in theirs), torch.get_rng_state()])
    )
    for part, state in zip(ours, states):
        part.load_state_dict(state)
    tn.set_rng_state(random)
    assert list(train(tn, *ours)) == pytest.approx(list(train(torch, *theirs)), rel=1e-5)


def test_values_saved_one_after_another_load_in_turn(torch):
    file = io.BytesIO(written(torch, torch.ones(2), False) + written(torch, "next", False))
    assert (tn.load(file).tolist(), tn.load(file)) == ([1, 1], "next")


def test_what_is_not_data_is_refused_by_name(torch):
    for value, name in [
        (torch.nn.Linear(1, 1), "torch.nn.modules.linear.Linear.*state_dict"),
        (argparse.Namespace(), "argparse.Namespace"),
        (torch.ones(1, dtype=torch.complex64), "ComplexFloatStorage"),
        (torch.ones(1).to_sparse(), "sparse"),
        (np.array([None]), "array of objects"),
    ]:
        with pytest.raises(CheckpointError, match=name):
            load(written(torch, value), weights_only=False)


# Files made by hand, which need no PyTorch.


def pickled(value):
    return pickletools.optimize(pickle.dumps(value, 2))[2:-1]


def call(name, *arguments):
    return b"c%s\n(%stR" % (name.replace(" ", "\n").encode(), b"".join(arguments))


def tensor(offset=0, shape=(4,), strides=(1,), count=4, key="0", saved_on="cpu"):
    storage = b"(%sctorch\nFloatStorage\n%s%s%stQ" % (
        *map(pickled, ("storage", key, saved_on, count)),
    )
    layout = map(pickled, (offset, shape, strides, False, OrderedDict()))
    return call("torch._utils _rebuild_tensor_v2", storage, *layout)


FOUR = np.arange(4, dtype="<f4").tobytes()


def as_zip(program, compression=zipfile.ZIP_STORED, **members):
    members = {"data.pkl": b"\x80\x02" + program + b".", "data/0": FOUR, **members}
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(f"archive/{name}"), content, compression)
    return file.getvalue()


def as_legacy(program):
    before = map(pickled, (0x1950A86A20F9469CFC6C, 1001, {"little_endian": True}))
    parts = [*before, program.replace(b"tQ", b"NtQ"), pickled(["0"])]
    return b"".join(b"\x80\x02" + part + b"." for part in parts) + struct.pack("<q", 4) + FOUR


either_wrapper = pytest.mark.parametrize("wrapped", [as_zip, as_legacy])


@either_wrapper
def test_map_location_is_told_where_a_tensor_was_saved(wrapped, cuda):
    content = wrapped(tensor(1, (2,), (2,), saved_on="cuda:1"))
    assert load(content).tolist() == [1, 3] and not load(content).is_cuda
    for where in (cuda, {"cuda:1": cuda}, lambda x, saved_on: x.to(saved_on[:4])):
        assert load(content, where).is_cuda and load(content, where).tolist() == [1, 3]
    with pytest.raises(ValueError, match=r"^unknown device"):
        load(content, "tpu")


@either_wrapper
@pytest.mark.parametrize("name", ["os mkdir", "posix mkdir", "builtins eval", "torch load"])
def test_no_file_runs_code(wrapped, name, tmp_path):
    with pytest.raises(CheckpointError, match=name.replace(" ", ".")):
        load(wrapped(call(name, pickled(str(tmp_path / "ran")))), weights_only=False)
    assert os.listdir(tmp_path) == []


LONG = pickled("x" * 10**5) + b"q\x00"
CLAIMS = {
    "past the end": tensor(shape=(5,)),
    "a late start": tensor(offset=1),
    "an early start": tensor(offset=-1),
    "long steps": tensor(shape=(2,), strides=(2**62,)),
    "steps back": tensor(offset=0, strides=(-1,)),
    "too few steps": tensor(shape=(2, 2)),
    "endless repeats": tensor(shape=(2**40,), strides=(0,)),
    "a huge storage": tensor(count=2**40),
    "a negative storage": tensor(count=-4),
    "a missing storage": tensor(key="1"),
    "a storage of two sizes": b"(" + tensor() + tensor(count=8, shape=(8,)) + b"t",
    "long text": b"X\xff\xff\xff\x7f",
    "fairly long text": b"X\x00\x00\x00\x05",
    "long bytes": call("builtins bytearray", pickled(2**40)),
    "a huge array": call("numpy ndarray", pickled((2**40,))),
    "a set of a huge tensor": call("builtins set", tensor(shape=(2**24,), strides=(0,))),
    "many copies": b"(" + LONG + call("_codecs encode", b"h\x00") * 10**4 + b"t",
    "a key that doubles": b"}Nq\x00" + b"h\x00\x86q\x00" * 200 + b"Ns",
    "a deep key": b"}N" + b"\x85" * 10**4 + b"Ns",
    "a state for a function": b"ctorch\nSize\n" + pickled({"function": 1}) + b"b",
    "a state for a tensor": tensor() + pickled({"_array": 1}) + b"b",
}


@either_wrapper
@pytest.mark.parametrize("name", CLAIMS)
def test_a_file_that_claims_too_much_is_refused_before_memory_is_taken(wrapped, name):
    load(wrapped(tensor()))
    content = wrapped(CLAIMS[name])
    tracemalloc.start()
    try:
        with pytest.raises(CheckpointError):
            load(content)
        assert tracemalloc.get_traced_memory()[1] < 2**22
    finally:
        tracemalloc.stop()


def test_a_far_place_in_the_memo_takes_no_room():
    assert load(as_zip(b"K\x07r\xff\xff\xff\x7f")) == 7


def test_other_zips_and_pickles_are_called_what_they_are():
    for content, words in [
        (as_zip(tensor(), zipfile.ZIP_DEFLATED), "compressed"),
        (as_zip(tensor(), byteorder=b"big"), "big-endian"),
        (as_zip(tensor(), **{"constants.pkl": b""}), "not one of data"),
        (as_zip(tensor()).replace(FOUR, FOUR[::-1]), "checksum"),
        (pickle.dumps({"w": [1.0] * 9}), "not one from torch.save"),
    ]:
        with pytest.raises(CheckpointError, match=words):
            load(content)


@either_wrapper
def test_a_file_cut_anywhere_is_refused(wrapped):
    whole = wrapped(tensor())
    for keep in range(len(whole)):
        with pytest.raises(CheckpointError):
            load(whole[:keep])


@either_wrapper
def test_damaged_bytes_give_data_or_a_checkpoint_error(wrapped):
    whole = wrapped(b"(" + tensor() + tensor(1, (1, 2), (0, 2)) + b"t")
    for rng in rounds(50):
        with contextlib.suppress(CheckpointError):
            repr(load(damaged(whole, rng)))


def test_a_rearranged_pickle_gives_data_or_a_checkpoint_error(torch):
    archive = zipfile.ZipFile(io.BytesIO(written(torch, everything(torch))))
    members = {name.partition("/")[2]: archive.read(name) for name in archive.namelist()}
    program = members.pop("data.pkl")
    starts = [at for _, _, at in pickletools.genops(program)]
    steps = [program[a:b] for a, b in itertools.pairwise(starts[1:])]
    odd = [pickled(x) for x in (-1, 2**40, 2**63, 0.5, "", None, (), [], {})]
    odd += [b"h" + bytes([i]) for i in range(0, 256, 5)]
    loaded = 0
    for rng in rounds(15):
        changed = steps.copy()
        for _ in range(rng.randint(1, 2)):
            changed[rng.randrange(len(steps))] = rng.choice(rng.choice((steps, odd, odd)))
        with contextlib.suppress(CheckpointError):
            load(as_zip(b"".join(changed), **members))
            loaded += 1
    assert loaded > 5


# Memory.


@pytest.mark.parametrize("writer", ["ours", "zip", "legacy"])
def test_loading_a_model_holds_one_copy_of_the_file_or_with_mmap_none(writer, tmp_path):
    model, path = nn.Sequential(nn.Linear(1024, 2048), nn.Linear(2048, 8)), tmp_path / "model.pt"
    if writer == "ours":
        tn.save(model.state_dict(), path)
    else:
        torch = pytest.importorskip("torch")
        state = {key: torch.tensor(x.numpy()) for key, x in model.state_dict().items()}
        path.write_bytes(written(torch, state, writer == "zip"))
    tn.load(path)
    for mmap, copies in [(False, 1), (True, 0)][: 1 if writer == "legacy" else 2]:
        tracemalloc.start()
        try:
            model.load_state_dict(tn.load(path, mmap=mmap))
            assert tracemalloc.get_traced_memory()[1] < (copies + 0.1) * path.stat().st_size
        finally:
            tracemalloc.stop()


def test_a_write_to_a_mapped_tensor_leaves_the_file_alone(tmp_path):
    tn.save({"w": tn.ones(3), "none": tn.ones(0)}, path := tmp_path / "model.pt")
    assert tn.load(path, mmap=True)["w"].add_(1).tolist() == [2, 2, 2]
    assert tn.load(path)["w"].tolist() == [1, 1, 1]
    with pytest.raises(ValueError, match="needs the path"):
        load(path.read_bytes(), mmap=True)


@pytest.mark.skipif(os.name != "posix", reason="needs /dev/stdin")
def test_a_file_can_come_through_a_pipe():
    script = "import tinygrad_nn as tn; print(tn.load('/dev/stdin').tolist())"
    shown = subprocess.check_output([sys.executable, "-c", script], input=as_zip(tensor()))
    assert shown.strip() == b"[0.0, 1.0, 2.0, 3.0]"


def test_the_bfloat16_dtype_comes_back_as_its_tensors_do(torch):
    found = load(written(torch, {"dtype": torch.bfloat16, "x": torch.ones(2).bfloat16()}))
    assert found["dtype"] is found["x"].dtype is tn.float32
