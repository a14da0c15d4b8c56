import copy
import operator
import pickle
import types

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.helpers import check, leaf


def test_the_ways_to_update_a_parameter_by_hand_agree(device):
    def through_data(w):
        w.data -= 0.5 * w.grad

    def through_add(w):
        w.data.add_(w.grad, alpha=-0.5)

    def by_assigning_data(w):
        w.data = w.data - 0.5 * w.grad.data

    @tn.no_grad()
    def under_no_grad(w):
        w -= 0.5 * w.grad

    for update in (through_data, through_add, by_assigning_data, under_no_grad):
        w = tn.tensor([2.0, -4.0], device=device, requires_grad=True)
        for _ in range(2):
            (w * w / 2).sum().backward()
            update(w)
            w.grad.zero_()
        assert w.tolist() == [0.5, -1] and w.is_leaf and w.requires_grad


def test_data_and_detach_share_memory_and_clone_does_not():
    x = leaf([1.0, 2.0])
    data, detached, clone = x.data, x.detach(), x.clone()
    data[0] = 7
    assert x.tolist() == detached.tolist() == [7, 2] and clone.tolist() == [1, 2]
    assert clone.requires_grad and not data.requires_grad and not detached.requires_grad


def test_assigning_data_of_another_shape_starts_the_gradient_afresh():
    x = leaf([1.0, 2.0])
    x.sum().backward()
    x.data = tn.ones(3, dtype=tn.float64)
    (x * 2).sum().backward()
    assert x.grad.tolist() == [2, 2, 2] and x.grad.dtype == tn.float64


def test_an_assigned_gradient_is_added_to_and_none_clears_it():
    x = leaf([1.0, 2.0])
    x.grad = tn.tensor([10.0, 20.0])
    x.sum().backward()
    check(x.grad, [11, 21])
    x.grad = None
    x.sum().backward()
    check(x.grad, [1, 1])


def test_a_frozen_leaf_gets_no_gradient_until_it_is_thawed():
    x, w = leaf(2.0), leaf(3.0)
    w.requires_grad = False
    (x * w).backward()
    assert w.grad is None
    y = x * w.requires_grad_()
    w.requires_grad_(False).requires_grad_(True)
    y.backward()
    check(w.grad, 2.0)


def test_a_buffer_filled_in_a_loop_carries_gradients(device):
    w = tn.tensor(2.0, device=device, requires_grad=True)
    states = tn.ones(4, device=device)
    for t in range(1, 4):
        states[t] = states[t - 1].clone() * w
    states.sum().backward()
    assert states.tolist() == [1, 2, 4, 8] and w.grad.item() == 1 + 2 * 2 + 3 * 4


def test_a_view_made_before_a_write_follows_it():
    x = leaf([1.0, 2.0])
    base = tn.zeros(2, 2)
    column = base[:, 1]
    base[0] = x * 3
    assert column.requires_grad
    column.sum().backward()
    check(x.grad, [0, 3])


def test_a_write_through_a_view_made_under_no_grad_is_refused():
    y = leaf([1.0, 2.0]) * 1
    with tn.no_grad():
        view = y[:1]
    with pytest.raises(RuntimeError, match="made under no_grad"):
        view.mul_(2)
    check(y, [1, 2])


def test_a_write_to_a_view_reaches_the_original_or_is_refused():
    alone = tn.arange(6).reshape(2, 3).T.clone()
    alone.view(-1)[1] = -1
    assert alone[0, 1] == -1
    kept, outside = tn.arange(6).reshape(2, 3), np.zeros((2, 3))
    for copy_ in (kept.T.view(-1), tn.from_numpy(outside).T.view(-1)):
        with pytest.raises(RuntimeError, match="cannot be written to"):
            copy_.zero_()
    orphan = tn.arange(6).reshape(2, 3).T.view(-1)  # Nothing else can miss a write to it.
    assert not orphan.zero_().any()


