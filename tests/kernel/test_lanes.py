"""Loops whose iterations run in vector lanes, against the same loops run in order."""

import math

import numpy as np
import pytest

import nbgrad
from nbgrad._kernel import frame
from tests.support.loops.masked import swaps_some
from tests.support.loops.schedules import forced, in_lanes, in_order
from tests.support.loops.uncompiled import uncompiled
from tests.support.threads import threads

rng = np.random.default_rng(0)


def value_and_gradients(function, *arrays):
    tensors = [nbgrad.tensor(x, requires_grad=x.dtype.kind == "f") for x in arrays]
    value = nbgrad.kernel(function)(*tensors)
    grads = nbgrad.autograd.grad(value.sin().sum(), [x for x in tensors if x.requires_grad])
    return [each.detach().numpy() for each in (value, *grads)]


def assert_as_in_order(function, *arrays, tolerance=1e-11):
    with uncompiled(), in_order():
        expected = value_and_gradients(function, *arrays)
    np.testing.assert_allclose(expected[0], function(*arrays), tolerance)
    for found, wanted in zip(value_and_gradients(function, *arrays), expected, strict=True):
        np.testing.assert_allclose(found, wanted, 0, tolerance * np.abs(wanted).max())


def has_lanes(function, *arrays):
    return "vectors(" in nbgrad.kernel(function).source(*arrays)


def nearness(points, centres):
    terms, total = np.empty(len(centres)), 0.0
    for i in range(len(points)):
        for k in range(len(centres)):
            square = 0.0
            for d in range(points.shape[1]):
                square += (points[i, d] - centres[k, d]) ** 2
            terms[k] = math.sqrt(square)
        for k in range(len(centres)):
            total += math.exp(-terms[k])
    return total + terms[0]


def alignment(x, y):
    table = np.zeros((len(x) + 1, len(y) + 2))
    for i in range(1, len(x) + 1):
        for j in range(1, len(y) + 1):
            table[i, j] = math.tanh(table[i - 1, j + 1] - table[i, j - 1] + x[i - 1] * y[j - 1])
    return table


def binned(x, bins):
    out = np.zeros(4, x.dtype)
    for i in range(len(x)):
        if x[i] > 0:
            out[bins[i]] += math.sin(x[i]) * x[bins[i]]
        elif bins[i] > 1:
            out[0] += math.cos(x[i] * 1e13) * 1e-13 + math.log(-x[i])
    return out


def test_lanes_are_for_long_loops_only():
    assert has_lanes(nearness, np.ones((999, 3)), np.ones((5, 3)))
    assert has_lanes(alignment, np.ones(200), np.ones(200))
    assert not has_lanes(nearness, np.ones((9, 3)), np.ones((5, 3)))


def test_an_outer_loop_with_a_scratch_array():
    with in_lanes(width=16):
        assert_as_in_order(nearness, rng.normal(size=(48, 3)), rng.normal(size=(4, 3)))


def test_a_wavefront():
    with in_lanes(width=16):
        assert_as_in_order(alignment, rng.normal(size=19), rng.normal(size=17))


def test_branches_and_colliding_indices():
    x, bins = rng.normal(size=53), rng.integers(-4, 4, 53, np.int32)
    with in_lanes(width=16):
        assert_as_in_order(binned, x, bins, tolerance=1e-9)
        x[[20, 22]], bins[[20, 22]] = 1, [7, 9]
        with pytest.raises(IndexError, match=r"(?s)index 7 .* size 4.*out\[bins\[i\]\]"):
            value_and_gradients(binned, x, bins)


def test_a_zero_times_an_infinite_slope_is_zero_in_lanes_too():
    def spread(points, centres):
        total = 0.0
        for i in range(len(points)):
            for k in range(len(centres)):
                gap = math.sqrt((points[i] - centres[k]) ** 2)
                total += 1 / gap if gap > 0 else 0.0
        return total

    points = np.arange(6.0)
    with uncompiled(), in_lanes():
        _, by_points, _ = value_and_gradients(spread, points, points[:1])
    slopes = np.append(0, -1 / points[1:] ** 2) * math.cos((1 / points[1:]).sum())
    np.testing.assert_allclose(by_points, slopes)


def test_backward_lists_the_iterations_within_a_cutoff_only_if_they_are_few():
    def energy(x, cutoff):
        total = 0.0
        for a in x:
            for b in x:
                if abs(a - b) < cutoff:
                    total += a * a * b
        return total

    x = nbgrad.arange(40.0, dtype=nbgrad.float64).requires_grad_()
    for cutoff in (2.5, 100.0):
        near = (x[:, None] - x).abs() < cutoff
        expected = nbgrad.autograd.grad((near * x[:, None] ** 2 * x).sum(), x)[0]
        with uncompiled():
            total = nbgrad.kernel(energy)(x, cutoff)
            assert total.grad_fn.job.state.invocation.frame[frame.TOP] < 7 * len(x)
            assert nbgrad.autograd.grad(total, x)[0].equal(expected)


