"""The settings of the whole process, and the GPU's memory."""

import pytest

import tinygrad_nn as tn
from tests import standin


@pytest.fixture(autouse=True)
def usual_defaults():
    yield
    tn.set_default_dtype(tn.float32)
    tn.set_default_device(None)


def made(fw):
    ints = fw.arange(3)
    return [
        *(fw.tensor([1.5]), fw.Tensor([1]), fw.FloatTensor([1]), fw.as_tensor(0.5), fw.eye(2)),
        *(fw.zeros(1), fw.ones(1), fw.empty(0), fw.full((1,), 0.5), fw.arange(0.5), ints),
        *(fw.linspace(0, 1, 2), fw.rand(1), fw.randn(1), fw.normal(0, 1, (1,))),
        *(ints / 2, ints * 0.5, ints.exp(), fw.ones(1).float() * 0.5, fw.where(ints > 0, 1.0, 0.0)),
        *(fw.nn.Linear(1, 1).weight, fw.nn.BatchNorm1d(1).running_var, fw.nn.GRU(1, 1).bias_ih_l0),
    ]


def test_the_default_dtype_reaches_what_it_does_in_pytorch():
    torch = pytest.importorskip("torch")
    made(tn)
    tn.set_default_dtype(tn.float64)
    torch.set_default_dtype(torch.float64)
    try:
        expected = [x.detach().numpy().dtype for x in made(torch)]
    finally:
        torch.set_default_dtype(torch.float32)
    assert [x.dtype for x in made(tn)] == expected and tn.get_default_dtype() == tn.float64
    assert repr(tn.ones(1)) == "tensor([1.])"


def test_a_default_that_cannot_be_is_refused():
    with pytest.raises(TypeError, match="float32 or float64"):
        tn.set_default_dtype(tn.int64)
    with pytest.raises(ValueError, match="unknown device"):
        tn.set_default_device("tpu")
    assert (tn.get_default_dtype(), tn.get_default_device()) == (tn.float32, tn.device("cpu"))


def test_tensors_and_layers_are_made_on_the_default_device(cuda):
    on_host = tn.ones(1)
    tn.set_default_device(cuda)
    assert all(x.is_cuda for x in made(tn)) and tn.get_default_device() == tn.device(cuda)
    assert not tn.ones_like(on_host).is_cuda and not tn.ones(1, device="cpu").is_cuda
    assert tn.nn.init.orthogonal_(tn.empty(2, 2)).is_cuda
    assert len(list(tn.utils.data.DataLoader(range(4), 2, shuffle=True))) == 2


def test_the_precision_of_products_is_a_hint_that_is_remembered():
    tn.set_float32_matmul_precision("high")
    assert tn.get_float32_matmul_precision() == "high"
    tn.set_float32_matmul_precision("highest")
    with pytest.raises(ValueError, match="'low'"):
        tn.set_float32_matmul_precision("low")


def test_the_peak_of_memory_outlasts_the_cache_until_it_is_reset(traffic, monkeypatch):
    assert tn.cuda.current_device() == 0
    monkeypatch.setattr(standin.MemoryPool, "used", 512)
    monkeypatch.setattr(standin.MemoryPool, "spare", 1024)
    assert (tn.cuda.memory_allocated(), tn.cuda.memory_reserved("cuda")) == (512, 1536)
    tn.cuda.empty_cache()
    assert (tn.cuda.memory_reserved(0), tn.cuda.max_memory_allocated()) == (512, 1536)
    tn.cuda.reset_peak_memory_stats()
    assert tn.cuda.max_memory_allocated() == 512
    with pytest.raises(ValueError, match="not on cpu"):
        tn.cuda.memory_allocated("cpu")