@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (tn.nn.Conv2d(3, 2, 1), (2, 3, 4, 4)),
        (tn.nn.Conv1d(3, 2, 1), (2, 3, 4)),
        (tn.nn.Sequential(tn.nn.Conv2d(3, 2, 1), tn.nn.BatchNorm2d(2), tn.nn.ReLU()), (2, 3, 4, 4)),
    ],
)
def test_a_view_of_a_feature_map_shares_its_memory_as_in_pytorch(layer, shape):
    x = tn.randn(shape, requires_grad=True)
    (expected,) = tn.autograd.grad(layer(x).square().sum() * 4, x)
    image = layer(x) * 1 if isinstance(layer, tn.nn.Sequential) else layer(x)
    flat = image.view(2, -1)
    image *= 2
    check(tn.autograd.grad(flat.square().sum(), x)[0], expected.tolist(), 1e-4, 1e-5)
    flat.zero_()
    assert not image.any()


def test_a_reshape_of_a_transposed_result_is_a_copy_as_in_pytorch():
    h = tn.ones(2, 5, 3, requires_grad=True).transpose(1, 2) * 2
    h.reshape(2, -1).zero_()
    assert h.all()


def test_a_tensor_refuses_writes_that_a_copy_made_by_view_would_miss():
    x = tn.arange(6).reshape(2, 3)
    flat = x.T.view(-1)
    with pytest.raises(RuntimeError, match=r"view\(\) had to copy"):
        x.zero_()
    assert flat.tolist() == [0, 3, 1, 4, 2, 5]
    del flat
    assert not x.zero_().any()


def test_copies_keep_attributes_and_take_a_sparse_gradient():
    table = tn.nn.Embedding(3, 1, sparse=True)
    table.weight.no_decay = True
    for duplicate in (copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))):
        table.zero_grad()
        table(tn.tensor([2, 2])).sum().backward()
        check(duplicate(table.weight.grad), [[0], [0], [2]])
        assert duplicate(table).weight.no_decay


def test_an_expanded_tensor_given_as_a_gradient_can_be_added_to():
    x = leaf([1.0, 2.0])
    x.grad = tn.ones(1).expand(2)
    (x * x).sum().backward()
    check(x.grad, [3, 5])


def test_the_write_that_lands_on_a_repeated_index_gets_the_gradient(device):
    values = tn.tensor([5.0, 7.0], device=device, requires_grad=True)
    x = tn.zeros(1, device=device)
    x[[0, 0]] = values
    x.sum().backward()
    assert values.grad.tolist() == [float(value == x.item()) for value in (5, 7)]


def test_a_uint8_index_is_refused_because_it_has_two_readings():
    with pytest.raises(IndexError, match=r"bool\(\).*long\(\)"):
        tn.ones(2)[tn.tensor([1, 0], dtype=tn.uint8)]


def test_filling_part_of_an_integer_tensor_leaves_the_rest_exact():
    x = tn.tensor([2**40 + 1, -1])
    x[x < 0] = 0.0
    assert x.tolist() == [2**40 + 1, 0]


@pytest.mark.parametrize(
    ("data", "dtype"),
    [
        ([1, 2.5], tn.float32),
        ([tn.tensor(1.0), 0.5], tn.float32),
        ([np.float32(1), 0.5], tn.float32),
        ([0.5, np.float64(1)], tn.float64),
        (np.ones(2), tn.float64),
        ([True, 2], tn.int64),
        ([], tn.float32),
    ],
)
def test_data_becomes_float64_only_if_some_of_it_says_so(data, dtype):
    assert tn.tensor(data).dtype == dtype


def test_a_float64_array_keeps_its_values_beside_float64_or_integers():
    array = np.array([0.1, 1.7e9 + 1])
    x = tn.tensor(array)
    assert (x - array).tolist() == [0, 0] and (x == array).all()
    assert (tn.tensor([0, 1_700_000_000]) < array).all()


@pytest.mark.parametrize("make", [int, np.int64, np.array, tn.tensor])
def test_bytes_are_compared_with_a_wider_number_as_it_is(make, device):
    x, wider = tn.tensor([0, 200], dtype=tn.uint8, device=device), make(256)
    if make in (np.array, tn.tensor):
        wider = wider if (make, device) == (np.array, "cpu") else tn.tensor(256, device=device)
    assert (x < wider).all() and (x != wider).all() and (x > -wider).all()
    assert x.clamp(-wider, wider).tolist() == [0, 200]


