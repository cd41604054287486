"""Whole steps, written once for nbgrad and PyTorch. `jax_steps.py` has them for JAX.

Each function takes the library and a way to compile, and gives a function of no arguments that
runs one step and returns the values to compare. nbgrad compiles the whole step as it stands.
`torch.compile` cannot hold a backward, or unroll 1,000 steps in reasonable time, so it gets the
forward or one time step, and the optimizer is PyTorch's fused one.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

STEPS, DT, CELLS = 1000, 0.01, 256
RATE = 1e-3
WIDTH, HEADS, BATCH, LENGTH = 64, 4, 8, 64


def _normal(seed: int, *shape: int, scale: float = 1.0) -> np.ndarray:
    return np.random.default_rng(seed).normal(0, scale, shape).astype("f4")


def weights(*sizes: tuple[int, int]) -> list[np.ndarray]:
    """A matrix and a bias for each (inputs, outputs)."""
    return [
        array
        for k, (m, n) in enumerate(sizes)
        for array in (_normal(k, n, m, scale=m**-0.5), _normal(k, n, scale=0.1))
    ]


def loss_data(size: int) -> list[np.ndarray]:
    return [_normal(k, size) for k in range(3)]


def digits_data() -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
    from sklearn.datasets import load_digits

    digits = load_digits()
    return (digits.data[:64] / 16).astype("f4"), digits.target[:64], weights((64, 128), (128, 10))


def ode_data() -> tuple[np.ndarray, np.ndarray]:
    return np.array([1.1, 0.4, 0.9, 0.3], "f4"), 2 + _normal(0, STEPS, 2, scale=0.3)


def wave_data() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    x = np.linspace(0, 1, CELLS, dtype="f4")
    pulse = np.exp(-(((x - 0.3) / 0.05) ** 2)) * np.sin(np.pi * x) + 1e-3 * np.sin(np.pi * x)
    return 0.8 + 0.1 * np.sin(6 * x), pulse, _normal(0, STEPS, CELLS // 16, scale=0.1)


def pinn_data() -> tuple[np.ndarray, list[np.ndarray]]:
    return np.linspace(-1, 1, 256, dtype="f4")[:, None], weights((1, 32), (32, 32), (32, 1))


def transformer_data() -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
    sizes = (WIDTH, 3 * WIDTH), (WIDTH, WIDTH), (WIDTH, 4 * WIDTH), (4 * WIDTH, WIDTH)
    norms = [np.full(WIDTH, value, "f4") for value in (1, 0, 1, 0)]
    return (
        _normal(8, BATCH, LENGTH, WIDTH),
        _normal(9, BATCH, LENGTH, WIDTH),
        weights(*sizes) + norms,
    )


def _same(function: Any) -> Any:
    return function


def _compilers(lib: Any, compiled: bool) -> tuple[Any, Any]:
    """What to apply to the whole step, and what to its inner part."""
    compiler = lib.compile if compiled else _same
    return (compiler, _same) if lib.__name__ == "nbgrad" else (_same, compiler)


def _leaves(lib: Any, arrays: Any) -> list[Any]:
    return [lib.tensor(each, requires_grad=True) for each in arrays]


def _training(lib: Any, compiled: bool, loss_of: Any, parameters: list[Any], *data: Any) -> Any:
    whole, part = _compilers(lib, compiled)
    optimizer, loss_of = lib.optim.Adam(parameters, RATE, fused=True), part(loss_of)

    @whole
    def step(*batch: Any) -> list[Any]:
        optimizer.zero_grad()
        loss = loss_of(*batch)
        loss.backward()
        optimizer.step()
        return [loss, parameters[0]]

    return functools.partial(step, *map(lib.tensor, data))


def elementwise(lib: Any, compiled: bool, size: int) -> Any:
    """A loss of ten ops, and its gradients for two of its three arrays."""
    whole, part = _compilers(lib, compiled)
    x, w, y = loss_data(size)

    @part
    def loss_of(x: Any, w: Any, y: Any) -> Any:
        return (((x * w).tanh() * x.sigmoid() + (-x.square()).exp() - y) ** 2).mean()

    @whole
    def step(x: Any, w: Any, y: Any) -> list[Any]:
        loss = loss_of(x, w, y)
        return [loss, *lib.autograd.grad(loss, [x, w])]

    return functools.partial(step, *_leaves(lib, [x, w]), lib.tensor(y))


def digits(lib: Any, compiled: bool) -> Any:
    """One Adam step of a 64-128-10 perceptron on 64 digits."""
    nn, (images, labels, start) = lib.nn, digits_data()
    model = nn.Sequential(nn.Linear(64, 128), nn.ReLU(inplace=True), nn.Linear(128, 10))
    model.load_state_dict(dict(zip(model.state_dict(), map(lib.tensor, start), strict=True)))

    def loss_of(images: Any, labels: Any) -> Any:
        return nn.functional.cross_entropy(model(images), labels)

    return _training(lib, compiled, loss_of, list(model.parameters()), images, labels)


def rk4(x: Any, y: Any, a: Any, b: Any, c: Any, d: Any) -> tuple[Any, Any]:
    """One step of the Lotka-Volterra equations."""

    def slope(x: Any, y: Any) -> tuple[Any, Any]:
        return x * (a - b * y), y * (d * x - c)

    p1, q1 = slope(x, y)
    p2, q2 = slope(x + DT / 2 * p1, y + DT / 2 * q1)
    p3, q3 = slope(x + DT / 2 * p2, y + DT / 2 * q2)
    p4, q4 = slope(x + DT * p3, y + DT * q3)
    return x + DT / 6 * (p1 + 2 * p2 + 2 * p3 + p4), y + DT / 6 * (q1 + 2 * q2 + 2 * q3 + q4)


def ode(lib: Any, compiled: bool) -> Any:
    """The misfit of 1,000 steps of RK4, and its gradient for four rates."""
    whole, part = _compilers(lib, compiled)
    (rates, observed), advance = ode_data(), part(rk4)

    @whole
    def step(rates: Any, observed: Any) -> list[Any]:
        a, b, c, d = rates
        x, y, xs, ys = lib.tensor(2.0), lib.tensor(1.0), [], []
        for _ in range(STEPS):
            x, y = advance(x, y, a, b, c, d)
            xs.append(x)
            ys.append(y)
        loss = ((lib.stack([lib.stack(xs), lib.stack(ys)], 1) - observed) ** 2).mean()
        return [loss, *lib.autograd.grad(loss, rates)]

    return functools.partial(step, *_leaves(lib, [rates]), lib.tensor(observed))


def leapfrog(now: Any, before: Any, stiffness: Any) -> Any:
    """The inner cells of a string, one step on."""
    return 2 * now[1:-1] - before[1:-1] + stiffness * (now[2:] - 2 * now[1:-1] + now[:-2])


def wave(lib: Any, compiled: bool) -> Any:
    """The misfit of a wave on 256 cells over 1,000 steps, and its gradient for the speeds."""
    whole, part = _compilers(lib, compiled)
    speed, pulse, recorded = wave_data()
    padded = part(lambda *args: lib.nn.functional.pad(leapfrog(*args), (1, 1)))

    def with_writes(pulse: Any, stiffness: Any) -> Any:
        u = lib.zeros(STEPS, CELLS)
        u[:2] = pulse
        for t in range(1, STEPS - 1):
            u[t + 1, 1:-1] = leapfrog(u[t], u[t - 1], stiffness)
        return u

    def without_writes(pulse: Any, stiffness: Any) -> Any:  # compiled PyTorch refuses the writes
        rows = [pulse, pulse]
        for _ in range(1, STEPS - 1):
            rows.append(padded(rows[-1], rows[-2], stiffness))
        return lib.stack(rows)

    simulate = with_writes if lib.__name__ == "nbgrad" else without_writes

    @whole
    def step(speed: Any, pulse: Any, recorded: Any) -> list[Any]:
        loss = ((simulate(pulse, speed[1:-1] ** 2)[:, 8::16] - recorded) ** 2).mean()
        return [loss, *lib.autograd.grad(loss, speed)]

    return functools.partial(step, *_leaves(lib, [speed]), lib.tensor(pulse), lib.tensor(recorded))


def pinn(lib: Any, compiled: bool) -> Any:
    """One Adam step of a 1-32-32-1 network on the residual of u'' = -pi^2 sin(pi x)."""
    points, start = pinn_data()
    parameters, linear = _leaves(lib, start), lib.nn.functional.linear

    def net(x: Any) -> Any:
        w1, b1, w2, b2, w3, b3 = parameters
        return linear(linear(linear(x, w1, b1).tanh(), w2, b2).tanh(), w3, b3)

    def slope_of(function: Any) -> Any:
        return lib.func.grad(lambda x: function(x).sum())

    def loss_of(x: Any) -> Any:
        if lib.__name__ == "torch" and compiled:  # it cannot differentiate `autograd.grad` again
            u, curvature = net(x), slope_of(slope_of(net))(x)
        else:
            x = x.detach().requires_grad_()
            u = net(x)
            (slope,) = lib.autograd.grad(u.sum(), x, create_graph=True)
            (curvature,) = lib.autograd.grad(slope.sum(), x, create_graph=True)
        source = np.pi**2 * (np.pi * x.detach()).sin()
        return ((curvature + source) ** 2).mean() + u[0, 0] ** 2 + u[-1, 0] ** 2

    return _training(lib, compiled, loss_of, parameters, points)


def transformer(lib: Any, compiled: bool) -> Any:
    """One Adam step of a causal block with 4 heads, on 8 sequences of 64 by 64."""
    inputs, targets, start = transformer_data()
    parameters, f = _leaves(lib, start), lib.nn.functional

    def loss_of(x: Any, targets: Any) -> Any:
        w1, b1, w2, b2, w3, b3, w4, b4, *norms = parameters
        mixed = f.linear(f.layer_norm(x, (WIDTH,), *norms[:2]), w1, b1)
        q, k, v = mixed.view(BATCH, LENGTH, 3, HEADS, -1).permute(2, 0, 3, 1, 4)
        heads = f.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + f.linear(heads.transpose(1, 2).reshape(x.shape), w2, b2)
        hidden = f.gelu(f.linear(f.layer_norm(x, (WIDTH,), *norms[2:]), w3, b3))
        return ((x + f.linear(hidden, w4, b4) - targets) ** 2).mean()

    return _training(lib, compiled, loss_of, parameters, inputs, targets)


# By each case's name: its function here and in `jax_steps.py`, and further arguments.
CASES: dict[str, tuple[Any, ...]] = {
    "Ten-op loss, 1k elements": ("elementwise", 1000),
    "Ten-op loss, 1M elements": ("elementwise", 1_000_000),
    "Digits step with Adam": ("digits",),
    "RK4 fit, 1,000 steps": ("ode",),
    "Wave inversion, 1,000 steps": ("wave",),
    "PINN step": ("pinn",),
    "Transformer step": ("transformer",),
}


def build(case: str, lib: Any, compiled: bool) -> Any:
    """The step of a case."""
    name, *args = CASES[case]
    return globals()[name](lib, compiled, *args)
