"""Calls that kernels do not read, and run as Numba or Python runs them."""

import ctypes
import ctypes.util
import importlib
import math
import sys
from collections import namedtuple
from functools import partial
from types import ModuleType

import numba
import numpy as np
import pytest
from numba import njit, objmode, types
from numba.experimental import jitclass
from numba.extending import intrinsic, overload, overload_method

import nbgrad
from nbgrad.autograd import grad
from nbgrad.kernels import constant, tangent
from tests.support.loops.features import check, numbers
from tests.support.loops.schedules import forced
from tests.support.loops.uncompiled import uncompiled
from tests.support.sampling import rotating

X = numbers(4)
Pair = namedtuple("Pair", "first second")
KEPT = []


def leaf(values=X):
    return nbgrad.tensor(values, requires_grad=True)


def from_libm(name):
    function = getattr(ctypes.CDLL(ctypes.util.find_library("m")), name)
    function.argtypes, function.restype = [ctypes.c_double], ctypes.c_double
    return function


@intrinsic
def ones_in(typing, n):
    return types.int64(types.int64), lambda context, builder, _, args: builder.ctpop(args[0])


@intrinsic
def increment(typing, array):
    def emit(context, builder, signature, args):
        data = context.make_array(array)(context, builder, args[0]).data
        builder.store(builder.add(builder.load(data), context.get_constant(types.int64, 1)), data)
        return context.get_dummy_value()

    return types.void(array), emit


@njit
def digits(n):
    return len(str(n * n) + "!")


@njit
def largest(x):
    try:
        return np.argmax(x)
    except Exception:
        return -1


@njit
def of_all_sorts(n, pair, z, label, absent):
    try:
        table = np.arange(2 * n).reshape(2, n).T.astype(np.float32)
    except Exception:
        table = np.zeros((1, 1), np.float32)
    found = None if label == "none" else np.uint8(200)
    return table, Pair(pair.second * z, absent is None), found


@njit
def count_into(counts, others):
    try:
        counts += 1
        others[0] = counts[0] * 2
    except Exception:
        pass


@njit
def squares(n):
    for k in range(n):
        yield k * k


@njit
def sum_of_squares(n):
    total = 0
    for each in squares(n):
        total += each
    return total


@njit("int64(int64[::1])")
def declared(a):
    return len(str(a[0]))


halve = numba.cfunc("float64(float64)")(lambda x: x / 2)
neighbours = numba.stencil(lambda a: a[-1] + a[1])
cube_root = from_libm("cbrt")


def with_all_sorts(x):
    absent = None if x[0] > 0 else 1
    table, pair, found = of_all_sorts(len(x), Pair(1, np.float32(1.5)), 1j, "some", absent)
    return x * table[:, 1] * pair.first.imag + pair.second + (0 if found is None else found)


def with_overlapping_writes(x):
    counts = np.zeros((4, 2), np.int32)
    for i in range(len(x)):
        count_into(counts[::-1, 1], counts[3])
        x[i] = math.sin(x[i - 1]) * counts[3, 0] + counts[i, 1]
    return counts


def with_a_pointer(x):
    counter = np.zeros(1, np.int64)
    for i in range(len(x)):
        increment(counter)
        x[i] *= x[i - 1] * counter[0]


def with_swapped_arrays(x):
    a, b = np.full(2, 10), np.full(2, 1000)
    for i in range(len(x)):
        a, b = b, a
        x[i] *= declared(a)


def with_a_block(x):
    n, marks = len(x), np.zeros(2)
    with objmode(k=types.int64, weights="float64[:]"):
        k = len(str(n).zfill(5))
        weights = np.array([float(each) for each in "1234"])
        marks[0] = k
    return x * weights * k + marks[0]


@njit
def in_object_mode(x):
    with objmode(k="intp"):
        k = x.tolist().index(sorted(x)[1])
    return k


CALLERS = [
    lambda x: x * x * ones_in(len(x) + 3),
    lambda x: x * digits(len(x)),
    lambda x: x[largest(x)] ** 2 * x[largest(x[::-2])],
    lambda x: x * sum_of_squares(len(x)),
    lambda x: x * halve(3.0) * cube_root(8.0 * len(x)),
    lambda x: x[in_object_mode(x)] * x,
    lambda x: x * neighbours(np.arange(len(x))),
    lambda x: x * np.roots(np.array([1.0, -len(x)]))[0],
    with_all_sorts,
    with_overlapping_writes,
    with_a_pointer,
    with_swapped_arrays,
    with_a_block,
]


def runs_as_numba_runs_it(function):
    function = njit(function)
    with forced(segment_words=4):
        check(function, X, order=1, reference=function, checkpoint=True)