def test_bytes_are_divided_by_a_wider_tensor_as_it_is():
    x, wider = tn.tensor([0, 200], dtype=tn.uint8), tn.tensor(300)
    results = x // wider, x % wider, x.minimum(wider)
    assert [y.tolist() for y in results] == [[0, 0], [0, 200], [0, 200]]
    assert {y.dtype for y in results} == {tn.uint8}


def test_a_numpy_operand_on_either_side_keeps_the_graph_and_float32():
    x, array = leaf([[1.0, 2.0], [3.0, 4.0]]), np.full((2, 2), 2.0)
    results = [array * x, x - array, x**array, array**x, np.float64(2) ** x]
    results += [array @ x, x @ array, array[0] @ x, x @ array[0], array[None] @ x]
    assert all(y.requires_grad and y.dtype == tn.float32 for y in results)
    check(x**array, [[1, 4], [9, 16]])
    check(array[0] @ x, [8, 12])


def test_an_integer_tensor_serves_as_a_size_a_bound_and_a_list_index():
    two = tn.tensor(2)
    assert tn.zeros(two).shape == (2,) and "abc"[:two] == "ab" and [4, 5, 6][two] == 6
    assert tn.arange(4)[two:].tolist() == [2, 3] and list(range(two)) == [0, 1]


def test_a_tensor_can_be_formatted_iterated_and_plotted():
    x = tn.tensor([1.5, 2.0])
    assert f"{x[0]:.2f} {x[1]} {x}" == "1.50 2.0 tensor([1.5000, 2.0000])"
    assert [float(item) for item in x] == [1.5, 2]
    figure = pytest.importorskip("matplotlib.figure").Figure()
    (line,) = figure.subplots().plot(x, x * 2)
    assert line.get_xydata().tolist() == [[1.5, 3], [2, 4]]


@pytest.mark.parametrize(
    ("x", "text"),
    [
        (tn.tensor(1.5), "tensor(1.5000)"),
        (tn.tensor([[1, -2], [30, 4]]), "tensor([[ 1, -2],\n        [30,  4]])"),
        (tn.tensor([True, False]), "tensor([ True, False])"),
        (tn.tensor([1e-6, 1.0]), "tensor([1.0000e-06, 1.0000e+00])"),
        (tn.tensor([tn.nan, -tn.inf, 1]), "tensor([nan, -inf, 1.])"),
        (tn.ones(1).double(), "tensor([1.], dtype=torch.float64)"),
        (tn.ones(0, 2), "tensor([], size=(0, 2))"),
        (tn.ones(2000), "tensor([1., 1., 1.,  ..., 1., 1., 1.])"),
        (leaf([1.0]), "tensor([1.], requires_grad=True)"),
        (leaf([1.0]) * 2, "tensor([2.], grad_fn=<MulBackward>)"),
        (tn.ones(2, 3, 4).shape[1:], "torch.Size([3, 4])"),
    ],
)
def test_a_tensor_prints_its_values_and_what_is_unusual_about_it(x, text):
    assert repr(x) == text


def test_print_options_set_the_digits():
    try:
        tn.set_printoptions(precision=1)
        assert repr(tn.tensor([0.26])) == "tensor([0.3])"
    finally:
        tn.set_printoptions(precision=4)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_is_a_leaf_of_its_own(duplicate, device):
    x = tn.tensor([1.0, 2.0], device=device, requires_grad=True)
    twin = duplicate(x)
    twin.data.mul_(2)
    twin.sum().backward()
    assert twin.device == x.device and twin.tolist() == [2, 4] and twin.grad.tolist() == [1, 1]
    assert x.tolist() == [1, 2] and x.grad is None


@pytest.mark.parametrize("share", [tn.from_numpy, tn.as_tensor, tn.from_dlpack])
def test_a_tensor_on_an_array_shares_it_but_a_graph_keeps_what_it_saw(share):
    values, positions, w = np.array([2, 3], np.float32), np.array([0, 0]), leaf([1.0, 1.0])
    x = share(values)
    loss = (w[share(positions)] * x).sum()
    values[0], positions[0], x[1] = 9, 1, 8
    assert x.tolist() == values.tolist() == [9, 8]
    loss.backward()
    check(w.grad, [5, 0])


