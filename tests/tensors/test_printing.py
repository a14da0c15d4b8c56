import tinygrad_nn as tn


def test_a_forced_notation_lasts_until_the_next_call_of_set_printoptions():
    x = tn.tensor([0.5, 2.0])
    try:
        tn.set_printoptions(sci_mode=True)
        assert repr(x) == "tensor([5.0000e-01, 2.0000e+00])"
    finally:
        tn.set_printoptions(sci_mode=None)
    assert repr(x) == "tensor([0.5000, 2.0000])"
