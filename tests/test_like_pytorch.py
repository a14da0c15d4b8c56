"""Lines that must give what PyTorch gives: the same values, dtypes and gradients, or an error."""

import copy
import pickle
import warnings

import numpy as np
import pytest

import tinygrad_nn as tn

SETUP = """
x = T.tensor([[1.0, -2.0, 3.0], [0.0, 3.0, 3.0]], device=device, requires_grad=True)
v = T.tensor([0.5, 0.0, -1.5], device=device, requires_grad=True)
s = T.tensor(2.0, device=device, requires_grad=True)
odd = T.tensor([T.nan, T.inf, -T.inf, 0.0, 1.0], device=device)
none = T.zeros(0, 3, device=device, requires_grad=True)
cube = T.arange(24.0, device=device).reshape(2, 3, 4).requires_grad_()
n = T.tensor([[3, -7, 2], [0, 5, 2**40 + 1]], device=device)
i = T.tensor([1, 0, 1], device=device)
m = T.tensor([[True, False, True], [False, False, True]], device=device)
u = T.tensor([0, 7, 255], dtype=T.uint8, device=device)
y = x * 1
"""

# One line is one case: statements, then an expression.
CREATION = """
T.tensor(1), T.tensor(1.0), T.tensor(True), T.tensor([]), T.tensor([[], []]), T.tensor([1, 2.5])
T.tensor([True, 2]), T.tensor(range(3)), T.tensor((1, 2)), T.tensor([1.9, -1.9], dtype=T.long)
T.tensor(np.ones(2)), T.tensor(np.float64(1)), T.tensor([np.ones(2), np.ones(2)])
T.tensor(np.ones(2, np.int32)), T.tensor([np.float32(1), 2.0]), T.tensor([1.0, np.float64(2)])
T.tensor([0.1], dtype=T.float64), T.tensor([s, s]), T.tensor([i[0], 4]), T.tensor(x)
T.tensor([i[0], 0.5]), T.tensor([s, 0.5]), T.tensor([[1, 2], [0.5, 3]])
T.tensor([v[:1], v[1:2]]), T.tensor([x[:1, :1], s, 2.0]), T.tensor([[i[:1]], [i[1:2]]])
T.FloatTensor([v[:1], v[2:]]), T.LongTensor([i[:1]]), T.as_tensor((i[:1], i[2:]))
T.tensor([[1.0], v[:1]]), T.tensor([[1, 2, 3], i]), T.tensor([[[1], [2]], [i[:1], i[:1]]])
T.BoolTensor([1, 0]), T.IntTensor([[1, 2]]), T.ByteTensor([255]), T.BoolTensor(2).shape
[getattr(T.finfo(d), k) for d in (T.half, T.double) for k in ("min", "max", "eps", "tiny", "bits")]
T.finfo().eps / T.finfo(x.dtype).eps, T.finfo(T.half).max * 2, x.masked_fill(m, T.finfo().min)
T.iinfo(T.long).max, T.iinfo(T.int8).min, T.iinfo(u.dtype).bits, T.iinfo(T.int32).dtype
i.type("torch.FloatTensor"), x.type("torch.LongTensor"), x.type("torch.BoolTensor")
T.bincount(i), i.bincount(minlength=4), i.bincount(v.detach()), i.bincount(i), u.bincount()
T.bincount(i[:0]), T.concatenate([x, x], axis=1), x.ndimension(), reversed(x), reversed(s)
T.as_tensor([1, 2]), T.as_tensor(x), T.as_tensor(x, dtype=T.float64), T.as_tensor(np.ones(2))
T.Tensor([1, 2]), T.Tensor(2, 3).shape, T.Tensor(), T.Tensor(np.ones(2)), T.Tensor(x.shape).shape
T.FloatTensor([np.ones(2), np.zeros(2)]), T.LongTensor([[1], [2]]), T.LongTensor(3).shape
T.zeros(2, 3), T.zeros((2, 3)), T.zeros([]), T.ones(size=(2,)), T.ones(2, dtype=T.bool)
T.zeros(i[0], i.sum()), T.ones(np.int64(2)), T.empty(2, 0), T.zeros(2, dtype=float)
T.full((2,), 1), T.full((2,), 1.5), T.full((), True), T.full([2], 2, dtype=T.float64)
T.eye(2), T.eye(2, 3, dtype=T.int32), T.eye(0), T.ones(1, requires_grad=True).requires_grad
T.arange(4), T.arange(1, 4), T.arange(4, 0, -2), T.arange(0), T.arange(0, 1, 0.1), T.arange(3.0)
T.arange(i.sum()), T.arange(3, dtype=T.float32), T.arange(end=3), T.arange(1, 2.5, 0.5)
T.linspace(0, 1, 5), T.linspace(-1, 1, steps=1), T.linspace(0, 1, 0), T.linspace(0, 9, 4).dtype
T.zeros_like(n), T.ones_like(x), T.full_like(n, 2.5), T.zeros_like(x, dtype=T.long)
T.empty_like(u).dtype, T.rand_like(x).shape, T.randn_like(n, dtype=T.float64).dtype
n.new_zeros(2), x.new_ones((1, 2)), u.new_full((2,), 3), x.new_tensor([1, 2])
T.meshgrid(i, i[:2], indexing="ij"), T.meshgrid([v, v[:2], s], indexing="xy")
T.is_tensor(x), T.is_tensor(np.ones(1)), isinstance(x, T.Tensor), T.pi, T.inf, T.nan
T.rand(2, 3).shape, T.randn((2,)).dtype, T.rand([]).shape, T.randperm(4).sort().values
T.randint(1, (2,)), T.randint(3, 4, (2, 1)), T.randint(high=1, size=(1,)), T.randint(1, size=[2])
T.normal(1, 0, (2,)), T.normal(v, 0.0).detach(), T.normal(mean=2.0, std=T.zeros(2))
T.bernoulli(m.float()), T.multinomial(m[1].float(), 1), m.float()[1:].multinomial(3, True)
T.zeros(2).uniform_(3, 3), T.zeros(2).normal_(1, 0), n.bernoulli_(1.0), T.ones(2).bernoulli_(0)
"""

