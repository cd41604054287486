"""Five array loops, written as a Numba user would, and inputs for them."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import njit


@njit
def heat(start, diffusivity, steps):
    """The energy left in a plate after `steps` explicit steps."""
    u, v = start.copy(), start.copy()
    n, m = u.shape
    for _ in range(steps):
        for i in range(1, n - 1):
            for j in range(1, m - 1):
                around = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]
                v[i, j] = u[i, j] + diffusivity[i, j] * (around - 4.0 * u[i, j])
        u, v = v, u
    return np.sum(u * u)


@njit
def lennard_jones(x, cutoff):
    """The potential energy of the pairs of atoms that lie within the cutoff."""
    energy = 0.0
    for i in range(len(x)):
        for j in range(i + 1, len(x)):
            dx, dy, dz = x[i, 0] - x[j, 0], x[i, 1] - x[j, 1], x[i, 2] - x[j, 2]
            r2 = dx * dx + dy * dy + dz * dz
            if r2 < cutoff * cutoff:
                s6 = 1.0 / (r2 * r2 * r2)
                energy += 4.0 * (s6 * s6 - s6)
    return energy


@njit
def tridiagonal(lower, diagonal, upper, right):
    """The squared norm of the solution, by the Thomas algorithm in place on two copies."""
    b, x = diagonal.copy(), right.copy()
    n = len(x)
    for i in range(1, n):
        w = lower[i] / b[i - 1]
        b[i] -= w * upper[i - 1]
        x[i] -= w * x[i - 1]
    x[n - 1] /= b[n - 1]
    for i in range(n - 2, -1, -1):
        x[i] = (x[i] - upper[i] * x[i + 1]) / b[i]
    return np.sum(x * x)


@njit
def soft_minimum(a, b, c, gamma):
    """A smooth minimum of three numbers."""
    low = min(a, b, c)
    total = math.exp((low - a) / gamma) + math.exp((low - b) / gamma) + math.exp((low - c) / gamma)
    return low - gamma * math.log(total)


@njit
def soft_dtw(x, y, gamma):
    """The soft dynamic-time-warping distance between two series."""
    n, m = len(x), len(y)
    table = np.full((n + 1, m + 1), 1e10)
    table[0, 0] = 0.0
    for i in range(1, n + 1):
        for j in range(1, m + 1):
            best = soft_minimum(table[i - 1, j - 1], table[i - 1, j], table[i, j - 1], gamma)
            table[i, j] = (x[i - 1] - y[j - 1]) ** 2 + best
    return table[n, m]


@njit
def mixture(log_weights, means, log_scales, points):
    """The log-likelihood of a mixture of Gaussians with diagonal covariances."""
    components, dimensions = means.shape
    precisions = np.exp(-log_scales)
    offsets = np.empty(components)
    for k in range(components):
        offsets[k] = log_weights[k] - log_scales[k].sum() - 0.5 * dimensions * math.log(2 * math.pi)
    terms = np.empty(components)
    likelihood = 0.0
    for i in range(len(points)):
        top = -math.inf
        for k in range(components):
            distance = 0.0
            for d in range(dimensions):
                z = (points[i, d] - means[k, d]) * precisions[k, d]
                distance += z * z
            terms[k] = offsets[k] - 0.5 * distance
            top = max(top, terms[k])
        total = 0.0
        for k in range(components):
            total += math.exp(terms[k] - top)
        likelihood += top + math.log(total)
    return likelihood


class Program(NamedTuple):
    """A function, its arguments, and how many of the first ones get a gradient."""

    name: str
    function: Callable[..., float]
    arguments: tuple[Any, ...]
    differentiated: int


def programs() -> list[Program]:
    """The five, with seeded inputs."""
    rng = np.random.default_rng(0)
    plate = rng.uniform(0, 1, (96, 96)), rng.uniform(0.1, 0.24, (96, 96)), 200
    atoms = 1.1 * np.indices((10, 10, 10)).reshape(3, -1).T + rng.normal(0, 0.03, (1000, 3))
    lower, upper, right = rng.uniform(-1, 1, (3, 100_000))
    system = lower, rng.uniform(3, 4, 100_000), upper, right
    series = *rng.normal(0, 0.2, (2, 256)).cumsum(1), 0.5
    gaussians = np.full(16, -math.log(16)), rng.normal(0, 1, (16, 8)), rng.normal(0, 0.2, (16, 8))
    return [
        Program("Heat stencil, 96 x 96, 200 steps", heat, plate, 2),
        Program("Lennard-Jones, 1,000 atoms", lennard_jones, (atoms.copy(), 2.5), 1),
        Program("Tridiagonal solve, 100,000 rows", tridiagonal, system, 4),
        Program("Soft DTW, 256 x 256", soft_dtw, series, 2),
        Program(
            "Mixture, 5,000 x 8, 16 parts", mixture, (*gaussians, rng.normal(size=(5000, 8))), 3
        ),
    ]
