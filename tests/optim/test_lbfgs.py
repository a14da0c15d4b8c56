import copy

import pytest

import tinygrad_nn as tn
from tests.helpers import through_a_file
from tests.nn.oracle import same
from tinygrad_nn import optim

PROBLEMS = {
    "valley": lambda x: (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum(),
    "waves": lambda x: (3 * x).sin().sum() + (x * x.roll(1)).sum() / 5 + x.square().sum() / 4,
    "far": lambda x: ((x - 300).square() + 1).sqrt().sum() + x[0].square() / 100,
}


class Run:
    def __init__(self, T, problem, device="cpu", **options):
        start = T.tensor([-1.2, 1, 0.5, -0.3, 0.8], dtype=T.float64, device=device)
        self.params = [x.clone().requires_grad_() for x in (start[:4].view(2, 2), start[4], start)]
        self.T, self.problem, self.losses = T, PROBLEMS[problem], []
        self.optimizer = T.optim.LBFGS(self.params, **options)

    def closure(self):
        self.optimizer.zero_grad()
        loss = self.problem(self.T.cat([p.flatten() for p in self.params[:2]]))  # One is unused.
        loss.backward()
        self.losses.append(loss.item())
        return loss

    def steps(self, count):
        return [self.optimizer.step(self.closure).item() for _ in range(count)]


WOLFE = {"line_search_fn": "strong_wolfe"}


@pytest.mark.parametrize("problem", PROBLEMS)
@pytest.mark.parametrize(
    "options",
    [
        {"lr": 0.1, "max_iter": 4, "history_size": 3},
        {"max_iter": 5, "max_eval": 3, "lr": 0.01},
        {"max_iter": 8} | WOLFE,
        {"max_iter": 1} | WOLFE,
        {"max_iter": 4, "max_eval": 30, "lr": 50, "history_size": 2} | WOLFE,
        {"max_iter": 4, "max_eval": 30, "lr": 1e-3} | WOLFE,
        {"tolerance_grad": 0.1, "tolerance_change": 1e-3} | WOLFE,
    ],
)
def test_it_tries_the_points_that_pytorch_tries(device, problem, options):
    theirs = Run(pytest.importorskip("torch"), problem, **options)
    ours = Run(tn, problem, device, **options)
    assert ours.steps(3) == pytest.approx(theirs.steps(3), 1e-6)
    assert ours.losses == pytest.approx(theirs.losses, 1e-6)
    for a, b in zip(ours.params, theirs.params):
        same(a, b, 1e-5, 1e-6)


def test_it_comes_to_rest_in_rosenbrocks_valley():
    run = Run(tn, "valley", max_iter=100, **WOLFE)
    run.steps(2)
    assert run.params[0].grad.abs().max() < 1e-3 and len(run.losses) < 100


def test_the_search_backs_away_from_nan():
    x = tn.tensor([3.0], requires_grad=True)
    optimizer = optim.LBFGS([x], lr=100, max_eval=100, **WOLFE)

    def closure():
        optimizer.zero_grad()
        (loss := (x - x.log()).sum()).backward()
        return loss

    optimizer.step(closure)
    assert x.item() == pytest.approx(1, abs=1e-2)


@pytest.mark.parametrize("source", ["tinygrad_nn", "torch"])
def test_it_resumes_from_its_own_state_or_pytorchs(source):
    first = Run(pytest.importorskip(source), "valley", max_iter=4, **WOLFE)
    first.steps(2)
    second, state = Run(tn, "valley"), copy.deepcopy(first.optimizer.state_dict())
    second.optimizer.load_state_dict(state if source == "torch" else through_a_file(state))
    for p, saved in zip(second.params, first.params):
        p.data.copy_(tn.tensor(saved.detach().numpy()))
    assert second.steps(3) == pytest.approx(first.steps(3), 1e-8)


def test_what_it_cannot_do_is_refused():
    a, b = (tn.ones(1, requires_grad=True) for _ in range(2))
    with pytest.raises(ValueError, match="one group"):
        optim.LBFGS([{"params": a}, {"params": b}])
    with pytest.raises(ValueError, match="'armijo'"):
        optim.LBFGS([a], line_search_fn="armijo")
    with pytest.raises(TypeError, match="needs a closure"):
        optim.LBFGS([a]).step()
    with pytest.raises(TypeError, match="must return the loss"):
        optim.LBFGS([a]).step(lambda: a.sum().backward())
