"""The stand-in takes only the arguments that it lists, and CuPy must take each of those."""

import importlib
import inspect
import re

import pytest

import tinygrad_nn as tn
from tests import standin


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


def parameters(function):
    """Those that may go by position, in order, and the names of all."""
    try:
        text = str(inspect.signature(function, follow_wrapped=False))
    except ValueError:  # Cython puts the signature in the docstring.
        text = function.__doc__
    while (bare := re.sub(r"\[[^][]*\]|=\(\)", "", text)) != text:
        text = bare
    parts = [re.split("[:=]", part)[0] for part in re.search(r"\((.*?)\)", text)[1].split(",")]
    names = [part.split()[-1] for part in parts if part.strip() not in ("", "/")]
    star = next((i for i, name in enumerate(names) if name[0] == "*"), len(names))
    return names[:star], names


def test_cupy_takes_each_argument_in_the_same_place_and_by_the_same_name(cupy):
    owners = [(ours, importlib.import_module(path)) for path, ours in standin.modules.items()]
    pairs = [
        (name, function, getattr(real, name))
        for ours, real in [*owners, (standin.ndarray, cupy.ndarray)]
        for name, function in vars(ours).items()
        if name[0] != "_" and (inspect.isfunction(function) or name == "RawKernel")
    ]
    assert len(pairs) > 50
    for name, ours, real in pairs:
        if isinstance(real, cupy.ufunc):
            assert real.nin == len(inspect.signature(ours).parameters), name
            continue
        places, names = parameters(real)
        for i, p in enumerate(inspect.signature(ours).parameters.values()):
            if p.kind is p.POSITIONAL_OR_KEYWORD:
                assert places[i : i + 1] == [p.name], name
            elif p.kind is p.KEYWORD_ONLY:
                assert p.name in names, name


def test_cupy_has_each_ufunc_with_as_many_operands(cupy):
    for name, ours in vars(standin.cupy).items():
        if isinstance(ours, standin.ufunc):
            real = getattr(cupy, name)
            assert isinstance(real, cupy.ufunc) and real.nin == ours.function.nin, name


def test_cupys_ufuncs_take_the_stand_ins_keywords(cupy):
    """CuPy reads the keywords before it looks at the operands, which here it cannot use."""
    with pytest.raises(TypeError, match="Wrong arguments"):
        cupy.add(1, 2, where=True)
    with pytest.raises((TypeError, RuntimeError), match=r"Unsupported type|cudaError"):
        cupy.add([1], 2, out=None, dtype=None, casting="same_kind")


def test_a_graph_is_safe_from_writes_through_dlpack(cuda):
    library = importlib.import_module("cupy")
    imported = library.ones(2, "float32")
    exported, saved = tn.ones(2, device=cuda), tn.ones(2, device=cuda)
    x, outside = tn.from_dlpack(imported), library.from_dlpack(exported)
    w = tn.ones(2, device=cuda, requires_grad=True)
    loss = (w * x + w * exported + w * saved).sum()
    for array in (imported, outside, library.from_dlpack(saved)):
        array += 1
    loss.backward()
    assert w.grad.tolist() == [3, 3]
    assert x.is_cuda and x.tolist() == exported.tolist() == [2, 2]
    assert saved.tolist() == [1, 1]  # The graph had it first, so it went out as a copy.


def test_pytorch_shares_gpu_memory_both_ways(cuda, request):
    if request.config.getoption("--device") != "cuda":
        pytest.skip("PyTorch cannot read the stand-in's memory")
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    theirs = torch.zeros(2, device=cuda)
    ours = tn.from_dlpack(theirs)
    ours += 1
    torch.from_dlpack(ours).add_(1)
    assert ours.tolist() == theirs.tolist() == [2, 2]