@pytest.mark.parametrize("share", [tn.Tensor.numpy, np.asarray, np.from_dlpack])
def test_an_array_on_a_tensor_shares_it_but_cannot_change_what_a_graph_saved(share):
    early, late, w = tn.tensor([2.0]), tn.tensor([3.0]), leaf([1.0])
    values = share(early)
    loss = w * early + w * late
    early += 1
    assert values[0] == 3
    for array in (values, share(late)):
        if array.flags.writeable:
            array[0] = 100
    loss.backward()
    check(w.grad, [5])


def test_memory_goes_out_writable_again_once_the_graph_is_freed():
    x = tn.ones(1)
    loss = leaf([1.0]) * x
    assert not x.numpy().flags.writeable
    loss.backward()
    x.numpy()[0] = 5
    assert x.item() == 5


def test_tensor_and_np_array_copy():
    values = np.ones(1, np.float32)
    x = tn.tensor(values)
    values[0] = np.array(x)[0] = 7
    assert x.item() == 1


def test_a_read_only_array_is_not_written_to():
    with pytest.raises(RuntimeError, match="cannot be written to"):
        tn.from_numpy(np.frombuffer(bytes(8))).add_(1)


def test_dlpack_shares_memory_on_each_device(device):
    x = tn.zeros(2, device=device)
    twin = tn.from_dlpack(x)
    x += 1
    assert twin.device == x.device and twin.tolist() == [1, 1]


def test_larger_tensors_in_a_list_are_its_rows():
    v = tn.arange(3.0)
    assert tn.tensor([v, v]).tolist() == [[0, 1, 2]] * 2
    assert tn.tensor([v[:, None], v[:, None]]).shape == (2, 3, 1)
    assert tn.tensor([v[:1], [5.0]]).tolist() == [[0], [5]]


def test_a_type_name_says_the_device_too(cuda):
    x = tn.arange(2).type("torch.cuda.FloatTensor")
    assert x.is_cuda and x.dtype == tn.float32 and not x.type("torch.FloatTensor").is_cuda


def test_a_tensor_names_its_type_as_pytorch_does(device):
    for dtype, name in ((tn.float32, "Float"), (tn.float16, "Half"), (tn.int64, "Long")):
        x = tn.ones(1, dtype=dtype, device=device)
        assert x.type() == f"torch{'.cuda' * x.is_cuda}.{name}Tensor"
        y = tn.ones(1).double().type(x.type())
        assert (y.dtype, y.device) == (x.dtype, x.device)


def test_an_operator_in_place_writes_into_an_array():
    total = array = np.ones(2)
    total += tn.ones(2)
    total *= tn.tensor([2, 3])
    assert total is array and array.tolist() == [4, 6]
    with pytest.raises(RuntimeError, match="detach"):
        total += tn.ones(2, requires_grad=True)
    assert array.tolist() == [4, 6]


@pytest.mark.parametrize(
    "name",
    [
        *("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and_", "or_", "xor"),
        *("eq", "ne", "lt", "le", "gt", "ge"),
    ],
)
def test_an_operator_with_an_array_on_its_left_gives_a_tensor(name):
    function, left, right = getattr(operator, name), np.array([7, 2, 3]), np.array([2, 2, 4])
    for operand in [left] if name == "matmul" else [left, left[0]]:
        result = function(operand, tn.tensor(right))
        assert isinstance(result, tn.Tensor)
        check(result, function(operand, right))


def test_a_numpy_scalar_on_the_left_works_on_each_device(device):
    x = tn.tensor([1.0, 3.0], device=device)
    assert (np.float64(2) < x).tolist() == [False, True] and (np.float32(2) - x).tolist() == [1, -1]


def test_numpys_functions_give_arrays():
    x = tn.tensor([0.0, 4.0])
    results = np.sqrt(x), np.maximum(np.ones(2), x), np.add.accumulate(x), np.add(x, np.ones(2))
    assert {type(y) for y in results} == {np.ndarray}
    assert [y.tolist() for y in results] == [[0, 2], [1, 4], [0, 4], [1, 5]]


