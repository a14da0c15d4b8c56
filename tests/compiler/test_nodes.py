"""A compiled function whose backward pass comes after the call."""

import copy

import pytest

import tinygrad_nn as tn
from tests.compiler.compare import assert_same, values
from tinygrad_nn import nn
from tinygrad_nn.errors import CompileWarning
from tinygrad_nn.nn import functional as F
from tinygrad_nn.utils.checkpoint import checkpoint


class Model(nn.Module):
    """Of its outputs, two share work, one comes from another, and one stands alone."""

    def __init__(self):
        super().__init__()
        self.trunk = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.BatchNorm1d(4), nn.Dropout(0.2))
        self.left, self.right, self.alone = nn.Linear(4, 2), nn.Linear(4, 2), nn.Linear(3, 1)

    def forward(self, x):
        h = self.trunk(x)
        h = F.scaled_dot_product_attention(h, h, h, dropout_p=0.3)
        left = self.left(h)
        return left, self.right(h).sigmoid(), (left * h[:, :2]).square().sum(), self.alone(x)


def total(outputs):
    return sum(y.square().sum() for y in outputs)


def several_calls(model, x):
    (total(model(x)) + total(model(x * 2))).backward()


def retained(model, x):
    outputs = model(x)
    outputs[1].sum().backward(retain_graph=True)
    total(outputs).backward()


def apart(model, x):
    outputs = model(x)
    outputs[3].sum().backward()
    outputs[0].T.contiguous().cos().sum().backward()


def between_outputs(model, x):
    outputs = model(x)
    outputs[0].retain_grad()
    outputs[2].backward()
    return outputs[0].grad


def frozen(model, x):
    model.trunk[0].weight.requires_grad_(False)
    total(model(x)).backward()
    model.trunk[0].weight.requires_grad_(True)


def second_order(model, x):
    (slope,) = tn.autograd.grad(total(model(x + model.alone.bias)), x, create_graph=True)
    slope.square().sum().backward()


def changed_through_numpy(model, x):
    batch = x.detach().cpu().numpy().copy()
    outputs = model(tn.from_numpy(batch).to(x.device))
    batch += 1
    total(outputs).backward()


def output_changed_in_place(model, x):
    model(x)[3].relu_().sum().backward()


USES = several_calls, retained, apart, between_outputs, frozen, second_order
USES += changed_through_numpy, output_changed_in_place


@pytest.mark.parametrize("use", USES)
def test_each_use_gives_eagers_gradients_and_they_accumulate(use, fuse, device, must_replay):
    eager = Model().to(device)
    compiled, outcomes = tn.compile(copy.deepcopy(eager), fuse=fuse and device == "cpu"), []
    for model in (compiled, eager):
        tn.manual_seed(1)
        inputs = [tn.randn(5, 3).to(device).requires_grad_() for _ in range(5)]
        results = [use(model, x) for x in inputs]
        grads = [x.grad for x in (*inputs, *model.parameters())]
        outcomes.append(values([results, grads, model.state_dict()]))
    assert_same(*outcomes)
    assert compiled.stats.replays >= 3


def replayed(function, *inputs):
    compiled = tn.compile(function)
    outputs = [compiled(*inputs) for _ in range(3)]
    assert compiled.stats.replays == 2
    return outputs[-1]


def test_a_replayed_module_is_one_node_on_its_parameters():
    model = nn.Sequential(nn.Linear(3, 4), nn.ReLU(), nn.Linear(4, 2))
    node = replayed(model, tn.ones(5, 3)).grad_fn
    assert [parent.name for parent in node.parents] == ["Leaf"] * 4


@pytest.mark.parametrize("which", range(3))
def test_a_write_to_what_the_node_saved_is_an_error(which):
    x, w = (tn.ones(2, 2, requires_grad=True) for _ in range(2))
    y = replayed(lambda x: (x @ w.T).tanh(), x)
    (x, w, y)[which].detach().add_(1)
    with pytest.raises(RuntimeError, match="modified by an in-place"):
        y.sum().backward()


def test_a_second_backward_pass_is_an_error_unless_the_graph_was_retained():
    loss = replayed(lambda x: x.exp().sum(), tn.ones(2, requires_grad=True))
    loss.backward()
    with pytest.raises(RuntimeError, match="freed"):
        loss.backward()


