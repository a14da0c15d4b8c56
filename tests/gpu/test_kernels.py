"""The CUDA kernels that `compile(fuse=True)` writes."""

import itertools
import math

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.gpu.steps import SMALL, workload
from tinygrad_nn.arrays.devices import namespace
from tinygrad_nn.compiler import cuda as fusion
from tinygrad_nn.compiler.program.statements import KINDS, SERIES
from tinygrad_nn.ops.apply import apply
from tinygrad_nn.ops.op import Op

EDGES = {
    "float32": [math.nan, -math.inf, -2.5, 0, 0.5, 1.5, math.inf],
    "float64": [math.nan, -math.inf, -2.5, 0, 0.1, math.inf],
    "int64": [-(2**40), -1, 0, 3],
    "int32": [-7, 0, 2**14],
    "uint8": [0, 3, 255],
    "bool": [False, True],
}


@pytest.fixture
def sources(cuda, monkeypatch):
    """The source of each kernel that is made during the test."""
    library, made = namespace(cuda).library, []
    real = library.RawKernel

    def noted(code, name, options):
        made.append(code)
        return real(code, name, options=options)

    monkeypatch.setattr(library, "RawKernel", noted)
    return made


@pytest.fixture
def nvrtc():
    """Compiles CUDA C for an H100, which needs no GPU."""
    api = pytest.importorskip("cupy.cuda").nvrtc
    try:
        api.getVersion()
    except (RuntimeError, ImportError, OSError):
        pytest.skip("NVRTC is not installed")

    def cubin(kernels):
        text = "".join(code.replace(" loop(", f" loop{i}(") for i, code in enumerate(kernels))
        program = api.createProgram(text, "loops.cu", [], [])
        try:
            api.compileProgram(program, ["-arch=sm_90", *fusion.OPTIONS])
        except api.NVRTCError:
            pytest.fail(api.getProgramLog(program))
        return api.getCUBIN(program)

    return cubin


def every_formula(dtype, device):
    """A function that applies each formula that takes this dtype, and every triple of edges."""
    kind = np.dtype(dtype).kind
    names = [
        name
        for name in fusion.FORMULAS
        if kind in KINDS[name]
        and name not in ("assign", "right_shift")
        and (name not in SERIES or dtype == "float32")
    ]

    counts = [sum(f"{{{i}}}" in fusion.FORMULAS[name] for i in range(3)) for name in names]

    class Formulas(Op):
        outputs = len(names) + 2

        def forward(xp, *arrays):
            results = [getattr(xp, name)(*arrays[:n]) for name, n in zip(names, counts)]
            return *results, xp.astype(arrays[0], tn.bool), xp.astype(arrays[0], tn.float32)

    def function(*tensors):
        return apply(Formulas, *tensors)

    triples = np.array(list(itertools.product(EDGES[dtype], repeat=3)), dtype)
    return function, [tn.tensor(column, device=device) for column in triples.T]


def replayed(function, *args):
    compiled = tn.compile(function, fuse=True)
    results = [compiled(*args) for _ in range(3)]
    assert compiled.stats.replays
    return results[-1]


@pytest.mark.parametrize("dtype", EDGES)
def test_each_formula_gives_numpys_values_at_the_edges(dtype, kernels_run, sources):
    function, tensors = every_formula(dtype, "cuda")
    expected = function(*(x.cpu() for x in tensors))
    for got, wanted in zip(replayed(function, *tensors), expected, strict=True):
        rtol = 1e-6 if got.dtype == tn.float32 else 0
        np.testing.assert_allclose(got.cpu().numpy(), wanted.numpy(), rtol, strict=True)
    assert len(sources) == 1


def test_a_kernel_follows_views_broadcasts_and_writes_in_place(kernels_run, sources):
    def function(x, row, total):
        total[1:, ::2] += (x.T[:, 1:4] * row).relu().flip(0)
        total[1:] = total[:-1] * 2
        return total - total.sum(1, keepdim=True)

    x, row, total = (tn.randn(shape, device="cuda") for shape in ((5, 99), (3,), (100, 6)))
    eager = total.clone()
    expected = [function(x, row, eager) for _ in range(3)][-1]
    assert replayed(function, x, row, total).tolist() == expected.tolist()
    assert total.tolist() == eager.tolist() and sources


def test_an_update_with_its_hold_back_is_one_kernel(kernels_run, sources):
    w = tn.randn(5, 3, device="cuda", requires_grad=True)
    w.grad = tn.ones_like(w)
    step = tn.compile(tn.optim.Adam([w]).step, fuse=True)
    for _ in range(4):
        step()
    assert len(sources) == 1 and sources[0].count("char* b") == 5  # w, grad, two means, the flag.


def test_no_kernel_is_written_unless_fusion_is_asked_for(sources):
    function, x = tn.compile(lambda x: (x * 2).exp()), tn.ones(3, device="cuda")
    for _ in range(3):
        function(x)
    assert function.stats.replays and not sources


@pytest.mark.parametrize("name", [*SMALL, *EDGES])
def test_nvrtc_compiles_every_kernel(name, nvrtc, kernels_run, sources):
    if name in EDGES:
        step, batch = every_formula(name, "cuda")
        step = tn.compile(step, fuse=True)
    else:
        step, (batch, *_) = workload(name, "cuda", "fused")
    for _ in range(5):
        step(*batch)
    assert sources and nvrtc(dict.fromkeys(sources)).startswith(b"\x7fELF")
