"""Ways in which autograd engines commonly go wrong."""

import copy
import gc
import math
import os
import pickle
import sys
import threading
import weakref

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.helpers import array, check, leaf, no_cycle_collector, rejected
from tinygrad_nn import nn, optim
from tinygrad_nn.nn import functional as F

INF = float("inf")

# Gradient values.


def test_broadcast_gradients_come_back_in_each_operands_own_shape():
    column, row = leaf([[1.0], [2.0], [3.0]]), leaf([10.0, 20.0, 30.0])
    scalar, boxed = leaf(2.0), leaf([[[0.5]]])
    (column * row * scalar + boxed).sum().backward()
    check(column.grad, [[120.0]] * 3)
    check(row.grad, [12.0] * 3)
    check(scalar.grad, 360.0)
    check(boxed.grad, [[[9.0]]])


def test_square_matrix_times_vector_has_an_outer_product_gradient():
    m, v = leaf([[1.0, 2.0], [3.0, 4.0]]), leaf([5.0, 7.0])
    ((m @ v) * tn.tensor([1.0, 10.0])).sum().backward()
    check(m.grad, [[5.0, 7.0], [50.0, 70.0]])
    check(v.grad, [31.0, 42.0])


def test_repeated_indices_add_up_their_gradients():
    x = leaf([1.0, 2.0, 3.0, 4.0])
    (x[tn.tensor([2, 0, 2, 2])] * tn.tensor([1.0, 10.0, 100.0, 1000.0])).sum().backward()
    check(x.grad, [10.0, 0.0, 1101.0, 0.0])


def test_tied_maxima_share_one_unit_of_gradient():
    x = leaf([7.0, -1.0, 7.0, 7.0])
    x.max().backward()
    check(x.grad, [1 / 3, 0.0, 1 / 3, 1 / 3])


def test_power_zero_has_zero_gradient_even_at_zero():
    x = leaf([0.0, -3.0, 2.0])
    (x**0 + x**1 + x**2).sum().backward()
    check(x.grad, [1.0, -5.0, 5.0])


def test_zero_base_gives_zero_gradient_to_a_positive_exponent():
    y = leaf([2.5, 2.0])
    (tn.tensor([0.0, 3.0]) ** y).sum().backward()
    check(y.grad, [0.0, 9 * math.log(3)])


def test_where_selects_and_does_not_multiply_by_the_mask():
    a, b = leaf([1.0, float("nan"), 3.0]), leaf([INF, 5.0, -INF])
    out = tn.where(tn.tensor([True, False, True]), a, b)
    check(out, [1.0, 5.0, 3.0])
    out.backward(tn.tensor([INF, 2.0, 4.0]))
    check(a.grad, [INF, 0.0, 4.0])
    check(b.grad, [0.0, 2.0, 0.0])


def test_norm_of_zero_vector_has_zero_gradient():
    x = leaf([0.0] * 4)
    x.norm().backward()
    check(x.grad, [0.0] * 4)


def test_std_of_constant_values_has_zero_gradient():
    x = leaf([2.5] * 4)
    x.std().backward()
    check(x.grad, [0.0] * 4)


def test_product_containing_a_zero_has_exact_gradient():
    x = leaf([4.0, 0.0, -2.5])
    x.prod().backward()
    check(x.grad, [0.0, -10.0, 0.0])


def test_shared_subgraph_is_visited_once_after_all_its_consumers():
    x = leaf(1.0)
    h = x
    for _ in range(16):  # 2**16 paths of unequal length
        h = h + (h * 0.25) * 2.0
    h.backward()
    check(x.grad, 1.5**16)


# Aliasing, mutation, repeated backward.


def test_each_leaf_owns_a_private_writable_gradient():
    a, b, c = leaf([1.0, 2.0]), leaf([3.0, 4.0]), leaf([5.0, 6.0])
    upstream = tn.tensor([1.0, 3.0])
    (a + b).backward(upstream)
    (a * 10.0).sum().backward()
    check(a.grad, [11.0, 13.0])
    a.grad.zero_()
    check(b.grad, [1.0, 3.0])
    check(upstream, [1.0, 3.0])
    c.sum().backward()
    c.grad[0] = 9.0  # fails, or writes both entries, on a broadcast view
    check(c.grad, [9.0, 1.0])


def test_in_place_change_of_a_saved_input_through_a_view_is_never_silent():
    w, x = leaf([1.0, 1.0, 1.0]), tn.tensor([2.0, 3.0, 4.0])
    loss = (w * x).sum()
    x[1:].mul_(100.0)
    with pytest.raises(RuntimeError, match=r"Mul .* saved was since modified"):
        loss.backward()
    assert w.grad is None


