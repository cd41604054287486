"""Indexing, making, rearranging and multiplying whole arrays, against NumPy and Numba."""

# ruff: noqa: E501

import contextlib

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import nbgrad
from tests.support.loops.expressions import case
from tests.support.loops.features import check, numbers
from tests.support.loops.schedules import at_random
from tests.support.loops.tables import run
from tests.support.loops.uncompiled import uncompiled
from tests.support.sampling import rotating

# Numba takes these too.
SHARED = """
x[m], x[x > 1], a[i], a[:, i], a[i, i], t[:, j, 1], t[1, :, i], t[..., i], z[i], x[j]
x[i] = y[:4]; y[m] = 2.0; a[:, i] = 3 * a; x
x[i] += y[1:]; y[y > 1] *= 2; z[m] -= x[m]; x
x[i] = x[:4]; x
np.nonzero(a > 1), np.where(m), np.flatnonzero(a > 1), np.argwhere(t > 1), x[np.where(x > 1)]
np.take(a, i), a.take(7), np.take(a, i, axis=n), np.take(a, 1, axis=0), np.take(x, [0, 0])
np.take_along_axis(a, j[:1], 1), np.take_along_axis(a, i, None), np.extract(a > 1, a)
np.select([x > 1.2, x > 0.6], [x * y, y], 7.0)
np.fill_diagonal(a, s); np.fill_diagonal(b, x[:2], True); np.triu(a, n), np.tril(t, -1), np.triu(x)
np.triu_indices(3, n), np.tril_indices(3, 0, 4), np.tril_indices_from(a), a[np.triu_indices(3)]
a.flat[5] = s; a.T.flat[1] *= 3; a.T.flat[7], len(a.flat), np.array([v * v for v in b.T.flat])
np.array([v * k[1] for k, v in np.ndenumerate(a)])
np.array([v.item() * w.item() for v, w in np.nditer((a, x[:4]))])
x[2] in x, 9.0 in a, 2 in i
np.arange(s, 4.0, 0.4), np.arange(2.5), np.arange(5, n, -2), np.arange(3, dtype=np.float32)
np.linspace(s, x[0], 4), np.linspace(z[0], 1, 3), np.logspace(s, 2, 3), np.geomspace(-s, -9, 4)
np.eye(3, 4, n), np.eye(2, k=-1), np.tri(3, 2), np.identity(2, np.int64), np.indices((2, n + 2))
np.array(s), np.asarray(s) * x, np.zeros(()), np.array([v * v for v in x]), np.array([(v, s) for v in x])
np.full((2, 2), s), np.ones(2, 'float32'), np.full_like(a, s), np.zeros_like(i, np.float64)
np.ascontiguousarray(a.T), np.asfortranarray(a), np.asarray_chkfinite(x), np.copy(a), a.astype(np.int32)
t.transpose(1, 0, 2), np.transpose(t, (n, 2, 0)), np.swapaxes(t, n, -1), np.moveaxis(t, 0, -1)
np.expand_dims(a, n), np.atleast_1d(x), np.atleast_2d(x), np.atleast_3d(x), np.atleast_3d(a)
np.broadcast_to(x, (2, 5)), np.broadcast_arrays(a, b[:, 0]), np.broadcast_shapes(a.shape, (2, 1, 1))
a.T.ravel(), a[:, 1].ravel(), t.reshape(-n, 4), a.flatten(), t.reshape((4, -1)), e.reshape(3, 0)
v = a.ravel(); w = a.T.ravel(); v[1] = s; w[2] = s; v, w
np.concatenate((a, b.T), n), np.concatenate((x, i)), np.stack((x, y), -1), np.concatenate((e, b))
np.hstack((x, y)), np.hstack((a, a)), np.vstack((x, y)), np.dstack((a, a)), np.column_stack((b, x[:4]))
np.split(a, 2, 1), np.array_split(x, n + 2)[1], np.hstack(np.split(x, i)), np.hsplit(a, [1, 3]), np.vsplit(a, 3), np.dsplit(t, 2)
np.append(a, x), np.append(a, a, 0), np.append(x, s), np.delete(x, i), np.delete(a, 1), np.delete(x, slice(1, 3))
np.repeat(a, 2), x.repeat(n), np.repeat(x[:4], i + 1), np.resize(x, (3, 4)), np.roll(a, 5), np.roll(x, -n)
np.flip(t), np.fliplr(a), np.flipud(a), np.rot90(a), np.rot90(a, n + 1), np.rot90(t, -n)
np.diag(a), np.diag(a, n), np.diag(a, -7), np.diag(x, -n), np.diagflat(a[:2, :2]), np.vander(x, 3)
np.trim_zeros(x * ~m), np.trim_zeros(x * ~m, 'b'), np.trim_zeros(x * 0), a.itemsize, z.nbytes, x[:1].item()
a @ b, np.dot(x, y), np.vdot(z, z * z), np.outer(a, x), np.kron(a, b), np.kron(x, y), e @ a
w = np.empty((3, 3)); np.dot(a, b, w); np.cross(b, x[:3]), w
""".strip().splitlines()