DTYPES = """
n + 1, n * 0.5, n / 2, n // 2, n % 3, -n, n**2, 2**i, 2.0**i, i**0.5, abs(n), 7 // (i + 1)
m + m, m * m, m + 1, m * 2.5, m * x, m / 2, m.sum(), m.cumsum(1), m.prod(), m.max(), m * True
u + 1, u * 2, u / 255, u + i, u * v, u.sum(), u - 1, -u, u > 9, u + u, u * i[0], u.max()
x * s.double(), x * v.double(), s * s.double(), n * s, i.int() + i[0], i.int() + i, x.half() * s
x.half() + 1.5, x.half().sum(), x.half() * n.clamp(max=9), x.half().mean()
x * np.float64(2), np.float32(2) * x, n * np.int32(2), n * np.float64(0.5), x ** np.int64(2)
i.exp(), i.sqrt(), i.sigmoid(), i.tanh(), i.sin(), i.log(), i.reciprocal(), i.rsqrt(), m.exp()
n.floor(), n.ceil(), n.round(), n.sign(), n.relu(), i.square(), i.erf(), i.logsumexp(0)
x.long(), x.int(), x.bool(), x.abs().byte(), n.float(), n.double(), m.long(), x.double()
x.to(T.long), n.to(x), n.type_as(x), x.type(T.int32), x.to(dtype=T.float64), x.to(x.device, T.half)
x.cpu().type(T.LongTensor), i.cpu().type(T.FloatTensor), x.to(None), x.float() is x
n.sum(dtype=T.float64), n.mean(dtype=T.float64), x.sum(0, dtype=T.float64), i.int().cumsum(0)
T.cat([i, v]), T.stack([m[0], i]), T.maximum(i, v), T.where(m, n, x), T.where(m, 1, 0)
T.where(m, 1.0, 0), T.where(m, n, 0), T.where(m, i, 0.5), T.where(m, m, False), T.where(m, s, 1)
i.clamp(0.5, 2), n.clamp(0, 4), u.clamp(max=9), n.clamp(min=i), x.clamp(min=0), x.clip(-2, 3)
n.masked_fill(~m, 0.5), n.masked_fill(~m, s.detach()), m.masked_fill(~m, 2), m.tril(), n.triu()
n[~m] = 2.0; n
i.cpu() @ n.cpu().T, T.outer(i, i), i.diag(), n.diag(), m.diag(), n.prod(0), n.flip(0)
m & m[0], m | False, m ^ True, ~m, ~i, i & 1, i | i, T.logical_and(x, n), T.logical_not(x)
T.logical_or(m, i), x == 3, x != n, x < v, 0 <= x, x.gt(0), x.ge(s), T.le(i, 0.5), x.lt(1), x.ne(0)
T.div(n, 2, rounding_mode="floor"), T.div(x, 2, rounding_mode="trunc"), x % -2, n % -3
x.double().add(i, alpha=0.1) - x.double() == i.double() * 0.1 + x.double() - x.double()
T.add(v, u, alpha=2), T.sub(i, u, alpha=2), T.addcmul(v, u, u), T.addcdiv(v.double(), i, v + 1)
(x * 999).half().round(decimals=2).detach(), T.addcmul(u.half(), u.half() * 2, u.half(), value=0.1)
T.div(n, -2, rounding_mode="trunc"), T.round(x / 7, decimals=2), T.tensor([0.5, 1.5, 2.5]).round()
"""

