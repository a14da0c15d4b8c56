"""On a GPU a failed check holds back updates, and raises at the next read."""

import pytest

import tinygrad_nn as tn
import tinygrad_nn.nn.functional as F
from tests.gpu.steps import prepared, training_step
from tinygrad_nn import nn, optim


def on(device, *lists):
    return [tn.tensor(values, device=device) for values in lists]


@pytest.mark.parametrize(
    "read", [tn.Tensor.tolist, tn.Tensor.cpu, repr, tn.cuda.synchronize, tn.from_dlpack]
)
@pytest.mark.parametrize(
    "bad",
    [
        lambda x, i: x[i],
        lambda x, i: x[:, -i],
        lambda x, i: x.gather(0, i[None]),
        lambda x, i: F.cross_entropy(x, i),
        lambda x, i: F.nll_loss(x, i),
        lambda x, i: F.embedding(i, x),
        lambda x, i: F.one_hot(i, 3),
        lambda x, i: F.binary_cross_entropy(x + 1, x),
        lambda x, i: tn.bernoulli(x + 1),
    ],
)
def test_the_cpus_error_is_raised_at_the_next_read_and_only_once(bad, read, cuda):
    data = [[0.5, 0.5], [0.5, 0.5]], [1, 7]
    with pytest.raises((IndexError, ValueError)) as at_once:
        bad(*on("cpu", *data))
    x, i = on(cuda, *data)
    bad(x, i)
    with pytest.raises(at_once.type) as late:
        read(x)
    assert repr(late.value) == repr(at_once.value)
    assert x.tolist() == data[0]


def test_the_first_failure_is_the_one_reported(cuda):
    x, good, first, second = on(cuda, [1.0, 2.0], [0, 1], [0, 5, 6], [9])
    x[good], x.index_select(0, first), x[second], x[good]
    with pytest.raises(IndexError, match="index_select: index 5 "):
        x.tolist()


def test_an_ignored_label_is_no_failure(cuda):
    x, labels = on(cuda, [[0.0, 0.0], [1.0, 5.0]], [1, -100])
    assert F.cross_entropy(x, labels).item() == pytest.approx(0.693147)


@pytest.mark.parametrize("sparse", [False, True], ids=["dense", "sparse"])
def test_nothing_is_learnt_from_a_bad_step_until_it_is_reported(sparse, how, cuda):
    model = nn.Sequential(nn.Embedding(4, 3, sparse=sparse), nn.BatchNorm1d(3)).to(cuda)
    optimizer = optim.Adagrad(model.parameters())
    step = training_step(model, optimizer, how)
    ids, labels, bad_ids, bad_labels = on(cuda, [0, 3, 3], [0, 1, 2], [0, 4, 1], [0, 1, 3])

    def learnt():
        sums = [state["sum"] for state in optimizer.state.values()]
        return [x.tolist() for x in (*model.parameters(), *sums)]

    def statistics():
        return [model[1].running_mean.tolist(), model[1].running_var.tolist()]

    for _ in range(4):
        step(ids, labels)
    before = learnt(), statistics()
    step(bad_ids, labels)
    with pytest.raises(IndexError, match="embedding: index 4 "):
        step(ids, labels).item()
    assert (learnt(), statistics()) == before
    step(ids, bad_labels)
    with pytest.raises(IndexError, match="label 3 "):
        tn.cuda.synchronize()
    assert learnt() == before[0]
    step(ids, labels)
    assert all(new != old for new, old in zip(learnt(), before[0]))
    assert how == "eager" or step.stats.replays >= 5


@pytest.mark.parametrize(
    "write", [lambda x, i: x.__setitem__(i, 7.0), lambda x, i: x.scatter_(0, i, 7.0)]
)
def test_a_write_through_a_bad_index_changes_nothing(write, how, cuda):
    x, good, bad = on(cuda, [0.0, 0.0, 0.0], [0, 0], [1, 5])
    write = prepared(write, how)
    for index in (good, good, good, bad):
        write(x, index)
    with pytest.raises(IndexError, match="index 5 "):
        x.tolist()
    assert x.tolist() == [7, 0, 0]
