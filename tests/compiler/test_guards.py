"""Nothing is silently frozen, and ordinary code does not fall back.

Each script defines `step(x)` and perhaps `between(i)`. It is run once as it is and once with `step`
compiled, and every result must be the same.
"""

import random
import textwrap
import warnings

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.compiler.compare import assert_same, values
from tinygrad_nn import nn, optim
from tinygrad_nn.errors import CompileWarning

CALLS = 12
PRELUDE = """
import argparse, collections, dataclasses, functools, itertools, random, threading, types, weakref
import numpy as np
import tinygrad_nn as tn
from tinygrad_nn import nn, optim
from tinygrad_nn.ops.apply import apply
from tinygrad_nn.ops.op import Op

device = tn.device("cpu")
model = nn.Sequential(nn.Linear(3, 4), nn.Dropout(0.2), nn.Linear(4, 1))
opt = optim.Adam(model.parameters(), lr=0.1)

def train(x, opt=opt):
    opt.zero_grad()
    loss = model(x).square().mean()
    loss.backward()
    opt.step()
    return loss

def between(i): pass
def call(step, x): return step(x)
"""


def run(script, compiled):
    tn.manual_seed(0), np.random.seed(0), random.seed(0)
    scope = {"__name__": "__main__"}
    exec(PRELUDE + textwrap.dedent(script), scope)
    step = scope["step"] = tn.compile(scope["step"], fuse=False) if compiled else scope["step"]
    results = []
    for i in range(CALLS):
        x = tn.tensor(np.sin(np.arange(6.0) * (i + 1)).reshape(2, 3), dtype=tn.float32)
        results.append(values([scope["call"](step, x), x, *scope["model"].parameters()]))
        results.append(values(scope["between"](i)))
    return results, step


