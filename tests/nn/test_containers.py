from collections import OrderedDict

import pytest

import tinygrad_nn as tn
from tinygrad_nn import nn


def test_sequential_runs_a_repeated_module_each_time():
    halve = nn.LeakyReLU(0.5)
    assert nn.Sequential(halve, halve)(tn.tensor(-8.0)) == -2
    assert nn.Sequential()("anything") == "anything"


def test_a_slice_of_a_sequential_keeps_its_names_and_can_grow():
    named = nn.Sequential(OrderedDict(fc=nn.Linear(1, 1), act=nn.ReLU()))
    assert named[0] is named.fc and list(named[:1].state_dict()) == ["fc.weight", "fc.bias"]
    tail = nn.Sequential(nn.ReLU(), nn.Tanh())[1:].append(nn.Sigmoid())
    assert [type(module) for module in tail + named[1:]] == [nn.Tanh, nn.Sigmoid, nn.ReLU]


@pytest.mark.parametrize("make", [nn.ModuleList, lambda modules: nn.Sequential(*modules)])
def test_a_container_of_modules_is_edited_like_a_list(make):
    a, b, c, d, e = (nn.Identity() for _ in range(5))
    container, expected = make([a, b]), [a, b]
    for items in (container, expected):
        items.append(c)
        items.insert(1, d)
        items += [e, a]
        items[-1] = b
        del items[0]
        assert items.pop(1) is b
    assert list(container) == expected and list(container[1::2]) == expected[1::2]
    assert len(container) == 4 and container[tn.tensor(1)] is c
    assert [name for name, _ in container.named_children()] == ["0", "1", "2", "3"]
    with pytest.raises(IndexError, match="no index 4"):
        container[4]


def test_a_subclass_of_module_list_can_be_sliced():
    class Stack(nn.ModuleList):
        def __init__(self, depth):
            super().__init__(nn.Tanh() for _ in range(depth))

    assert len(Stack(3)[1:]) == 2


@pytest.mark.parametrize("wrong", [nn.ReLU, tn.relu, [nn.ReLU()]])
def test_only_module_instances_go_in_a_container(wrong):
    container = nn.Sequential()
    with pytest.raises(TypeError, match=r"nn\.ReLU\(\)"):
        container.extend([nn.Tanh(), wrong])
    assert not len(container)


def test_module_dict_is_edited_like_a_dict():
    a, b = nn.Linear(1, 1), nn.Tanh()
    modules = nn.ModuleDict([("z", b), ("gone", b)])
    modules["a"] = b
    modules.update({"a": a})
    del modules["gone"]
    assert list(modules.items()) == [("z", b), ("a", a)] and "a" in modules and len(modules) == 2
    assert list(modules.state_dict()) == ["a.weight", "a.bias"]
    with pytest.raises(KeyError):
        modules["training"]
    modules.clear()
    assert not list(modules.parameters())


def test_parameter_list_turns_tensors_into_parameters():
    kept = nn.Parameter(tn.ones(1))
    values = nn.ParameterList([kept]).append(tn.zeros(2))
    assert values[0] is kept and type(values[1]) is nn.Parameter
    assert list(values.state_dict()) == ["0", "1"] and len(values[:1]) == 1
    assert "(1): torch.float32 of shape (2,)" in repr(values)