def test_writing_into_a_slice_of_an_intermediate_is_seen_by_backward():
    x = leaf([1.0, 2.0, 3.0])
    h = x * 2.0
    h[1] = 0.0
    h.sum().backward()
    check(x.grad, [2.0, 0.0, 2.0])


def test_in_place_change_of_a_trainable_leaf_is_refused_before_it_happens():
    w = leaf([1.0, 2.0])
    with tn.no_grad():
        w.add_(1.0)
    with rejected():
        w.add_(5.0)
    check(w, [2.0, 3.0])


def test_mutation_through_data_after_forward_is_never_silent():
    x = leaf([2.0, -3.0])
    loss = (x * x).sum()
    x.data *= 10.0
    with pytest.raises(RuntimeError, match=r"Mul .* saved was since modified"):
        loss.backward()
    assert x.grad is None


def test_refilling_a_numpy_buffer_after_forward_is_never_silent():
    buffer = np.array([2.0, 3.0], dtype=np.float32)
    w = leaf([1.0, 1.0])
    loss = (w * tn.from_numpy(buffer)).sum()
    buffer[:] = -7.0
    loss.backward()
    check(w.grad, [2.0, 3.0])


def test_second_backward_adds_exactly_one_more_gradient_or_is_refused():
    x = leaf([1.0, 2.0])
    loss = ((x * x) * 3.0).sum()
    loss.backward(retain_graph=True)
    loss.backward()
    check(x.grad, [12.0, 24.0])
    with pytest.raises(RuntimeError, match="freed by an earlier backward pass"):
        loss.backward()
    check(x.grad, [12.0, 24.0])


# Overflow and cancellation.


def test_softmax_and_cross_entropy_survive_huge_logits():
    z = leaf([[3000.0, 0.0, -3000.0], [-5000.0, -5000.0, -9000.0]])
    check(F.softmax(z, dim=1), [[1.0, 0.0, 0.0], [0.5, 0.5, 0.0]])
    loss = F.cross_entropy(z, tn.tensor([2, 0]), reduction="none")
    check(loss, [6000.0, math.log(2)])
    loss.sum().backward()
    check(z.grad, [[1.0, 0.0, -1.0], [-0.5, 0.5, 0.0]])


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_sigmoid_and_tanh_saturate_without_nan_or_warnings():
    x = leaf([-2000.0, -95.0, 0.0, 95.0, 2000.0])
    y = tn.sigmoid(x) + tn.tanh(x)
    check(y, [-1.0, -1.0, 0.5, 2.0, 2.0])
    y.sum().backward()
    check(x.grad, [0.0, 0.0, 1.25, 0.0, 0.0])


def test_bce_with_logits_is_exact_at_zero_and_when_confidently_wrong():
    z = leaf([800.0, -800.0, 800.0, 0.0])
    loss = F.binary_cross_entropy_with_logits(z, tn.tensor([0.0, 1.0, 1.0, 1.0]), reduction="none")
    check(loss, [800.0, 800.0, 0.0, math.log(2)])
    loss.sum().backward()
    check(z.grad, [1.0, -1.0, 0.0, -0.5])


def test_fully_masked_attention_row_gives_zeros_and_finite_gradients():
    q, k = leaf([[[[0.0, 0.0], [1.0, 2.0]]]]), leaf([[[[1.0, 0.0], [0.0, 1.0]]]])
    v = leaf([[[[2.0, 4.0], [6.0, 8.0]]]])
    out = F.scaled_dot_product_attention(
        q, k, v, attn_mask=tn.tensor([[True, True], [False, False]])
    )
    check(out, [[[[4.0, 6.0], [0.0, 0.0]]]])
    out.sum().backward()
    check(q.grad, [[[[-math.sqrt(2), math.sqrt(2)], [0.0, 0.0]]]])
    check(k.grad, np.zeros((1, 1, 2, 2)))
    check(v.grad, np.full((1, 1, 2, 2), 0.5))


def test_variance_is_accurate_far_from_the_origin():
    check(tn.tensor([30001.0, 30002.0, 30003.0]).var(), 1.0, rtol=1e-3)


# Dtypes.


