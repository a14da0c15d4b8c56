"""The edges of the rarer ops, line by line against PyTorch. See test_like_pytorch.py for the names."""

# ruff: noqa: E501

import warnings

import numpy as np
import pytest

import tinygrad_nn as tn
from tests import test_like_pytorch as like
from tests.compiler.compare import replay_and_compare
from tests.helpers import check

VALUES = """
T.multiply(x, v), T.divide(n, 2), T.subtract(x, v, alpha=2), x.multiply(2), n.short(), T.short
(v / 2).arccos(), T.arcsin(v / 2), n.arctan(), T.atan2(x, x * 0), T.atan2(i, i.flip(0)), odd.atan2(odd)
T.range(1, 4), T.range(0, 1, 0.1), T.range(0, 0.3, 0.1), T.range(3, 0, -2, dtype=T.long)
T.logaddexp(odd, odd), T.logaddexp(x * 1000, v), T.logaddexp(v, odd[2]), T.logaddexp(v, odd[1])
odd.nan_to_num(), (odd * s).nan_to_num(1, 2, 3).detach(), (v / 0).nan_to_num(posinf=7).detach(), n.nan_to_num()
x.cumprod(1), x.cumprod(-2), (cube / 9).flatten().cumprod(0), i.int().cumprod(0), m.cumprod(1), s.cumprod(0)
none.cumprod(0), none.cumprod(1), i.cumprod(0, dtype=T.float64), (x * 0).cumprod(1), cube.cumprod(1).stride()
x.median(), x.median(1), x.median(0, True), x.abs().median(), n.median(), n.median(-1), s.median(), s.median(0)
odd.median(), odd.median(0), odd[1:].median(), none.median(), none.median(1), odd.flip(0).repeat(2).median(0)
x.count_nonzero(), T.count_nonzero(cube, (0, -1)), odd.count_nonzero(0), m.count_nonzero(1), none.count_nonzero(0)
x.diff(), x.diff(2), x.diff(9), x.diff(dim=0, prepend=v[None], append=x), m.diff(), u.diff(), none.diff(dim=0)
cube.diagonal(1, -1, 0), x.diagonal(-9), none.diagonal(), x.trace(), n.int().trace(), none.trace()
y.diagonal().mul_(v[:2]); y, y.diagonal().stride(), y.diagonal(1).storage_offset()
v.tile(2), x.tile((2,)), T.tile(s, (2, 1)), x.tile(2, 1, 2), x.narrow(1, -2, 2), x.narrow(0, i[0], 1), x.narrow(0, 2, 0)
x.masked_select(m), v.masked_select(m), x.masked_select(m[0]), s.masked_select(m[0, 0]), s.masked_select(m)
x.take_along_dim(i[None], 0), x.take_along_dim(-i[None], -1), T.take_along_dim(x, i[None] + 3), x[:1].take_along_dim(i[:, None], 1)
v.broadcast_to((2, 3)), T.broadcast_tensors(v, x[:, :1], s), T.broadcast_tensors()
T.bitwise_and(n, 6), m.bitwise_or(m[0]), T.bitwise_not(u), m.bitwise_not()
v.index_add(0, i, v), x.index_add(-1, i.int(), x, alpha=0.5), x.index_add(0, i[:0], none), s.index_add(0, i[1], s)
n.index_add(1, i, n, alpha=2), u.index_add(0, i, u), m.index_add(1, i, m), v.half().index_add(0, i, v.half())
v.scatter_add(0, i, v), x.scatter_add(0, i[None], x.detach()), x.scatter_add(1, i.expand(2, 3), x), x.scatter_add(1, i.expand(1, 3), x[:1])
s.scatter_add(0, i[1], s), n.scatter_add(-1, i[None], n), x.scatter_add(0, i[None][:0], none), v.scatter_add(0, i[0], s)
y.index_add_(1, i, x); y[0].scatter_add_(0, i, v); y
y.index_put_((i, i), v, accumulate=True); y.index_put_((m,), s, True); y.index_put_((i[0],), v, True); y
y.index_put_((i[:2], -i[:2]), v[:2]); y.index_put_([m], s); y
T.bucketize(x, T.arange(4, device=device)), T.bucketize(odd, v.sort()[0], right=True), T.bucketize(3, u, out_int32=True)
T.searchsorted(u, 6.5), T.searchsorted(u, n), T.searchsorted(v, x, sorter=v.argsort(), side="right")
T.searchsorted(x.sort()[0], x), T.searchsorted(x.sort()[0], x, right=True), T.searchsorted(cube, odd.expand(2, 3, 5).contiguous())
T.searchsorted(x[:, :0], x), T.searchsorted(v[:0], x), T.searchsorted(x, x, sorter=x.argsort()), T.bucketize(s, u), T.bucketize(none, u)
T.cdist(x, x), T.cdist(x, v[None], 1), T.cdist(x, x, 0).detach(), T.cdist(none, x), T.cdist(x, x, 0.5), T.cdist(x.repeat(13, 1), v[None])
T.tensordot(x, cube), T.tensordot(x, v, 1), T.tensordot(s, v, 0), T.tensordot(cube, x, ([1], [-1])), T.tensordot(x[:, :1], x, 1)
x.histc(4), T.histc(cube, 5, 3, 20), odd.histc(2, -1, 1), s.histc(4), none.histc(2), x.histc(3, 2, 2), (T.arange(101) / 100).histc(10)
(x @ x.T).inverse(), x[:, :2].det(), none[:, :0].det(), none[:, :0].inverse(), odd[0].expand(2, 2).inverse()
T.linalg.slogdet(x[:, :2] * -s).logabsdet, T.linalg.slogdet(y.detach()[:, :2] * 0), T.linalg.solve(x[:, :2], x.T, left=False)
T.linalg.solve(x[:, :2].expand(2, 2, 2), x[:, 1:]), T.linalg.cholesky(x @ x.T + x[:, :2].triu(1)), T.linalg.cholesky(x @ x.T, upper=True)
T.linalg.norm(cube), T.linalg.norm(x, 1), T.linalg.norm(x, T.inf), T.linalg.norm(v, 0).detach(), T.linalg.norm(cube, dim=(2, 0), keepdim=True)
T.linalg.norm(x, dim=1, dtype=T.float64), T.linalg.norm(cube, -1, (2, 1), True), T.linalg.norm(x, axis=0), T.linalg.norm(s)
[T.linalg.norm(x.detach(), ord) for ord in (2, -2, "nuc")], T.linalg.norm(cube.detach(), 2, (0, 2), True)
[part.abs() for part in T.linalg.svd(x.detach())], [part.shape == (2, 2) for part in T.linalg.svd(x.detach().T, False)]
[T.linalg.qr(x.detach().T, mode) for mode in ("reduced", "complete", "r")], T.linalg.qr(none.detach()).Q
[[part.abs() for part in T.linalg.eigh(x.detach()[:, :2], side)] for side in "LU"]
y.unsqueeze_(1).mul_(2); y.squeeze_(); y.unsqueeze_(-1), n.unsqueeze_(0).unsqueeze_(0).squeeze_(0), n
row, turned = y[1], y.t(); y.unsqueeze_(0); row.mul_(v); turned[0] += s; y, row, turned
row = y[1]; row.unsqueeze_(0); y.mul_(x); row[0, 1] = s; row, y
x.new_empty(2, 1).shape == (2, 1), n.new_empty((2,)).dtype, x.element_size(), m.element_size()
"""

