"""PyTorch programs run unedited, and a name that is left out says so."""

import importlib
import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import tinygrad_nn as tn
from tinygrad_nn.left_out import ADVICE

ROOT = str(Path(tn.__file__).parents[1])


def python(*arguments, cwd=None):
    env = os.environ | {"PYTHONPATH": ROOT, "MPLBACKEND": "agg"}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=env, cwd=cwd)


def output(*arguments, cwd=None):
    run = python(*arguments, cwd=cwd)
    assert run.returncode == 0, run.stderr
    return run.stdout


@pytest.fixture
def lesson(tmp_path):
    """A script with a helper module, as a course has them."""
    (tmp_path / "models.py").write_text(
        textwrap.dedent("""
        import torch.nn as nn
        import torch.nn.functional as F
        from torch.nn.parameter import Parameter

        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.embed, self.rnn = nn.Embedding(9, 6), nn.LSTM(6, 8, batch_first=True)
                self.out = nn.Linear(8, 3)
                nn.init.xavier_normal_(self.out.weight)
                assert type(self.out.weight) is Parameter

            def forward(self, x):
                return F.log_softmax(self.out(self.rnn(self.embed(x))[0][:, -1]), dim=1)
        """)
    )
    (tmp_path / "lesson.py").write_text(
        textwrap.dedent("""
        import sys
        import torch
        from torch import nn, optim
        from torch.distributions.categorical import Categorical
        from torch.utils.data import DataLoader, TensorDataset, random_split
        from models import Net

        if __name__ == "__main__":
            assert torch.__version__.startswith("2.13") and torch.__version__ >= "2.9"
            assert (1, 0) < torch.__version__ < "10.0" and torch.version.cuda is None
            torch.manual_seed(int(sys.argv[2]))
            x = torch.randint(9, (80, 5))
            train, test = random_split(TensorDataset(x, x[:, -1] % 3), [64, 16])
            model = Net()
            optimizer = optim.Adam(model.parameters(), lr=0.02)
            for epoch in range(2):
                for x, y in DataLoader(train, batch_size=16, shuffle=True):
                    optimizer.zero_grad()
                    loss = nn.NLLLoss()(model(x), y)
                    loss.backward()
                    optimizer.step()
                    print(loss.item())
                for x, _ in DataLoader(test, batch_size=16):
                    print(*Categorical(logits=model(x)).sample().tolist())
        """)
    )
    return tmp_path / "lesson.py"


@pytest.mark.slow
def test_a_seeded_lesson_prints_what_it_does_on_pytorch(lesson):
    pytest.importorskip("torch")
    ours, theirs = (
        [float(word) for word in output(*door, lesson, "--seed", 3).split()]
        for door in (["-m", "tinygrad_nn"], [])
    )
    assert len(ours) == 40 and ours == pytest.approx(theirs, rel=1e-5)


def test_a_module_runs_as_a_script_does(lesson):
    as_module = output("-m", "tinygrad_nn", "-m", "lesson", "--seed", 3, cwd=lesson.parent)
    assert as_module == output("-m", "tinygrad_nn", "lesson.py", "--seed", 3, cwd=lesson.parent)


def test_the_command_passes_on_the_exit_status_and_explains_itself(tmp_path):
    (tmp_path / "exits.py").write_text("import sys; sys.exit(int(sys.argv[1]))")
    assert python("-m", "tinygrad_nn", tmp_path / "exits.py", 7).returncode == 7
    assert "script.py [arguments]" in python("-m", "tinygrad_nn").stderr
    assert "no file absent.py" in python("-m", "tinygrad_nn", "absent.py").stderr


def test_each_name_is_the_same_object_and_compiles():
    script = """if True:
        import tinygrad_nn.as_torch, importlib.util, pickle, sys
        import torch, torchvision, torch.optim.lr_scheduler, torchvision.transforms as T
        import tinygrad_nn as tn
        from torch import distributions, save
        from torch.utils.data.dataset import Dataset
        assert torch.Tensor is tn.Tensor and Dataset is tn.utils.data.Dataset
        assert torch.nn.parallel.DataParallel is tn.nn.DataParallel
        assert torchvision is tn.vision and T is tn.vision.transforms and save is tn.save
        assert tn.nn.__spec__.name == "tinygrad_nn.nn" and tn.__version__ != torch.__version__
        assert importlib.util.find_spec("torch") and pickle.loads(pickle.dumps(torch.ones(1))) == 1
        step = torch.compile(lambda x: torch.nn.functional.relu(torch.exp(x)) + torch.rand(1))
        assert len({step(torch.ones(1)).item() for _ in range(3)}) == 3 and step.stats.replays == 2
        lines = "import torch.jit", "from torch import jit", "from torch.nn import Conv3d"
        for line in *lines, "from torch.cuda.amp import autocast", "from torch.cuda import amp":
            try:
                exec(line)
            except ImportError as error:
                print(error)
    """
    assert output("-c", script).count("is left out. ") == 5


def test_libraries_that_look_for_torch_still_work():
    for library in ("matplotlib", "sklearn", "huggingface_hub"):
        pytest.importorskip(library)
    script = """if True:
        import tinygrad_nn.as_torch, torch
        import matplotlib.pyplot as plt
        from huggingface_hub import ModelCard, PyTorchModelHubMixin, hf_hub_download
        from sklearn import decomposition, metrics, model_selection
        x, y = torch.rand(10, 4), torch.arange(10) % 2
        plt.plot(x[:, 0], y), plt.scatter(x[:, 0], x[:, 1], c=y), plt.imshow(x), plt.hist(x[0])
        plt.gcf().canvas.draw()
        train, _ = model_selection.train_test_split(x, test_size=2)
        print(type(train).__name__, decomposition.PCA(2).fit_transform(train).shape)
        print(metrics.accuracy_score(y, y), metrics.confusion_matrix(y, y).trace())
    """
    assert output("-c", script).split() == ["Tensor", "(8,", "2)", "1.0", "10"]


def test_it_refuses_once_the_real_pytorch_is_imported():
    pytest.importorskip("torch")
    finders = list(sys.meta_path)
    with pytest.raises(ImportError, match=r"real torch is already imported.*Restart"):
        importlib.import_module("tinygrad_nn.as_torch")
    assert sys.meta_path == finders


def namespace(name):
    return importlib.import_module(f"tinygrad_nn.{name}".rstrip("."))


@pytest.mark.parametrize("where", ADVICE)
def test_a_name_that_is_left_out_says_what_to_use(where):
    for patterns, advice in ADVICE[where].items():
        for name in re.sub(r"[*?]|\[.*\]", "X", patterns).split():
            with pytest.raises(AttributeError) as caught:
                getattr(namespace(where), name)
            assert str(caught.value).endswith(f".{name} is left out. {advice}")


@pytest.mark.parametrize(
    "where",
    [
        *ADVICE, "nn.init", "nn.utils", "distributions", "linalg", "utils", "backends", "vision.io",
        "vision.utils", "vision.transforms.functional",
    ],
)  # fmt: skip
def test_any_other_name_is_said_to_be_left_out_if_pytorch_has_it(where):
    with pytest.raises(AttributeError, match=r"no attribute '_absent'\. If PyTorch has it"):
        namespace(where)._absent  # noqa: B018
