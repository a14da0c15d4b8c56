"""Each NumPy kernel against the reference, at sizes on both sides of its thresholds."""

import itertools

import numpy as np
import pytest

from tinygrad_nn.arrays.cpu import NumPy, quiet_context
from tinygrad_nn.arrays.namespace import Namespace

KERNELS, REFERENCE = NumPy(np), Namespace(np)
SHAPES = [(0, 3), (3, 4), (40_000, 2), (2, 5000), (70_000,), (17, 19, 23), (9, 1, 31, 20)]


def values(random, shape, dtype):
    return random.normal(size=shape).astype(dtype)


def layouts(x):
    """x with its axes in a few orders in memory, then with gaps, and with repeats."""
    for order in list(itertools.permutations(range(x.ndim)))[:: max(1, 2 * x.ndim - 5)]:
        yield x.transpose(order).copy().transpose(np.argsort(order))
    yield x.repeat(2, -1)[..., ::2]
    yield np.broadcast_to(x[:1], x.shape)


def reductions(random, dtype):
    for shape in SHAPES:
        axes = range(len(shape))
        subsets = [s for n in range(len(shape) + 1) for s in itertools.combinations(axes, n)]
        yield from itertools.product(layouts(values(random, shape, dtype)), subsets)


def sums(random, dtype):
    for x, axis in reductions(random, dtype):
        yield x, {"axis": axis, "keepdims": bool(random.integers(2))}


def choices(random, dtype):
    x = values(random, (60, 15), dtype)
    x[0, :3] = np.nan, np.inf, -np.inf
    for a, b in itertools.product(
        (*layouts(x), x[0], x[0, 0, ...], x.astype(np.float16)), (0, 1, -np.inf, x)
    ):
        yield x[::-1] > 0, a, b
    yield np.array(True), x[1, 1, ...], 0
    yield from ((x > 0, 0, x), (x > np.inf, x, x + 1), (x > np.inf, 2.0, x))
    yield x.repeat(10, 0)[:, :1] > 0, x.repeat(10, 0), 0


def lookups(random, dtype):
    rows = random.integers(-6, 6, (2, 3))
    for x in layouts(values(random, (6, 6, 2), dtype)):
        yield from ((x, index) for index in ((rows,), (rows, rows[0]), (slice(None), rows)))
    for x in layouts(values(random, (90, 80), dtype)):
        yield from ((x, index) for index in full_indices(random))


def full_indices(random):
    """Large indices into (90, 80). Only the last names a place twice."""
    columns = random.random((90, 80)).argsort()
    yield np.arange(90)[:, None], columns
    yield np.arange(-90, 0, dtype=np.int8)[:, None], (columns - 80).astype(np.int32)
    yield random.integers(-90, 90, 7000), random.integers(0, 80, 7000)