SPECIAL_VALUES = """
odd.isnan(), odd.isinf(), odd.isfinite(), odd == odd, odd.abs(), odd.exp(), odd.log(), odd.sqrt()
odd.relu(), odd.sigmoid(), odd.tanh(), odd.erf(), odd.clamp(-1, 1), odd * 0, 1 / odd, odd**2
odd.max(), odd.min(), odd.argmax(), odd.argmin(), odd.max(0), odd.sort(), odd.sort(descending=True)
odd.topk(2), odd.maximum(odd.flip(0)), odd[1:].logsumexp(0), odd[2:].softmax(0), odd.bool()
odd[2:3].logsumexp(0), odd[2:].log_softmax(0), odd[1:].norm(), odd.sum(), odd.nonzero()
T.equal(x, x), T.equal(x, v), T.equal(odd, odd), T.allclose(x, x + 1e-9), T.allclose(x, x + 1e-3)
T.allclose(odd, odd), T.allclose(odd, odd, equal_nan=True), T.allclose(n, n), T.isclose(odd, -odd)
T.allclose(m, m), T.isclose(u, u.flip(0), atol=2), T.isclose(u, u + 1, atol=1)
x.relu(), x.abs(), x.sign(), x.maximum(v * 0), x.minimum(x), x.clamp(0, 3), x.clamp(v, v + 3)
x.clamp(max=odd[0]), x.clamp(min=odd[:3]), x.clamp(odd[2], odd[:3]), i.clamp(max=T.nan)
(v + odd[:3]).clamp(s, s + 1), v.clamp(max=np.float32("nan")), v.clamp(s * T.nan), v.clamp(s, -s)
x.max(), x.amax(1), x.max(1), x.min(0), x.amin(), x.argmax(), x.argmax(1), x.argmin(0, True)
x.sort(stable=True), x.sort(dim=0, descending=True, stable=True), x.argsort(), x[0].topk(2)
x.prod(), x.prod(1), (v * 0).prod(), (v * 0).norm()
v.norm(1), v.norm(3), v.norm(T.inf), x.norm(0).detach()
x**0, x**1, x**2, x.abs() ** s, 0.0 ** v.abs(), x ** v.detach().round(), s ** i
v.abs().sqrt()
v.abs().log()
x.var(), x.var(0), x.var(1, False), x.std(unbiased=False), x.var(False), x.std(0, keepdim=True)
s.var().detach(), x.var((0, 1), correction=2), x.norm("fro"), x.norm(dim=1), T.norm(x, 2, 0, True)
none.sum(), none.sum(0), none.sum(1), none.mean(), none.prod(0), none.any(), none.all(), none.norm()
none.max(1), none.argmax(1), none.softmax(0), none.softmax(1), none.cumsum(0), none.logsumexp(0)
none @ v, none.T @ none, none.reshape(3, 0), none.flatten(), none.sort(0), none.nonzero(), none[:]
none.split(2), none.chunk(2), none.unbind(), none.unique().detach(), none.roll(1), none.tril()
s.sum(0), s.max(0), s.argmax(), s.softmax(0), s.cumsum(-1), s.sort(), s.flatten(), s.topk(1), s.t()
s.squeeze(0), s.unsqueeze(-1), s.expand(2), s.repeat(2), s.nonzero(), s.flip(0), s.any(0), s.prod(0)
"""

