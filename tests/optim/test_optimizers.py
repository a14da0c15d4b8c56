import copy

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.helpers import check, leaf, through_a_file
from tests.nn.oracle import host, same
from tinygrad_nn import nn, optim

OPTIONS = {
    "SGD": [
        {"momentum": 0.9},
        {"momentum": 0.8, "dampening": 0.3},
        {"momentum": 0.8, "nesterov": True, "weight_decay": 0.1},
    ],
    "Adagrad": [{"initial_accumulator_value": 0.5}, {"lr_decay": 0.1, "eps": 1e-2}],
    "Adadelta": [{"rho": 0.5, "eps": 1e-2}],
    "RMSprop": [
        {"alpha": 0.7, "eps": 1e-2},
        {"momentum": 0.5},
        {"centered": True},
        {"centered": True, "momentum": 0.5},
    ],
    "Adam": [
        {"betas": (0.5, 0.7), "eps": 1e-2},
        {"betas": (0.0, 0.5), "amsgrad": True},
        {"weight_decay": 0.3, "decoupled_weight_decay": True},
    ],
    "AdamW": [{"betas": (0.5, 0.5), "amsgrad": True}],
}
SHARED = [{}, {"lr": 0.05, "weight_decay": 0.2}, {"maximize": True, "weight_decay": 0.2}]
CASES = [(name, options) for name, own in OPTIONS.items() for options in SHARED + own]
each_case = pytest.mark.parametrize(("name", "options"), CASES, ids=map(str, CASES))
each_optimizer = pytest.mark.parametrize("name", OPTIONS)


def start(lib, device="cpu", dtype=np.float64):
    rng = np.random.default_rng(0)
    values = [np.asarray(rng.normal(size=shape), dtype) for shape in [(3, 2), (4,), ()]]
    return [lib.tensor(value, device=device, requires_grad=True) for value in values]


def train(optimizer, parameters, steps):
    """The last parameter sits out every third step, so it keeps a count of its own."""
    for step in steps:
        optimizer.zero_grad()
        used = parameters[:-1] if step % 3 == 0 else parameters
        sum(((w + step).sin() * w).sum() for w in used).backward()
        optimizer.step()


def values(parameters):
    return [w.tolist() for w in parameters]


@each_case
def test_trajectory_and_state_are_pytorchs(name, options, device):
    torch = pytest.importorskip("torch")
    ours, theirs = start(tn, device), start(torch)
    optimizer = getattr(optim, name)(ours, **options)
    oracle = getattr(torch.optim, name)(theirs, **options)
    train(optimizer, ours, range(8))
    train(oracle, theirs, range(8))
    for a, b in zip(ours, theirs):
        same(a, b)
        assert optimizer.state[a].keys() - {"step"} == oracle.state[b].keys() - {"step"}
        for key, value in oracle.state[b].items():
            if key == "step":
                assert optimizer.state[a][key] == value.item()
            else:
                same(optimizer.state[a][key], value)


@each_optimizer
def test_groups_and_settings_changed_on_the_way_follow_pytorch(name):
    def run(lib):
        a, b, c = parameters = start(lib)
        groups = [{"params": [a], "lr": 0.1, **OPTIONS[name][-1]}, {"params": b, "name": "bias"}]
        optimizer = getattr(lib.optim, name)(groups, lr=0.02)
        train(optimizer, parameters, range(3))
        c.grad = None
        optimizer.add_param_group({"params": [c], "weight_decay": 0.5})
        optimizer.param_groups[0]["lr"] = 0.03
        train(optimizer, parameters, range(3, 7))
        assert optimizer.param_groups[1]["name"] == "bias"
        return parameters

    for ours, theirs in zip(run(tn), run(pytest.importorskip("torch"))):
        same(ours, theirs)


def test_a_parameter_whose_elements_share_memory_is_refused():
    with pytest.raises(ValueError, match="expand"):
        optim.SGD([nn.Parameter(tn.zeros(1).expand(3))])


