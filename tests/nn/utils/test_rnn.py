import pytest
from hypothesis import given
from hypothesis import strategies as st

import tinygrad_nn as tn
from tests.nn.layers.peer import assert_agrees, flags, normal
from tinygrad_nn.nn.utils import rnn

features = st.sampled_from([(), (2,), (2, 1)])


@given(
    lengths=st.lists(st.integers(0, 4), min_size=1, max_size=4),
    rest=features,
    batch_first=flags,
    side=st.sampled_from(["right", "left"]),
)
def test_padding_agrees_with_pytorch(device, lengths, rest, batch_first, side):
    def pad(fw, _, *sequences):
        return fw.nn.utils.rnn.pad_sequence(sequences, batch_first, -1.0, side)

    arrays = [normal(n, *rest, seed=i) for i, n in enumerate(lengths)]
    assert_agrees(device, lambda nn: nn.Identity(), arrays, pad)


@given(
    lengths=st.lists(st.integers(1, 4), min_size=1, max_size=4, unique=True),
    rest=features,
    batch_first=flags,
    total=st.sampled_from([None, 6]),
)
def test_packing_and_unpacking_agree_with_pytorch(device, lengths, rest, batch_first, total):
    def there_and_back(fw, _, x):
        packed = fw.nn.utils.rnn.pack_padded_sequence(x, fw.tensor(lengths), batch_first, False)
        return packed, fw.nn.utils.rnn.pad_packed_sequence(packed, batch_first, 9.0, total)

    x = normal(len(lengths), 5, *rest) if batch_first else normal(5, len(lengths), *rest)
    assert_agrees(device, lambda nn: nn.Identity(), [x], there_and_back)


def test_token_ids_stay_integers_and_batch_sizes_stay_on_the_cpu(cuda):
    packed = rnn.pack_sequence([tn.tensor([1]), tn.tensor([2, 3])], enforce_sorted=False).to(cuda)
    assert [part.is_cuda for part in packed] == [True, False, True, True]
    padded, lengths = rnn.pad_packed_sequence(packed, batch_first=True)
    assert (padded.tolist(), padded.dtype, lengths.tolist()) == ([[1, 0], [2, 3]], tn.int64, [1, 2])


x = tn.zeros(3, 2)


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (lambda: rnn.pack_padded_sequence(x, [1, 2]), "enforce_sorted=False"),
        (lambda: rnn.pack_padded_sequence(x, [4, 2]), "use 1 to 3"),
        (lambda: rnn.pack_padded_sequence(x, [2, 0]), "use 1 to 3"),
        (lambda: rnn.pack_padded_sequence(x, [2, 2, 2]), "batch_first=False"),
        (lambda: rnn.pad_packed_sequence(rnn.pack_sequence([x]), total_length=2), "3 steps"),
        (lambda: rnn.pad_sequence([x, x.T]), "only along dim 0"),
        (lambda: rnn.pad_sequence([]), "needs sequences"),
        (lambda: rnn.pad_sequence([x], padding_side="top"), "'top'"),
    ],
)
def test_a_mistake_gets_advice(mistake, advice):
    with pytest.raises(ValueError, match=advice):
        mistake()
