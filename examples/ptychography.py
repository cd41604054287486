"""See a nearly transparent specimen without a lens, from the light that it diffracts.

A beam is scanned over the specimen in overlapping steps, and a camera counts photons in the far
field, where their phase is lost. Gradient descent through the Fourier transform recovers both the
specimen's phase and the shape of the beam.

    python examples/ptychography.py [--iterations 300] [--plot ptychography.png]
"""

import argparse

from matplotlib.figure import Figure

import nbgrad as torch

SIZE, WINDOW, STEP = 96, 32, 5
LIT = slice(WINDOW // 2, -WINDOW // 2)  # where the beam's centre goes


def grid(size):
    """Each pixel's place, as a complex number measured from the centre."""
    steps = torch.arange(size) - (size - 1) / 2
    return torch.complex(steps[None, :], steps[:, None])


def make_specimen():
    """A star of twelve spokes that delay the light, and a ring that absorbs some of it."""
    z = grid(SIZE)
    spokes = torch.sigmoid(6 * torch.cos(12 * z.angle())) * torch.sigmoid(28 - z.abs())
    ring = torch.exp(-(((z.abs() - 17) / 2) ** 2))
    return torch.polar(1 - 0.3 * ring, 1.2 * spokes)


def make_beam(radius, defocus, astigmatism=0.0):
    z = grid(WINDOW)
    phase = defocus * z.abs() ** 2 + astigmatism * (z * z).real
    return torch.polar(torch.sigmoid(radius - z.abs()), phase)


def make_scan():
    """The pixels under each position of the beam, jittered so that no periodic error fits."""
    starts = torch.arange(2, SIZE - WINDOW, STEP)
    corners = torch.cartesian_prod(starts, starts) + torch.randint(-2, 3, (len(starts) ** 2, 2))
    rows, columns = (corners[..., None] + torch.arange(WINDOW)).unbind(1)
    return rows[:, :, None], columns[:, None, :]


def far_field(specimen, beam, scan):
    """The amplitude on the camera, for each position."""
    return torch.fft.fft2(beam * specimen[scan], norm="ortho").abs()


def reconstruct(measured, scan, iterations):
    specimen = torch.ones(SIZE, SIZE, dtype=torch.complex64, requires_grad=True)
    beam = make_beam(radius=9, defocus=0.05).requires_grad_()
    optimizer = torch.optim.Adam([{"params": [specimen]}, {"params": [beam], "lr": 0.01}], lr=0.05)
    for iteration in range(iterations):
        optimizer.zero_grad()
        misfit = (far_field(specimen, beam, scan) - measured).square().mean()
        misfit.backward()
        optimizer.step()
        if iteration % 50 == 0:
            print(f"iteration {iteration:3}  misfit {misfit:.2e}")
    return specimen.detach(), beam.detach()


def plot(counts, truth, found, path):
    figure = Figure(figsize=(10, 2.9), layout="constrained")
    phase = {"cmap": "magma", "vmin": -0.1, "vmax": 1.3}
    panels = {
        f"One of {len(counts)} patterns": (torch.fft.fftshift(counts[len(counts) // 2]).sqrt(), {}),
        "True phase": (truth.angle(), phase),
        "Recovered phase": (found.angle(), phase),
        "Recovered amplitude": (found.abs(), {"cmap": "gray", "vmin": 0.6, "vmax": 1.1}),
    }
    for axes, (title, (image, style)) in zip(figure.subplots(1, 4), panels.items(), strict=True):
        axes.imshow(image.numpy(), **style)
        axes.set(title=title, xticks=[], yticks=[])
    figure.savefig(path, dpi=90)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--iterations", type=int, default=300)
    parser.add_argument("--plot", default="ptychography.png")
    options = parser.parse_args()

    torch.manual_seed(0)
    specimen, scan, photons = make_specimen(), make_scan(), 1000  # in a fully lit pixel
    beam = make_beam(radius=10, defocus=0.055, astigmatism=0.005)
    counts = torch.poisson(photons * far_field(specimen, beam, scan) ** 2)
    found, _ = reconstruct((counts / photons).sqrt(), scan, options.iterations)

    # The patterns cannot tell a factor in the specimen from its inverse in the beam.
    truth, found = specimen[LIT, LIT], found[LIT, LIT]
    found = found * torch.linalg.lstsq(found.reshape(-1, 1), truth.reshape(-1, 1)).solution
    error = torch.linalg.norm(found - truth) / torch.linalg.norm(truth)
    print(f"relative error in the specimen: {error:.3f}")
    plot(counts, truth, found, options.plot)
    print(f"wrote {options.plot}")


if __name__ == "__main__":
    main()