@pytest.mark.parametrize("make", [tn.Tensor, tn.FloatTensor])
def test_the_old_constructors_share_memory_and_keep_the_graph_as_in_pytorch(make):
    same, other, w = np.zeros(2, np.float32), np.zeros(2), leaf([1.0, 2.0])
    shared, copied = make(same), make(other)
    same[0] = other[0] = 5
    assert shared.tolist() == [5, 0] and copied.tolist() == [0, 0] and make(w) is not w
    (make(w * 3) + make(w) + make(w.double())).sum().backward()
    check(w.grad, [5, 5])


@pytest.mark.parametrize(
    "cuts",
    [
        lambda x: [x, x.T, x[1], x[2, 1].expand(3), x[::-1, ::2], x.detach(), x[:0]],
        lambda x: [x[1, 1], *x, x[:, -1]],
        lambda x: [x[3:], x[::-1], x[0]],
    ],
)
def test_a_deep_copy_of_tensors_that_share_memory_shares_its_own(cuts, device):
    x = tn.arange(20.0, device=device).reshape(5, 4)
    originals = cuts(x)
    twins, before = copy.deepcopy(originals), x.tolist()
    twins[1].mul_(-2)
    assert x.tolist() == before
    originals[1].mul_(-2)
    assert [t.tolist() for t in twins] == [t.tolist() for t in originals]


def test_a_deep_copy_of_weights_tied_by_a_view_trains_as_they_do():
    encoder = tn.nn.Parameter(tn.ones(2, 3))
    first, second = copy.deepcopy([encoder, tn.nn.Parameter(encoder.T)])
    stale = (second * second).sum()
    first.data.mul_(2)
    assert second.tolist() == [[2, 2]] * 3
    with pytest.raises(RuntimeError, match="since modified"):
        stale.backward()


def test_a_reversed_view_is_exported_with_strides_that_pytorch_can_take(device):
    x = tn.arange(6.0, device=device).reshape(2, 3)[::-1]
    twin = tn.from_dlpack(x)
    assert min(twin._array.strides) > 0 and twin.tolist() == x.tolist()


def test_pytorch_takes_a_reversed_view():
    torch = pytest.importorskip("torch")
    assert min(np.from_dlpack(tn.arange(3.0)[::-1]).strides) > 0  # Or the next line would abort.
    assert torch.from_dlpack(tn.arange(3.0)[::-1]).tolist() == [2, 1, 0]


def test_a_copy_that_dlpack_was_not_asked_for_is_read_only_or_refused():
    saved = tn.ones(2)
    loss = leaf([1.0]) * saved
    for x, reason in ((saved, "a graph has saved"), (tn.ones(2)[::-1], "reversed")):
        assert not np.from_dlpack(x).flags.writeable
        with pytest.raises(BufferError, match=reason):
            x.__dlpack__(copy=False)
    assert loss.requires_grad


def test_dlpack_gives_a_copy_when_asked_on_each_device(device):
    x = tn.ones(2, device=device)
    source = types.SimpleNamespace(
        __dlpack__=lambda **options: x.__dlpack__(**options | {"copy": True}),
        __dlpack_device__=x.__dlpack_device__,
    )
    twin = tn.from_dlpack(source)
    x += 1
    assert twin.device == x.device and twin.tolist() == [1, 1]


def test_pinned_memory_is_on_the_cpu_and_other_devices_are_named(cuda):
    def claiming(device):
        return types.SimpleNamespace(__dlpack__=values.__dlpack__, __dlpack_device__=lambda: device)

    values = np.ones(2, np.float32)
    x = tn.from_dlpack(claiming((3, 0)))
    values[0] = 5
    assert not x.is_cuda and x.tolist() == [5, 1]
    with pytest.raises(BufferError, match="device type 8"):
        tn.from_dlpack(claiming((8, 0)))
    with pytest.raises(ValueError, match="cuda:1"):
        tn.from_dlpack(claiming((2, 1)))


def test_a_numpy_number_that_does_not_fit_is_refused():
    with pytest.raises(OverflowError):
        tn.tensor([np.int64(300)], dtype=tn.uint8)