CALLS = """
x.sum(axis=0, keepdims=True), x.mean(axis=1), x.max(axis=1), T.cat([x, x], axis=1), x.argmax(axis=0)
x.sum([0, 1]), x.sum(dim=None), x.mean((-1,), True), m.any(1), m.all(0, True), m.any(), x.all()
a, b = x.max(1); a, b, x.min(1).values, x.sort().indices, x.topk(1, 0)[0], T.max(x, v), T.max(x)
x.view(-1), x.view(3, 2), x.view((6, 1)), x.reshape([1, -1]), x.view(x.size(0), -1), x.view(n.shape)
x.reshape(shape=(6,)), x.T.reshape(-1), x.T.contiguous().view(-1), x.view(i.sum(), -1), x.ravel()
x.permute(1, 0), x.permute((-1, 0)), cube.swapaxes(0, 2), cube.mT, cube.flatten(1), v.T, x.t()
x.expand(2, -1, -1), x[:1].expand((4, 3))
x.repeat(2, 1, 2), v.expand_as(x), x[None].squeeze((0, 1))
x[None].squeeze(()), x[None].squeeze([]), m.any(()), m.all([]), x.sum(())
x.repeat_interleave(2), x.repeat_interleave(np.int64(2), 1), x.repeat_interleave(i, dim=1)
x.split(2, 1), x.split([1, 2], dim=-1), cube.chunk(3, 2), x.unbind(1), T.split(v, 5), x.split(i[0])
T.cat((x, none)), T.cat([T.tensor([], device=device), x]), T.stack([s, s]), T.stack((x, x), -1)
x.flip(0, 1), T.flip(x, [1]), x.flip(dims=(0,)), x.roll(1), x.roll(-1, 1), T.roll(x, (1, 1), (0, 1))
n.unique(), i.unique(return_counts=True)
T.unique(n, return_inverse=True), T.unique(m.long(), dim=1)
m.nonzero(), T.nonzero(x, as_tuple=True), T.where(m), x.where(m, v), T.argsort(v, descending=True)
T.histogram(x.detach().cpu(), 4), T.histogram(v.detach().cpu(), bins=2, range=(-2, 2), density=True)
x.gather(1, m.long()), x.index_select(1, i), x.scatter(1, i[:2, None], 9.0), x.index_select(0, i[0])
T.einsum("ij,j", x, v), T.einsum("i j, k j -> i k", [x, x]), T.einsum("...j->j", cube), v @ v
T.add(x, 1, alpha=2), x.sub(v, alpha=0.5), T.mul(x, 2), T.pow(2, v), x.pow(exponent=2), +x
x.size(), x.size(-1), x.dim(), x.ndim, x.numel(), x.nelement(), len(x), x.shape.numel(), s.shape
x.shape == (2, 3), x.shape[1:], x.shape + (1,), x.shape == T.Size([2, 3]), cube.shape[1:].numel()
s.item(), i[0].item(), m[0, 0].item(), x.tolist()
s.tolist(), float(s), int(s), bool(s), x[:1, :1].item()
f"{s:.2f} {s} {i[0]} {i[0]:3d}", "%.1f %d" % (s, i[0]), "{:.1e}".format(s), f"{i.cpu()}"
[10, 20][i[0]], list(range(i.sum())), "abc"[: i.sum()], 3 in x, 9 in x, sum(v), max(v), sorted(i)
list(x), [*reversed(v)], x == None, x != None, {x: 1}[x], x.is_floating_point(), x.T.is_contiguous()
np.asarray(n.cpu()), np.array(m.cpu(), float), x.detach().cpu().numpy(), np.array([*i.cpu()])
x.is_leaf, y.is_leaf, n.is_leaf, x.grad
x.grad_fn, y.requires_grad, x.data.requires_grad, (x > 0).requires_grad
copy.deepcopy(n), copy.copy(n), pickle.loads(pickle.dumps(n)), copy.deepcopy(x).requires_grad
"""