def python_runs_a_plain_helper():
    def doubled(n):
        try:
            return [1, 2][n]  # Numba would raise too, but it would let the next product wrap round
        except Exception:
            return n * 2**62 * 4 // 2**62

    check(lambda x: x * doubled(len(x)), X)


def test_a_gradient_that_reaches_a_call_is_refused_with_the_obstacles():
    @njit
    def guarded(x):
        try:
            return 1 / x
        except Exception:
            return 0.0

    inverse = nbgrad.kernel(lambda x: guarded(x[0]) * x[1])
    with pytest.raises(NotImplementedError) as caught:
        inverse(leaf())
    for part in (
        "reaches `guarded`",
        "kernels.tangent",
        "kernels.constant",
        "1. `try`",
        "guarded(x[",
    ):
        assert part in str(caught.value)


@intrinsic
def bits_of(typing, x):
    return types.int64(x), lambda c, b, _, args: b.bitcast(args[0], c.get_value_type(types.int64))


def a_gradient_cannot_hide_in_the_bits_of_an_integer():
    with pytest.raises(NotImplementedError, match="reaches `bits_of`"):
        nbgrad.kernel(lambda x: x[1] * bits_of(x[0]))(leaf())


def test_obstacles_stand_if_numba_cannot_compile_the_call():
    def uses_a_file(x):
        with open(__file__):
            return x

    with pytest.raises(NotImplementedError, match="`with` is not supported"):
        nbgrad.kernel(lambda x: uses_a_file(x))(X)


def a_function_without_source_takes_a_rule_or_a_mark():
    root, rounded = from_libm("cbrt"), constant(from_libm("rint"))
    tangent(root)(lambda y, x, dx: y * dx / (3 * x))
    check(lambda x: root(x[0] * x[1]) * root(x[2]), X, order=2)
    x = leaf()
    with uncompiled():
        value = nbgrad.kernel(lambda x: x[0] * rounded(x[1] + 4))(x)
        assert grad(value, x)[0].tolist() == [round(X[1] + 4), 0, 0, 0]


def test_print_runs_once(capsys):
    def chatty(x):
        for i in range(2):
            x[i] = math.sin(x[i] * x[i - 1])
            print("step", i, (i > 0, None), np.zeros(1), sep="|")
            print(f"{i:03d} {x[i]!s:.5}", "%d of %s" % (i, x[:0]), "{n}".format(n=i) + str(i))  # noqa: UP031, UP032
        return x.sum()

    x = leaf()
    with uncompiled(), forced(segment_words=1):
        (slope,) = grad(nbgrad.kernel(chatty, checkpoint=True)(x.clone()), x, create_graph=True)
        grad(slope.sum(), x)
    printed = capsys.readouterr().out
    chatty(X.copy())
    assert printed == capsys.readouterr().out


class Odd(Exception):
    pass


@njit
def even(n):
    if str(n)[-1] in "13579":
        raise Odd("this is odd:", n)
    return n


def an_exception_keeps_its_type_and_its_arguments():
    scaled = nbgrad.kernel(njit(lambda x, n: x[0] * x[1] * even(n) * np.random.rand()))
    both = scaled.value_and_grad(X, 2)
    for call in scaled, both:
        with pytest.raises(Odd) as caught:
            call(X, 3)
        assert caught.value.args == ("this is odd:", 3)
    value, slopes = both(X, 2)
    assert slopes[:2] * X[:2] == pytest.approx([value, value])


def test_a_block_may_keep_its_arrays_and_may_not_write_to_them_unseen():
    kept = []

    def logs(x):
        for i in range(len(x) - 2):
            with objmode():
                part = x[i:]
                kept.append(part)
        return x * x

    def fills(x):
        with objmode():
            x.fill(0)

    with uncompiled():
        nbgrad.kernel(logs)(leaf()).sum().backward()
        with pytest.raises(NotImplementedError, match="has written to an array"):
            nbgrad.kernel(fills)(X.copy())
    np.testing.assert_equal(kept, [X, X[1:]])


def test_a_result_that_is_a_view_of_an_argument_is_refused():
    def tail(a):
        return a[1:]

    def same(a):
        with objmode(b="float64[:]"):
            b = tail(a)
        b[0] = 0

    with uncompiled(), pytest.raises(NotImplementedError, match="share memory"):
        nbgrad.kernel(same)(X.copy())


def a_c_function_fills_an_array():
    copy = ctypes.CDLL(ctypes.util.find_library("c")).memmove
    copy.argtypes, copy.restype = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t], None

    @njit
    def weighted(x):
        a, b = np.arange(len(x)) + 1, np.zeros(len(x), np.int64)
        copy(b.ctypes, a.ctypes, 8 * (len(x) - 1))
        return x * x * b

    runs_as_numba_runs_it(weighted.py_func)


