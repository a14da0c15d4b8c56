import importlib
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
from packaging.requirements import Requirement

import tinygrad_nn as tn
from tests import standin
from tinygrad_nn.arrays import devices, namespace


def test_cuda_without_cupy_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert not tn.cuda.is_available() and tn.cuda.device_count() == 0
    assert not tn.accelerator.is_available() and tn.accelerator.current_accelerator() is None
    for use in (lambda: tn.ones(1).cuda(), lambda: tn.ones(1, device="cuda"), tn.cuda.synchronize):
        with pytest.raises(RuntimeError, match=r"pip install .*cuda13.*device='cpu'"):
            use()


def test_cuda_without_a_gpu_says_so(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", standin.cupy)
    monkeypatch.setattr(standin.cupy.cuda, "is_available", lambda: False)
    monkeypatch.delitem(devices.NAMESPACES, standin.ndarray, raising=False)
    assert not tn.cuda.is_available()
    with pytest.raises(RuntimeError, match=r"no usable GPU.*device='cpu'"):
        tn.ones(1).to("cuda")


def test_a_gpu_is_found_and_named(cuda):
    assert tn.cuda.is_available() and tn.cuda.device_count() == 1
    assert tn.accelerator.current_accelerator() == tn.device("cuda")
    x = tn.ones(2).cuda()
    assert x.is_cuda and x.device == tn.device("cuda:0") and x.device.type == "cuda"
    assert x.cuda() is x and x.to(0) is x and not x.cpu().is_cuda
    assert "device='cuda:0'" in repr(x)


@pytest.mark.parametrize("name", ["gpu", "mps", "cuda:x", "cuda:1"])
def test_an_unknown_device_is_refused(name, cuda):
    with pytest.raises(ValueError, match="cuda"):
        tn.ones(1).to(name)


@pytest.mark.parametrize(
    "mix",
    [
        lambda a, b: a + b,
        lambda a, b: a @ b,
        lambda a, b: a < b,
        lambda a, b: tn.cat([a, b]),
        lambda a, b: tn.where(a > 0, b, b),
        lambda a, b: a.mul_(b),
        lambda a, b: a.gather(0, b.long()),
    ],
)
def test_mixing_devices_names_both(mix, cuda):
    for first, second in (("cpu", cuda), (cuda, "cpu")):
        with pytest.raises(RuntimeError, match=r"cpu and cuda:0.*\.to\(device\)"):
            mix(tn.ones(2, 2, device=first), tn.ones(2, 2, device=second))


def test_gradients_of_every_order_cross_devices(cuda):
    x = tn.randn(3, dtype=tn.float64, requires_grad=True)
    assert tn.autograd.gradgradcheck(lambda x: (x.cuda() ** 3).cpu() * x, x)
    x.cuda().sum().backward()
    assert x.grad.device == x.device and x.grad.tolist() == [1, 1, 1]


def test_a_seed_gives_the_same_draws_on_both_devices(cuda):
    tn.cuda.manual_seed_all(3)
    first = tn.randn(5, device=cuda)
    tn.manual_seed(3)
    assert first.tolist() == tn.randn(5).tolist()


def test_a_gpu_tensor_must_be_moved_before_numpy_reads_it(cuda):
    for read in (tn.Tensor.numpy, np.asarray):
        with pytest.raises(TypeError, match=r"cpu\(\)"):
            read(tn.ones(2, device=cuda))


def test_arithmetic_and_its_backward_pass_never_wait_for_the_host(traffic):
    x, w = tn.randn(4, 3, device="cuda"), tn.randn(3, 2, device="cuda", requires_grad=True)
    traffic.clear()
    (x @ w).relu().softmax(1)[1:].T.square().mean().backward()
    assert +traffic == {}
    w.grad.sum().item()
    tn.cuda.synchronize()
    assert +traffic == {"downloads": 1, "waits": 2}


def test_the_stand_in_refuses_what_cupy_refuses():
    cupy = standin.cupy
    x = cupy.arange(3.0)
    for refused in (
        lambda: np.asarray(x),
        lambda: x + np.ones(3),
        lambda: np.ones(3) * x,
        lambda: x + np.array(1.0),
        lambda: x * [1, 2, 3],
        lambda: cupy.exp(x, where=x > 0),
        lambda: cupy.max(x, initial=0),
        lambda: cupy.concatenate([x, np.ones(1)]),
        lambda: range(x.argmax()),
    ):
        with pytest.raises(TypeError):
            refused()
    assert not hasattr(x.flags, "writeable")


def test_the_stand_in_behaves_as_cupy_where_numpy_differs():
    x = standin.cupy.arange(3.0)
    assert x[standin.cupy.asarray([4, -5])].tolist() == [1, 1]
    with pytest.raises(IndexError):
        x[3]
    assert type(x.sum()) is type(x[0]) is type(np.float32(2) * x) is standin.ndarray
    assert x.base is None and (x + 1).base is None and x.sum().base is None
    assert all(view.base is not None for view in (x[0], x[...], x.T, x.reshape(3), x.squeeze()))


def test_the_stand_in_has_cupys_own_answers():
    cupy = standin.cupy
    a, b = cupy.asarray([1, 5.0]), cupy.asarray([0.1, np.inf])
    assert (a // b).tolist() == [10, 0] and np.isnan((a % b).tolist()[1])
    assert (cupy.asarray([1e10], "float32") % 3).tolist() == [0]
    assert (cupy.asarray([2]) ** -1).tolist() == [0]
    found = cupy.asarray([[np.nan, 1, np.nan]]).argmax(1)
    assert found.tolist() == [2] and found.dtype == tn.int64 and found.dtype is not tn.int64
    x = cupy.arange(3.0)
    x[1:] = x[:-1]
    assert x.tolist() != [0, 0, 1]
    with pytest.raises(BufferError):
        x.__dlpack__(copy=True)


def test_the_cuda_extras_bring_the_toolkit_and_a_cupy_that_adds_int64_in_place():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))
    for extra in ("cuda12", "cuda13"):
        (needed,) = map(Requirement, project["project"]["optional-dependencies"][extra])
        assert needed.extras == {"ctk"} and "14.0.1" not in needed.specifier