INDEXING = """
v.scatter(0, i[0], value=7), v.gather(0, i[0]), s.gather(0, i[:1] * 0), s.scatter(0, i[1], 3.0)
T.nn.Unflatten(-1, (2, -1))(cube), T.hstack([s, v]), T.vstack([v, x]), x.is_sparse
x[0], x[-1, -1], x[:, 1], x[...], x[()]
x[None], x[..., None, 0], x[1:, ::2], x[5:], s[...], s[None]
x[np.int64(1)], x[i[0]], x[i[0], i[1]], x[i[1] : i[0]], x[:, i[0] :], x[True], x[False], x[:, True]
x[[1, 0, 1]], x[i], x[i.int()], x[np.array([1, 1])], x[range(2), [2, 0]], x[[]], x[:, []], x[i[:0]]
x[[i[0], i[1]], :], x[i.cpu()], x[:, i[None]], x[i[:, None], i], x[-i], x[(0, 1), (1, 2)], x[..., i]
x[m], x[~m], x[m[:, 0]], x[:, m[0]]
x[[i[0], i[1]]], x[[i[0]]], x[[range(2), i[:2]]], x[[[0, 1], [1, 2]]], x[[np.array([0, 1]), 2]]
x[[slice(None), 1]], x[[None, 1]], x[[..., 1]], x[[m]], x[[np.int64(1), 0]], x[T.Size([1, 2])]
x[[i[0]] * 32], x[[i[:1]] * 32], x[[[0, 1]] * 32], x[[i[:1], i[1:2]], :], x[:, [[i[:1]], [i[:1]]]]
y[[range(2), i[:2]]] = v[:2]; y[[i[0], i[1]]] = 9; y
x[[True, False]], x[np.array([False, True])], x[x > 9], s[s > 0]
cube[m], cube[m, 1:], cube[m, 0], cube[m, i]
cube[..., m[0], :], cube[None, m], x[m[0, 0]], x[m.cpu()]
cube[0, :, i], cube[i, :, i], cube[:, i, i]
cube[i, ..., i], cube[i, None, i], cube[:, i, 0], cube[1, i]
cube[i, 0, i], cube[i, 1:, None], cube[i[0], :, i]
cube[m[:, 0], :, i], cube[..., None, i], cube[i, i, ...]
y[0] = 5; y[:, 1] = s; y[1, 1:] = v[:2]; y
y[...] = v; y[None, 0] = v[None] * 2; y[1] = v[None, None]; y
y[i[:2]] = x * 2; y[:, [0, 2]] = v[:2]; y[[0], [1]] = 7; y[[]] = 1; y
y[m] = v; y[~m] = s; y[y > 1] = 0; y
y[m[:, 0]] = v; y[:, m[0]] = s; y[m] = v[:1]; y[m.cpu()] *= 2; y
y[0] += v; y[:, 1] *= s; y[i[:2]] += 1; y[m] -= v; y[1, 1] /= 2; y
y[True] = v; y[False] = 9; y[m[0, 1]] = 8; y
z = T.zeros(2, 3, device=device); z[0] = v; z[1, 2] = s * s; z, z.requires_grad, z.is_leaf
n[0] = v; n[1, 0] = 2.9; n[m] = True; n, n.requires_grad
m[0] = 0; m[1, i] = 2; m
z = cube * 1; z[0, :, i[:2]] = x.T[:, :2]; z[i[:2], :, i[:2]] = x; z
y += v; y *= x; y -= 1; y /= s; y **= 2; y
n += 1; n *= i; n //= 2; n %= 5; m &= n > 0; m |= i > 0; m ^= True; n, m
y.add_(v, alpha=-2).mul_(x).div_(2).sub_(s).clamp_(-3, 3), x.clone().zero_(), x.clone().fill_(s)
y.copy_(i), n.copy_(v), x.clone().copy_(v.double()), x.clone().masked_fill_(m[0], -1)
T.zeros(3, 2, device=device).scatter_(1, i[:, None], 1), y.scatter_(0, i[None], x[:1] * 2)
a = y[0]; y.mul_(s); b = y.T; a += v; a, b, y
a = y.view(-1)[1:4]; a.copy_(v); y.detach()[0, 0].item(), y
a, b = y[0], y[:, 0]; a *= 2; b *= 3; a, b, y
y.add_(v.double()), u.add_(i.to(T.uint8)), i.int().mul_(i)
"""

