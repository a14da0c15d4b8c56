import copy
import io
import pickle
import subprocess
import sys

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.ops.table import TABLE
from tests.ops.test_float16 import LONG_SUMS, outputs_and_gradients
from tests.ops.test_table import flatten
from tinygrad_nn import nn
from tinygrad_nn.testing import to_tensor

ml_dtypes = pytest.importorskip("ml_dtypes")


def test_ml_dtypes_is_imported_only_for_bfloat16():
    code = """
import sys
from tinygrad_nn import *
sys.modules["ml_dtypes"] = None
print(ones(2).half().sum(), ones(2).type(), list(range(2)))
ones(2).bfloat16()
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout == "tensor(2., dtype=torch.float16) torch.FloatTensor [0, 1]\n"
    assert ".[bfloat16]" in done.stderr


def rounded(array):
    floating = type(array) is np.ndarray and array.dtype.kind == "f"
    return np.array(array, ml_dtypes.bfloat16).astype(float) if floating else array


def test_every_op_keeps_bfloat16_and_gives_float32s_result_to_rounding():
    for row in TABLE:
        case = row.example(side=5)
        arrays = list(map(rounded, case.arrays))
        outputs = flatten(case.function(tn, *(to_tensor(a, tn.bfloat16) for a in arrays)))
        assert {y.dtype for y in outputs} <= {tn.bfloat16, tn.int64}, row.name
        results = (outputs_and_gradients(case, arrays, t) for t in (tn.bfloat16, tn.float32))
        for found, expected in zip(*results, strict=True):
            tolerance = 4 * 2**-7 * abs(expected).max(initial=0)  # As for float16: four times eps.
            np.testing.assert_allclose(found, expected, 0, tolerance, err_msg=row.name)


@pytest.mark.parametrize("name", LONG_SUMS)
def test_a_long_sum_does_not_stall(name):
    x = (tn.randn(6000, 4) * 10 + 20).bfloat16()
    found, expected = LONG_SUMS[name](x), LONG_SUMS[name](x.double())
    assert found.dtype is tn.bfloat16
    np.testing.assert_allclose(found.double(), expected, rtol=2 * 2**-7, atol=2**-7)


def test_dtypes_values_and_text_are_pytorchs():
    def facts(T):
        T.manual_seed(0)
        x = T.tensor([1 / 3, T.nan, -2, 70_000, 0.5], dtype=T.bfloat16)
        others = x.half(), x.float(), x.double(), T.ones(5).long(), 2.5, T.tensor(2.0)
        made = T.rand(3, dtype=x.dtype), T.randn(20, dtype=x.dtype), T.arange(3, dtype=x.dtype)
        edges = x.sort()[1], x.clamp(0, 0.4), x.relu(), x.floor(), x.median(), x.nan_to_num()
        more = x.type(), x.element_size(), x.is_floating_point(), T.finfo(x.dtype).eps, x.tolist()
        return repr([[x * y for y in others], made, edges, more, T.tensor([x[0], x[2]])])

    assert facts(tn) == facts(pytest.importorskip("torch"))


def test_it_survives_checkpoints_copies_and_numpy(device):
    x, file = tn.randn(2, 3, device=device).bfloat16().T.requires_grad_(), io.BytesIO()
    tn.save({"x": x, "one": x[0, 0].detach()}, file)
    loaded = tn.load(io.BytesIO(file.getvalue()))
    assert loaded["x"].requires_grad and loaded["one"].item() == x[0, 0].item()
    array = x.detach().cpu().numpy()
    copies = copy.deepcopy(x), pickle.loads(pickle.dumps(x)), tn.from_numpy(array), tn.tensor(array)
    for y in (loaded["x"], *copies):
        assert y.dtype is tn.bfloat16 and y.tolist() == x.tolist()


def test_a_model_trains_the_same_compiled(device):
    def losses(wrap):
        tn.manual_seed(0)
        layers = nn.Embedding(5, 8), nn.Linear(8, 8), nn.ReLU(), nn.LayerNorm(8), nn.Linear(8, 5)
        model = nn.Sequential(*layers).to(device).bfloat16()
        optimizer, ids = tn.optim.Adam(model.parameters(), 0.03), tn.arange(5, device=device)

        def step(ids):
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(ids).to(tn.bfloat16), ids)
            loss.backward()
            optimizer.step()
            return loss.detach()

        step = wrap(step)
        found = [step(ids).item() for _ in range(8)]
        assert not hasattr(step, "stats") or step.stats.replays
        return found

    eager = losses(lambda step: step)
    assert eager[-1] < eager[0] / 2
    assert losses(tn.compile) == pytest.approx(eager, rel=2**-6)