NUMPY = """
a[a > 1], t[t[..., 0] > 1], t[:, a > 1], t[[0, 1], :, [1, 3]], t[None, 1, j, None], x[[]], x[range(2)]
i[i] = i + 1; t[0, ..., i % 4], t[:, [0], None, [1]], a[j[:, :1], j[0]], a[[True, False, True], 1:], x[[n, 0]], a[(0, 1), (1, 1)]
a[a > 1] = s; t[:, b.T > 1] *= 2; b[[0, 0], 1:] = [[s, 1], [2, s]]; x[:] = y[None]; a
x[[k for k in range(n + 2)]], a[np.ix_(m[:3], i)], a[np.s_[1:, ::2]], x[np.array(n)]
np.put(a, i, x[:3]); b.put([20, -30], s, mode='clip'); np.take(x, i * 4, mode='wrap'), np.compress(m[:3], a, 0)
np.put_along_axis(a, j[:1], s, 1); np.place(x, m, y[:2]); np.putmask(b, b > 1, y); np.copyto(y, x, where=m); a
np.choose(j, [s, a[:2, :2], x[:2]]), np.select([m, x > 1], [1, y]), a[np.diag_indices(3)]
a.flat[1::5] = x[:2]; b.T.flat[i] = s; a.T.flat[2:7], b.flat[j], np.array(a.T.flat)
np.unravel_index(i + 3, a.shape), np.unravel_index(7, (3, 4), 'F'), np.ravel_multi_index((j, 1), a.shape)
np.linspace(s, 3, 4, endpoint=False, retstep=True), np.linspace(x, s, 3, axis=1), np.linspace(-3, 4, 5, dtype=int)
np.logspace(0, s, 3, False, x[0]), np.arange(stop=s, step=0.3), np.arange(0.5, 4, 1.5, dtype=int), np.linspace(s, 2, n)
np.meshgrid(x, y[:2]), np.meshgrid(x, i, y, indexing='ij', sparse=True), np.mgrid[0:2, n:4], np.mgrid[0:s:3j], np.ogrid[:2, 0:1:3j]
np.ndarray((2, 0), dtype=a.dtype), np.full((2, 5), x), np.ones((2, 3), order='F'), np.ones_like(a, shape=2)
np.array(range(n, 4)), np.array([x * k for k in range(n + 1)]), np.array([[v * k for v in x] for k in i]), np.array([])
v = np.zeros(()); v += s; v[...] = v * x[0]; v[()], v.item(), v + 1, np.array(x, ndmin=3), a.tolist()[1][2], s.shape
x + [1, 2, 3, 4, s], (s, 1) * j, np.sin([s, 2.0]), np.maximum([v for v in x], y), np.where([True, False], s, (1, 2))
np.squeeze(a[:, None, :]), a[:1].squeeze(0), np.expand_dims(x, (0, -1)), np.moveaxis(t, (0, n), (2, 0)), t.mT
a.T.reshape(-1), t[:, 1:].reshape(2, -1), t.reshape(4, 6, order='F'), a.ravel('F'), a.flatten('F'), a[:1, :1].reshape(())
v = t[:, :, ::2].reshape(3, 4); w = t[:, 1:].reshape(2, 2, 2, 2); u = t[:, 1:].reshape(4, 4); v[1] = s; w[1] *= s; u[0] = 0; u
v = np.zeros((2, 3), order='F'); v.T.reshape(-1)[1] = s; v.ravel()[2] = s; a[:, :1].reshape(-1)[1] = s; v
np.concatenate([x[k:] for k in range(n + 2)]), np.stack([x * k for k in i], 1), np.vstack([x * k for k in i]), np.concatenate(t, 1)
np.concatenate((a, x), None), np.hstack((s, x, [1, 2])), np.r_[s, x, 0:2], np.c_[x, y], np.block([[a, a], [b.T, a]])
np.insert(x, 1, s), np.insert(x, i, y[:4]), np.insert(a, n, x[:3], 1), np.insert(a, [1], b[:2].T, 1), np.delete(a, [0, 2], n)
np.repeat(t, 2, n), np.repeat(a, [1, 0, 2], 0), np.tile(x, 2), np.tile(a, (2, 1, n + 1)), np.roll(t, (1, -1), (0, 2)), np.roll(e, 1)
np.pad(x, 2), np.pad(a, ((1, 0), (n, 2)), constant_values=(s, 2)), np.pad(a, (1, 2), 'edge')
np.pad(x, 11, 'wrap'), np.pad(x, (9, 12), 'reflect'), np.pad(x, 12, mode='symmetric'), np.pad(x[:1], 2, 'reflect')
np.flip(t, n), np.flip(t, (0, 2)), np.rot90(t, 1, (2, 1)), t.diagonal(n, 2, 1), np.diagonal(a, -1)
t @ b, a[:, :3] @ t, x[:3] @ t, t @ x[:4], t[:1] @ t.mT, np.dot(t, t.mT), np.dot(s, x), j @ j, m @ m, z @ z
np.inner(t, a), np.tensordot(t, a), np.tensordot(t, b, ([1, 2], [1, 0])), np.tensordot(x, y, 0), np.vecdot(z, z), np.matvec(t, x[:4])
np.einsum('ij,jk', a, b), np.einsum('...j,j->...', t, x[:4]), np.einsum('ii', a[:, :3]), np.einsum('ii->i', b[1:]), np.einsum('ij,jk,kl->li', a, b, a, optimize=True)
np.cross(a, a * a, axis=0), np.kron(x, a), np.cross([1, 0, s], x[:3])
""".strip().splitlines()