REFUSED = """
x.unfold(1, 4, 1)
x.unfold(1, 2, 0)
x.unflatten(1, (2, 2))
x.gather(0, i[0])
T.hstack([])
T.stack(row for row in x)
x.sum().backward(inputs=[])
x.sum().backward(inputs=[x, odd])
x + i[:2]
x @ x
x.view(4)
x.view(-1, -1)
x.view(-2, 3)
x.reshape(2.0, 3)
none.view(0, -1)
x.sum(2)
x.sum((0, 0))
x.sum(1.0)
x.size(2)
x.permute(0)
x.expand(3, 3)
x.expand(-2, 2, 3)
x.repeat(2)
x.repeat(-1, 1)
x.repeat_interleave(-1)
x.split(0)
x.split([1, 2])
x.topk(4)
x.mm(v)
v.dot(x)
v.mT
cube.t()
n.mean()
n.var()
n.norm()
none.max()
none.argmax(0)
x.item()
bool(x)
len(s)
list(s)
range(s)
x.numpy()
x[2]
x[0, 0, 0]
x[0, -4]
x[i + 1]
x[-i - 2]
x[i, i, i]
x[v]
x[0.5]
x["a"]
x[m.T]
x[m[0]]
x[i, i[:2]]
x[::0]
s[0]
none[i]
y[i + 1] = 0
y[0] = x
y[m] = v[:2]
y[i] = x
y[0] = "a"
y[0] = None
x[0] = 1
x += 1
x.T.zero_()
v.detach().add_(x)
n += 0.5
n /= 2
m += 1
n.cpu() // 0
i.cpu() ** -1
n.masked_fill(m, T.inf)
n[0] = T.nan
n.fill_(T.inf)
u[0] = 256
u.masked_fill(u > 0, 300)
y.fill_(v)
x.masked_fill(m, v)
x.masked_fill(n, 0)
m - m
-m
~x
x & x
v.detach().expand(2, 3).add_(1)
x.gather(1, i)
x.gather(0, n)
x.gather(1, -m.long())
x.gather(1, x)
x.scatter(0, i[None] + 1, 1.0)
x.index_select(0, -i)
x.clamp()
n.requires_grad_()
y.requires_grad = False
y.backward()
n.sum().backward()
y.backward(v)
x.grad = v
T.cat([])
T.cat([x, v])
T.cat([s, s])
T.cat(x)
T.stack([x, x.T])
T.einsum("ij,ij", x, x.T)
T.einsum("ii", x[:1])
T.einsum("ij->k", x)
T.tensor([[1], [1, 2]])
T.tensor("a")
T.tensor(None)
T.tensor([300], dtype=T.uint8)
T.zeros(-1)
T.zeros(2.5)
T.ones(2, colour=1)
T.arange(0, 1, 0)
T.arange(3, 0)
T.linspace(0, 1, -1)
T.randint(3, 3, (1,))
T.rand(2, dtype=T.long)
T.bernoulli(x.cpu())
T.multinomial(v.cpu(), 1)
T.multinomial(T.ones(2), 3)
T.normal(0, -1, (1,))
T.from_numpy([1])
T.tensor([v[:1], v])
v[[i[0], i[1]]]
T.finfo(T.long)
T.iinfo(T.float32)
T.bincount(-i)
T.bincount(n)
T.bincount(v)
T.bincount(i, odd)
T.bincount(i, minlength=-1)
T.bincount(i, v).sum().backward()
i.type("torch.Size")
T.exp([1.0])
T.sum([1.0])
T.mean(np.ones(2))
T.full((1,), 300, dtype=T.uint8)
u[i] = 300
u[0] = np.int64(300)
u.fill_(np.int64(300))
u.masked_fill(u > 0, np.int64(300))
T.where(u > 0, u, 256)
u.clamp(min=256)
T.nn.functional.pad(u, (1, 0), value=np.int64(300))
x * [1, 2, 3]
x * None
x.to("tpu9")
"""


