"""What surrounds a model in training: loading batches, scoring distributions, and optimizers."""

from __future__ import annotations

from typing import Any

import numpy as np

from .harness import Case, Job, Section, in_both, measure


def _normal(lib: Any, *shape: int) -> Any:
    return lib.tensor(np.random.default_rng(shape).normal(size=shape), dtype=lib.float32)


def epoch(lib: Any) -> Job:
    """One pass over 2,048 rows of 64 numbers and their labels, 32 at a time."""
    data = lib.utils.data
    loader = data.DataLoader(data.TensorDataset(_normal(lib, 2048, 64), lib.arange(2048)), 32)
    return Job(lambda: list(loader)[-1])


def evidence_bound(lib: Any) -> Job:
    """A Gaussian likelihood and a divergence from the prior, with their gradients."""
    mean, log_scale = _normal(lib, 2, 128, 64).unbind()
    leaves = [mean.clone().requires_grad_(), (0.1 * log_scale).requires_grad_()]
    normal = lib.distributions.Normal

    def step() -> list[Any]:
        law = normal(leaves[0], leaves[1].exp())
        loss = lib.distributions.kl_divergence(law, normal(0.0, 1.0)) - law.log_prob(log_scale)
        return list(lib.autograd.grad(loss.sum(), leaves))

    return Job(step)


def rmsprop(lib: Any) -> Job:
    """One step of RMSprop with momentum, on a million numbers."""
    param = _normal(lib, 1000, 1000).requires_grad_()
    param.grad = param.detach().clone()
    optimizer = lib.optim.RMSprop([param], momentum=0.9)

    def step() -> list[Any]:
        optimizer.step()
        return [param]

    return Job(step)


def run() -> Section:
    """The loader, the distributions and the optimizer."""
    jobs = {
        "DataLoader, 64 batches of rows": epoch,
        "Normal log_prob and KL, 128 x 64": evidence_bound,
        "RMSprop step, a million elements": rmsprop,
    }
    return Section([measure(Case(name, in_both(job), 1e-3)) for name, job in jobs.items()], [])
