import pytest

import tinygrad_nn as tn
from tinygrad_nn import nn
from tinygrad_nn.autograd import AnomalyError, GradcheckError, detect_anomaly, gradcheck


def message(forward, backward, *shapes):
    class Mine(tn.autograd.Function):
        @staticmethod
        def forward(ctx, x, weight):
            ctx.save_for_backward(x, weight)
            return forward(x, weight)

        @staticmethod
        def backward(ctx, grad):
            return backward(grad, *ctx.saved_tensors)

    inputs = [tn.randn(shape, dtype=tn.float64, requires_grad=True) for shape in shapes]
    with pytest.raises(GradcheckError) as caught:
        gradcheck(Mine.apply, inputs)
    return str(caught.value)


@pytest.mark.parametrize(
    ("backward", "argument", "mistake"),
    [
        (lambda g, x, w: (g @ w, x.T @ g), "input 0 (x)", "transposed"),
        (lambda g, x, w: (g @ w.T, g.T @ x), "input 1 (weight)", "transposed"),
        (lambda g, x, w: (g @ w.T, -x.T @ g), "input 1 (weight)", "the sign is wrong"),
        (lambda g, x, w: (g @ w.T, x.T @ g / 4), "(weight)", "4 times too small. 4 is the size"),
        (lambda g, x, w: (g @ w.T * 2.5, x.T @ g), "(x)", "2.5 times too large. Look for"),
        (lambda g, x, w: (g @ w.T, None), "(weight)", "no gradient arrives"),
        (lambda g, x, w: (tn.ones_like(g) @ w.T, x.T @ g), "(x)", "incoming gradient is not used"),
        (lambda g, x, w: (g @ w.T / 0, x.T @ g), "(x)", "not finite"),
    ],
)
def test_gradcheck_names_the_argument_and_the_mistake_in_a_product(backward, argument, mistake):
    text = message(tn.matmul, backward, (4, 3), (3, 3))
    assert argument in text and mistake in text


@pytest.mark.parametrize(
    ("forward", "backward", "mistake"),
    [
        (lambda x, w: (x * w).mean(), lambda g, x, w: (g * w, g * x), "may be the batch size"),
        (tn.mul, lambda g, x, w: (g * x, g * w), "the gradient of input 1 (weight)"),
        (lambda x, w: x - x.mean() + w, lambda g, x, w: (g, g), "a term is missing. Some"),
        (lambda x, w: x * w + x * x, lambda g, x, w: (g * w, g * x), "a term is missing or wrong"),
    ],
)
def test_gradcheck_knows_the_other_common_mistakes(forward, backward, mistake):
    assert mistake in message(forward, backward, (5,), (5,))


class Root(nn.Module):
    def forward(self, x):
        return x.sqrt()


@pytest.mark.parametrize(("value", "which"), [(-1.0, "forward"), (0.0, "backward")])
def test_an_anomaly_gives_the_modules_path(value, which):
    model = nn.Sequential(nn.Identity(), nn.Sequential(Root()))
    expected = rf"(?s){which} pass.*module: model\.1\.0 \(Root\)"
    with detect_anomaly(), pytest.raises(AnomalyError, match=expected):
        model(tn.tensor(value, requires_grad=True)).backward()