@pytest.mark.parametrize("wanted", ["an argument", "a parameter", "another result"])
def test_grad_never_passes_by_a_graph_that_the_step_has_freed(wanted):
    x, w = (tn.ones(2, requires_grad=True) for _ in range(2))

    def step(x):
        h = x + w
        tn.autograd.grad(loss := h.sin().sum(), w)
        return loss, h

    loss, h = replayed(step, x)
    target = {"an argument": x, "a parameter": w, "another result": h}[wanted]
    with pytest.raises(RuntimeError, match="freed"):
        tn.autograd.grad(loss + target.sum(), target)


def test_a_write_to_a_gradient_that_was_saved_is_an_error():
    x, w = (tn.ones(2, requires_grad=True) for _ in range(2))
    w.grad, compiled = tn.ones(2), tn.compile(lambda x: x * w.grad)
    with pytest.warns(CompileWarning, match="needs a .grad"):
        outputs = [compiled(x) for _ in range(3)]
    w.grad.zero_()
    with pytest.raises(RuntimeError, match="modified by an in-place"):
        outputs[-1].sum().backward()


def test_a_view_among_the_results_follows_a_later_write_to_its_base():
    w, compiled = tn.ones(2, requires_grad=True), tn.compile(lambda x: (y := x * 2, y[:1]))
    with pytest.warns(CompileWarning, match="a view"):
        for _ in range(3):
            base, view = compiled(tn.ones(2))
            base.mul_(w)
            (base.sum() + view.sum()).backward()
    assert w.grad.tolist() == [12, 6]
    with tn.no_grad():
        assert [compiled(tn.ones(2))[1].item() for _ in range(3)] == [2] * 3
    assert compiled.stats.replays == 2


def test_a_sparse_gradient_passes_through():
    table, ids = nn.Embedding(9, 2, sparse=True), tn.tensor([1, 1, 4])
    compiled = tn.compile(table)
    for _ in range(4):
        table.zero_grad()
        compiled(ids).sum().backward()
    assert table.weight.grad[:, 0].tolist() == [0, 2, 0, 0, 1, 0, 0, 0, 0]
    assert compiled.stats.replays == 3


class Double(tn.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 2

    @staticmethod
    def backward(ctx, grad):
        return grad * 2


@pytest.mark.parametrize(
    "function, why",
    [
        (lambda x: [Double.apply(x)], "your own code"),
        (lambda x: [y := x * 2, y[:1]], "a view"),
        (lambda x: [checkpoint(tn.mul, x, x)], "checkpoint"),
    ],
)
def test_what_a_node_cannot_stand_for_runs_eagerly(function, why):
    x, compiled = tn.ones(2, requires_grad=True), tn.compile(function)
    with pytest.warns(CompileWarning, match=why):
        for _ in range(3):
            compiled(x)[0].sum().backward()
    assert x.grad.tolist() == [6, 6]


def test_a_0d_tensor_as_an_index_replays(fuse, must_replay):
    beta = tn.arange(12.0).reshape(4, 3).requires_grad_()

    def step(x, i, j):
        beta.grad = None
        y = x * beta[i] + (beta * 2)[:, j].sum() + beta[i, j]
        y.sum().backward()
        return y.detach(), beta.grad

    compiled = tn.compile(step, fuse=fuse)
    for i, j in [(0, 1), (1, 2), (3, 0), (-1, -1), (2, 2)]:
        args = tn.randn(3), tn.tensor(i), tn.tensor(j)
        assert_same(values(compiled(*args)), step(*args))
    assert compiled.stats.replays == 3
    with pytest.raises(IndexError):
        compiled(tn.ones(3), tn.tensor(4), tn.tensor(0))


def test_a_write_through_a_0d_index_is_never_lost(fuse):
    def assign(x, i):
        x[i] = 5.0

    def add(x, i):
        x[i].add_(5)

    with pytest.warns(CompileWarning, match="0-d tensor"):
        for function in (assign, add):
            compiled, x = tn.compile(function, fuse=fuse), tn.zeros(5)
            for i in range(4):
                compiled(x, tn.tensor(i))
            assert x.tolist() == [5, 5, 5, 5, 0]