def repeats(random, dtype):
    rows = random.permutation(900)
    yield from (((90, 80), index) for index in full_indices(random))
    for index in (rows[:5], rows[:200], rows, np.append(rows, -1), rows[:5] // 500, rows // 2):
        yield from (((900, 3), (index,)), ((3, 10**6), (slice(1, None), index)))


def lines(random, dtype):
    for shape in ((0, 3), (5, 3), (300, 20), (20, 300), (18, 17, 19)):
        x = (values(random, shape, dtype) * 3).round()  # With ties, and zeros of both signs.
        yield from itertools.product(layouts(x), range(len(shape)))
    x[1, 2, :3] = np.inf, -np.inf, 1e-42
    yield from ((x, 2), (np.where(x == 1, np.nan, x), 2))
    yield from ((random.integers(-n, n, (70, 80)), 0) for n in (9, 2**31, 2**40))


def singles(random, dtype):
    x = values(random, (80, 70), dtype).round(1) * 40
    x[0, :2] = np.inf, -np.inf
    return ((y,) for y in (*layouts(x), x[:2], np.where(x == 4, np.nan, x)))


def labelled(random, dtype):
    for rows in (0, 1, 1000):
        for x in layouts(values(random, (rows, 7), dtype)):
            yield x.copy("K"), random.integers(0, 7, rows)


def divisions(random, dtype):
    a, b = values(random, (2, 40, 30), dtype)
    whole = (a * 20).round()
    yield from ((a, b), (a, 0.1), (3, b), (whole, 3), (whole, -2.0), (a * 1e12, b), (a[0], b))
    yield from ((a, np.where(b > 1, edge, b)) for edge in (0, np.inf, np.nan))


def scatters(random, dtype):
    rows, columns, every = *random.integers(-6, 6, (2, 40, 30)), slice(None)
    for index in (
        (rows,),
        (rows, columns[0]),
        (every, rows),
        (every, every, rows % 3),
        (rows, every, columns % 3),
        (rows, rows, 0 * rows),
    ):
        for x in layouts(values(random, (6, 6, 3), dtype)):
            yield x, index, values(random, x[index].shape, dtype)
    for x in list(layouts(values(random, (90, 80), dtype)))[:-1]:
        for index in (*full_indices(random), (every, columns)):
            yield x, index, values(random, x[index].shape, dtype)
    yield values(random, 6, dtype), (rows,), values(random, 30, dtype)
    yield (
        values(random, (200, 3), dtype),
        (abs(rows).astype(np.uint8), columns % 3),
        values(random, 30, dtype),
    )


def row_writes(random, dtype):
    rows = random.permutation(900)[:600]
    for x in list(layouts(values(random, (900, 10), dtype)))[:-1]:
        yield from ((x, (rows,), new) for new in (*layouts(x[:600] + 1), x[0] + 1, 0))
    for x in list(layouts(values(random, (90, 80), dtype)))[:-1]:
        yield from ((x, index, x + 1) for index in list(full_indices(random))[:-1])


def rankings(random, dtype):
    x = random.permutation(100 * 90).reshape(100, 90).astype(dtype)
    x[3, 4] = np.nan
    return itertools.product(list(layouts(x))[:-1], (0, 1, 7, 90), (0, 1), (False, True))


def depthwise(random, dtype):
    for shape, stride in (((0, 5, 5, 2), (1, 1)), ((3, 9, 8, 5), (1, 1)), ((2, 9, 9, 4), (2, 3))):
        for image in layouts(values(random, shape, dtype)):
            windows = REFERENCE.windows(image, (3, 2), stride, (1, 2))
            right = values(random, (shape[3], 1, 3, 2), dtype).transpose(2, 3, 1, 0)
            left = values(random, (*windows.shape[:3], shape[3]), dtype)
            yield from ((windows, *pair) for pair in ((right, None), (None, left), (right, left)))


def sparse_products(random, dtype):
    for count, rows, sources, width in (
        (0, 3, 3, 2),
        (50, 4, 5, 8),
        (20_000, 9000, 300, 2),
        (3000, 20, 3000, 8),
        (3000, 700, 3000, 2),
        (3000, 300, 3000, 40),
    ):
        ids, picks = random.integers(0, rows, count), random.integers(0, sources, count)
        source = values(random, (sources, width), dtype)
        spoiled = np.where(random.random(source.shape) < 0.05, np.inf, source)
        for table, weights in itertools.product(
            (source, spoiled), (None, abs(values(random, count, dtype)))
        ):
            yield values(random, (rows, width), dtype), ids, table, picks, weights


def windowed(random, dtype):
    for shape, size, stride in (
        ((0, 5, 5, 2), (3, 3), (1, 1)),
        ((90, 9, 8, 1), (5, 5), (1, 1)),
        ((2, 70, 50, 8), (3, 2), (1, 2)),
        ((1, 131, 40, 6), (3, 3), (1, 1)),
        ((1, 131, 23, 6), (3, 3), (1, 1)),
        ((1, 131, 26, 6), (3, 3), (1, 1)),
        ((2, 130, 131, 20), (3, 3), (1, 1)),
    ):
        image = values(random, shape, dtype)
        if shape[2] == 26:  # Some lie in memory a channel at a time.
            image = np.moveaxis(np.moveaxis(image, 3, 1).copy(), 1, 3)
        windows = REFERENCE.windows(image, size, stride, (1, 1))
        right = values(random, (3, *windows.shape[3:]), dtype).transpose(1, 2, 3, 0)
        left = values(random, (*windows.shape[:3], 4), dtype)
        yield from ((windows, *pair) for pair in ((right, None), (None, left), (right, left)))


CASES = {
    "sum": sums,
    "where": choices,
    "clip": lambda r, t: [(x, 0, np.inf) for x in layouts(values(r, (80, 70), t))],
    "take": lookups,
    "pick": labelled,
    "minus_one_at": labelled,
    "packed": lambda r, t: [(x,) for n in (3, 300) for x in layouts(values(r, (n, 4, 5), t))],
    "put": row_writes,
    "distinct": lambda r, t: [
        (r.integers(0, 50, n), limit) for n in (0, 80) for limit in (50, 10**6)
    ],
    "broadcast_to": lambda r, t: [
        (x, (4, 2, 3)) for s in ((1,), (2, 1), (3,), (2, 3)) for x in layouts(values(r, s, t))
    ],
    "as_strided": lambda r, t: [
        (x, (2, 2), x.strides[:1] * 2) for x in layouts(values(r, (3, 4), t))
    ],
    "full": lambda r, t: [(shape, 2, t) for shape in ((), (2, 3))],
    "last_writes": lambda r, t: [
        ((90, 80), i, values(r, np.broadcast(*i).shape, t)) for i in full_indices(r)
    ],
    "zeros_like": singles,
    "tan": singles,
    "nonzero": lambda r, t: ((x,) for x, _ in lines(r, t)),
    "argsort": lines,
    "cumsum": lines,
    "window_sums": depthwise,
    "floor_divide": divisions,
    "remainder": divisions,
    "first_in_order": rankings,
    "add_at": scatters,
    "add_rows": sparse_products,
    "window_products": windowed,
}
APART = ("check_labels", "may_repeat")  # These have tests of their own.


def run(namespace, name, case):
    """The results. A kernel that writes to its first argument gets a copy of it."""
    first, *args = case
    first = (
        first.copy("K")
        if name in ("assign", "put", "add_at", "add_rows", "minus_one_at")
        else first
    )
    keywords = args.pop() if args and isinstance(args[-1], dict) else {}
    result = quiet_context().run(getattr(namespace, name), first, *args, **keywords)
    return result if isinstance(result, tuple) else [first if result is None else result]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", CASES)
def test_a_kernel_gives_what_the_reference_gives(name, dtype):
    for case in CASES[name](np.random.default_rng(0), dtype):
        pairs = zip(run(KERNELS, name, case), run(REFERENCE, name, case), strict=True)
        for found, expected in (map(np.asarray, pair) for pair in pairs):
            if expected.dtype == object:
                assert found.item() is None
                continue
            scale = np.abs(expected[np.isfinite(expected)].astype(float)).max(initial=1)
            tolerance = scale * (1e-3 if dtype == np.float32 else 1e-11)
            np.testing.assert_allclose(found, expected, 0, tolerance, strict=True)


@pytest.mark.parametrize("ignore", [-100, 1, 7])
@pytest.mark.parametrize("labels", [[], [0, 2], [0, 1, 2], [-100, 2], [0, 3], [-1, 0], [7, 0]])
def test_labels_are_counted_or_refused_as_the_reference_does(labels, ignore):
    def counted(namespace):
        try:
            mask = namespace.check_labels(np.array(labels, int), 3, ignore, "bad {}")
        except IndexError as error:
            return str(error)
        return [True] * len(labels) if mask is None else mask.tolist()

    assert counted(KERNELS) == counted(REFERENCE)


def test_every_kernel_is_compared():
    assert {name for name in vars(NumPy) if name[0] != "_"} == {
        *CASES,
        *APART,
        "address",
        "block_size",
    }


def test_an_index_is_said_to_repeat_just_when_it_does():
    for shape, index in repeats(np.random.default_rng(0), None):
        counts = np.zeros(shape, np.int16)
        np.add.at(counts, index, 1)
        assert KERNELS.may_repeat(shape, index) == (counts.max() > 1)


@pytest.mark.parametrize("bad", [80, -81])
def test_a_large_index_that_is_out_of_range_is_refused_and_writes_nothing(bad):
    x, (rows, columns) = np.zeros((90, 80)), next(full_indices(np.random.default_rng(0)))
    columns[3, 4] = bad
    for name, *rest in (("take",), ("put", x + 1), ("add_at", x + 1)):
        with pytest.raises(IndexError, match=f"index {bad} is out of bounds for axis 1"):
            getattr(KERNELS, name)(x, (rows, columns), *rest)
    assert not x.any()


@pytest.mark.parametrize("descending", [False, True])
def test_the_first_few_in_order_are_right_among_ties_and_nan(descending):
    random = np.random.default_rng(0)
    x = random.integers(0, 30, (100, 90)).astype(np.float32)
    for share in (0, 0.01, 0.98):
        x[random.random(x.shape) < share] = np.nan
        found = KERNELS.first_in_order(x, 5, 1, descending)
        expected = REFERENCE.first_in_order(x, 5, 1, descending)
        np.testing.assert_array_equal(*(np.take_along_axis(x, i, 1) for i in (found, expected)))
        assert all(len(set(row)) == 5 for row in found.tolist())


@pytest.mark.parametrize("shape", [(180_001, 16), (60_001, 3), (65_000, 100)])
def test_a_long_float32_sum_is_accurate(shape):
    x = np.random.default_rng(0).random(shape, np.float32) + 1
    exact = x.astype(np.float64)
    np.testing.assert_allclose(KERNELS.sum(x, (0,)), exact.sum(0), 5e-6)
    np.testing.assert_allclose(KERNELS.sum_of_products(x, x, (0,))[0], (exact**2).sum(0), 5e-6)


def test_a_vector_of_2_gib_can_be_assigned():
    x = np.empty(2**29 + 1, np.float32)  # NumPy skips a copy to itself, so no page is touched.
    assert KERNELS.assign(x, x) is x


@pytest.mark.parametrize("name", ["floor_divide", "remainder"])
def test_division_by_way_of_float64_is_exact(name):
    for case in divisions(np.random.default_rng(0), np.float32):
        np.testing.assert_array_equal(run(KERNELS, name, case), run(REFERENCE, name, case))