LAYOUTS = """
cube, cube[1], cube[:, 1:, ::2], cube.permute(2, 0, 1), cube[1, 2, 3], cube.flatten()[5:].detach(), s, none
cube[:, None], cube.unsqueeze(0), cube.mT[:, None], cube[:1, :1], cube[..., :1], v.expand(2, 3), v.expand(2, 1, 3)
cube.mT.contiguous(), cube.mT.clone(), cube.mT * 2, cube.mT.reshape(-1), cube[1:].detach()[0, 1], cube[1].clone(), x.T[1:]
T.nn.functional.conv2d(cube[None], cube[:, None, :1, :2].expand(2, 2, 1, 2)), cube.sum(1), cube.unfold(2, 2, 2)
T.nn.functional.conv2d(cube[None], cube[:, None, :1, :2].expand(2, 2, 1, 2))[0, 1], cube.split(1, 1)[2]
"""

REFUSED = """
n.index_add_(0, -i, n.new_ones(3, 3))
y.detach().index_add_(1, i * 3, x.detach())
y.index_add_(1, i, v)
n.index_add_(1, i, x)
n.scatter_add_(1, i[None] * 3, n)
y.scatter_add_(1, i.expand(2, 3), x[:1])
n.index_put_((i * 2,), i, True)
y.index_put_((i,), x, True)
x.index_put_((i,), v, True)
x.unsqueeze_(0)
y.squeeze_(2)
x.narrow(1, 2, 2)
x.narrow(1, -4, 1)
x.masked_select(n)
x.take_along_dim(i, 0)
x.take_along_dim(i[None], 2)
x.diagonal(0, 1, -1)
v.trace()
s.diff()
none.median(0)
odd.histc()
x.histc(2, 1, 0)
T.range(1, 0)
T.broadcast_tensors(x, odd)
T.searchsorted(x, v)
T.searchsorted(v, v, right=True, side="left")
T.bucketize(v, x)
T.cdist(x, x.T)
T.tensordot(x, x, 1)
T.tensordot(x, x, ([0, 0], [0, 1]))
x.det()
n[:, :2].inverse()
(x[:, :2] * 0).inverse()
T.linalg.solve(x[:, :2] * 0, x)
T.linalg.solve(x[:, :2], v)
T.linalg.cholesky(-x @ x.T)
T.linalg.svd(odd[None])
T.linalg.norm(cube, 2)
T.linalg.norm(x, 3)
T.linalg.norm(v, "fro")
"""


