import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.nn.layers.peer import assert_agrees, normal


@pytest.mark.parametrize("masking", ["none", "causal", "bool", "added"])
@given(
    batch=st.sampled_from([(2, 3), (2,), ()]),
    queries=st.integers(1, 4),
    keys=st.integers(1, 4),
    scale=st.sampled_from([None, 0.7]),
    axes=st.integers(2, 4),
)
def test_attention_agrees_with_pytorch(device, masking, batch, queries, keys, scale, axes):
    def attend(fw, _, *inputs):
        options = {"is_causal": masking == "causal", "scale": scale}
        return fw.nn.functional.scaled_dot_product_attention(*inputs, **options)

    noise = normal(*(*batch, queries, keys)[-axes:], seed=5)
    mask = {"bool": noise > -0.5, "added": np.where(noise > -0.5, noise, -np.inf)}.get(masking)
    q, k, v = normal(*batch, queries, 3), normal(*batch, keys, 3, seed=1), normal(*batch, keys, 2)
    assert_agrees(device, lambda nn: nn.Identity(), [q, k, v, mask], attend)