def test_momentum_switched_on_late_starts_from_the_whole_gradient():
    w = leaf(0.0)
    optimizer = optim.SGD([w], lr=1, dampening=0.5)
    w.backward()
    optimizer.step()
    optimizer.param_groups[0]["momentum"] = 0.9
    optimizer.step()
    check(w, -2)


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("SGD", {}, -0.4),
        ("SGD", {"momentum": 0.5}, -0.5),
        ("SGD", {"momentum": 0.5, "nesterov": True}, -0.65),
        ("Adagrad", {}, -0.1 * (1 + 0.5**0.5)),
        ("RMSprop", {"alpha": 0.75}, -0.2 * (1 + 1.75**-0.5)),
        ("Adam", {}, -0.2),
        ("AdamW", {"weight_decay": 1}, -0.19),
    ],
)
def test_two_steps_on_a_constant_slope_go_where_the_formula_says(name, options, expected):
    w = leaf(0.0)
    optimizer = getattr(optim, name)([w], lr=0.1, **options)
    (2 * w).backward()
    optimizer.step()
    optimizer.step()
    check(w, expected)


@each_case
def test_a_step_leaves_the_gradient_alone_and_keeps_float32(name, options):
    parameters = start(tn, dtype=np.float32)
    optimizer = getattr(optim, name)(parameters, **options)
    train(optimizer, parameters, [1])
    before = values(w.grad for w in parameters)
    optimizer.step()
    assert values(w.grad for w in parameters) == before
    state = [x for w in parameters for x in optimizer.state[w].values() if tn.is_tensor(x)]
    assert {x.dtype for x in parameters + state} == {tn.float32}


@each_case
def test_a_run_resumed_from_a_state_dict_is_the_same_run(name, options, device):
    parameters = start(tn)
    optimizer = getattr(optim, name)(parameters, **options)
    train(optimizer, parameters, range(3))
    twins = [w.detach().to(device, copy=True).requires_grad_() for w in parameters]
    resumed = getattr(optim, name)(twins, lr=9.0)
    resumed.load_state_dict(optimizer.state_dict())
    train(optimizer, parameters, range(3, 6))
    train(resumed, twins, range(3, 6))
    for a, b in zip(parameters, twins):
        same(a, b, rtol=1e-13, atol=0)


@each_case
@pytest.mark.parametrize("carry", [dict, through_a_file])
def test_pytorchs_state_resumes_its_trajectory(name, options, carry, device):
    torch = pytest.importorskip("torch")
    theirs = start(torch)
    oracle = getattr(torch.optim, name)(theirs, **options)
    train(oracle, theirs, [0])  # The last parameter has no state yet.
    ours = [tn.tensor(w.detach(), device=device, requires_grad=True) for w in theirs]
    optimizer = getattr(optim, name)(ours, lr=9.0)
    optimizer.load_state_dict(carry(oracle.state_dict()))
    train(oracle, theirs, range(1, 5))
    train(optimizer, ours, range(1, 5))
    for a, b in zip(ours, theirs):
        same(a, b)


def test_adamw_stays_decoupled_after_loading_adams_state():
    w = nn.Parameter(tn.ones(1))
    optimizer = optim.AdamW([w])
    optimizer.load_state_dict(optim.Adam([w], lr=0.1, weight_decay=0.5).state_dict())
    w.grad = tn.zeros(1)
    optimizer.step()
    check(w, [0.95])


@pytest.mark.parametrize(
    ("velocity", "expected"), [(tn.ones(1), -1.4), (np.ones(1), -1.4), (None, -1)]
)
def test_sgd_takes_a_state_with_no_count_and_without_newer_settings(velocity, expected):
    w = nn.Parameter(tn.zeros(1))
    optimizer = optim.SGD([w], lr=1, momentum=0.9, dampening=0.5)
    state = optimizer.state_dict() | {"state": {0: {"momentum_buffer": velocity}}}
    del state["param_groups"][0]["maximize"]
    optimizer.load_state_dict(state)
    w.grad = tn.ones(1)
    optimizer.step()
    check(w, [expected])
    assert optimizer.state[w]["momentum_buffer"].dtype == tn.float32


def test_adams_means_without_their_count_are_refused():
    optimizer = optim.Adam([leaf([1.0])])
    means = {"exp_avg": tn.ones(1), "exp_avg_sq": tn.ones(1)}
    with pytest.raises(ValueError, match=r"lacks \['step'\]"):
        optimizer.load_state_dict(optimizer.state_dict() | {"state": {0: means}})


