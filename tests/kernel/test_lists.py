"""Lists, sorting, heaps, iterators and generators, inside a kernel and across its boundary."""

import heapq
import importlib
import math

import numpy as np
import pytest
from numba import njit, typed, types

import nbgrad
from nbgrad._kernel.stand_ins import with_tensors
from nbgrad.autograd import RefusedWriteError
from tests.support.loops.containers import (
    blocks_used,
    check_containers,
    check_on,
    compiles_containers,
)
from tests.support.loops.features import numbers
from tests.support.loops.schedules import at_random, forced
from tests.support.loops.uncompiled import uncompiled
from tests.support.sampling import is_sampled, rotating


@njit
def edits(x):
    items = list(x)
    items.insert(-2, x[0] * x[1])
    items.insert(99, items.pop(1) ** 2)
    items.extend(items)
    items.remove(x[2])
    items.reverse()
    del items[4:6]
    del items[0]
    items += [x[3], 2.0]
    other = items.copy()
    other[1] *= other.pop()
    return items, other, items.count(x[3]), items.index(x[3], 1), x[4] in other


def slices(x, n):
    items = [each * each for each in x]
    items[1:3] = [x[0]]
    items[:0] = x[:2] * 3
    items[::2] = items[::-2]
    items[n:] = items
    del items[-2::-4]
    short = items[n::3]
    short *= 2
    gone = items[:]
    gone.clear()
    return items, short, gone, items == short, items[:1] <= short, [] != gone


@njit
def arithmetic(x, n):
    fixed = [x[0], 1] + [x[1]] * 2
    copy = fixed[1:]
    copy[0] = x[2]
    rows = [[0.0] * n] * 2
    rows[0][1] = x[3]
    return fixed, copy + fixed, rows, n * [x[4], x[5]], [x[0]] * -n, fixed.index(1)