REFUSED = {
    "x[y]": "must hold integers",
    "x[n > 0]": "a bool cannot be an index",
    "x[i, i]": "too many indices",
    "np.concatenate((x, a))": "number of dimensions",
    "np.stack((x, y), 2)": "axis 2 is out of bounds",
    "t.transpose(0, 0, 1)": "named twice",
    "a.ravel('K')": "`order` must be",
    "np.pad(x, 1, 'median')": "`mode` must be",
    "v = np.broadcast_to(x, (2, 5)); v[0, 1] = 1.0; v": "elements overlap",
    "np.einsum('ij->k', a)": "each letter",
    "np.copyto(i, x[:4]); i": "does not fit",
    "np.linspace(0, 1, 3, retstep=n > 0)": "must be a constant",
}

RAISING = {
    "x[i + 3]": IndexError,
    "x[i - 5] = 1.0; x": IndexError,
    "x[m[:4]]": IndexError,
    "x[m] = y; x": ValueError,
    "a[i, j[0]]": ValueError,
    "np.take(e, i, mode='wrap')": IndexError,
    "np.put(x, 5, 1.0)": IndexError,
    "a.flat[12]": IndexError,
    "np.choose(i, [x[:4], y[:4], y[1:]])": ValueError,
    "np.array([x, y[:1]])": ValueError,
    "np.array([x[k:] for k in i])": ValueError,
    "np.arange(0.0, s, 0.0 * s)": ValueError,
    "a.reshape(-n, -1)": ValueError,
    "a.reshape(5, -1)": ValueError,
    "a.reshape(2**62 + 3 * n, 4)": MemoryError,
    "np.squeeze(a[:n])": NotImplementedError,
    "a.squeeze(0)": ValueError,
    "np.swapaxes(a, n + 1, 0)": np.exceptions.AxisError,
    "t.transpose(n, 1, 0)": ValueError,
    "np.broadcast_to(x, (5, 2))": ValueError,
    "np.concatenate((a, b))": ValueError,
    "np.stack([x for _ in range(n - 1)])": ValueError,
    "np.split(x, 2)": ValueError,
    "np.repeat(x, -n)": ValueError,
    "np.repeat(x[:4], i)": ValueError,
    "np.repeat(x[:4], i * 0 + 2**62)": ValueError,
    "np.tile(x, 2**62 * n)": MemoryError,
    "np.pad(x, -n)": ValueError,
    "np.pad(e, 1, 'edge')": ValueError,
    "np.insert(x, 6, 1.0)": IndexError,
    "np.delete(x, 5)": IndexError,
    "np.diag(x, 2**62 * n)": MemoryError,
    "a @ a": ValueError,
    "t @ np.ones((3, 4, 2))": ValueError,
    "np.cross(x, y)": ValueError,
    "x.item()": ValueError,
}


