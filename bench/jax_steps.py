"""The steps of `steps.py` as JAX's experts write them: pure, with `scan` and donated state."""

from __future__ import annotations

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from . import steps
from .steps import BATCH, HEADS, LENGTH, RATE, STEPS


def _value_and_grad(loss_of: Any, wanted: tuple[int, ...], *arrays: Any) -> Any:
    function, args = jax.jit(jax.value_and_grad(loss_of, wanted)), [*map(jnp.asarray, arrays)]

    def step() -> list[Any]:
        loss, grads = function(*args)
        return [loss.block_until_ready(), *grads]

    return step


def _training(loss_of: Any, start: list[np.ndarray], *data: Any) -> Any:
    @functools.partial(jax.jit, donate_argnums=0)
    def update(state: Any, *batch: Any) -> Any:
        parameters, means, squares, count = state
        loss, grads = jax.value_and_grad(loss_of)(parameters, *batch)
        count += 1
        means = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, means, grads)
        squares = jax.tree.map(lambda s, g: 0.999 * s + 0.001 * g * g, squares, grads)
        size, unbias = RATE / (1 - 0.9**count), (1 - 0.999**count) ** -0.5
        parameters = jax.tree.map(
            lambda p, m, s: p - size * m / (jnp.sqrt(s) * unbias + 1e-8), parameters, means, squares
        )
        return (parameters, means, squares, count), loss

    zeros = [[jnp.zeros_like(each) for each in start] for _ in range(2)]
    state = [*map(jnp.asarray, start)], *zeros, jnp.float32(0)
    batch = [*map(jnp.asarray, data)]

    def step() -> list[Any]:
        nonlocal state
        state, loss = update(state, *batch)
        return [loss.block_until_ready(), state[0][0]]

    return step


def elementwise(size: int) -> Any:
    def loss_of(x: Any, w: Any, y: Any) -> Any:
        return ((jnp.tanh(x * w) * jax.nn.sigmoid(x) + jnp.exp(-(x**2)) - y) ** 2).mean()

    return _value_and_grad(loss_of, (0, 1), *steps.loss_data(size))


def digits() -> Any:
    def loss_of(parameters: Any, images: Any, labels: Any) -> Any:
        w1, b1, w2, b2 = parameters
        log_p = jax.nn.log_softmax(jax.nn.relu(images @ w1.T + b1) @ w2.T + b2)
        return -jnp.take_along_axis(log_p, labels[:, None], 1).mean()

    images, labels, start = steps.digits_data()
    return _training(loss_of, start, images, labels)


def ode() -> Any:
    def loss_of(rates: Any, observed: Any) -> Any:
        a, b, c, d = rates

        def advance(state: Any, _: None) -> Any:
            state = steps.rk4(*state, a, b, c, d)
            return state, state

        _, path = jax.lax.scan(advance, (jnp.float32(2), jnp.float32(1)), length=STEPS)
        return ((jnp.stack(path, 1) - observed) ** 2).mean()

    return _value_and_grad(loss_of, (0,), *steps.ode_data())


def wave() -> Any:
    def loss_of(speed: Any, pulse: Any, recorded: Any) -> Any:
        stiffness = speed[1:-1] ** 2

        def advance(state: Any, _: None) -> Any:
            now, before = state
            new = jnp.pad(steps.leapfrog(now, before, stiffness), 1)
            return (new, now), new[8::16]

        _, heard = jax.lax.scan(advance, (pulse, pulse), length=STEPS - 2)
        first = jnp.stack([pulse[8::16]] * 2)
        return ((jnp.concatenate([first, heard]) - recorded) ** 2).mean()

    return _value_and_grad(loss_of, (0,), *steps.wave_data())


def pinn() -> Any:
    def loss_of(parameters: Any, x: Any) -> Any:
        w1, b1, w2, b2, w3, b3 = parameters

        def net(x: Any) -> Any:
            return jnp.tanh(jnp.tanh(x @ w1.T + b1) @ w2.T + b2) @ w3.T + b3

        ones = jnp.ones_like(x)  # forward mode, as there is one input
        (u, _), (_, curvature) = jax.jvp(lambda x: jax.jvp(net, (x,), (ones,)), (x,), (ones,))
        source = np.pi**2 * jnp.sin(np.pi * x)
        return ((curvature + source) ** 2).mean() + u[0, 0] ** 2 + u[-1, 0] ** 2

    points, start = steps.pinn_data()
    return _training(loss_of, start, points)


def transformer() -> Any:
    def normalised(x: Any, scale: Any, shift: Any) -> Any:
        return jax.nn.standardize(x, epsilon=1e-5) * scale + shift

    def loss_of(parameters: Any, x: Any, targets: Any) -> Any:
        w1, b1, w2, b2, w3, b3, w4, b4, *norms = parameters
        mixed = (normalised(x, *norms[:2]) @ w1.T + b1).reshape(BATCH, LENGTH, 3, HEADS, -1)
        heads = jax.nn.dot_product_attention(*jnp.unstack(mixed, axis=2), is_causal=True)
        x = x + heads.reshape(x.shape) @ w2.T + b2
        hidden = jax.nn.gelu(normalised(x, *norms[2:]) @ w3.T + b3, approximate=False)
        return ((x + hidden @ w4.T + b4 - targets) ** 2).mean()

    inputs, targets, start = steps.transformer_data()
    return _training(loss_of, start, inputs, targets)


def build(case: str) -> Any:
    """The step of a case."""
    name, *args = steps.CASES[case]
    return globals()[name](*args)