def test_float32_stays_float32_next_to_scalars_and_integer_tensors():
    x = leaf([1.0, 4.0, 4.0])
    results = {
        "python float": x * 0.1,
        "numpy float64 scalar": x / np.sqrt(2.0),
        "int64 tensor": x / tn.tensor([1, 2, 3]),
        "bool tensor": x * (x > 2),
        "mean": x.mean(),
        "max": x.max(),
    }
    assert [name for name, y in results.items() if y.dtype != tn.float32] == []
    sum(y.sum() for y in results.values()).backward()
    assert array(x.grad).dtype == np.float32


def test_integer_tensors_neither_truncate_nor_take_gradients():
    n = tn.tensor([1, 2, 5])
    for result in (n / 2, n * 0.5):
        assert result.dtype == tn.float32
        check(result, [0.5, 1.0, 2.5])
    with rejected():
        tn.tensor([1, 2, 5], dtype=tn.int64, requires_grad=True)


def test_numpy_scalar_on_the_left_keeps_the_graph():
    x = leaf([1.0, 2.0])
    y = np.float64(3.0) * x
    assert isinstance(y, tn.Tensor) and y.dtype == tn.float32
    y.sum().backward()
    check(x.grad, [3.0, 3.0])


# Depth, memory, threads.


def chain(x, length):
    for _ in range(length):
        x = x + 1.0
    return x


def test_very_deep_graph_can_be_differentiated_or_simply_dropped():
    limit = sys.getrecursionlimit()
    x = leaf(0.0)
    unused = chain(x, 50_000)
    del unused
    y = chain(x, 20_000)
    y.backward()
    check(y, 20_000.0)
    check(x.grad, 1.0)
    assert sys.getrecursionlimit() == limit


def test_copying_or_pickling_the_tip_of_a_deep_graph_does_not_recurse():
    y = chain(leaf(0.0), 5_000)
    with pytest.raises(RuntimeError, match="only a leaf tensor can be deep-copied"):
        copy.deepcopy(y)
    check(pickle.loads(pickle.dumps(y)), 5_000.0)


def test_forward_and_backward_create_no_reference_cycles():
    model, x = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 2)), tn.randn(5, 3)

    def work():
        model(x).exp().sum()  # dropped without backward
        F.cross_entropy(model(x), tn.tensor([0, 1, 1, 0, 1])).backward()

    work()
    with no_cycle_collector():
        work()
        assert gc.collect() == 0


def test_keeping_the_loss_after_backward_does_not_keep_the_batch():
    w, batch = leaf([1.0, 1.0]), np.array([2.0, 3.0], dtype=np.float32)
    alive = weakref.ref(batch)
    with no_cycle_collector():
        loss = (w * tn.from_numpy(batch)).sum()
        del batch
        loss.backward()
        assert alive() is None
    check(loss, 5.0)


def test_no_grad_in_one_thread_does_not_affect_another():
    entered, finish = threading.Event(), threading.Event()

    def evaluate():
        with tn.no_grad():
            entered.set()
            finish.wait(10)

    worker = threading.Thread(target=evaluate)
    worker.start()
    try:
        assert entered.wait(10)
        assert (leaf([1.0]) * 2.0).requires_grad
    finally:
        finish.set()
        worker.join()


# Bad and degenerate input.


def test_mse_of_a_column_against_a_vector_does_not_compare_all_pairs():
    prediction, target = leaf([[1.0], [2.0], [6.0]]), tn.tensor([1.0, 2.0, 3.0])
    check(F.mse_loss(prediction, target.reshape(3, 1)), 3.0)
    with pytest.raises(ValueError, match=r"shape \(3, 1\) but target has shape \(3,\)"):
        F.mse_loss(prediction, target)


def test_cross_entropy_rejects_labels_outside_the_classes():
    z = tn.zeros(2, 3)
    check(F.cross_entropy(z, tn.tensor([0, 2])), math.log(3))
    for bad in (-1, 3):
        with rejected():
            F.cross_entropy(z, tn.tensor([0, bad]))


def test_embedding_rejects_negative_too_large_and_fractional_indices():
    table = nn.Embedding(4, 2)
    check(table(tn.tensor([3])), array(table.weight)[3:])
    for bad in (-1, 4, 1.5):
        with rejected():
            table(tn.tensor([bad]))


def test_empty_batch_gives_zero_loss_sum_and_zero_gradients():
    layer = nn.Linear(3, 2)
    loss = F.cross_entropy(layer(tn.zeros(0, 3)), tn.zeros(0, dtype=tn.int64), reduction="sum")
    check(loss, 0.0)
    loss.backward()
    check(layer.weight.grad, np.zeros((2, 3)))
    check(layer.bias.grad, np.zeros(2))


