"""Find a hidden slow zone in a string from what eight receivers record.

The wave equation is stepped with plain slice writes into one array, as it would be in NumPy, and
the wave speed is fitted through all of them.

    python examples/wave_inversion.py [--iterations 100] [--plot wave_inversion.png]
"""

import argparse

from matplotlib.figure import Figure

import nbgrad as torch

CELLS, STEPS, COURANT = 80, 120, 0.8
RECEIVERS = slice(5, None, 10)
x = torch.linspace(0, 1, CELLS, dtype=torch.float64)


def bump(centre, width):
    return torch.exp(-(((x - centre) / width) ** 2))


def simulate(speed):
    """The displacement of each cell at each step, after a pluck near the left end."""
    stiffness = (COURANT * speed[1:-1]) ** 2
    u = torch.zeros(STEPS, CELLS, dtype=torch.float64)
    u[:2, 1:-1] = bump(0.15, 0.04)[1:-1]
    for t in range(1, STEPS - 1):
        curvature = u[t, 2:] - 2 * u[t, 1:-1] + u[t, :-2]
        u[t + 1, 1:-1] = 2 * u[t, 1:-1] - u[t - 1, 1:-1] + stiffness * curvature
        u[t + 1] -= 0.002 * u[t] ** 3  # backward needs u[t], which later writes leave alone
    return u


def invert(recorded, iterations):
    speed = torch.ones(CELLS, dtype=torch.float64, requires_grad=True)
    optimizer = torch.optim.Adam([speed], lr=0.01)
    for iteration in range(iterations):
        optimizer.zero_grad()
        misfit = ((simulate(speed)[:, RECEIVERS] - recorded) ** 2).mean()
        roughness = ((speed[1:] - speed[:-1]) ** 2).mean()
        (misfit + 0.1 * roughness).backward()
        optimizer.step()
        with torch.no_grad():
            speed.clamp_(0.5, 1.1)  # faster than this, the scheme is unstable
        if iteration % 20 == 0:
            print(f"iteration {iteration:3}  misfit {misfit:.2e}")
    return speed.detach()


def plot(true_speed, found, path):
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    left, right = figure.subplots(1, 2)
    field = simulate(found).numpy()
    left.imshow(field, cmap="RdBu", vmin=-0.6, vmax=0.6, aspect="auto", extent=(0, 1, STEPS, 0))
    left.set(xlabel="position", ylabel="step", title="Wave in the fitted string")
    right.plot(x.numpy(), true_speed.numpy(), "k--", label="true")
    right.plot(x.numpy(), found.numpy(), label="found")
    right.set(xlabel="position", ylabel="wave speed", title="From eight receivers")
    right.legend()
    figure.savefig(path, dpi=100)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--iterations", type=int, default=100)
    parser.add_argument("--plot", default="wave_inversion.png")
    options = parser.parse_args()

    true_speed = 1 - 0.25 * bump(0.6, 0.08)
    found = invert(simulate(true_speed)[:, RECEIVERS], options.iterations)
    print(f"largest error in the speed: {(found - true_speed).abs().max():.3f}")
    plot(true_speed, found, options.plot)
    print(f"wrote {options.plot}")


if __name__ == "__main__":
    main()
