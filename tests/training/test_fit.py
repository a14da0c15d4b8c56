import copy
import math
import random
import signal
import threading
import warnings

import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn import compiler, errors, nn, optim, training
from tinygrad_nn.nn import functional as F
from tinygrad_nn.optim import lr_scheduler
from tinygrad_nn.training import Diverged, accuracy, evaluate
from tinygrad_nn.utils.data import BatchSampler, DataLoader, RandomSampler, TensorDataset

METRICS = {"accuracy": accuracy}


def task(seed=0, device="cpu", generator=None, lr=0.05):
    """A model, its optimizer, and loaders whose last batch is short."""
    source = tn.Generator().manual_seed(7)
    x = tn.randn(70, 4, generator=source)
    y = (x[:, 0] + x[:, 1] > 0).long()
    tn.manual_seed(seed)
    layers = nn.Linear(4, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Dropout(0.1), nn.Linear(8, 2)
    model = nn.Sequential(*layers).to(device)
    train = DataLoader(TensorDataset(x[:52], y[:52]), 8, shuffle=True, generator=generator)
    validation = DataLoader(TensorDataset(x[52:], y[52:]), 8)
    return model, optim.Adam(model.parameters(), lr), train, validation


def fit(model, optimizer, train, validation=None, loss=F.cross_entropy, **options):
    return tn.fit(model, loss, optimizer, train, validation, **{"progress": False} | options)


def weights(model):
    return {name: x.tolist() for name, x in model.state_dict().items()}


def on_call(n, action):
    """Cross-entropy that passes through `action` on the nth step."""
    calls = []

    def loss(scores, labels):
        calls.extend([1] * tn.is_grad_enabled())
        value = F.cross_entropy(scores, labels)
        return action(value) if len(calls) == n and tn.is_grad_enabled() else value

    return loss


def ctrl_c(value):
    signal.raise_signal(signal.SIGINT)
    return value


@pytest.fixture
def keyboard():
    """A job in the background starts with Ctrl-C ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize("every", ["epoch", "step"])
def test_it_equals_the_loop_written_by_hand(device, every):
    model, optimizer, train, held_out = task(device=device)
    schedule, losses = lr_scheduler.ExponentialLR(optimizer, 0.9), []
    for _ in range(2):
        total = 0
        for x, y in train:
            optimizer.zero_grad()
            loss = F.cross_entropy(model(x.to(device)), y.to(device))
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 0.5)
            optimizer.step()
            total += loss.item() * len(y)
            if every == "step":
                schedule.step()
        if every == "epoch":
            schedule.step()
        losses.append(total / 52)
        list(held_out)  # As in PyTorch, each pass of any loader draws a seed.

    twin, optimizer, *loaders = task(device=device)
    schedule = lr_scheduler.ExponentialLR(optimizer, 0.9)
    options = {"scheduler": schedule, "schedule_every": every, "max_grad_norm": 0.5}
    history = fit(twin, optimizer, *loaders, epochs=2, **options)
    assert weights(twin) == weights(model)
    assert history["loss"] == pytest.approx(losses)
    assert history["lr"] == pytest.approx([0.05, 0.05 * 0.9 ** (7 if every == "step" else 1)])
    assert not twin.training and history.stopped == "finished"


def test_it_learns_and_shows_its_progress(capsys):
    history = fit(*task(), epochs=10, metrics=METRICS, progress=True)
    assert list(history) == ["loss", "accuracy", "val_loss", "val_accuracy", "lr"]
    assert history["val_accuracy"][-1] > 0.85
    shown = capsys.readouterr().err
    assert "epoch 10/10" in shown and "70/70" in shown and "val_accuracy=" in shown


def test_evaluate_weights_batches_by_size_and_leaves_each_mode_as_it_was():
    model, _, _, validation = task()
    model[1].eval()
    found = evaluate(model, F.cross_entropy, validation, METRICS)
    assert model.training and not model[1].training
    x, y = validation.dataset.tensors
    scores = model.eval()(x)
    expected = {"loss": F.cross_entropy(scores, y).item(), "accuracy": accuracy(scores, y).item()}
    assert found == pytest.approx(expected)


def test_a_part_that_was_put_in_eval_mode_stays_so():
    model, *rest = task()
    model[1].eval()
    fit(model, *rest, epochs=2)
    assert model[1].running_mean.tolist() == [0] * 8


def test_accuracy_takes_class_scores_or_logits_and_refuses_other_shapes():
    labels = tn.tensor([0, 1, 1, 1])
    logits = tn.tensor([-1.0, 2.0, 3.0, -4.0])
    assert accuracy(logits, labels) == accuracy(logits[:, None], labels[:, None]) == 0.75
    assert accuracy(tn.stack([-logits, logits], 1), labels) == 0.75
    with pytest.raises(ValueError, match=r"\(4, 1\) do not fit labels \(4,\)"):
        accuracy(logits[:, None], labels)


@pytest.mark.parametrize(("monitor", "mode"), [("val_loss", None), ("val_accuracy", "max")])
def test_early_stopping_restores_the_best_weights(monitor, mode):
    model, optimizer, train, validation = task(lr=0.2)
    options = {"patience": 3, "monitor": monitor, "mode": mode, "metrics": METRICS}
    history = fit(model, optimizer, train, validation, epochs=60, **options)
    scores = history[monitor]
    assert history.stopped == "early" and len(scores) == history.best_epoch + 3
    assert scores.index((max if mode else min)(scores)) + 1 == history.best_epoch
    again = evaluate(model, F.cross_entropy, validation)["loss"]
    assert again == history["val_loss"][history.best_epoch - 1]


def test_a_gain_below_min_delta_does_not_count():
    history = fit(*task(), epochs=9, patience=2, min_delta=10)
    assert (history.best_epoch, len(history["loss"])) == (1, 3)


def test_a_plateau_schedule_sees_the_monitored_score():
    model, optimizer, *loaders = task()
    schedule = lr_scheduler.ReduceLROnPlateau(optimizer, threshold=0)
    history = fit(model, optimizer, *loaders, epochs=3, scheduler=schedule)
    assert schedule.best == min(history["val_loss"])


@pytest.mark.parametrize("own_generator", [False, True])
@pytest.mark.parametrize("patience", [None, 2])
def test_a_run_resumed_after_ctrl_c_equals_an_unbroken_one(
    tmp_path, keyboard, device, own_generator, patience
):
    def run(seed, **options):
        generator = tn.Generator().manual_seed(seed) if own_generator else None
        model, optimizer, *loaders = task(seed, device, generator, lr=0.2)
        options |= {"scheduler": lr_scheduler.StepLR(optimizer, 2, 0.5), "patience": patience}
        history = fit(model, optimizer, *loaders, epochs=6, metrics=METRICS, **options)
        return weights(model), history, history.best_epoch, history.stopped

    saving = {"checkpoint": tmp_path / "run.safetensors", "resume": True}
    with pytest.warns(UserWarning, match="Ctrl-C in epoch 3"):
        run(0, loss=on_call(17, ctrl_c), **saving)
    unbroken = run(0)
    assert run(1, **saving) == unbroken
    assert run(2, **saving) == unbroken


class Annealed(nn.Module):
    """Has extra state that it changes in place, and a generator of its own."""

    def __init__(self, seed, device):
        super().__init__()
        self.noise = tn.Generator().manual_seed(seed)
        self.state = {"calls": [0], "shift": tn.zeros(2, device=device)}

    def forward(self, x):
        if self.training:
            self.state["calls"][0] += 1
            self.state["shift"] += tn.rand(2, generator=self.noise).to(x.device) / 10
        return x * (1 + self.state["calls"][0] / 50) + self.state["shift"]

    def get_extra_state(self):
        return self.state

    def set_extra_state(self, state):
        self.state = state


class Adapter(nn.Linear):
    def state_dict(self, *args, **kwargs):
        state = super().state_dict(*args, **kwargs)
        return {key: x for key, x in state.items() if key.endswith("bias")}


class Tempered(nn.Module):
    def __init__(self, device):
        super().__init__()
        self.scale = nn.Parameter(tn.ones((), device=device))
        self.shift = tn.zeros(2, device=device, requires_grad=True)  # No module lists this one.

    def forward(self, scores, labels):
        return F.cross_entropy(scores * self.scale + self.shift, labels)


class Averaged(optim.Optimizer):
    def step(self):
        for p in self.param_groups[0]["params"]:
            if p.grad is not None:
                state = self.state[p]
                state["mean"] = state.get("mean", 0) / 2 + p.grad.double()
                p.data = p.data - self.param_groups[0]["lr"] * state["mean"].float()


class Jittered(TensorDataset):
    def __getitem__(self, index):
        x, y = super().__getitem__(index)
        return x + (random.random() + np.random.rand()) / 10, y


def custom_task(seed, device):
    """Every part keeps state in a way of its own."""
    _, _, train, validation = task()
    random.seed(seed), np.random.seed(seed)
    frozen = Adapter(4, 4)
    frozen.weight.requires_grad_(False)
    tn.manual_seed(seed)
    frozen.bias.data.normal_()
    model = nn.Sequential(frozen, nn.Linear(4, 2), Annealed(seed, device)).to(device)
    loss = Tempered(device)
    optimizer = Averaged([*model.parameters(), loss.scale, loss.shift], {"lr": 0.4})
    order = RandomSampler(train.dataset, generator=tn.Generator().manual_seed(seed))
    train = DataLoader(
        Jittered(*train.dataset.tensors), batch_sampler=BatchSampler(order, 8, False)
    )
    return model, optimizer, train, validation, loss


@pytest.mark.parametrize("patience", [None, 9])
def test_a_run_of_custom_parts_resumes_as_an_unbroken_one(tmp_path, device, patience):
    def run(seed, epochs, **options):
        model, optimizer, *rest = custom_task(seed, device)
        history = fit(model, optimizer, *rest, epochs=epochs, patience=patience, **options)
        trained = [p.tolist() for p in optimizer.param_groups[0]["params"]]
        return history, trained, repr(model[2].state)

    saving = {"checkpoint": tmp_path / "run", "resume": True}
    run(0, 2, **saving)
    assert run(1, 4, **saving) == run(2, 4, **saving) == run(0, 4)


def test_early_stopping_restores_extra_state_and_what_is_trained_beside_the_model():
    model, optimizer, train, validation, loss = custom_task(0, "cpu")
    history = fit(model, optimizer, train, validation, loss, epochs=30, patience=2)
    assert history.stopped == "early" and model[2].state["calls"] == [7 * history.best_epoch]
    assert evaluate(model, loss, validation)["loss"] == min(history["val_loss"])


def test_a_checkpoint_without_the_newer_entries_resumes(tmp_path):
    saving = {"checkpoint": tmp_path / "run", "resume": True, "patience": 9}
    fit(*task(), epochs=1, **saving)
    saved = tn.load(tmp_path / "run")
    tn.save({name: x for name, x in saved.items() if "other" not in name}, tmp_path / "run")
    model, *rest = task(1)
    model[2].unused = Annealed(0, "cpu")  # The file has no extra state for it.
    assert fit(model, *rest, epochs=3, **saving) == fit(*task(), epochs=3, patience=9)


@pytest.mark.parametrize("misfit", ["model", "optimizer"])
def test_a_checkpoint_that_does_not_fit_changes_no_part(tmp_path, misfit):
    saving = {"checkpoint": tmp_path / "run", "resume": True}
    fit(*task(), epochs=1, **saving)
    model, optimizer, *loaders = task(1, lr=0.5)
    if misfit == "model":
        model.register_buffer("new", tn.ones(1))
    else:
        optimizer.param_groups[0]["params"].pop()
    before = weights(model), optimizer.state_dict()
    with pytest.raises((RuntimeError, ValueError), match=r"Missing|saved groups"):
        fit(model, optimizer, *loaders, epochs=2, **saving)
    assert (weights(model), optimizer.state_dict()) == before


@pytest.mark.parametrize("weighted", [False, True])
def test_scores_with_class_weights_or_padding_do_not_depend_on_the_batches(weighted, device):
    x, y = tn.randn(12, 3, device=device), tn.tensor([0] * 4 + [1, 2, 2, 2] + [2] * 4).to(device)
    weight = tn.tensor([1.0, 9.0, 5.0], device=device) if weighted else None
    model, loss = nn.Linear(3, 3).to(device), nn.CrossEntropyLoss(weight, ignore_index=2)
    expected = {"loss": loss(model(x), y).item(), "accuracy": accuracy(model(x)[:5], y[:5]).item()}
    data = DataLoader(TensorDataset(x, y), 4)
    assert evaluate(model, loss, data, METRICS) == pytest.approx(expected)
    still = optim.SGD(model.parameters(), 0)
    history = fit(model, still, data, loss=loss, epochs=1, metrics=METRICS)
    assert {name: history[name][0] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize("loss", [nn.BCELoss(), F.binary_cross_entropy])
def test_accuracy_beside_a_loss_on_probabilities_reads_probabilities(loss):
    batch = tn.tensor([-2.0, -1, 1, 2]), tn.tensor([0.0, 0, 1, 0])
    assert evaluate(nn.Sigmoid(), loss, [batch], METRICS)["accuracy"] == 0.75


def test_a_checkpoint_is_never_overwritten_or_misread(tmp_path):
    path = tmp_path / "run.safetensors"
    fit(*task(), epochs=1, checkpoint=path)
    with pytest.raises(FileExistsError, match="resume=True"):
        fit(*task(), epochs=1, checkpoint=path)
    with pytest.raises(ValueError, match="from a run with scores"):
        fit(*task(), epochs=2, checkpoint=path, resume=True, metrics=METRICS)
    tn.save(task()[0].state_dict(), path)
    with pytest.raises(ValueError, match="not a checkpoint that fit wrote"):
        fit(*task(), epochs=2, checkpoint=path, resume=True)
    with pytest.raises(FileNotFoundError, match="no directory"):
        fit(*task(), epochs=1, checkpoint=tmp_path / "missing" / "run")


def test_ctrl_c_finishes_the_step_and_returns(keyboard):
    model, optimizer, *loaders = task()
    with pytest.warns(UserWarning, match="Ctrl-C"):
        history = fit(model, optimizer, *loaders, loss=on_call(10, ctrl_c), epochs=5)
    assert history.stopped == "interrupted" and len(history["loss"]) == 1
    assert {state["step"] for state in optimizer.state.values()} == {10}
    assert not model.training and signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_second_ctrl_c_raises_at_once(keyboard):
    with pytest.raises(KeyboardInterrupt):
        fit(*task(), loss=on_call(2, lambda value: ctrl_c(ctrl_c(value))), epochs=1)


def test_it_runs_outside_the_main_thread():
    found = []
    thread = threading.Thread(target=lambda: found.append(fit(*task(), epochs=1)))
    thread.start()
    thread.join()
    assert len(found[0]["loss"]) == 1


@pytest.mark.parametrize(
    ("step", "spoil", "what", "kept"),
    [
        (2, lambda value: value * math.nan, "the loss .* epoch 1", 0),
        (17, lambda value: value * math.inf, "the loss .* epoch 3", 1),
        (21, lambda value: value + (value * 0).sqrt(), "a weight .* epoch 3", None),
    ],
)
def test_a_value_that_is_not_finite_stops_it_and_leaves_sound_weights(
    device, step, spoil, what, kept
):
    model, optimizer, *loaders = task(device=device)
    with pytest.raises(Diverged, match=what) as caught:
        fit(model, optimizer, *loaders, loss=on_call(step, spoil), epochs=5)
    assert len(caught.value.history["loss"]) == (step - 1) // 7
    left = weights(model)
    assert math.isfinite(fit(model, optimizer, *loaders, epochs=1)["loss"][0])
    if kept is not None:
        twin, *rest = task(device=device)
        fit(twin, *rest, epochs=kept)
        assert left == weights(twin)


def test_a_slow_explosion_goes_back_to_before_it_began():
    model, x = nn.Linear(1, 1), tn.tensor([[1.0], [2.0]])
    first = copy.deepcopy(model)
    with pytest.raises(Diverged, match="before epoch 1"):
        fit(model, optim.SGD(model.parameters(), 10), [(x, x)], loss=F.mse_loss, epochs=100)
    assert weights(model) == weights(first)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epochs": -1}, "epochs"),
        ({"patience": 0}, "patience"),
        ({"min_delta": -1}, "min_delta"),
        ({"metrics": [accuracy]}, "as a dict"),
        ({"monitor": "val_acc"}, "monitor must be one of"),
        ({"monitor": "accuracy", "metrics": METRICS}, "mode='min' or 'max'"),
        ({"metrics": {"loss": accuracy}}, "cannot be named"),
        ({"schedule_every": "batch"}, "schedule_every"),
        ({"resume": True}, "needs a checkpoint"),
    ],
)
def test_a_bad_option_is_named_and_changes_nothing(options, message):
    model, *rest = task()
    before = weights(model)
    with pytest.raises(ValueError, match=message):
        fit(model, *rest, **{"epochs": 1} | options)
    assert weights(model) == before


def test_parts_that_do_not_belong_together_are_refused():
    (model, optimizer, train, _), other = task(), task()[1]
    with pytest.raises(ValueError, match="loss is a class"):
        tn.fit(model, nn.CrossEntropyLoss, optimizer, train, epochs=1)
    with pytest.raises(ValueError, match="another model"):
        fit(model, other, train, epochs=1)
    with pytest.raises(ValueError, match="another optimizer"):
        fit(model, optimizer, train, epochs=1, scheduler=lr_scheduler.StepLR(other, 1))
    with pytest.raises(ValueError, match="needs mode='min'"):
        plateau = lr_scheduler.ReduceLROnPlateau(optimizer, "max")
        fit(model, optimizer, train, epochs=1, scheduler=plateau)


def test_data_that_is_not_batches_is_refused():
    model, optimizer, train, _ = task()
    with pytest.raises(TypeError, match="wrap it in a DataLoader"):
        fit(model, optimizer, train.dataset, epochs=1)
    with pytest.raises(TypeError, match=r"\[\(x, y\)\]"):
        fit(model, optimizer, train.dataset.tensors, epochs=1)
    with pytest.raises(ValueError, match="an iterator runs out"):
        fit(model, optimizer, iter(train), epochs=2)


@pytest.fixture
def compiled(monkeypatch):
    """The steps that `fit` has compiled."""
    steps, real = [], compiler.compile
    monkeypatch.setattr(compiler, "compile", lambda step: steps.append(real(step)) or steps[-1])
    return steps


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("compile", [True, None])
def test_a_compiled_run_equals_an_eager_one(compiled, monkeypatch, compile):
    def run(compile):
        model, _, *loaders = task()
        optimizer = optim.SGD(model.parameters(), 0.1, momentum=0.9)
        options = {"scheduler": lr_scheduler.StepLR(optimizer, 5, 0.5), "schedule_every": "step"}
        return fit(
            model, optimizer, *loaders, epochs=4, metrics=METRICS, compile=compile, **options
        )

    eager = run(None)
    assert not compiled
    monkeypatch.setattr(training.steps, "compiling_pays", lambda *_: True)
    for name, values in run(compile).items():
        assert values == pytest.approx(eager[name], rel=1e-4)
    assert compiled[0].stats.replays > 15


def test_a_step_that_cannot_be_compiled_warns_only_if_that_was_asked_for(monkeypatch):
    monkeypatch.setattr(training.steps, "compiling_pays", lambda *_: True)
    options = {"epochs": 2, "metrics": {"top": lambda scores, _: scores.max().item()}}
    with warnings.catch_warnings(action="error"):
        quiet = fit(*task(), **options)
    with pytest.warns(errors.CompileWarning):
        assert fit(*task(), compile=True, **options) == quiet


def test_the_history_plots_itself(tmp_path):
    pytest.importorskip("matplotlib").use("agg")
    history = fit(*task(), epochs=2, metrics=METRICS)
    figure = history.plot(tmp_path / "history.png")
    assert [ax.get_ylabel() for ax in figure.axes] == ["loss", "accuracy"]
    assert list(figure.axes[0].lines[1].get_ydata()) == history["val_loss"]
    assert (tmp_path / "history.png").read_bytes().startswith(b"\x89PNG")