# Numba takes seconds for each of these.
SLOW = {f"caller {k}": partial(runs_as_numba_runs_it, x) for k, x in enumerate(CALLERS)} | {
    each.__name__: each
    for each in (
        python_runs_a_plain_helper,
        a_function_without_source_takes_a_rule_or_a_mark,
        an_exception_keeps_its_type_and_its_arguments,
        a_gradient_cannot_hide_in_the_bits_of_an_integer,
        a_c_function_fills_an_array,
    )
}


@pytest.mark.parametrize("name", rotating(SLOW, 1))
def test_a_call_that_no_gradient_reaches(name):
    SLOW[name]()


def test_a_value_that_python_keeps_between_two_blocks_is_not_taken_for_a_constant():
    def smuggles(x):
        with objmode():
            KEPT.append(x[0])
        with objmode(y="float64"):
            y = KEPT[-1]
        return y * x[1]

    with pytest.raises(NotImplementedError, match="a gradient reaches an `objmode` block"):
        nbgrad.kernel(smuggles)(leaf())


SWAPPING = """
import numba
import numpy as np

@numba.njit(cache=True)
def swap(m, a, b, n):
    for i in range(n):
        value = m[i]
        if value > 0:
            value = a[i]
            a[i] = 1.0
        b[i] = value

doubles = numba.types.CPointer(numba.float64)
by_address = numba.cfunc(numba.void(doubles, doubles, doubles, numba.int64))(swap.py_func)

@numba.njit(cache={is_cached})
def swaps_some(m, a):
    b = np.empty(len(m))
    {call}
    return b * len(str(len(m)))
"""


@pytest.mark.parametrize(
    "call, is_cached",
    [
        ("swap(m, a, b, len(m))", False),
        ("swap(m, a, b, len(m))", True),
        ("by_address(m.ctypes, a.ctypes, b.ctypes, len(m))", False),
    ],
)
def test_a_call_that_llvm_has_compiled_wrongly_is_refused(call, is_cached, tmp_path, monkeypatch):
    """Whether it has depends on the processor and on LLVM's version."""
    (tmp_path / "swapping.py").write_text(SWAPPING.format(call=call, is_cached=is_cached))
    monkeypatch.syspath_prepend(tmp_path)
    m, a = np.random.default_rng(0).normal(size=(2, 1003))
    expected, x, before = 4 * np.where(m > 0, a, m), leaf(np.ones(1003)), a.copy()
    for is_second in range(1 + is_cached):
        monkeypatch.delitem(sys.modules, "swapping", raising=False)
        helper = importlib.import_module("swapping").swaps_some
        try:
            value = nbgrad.kernel(weighted_by(helper))(x, m, a)
        except RuntimeError as error:
            assert "`swaps_some`, which Numba has compiled wrongly" in str(error)
            np.testing.assert_array_equal(a, before)
        else:
            np.testing.assert_allclose(grad(value, x)[0], expected)
            a[:] = before
        assert bool(helper.stats.cache_hits) == is_second


def weighted_by(helper):
    return njit(lambda x, m, a: (x * helper(m, a)).sum())


def word_of(x):
    return np.full(1, x).view(np.int64)[0]


def stub(x):
    pass


@jitclass([])
class Words:
    def __init__(self):
        pass

    def of(self, x):
        return np.full(1, x).view(np.int64)[0]


overload(stub)(lambda x: word_of)
overload_method(types.Float, "as_a_word")(lambda x: word_of)
IN_A_TUPLE, MODULE = (njit(word_of),), ModuleType("users_helpers")
MODULE.word = IN_A_TUPLE[0]
HIDING_PLACES = {
    "module": lambda x: MODULE.word(x),
    "tuple": lambda x: IN_A_TUPLE[0](x),
    "default": lambda x, word=MODULE.word: word(x),
    "overload": lambda x: stub(x),
    "method": lambda x: x.as_a_word(),
    "jitclass": lambda x: Words().of(x),
}


@pytest.mark.parametrize("place", HIDING_PLACES)
def test_a_float_s_bits_cannot_hide_in_a_helper_s_helper(place):
    inner = njit(HIDING_PLACES[place])

    @njit
    def unreadable(x):
        try:
            return inner(x)
        except Exception:
            return 0

    with pytest.raises(NotImplementedError, match="reaches `unreadable`"):
        nbgrad.kernel(njit(lambda x: x[0] * unreadable(x[0])))(leaf())