@pytest.mark.parametrize("carry", [dict, through_a_file])
def test_an_optimizer_of_ones_own_gets_its_state_back_as_it_was(carry, device):
    p = tn.zeros(2, 3, device=device, requires_grad=True)
    tensors = {
        "master": tn.full((2, 3), 1 + 2**-40, dtype=tn.float64),
        "mask": tn.ones(2, 3) > 0,
        "row_sums": tn.tensor([1.0, 2.0]),
        "step": tn.tensor(4.0),
    }
    first, second = (optim.Optimizer([p], {"lr": 0.1}) for _ in range(2))
    first.state[p] = tensors | {"history": [(tn.ones(2), 0.5)]}
    first.state["evaluations"] = 7
    second.load_state_dict(carry(first.state_dict()))
    for name, x in tensors.items():
        got = second.state[p][name]
        assert (got.dtype, got.tolist(), got.device) == (x.dtype, x.tolist(), p.device)
        assert got is not x
    ((direction, size),) = second.state[p]["history"]
    assert (direction.device, size, second.state["evaluations"]) == (p.device, 0.5, 7)


def test_loading_calls_setstate_and_is_undone_if_that_fails():
    class Picky(optim.SGD):
        def __setstate__(self, state):
            super().__setstate__(state)
            self.param_groups[0]["period"] = 1 / self.param_groups[0]["lr"]

    w = leaf(1.0)
    optimizer = Picky([w], lr=1)
    optimizer.load_state_dict(optim.SGD([w], lr=0.5).state_dict())
    before = optimizer.state_dict()
    with pytest.raises(ZeroDivisionError):
        optimizer.load_state_dict(optim.SGD([w], lr=0).state_dict())
    assert optimizer.state_dict() == before == copy.deepcopy(optimizer).state_dict()
    assert optimizer.param_groups[0]["period"] == 2


def test_loading_drops_the_initial_rate_of_an_earlier_schedule():
    w = leaf(1.0)
    optimizer = optim.SGD([w], lr=1)
    optim.lr_scheduler.StepLR(optimizer, 1)
    optimizer.load_state_dict(optim.SGD([w], lr=0.5).state_dict())
    assert optim.lr_scheduler.LambdaLR(optimizer, lambda epoch: 1).get_last_lr() == [0.5]


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda: optim.Adam(start(tn)[:2]), "parameters"),
        (lambda: optim.Adam(start(tn)[::-1]), "shape"),
        (lambda: optim.SGD(start(tn)), "not Adam's"),
    ],
)
def test_a_state_that_does_not_fit_changes_nothing(other, message):
    source, parameters = other(), start(tn)
    train(source, source.param_groups[0]["params"], [1])
    optimizer = optim.Adam(parameters, lr=0.5)
    with pytest.raises(ValueError, match=message):
        optimizer.load_state_dict(source.state_dict())
    assert not optimizer.state and optimizer.param_groups[0]["lr"] == 0.5


def test_a_deep_copy_of_parameters_with_their_optimizer_trains_apart():
    parameters = start(tn)
    optimizer = optim.Adam(parameters)
    train(optimizer, parameters, range(2))
    twin, twins = copy.deepcopy((optimizer, parameters))
    train(twin, twins, range(2, 4))
    assert values(twins) != values(parameters)
    train(optimizer, parameters, range(2, 4))
    assert values(twins) == values(parameters)


@pytest.mark.parametrize("bag", [False, True])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("SGD", {}),
        ("SGD", {"maximize": True}),
        ("SGD", {"momentum": 0.9}),
        ("SGD", {"weight_decay": 0.1}),
        ("Adagrad", {"lr_decay": 0.1}),
        ("Adagrad", {"weight_decay": 0.1}),
        ("Adam", {}),
    ],
)
def test_sparse_embedding_gradients_train_as_pytorchs_dense_ones_do(name, options, bag, device):
    def run(lib, device, sparse):
        rng = np.random.default_rng(0)
        table = lib.tensor(rng.normal(size=(9, 3)), device=device, requires_grad=True)
        optimizer = getattr(lib.optim, name)([table], lr=0.1, **options)
        look_up = lib.nn.functional.embedding_bag if bag else lib.nn.functional.embedding
        for step in range(6):
            optimizer.zero_grad()
            for _ in range(1 + step % 2):
                ids = lib.tensor(rng.integers(7, size=(2, 4)), device=device)
                look_up(ids, table, sparse=sparse).sin().sum().backward()
            optimizer.step()
        return table

    same(run(tn, device, True), run(pytest.importorskip("torch"), "cpu", False))