def test_threads_keep_their_tapes_for_backward():
    arrays = rng.normal(size=(2500, 3)), rng.normal(size=(40, 3))
    with threads(3):
        assert "parallel loop" in nbgrad.kernel(nearness).source(*arrays)
        points, centres = (nbgrad.tensor(each, requires_grad=True) for each in arrays)
        total = nbgrad.kernel(nearness)(points, centres)
    with threads(2):  # backward must still divide the iterations as forward did
        found = nbgrad.autograd.grad(total, (points, centres))
    distances = ((points[:, None] - centres) ** 2).sum(2).sqrt()
    expected = nbgrad.autograd.grad((-distances).exp().sum() + distances[-1, 0], (points, centres))
    for each, wanted in zip(found, expected, strict=True):
        np.testing.assert_allclose(each, wanted, 1e-9, 1e-12)


def by_columns(x, packed):
    d, total = x.shape[1], 0.0
    centred, whitened = np.empty(d), np.empty(d)
    for n in range(len(x)):
        for shift in range(9):
            whitened[:] = centred[:] = x[n] - shift
            at = 0
            for i in range(d):
                for j in range(i + 1, d):
                    whitened[j] += packed[at] * centred[i]
                    at += 1
            total += np.sum(whitened * whitened)
    return total


def by_substitution(x, packed):
    d, total = x.shape[1], 0.0
    solved = np.empty(d)
    for n in range(len(x)):
        for shift in range(9):
            for i in range(d):
                rest = x[n, i] - shift
                for j in range(i):
                    rest -= packed[i * (i - 1) // 2 + j] * solved[j]
                solved[i] = rest
                total += rest * rest
    return total


@pytest.mark.parametrize("function", [by_columns, by_substitution])
def test_the_points_of_a_triangular_nest_go_in_lanes_with_a_short_tape(function):
    x, packed = rng.normal(size=(320, 40)), rng.normal(0, 0.05, 780)
    with threads(1):
        total = nbgrad.kernel(function)(x, tensor := nbgrad.tensor(packed, requires_grad=True))
    state = total.grad_fn.job.state
    ((_, choice),) = state.build.schedule.choices
    assert choice.lanes and state.invocation.frame[frame.TOP] < 3 * 9 * x.size
    factor = nbgrad.eye(40, dtype=nbgrad.float64)
    if function is by_columns:
        factor[np.triu_indices(40, 1)] = tensor
    else:
        factor[np.tril_indices(40, -1)[::-1]] = tensor
        factor = factor.inverse()
    expected = ((nbgrad.tensor(x - np.arange(9)[:, None, None]) @ factor) ** 2).sum()
    np.testing.assert_allclose(total.item(), expected.item(), 1e-11)
    found, wanted = (nbgrad.autograd.grad(each, tensor)[0] for each in (total, expected))
    np.testing.assert_allclose(found, wanted, 1e-9)


def test_a_sum_whose_tape_would_be_long_keeps_none():
    def residuals(coefficients, n):
        total = 0.0
        for i in range(n):
            rest, power = 1.0, 1.0
            for each in coefficients:
                rest, power = rest - each * power, power * i / n
            total += rest * rest
        return total

    leaf = nbgrad.tensor(rng.normal(size=100), requires_grad=True)
    with threads(1):
        total = nbgrad.kernel(residuals)(leaf, 50_001)
    fields = total.grad_fn.job.state.invocation.frame
    assert fields[frame.TOP] + fields[frame.TEAM_WORDS] < 2000
    powers = np.vander(np.arange(50_001) / 50_001, 100, increasing=True)
    expected = 2 * (powers @ leaf.detach().numpy() - 1) @ powers
    np.testing.assert_allclose(nbgrad.autograd.grad(total, leaf)[0], expected, 1e-9)


def test_an_elimination_tapes_its_pivot_rows_and_not_its_updates():
    def log_determinant(matrix):
        a, total = matrix.copy(), 0.0
        for k in range(len(a)):
            pivot = k + np.argmax(np.abs(a[k:, k]))
            for j in range(len(a)):
                a[k, j], a[pivot, j] = a[pivot, j], a[k, j]
            for i in range(k + 1, len(a)):
                factor = a[i, k] / a[k, k]
                for j in range(k + 1, len(a)):
                    a[i, j] -= factor * a[k, j]
            total += math.log(abs(a[k, k]))
        return total

    matrix = rng.normal(size=(100, 100))
    with threads(1):
        total = nbgrad.kernel(log_determinant)(leaf := nbgrad.tensor(matrix, requires_grad=True))
    assert total.grad_fn.job.state.invocation.frame[frame.TOP] < 4 * matrix.size
    np.testing.assert_allclose(total.item(), np.linalg.slogdet(matrix)[1], 1e-12)
    found = nbgrad.autograd.grad(total, leaf)[0]
    np.testing.assert_allclose(found, np.linalg.inv(matrix).T, 0, 1e-10)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
def test_a_loop_that_llvm_vectorises_really_reads_before_it_writes(dtype):
    m, a = (9 * np.random.default_rng(1).normal(size=(2, 1003))).astype(dtype)
    expected, b = np.where(m > 0, a, m), np.zeros_like(a)
    with forced(choices=frozenset(), unguarded=True):
        nbgrad.kernel(swaps_some, check_bounds=False)(m, a, b)
    np.testing.assert_array_equal(b, expected)
