"""`saved_tensors_hooks`, and what the checker makes of what they keep."""

import gc
import weakref

import numpy as np
import pytest

import nbgrad
from nbgrad.autograd import forward_ad, graph
from nbgrad.autograd.graph import inplace_mode, saved_tensors_hooks
from tests.support.calls import Call, sampled, with_gradients
from tests.support.functions import Square


def same(value):
    return value


def by_key():
    table = []
    return lambda t: table.append(t.detach()) or len(table) - 1, lambda k: table[k].clone()


# Each of these leaves what is packed on the tensor's own memory.
ALIASING = {
    "itself": lambda: (same, same),
    "detached": lambda: (lambda t: t.detach(), same),
    "copied late": lambda: (same, lambda t: t.clone()),
    "data": lambda: (lambda t: {"t": t.data}, lambda d: d["t"] + 0),
    "closure": lambda: (lambda t: lambda: t[:] * 1, lambda f: f()),
    "table": by_key,
    "on cpu": lambda: (graph.save_on_cpu().pack_hook, graph.save_on_cpu().unpack_hook),
}
COPYING = {
    "clone": (lambda t: t.clone(), same),
    "list": (lambda t: t.tolist(), nbgrad.tensor),
    "numpy": (lambda t: t.detach().numpy().copy(), nbgrad.from_numpy),
}


SQUARES = [lambda y: y * y, lambda y: y @ y, Square.apply]


def overwritten_after(square, hooks):
    x = nbgrad.tensor([1.0, 2.0], requires_grad=True)
    y = x + 1
    with saved_tensors_hooks(*hooks):
        loss = square(y).sum()
    y[1] = 100
    loss.backward()
    return x.grad.tolist()


@pytest.mark.parametrize("square", SQUARES)
@pytest.mark.parametrize("kind", ALIASING)
def test_a_write_to_memory_that_pack_kept_is_caught_or_preserved(square, kind):
    with pytest.raises(RuntimeError, match=r"y\[1\] = 100"):
        overwritten_after(square, ALIASING[kind]())
    with inplace_mode("preserve"):
        assert overwritten_after(square, ALIASING[kind]()) == [4, 6]


@pytest.mark.parametrize("square", SQUARES)
@pytest.mark.parametrize("kind", COPYING)
@pytest.mark.parametrize("mode", ["raise", "at_write"])
def test_a_write_is_harmless_if_pack_copied(square, kind, mode):
    with inplace_mode(mode):
        assert overwritten_after(square, COPYING[kind]) == [4, 6]


def test_a_numpy_view_keeps_the_values_that_forward_used():
    hooks = lambda t: t.detach().numpy(), nbgrad.tensor
    with inplace_mode("preserve"):
        assert overwritten_after(SQUARES[0], hooks) == [4, 6]


def test_a_tensor_that_unpack_finds_elsewhere_is_checked():
    x, w = nbgrad.ones(2, requires_grad=True), nbgrad.ones(2)
    with saved_tensors_hooks(lambda t: None, lambda _: w):
        y = (x * w).sum()
    y.backward(retain_graph=True)
    w.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        y.backward()


def test_a_buffer_that_pack_fills_twice_is_caught():
    x, buffer = nbgrad.ones(2, requires_grad=True), nbgrad.zeros(2)
    with saved_tensors_hooks(buffer.copy_, same):
        y = x.sin().sin().sum()
    with pytest.raises(RuntimeError, match="modified"):
        y.backward()


def test_new_data_does_not_reach_a_packed_tensor():
    x = nbgrad.zeros(1, requires_grad=True)
    with saved_tensors_hooks(lambda t: [t], lambda held: held[0]):
        y = x.sin()
    x.data = nbgrad.ones(1)
    y.backward()
    assert x.grad.item() == 1


def test_the_memory_is_let_go_and_so_is_what_was_packed():
    x, packed = nbgrad.ones(2, requires_grad=True), []

    def pack(t):
        packed.append(weakref.ref(copy := t.clone()))
        return copy

    with saved_tensors_hooks(pack, same):
        y = x + 1
        loss, memory = y.sin().sum(), weakref.ref(y._storage)
    del y
    gc.collect()
    assert memory() is None and packed[0]() is not None
    loss.backward()
    assert packed[0]() is None


