"""The benchmark's models, trained on the device."""

import numpy as np
import pytest

import tinygrad_nn as tn
from tests import standin
from tests.gpu.steps import SMALL, training_step, workload
from tinygrad_nn import nn, optim


@pytest.mark.parametrize("name", SMALL)
def test_a_training_step_never_waits_and_gives_the_cpus_losses(name, how):
    step, batches = workload(name, "cuda", how)
    standin.counts.clear()  # On a real GPU nothing counts, and this test compares the losses.
    losses = [step(*batch) for batch in batches[:5]]
    assert +standin.counts == {}
    assert how == "eager" or step.stats.replays >= 2
    step, batches = workload(name, "cpu", "eager")
    expected = [step(*batch).item() for batch in batches[:5]]
    np.testing.assert_allclose([loss.item() for loss in losses], expected, rtol=1e-4)


@pytest.mark.parametrize("optimizer", [optim.SGD, optim.Adagrad])
def test_a_sparse_update_counts_a_repeated_row_once_and_leaves_other_rows(optimizer, cuda):
    tables = []
    for device in ("cpu", cuda):
        tn.manual_seed(0)
        table = nn.Embedding(6, 3, sparse=True).to(device)
        options = {"eps": 0} if optimizer is optim.Adagrad else {}  # An unused row would be 0 / 0.
        step = training_step(table, optimizer(table.parameters(), lr=0.5, **options), "eager")
        step(tn.tensor([4, 1, 4, 4, 0], device=device), tn.tensor([0, 1, 2, 0, 1], device=device))
        tables.append(table.weight.tolist())
    np.testing.assert_allclose(*tables, rtol=1e-5, equal_nan=False)


def test_training_resumes_from_a_checkpoint_on_the_other_device(device, cuda, tmp_path):
    def make(where):
        model = nn.Sequential(nn.Linear(3, 4, bias=False), nn.BatchNorm1d(4)).to(where)
        optimizer = optim.Adam(model.parameters(), lr=0.1)
        step = training_step(model, optimizer, "eager")
        return model, optimizer, lambda: step(x.to(where), y.to(where)).item()

    x, y, path = tn.randn(4, 3), tn.arange(4), tmp_path / "run.safetensors"
    model, optimizer, step = make(device)
    step()
    tn.save({"model": model.state_dict(), "optimizer": optimizer.state_dict()}, path)
    model, optimizer, resumed = make(cuda if device == "cpu" else "cpu")
    model.load_state_dict(tn.load(path)["model"])
    optimizer.load_state_dict(tn.load(path, map_location=device)["optimizer"])
    assert [resumed() for _ in range(3)] == pytest.approx([step() for _ in range(3)], rel=1e-4)