@pytest.mark.parametrize("text", rotating(SHARED + NUMPY, 10))
def test_a_plain_function_has_numpys_values(text):
    with uncompiled():
        check(*case(text))


@pytest.mark.parametrize("text", rotating(REFUSED, 4))
def test_refusals(text):
    with pytest.raises(NotImplementedError, match=REFUSED[text]):
        run(*case(text))


@pytest.mark.parametrize("text", rotating(RAISING, 12))
def test_a_bad_shape_or_index_raises(text):
    with pytest.raises(RAISING[text], match="@kernel"):
        run(*case(text))


def scatters(u, links):
    for step in range(5):
        u[links] += 0.1 * np.sin(u[links[::-1]])
        u[u > 1 + 0.1 * step] *= 0.7
        np.add.at(u, links, 0.05 * u[0])
        np.multiply(u, u[::-1], out=u, where=u < 0.8)
    return u[u > 0.5]


def overlaps(u, links):
    out = np.zeros(len(u) - 2)
    for _ in range(4):
        windows, rows = sliding_window_view(u, 3), np.broadcast_to(u[:3], (len(out), 3))
        for i in range(len(out)):
            total = 0.0
            for k in range(3):
                total += windows[i, k] * rows[i, k]
            out[i] = np.sin(total)
        u[1:-1] += 0.3 * out
    return out


def regrows(u, links):
    grid = u.reshape(3, 4)
    for step in range(4):
        grid = np.tanh(grid.T.reshape(3, 4) @ grid[:, links[:4] % 4].T @ grid)
        u = np.concatenate((np.roll(u, step)[u > 0.6], np.pad(grid, 1, "wrap")[0]))
        grid.flat[::5] = u[-2:]
    return u, grid


@pytest.mark.parametrize("seed", rotating(range(4), 1))
@pytest.mark.parametrize("function", rotating([scatters, overlaps, regrows], 1))
def test_in_a_time_loop_under_any_schedule_and_checkpoints(function, seed):
    # The source of the other two takes long to compile in lanes.
    is_compiled = function is overlaps and not seed
    with at_random(seed, 10), contextlib.nullcontext() if is_compiled else uncompiled():
        links = np.array([3, 0, 3, -1, 7, 3, 11, 2, 2])
        check(function, numbers(12), links, order=1, checkpoint=True)


# Where Numba and NumPy differ, or NumPy has no such function.
NUMBA = [
    "x[: s * 2], len(range(s * 3))",
    "np.add(x[:-1], x[1:], x[1:]); i[i] = i + 1; np.clip(i, 0.5, 1.5)",
    "v = np.diag(a); w = a[1:3, :].ravel(); u = a[1:3].ravel(); a[1, 1] = 7; v, w, u",
    "i[(i + 1) % 4] = 0; i",
    "v = a[:n].T.ravel(); w = np.take(a, n, 0); u = np.diff(x, 0); a[:] = x[:] = 7; v, w, u",
]


@pytest.mark.parametrize("text", rotating(NUMBA, 1))
def test_compiled_code_has_numbas_values(text):
    check_like_numba(*case(text, compiled=True))


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) >= "2.5.0", reason="Numba then has none")
def test_cross2d():
    from numba.np.extensions import cross2d

    text = "cross2d(x[:2], y[:2]), cross2d(a[:, :2], y[:2])"
    check_like_numba(*case(text, compiled=True, cross2d=cross2d))


def check_like_numba(function, *given):
    with uncompiled():
        check(function, *given, order=0, reference=function)


