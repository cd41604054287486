"""What leaves a `vmap` by another way than its results: tensors, exceptions and threads."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest

import nbgrad
from nbgrad import vmap
from nbgrad._backend.tracing import thread_checks, tracers
from nbgrad._core.interpreter import collector_paused
from nbgrad._engine.batching import escapes
from nbgrad.autograd import grad
from nbgrad.testing import assert_close
from tests.support.batches import SIZE, check_like_loop, drawn


@pytest.mark.parametrize(
    "use",
    [
        lambda y, x: y + 1,
        lambda y, x: y[0],
        lambda y, x: y.tolist(),
        lambda y, x: y.data,
        lambda y, x: y.detach().numpy(),
        lambda y, x: y.untyped_storage().tolist(),
        lambda y, x: pickle.dumps(y),
        lambda y, x: y.backward(nbgrad.ones(3, dtype=y.dtype)),
        lambda y, x: grad(x.sum(), y, allow_unused=True),
        lambda y, x: vmap(lambda row: row * y)(x),
    ],
)
def test_a_tensor_that_has_escaped_raises(use):
    x, w, kept = drawn(SIZE, 3), drawn(3, grad=True), []
    result = vmap(lambda row: kept.append((row * w).sin()) or kept[0] * 2)(x)
    with pytest.raises(RuntimeError, match="escaped from vmap"):
        use(kept[0], result)
    assert_close(grad(result.sum(), w)[0], (2 * x * (x * w).cos()).sum(0))


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_an_exception_leaves_things_as_the_first_turn_of_a_loop_would(error):
    x, kept = drawn(SIZE, 2, 1000), []

    def function(row):
        kept.append(row.sin())
        raise error

    with pytest.raises(error):
        vmap(vmap(function))(x)
    assert not tracers and not thread_checks
    assert kept[0].equal(x[0, 0].sin())


def test_backward_works_again_after_an_interruption():
    x, errors = drawn(SIZE, 3, grad=True), [KeyboardInterrupt]

    def hook(g):
        if errors:
            raise errors.pop()

    def function(row):
        (y := row.sin()).register_hook(hook)
        return y.exp()

    y = vmap(function)(x).sum()
    with pytest.raises(KeyboardInterrupt):
        y.backward()
    assert_close(grad(y, x)[0], x.cos() * x.sin().exp())


@pytest.mark.parametrize("bad", [0, 3])
@pytest.mark.parametrize("risky", [nbgrad.linalg.cholesky, lambda a: a[(a[0] < 0).long() * 9]])
def test_an_error_that_the_function_catches_is_that_of_some_examples(risky, bad):
    def function(a):
        try:
            return risky(a)
        except (RuntimeError, IndexError):
            return a * 0

    x = nbgrad.eye(2) * 9 + drawn(SIZE, 2, 2).abs()
    x[bad] *= -1
    check_like_loop(function, x.requires_grad_(), turns=True)


def test_chunks_must_agree_in_shape_and_are_promoted():
    x = nbgrad.tensor([[1.0, 2.0], [1.0, 2.0], [0.0, 2.5], [0.0, 2.5]])
    with pytest.raises(RuntimeError, match="same shapes"):
        vmap(lambda row: row[row > 0], chunk_size=2)(x)
    assert vmap(lambda row: row.long() if row[0] else row, chunk_size=2)(x).equal(x)


@pytest.mark.parametrize("use", [nbgrad.sin, nbgrad.Tensor.tolist, nbgrad.Tensor.numpy])
def test_another_thread_cannot_use_a_batched_tensor(use):
    with ThreadPoolExecutor(1) as pool, pytest.raises(RuntimeError, match="another thread"):
        vmap(lambda row: pool.submit(use, row).result())(drawn(SIZE, 3))


def test_threads_have_their_own_batches():
    def work(seed):
        x, w = drawn(SIZE, 3, seed=seed), drawn(3, seed=seed, grad=True)
        (found,) = grad(vmap(lambda row: (row * w).sin())(x).sum(), w)
        assert_close(found, (x * (x * w).cos()).sum(0))

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, range(60)))
        other = vmap(lambda row: row + pool.submit(nbgrad.sin, drawn(3)).result())(drawn(SIZE, 3))
    assert_close(other, drawn(SIZE, 3) + drawn(3).sin())


def test_the_search_does_not_go_through_the_whole_heap(monkeypatch):
    searched, search = [], escapes.instances_in
    monkeypatch.setattr(escapes, "instances_in", lambda *x: searched.append(x[0]) or search(*x))
    x, w = drawn(SIZE, 2, 1), drawn(50, 4, grad=True)
    with collector_paused():  # so that all new objects stay young
        for _ in range(2):
            sum([w] * 1000)  # a long graph, whose later nodes would be hidden from the search
            grad(vmap(vmap(lambda x: w[(x * 5).abs().long()]))(x).sin().sum(), w)
    assert set(searched) == {0}
