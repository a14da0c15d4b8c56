import functools
import inspect

import numpy as np
import pytest
from hypothesis import example, given, settings

import tinygrad_nn as tn
from tests.ops.rows import our_ops, to_torch
from tests.ops.table import TABLE
from tinygrad_nn.engine.hooks import Hook, watching
from tinygrad_nn.testing import check, to_tensor


def every(rows):
    return pytest.mark.parametrize("row", rows, ids=lambda row: row.name)


def for_cases(row, share):
    """Run a test on the row's usual case, and on a share of the profile's number of drawn ones."""
    count = max(int(settings.default.max_examples * share), 1)
    return lambda test: settings(max_examples=count)(
        example(row.example())(given(row.cases())(test))
    )()


def flatten(outputs):
    if isinstance(outputs, tuple | list):
        return [y for part in outputs for y in flatten(part)]
    return [outputs]


def outputs_and_gradients(framework, case, tensors):
    outputs = flatten(case.function(framework, *tensors))
    random = np.random.default_rng(0)
    terms = [(y * y.new_tensor(random.random(y.shape))).sum() for y in outputs if y.requires_grad]
    if terms:
        sum(terms).backward()
    varied = [x for x in tensors if x.requires_grad]
    grads = [framework.zeros_like(x) if x.grad is None else x.grad for x in varied]
    return [y.detach().cpu().numpy() for y in outputs + grads]


@every(TABLE)
def test_values_and_two_orders_of_derivatives_are_right(row, device):
    @for_cases(row, 0.4 if device == "cpu" else 0.1)
    def _(case):
        function = functools.partial(case.function, tn)
        check(function, *case.arrays, reference=case.reference, device=device)


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@every([row for row in TABLE if row.in_torch])
def test_values_gradients_and_dtypes_are_pytorchs(row):
    torch = pytest.importorskip("torch")

    @for_cases(row, 0.4)
    def _(case):
        for name, tolerance in (("float64", 1e-9), ("float32", 1e-3)):
            ours = [to_tensor(array, getattr(tn, name)) for array in case.arrays]
            theirs = [to_torch(array, getattr(torch, name)) for array in case.arrays]
            expected = outputs_and_gradients(torch, case, theirs)
            for a, b in zip(outputs_and_gradients(tn, case, ours), expected, strict=True):
                np.testing.assert_allclose(a, b, tolerance, tolerance, strict=True)


def test_half_precision_stays_half_precision(device):
    for row in TABLE:
        case = row.example()
        tensors = [to_tensor(array, tn.float16, device) for array in case.arrays]
        dtypes = {array.dtype for array in outputs_and_gradients(tn, case, tensors)}
        assert dtypes <= {tn.float16, tn.int64}, row.name


# The public functions that pass no gradient on. `half`, `float` and `cuda` do, but are one call of
# `to`, which has a row.
WITHOUT_A_ROW = """
    get_rng_state initial_seed manual_seed set_rng_state is_grad_enabled set_printoptions compile
    get_num_threads set_num_threads
    save load fit arange as_tensor empty empty_like eye from_dlpack from_numpy full full_like
    is_tensor linspace ones ones_like tensor zeros zeros_like bernoulli multinomial normal rand
    rand_like randint randn randn_like randperm normal_ uniform_ bernoulli_ new_tensor new_full
    new_zeros new_ones allclose equal isclose eq ne ge gt le lt isfinite isinf isnan logical_and
    logical_not logical_or all any argmax argmin argsort nonzero histogram unique one_hot size dim
    numel nelement is_floating_point is_contiguous requires_grad_ detach detach_ retain_grad
    register_hook backward item tolist numpy half float cuda byte int long bool
    bfloat16 short count_nonzero bucketize searchsorted histc bitwise_and bitwise_or bitwise_not
    seed randint_like random_ get_default_device get_default_dtype set_default_device
    set_default_dtype get_float32_matmul_precision set_float32_matmul_precision
    element_size data_ptr stride storage_offset new_empty
    finfo iinfo bincount ndimension gumbel_softmax
"""
OPERATORS = "add sub mul truediv floordiv mod pow matmul"


def test_every_differentiable_public_op_has_a_row():
    F = tn.nn.functional
    operators = [f"__{side}{name}__" for name in OPERATORS.split() for side in ("", "r", "i")]
    methods = [name for name in vars(tn.Tensor) if name[0] != "_" or name in operators]
    public = {
        **{name: getattr(tn, name) for name in tn.__all__ if name not in WITHOUT_A_ROW.split()},
        **{f"Tensor.{name}": getattr(tn.Tensor, name) for name in methods},
        **{f"F.{name}": getattr(F, name) for name in F.__all__},
    }
    covered = [public.get(row.op) for row in TABLE]
    missing = [
        name
        for name, function in public.items()
        if inspect.isfunction(function)
        and function not in covered
        and name.rpartition(".")[2] not in WITHOUT_A_ROW.split()
    ]
    assert missing == []


def test_every_op_with_a_rule_is_reached_by_a_row(cuda):
    reached = set()

    class Rules(Hook):
        def backward(self, node, grad, parts):
            reached.add(node.name)

    with watching(Rules()):
        for row in TABLE:
            case = row.example()
            device = cuda if row.op == "Tensor.cpu" else "cpu"
            outputs_and_gradients(tn, case, [to_tensor(a, tn.float32, device) for a in case.arrays])
    # One runs only when unwatched, and the other only for the second derivative of det.
    assert {op.__name__ for op in our_ops() if op.rules} - reached == {"Write", "Cofactors"}