def test_a_sparse_gradient_that_was_clipped_is_used_as_clipped():
    table = nn.Embedding(4, 1, sparse=True)
    before, optimizer = host(table.weight), optim.SGD(table.parameters(), lr=1)
    table(tn.tensor([2, 2])).sum().backward()
    nn.utils.clip_grad_value_(table.parameters(), 0.5)
    optimizer.step()
    check(table.weight, before - [[0], [0], [0.5], [0]])


@each_optimizer
def test_a_step_reads_nothing_back_from_the_device(name, traffic):
    parameters = start(tn, "cuda")
    optimizer = getattr(optim, name)(parameters)
    traffic.clear()
    train(optimizer, parameters, range(3))
    assert not traffic["downloads"] and not traffic["waits"]


def test_an_optimizer_made_before_the_model_moved_still_trains_it(cuda):
    layer = nn.Linear(1, 1, bias=False)
    before, optimizer = layer.weight.item(), optim.SGD(layer.parameters(), lr=1, momentum=0.9)
    layer.to(cuda)(tn.ones(1, device=cuda)).backward()
    optimizer.step()
    assert layer.weight.item() == pytest.approx(before - 1)


def test_step_runs_its_closure_with_gradients_on():
    w = leaf(3.0)
    optimizer = optim.SGD([w], lr=0.25)

    def closure():
        loss = w * w
        loss.backward()
        return loss

    with tn.no_grad():
        check(optimizer.step(closure), 9)
    check(w, 1.5)
    optimizer.zero_grad(set_to_none=False)
    check(w.grad, 0)


def test_a_step_between_forward_and_backward_is_caught():
    w = leaf(3.0)
    optimizer, stale = optim.SGD([w], lr=1), w * w
    w.backward()
    optimizer.step()
    with pytest.raises(RuntimeError, match="Mul"):
        stale.backward()


def test_an_optimizer_written_as_in_pytorch_works():
    class SignDescent(optim.Optimizer):
        def __init__(self, params, lr):
            super().__init__(params, {"lr": lr})

        @tn.no_grad()
        def step(self):
            for group in self.param_groups:
                for p in group["params"]:
                    p.add_(p.grad.sign(), alpha=-group["lr"])

    w = leaf([1.0, -2.0])
    optimizer = SignDescent([w], 0.5)
    w.square().sum().backward()
    optimizer.step()
    check(w, [0.5, -1.5])


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {"lr": -1}) for name in OPTIONS),
        ("SGD", {"lr": float("nan")}),
        ("SGD", {"momentum": -0.5}),
        ("SGD", {"nesterov": True}),
        ("SGD", {"weight_decay": -1}),
        ("Adagrad", {"lr_decay": -1}),
        ("Adadelta", {"rho": 1.5}),
        ("RMSprop", {"eps": -1}),
        ("Adam", {"betas": (0.9, 1.0)}),
        ("Adam", {"betas": (0.9,)}),
        ("Adam", {"momentum": 0.9}),
    ],
)
def test_a_bad_setting_is_refused_by_name(name, options):
    with pytest.raises((ValueError, TypeError), match=next(iter(options))):
        getattr(optim, name)([leaf(1.0)], **options)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        (lambda w: [], "no parameters"),
        (lambda w: w, "iterable"),
        (lambda w: {w}, "order"),
        (lambda w: [w * 2], "leaf"),
        (lambda w: [np.ones(1)], "ndarray"),
        (lambda w: [{"params": [w]}, {"params": [w]}], "more than one group"),
        (lambda w: [{"params": [w], "lr": -1}], "lr"),
    ],
)
def test_bad_parameters_are_refused(params, message):
    with pytest.raises((ValueError, TypeError), match=message):
        optim.SGD(params(leaf([1.0])))
