import copy
import pickle

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.helpers import check
from tests.nn.oracle import compare, same
from tinygrad_nn import nn


def build(lib):
    """A model with every kind of state, some of it shared and some of it set late."""

    class Net(lib.nn.Module):
        def __init__(self):
            super().__init__()
            self.late = None
            self.first = lib.nn.Linear(2, 2)
            self.register_buffer("count", lib.tensor(3))
            self.register_buffer("cache", lib.ones(2), persistent=False)
            self.register_buffer("absent", None)
            self.scale = lib.nn.Parameter(lib.ones(2))
            self.stack = lib.nn.ModuleList([lib.nn.Linear(2, 2, bias=False), self.first])
            self.stack[0].weight = self.first.weight
            self.heads = lib.nn.ModuleDict({"b": lib.nn.Linear(2, 1), "a": lib.nn.PReLU()})
            self.shifts = lib.nn.ParameterList([lib.nn.Parameter(lib.zeros(2)), lib.ones(2)])
            self.unlisted, self.constant = [lib.nn.Linear(1, 1)], lib.ones(1)
            self.late = lib.nn.Sequential(lib.nn.Tanh(), lib.nn.Linear(2, 2))

        def forward(self, x):
            for layer in self.stack:
                x = layer(x * self.scale) + self.shifts[1] * self.cache
            return self.heads["b"](self.late(self.heads["a"](x)))

    return Net()


def snapshot(model):
    return {name: x.tolist() for name, x in model.state_dict().items()}


@pytest.mark.parametrize(
    "listing",
    [
        lambda m: m.named_parameters(),
        lambda m: m.named_parameters(prefix="net", recurse=False),
        lambda m: m.named_parameters(remove_duplicate=False),
        lambda m: m.named_buffers(),
        lambda m: m.named_children(),
        lambda m: m.named_modules(),
        lambda m: m.state_dict().items(),
        lambda m: m.state_dict(prefix="net.").items(),
    ],
)
def test_names_and_their_order_are_pytorchs(listing):
    ours, theirs = build(tn), build(pytest.importorskip("torch"))
    assert [name for name, _ in listing(ours)] == [name for name, _ in listing(theirs)]


def test_pytorch_weights_load_and_give_the_same_outputs_and_gradients(device):
    torch = pytest.importorskip("torch")
    ours, theirs = build(tn).to(device).double(), build(torch).double()
    ours.load_state_dict(theirs.state_dict())
    x = np.random.default_rng(0).normal(size=(3, 4, 2))
    compare(lambda lib, x: (ours if lib is tn else theirs)(x), x, device=device)
    ours(tn.tensor(x, device=device)).sum().backward()
    theirs(torch.tensor(x)).sum().backward()
    same(ours.first.weight.grad, theirs.first.weight.grad)


def test_printing_is_pytorchs():
    def model(nn):
        inner = nn.Sequential(nn.ReLU(True), nn.LeakyReLU(0.2, True), nn.GELU(), nn.Hardtanh())
        rest = nn.Flatten(), nn.Dropout(), nn.Identity(), nn.Softmax(1), nn.PReLU(), nn.MSELoss()
        return nn.Sequential(nn.Linear(2, 3, bias=False), inner, *rest)

    assert repr(model(nn)) == repr(model(pytest.importorskip("torch").nn))


def test_parameter_is_a_leaf_on_the_same_memory_and_ops_on_it_give_tensors():
    source = tn.ones(2, requires_grad=True) * 2
    parameter = nn.Parameter(source)
    assert parameter.is_leaf and parameter.requires_grad and type(parameter + 1) is tn.Tensor
    parameter.data.zero_()
    check(source, [0, 0])
    assert repr(parameter).startswith("Parameter containing:")
    with pytest.raises(TypeError, match="ndarray"):
        nn.Parameter(np.ones(2))


@pytest.mark.parametrize(
    ("name", "value"),
    [("scale", tn.ones(2)), ("scale", nn.Tanh()), ("first", len), ("count", 4)],
)
def test_state_cannot_be_replaced_by_something_that_would_be_lost(name, value):
    model = build(tn)
    before = snapshot(model)
    with pytest.raises(TypeError, match=f"Net.{name} must be"):
        setattr(model, name, value)
    assert snapshot(model) == before


def test_state_can_be_replaced_cleared_and_deleted():
    model = build(tn)
    model.count = model.count + 1
    model.scale = None
    model.cache = nn.Parameter(tn.ones(2))
    del model.late
    state = model.state_dict()
    assert state["count"] == 4 and "cache" in state and "scale" not in state
    assert [name for name, _ in model.named_buffers()] == ["count"]
    assert not any(name.startswith("late") for name in state)


def test_a_parameter_can_be_updated_in_place_through_its_attribute():
    layer = nn.Linear(1, 1)
    weight, before = layer.weight, layer.weight.item()
    with tn.no_grad():
        layer.weight += 1
    assert layer.weight is weight and weight.item() == pytest.approx(before + 1)


@pytest.mark.parametrize("name", ["", "a.b", "forward", "training", "scale"])
def test_a_buffer_or_child_cannot_take_a_bad_or_used_name(name):
    model = build(tn)
    with pytest.raises(KeyError):
        model.register_buffer(name, tn.ones(1))
    with pytest.raises(KeyError):
        model.add_module(name, nn.Tanh())


