"""Work in which the overhead per op is most of the time."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.datasets import load_digits

from .harness import Case, Job, Section, Target, in_both, measure


def chain(lib: Any) -> Job:
    """100 ops on 16 elements, and their backward: products, sums and tanh, all of tensors."""
    rng = np.random.default_rng(0)
    x, w, b = (lib.tensor(a, requires_grad=True) for a in rng.uniform(0.5, 1, (3, 16)).astype("f4"))

    def reset() -> None:
        x.grad = w.grad = b.grad = None

    def step() -> list[Any]:
        y = x
        for _ in range(25):
            y = (y * w + b).tanh() * x
        y.sum().backward()
        return [y, x.grad, w.grad, b.grad]

    return Job(step, reset)


def digits_step(lib: Any) -> Job:
    """One Adam step of a 64-128-10 perceptron on a batch of 64 digits."""
    nn, digits, rng = lib.nn, load_digits(), np.random.default_rng(0)
    images = lib.tensor(digits.data[:1792].reshape(-1, 64, 64) / 16, dtype=lib.float32)
    labels = lib.tensor(digits.target[:1792].reshape(-1, 64))
    model = nn.Sequential(nn.Linear(64, 128), nn.ReLU(inplace=True), nn.Linear(128, 10))
    start = {k: lib.tensor(rng.normal(0, 0.1, v.shape)) for k, v in model.state_dict().items()}
    model.load_state_dict(start)
    optimizer = lib.optim.Adam(model.parameters(), lr=1e-3)
    parameters, steps = list(model.parameters()), [0]

    def step() -> list[Any]:
        batch = steps[0] = (steps[0] + 1) % len(labels)
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(images[batch]), labels[batch])
        loss.backward()
        optimizer.step()
        return [loss, *parameters]

    return Job(step)


def run() -> Section:
    """The chain and the training step."""
    ops = measure(Case("Chain of 100 ops, 16 elements", in_both(chain), 1e-4))
    training = measure(Case("Digits training step", in_both(digits_step), 1e-3))
    targets = [Target(ops.name, ops.ratio(), 1.5), Target(training.name, training.ratio(), 1.3)]
    return Section([ops, training], targets)