TYPED = """
f[i], f[m], np.take(f, j), np.tile(f, 2), np.pad(f, 1), np.triu(f), np.diag(f), np.roll(f, 2)
f @ f * f, np.kron(f, f), np.cross(f[:3], f[2:]), np.einsum('p,q', f, f), j @ j, np.outer(m, m)
np.hstack((f, f)), np.append(f, x), np.insert(f, 1, 2.5), np.vander(f), np.meshgrid(f, j)[1]
np.clip(f, 0.5, 1), np.round(f, 1), np.round(j), np.nan_to_num(f), np.modf(f)[0], np.frexp(f)[1]
np.add.accumulate(f), np.add.outer(f, f), np.select([m], [f]), np.repeat(j, 2), np.imag([s, 1j])
np.where(z, 1, 2), np.ptp(j.astype(np.int8)[:, None] * 60 - 60, 0), np.unwrap(j.astype(np.uint8)[1])
e[e > 0], e[:, i], e.T.reshape(-1), e.T @ e, np.tile(e, 2), np.repeat(e, 2, 1), np.flip(e), np.diag(e)
np.argwhere(e), np.array(e.flat), np.vstack((e, e)), np.triu(e), np.kron(e, a), np.delete(x, [])
""".strip().splitlines()


@pytest.mark.parametrize("text", rotating(TYPED, 2))
def test_narrow_and_empty_arrays_keep_numpys_dtypes_and_shapes(text):
    function, *given = case(text)
    for found, wanted in zip(run(function, *given), function(*given), strict=True):
        np.testing.assert_allclose(found, wanted, 1e-6, strict=True)


@pytest.mark.parametrize("text", ["np.compress(m, x[:3])", "np.extract(m, x[:3])"])
def test_a_condition_that_is_too_long_raises_without_bounds_checks(text):
    function, *given = case(text)
    with uncompiled(), pytest.raises(IndexError):
        nbgrad.kernel(function, check_bounds=False)(*given)


def test_an_empty_numpy_array_can_be_written_to():
    assert run(*case("e[:] = 1.0; e.size")) == 0


# NumPy gives each `p` Fortran's order, so the flat array is a copy of it.
IN_ANOTHER_ORDER = [
    "p = a.T * 2; p.ravel()[1] = 0; p",
    "p = np.zeros_like(a.T); p.reshape(-1)[1] = 1; p",
    "p = a[:, i]; q = p.ravel(); p[0] = 0; q",
    "p = np.sin(a.T).astype(float) + 1; q = np.ascontiguousarray(p); q[0] = 0; p",
]
SHARED_OR_NOT = [
    "v = np.take(a, n, 1); w = a[np.array(n)]; a[:] = 7; v, w",
    "v = np.linalg.matrix_power(a[:, :3], n); a[:] = 7; v",
    "v = x.conj(); w = np.diff(x, n - 1); u = np.ix_(i, i)[1]; x[:] = i[:] = 7; v, w, u",
    "p = a.T * 2; q = p.ravel(); x[0] = 0; q, x",
    "p = (a.T * 2).copy(); p.ravel()[1] = 0; p",
    "p = (a.T * 2).ravel(); p[1] = 0; p",
    "p = np.zeros_like(a); p += b.T; p.reshape(-1)[1] = 1; p",
    "p = a.T @ a; p.ravel()[1] = 0; p",
]


@pytest.mark.parametrize("text", IN_ANOTHER_ORDER)
def test_a_write_that_would_show_a_new_arrays_order_is_refused(text):
    with pytest.raises(NotImplementedError, match="a view or a copy"):
        run(*case(text))


@pytest.mark.parametrize("text", SHARED_OR_NOT)
def test_a_write_shows_the_views_and_copies_that_numpy_makes(text):
    with uncompiled():
        check(*case(text), order=0)


def writes_before_ravel(a, b):
    flat = np.zeros(a.size)
    for _ in range(2):
        a[0, 0] += 1
        total, flat = flat.sum(), a.ravel()
    b[0] = 0
    return total + b.ravel()[-1]


def test_only_an_argument_whose_order_would_show_must_be_contiguous():
    kernel, a, b = nbgrad.kernel(writes_before_ravel), numbers(3, 4), numbers(4, 3)
    with uncompiled():
        wanted = writes_before_ravel(a.copy(), b.copy().T)
        assert kernel(a.copy(), b.copy().T).item() == pytest.approx(wanted)
        for call in (kernel, nbgrad.grad(kernel)):
            with pytest.raises(NotImplementedError, match="how `a` lies in memory"):
                call(b.T, a)