def test_backward_uses_what_unpack_gives_as_in_pytorch():
    def run(lib):
        seen, x = [], lib.tensor([0.3, 1.7], dtype=lib.float64, requires_grad=True)
        hooks = lib.autograd.graph.saved_tensors_hooks

        def pack(t):
            seen.append((t is x, lib.is_grad_enabled()))
            return t.round()

        with hooks(pytest.fail, pytest.fail), hooks(pack, same):
            y = x.sin().exp().sigmoid_().sum()
        (first,) = lib.autograd.grad(y, x, create_graph=True)
        return seen, [*first.tolist(), *lib.autograd.grad(first.sum(), x)[0].tolist()]

    ours, theirs = run(nbgrad), run(pytest.importorskip("torch"))
    assert ours[0] == theirs[0] and ours[1] == pytest.approx(theirs[1])


@pytest.mark.parametrize(("name", "source"), sampled(200, "F.linear"))
def test_any_call_has_the_same_gradients_through_hooks(name, source):
    call = Call(source)
    nbgrad.manual_seed(0)
    expected = with_gradients(call.function, *call.arguments())
    nbgrad.manual_seed(0)
    with saved_tensors_hooks(lambda t: t.flatten().clone().view(t.shape), same):
        found = with_gradients(call.function, *call.arguments())
    nbgrad.testing.assert_close(found, expected, rtol=1e-3, atol=1e-4, equal_nan=True)


@pytest.mark.parametrize(
    ("unpack", "error"),
    [
        (lambda t: 1, TypeError),
        (lambda t: t[:1], RuntimeError),
        (nbgrad.Tensor.int, RuntimeError),
    ],
)
def test_what_unpack_gives_must_fit(unpack, error):
    with saved_tensors_hooks(same, unpack):
        y = nbgrad.ones(2, requires_grad=True).sin().sum()
    with pytest.raises(error, match="unpack_hook"):
        y.backward()


def test_a_write_keeps_its_history_if_pack_raises():
    x = nbgrad.ones(1, requires_grad=True)
    y = x + 0
    with pytest.raises(ZeroDivisionError), saved_tensors_hooks(lambda t: 1 / 0, same):
        y.exp_()
    y.backward()
    assert x.grad.item() == pytest.approx(np.e)


def test_they_can_be_forbidden():
    with graph.disable_saved_tensors_hooks("not here"):
        with pytest.raises(RuntimeError, match="not here"), graph.save_on_cpu():
            pass
    with graph.save_on_cpu(), pytest.raises(RuntimeError, match="not here"):
        with graph.disable_saved_tensors_hooks("not here"):
            pass


def test_jit_and_scan_call_them_and_say_that_they_are_eager():
    step, x = nbgrad.jit(lambda x: (x * x).sum()), nbgrad.ones(2, requires_grad=True)
    for _ in range(3):
        step(x)
    with saved_tensors_hooks(lambda t: t * 0, same):
        with pytest.warns(UserWarning, match="saved_tensors_hooks"):
            losses = [step(x) for _ in range(3)]
        with pytest.warns(UserWarning, match="saved_tensors_hooks"):
            losses.append(nbgrad.scan(lambda c, t: (c + t * t, None), 0.0, x)[0])
    sum(losses).backward()
    assert x.grad.tolist() == [0, 0]


@pytest.mark.parametrize(
    "square",
    [
        nbgrad.vmap(lambda t: t * t),
        nbgrad.vmap(lambda t: t * t if t.item() else t),
        lambda y: nbgrad.utils.checkpoint.checkpoint(lambda t: (t + 0) * (t + 0), y),
    ],
)
def test_what_keeps_its_own_saves_has_the_right_gradient(square):
    x = nbgrad.tensor([2.0, 3.0], requires_grad=True)
    with saved_tensors_hooks(*COPYING["clone"]):
        y = square(x).sum()
    y.backward()
    assert x.grad.tolist() == [4, 6] and "Sum" in str(graph.draw(y).svg)


def test_a_packed_value_keeps_its_tangent():
    x = nbgrad.ones(1, requires_grad=True)
    with forward_ad.dual_level(), saved_tensors_hooks(*COPYING["clone"]):
        dual = forward_ad.make_dual(x, nbgrad.ones(1))
        (grad,) = nbgrad.autograd.grad(dual.sin(), dual)
        assert forward_ad.unpack_dual(grad).tangent.item() == pytest.approx(-np.sin(1))