def compare(script):
    """Returns the stats and the warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        got, step = run(script, compiled=True)
    assert_same(got, run(script, compiled=False)[0])
    stats = step.stats
    assert stats.traces + stats.replays + stats.eager >= CALLS
    return stats, [w for w in caught if w.category is CompileWarning]


def scripts(table):
    return pytest.mark.parametrize("name", table)


def changing(setup, value, change):
    """A script whose step reads `value`, which changes once, halfway."""
    return f"{setup}\ndef step(x): return x * {value}\ndef between(i):\n    if i == 5: {change}"


def rule(line):
    return f"""
        class Mine(optim.Optimizer):
            def update(self, group, xp, grad, p, lr): {line}
        opt = Mine(model.parameters(), dict(lr=0.1))
        scheduler = optim.lr_scheduler.ExponentialLR(opt, 0.8)
        def step(x): return train(x, opt), scheduler.step()
    """


def op(expression):
    return f"""
        class Mine(Op):
            def forward(xp, x): return {expression}
            def backward(xp, grad, y): return grad * y
        def step(x): return train(apply(Mine, x))
    """


FOLLOWED = {
    "a global": changing("k = 2", "k", "globals()['k'] = 3"),
    "the sign of zero": changing("k = 0.0", "1 / (x * k)", "globals()['k'] = -0.0"),
    "a number whose repr hides the change": changing(
        "class F(float): __repr__ = lambda self: 'F'\nk = F(2)", "+k", "globals()['k'] = F(3)"
    ),
    "an attribute of a string": changing("class S(str): k = 2\nc = S()", "c.k", "c.k = 3"),
    "a member of an enum": changing(
        "import enum\nE = enum.IntEnum('E', 'a b')\nc = [E.a]", "c[0].value", "c[0] = E.b"
    ),
    "a helper's global": changing("k = 2\ndef f(): return k", "f()", "globals()['k'] = 3"),
    "a redefined helper": changing("def f(): return 2", "f()", "globals()['f'] = lambda: 3"),
    "a closure": changing(
        "f = (lambda k: lambda: k)(2)", "f()", "f.__closure__[0].cell_contents = 3"
    ),
    "a dict": changing("c = {'a': {'k': 2}}", "c['a']['k']", "c['a']['k'] = 3"),
    "a list": changing("c = [1, 2]", "sum(c)", "c.append(3)"),
    "a set": changing("c = {1}", "sum(c)", "c.pop(), c.add(4)"),
    "a namespace": changing("c = argparse.Namespace(k=2)", "c.k", "c.k = 3"),
    "a module": changing("c = types.ModuleType('config'); c.k = 2", "c.k", "c.k = 3"),
    "a class attribute": changing("class C: k = 2\nc = C()", "c.k", "C.k = 3"),
    "a shadowed class attribute": changing("class C: k = 2\nc = C()", "c.k", "c.k = 3"),
    "a new class attribute": changing("class C: pass", "getattr(C, 'k', 2)", "C.k = 3"),
    "a slot": changing("class C: __slots__ = 'k',\nc = C(); c.k = 2", "c.k", "c.k = 3"),
    "a property": changing(
        "class C: k = property(lambda self: self.j); j = 2\nc = C()", "c.k", "c.j = 3"
    ),
    "a computed name": changing(
        "class C: pass\nc = C(); c.k1 = 2; n = 1", "getattr(c, f'k{n}')", "c.k1 = 3"
    ),
    "a dataclass as a whole": changing(
        "@dataclasses.dataclass\nclass C: k: int\nc = C(2)", "dataclasses.astuple(c)[0]", "c.k = 3"
    ),
    "a format string": changing("class C: k = 2\nc = C()", "int('{.k}'.format(c))", "C.k = 3"),
    "reloaded code": changing("f, g = lambda: 2, lambda: 3", "f()", "f.__code__ = g.__code__"),
    "a default": changing("def f(k=2): return k", "f()", "f.__defaults__ = (3,)"),
    "a cached object": changing(
        "f = functools.cache(lambda: argparse.Namespace(k=2)); f()", "f().k", "f().k = 3"
    ),
    "a cache that is filled again": changing(
        "c = [2]; f = functools.lru_cache(4)(lambda: [c[0]]); f()",
        "f()[0]",
        "c[0] = 3; f.cache_clear(); f()",
    ),
    "the environment": changing(
        "import os; os.environ['TEST_K'] = '2'",
        "int(os.getenv('TEST_K'))",
        "os.environ['TEST_K'] = '3'",
    ),
    "the same function in two modules": changing(
        "a, b = dict(k=2), dict(k=2)\nfor scope in a, b: exec('def f(): return k', scope)\n"
        "f, g = a['f'], b['f']",
        "(f() + g())",
        "b['k'] = 3",
    ),
    "a module named like a library": changing(
        "c = types.ModuleType('code'); exec('k = 2\\ndef f(): return k', vars(c))",
        "c.f()",
        "c.k = 3",
    ),
    "a global that hides a builtin": changing("", "max(1, 2)", "globals()['max'] = min"),
    "a tensor's first attribute": changing("t = tn.ones(1)", "getattr(t, 'k', 2)", "t.k = 3"),
    "one attribute swapped for another": changing(
        "class C: k = 2\nc = C(); c.j = 0", "c.k", "del c.j; c.k = 3"
    ),
    "an object's class": changing(
        "class C: k = 2\nclass D: k = 3\nc = C()", "c.k", "c.__class__ = D"
    ),
    "an object's dict": changing("class C: pass\nc = C(); c.k = 2", "c.k", "c.__dict__ = {'k': 3}"),
    "namespaces that a list compares": changing(
        "c, d = (types.SimpleNamespace(k=2) for _ in 'cd')", "[c].count(d)", "c.k = 3"
    ),
    "namespaces that a function compares": changing(
        "from operator import eq\nc, d = (types.SimpleNamespace(k=2) for _ in 'cd')",
        "eq(c, d)",
        "c.k = 3",
    ),
    "a namespace compared with a new one": changing(
        "from types import SimpleNamespace\nc = SimpleNamespace(k=2)",
        "(c == SimpleNamespace(k=2))",
        "c.k = 3",
    ),
    "a namespace's own __repr__": changing(
        "c = types.SimpleNamespace(k=2)", "len(c.__repr__())", "c.k = 30"
    ),
    "a namespace compared with one of its type": changing(
        "c = types.SimpleNamespace(k=2)", "(c == type(c)(k=2))", "c.k = 3"
    ),
    "namespaces that are compared": changing(
        "c, d = (types.SimpleNamespace(k=2) for _ in 'cd')", "(c == d)", "c.k = 3"
    ),
    "a library's object": changing(
        "c = collections.ChainMap({}, {'k': 2})", "c['k']", "c.maps[0]['k'] = 3"
    ),
    "a special method's closure": changing(
        "c = (lambda k: type('C', (), {'__float__': lambda self: k[0], 'k': k})())([2.0])",
        "float(c)",
        "c.k[0] = 3.0",
    ),
    "a subclass of an abstract class": changing(
        "import abc\nclass A(abc.ABC): pass", "isinstance(x, A)", "A.register(tn.Tensor)"
    ),
    "a cached tensor": changing("f = functools.cache(tn.ones)", "f(3)", "f(3).mul_(2)"),
    "a namespace from getattr": changing(
        "c = types.SimpleNamespace(a=types.SimpleNamespace(k=2))",
        "getattr(c, 'a', None).k",
        "c.a.k = 3",
    ),
    "a namespace by a computed name": changing(
        "c = types.SimpleNamespace(a=types.SimpleNamespace(k=2)); n = 'a'",
        "getattr(c, n).k",
        "c.a.k = 3",
    ),
    "a namespace as text": changing("c = types.SimpleNamespace(k=2)", "len(f'{c}')", "c.k = 30"),
    "getattr on the result of a call": changing(
        "class C: k = 2\nf, n = lambda part: C, 'k'", "getattr(f('train'), n)", "C.k = 3"
    ),
    "an attribute of a decorated function": changing(
        "@tn.no_grad()\ndef f(): return f.k\nf.k = 2", "f()", "f.k = 3"
    ),
    "an array of the standard library": changing(
        "import array; a = array.array('f', [2])", "a[-1]", "a.append(3)"
    ),
    "a group that a rule unpacks": """
        def descend(p, grad, lr, **rest): p -= lr * grad
        class Mine(optim.Optimizer):
            def update(self, group, xp, grad, p, unused): descend(p, grad, **group)
        opt = Mine(model.parameters(), dict(lr=0.1))
        def step(x): return train(x, opt)
        def between(i): opt.param_groups[0]["lr"] = 0.1 if i < 5 else 0.01
    """,
    "an optimizer's attribute by a computed name": changing(
        "opt.k0, n = 2, 0", "getattr(opt, f'k{n}')", "opt.k0 = 3"
    ),
    "a dict's values": changing("d = {1: 2}; v = d.values()", "sum(v)", "d[1] = 3"),
    "a partial": changing("c = [2]; f = functools.partial(sum, c)", "f()", "c[0] = 3"),
    "an array": changing("a = np.ones(3)", "tn.tensor(a)", "a[1] = 3"),
    "an array as an operand": changing("a = np.ones(3)", "a", "a[1] = 3"),
    "a shared array": changing("a = np.ones(3); t = tn.from_numpy(a)", "t", "a[1] = 3"),
    "a tensor's values": changing("t = tn.ones(3)", "t", "t.mul_(3)"),
    "a tensor's data": changing("t = tn.ones(3)", "t", "t.data = tn.zeros(3)"),
    "a layer's setting": changing("m = nn.LeakyReLU(0.1)", "m(x)", "m.negative_slope = 0.5"),
    "a replaced layer": changing("m = nn.Sequential(nn.Tanh())", "m(x)", "m[0] = nn.ReLU()"),
    "a module's own attribute": changing(
        "class M(nn.Module):\n    def forward(self, x): return x * self.k\nm = M(); m.k = 2",
        "m(x)",
        "m.k = 3",
    ),
    "a new forward hook": changing(
        "m = nn.Tanh()", "m(x)", "m.register_forward_hook(lambda m, a, y: -y)"
    ),
    "a compiled function inside": changing(
        "k = 2\nf = tn.compile(lambda x: x + k, fuse=False)", "f(x)", "globals()['k'] = 3"
    ),
    "a compiled module inside": changing(
        "m = tn.compile(nn.LeakyReLU(0.1), fuse=False)", "m(x)", "m.negative_slope = 0.5"
    ),
    "a closure that only the optimizer calls": """
        def make(k):
            class Mine(optim.Optimizer):
                def update(self, group, xp, grad, p, lr): p -= lr * (grad * k[0])
            return Mine(model.parameters(), dict(lr=0.1)), k
        opt, k = make([1.0])
        def step(x): return train(x, opt)
        def between(i): k[0] = 1.0 if i < 5 else 0.25
    """,
    "the rate, read inside": """
        def step(x): return train(x) * opt.param_groups[0]["lr"]
        def between(i): opt.param_groups[0]["lr"] = 0.1 if i < 5 else 0.01
    """,
    "an argument that is now a parameter": """
        w, v = nn.Parameter(tn.ones(3)), nn.Parameter(tn.ones(3))
        def step(x, p): (x * w * p.exp()).sum().backward()
        def call(step, x):
            w.grad = v.grad = None
            return step(x, chosen), w.grad, v.grad
        chosen = v
        def between(i): globals()["chosen"] = v if i < 5 else w
    """,
    "arguments that are now one": """
        def step(a, b): return a.mul_(2) + b
        def call(step, x): return step(x, x if same else x.clone())
        same = False
        def between(i): globals()["same"] = i >= 5
    """,
}

ORDINARY = {
    "a global model and device": "def step(x): return train(x.to(device))",
    "train() inside": """
        def step(x):
            model.train()
            return train(x)
        def between(i):
            if i in (3, 6, 9): model.eval()
    """,
    "train() and then eval() inside": """
        def step(x):
            model.train()
            return train(x), model.eval()(x).detach()
    """,
    "eval() inside, and a global that it does not use": """
        def step(x): return model.eval()(x).detach()
        def between(i): global epoch; epoch = i
    """,
    "a formatted message, and a counter that it does not use": """
        args = types.SimpleNamespace(k=3, epoch=0)
        def step(x):
            assert x.size(1) == args.k, "{} is not {:.0f} wide".format(x.shape, args.k)
            return train(x)
        def between(i): args.epoch += 1
    """,
    "the model and device as arguments": """
        def step(model, x, device): return train(model[1](x.to(device)))
        def call(step, x): return step(model, x, tn.device("cpu"))
    """,
    "globals named as attributes are": """
        def step(x):
            opt.zero_grad()
            logits = model(x)
            loss = logits.mean()
            loss.backward()
            opt.step()
            return {"loss": loss, "logits": logits, "detached": loss.detach(), "n": len(x)}
        def call(function, x):
            global loss, mean, step
            loss = function(x)["loss"]
            step = mean = loss.item()
            return loss
    """,
    "a trainer with a history": """
        class Trainer:
            def __init__(self): self.model, self.opt, self.history, self.epoch = model, opt, [], 0
            def step(self, x): return train(x, self.opt)
        trainer = Trainer()
        step = trainer.step
        def between(i): trainer.history.append(i); trainer.epoch += 1
    """,
    "a module with a history": """
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.body, self.history, self.epoch = model, [], 0
            def forward(self, x): return self.body(x)
        model = Net()
        step = train
        def between(i): model.history.append(i); model.epoch += 1
    """,
    "settings with a counter": """
        args = types.SimpleNamespace(k=2.0, epoch=0)
        def step(x): return train(x * args.k)
        def between(i): args.epoch += 1
    """,
    "a notebook's history": """
        In, Out, _ = [], {}, None
        step = train
        def between(i): In.append("cell"); Out[i] = i; globals()[f"_{i}"] = globals()["_"] = i
    """,
    "a number that is computed again": """
        def between(i): globals()["k"] = float("2.5")
        between(0)
        def step(x): return x * k
    """,
    "a print and a log that are not reached": """
        import logging, math
        log, verbose = logging.getLogger("quiet"), False
        def step(x):
            if verbose:
                print(x)
            log.debug("a step")
            return train(x / math.sqrt(x.size(-1)))
    """,
    "computed names, beside an optimizer and a schedule that are passed round": """
        parts = opt, optim.lr_scheduler.ExponentialLR(opt, 0.8)
        c = types.SimpleNamespace(name="tanh")
        def step(x): return train(getattr(x, vars(c)["name"])(), parts[0]), parts[1].step()
    """,
    "layers by computed names, beside NumPy": """
        def step(x):
            for i in range(3): x = getattr(model, f"{i}")(x) / np.sqrt(np.prod(x.shape))
            return train(x.detach().expand(2, 3))
    """,
    "a dataclass, a path and a context manager": """
        import contextlib, pathlib
        @dataclasses.dataclass(frozen=True)
        class Config:
            k: float = 2.0
            folder: pathlib.Path = pathlib.Path("runs")
        @contextlib.contextmanager
        def block():
            try: yield
            finally: pass
        config = Config()
        def step(x):
            with contextlib.nullcontext(), block():
                return train(x * config.k), f"{config.k:.1f} {tuple(x.shape)}"
    """,
    "a branch on the same line that is not taken": """
        noisy = False
        def step(x): return train(x * (random.random() if noisy else 1))
    """,
    "settings that hold a rate, a date and a counter": """
        import datetime, sys
        from tinygrad_nn.utils.data import DataLoader, TensorDataset
        config = {"lr": 0.1, "state": "new", "day": datetime.date(2020, 1, 1)}
        args, loader = types.SimpleNamespace(k=2, count=0), DataLoader(TensorDataset(tn.ones(4)))
        class Warmup(optim.lr_scheduler.LRScheduler):
            def get_lr(self):
                k = min(1, (self.last_epoch + 1) / 5)
                return [base * k for base in self.base_lrs]
        scheduler = Warmup(opt)
        def scale(args): return args.k / len(loader) + sys.float_info.epsilon
        def step(x): return train(x * config["lr"] * scale(args)), scheduler.step()
        def between(i): args.count += 1
    """,
    "forward from a mixin": """
        class Twice:
            def forward(self, x): return x * 2
        class Net(Twice, nn.Module): pass
        net = Net()
        def step(x): return net(x)
    """,
    "clipping, and a schedule of one's own": """
        import math
        scheduler = optim.lr_scheduler.LambdaLR(opt, lambda i: math.cos(i / 20))
        def step(x):
            opt.zero_grad()
            model(x).square().mean().backward()
            nn.utils.clip_grad_norm_(model.parameters(), 0.1)
            opt.step()
            scheduler.step()
    """,
    "NumPy for constants": """
        def step(x): return train(x / np.sqrt(3) * getattr(x, "ndim"))
        def between(i): np.random.rand(), random.random()
    """,
    "random tensors": """
        g = tn.Generator().manual_seed(1)
        def step(x): return x + tn.randn_like(x) + tn.rand(3, generator=g), x[tn.randperm(2)]
    """,
    "an update by hand": """
        def step(x):
            model(x).mean().backward()
            with tn.no_grad():
                for p in model.parameters():
                    p -= 0.1 * p.grad
                    p.data -= 0.1 * p.grad.data
                    p.grad.zero_()
    """,
    "a write to an argument": "def step(x): return x.mul_(2) + 1",
    "a total kept in a tensor": """
        total = tn.zeros(())
        def step(x): total.add_(train(x).detach())
        def between(i): return total
    """,
    "a closure for the optimizer": """
        def step(x):
            def closure():
                opt.zero_grad()
                (loss := model(x).mean()).backward()
                return loss
            return opt.step(closure)
    """,
    "a gradient penalty": """
        def step(x):
            opt.zero_grad()
            x = x.clone().requires_grad_()
            (slope,) = tn.autograd.grad(model(x).tanh().sum(), x, create_graph=True)
            slope.square().sum().backward()
            opt.step()
    """,
    "a custom Function": """
        class Cube(tn.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                ctx.save_for_backward(x)
                return x**3
            @staticmethod
            def backward(ctx, grad): return 3 * grad * ctx.saved_tensors[0] ** 2
        model[1].register_forward_hook(lambda module, args, y: Cube.apply(y))
        step = train
    """,
    "a custom Op": op("xp.exp(x)"),
    "a custom Op on NumPy's functions": op("np.float32(2) * np.exp(x)"),
    "a custom rule": rule("p -= lr * xp.sign(grad)"),
    "a custom optimizer on tensors": """
        class Mine(optim.Optimizer):
            @tn.no_grad()
            def step(self):
                for group in self.param_groups:
                    for p in group["params"]:
                        if "v" not in self.state[p]: self.state[p]["v"] = tn.zeros_like(p)
                        p.sub_(self.state[p]["v"].mul_(0.5).add_(p.grad), alpha=group["lr"])
        opt = Mine(model.parameters(), dict(lr=0.1))
        def step(x): return train(x, opt)
        def between(i): opt.param_groups[0]["lr"] = 0.1 if i < 5 else 0.01
    """,
}

SCHEDULER = "scheduler = optim.lr_scheduler.ExponentialLR(opt, 0.8)\n"
# Each script, with what its warning must say.
EAGER = {
    "item": ("def step(x): return x * x.sum().item()", "item()"),
    "a branch": ("def step(x): return x if x.sum() > 0 else -x", "a branch"),
    "tolist": ("def step(x): return x.tolist()", "tolist()"),
    "numpy": ("def step(x): return tn.from_numpy(x.numpy() * 2)", "numpy()"),
    "packing": (
        "def step(x): return nn.utils.rnn.pack_padded_sequence(x.reshape(-1, 1), tn.ones(1)).data",
        "the lengths of a packed sequence",
    ),
    "printing": ("def step(x): return str(x)", "print"),
    "print": ("def step(x): return print(end=''), -x", "print"),
    "a clock": ("import time\ndef step(x): return x * (time.time() > 0)", "time.time"),
    "a clock, called from C": (
        "import time\nf = functools.partial(time.time)\ndef step(x): return x * (f() > 0)",
        "does more than compute",
    ),
    "a date": ("import datetime\ndef step(x): return x * datetime.date.today().year", "today"),
    "a file": ("import os\ndef step(x): return x * len(open(os.devnull).read())", "open"),
    "eval": (changing("k = 2", "eval('k')", "globals()['k'] = 3"), "eval"),
    "a context variable": (
        changing(
            "import contextvars as v; c = v.ContextVar('c', default=2)", "c.get()", "c.set(3)"
        ),
        "ContextVar",
    ),
    "a setting of the whole process": (
        "def step(x): return x * len(tn.get_float32_matmul_precision())",
        "precision",
    ),
    "a momentum that cycles, stepped first": (
        "s = optim.lr_scheduler.OneCycleLR(opt, 0.1, 20)\ndef step(x): return s.step(), train(x)",
        "cycle_momentum=False",
    ),
    "a momentum that cycles later": (
        """
        from tinygrad_nn.optim.lr_scheduler import LinearLR, OneCycleLR, SequentialLR
        s = SequentialLR(opt, [LinearLR(opt), OneCycleLR(opt, 0.1, 20)], [5])
        def step(x): return s.step(), train(x)
        """,
        "cycle_momentum=False",
    ),
    "a schedule's formula": (
        changing(
            "s = optim.lr_scheduler.CosineAnnealingWarmRestarts(opt, 5)",
            "s.get_lr()[0]",
            "s.step()",
        ),
        "get_lr",
    ),
    "a later schedule that assigns": (
        """
        from tinygrad_nn.optim.lr_scheduler import LinearLR, SequentialLR
        class Decay(LinearLR):
            def get_lr(self):
                opt.param_groups[0]["weight_decay"] = self.last_epoch
                return super().get_lr()
        s = SequentialLR(opt, [LinearLR(opt), Decay(opt)], [5])
        def step(x): return s.step(), train(x)
        """,
        "Decay.get_lr assigns",
    ),
    "a later schedule that reads a gradient": (
        """
        from tinygrad_nn.optim.lr_scheduler import LambdaLR, LinearLR, SequentialLR
        def factor(epoch): return model[0].bias.grad.norm().item() if epoch else 1
        s = SequentialLR(opt, [LinearLR(opt), LambdaLR(opt, factor)], [5])
        def step(x): return train(x), s.step()
        """,
        "reads a gradient",
    ),
    **{
        f"a schedule's position, as {read}": (
            SCHEDULER + "import operator\nkeys = ['epoch', 'groups']\n"
            f"def step(x): return train(x), scheduler.step(), {read}",
            "advances",
        )
        for read in (
            "getattr(scheduler, 'last_' + keys[0])",
            "[n for n in vars(scheduler).values() if type(n) is int]",
            "'{0.last_epoch}'.format(scheduler)",
            "object.__getattribute__(scheduler, 'last_' + keys[0])",
            "setattr(scheduler, 'last_' + keys[0], 0)",
            "operator.attrgetter('param_' + keys[1])(opt)[0]['lr']",
        )
    },
    **{
        f"{setting}, set for a schedule and put back": (
            SCHEDULER + "c = types.SimpleNamespace(k=0.8)\n"
            f"s = optim.lr_scheduler.{schedule}\nold = {setting}\n"
            f"def step(x):\n {setting} = 0.5\n s.step()\n {setting} = old\n return train(x)",
            "changes",
        )
        for setting, schedule in {
            "c.k": "LambdaLR(opt, lambda i: c.k)",
            "scheduler.gamma": "SequentialLR(opt, [scheduler], [])",
            "s.base_lrs[0]": "CosineAnnealingWarmRestarts(opt, 5)",
        }.items()
    },
    "buffers that depend on the rate": (
        """
        class Mine(optim.SGD):
            def buffers(self, group): return {"momentum_buffer": 0 if group["lr"] < 0.05 else None}
        opt = Mine(model.parameters(), lr=0.1)
        s = optim.lr_scheduler.StepLR(opt, 6)
        def step(x): return train(x, opt), s.step()
        """,
        "advances 'lr'",
    ),
    "an optimizer's number that is None at first": (
        """
        class Mine(optim.Optimizer):
            def numbers(self, group, step): return (None if step < 6 else 0.3,)
            def update(self, group, xp, grad, p, lr): p -= grad * (0.1 if lr is None else lr)
        opt = Mine(model.parameters(), dict(lr=0.1))
        def step(x): return train(x, opt)
        """,
        "not a number",
    ),
    "the place in a cycle": (
        "s = optim.lr_scheduler.CosineAnnealingWarmRestarts(opt, 5)\n"
        "def step(x): return s.step(), x * s.T_cur",
        "T_cur",
    ),
    "the rate of a chained schedule": (
        SCHEDULER + "s = optim.lr_scheduler.SequentialLR(opt, [scheduler], [])\n"
        "def step(x): return s.step(), x * scheduler.get_last_lr()[0]",
        "_last_lr",
    ),
    "a fresh generator": ("def step(x): return x * np.random.RandomState(0).rand()", "RandomState"),
    "a function's globals": (
        changing("k = 2", "train.__globals__['k']", "globals()['k'] = 3"),
        "__globals__",
    ),
    "a part of this package that is not array work": (
        "def step(x): return x * tn.get_num_threads()",
        "get_num_threads",
    ),
    "a weak reference": (
        changing("c = [nn.Tanh()]; r = weakref.ref(c[0])", "bool(r())", "c.clear()"),
        "r, a",
    ),
    "NumPy's clock": (
        "def step(x): return x * (np.datetime64('now').astype(int) > 0)",
        "datetime64",
    ),
    "a write through __setattr__": (
        "class C: last = 0\nc = C()\ndef step(x): object.__setattr__(c, 'last', x * 2)\n"
        "def between(i): return c.last",
        "c.last",
    ),
    "the scheduler's rate, by a bound method": (
        "scheduler = optim.lr_scheduler.StepLR(opt, 6); rate = scheduler.get_last_lr\n"
        "def step(x): return train(x), scheduler.step(), rate()",
        "_last_lr",
    ),
    "a schedule that reads gradients only later": (
        """
        def size(): return float(model[0].bias.grad.norm())
        scheduler = optim.lr_scheduler.LambdaLR(opt, lambda i: 1 if i < 6 else 1 / (1 + size()))
        def step(x): return train(x), scheduler.step()
        """,
        "reads a gradient",
    ),
    "an array that is changed after its use": (
        "def step(x):\n a = np.zeros(3)\n y = x + tn.tensor(a)\n a[0] = 1\n return y",
        "changes a NumPy array",
    ),
    "an array that a tensor writes to": (
        "a = np.zeros(3, 'f'); t = tn.from_numpy(a)\n"
        "def step(x):\n t.copy_(x[0] > 0.95)\n return x * float(a.sum())",
        "share",
    ),
    "a rate that seldom changes, read inside": (
        "scheduler = optim.lr_scheduler.StepLR(opt, 6)\n"
        "def step(x): return train(x), scheduler.step(), dict(opt.param_groups[0])['lr']",
        "advances 'lr'",
    ),
    "a schedule that sets something else": (
        """
        def rate(i):
            if i > 6: model[1].p = 0.0
            return 1
        scheduler = optim.lr_scheduler.LambdaLR(opt, rate)
        def step(x): return scheduler.step(), train(x)
        """,
        "assigns to state",
    ),
    "an error that is caught only later": (
        "def step(x):\n try: return x[(x[0, :1] < -0.9).long() * 9]\n"
        " except IndexError: return -x[:1]",
        "catches",
    ),
    "a mask": ("def step(x): return x[x > 0]", "shape that depends on values"),
    "a counter": ("n = 0\ndef step(x):\n global n\n n += 1\n return x * n", "changes n"),
    "a new global": (
        "def step(x):\n global last\n last = x * 2\ndef between(i): return last",
        "changes last",
    ),
    "a new closure variable": (
        """
        def make():
            def step(x):
                nonlocal last
                last = x * 2
            return step, lambda i: last
            last = None
        step, between = make()
        """,
        "changes last",
    ),
    "a function's attribute": (
        "def step(x):\n step.n += 1\n return x * step.n\nstep.n = 0",
        "changes step.n",
    ),
    "an append": ("log = []\ndef step(x): log.append(x)\ndef between(i): return log", "log"),
    "an append to an argument": (
        "log = []\ndef step(x, log): log.append(x)\ndef call(step, x): return step(x, log), log",
        "an argument",
    ),
    "a hidden state": (
        "model.h = tn.zeros(3)\ndef step(x):\n model.h = model.h + x\n return model.h",
        "model.h",
    ),
    "np.random": ("def step(x): return x * np.random.rand()", "np.random.rand"),
    "random": ("def step(x): return x * random.random()", "random.random, a Random"),
    "an import inside": (
        "def step(x):\n from random import random as draw\n return x * draw()",
        "a Random",
    ),
    "a NumPy generator": (
        "g = np.random.default_rng(0)\ndef step(x): return x * g.random()",
        "g, a Generator",
    ),
    "a new NumPy generator": (
        "def step(x): return x * np.random.default_rng(0).random()",
        "np.random",
    ),
    "an array, changed inside": (
        "a = np.zeros(3)\ndef step(x):\n a[0] += 1\n return x * a",
        "changes a",
    ),
    "an iterator": ("c = itertools.count()\ndef step(x): return x * next(c)", "c, a count"),
    "an iterator's method": (
        "c = itertools.count().__next__\ndef step(x): return x * c()",
        "c, a count",
    ),
    "a thread's own state": (
        "c = threading.local(); c.k = 2\ndef step(x): return x * c.k",
        "c, a _local",
    ),
    "a caught error": (
        "def step(x):\n try: return x[x.argmax()[None]]\n except IndexError: return -x[:1]",
        "catches an error",
    ),
    "reseeding": ("def step(x):\n tn.manual_seed(1)\n return x + tn.rand(3)", "manual_seed"),
    "a scheduled rate, read inside": (
        SCHEDULER + "def step(x): return train(x), scheduler.step(), opt.param_groups[0]['lr']",
        "advances 'lr'",
    ),
    "the scheduler's rate": (
        SCHEDULER + "def step(x): return train(x), scheduler.step(), scheduler.get_last_lr()",
        "_last_lr",
    ),
    "a rate that is set and put back": (
        """
        def step(x):
            opt.param_groups[0]["lr"] = 0.5
            train(x)
            opt.param_groups[0]["lr"] = 0.1
        """,
        "['lr']",
    ),
    "the step count": (
        "def step(x): return train(x) * opt.state[model[0].bias]['step']",
        "advances 'step'",
    ),
    "a new optimizer": (
        "def step(x): return train(x, optim.SGD(model.parameters(), 0.1))",
        "a new SGD",
    ),
    "arithmetic on the rate": (rule("p += -lr / 2 * grad"), "numbers()"),
    "an Op on an array's methods": (op("x.cumsum(0)"), ".cumsum"),
    "an Op on other NumPy functions": (op("np.hypot(x, 1) + np.sort(x)"), "np.hypot"),
    "a gradient hook": (
        "model[0].bias.register_hook(lambda g: -g)\nstep = train",
        "gradient hook",
    ),
    "a forward hook that records": (
        """
        seen = {}
        model[0].register_forward_hook(lambda module, args, y: seen.update(y=y))
        step = train
        def between(i): return seen
        """,
        "changes seen",
    ),
    "a global that never settles": (
        "k = 0\ndef step(x): return x * k\ndef between(i): globals()['k'] += 1",
        "k keeps changing",
    ),
    "an argument's attribute": (
        "def step(x): return x * x.k\ndef call(step, x):\n x.k = x.sum().item()\n return step(x)",
        "attributes",
    ),
    "arguments that overlap": (
        "def step(a, b): return a.mul_(2) + b\ndef call(step, x): return step(x[:, 1:], x[:, :2])",
        "share",
    ),
    "a view of an argument": ("def step(x): return x[0]", "clone()"),
    "an object as the result": (
        "def step(x): return types.SimpleNamespace(y=-x)\ndef call(step, x): return step(x).y",
        "SimpleNamespace",
    ),
}


@scripts(FOLLOWED)
def test_a_change_between_calls_is_followed_and_replay_goes_on(name):
    stats, warned = compare(FOLLOWED[name])
    assert not warned, stats
    assert stats.replays >= CALLS - 4, stats


@scripts(ORDINARY)
def test_ordinary_code_replays(name):
    stats, warned = compare(ORDINARY[name])
    assert not warned, stats
    assert stats.replays >= CALLS - (5 if name == "train() inside" else 3), stats


@scripts(EAGER)
def test_what_cannot_be_replayed_runs_eagerly_with_one_warning_that_says_why(name):
    script, cause = EAGER[name]
    stats, (warning,) = compare(script)
    assert cause in str(warning.message)
    assert warning.filename == "<string>"
    assert stats.replays == 0 < stats.eager


@pytest.mark.parametrize(
    "owner, name",
    [(nn.Tanh, "forward"), (nn.Tanh, "__call__"), (tn.Tensor, "__neg__"), (tn, "exp")],
)
def test_a_patch_to_this_package_is_followed(owner, name, monkeypatch):
    layer, x = nn.Tanh(), tn.ones(2)

    def function(x):
        return tn.exp(-layer(x))

    step = tn.compile(function, fuse=False)
    before = [step(x) for _ in range(3)][-1]
    monkeypatch.setattr(owner, name, lambda *args: args[-1] * 2)
    assert not tn.equal(function(x), before)
    assert_same([step(x), step(x)], [function(x)] * 2)
    assert step.stats.replays == 3


def test_a_column_of_a_table_is_read_afresh():
    frame = pytest.importorskip("pandas").DataFrame({"k": [1.0]})
    step = tn.compile(lambda x: x * tn.tensor(frame["k"].values), fuse=False)
    with pytest.warns(CompileWarning):
        for k in (1.0, 1.0, 1.0, 1.0, 2.0):
            frame["k"] = [k]
            assert step(tn.ones(1)).item() == k


def test_a_schedule_that_is_given_another_optimizer_is_followed():
    compare("""
        other = optim.SGD([tn.ones(1)], lr=0.5)
        s, group = optim.lr_scheduler.ExponentialLR(opt, 0.8), other.param_groups[0]
        def step(x): return s.step(), x * group["lr"]
        def between(i):
            if i == 5: s.optimizer = other
    """)


def test_a_schedule_that_begins_to_read_gradients_in_a_replay_is_an_error():
    script = """
        def size(i): return 1 + sum(p.grad.norm() for p in model.parameters() if p.grad is not None)
        s = optim.lr_scheduler.LambdaLR(opt, lambda i: 1)
        def step(x): return train(x), s.step()
        def between(i):
            if i == 5: s.lr_lambdas[0] = size
    """
    with pytest.raises(RuntimeError, match="read a gradient in the middle"):
        run(script, compiled=True)


@pytest.mark.parametrize("change", ["t.fill_(i)", "opt.zero_grad()"])
def test_a_schedule_that_begins_to_change_a_tensor_in_a_replay_is_an_error(change):
    script = f"""
        class Helper:
            def act(self, i): {change}
        t, helper = tn.ones(()), Helper()
        s = optim.lr_scheduler.LambdaLR(opt, lambda i: i < 6 or helper.act(i) or 1)
        def step(x): return train(x * t), s.step()
    """
    with pytest.raises(RuntimeError, match="changed a tensor"):
        run(script, compiled=True)


def test_nadam_goes_on_replaying_when_its_count_is_reset():
    stats, warned = compare("""
        opt = optim.NAdam(model.parameters(), lr=0.1)
        s = optim.lr_scheduler.LambdaLR(opt, lambda i: 1 / (1 + i))
        def step(x): return train(x, opt), s.step()
        def between(i):
            if i == 5: opt.state[model[0].weight]["step"] = 0
    """)
    assert not warned and stats.replays == CALLS - 2


def test_a_schedule_that_changes_the_model_in_a_replay_is_an_error():
    model = nn.Linear(1, 1)
    optimizer = optim.SGD(model.parameters())
    scheduler = optim.lr_scheduler.LambdaLR(optimizer, lambda i: i < 4 or bool(model.eval()))
    step = tn.compile(lambda x: (scheduler.step(), x * model.training), fuse=False)
    with pytest.raises(RuntimeError, match=r"changed model\.training in the middle"):
        for _ in range(5):
            step(tn.ones(1))


def test_a_tensor_rate_that_the_step_writes_takes_effect_at_once(fuse, must_replay):
    w, rate = nn.Parameter(tn.zeros(1)), tn.tensor(1.0)
    optimizer = optim.SGD([w], lr=rate)

    @tn.compile(fuse=fuse)
    def step(x):
        rate.mul_(0.5)
        optimizer.zero_grad()
        (w * x).sum().backward()
        optimizer.step()

    for _ in range(6):
        step(tn.ones(1))
    assert (w.item(), step.stats.replays) == (2**-6 - 1, 4)


def test_a_common_shape_replays_after_many_rare_ones():
    step = tn.compile(lambda scale, batch: batch.sum() * scale, fuse=False)
    with pytest.warns(CompileWarning, match="shape or kind of batch keeps changing; pad it"):
        for n in [*range(1, 100), *[132] * 200]:
            step(2, tn.ones(n))
    assert step.stats.replays > 190


@pytest.mark.parametrize(
    "sizes, most",
    [(list(range(1, 80)) * 12, 64), (np.repeat(range(1, 120), 9).tolist(), 65), (range(1, 200), 8)],
    ids=["in turn", "in runs", "always new"],
)
def test_shapes_that_keep_changing_are_seldom_traced(sizes, most):
    step = tn.compile(lambda x: x.sum(), fuse=False)
    with pytest.warns(CompileWarning):
        for n in sizes:
            assert step(tn.ones(n)).item() == n
    assert step.stats.traces <= most


def test_batches_of_many_lengths_all_replay(must_replay):
    step = tn.compile(lambda x: x.sum(), fuse=False)
    for n in list(range(1, 41)) * 5:
        assert step(tn.ones(n)).item() == n
    assert step.stats.traces == 40 and step.stats.eager == 32


def test_fullgraph_makes_a_fall_back_an_error():
    step = tn.compile(lambda x: x * x.sum().item(), fullgraph=True, mode="max-autotune")
    for _ in range(2):
        with pytest.raises(RuntimeError, match="item"):
            step(tn.ones(2))


def test_any_failure_to_build_kernels_falls_back_unless_fusion_was_asked_for(monkeypatch):
    native = pytest.importorskip("tinygrad_nn.compiler.cpu")
    monkeypatch.setattr(native, "bundle", lambda steps: 1 / 0)
    x, step, strict = tn.ones(2), tn.compile(lambda x: -x), tn.compile(lambda x: -x, fuse=True)
    with pytest.warns(RuntimeWarning, match="without fusion"):
        assert [step(x).sum().item() for _ in range(3)] == [-2] * 3
    with pytest.raises(ZeroDivisionError):
        strict(x), strict(x)