@like.lines(VALUES)
def test_a_line_gives_what_it_gives_in_pytorch(line, device):
    like.test_a_line_gives_what_it_gives_in_pytorch(line, device)


@like.lines(LAYOUTS)
def test_strides_and_offsets_are_pytorchs(line):
    line = f"[(x.stride(), x.storage_offset(), x.is_contiguous()) for x in ({line})]"
    like.test_a_line_gives_what_it_gives_in_pytorch(line, "cpu")


@like.lines(REFUSED)
def test_a_bad_line_is_refused_and_changes_nothing(line, device):
    like.test_a_bad_line_is_refused_and_changes_nothing(line, device)
    if device == "cpu":
        like.test_pytorch_refuses_a_bad_line_too(line)


def test_a_view_starts_where_its_offset_says():
    y = tn.nn.functional.conv2d(tn.ones(2, 3, 4, 4), tn.ones(5, 3, 1, 1))
    start = y.data_ptr()
    assert y[1, 2].data_ptr() - start == 4 * (5 + 2) * 16 and y.stride(-3) == 16
    assert y.view(-1).data_ptr() == start != y.clone().data_ptr()


@pytest.mark.parametrize("name", ["stride", "storage_offset", "data_ptr"])
def test_a_compiled_step_sees_each_arguments_own_layout(name):
    step, x = tn.compile(lambda x: getattr(x, name)(), fuse=False), tn.ones(4, 4)
    with warnings.catch_warnings(action="ignore"):
        for view in (x[:2], x[:2], x[:2], x[2:], x.T[:2], x[::2], x[2:].clone()):
            assert step(view) == getattr(view, name)()


def test_a_compiled_step_that_reshapes_its_argument_does_so_each_time():
    step = tn.compile(lambda x: x.unsqueeze_(0).sum(), fuse=False)
    with warnings.catch_warnings(action="ignore"):
        for _ in range(4):
            step(x := tn.ones(2))
            assert x.shape == (1, 2)


def test_a_parameter_keeps_learning_after_it_is_reshaped_under_no_grad():
    w = tn.ones(2, requires_grad=True)
    w.sum().backward()
    with tn.no_grad():
        w.unsqueeze_(0)
    (2 * w).sum().backward()
    assert w.is_leaf and w.grad.tolist() == [[3, 3]]


def test_a_leafs_node_names_its_tensor():
    x = tn.ones(2, requires_grad=True)
    node = (x * 2).grad_fn
    assert node.next_functions[0][0].variable is x and not hasattr(node, "variable")


def test_the_gradient_of_a_singular_determinant_is_its_cofactors(device):
    a = tn.tensor([[[1.0, 2], [2, 4]], [[0, 1], [3, 0]]], device=device, requires_grad=True)
    a.det().sum().backward()
    check(a.grad.cpu(), [[[4, -2], [-2, 1]], [[0, -3], [-1, 0]]], atol=1e-5)


@pytest.mark.parametrize("name", ["svd", "qr", "eigh"])
def test_a_decomposition_refuses_to_lose_a_gradient(name):
    a = tn.eye(2, requires_grad=True)
    with pytest.raises(RuntimeError, match="detach"):
        getattr(tn.linalg, name)(a)
    with tn.no_grad():
        check(getattr(tn.linalg, name)(a)[-1].abs(), np.eye(2))


def test_a_compiled_step_can_catch_a_failed_factorisation():
    def factor(a):
        try:
            return tn.linalg.cholesky(a)
        except RuntimeError:
            return a * 0

    step, plain = tn.compile(factor, fuse=False), tn.compile(tn.inverse, fuse=False)
    with warnings.catch_warnings(action="ignore"):
        found = [step(tn.tensor([[a]])).item() for a in (4.0, 4.0, 4.0, -4.0)]
    assert found == [2, 2, 2, 0]
    assert [plain(tn.tensor([[2.0]])).item() for _ in range(3)] == [0.5] * 3 and plain.stats.replays
    with pytest.raises(tn.linalg.LinAlgError, match="singular"):
        plain(tn.zeros(1, 1))


def test_ops_without_a_gradient_replay(device):
    def step(a, b):
        rows, matrix = a.sort()[0], a.detach()
        places = tn.searchsorted(rows, b), tn.bucketize(b, rows[0]), tn.searchsorted(rows[0], 0.5)
        return *places, a.count_nonzero(), tn.linalg.svd(matrix).S, tn.linalg.qr(matrix).R

    arrays = list(np.random.default_rng(0).normal(size=(2, 4, 4)))
    assert replay_and_compare(step, arrays, False, device=device).replays