def test_registering_a_buffer_again_can_change_whether_it_is_saved():
    model = build(tn)
    model.register_buffer("cache", tn.ones(2))
    model.register_buffer("count", tn.ones(2), persistent=False)
    assert "cache" in model.state_dict() and "count" not in model.state_dict()


def test_a_module_without_forward_says_so():
    with pytest.raises(NotImplementedError, match="ModuleList has no forward"):
        nn.ModuleList()(tn.ones(1))


def test_hooks_see_and_replace_inputs_and_outputs_until_removed():
    module, other, seen = nn.Identity(), nn.Identity(), []
    handles = [
        module.register_forward_pre_hook(lambda module, args: args[0] + 1),
        module.register_forward_hook(lambda module, args, y: y * 10),
        module.register_forward_hook(lambda *given: seen.append(given)),
    ]
    assert (module(1), other(1), seen) == (20, 1, [(module, (2,), 20)])
    for handle in handles:
        handle.remove()
    assert module(1) == 1


def test_train_and_eval_reach_every_module():
    model = build(tn)
    assert not any(module.training for module in model.eval().modules())
    assert all(module.training for module in model.train().modules())
    with pytest.raises(ValueError, match="True or False"):
        model.train(tn.ones(1))


def test_apply_visits_children_first():
    model, visited = nn.Sequential(nn.Sequential(nn.Tanh()), nn.ReLU()), []
    assert model.apply(visited.append) is model
    assert visited == [model[0][0], model[0], model[1], model]


def test_gradients_can_be_zeroed_dropped_and_switched_off():
    layer = nn.Linear(2, 1)
    layer(tn.ones(2)).backward()
    layer.zero_grad(set_to_none=False)
    check(layer.weight.grad, [[0, 0]])
    layer.zero_grad()
    assert layer.weight.grad is None
    assert not layer.requires_grad_(False)(tn.ones(2)).requires_grad


def test_to_keeps_each_parameter_and_moves_its_gradient_and_the_buffers(cuda):
    model = build(tn)
    model.late.requires_grad_(False)
    model(tn.ones(2)).backward()
    before, grad = list(model.parameters()), model.scale.grad
    assert model.to(cuda, tn.float64) is model
    assert all(a is b for a, b in zip(before, model.parameters(), strict=True))
    for x in (*before, model.scale.grad, model.cache):
        assert x.is_cuda and x.dtype == tn.float64
    assert model.count.is_cuda and model.count.dtype == tn.int64
    assert not model.late[1].weight.requires_grad
    model(tn.ones(2, device=cuda).double()).backward()
    assert model.cpu().float().scale.grad.allclose(2 * grad)
    with pytest.raises(TypeError, match="floating"):
        model.to(tn.int64)


def test_deepcopy_shares_nothing_with_the_original_and_keeps_weights_tied():
    model = build(tn)
    twin, before = copy.deepcopy(model), snapshot(model)
    assert snapshot(twin) == before
    assert twin.stack[0].weight is twin.first.weight and type(twin.scale) is nn.Parameter
    twin(tn.ones(2)).backward()
    for x in twin.state_dict().values():
        x.zero_()
    assert snapshot(model) == before and model.scale.grad is None


def test_a_pickled_model_keeps_its_parameters():
    model = nn.Sequential(nn.Linear(2, 2), nn.PReLU())
    assert snapshot(pickle.loads(pickle.dumps(model))) == snapshot(model)


def test_loading_copies_into_the_existing_parameters(device):
    source, model = build(tn), build(tn).to(device)
    weight = model.first.weight
    assert repr(model.load_state_dict(source.state_dict())) == "<All keys matched successfully>"
    assert snapshot(model) == snapshot(source) and model.first.weight is weight
    source.scale.data.zero_()
    assert model.scale.tolist() == [1, 1]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda state: state.popitem(), r"Missing.*late\.1\.bias"),
        (lambda state: state.update(extra=tn.ones(1)), "Unexpected.*extra"),
        (lambda state: state.update({"late.1.bias": tn.ones(1)}), r"got \(1,\), needs \(2,\)"),
        (lambda state: state.update({"late.1.bias": "text"}), "not a tensor"),
    ],
)
def test_a_state_that_does_not_fit_changes_nothing(spoil, message):
    model, state = build(tn), build(tn).state_dict()
    before = snapshot(model)
    spoil(state)
    with pytest.raises(RuntimeError, match=message):
        model.load_state_dict(state)
    assert snapshot(model) == before


def test_loading_that_is_not_strict_reports_the_keys_it_skipped():
    layer = nn.Linear(1, 1)
    keys = layer.load_state_dict({"bias": np.array([5.0]), "other": tn.ones(1)}, strict=False)
    assert (keys.missing_keys, keys.unexpected_keys) == (["weight"], ["other"])
    check(layer.bias, [5])


def test_loading_between_forward_and_backward_is_caught():
    layer = nn.Linear(2, 1)
    y = layer(tn.ones(2, requires_grad=True))
    layer.load_state_dict(nn.Linear(2, 1).state_dict())
    with pytest.raises(RuntimeError, match="Linear"):
        y.backward()