@njit
def changes_an_inner_list(x):
    rows = []
    for each in x:
        rows.append([each, 1.0])
    rows[1].append(rows[0][0] * rows[2][0])
    grid = [[1.0, 2.0], [3.0, 4.0]]
    for i in range(len(x)):
        grid[i % 2][i // 3] *= x[i]
    return rows, grid


@njit
def sorts(x):
    pairs = [(int(3 * each), each, k) for k, each in enumerate(x)]
    pairs.sort(reverse=True)
    return pairs, sorted(x), sorted(x, key=lambda each: math.sin(9 * each)), max(pairs)


def extremes(x):
    ties = sorted(range(len(x)), key=lambda k: k % 3, reverse=True)
    least = min(x, key=lambda each: abs(each - 1))
    none = max([each for each in x if each > 9], default=x[0])
    return ties, least, none, max((1, x[0]), (1, x[1])), (x[0], 1) < (x[0],)


@njit
def heaps(x):
    heap = [(x[0], 0), (x[1], 1), (x[2], 2)]
    heapq.heapify(heap)
    total = 0.0
    for k in range(3, len(x)):
        heapq.heappush(heap, (x[k] ** 2, k))
        if k % 3 == 0:
            total = total / 2 + heapq.heappop(heap)[0] * heapq.heappushpop(heap, (x[k], -k))[0]
    heapq.heapreplace(heap, (total, 0))
    return heap, heapq.nlargest(2, x), heapq.nsmallest(3, x)


@njit
def casts(x):
    whole, free = typed.List.empty_list(types.int64), typed.List()
    for each in x:
        whole.append(np.int32(each * 10))
        free.append(x[: whole[-1] % 3] * each)
    return whole[1:], free, typed.List(x)


@njit
def halves(start, step):
    while True:
        yield start
        start /= step
        if start < 0.2:
            yield -start


@njit
def generates(x):
    total = 0.0
    for k, each in enumerate(halves(x[0], 1 + x[1])):
        if k == 2:
            continue
        total += each * x[k]
        if k == 4:
            break
    for each in halves(x[2], 2.0):
        if each < 0:
            return total * each, list(filter(lambda y: y > 1, map(np.square, x)))
    return 0.0, [1.0]


def keeps_its_place(x):
    rest = iter(x)
    first = next(rest)
    for each in rest:
        first *= each
        if each > 1.2:
            break
    for each in filter(lambda y: y * first > 0.9, x):
        first /= 1 + each
    (a, b), shape = (y * y for y in x[:2]), tuple(n + 1 for n in x.shape)
    first += a * b * np.ones(shape).sum()
    pairs = zip(x, x[1:])  # noqa: B905
    twice = [p * q for _ in range(2) for p, q in pairs]
    return first, list(rest), next(rest, 7.0), twice, next(y for y in x if y > 1)


@pytest.mark.parametrize(
    "function",
    rotating([edits, changes_an_inner_list, sorts, extremes, heaps, generates, keeps_its_place], 3),
)
def test_lists_inside(function):
    length = {heaps: 12, sorts: 19, extremes: 19}.get(function, 6)
    check_on(function, numbers(length), order=1 + (function is edits))


@compiles_containers
def test_typed_lists_inside():
    check_on(casts, numbers(6), order=1)


@pytest.mark.parametrize("function", [slices, arithmetic])
def test_slices_and_operators(function):
    check_on(function, numbers(6), 3, order=1)


@njit
def truncates(x):
    whole, narrow = [0] * len(x), typed.List([np.float32(0.1)])
    whole[1] = 10 * x[0]
    whole += [x[1] + 2]
    return whole, 0.1 in narrow


@pytest.mark.filterwarnings("ignore:unsafe cast")
def test_numba_casts_an_item_that_is_assigned_where_python_keeps_it():
    with uncompiled():
        whole, is_found = nbgrad.kernel(truncates)(np.array([0.25, 0.5]))
        assert ([each.item() for each in whole], is_found.item()) == ([0, 2, 2], True)
        assert nbgrad.kernel(truncates.py_func)(np.array([0.25, 0.5]))[0][1].item() == 2.5
    if is_sampled("truncates", 30):
        assert truncates(np.array([0.25, 0.5])) == ([0, 2, 2], True)


def reads_lists(weights, rows, pairs):
    total = 0.0
    for k, row in enumerate(rows):
        total += weights[k] * (row * row).sum() * pairs[k][0] ** pairs[k][1]
    return total


def test_lists_of_any_length_are_read_once_and_are_not_written():
    def make(n):
        rows = [numbers(k, 2) for k in range(n)]
        return list(numbers(n)), rows, [(1.5, k) for k in range(n)]

    check_containers(reads_lists, lambda: make(4), compiles=True)
    kernel = nbgrad.kernel(reads_lists)
    with uncompiled():
        for n in (2, 3):
            given = with_tensors(make(n), lambda x: nbgrad.tensor(x).double().requires_grad_())
            assert kernel(*given).item() == pytest.approx(reads_lists(*make(n)))
        assert kernel([], [], []).item() == 0
    assert len(kernel._programs) == 2


def changes_lists(flat, nested, arrays):
    flat.append(flat[0] * arrays[1][0])
    last = nested.pop()
    last.append((flat[1], "new"))
    nested.insert(0, [(flat[2], None)])
    nested.append(last[:1])
    arrays[0][1] *= flat[-1]
    arrays.append(arrays.pop(0))
    arrays.append(arrays[0] * 2)
    return last


def given_lists():
    return [1.5, 2, 0.5], [[(1.0, "a")], [], [(2.0, "b")]], [numbers(2), numbers(3)]


def test_changes_reach_the_callers_own_objects():
    check_containers(changes_lists, given_lists, order=1)
    flat, nested, arrays = given_lists()
    inner, first = nested[-1], arrays[0]
    with uncompiled():
        nbgrad.kernel(changes_lists)(flat, nested, arrays)
    assert inner == [(2.0, "b"), (2.0, "new")] and arrays[1] is first
    assert type(flat[-1]) is float and type(arrays[-1]) is np.ndarray


@nbgrad.kernel
def appends(items, other, x):
    items.append(other[0] * x)


@compiles_containers
def test_changes_that_could_not_be_passed_on_are_refused():
    x, items = nbgrad.tensor(2.0, requires_grad=True), typed.List([1.5])
    writes = nbgrad.kernel(lambda rows, x: rows[0].fill(x))
    with uncompiled():
        with pytest.raises(RefusedWriteError, match="would drop it"):
            appends(items, [1.0], x)
        appends(items, [1.0], 2.0)
        assert list(items) == [1.5, 2.0]
        with pytest.raises(RefusedWriteError, match="twice"):
            appends(items, items, 2.0)
        with pytest.raises(RefusedWriteError, match="shares memory"):
            writes([np.ones(2)] * 2, 2.0)
        with pytest.raises(RefusedWriteError, match="would drop it"):
            writes([nbgrad.ones(2).double(), np.ones(2)], x)
        with pytest.raises(RefusedWriteError, match="leaf"):
            writes([nbgrad.ones(2, requires_grad=True)], x)
        with nbgrad.no_grad(), pytest.raises(RefusedWriteError, match="require grad"):
            appends([x], [1.0], 2.0)
        mixed = [1.0, np.ones(2), "text"]
        assert nbgrad.kernel(lambda a: a[0] + a[1].sum() + len(a[2]))(mixed).item() == 7
        mixed.append(mixed)
        nbnp = importlib.import_module("nbgrad.numpy")  # then each call looks for its arrays
        for first in (1.0, nbnp.ones(2)):
            mixed[0] = first
            with pytest.raises(TypeError, match="hold themselves"):
                appends(mixed, mixed, 1.0)


@njit
def steps(x):
    states = [x.copy(), x * 0.5]
    for step in range(7):
        fresh = [np.sin(each) * states[-1] for each in states]
        states.append(fresh[step % 2] + x)
        states[0][step % len(x)] *= fresh[-1][0]
        if len(states) > 3:
            states = states[::2]
            states.reverse()
    return states


@pytest.mark.parametrize("seed", rotating(range(3), 1))
def test_lists_of_arrays_in_a_time_loop(seed):
    with at_random(seed, 3) if seed else forced(segment_words=0):
        check_on(steps, numbers(3), checkpoint=True, order=1)


def rebuilds(x, steps):
    now = list(x)
    for _ in range(steps):
        rows, following = [x * each for each in now], []
        for each in rows:
            following.append(math.sin(each[0] + now[-1]))
        now = following
    return now


def test_lists_that_each_step_makes_afresh_use_the_same_blocks():
    with forced(segment_words=0):
        check_on(rebuilds, numbers(5), 6, checkpoint=True, order=1, compiles=True)
    kernel = nbgrad.kernel(rebuilds)
    assert blocks_used(kernel, numbers(5), 6) == blocks_used(kernel, numbers(5), 30)


@njit
def narrows(x):
    items = typed.List()
    items.append(0)
    items.append(x[0])


def resumes(x):
    values = halves(x[0], 2.0)
    return next(values) + next(values)


@pytest.mark.parametrize(
    ("function", "error", "text"),
    [
        (lambda x: [each for each in x if each > 9].pop(), IndexError, "empty"),
        (lambda x: list(x).index(9), ValueError, "not among"),
        (lambda x: list(x)[20], IndexError, "out of bounds"),
        (lambda x: list(x).__setitem__(slice(0, 4, 2), [1.0]), ValueError, "as many items"),
        (lambda x: [x[0]] * (len(x) << 56), MemoryError, "too large"),
        (lambda x: sorted(np.log(x - 1)), NotImplementedError, "no order"),
        (njit(lambda x: sorted(x, key=lambda y: int(y))), NotImplementedError, "tied"),
        (lambda x: list(x).append(x), NotImplementedError, "one type"),
        (lambda x: next(iter(x[:0])), StopIteration, "no more items"),
        (narrows, NotImplementedError, "narrower type"),
        (resumes, NotImplementedError, "cannot be paused"),
    ],
)
def test_mistakes(function, error, text):
    with uncompiled(), pytest.raises(error, match=text):
        nbgrad.kernel(function)(numbers(16))
