"""Modules that save and load in a way of their own."""

import copy

import pytest

import tinygrad_nn as tn
from tests.helpers import check, through_a_file
from tinygrad_nn import nn


def build(lib):
    """A model that uses each of PyTorch's ways to customise its state."""

    class Annealed(lib.nn.Module):
        def __init__(self):
            super().__init__()
            self.temperatures = [1.0]

        def forward(self, x):
            return x / self.temperatures[-1]

        def get_extra_state(self):
            return {"temperatures": self.temperatures}

        def set_extra_state(self, state):
            self.temperatures[:] = state["temperatures"]

    class Growing(lib.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("seen", lib.zeros(0))
            self.total = self.count = 0

        def forward(self, x):
            return x + self.total + self.count

        def _save_to_state_dict(self, destination, prefix, keep_vars):
            super()._save_to_state_dict(destination, prefix, keep_vars)
            destination[prefix + "count"] = self.count

        def _load_from_state_dict(self, state, prefix, *rest):
            self.count = state.pop(prefix + "count")
            self.seen = lib.zeros(state[prefix + "seen"].shape)
            super()._load_from_state_dict(state, prefix, *rest)
            self.total = float(self.seen.sum())

    class Halved(lib.nn.Linear):
        """Its first version stored a bias twice as large."""

        _version = 2

        def state_dict(self, destination=None, prefix="", keep_vars=False):
            return super().state_dict(destination=destination, prefix=prefix, keep_vars=keep_vars)

        def _load_from_state_dict(self, state, prefix, metadata, *rest):
            if metadata.get("version", 1) < 2:
                state[prefix + "bias"] = state[prefix + "bias"] / 2
            super()._load_from_state_dict(state, prefix, metadata, *rest)

    return lib.nn.Sequential(lib.nn.Sequential(Annealed(), Growing()), Halved(1, 1))


def trained(lib):
    model = build(lib)
    annealed, growing = model[0]
    annealed.temperatures.append(0.25)
    growing.seen, growing.total, growing.count = lib.ones(3), 3, 5
    return model


def described(model):
    return repr(model.state_dict()), model(tn.ones(1)).item()


@pytest.mark.parametrize("carry", [copy.copy, copy.deepcopy, through_a_file])
@pytest.mark.parametrize("source", ["tinygrad_nn", "torch"])
def test_a_customised_state_loads_whole(source, carry):
    lib = pytest.importorskip(source)
    saved, model = trained(lib), build(tn)
    state = carry(saved.state_dict())
    assert model.load_state_dict(state) == ([], [])
    assert list(model.state_dict()) == list(state) == list(saved.state_dict())
    check(model(tn.ones(1)), [saved(lib.ones(1)).item()])


def test_a_state_without_versions_is_taken_for_an_old_one():
    saved, model = trained(tn), build(tn)
    model.load_state_dict(dict(saved.state_dict()))
    assert model[1].bias == saved[1].bias / 2


def test_destination_prefix_and_keep_vars_reach_every_module():
    model, destination = build(tn), {"epoch": 1}
    assert model.state_dict(destination=destination, prefix="m.", keep_vars=True) is destination
    assert list(destination) == ["epoch", *(f"m.{key}" for key in model.state_dict())]
    assert destination["m.1.weight"] is model[1].weight


@pytest.mark.parametrize(
    ("spoil", "error", "message"),
    [
        (lambda state: state.pop("0.0._extra_state"), RuntimeError, "Missing.*0.0._extra_state"),
        (lambda state: state.update({"1._extra_state": 1}), RuntimeError, "Unexpected.*1._extra"),
        (lambda state: state.update({"1.weight": tn.ones(2)}), RuntimeError, "size mismatch"),
        (lambda state: state.pop("0.1.count"), KeyError, "count"),
    ],
)
def test_a_customised_load_that_fails_changes_nothing(spoil, error, message):
    model, state = build(tn), trained(tn).state_dict()
    before, objects = described(model), [*model.parameters(), *model.buffers()]
    spoil(state)
    with pytest.raises(error, match=message):
        model.load_state_dict(state)
    assert described(model) == before
    assert all(a is b for a, b in zip(objects, [*model.parameters(), *model.buffers()]))


def test_two_models_do_not_come_to_share_extra_state():
    class Logged(nn.Module):
        def get_extra_state(self):
            return self.log

        def set_extra_state(self, state):
            self.log = state

    first, second = Logged(), Logged()
    first.log = [1]
    second.load_state_dict(first.state_dict())
    first.log.append(2)
    assert second.log == [1]


class Deleting(nn.Linear):
    def state_dict(self, *args, **kwargs):
        state = super().state_dict(*args, **kwargs)
        del state[kwargs.get("prefix", "") + "weight"]
        return state


class Filtering(nn.Linear):
    def state_dict(self, *args, **kwargs):
        state = super().state_dict(*args, **kwargs)
        for key in [key for key in state if "weight" in key]:
            del state[key]
        return state


class Bare(nn.Linear):
    def state_dict(self):
        return {"bias": self.bias.detach()}


@pytest.mark.parametrize("kind", [Deleting, Filtering, Bare])
def test_a_child_may_leave_its_own_entries_out(kind):
    saved, model = (nn.Sequential(nn.Linear(2, 2), kind(2, 2)) for _ in range(2))
    state = saved.state_dict()
    assert list(state) == ["0.weight", "0.bias", "1.bias"]
    assert model.load_state_dict(state).missing_keys == ["1.weight"]
    assert model[1].bias.equal(saved[1].bias)
    del state["1.bias"]
    with pytest.raises(RuntimeError, match=r"Missing.*\['1.bias'\]"):
        model.load_state_dict(state)


class Counted(nn.Linear):
    steps = 0

    def state_dict(self, *args, **kwargs):
        return {**super().state_dict(*args, **kwargs), "steps": self.steps}

    def load_state_dict(self, state, strict=True):
        self.steps = state.pop("steps")
        return super().load_state_dict(state, strict)


def test_a_child_with_a_format_of_its_own_both_saves_and_loads_it():
    saved, model = (nn.Sequential(Counted(1, 1), nn.Linear(1, 1)) for _ in range(2))
    saved[0].steps = 7
    state, before = through_a_file(saved.state_dict()), described(model)
    assert list(state) == ["0.weight", "0.bias", "0.steps", "1.weight", "1.bias"]
    for extra in ("0.other", "1.other"):
        with pytest.raises(RuntimeError, match=r"Unexpected.*other"):
            model.load_state_dict(state | {extra: 1})
        assert described(model) == before
    assert model.load_state_dict({}, strict=False).missing_keys == list(state)
    assert model.load_state_dict(state | {"0.other": 1}, strict=False) == ([], ["0.other"])
    assert described(model) == described(saved)


def test_a_child_that_only_loads_in_its_own_way_is_not_asked_as_in_pytorch():
    class Unwrapping(nn.Linear):
        def load_state_dict(self, checkpoint):
            return super().load_state_dict(checkpoint["model"])

    saved, model = (nn.Sequential(Unwrapping(1, 1)) for _ in range(2))
    model.load_state_dict(saved.state_dict())
    assert described(model) == described(saved)