def test_cupy_has_every_name_that_the_backend_and_the_stand_in_use():
    cupy = pytest.importorskip("cupy")
    assert [name for name in namespace.LIBRARY_NAMES if not hasattr(cupy, name)] == []
    for path, module in standin.modules.items():
        real = importlib.import_module(path)
        names = [name for name in vars(module) if not name.startswith("_")]
        assert [
            n for n in names if not hasattr(real, n) and f"{path}.{n}" not in standin.modules
        ] == []
    own = {"_values", "__slots__", "__weakref__", "__module__"}
    assert [
        name for name in vars(standin.ndarray).keys() - own if not hasattr(cupy.ndarray, name)
    ] == []


def test_the_gpu_has_a_name_and_the_cpu_has_none(cuda):
    name = tn.cuda.get_device_name()
    assert isinstance(name, str) and name and tn.cuda.get_device_name(0) == name
    with pytest.raises(ValueError, match="needs a cuda device, not cpu"):
        tn.cuda.get_device_name("cpu")


def test_emptying_the_cache_frees_the_pool_and_keeps_tensors(traffic):
    x = tn.ones(2, device="cuda")
    tn.cuda.empty_cache()
    assert traffic["frees"] == 1 and x.tolist() == [1, 1]


def test_the_first_lines_of_a_script_run_without_a_gpu(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.setattr("tinygrad_nn.backends.cudnn.deterministic", True)
    assert tn.backends.cudnn.deterministic and not tn.backends.mps.is_available()
    tn.cuda.empty_cache()
    tn.random.manual_seed(5)
    assert tn.initial_seed() == 5