def lines(*blocks):
    return pytest.mark.parametrize("line", [line for b in blocks for line in b.strip().split("\n")])


def prepare(framework, device):
    scope = {"T": framework, "device": device, "np": np, "copy": copy, "pickle": pickle}
    exec(SETUP, scope)
    return scope


def describe(framework, value, leaves):
    """Nested lists of plain values: for a tensor, its values and each gradient of a sum of them."""
    if isinstance(value, tuple | list):
        return [describe(framework, item, leaves) for item in value]
    if not isinstance(value, framework.Tensor):
        return str(value).removeprefix("torch.") if isinstance(value, framework.dtype) else value
    found = [value.detach().cpu().numpy().copy()]
    if value.requires_grad:
        weights = value.new_tensor(np.arange(1, value.numel() + 1).reshape(value.shape))
        grads = framework.autograd.grad(value, leaves, weights, True, materialize_grads=True)
        found += [grad.cpu().numpy() for grad in grads]
    return found


def run(framework, device, line):
    scope, (statements, _, expression) = prepare(framework, device), line.rpartition("; ")
    leaves = [scope[name] for name in ("x", "v", "s", "none", "cube")]
    exec(statements, scope)
    return describe(framework, eval(expression, scope), leaves)


def assert_same(found, expected, where):
    if isinstance(expected, list):
        assert len(found) == len(expected), where
        for i, pair in enumerate(zip(found, expected)):
            assert_same(*pair, f"{where}[{i}]")
    elif isinstance(expected, np.ndarray | float):
        rtol = 1e-3 if np.result_type(expected) == np.float16 else 1e-5
        np.testing.assert_allclose(found, expected, rtol, 1e-6, strict=True, err_msg=where)
    else:
        assert type(found) is type(expected) and found == expected, where


@lines(CREATION, DTYPES, SPECIAL_VALUES, CALLS, INDEXING)
def test_a_line_gives_what_it_gives_in_pytorch(line, device):
    torch = pytest.importorskip("torch")
    with warnings.catch_warnings(action="ignore"):
        expected = run(torch, "cpu", line)
    assert_same(run(tn, device, line), expected, "result")


@lines(REFUSED)
def test_a_bad_line_is_refused_and_changes_nothing(line, device):
    scope = prepare(tn, device)
    tensors = [x for x in scope.values() if isinstance(x, tn.Tensor)]
    before = [(repr(x), x.grad_fn) for x in tensors]
    with pytest.raises((RuntimeError, ValueError, IndexError, TypeError, ArithmeticError)):
        exec(line, scope)
        tn.zeros(1, device=device).item()  # A GPU raises at the next read.
    assert [(repr(x), x.grad_fn) for x in tensors] == before
    assert all(x.grad is None for x in tensors)


@lines(REFUSED)
def test_pytorch_refuses_a_bad_line_too(line):
    scope = prepare(pytest.importorskip("torch"), "cpu")
    with warnings.catch_warnings(action="ignore"), pytest.raises(Exception):  # noqa: B017
        exec(line, scope)
