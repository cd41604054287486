"""Find a hidden insulating layer in a rod from what six thermometers record.

The solver is ordinary Numba code that overwrites its arrays. `nbgrad.kernel` differentiates it as
it stands, and `scipy.optimize` fits one conductivity per cell.

    python examples/fit_solver.py [--iterations 150] [--plot fit_solver.png]
"""

import argparse

import numpy as np
from matplotlib.figure import Figure
from numba import njit
from scipy.optimize import minimize

import nbgrad

CELLS, STEPS, DT, NOISE = 60, 200, 0.004, 0.002
SENSORS = np.linspace(0, CELLS - 1, 6).astype(np.int64)
x = np.linspace(0, 1, CELLS - 1)


@njit
def solve_tridiagonal(off, diagonal, u):
    """Overwrite `u` with the solution of a symmetric system, and `diagonal` with its pivots."""
    for i in range(1, len(u)):
        w = off[i - 1] / diagonal[i - 1]
        diagonal[i] -= w * off[i - 1]
        u[i] -= w * u[i - 1]
    u[-1] /= diagonal[-1]
    for i in range(len(u) - 2, -1, -1):
        u[i] = (u[i] - off[i] * u[i + 1]) / diagonal[i]


@njit
def simulate(conductivity, sensors, steps, dt):
    """Implicit steps of a rod that is heated at one end and radiates. Returns the readings."""
    n = len(conductivity) + 1
    u, diagonal, off = np.zeros(n), np.empty(n), -dt * n * n * conductivity
    readings = np.empty((steps, len(sensors)))
    for t in range(steps):
        if t < steps // 4:
            u[0] += 3.0 * dt * n
        for i in range(n):
            diagonal[i] = 1.0 + 2.0 * dt * u[i] ** 3
        diagonal[1:] -= off
        diagonal[:-1] -= off
        solve_tridiagonal(off, diagonal, u)
        for k in range(len(sensors)):
            readings[t, k] = u[sensors[k]]
    return readings


def fit(recorded, iterations):
    differentiable, target = nbgrad.kernel(simulate), nbgrad.tensor(recorded)

    def objective(guess):
        logarithm = nbgrad.tensor(guess, requires_grad=True)
        residual = (differentiable(logarithm.exp(), SENSORS, STEPS, DT) - target) / NOISE
        roughness = ((logarithm[1:] - logarithm[:-1]) ** 2).sum()
        loss = (residual**2).mean() + 0.1 * roughness
        loss.backward()
        return loss.item(), logarithm.grad.numpy()

    start = np.zeros(CELLS - 1)
    result = minimize(
        objective, start, jac=True, method="L-BFGS-B", options={"maxiter": iterations}
    )
    print(f"loss {objective(start)[0]:.1f} -> {result.fun:.2f} in {result.nfev} evaluations")
    return np.exp(result.x)


def plot(recorded, true, found, path):
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    left, right = figure.subplots(1, 2)
    time = DT * np.arange(1, STEPS + 1)
    left.plot(time[::5], recorded[::5], "k.", markersize=3)[0].set_label("recorded")
    left.plot(time, simulate(found, SENSORS, STEPS, DT), "C0", linewidth=1)[0].set_label("fitted")
    left.set(xlabel="time", ylabel="temperature", title="Six thermometers")
    left.legend()
    right.plot(x, true, "k--", label="true")
    right.plot(x, found, label="found")
    right.plot(SENSORS / (CELLS - 1), 0 * SENSORS, "C1^", clip_on=False, label="thermometers")
    right.set(xlabel="position", ylabel="conductivity", title="The hidden layer", ylim=(0, None))
    right.legend(loc="center left")
    figure.savefig(path, dpi=100)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--iterations", type=int, default=150)
    parser.add_argument("--plot", default="fit_solver.png")
    options = parser.parse_args()

    true = 1 - 0.7 * np.exp(-(((x - 0.55) / 0.15) ** 2))
    recorded = simulate(true, SENSORS, STEPS, DT)
    recorded += np.random.default_rng(0).normal(0, NOISE, recorded.shape)
    found = fit(recorded, options.iterations)
    print(f"largest error in the conductivity: {np.abs(found - true).max():.3f}")
    plot(recorded, true, found, options.plot)
    print(f"wrote {options.plot}")


if __name__ == "__main__":
    main()
