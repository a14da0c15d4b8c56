from collections import namedtuple

import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn.utils.data import IterableDataset, Subset, TensorDataset, default_collate
from tinygrad_nn.utils.data.dataloader import DataLoader

Pair = namedtuple("Pair", ["x", "y"])


def table(device="cpu"):
    return TensorDataset(tn.arange(20.0, device=device).reshape(10, 2), tn.arange(10).to(device))


def contents(loader):
    return [[(x.tolist(), x.dtype, x.device) for x in batch] for batch in loader]


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("nesting", [0, 1, 2])
def test_whole_batches_equal_those_stacked_item_by_item(device, shuffle, nesting):
    data = table(device)
    for _ in range(nesting):
        data = Subset(data, list(range(len(data)))[:0:-1])
    results = []
    for source in (data, list(data)):
        generator = tn.Generator().manual_seed(1)
        results.append(contents(DataLoader(source, 4, shuffle, generator=generator)))
    assert results[0] == results[1]
    assert sum(len(batch[1][0]) for batch in results[0]) == 10 - nesting


def test_array_backed_data_is_never_asked_for_single_items(monkeypatch):
    monkeypatch.setattr(TensorDataset, "__getitem__", None)
    loader = DataLoader(Subset(table(), [9, 0, 4]), batch_size=2)
    assert [y.tolist() for _, y in loader] == [[9, 0], [4]]


@pytest.mark.parametrize("wrap", [lambda data: data, lambda data: Subset(data, range(10))])
def test_a_subclass_with_its_own_getitem_is_honoured(wrap):
    class Shifted(TensorDataset):
        def __getitem__(self, index):
            return super().__getitem__(index)[1] + 100

    assert next(iter(DataLoader(wrap(Shifted(*table().tensors)), 2))).tolist() == [100, 101]


def test_a_subclass_of_subset_is_honoured():
    class Numbered(Subset):
        def __getitem__(self, index):
            return index

    assert next(iter(DataLoader(Numbered(table(), [5, 6]), 2))).tolist() == [0, 1]


def test_writing_to_a_batch_leaves_the_data_alone():
    data = table()
    for x, _ in DataLoader(data, 5):
        x.zero_()
    assert data.tensors[0].sum().item() == 190


def test_a_collate_function_gets_the_list_of_examples():
    loader = DataLoader(table(), 4, collate_fn=lambda batch: [y.item() for _, y in batch])
    assert list(loader) == [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9]]


def test_a_loader_shows_its_settings_and_accepts_the_hints():
    data = table()
    loader = DataLoader(data, 3, drop_last=True, num_workers=4, pin_memory=True)
    assert (loader.dataset, loader.batch_size, len(loader), len(list(loader))) == (data, 3, 3, 3)


def test_samplers_set_the_order():
    assert [y.tolist() for _, y in DataLoader(table(), 2, sampler=[3, 1, 3])] == [[3, 1], [3]]
    batches = [[0], [9, 8]]
    assert [y.tolist() for _, y in DataLoader(table(), batch_sampler=batches)] == batches
    assert [y.tolist() for _, y in DataLoader(table(), 2, sampler=tn.tensor([3, 1]))] == [[3, 1]]


def test_without_a_batch_size_examples_come_one_by_one():
    ((x, name),) = DataLoader([(np.arange(2), "a")], batch_size=None)
    assert (type(x), x.tolist(), name) == (tn.Tensor, [0, 1], "a")


def test_a_stream_is_batched_in_its_own_order():
    class Count(IterableDataset):
        def __iter__(self):
            return iter(range(5))

    assert [x.tolist() for x in DataLoader(Count(), 2)] == [[0, 1], [2, 3], [4]]
    assert list(DataLoader(Count(), None)) == [0, 1, 2, 3, 4]
    with pytest.raises(ValueError, match="IterableDataset and shuffle"):
        DataLoader(Count(), shuffle=True)


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 0},
        {"batch_size": 2.5},
        {"shuffle": True, "sampler": [0]},
        {"batch_size": 2, "batch_sampler": [[0]]},
        {"batch_size": None, "drop_last": True},
    ],
)
def test_settings_that_make_no_sense_are_refused_by_name(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        DataLoader(table(), **options)


def test_collation_agrees_with_pytorch():
    torch = pytest.importorskip("torch")

    def plain(x):
        if isinstance(x, dict):
            return {key: plain(value) for key, value in x.items()}
        if isinstance(x, list | tuple):
            return type(x), [plain(item) for item in x]
        return x if isinstance(x, str) else (x.tolist(), str(x.dtype).removeprefix("torch."))

    examples = [
        {"a": (i, i / 2, i > 0), "b": Pair(np.full(2, i, np.float32), np.uint8(i)), "c": str(i)}
        for i in range(3)
    ]
    assert plain(default_collate(examples)) == plain(torch.utils.data.default_collate(examples))


@pytest.mark.parametrize("kind", [list, np.array, tn.tensor])
def test_ragged_examples_point_to_padding(kind):
    with pytest.raises(ValueError, match=r"\(1,\), \(2,\).*pad_sequence"):
        default_collate([kind([1]), kind([1, 2])])


def test_what_cannot_be_stacked_is_named():
    with pytest.raises(TypeError, match="NoneType"):
        default_collate([(1, None)])


@pytest.mark.parametrize("name", ["dataset", "batch_size", "sampler", "batch_sampler", "drop_last"])
def test_a_setting_that_would_be_ignored_cannot_be_changed_later(name):
    loader = DataLoader(range(4), 2)
    with pytest.raises(ValueError, match=f"{name} cannot be changed"):
        setattr(loader, name, 1)
    loader.collate_fn = sum
    assert list(loader) == [1, 5]