def test_batchnorm_refuses_to_train_on_one_sample_and_keeps_its_statistics():
    norm, x = nn.BatchNorm1d(2), tn.tensor([[3.0, -4.0]])
    with rejected():
        norm(x)
    check(norm.running_mean, [0.0, 0.0])
    check(norm.running_var, [1.0, 1.0])
    norm.eval()
    check(norm(x), [[3.0, -4.0]], rtol=1e-4)


# Tied weights and optimizers.


def test_tied_weight_is_listed_once_and_stepped_once():
    first, second = nn.Linear(1, 1, bias=False), nn.Linear(1, 1, bias=False)
    first.weight = second.weight = nn.Parameter(tn.tensor([[3.0]]))
    model = nn.Sequential(first, second)
    assert len(list(model.parameters())) == 1
    opt = optim.SGD(model.parameters(), lr=0.1)
    model(tn.tensor([[2.0]])).sum().backward()  # 2 w**2, so the gradient is 12
    opt.step()
    check(first.weight, [[1.8]])
    assert second.weight is first.weight


def train(model, opt, steps):
    x, y = tn.tensor([[1.0, 2.0], [-3.0, 0.5]]), tn.tensor([[4.0], [-2.0]])
    for _ in range(steps):
        opt.zero_grad()
        F.mse_loss(model(x), y).backward()
        opt.step()


def test_adam_resumed_from_a_file_matches_an_uninterrupted_run(tmp_path):
    path = str(tmp_path / "run.safetensors")
    model = nn.Linear(2, 1)
    opt = optim.Adam(model.parameters(), lr=0.1, betas=(0.8, 0.9))
    train(model, opt, 3)
    tn.save({"model": model.state_dict(), "optimizer": opt.state_dict()}, path)
    train(model, opt, 3)

    resumed = nn.Linear(2, 1)
    resumed_opt = optim.Adam(resumed.parameters(), lr=0.5)  # settings must come from the file
    saved = tn.load(path)
    resumed.load_state_dict(saved["model"])
    resumed_opt.load_state_dict(saved["optimizer"])
    train(resumed, resumed_opt, 3)
    check(resumed.weight, array(model.weight), rtol=0, atol=0)
    check(resumed.bias, array(model.bias), rtol=0, atol=0)


def test_loading_optimizer_state_does_not_link_two_optimizers():
    a, b = nn.Parameter(tn.zeros(1)), nn.Parameter(tn.zeros(1))
    opt_a, opt_b = optim.SGD([a], lr=1.0, momentum=0.5), optim.SGD([b], lr=1.0, momentum=0.5)
    a.sum().backward()
    b.sum().backward()
    opt_a.step()  # velocity 1
    opt_b.load_state_dict(opt_a.state_dict())
    opt_a.step()
    opt_b.step()  # velocity 0.5 * 1 + 1
    check(b, [-1.5])


# Checkpoints.


def test_transposed_and_strided_tensors_round_trip(tmp_path):
    path, values = (
        str(tmp_path / "views.safetensors"),
        np.arange(12, dtype=np.float32).reshape(3, 4),
    )
    base = tn.tensor(values)
    tn.save({"transposed": base.transpose(0, 1), "strided": base[:, ::2]}, path)
    loaded = tn.load(path)
    check(loaded["transposed"], values.T)
    check(loaded["strided"], values[:, ::2])


def test_truncated_checkpoint_is_rejected(tmp_path):
    path = tmp_path / "cut.safetensors"
    tn.save({"w": tn.ones(64)}, str(path))
    check(tn.load(str(path))["w"], np.ones(64))
    whole = path.read_bytes()
    for keep in (len(whole) - 4, len(whole) // 2, 12):
        path.write_bytes(whole[:keep])
        with rejected():
            tn.load(str(path))


def test_loading_a_pickle_runs_none_of_its_code(tmp_path):
    path, marker = tmp_path / "model.safetensors", tmp_path / "marker"

    class MakesADirectory:
        def __reduce__(self):
            return os.mkdir, (str(marker),)

    path.write_bytes(pickle.dumps({"w": MakesADirectory()}, protocol=2))
    with rejected(pickle.UnpicklingError):
        tn.load(str(path))
    assert not marker.exists()


def test_failed_save_leaves_the_previous_checkpoint_intact(tmp_path):
    path = str(tmp_path / "latest.safetensors")
    tn.save({"w": tn.tensor([1.0, 2.0])}, path)
    with rejected():
        tn.save({"w": tn.tensor([8.0, 9.0]), "unsavable": threading.Lock()}, path)
    check(tn.load(path)["w"], [1.0, 2.0])
