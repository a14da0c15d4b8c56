"""What course code does with modules and losses, beyond calling them."""

import itertools
import subprocess
import sys

import pytest

import tinygrad_nn as tn
import tinygrad_nn.nn.functional as F
from tests.nn.oracle import same
from tinygrad_nn import nn


def test_the_private_tables_show_and_change_a_modules_members():
    model = nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3))
    assert model._modules == {"0": model[0], "1": model[1]} and model._modules.get("2") is None
    assert list(model[1]._parameters) == ["weight", "bias"]
    assert model[1]._buffers["running_var"] is model[1].running_var
    model._modules["2"] = model._modules["0"] = relu = nn.ReLU()
    del model._modules["1"]
    assert list(model) == [relu, relu] == list(reversed(model._modules.values()))
    model._buffers["count"] = tn.zeros(1)
    assert list(model.state_dict()) == ["count"]


def test_members_are_found_by_their_paths():
    model = nn.ModuleDict({"body": nn.Sequential(nn.Linear(2, 3))})
    assert model.get_submodule("") is model and model.get_submodule("body.0") is model.body[0]
    assert model.get_parameter("body.0.bias") is model.body[0].bias
    with pytest.raises(AttributeError, match="Sequential has no attribute '1'"):
        model.get_submodule("body.1")
    with pytest.raises(AttributeError, match="is a Linear, not a Parameter"):
        model.get_parameter("body.0")


def test_a_parameter_dict_has_pytorchs_keys_in_its_order():
    table = nn.ParameterDict({"b": tn.ones(2), "a": nn.Parameter(tn.ones(1))})
    table["c"] = tn.zeros(3)
    assert list(table.state_dict()) == list(table) == ["a", "b", "c"]
    assert "b" in table and table.pop("b").requires_grad and table.get("b") is None
    assert list(table.parameters()) == [table["a"], table.c]


def test_data_parallel_calls_its_module_on_its_device(device):
    layer, x = nn.Linear(2, 3).to(device), tn.ones(4, 2)
    model = nn.DataParallel(layer, device_ids=[0])
    assert model.module is layer and model(x).equal(layer(x.to(device)))
    assert list(model.state_dict()) == ["module.weight", "module.bias"]


def test_linear_refuses_integers():
    with pytest.raises(RuntimeError, match=r"int64.*float32.*\.float\(\)"):
        nn.Linear(2, 3)(tn.ones(4, 2).long())


def test_parameters_go_to_a_vector_and_back(device):
    layer = nn.Linear(2, 3).to(device)
    nn.utils.vector_to_parameters(tn.arange(9.0, device=device), layer.parameters())
    assert layer.weight.tolist() == [[0, 1], [2, 3], [4, 5]]
    nn.utils.parameters_to_vector(layer.parameters()).square().sum().backward()
    assert layer.bias.grad.tolist() == [12, 14, 16]
    with pytest.raises(ValueError, match="have 9 values"):
        nn.utils.vector_to_parameters(tn.zeros(10), layer.parameters())
    assert layer.bias.tolist() == [6, 7, 8]


LOSSES = {
    "MSELoss mse_loss": "xx",
    "L1Loss l1_loss": "xx",
    "SmoothL1Loss smooth_l1_loss": "xx",
    "BCELoss binary_cross_entropy": "xx",
    "BCEWithLogitsLoss binary_cross_entropy_with_logits": "xx",
    "KLDivLoss kl_div": "xx",
    "NLLLoss nll_loss": "xt",
    "CrossEntropyLoss cross_entropy": "xt",
    "MultiMarginLoss multi_margin_loss": "xt",
    "MarginRankingLoss margin_ranking_loss": "xxx",
    "TripletMarginLoss triplet_margin_loss": "xxx",
}


@pytest.mark.filterwarnings("ignore:size_average", "ignore:reduction")
@pytest.mark.parametrize("names", LOSSES)
def test_the_old_flags_choose_pytorchs_reduction(names):
    torch, (kind, function) = pytest.importorskip("torch"), names.split()
    for average, reduce in itertools.product([None, True, False], repeat=2):
        flags, found = {"size_average": average, "reduce": reduce, "reduction": "sum"}, []
        for T in (tn, torch):
            T.manual_seed(0)
            args = [T.rand(2, 3) if x == "x" else T.tensor([2, 0]) for x in LOSSES[names]]
            found += (
                getattr(T.nn, kind)(**flags)(*args),
                getattr(T.nn.functional, function)(*args, **flags),
            )
        for ours in found[:2]:
            same(ours, found[2], 1e-5, 1e-6)


def test_a_misspelt_option_of_a_loss_is_still_refused():
    with pytest.raises(TypeError, match="reductoin"):
        nn.MSELoss(reductoin="sum")
    with pytest.raises(TypeError, match="reductoin"):
        F.mse_loss(tn.ones(1), tn.ones(1), reductoin="sum")


def test_the_rarer_layers_and_optimizers_are_imported_on_first_use():
    rare = "transformer lazy spatial interpolation lbfgs lr_scheduler recompute"
    code = f"""
import sys, tinygrad_nn as tn
ours = [name.rpartition(".")[2] for name in sys.modules if name.startswith("tinygrad_nn")]
assert set(ours).isdisjoint({rare.split()})
F = tn.nn.functional
step = tn.compile(lambda x: F.interpolate(F.group_norm(x, 1), 3), fuse=False)
assert [step(tn.ones(1, 1, 2)).shape for _ in range(4)] == [(1, 1, 3)] * 4 and step.stats.replays
from tinygrad_nn.nn import *
assert Transformer is tn.nn.Transformer and not hasattr(tn.nn, "Transformers")
"""
    subprocess.run([sys.executable, "-c", code], check=True)
