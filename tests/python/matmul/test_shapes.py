"""Shapes, strides and outputs. The products are plain, so that they share their kernels."""

import numpy as np
import pytest

import kukri
from frameworks import NumPy, check, emulator, values

M, N, K = 19, 21, 13


@pytest.mark.parametrize(
    ("a_shape", "b_shape"),
    [
        ((M, K), (K, N)),
        ((K,), (K,)),
        ((K,), (K, N)),
        ((M, K), (K,)),
        ((K,), (2, 3, K, N)),
        ((2, 3, M, K), (K,)),
        ((2, 3, M, K), (K, N)),
        ((3, 1, K), (K, N)),
        ((M, K), (3, K, N)),
        ((2, 3, M, K), (2, 3, K, N)),
        ((2, 1, M, K), (1, 3, K, N)),
        ((2, 3, M, K), (2, 1, K, N)),
        ((2, 1, 2, M, K), (3, 1, K, N)),
        ((0, K), (K, N)),
        ((M, K), (K, 0)),
        ((M, 0), (0, N)),
        ((0,), (0,)),
        ((0, 2, M, K), (2, K, N)),
    ],
    ids=str,
)
def test_shapes_follow_matmul(xp, a_shape, b_shape):
    a, b = values(*a_shape), values(*b_shape)
    check(xp, kukri.matmul(xp.put(a), xp.put(b)), a @ b)


def test_transposed_and_sliced_operands(mutable):
    a, b = values(2 * M, 3 * K), values(N + 3, K + 1)
    found = kukri.matmul(mutable.put(a)[1::2, ::3], mutable.put(b)[3:, 1:].T)
    check(mutable, found, a[1::2, ::3] @ b[3:, 1:].T)


def test_batches_that_do_not_lie_end_to_end(mutable):
    queries, keys = values(2, M, 3, K), values(2, N, 3, K)
    found = kukri.matmul(
        mutable.permuted(mutable.put(queries), 0, 2, 1, 3), mutable.permuted(mutable.put(keys), 0, 2, 3, 1)
    )
    check(mutable, found, np.einsum("bmhk,bnhk->bhmn", queries, keys))


def test_rows_of_batches_with_gaps(mutable):
    a, b = values(3, M + 2, K), values(K, N)
    check(mutable, kukri.matmul(mutable.put(a)[:, :M], mutable.put(b)), a[:, :M] @ b)


def test_negative_strides(mutable):
    if not hasattr(mutable.array_type, "strides"):
        pytest.skip("it has no negative strides")
    a, b, out = values(3, M, K), values(K, N), mutable.poisoned(3, M, N)
    kukri.matmul(mutable.put(a)[::-1, ::-1], mutable.put(b)[::-1], out=out[:, ::-1])
    check(mutable, out, (a[::-1, ::-1] @ b[::-1])[:, ::-1])


def test_zero_strides():
    row, b = values(K), values(K, N)
    with emulator():
        found = kukri.matmul(np.broadcast_to(np.float32(row), (2, M, K)), np.float32(b))
    check(NumPy(), found, np.broadcast_to(row @ b, (2, M, N)))


def test_out_is_returned_and_its_gaps_are_left_alone(mutable):
    a, b, buffer = values(2, M, K), values(K, N), mutable.poisoned(2, M + 1, N + 2)
    out = buffer[:, 1:, 1:-1]
    assert kukri.matmul(mutable.put(a), mutable.put(b), out=out) is out
    expected = np.full(buffer.shape, np.nan)
    expected[:, 1:, 1:-1] = a @ b
    np.testing.assert_array_equal(mutable.get(buffer), expected)


def test_out_may_lie_between_the_rows_of_an_input(mutable):
    both, b = values(2, M, K + N), values(K, N)
    buffer = mutable.put(both)
    kukri.matmul(buffer[..., :K], mutable.put(b), out=buffer[..., K:])
    check(mutable, buffer, np.concatenate([both[..., :K], both[..., :K] @ b], -1))


def test_overlap_is_found_exactly():
    """Random slices of one buffer, against NumPy's own solver. An empty K keeps the operands out of it."""
    random = np.random.default_rng(1)
    buffer = np.zeros((6, 12, 12), np.float32)
    a, b = np.zeros((2, 3, 0), np.float32), np.zeros((0, 3), np.float32)

    def some_slice():
        steps = random.choice([-2, -1, 1, 2, 3], 3)
        whole = buffer[tuple(slice(None, None, step) for step in steps)]
        return whole[
            tuple(
                slice(start := random.integers(have - want + 1), start + want)
                for have, want in zip(whole.shape, (2, 3, 3), strict=True)
            )
        ]

    outcomes = set()
    with emulator():
        for _ in range(300):
            out, bias = some_slice(), some_slice()
            try:
                kukri.matmul_workspace(a, b, bias=bias, out=out)
                refused = False
            except ValueError as error:
                refused = "out overlaps bias" in str(error)
            assert refused == np.shares_memory(out, bias)
            outcomes.add(refused)
    assert outcomes == {False, True}
