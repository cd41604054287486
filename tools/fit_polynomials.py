"""Fit the polynomials of the CPU maths functions, and rewrite their `coefficients.py`.

Run `python tools/fit_polynomials.py`. Each fit is a weighted minimax one, by Remez exchange.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from pathlib import Path

import mpmath as mp
from mpmath import mpf

mp.mp.dps = 150  # the weights of one fit span up to 100 decades

OUTPUT = Path(__file__).parent.parent / "nbgrad/_backend/cpu/maths/coefficients.py"
PRECISION = {32: 24, 64: 53}
GRID_POINTS = 600

# Where a function changes formula or saturates. They bound the fits, so they are written out too.
TANH_SPLIT = 0.75
ERF_SPLIT = 1.0
ERF_LIMIT = {32: 4.0, 64: 6.0}
ERFC_CENTRE = 3.0
ERFC_LIMIT = {32: 10.5, 64: 27.5}
NORMAL_LIMIT = {32: 5.5, 64: 8.5}
BOUNDS = {
    "TANH_SPLIT": TANH_SPLIT,
    "ERF_SPLIT": ERF_SPLIT,
    "ERF_LIMIT": ERF_LIMIT,
    "ERFC_CENTRE": ERFC_CENTRE,
    "ERFC_LIMIT": ERFC_LIMIT,
    "NORMAL_LIMIT": NORMAL_LIMIT,
}

Function = Callable[[mpf], mpf]


@dataclass(frozen=True)
class Fit:
    """A polynomial P to find. `weight` turns an error in P into the error that matters."""

    name: str
    formula: str
    target: Function
    weight: Function
    interval: tuple[float, float]
    terms: int


def errors_of(
    coefficients: Sequence[mpf], grid: list[mpf], targets: list[mpf], weights: list[mpf]
) -> list[mpf]:
    return [
        weight * (mp.polyval(coefficients[::-1], x) - target)
        for x, target, weight in zip(grid, targets, weights, strict=True)
    ]


def alternating_peaks(errors: list[mpf], level: mpf, count: int) -> list[int]:
    """Return the indices of `count` errors of alternating sign that reach `level`."""
    large = [i for i, error in enumerate(errors) if abs(error) > (1 - 1e-12) * abs(level)]
    runs = groupby(large, key=lambda i: errors[i] > 0)
    peaks = [max(run, key=lambda i: abs(errors[i])) for _, run in runs]
    while len(peaks) > count:
        # Signs still alternate after dropping an end or two neighbours. Drop the least.
        choices = [{peaks[0]}, {peaks[-1]}]
        if len(peaks) > count + 1:
            choices += map(set, pairwise(peaks))
        least = min(choices, key=lambda choice: max(abs(errors[i]) for i in choice))
        peaks = [i for i in peaks if i not in least]
    return peaks


def remez(grid: list[mpf], targets: list[mpf], weights: list[mpf], terms: int) -> list[mpf]:
    reference = [round(k * (len(grid) - 1) / terms) for k in range(terms + 1)]
    for _ in range(60):
        rows = [
            [grid[i] ** power for power in range(terms)] + [(-1) ** k / weights[i]]
            for k, i in enumerate(reference)
        ]
        *coefficients, level = mp.lu_solve(rows, [targets[i] for i in reference])
        errors = errors_of(coefficients, grid, targets, weights)
        if max(map(abs, errors)) < 1.05 * abs(level):
            return coefficients
        reference = alternating_peaks(errors, level, terms + 1)
    raise ArithmeticError("The Remez exchange did not converge.")


def solve(fit: Fit, precision: int) -> tuple[list[float], float]:
    """Return coefficients of `precision` bits, and their largest weighted error."""
    low, high = map(mpf, fit.interval)
    angles = [mp.pi * (k + 0.5) / GRID_POINTS for k in range(GRID_POINTS)]
    grid = [low + (high - low) * (1 - mp.cos(angle)) / 2 for angle in angles]
    targets = [fit.target(x) for x in grid]
    weights = [abs(fit.weight(x)) for x in grid]

    # Round one coefficient at a time and refit the rest, which absorb most of its rounding error.
    rounded = []
    for terms in range(fit.terms, 0, -1):
        lowest = remez(grid, targets, weights, terms)[0]
        with mp.workprec(precision):
            rounded.append(float(+lowest))
        targets = [(target - rounded[-1]) / x for target, x in zip(targets, grid, strict=True)]
        weights = [weight * abs(x) for weight, x in zip(weights, grid, strict=True)]
    return rounded, float(max(map(abs, errors_of([0], grid, targets, weights))))


def of_square(function: Function) -> Function:
    return lambda square: function(mp.sqrt(square))


def scaled_erfc_excess(q: mpf) -> mpf:
    x = ERFC_CENTRE * (1 + q) / (1 - q)
    return (1 + 2 * x) * mp.exp(x * x) * mp.erfc(x) - 1


HALF_LN2 = 0.3467
LOG_SQUARE = 0.02944  # the largest s**2, for s = f / (2 + f) and 1 + f within sqrt(2) of 1


def fits_for(width: int) -> Iterator[Fit]:
    def by_width(single: int, double: int) -> int:
        return single if width == 32 else double

    for name, terms, weight in [
        ("EXP", by_width(5, 10), lambda r: r * r / mp.exp(r)),
        ("EXPM1", by_width(6, 11), lambda r: r * r / mp.expm1(r)),
    ]:
        yield Fit(
            name,
            "exp(r) = 1 + r + r**2 P(r)",
            lambda r: (mp.expm1(r) - r) / r**2,
            weight,
            (-HALF_LN2, HALF_LN2),
            terms,
        )
    for name, terms in [("EXP2", by_width(6, 11)), ("ROUGH_EXP2", by_width(5, 11))]:
        yield Fit(
            name,
            "2**r = 1 + r P(r)",
            lambda r: (2**r - 1) / r,
            lambda r: r / 2**r,
            (-0.5, 0.5),
            terms,
        )
    yield Fit(
        "TANH",
        "tanh(x) = x + x**3 P(x**2)",
        of_square(lambda x: (mp.tanh(x) - x) / x**3),
        of_square(lambda x: x**3 / mp.tanh(x)),
        (0, TANH_SPLIT**2),
        by_width(5, 13),
    )
    yield Fit(
        "TANH_EXP",
        "exp(2r) = 1 + r P(r)",
        lambda r: mp.expm1(2 * r) / r,
        lambda r: r / mp.exp(2 * r),
        (-HALF_LN2 / 2, HALF_LN2 / 2),
        by_width(5, 11),
    )
    yield Fit(
        "LOG",
        "2 atanh(s) = 2s + s**3 P(s**2)",
        of_square(lambda s: 2 * (mp.atanh(s) - s) / s**3),
        lambda square: square / 2,
        (0, LOG_SQUARE),
        by_width(3, 7),
    )
    # Past pi / 4, because the quadrant of a large argument comes from a rounded 2 / pi.
    trig_interval = (0, (0.83 if width == 32 else 0.786) ** 2)
    yield Fit(
        "SIN",
        "sin(r) = r + r**3 P(r**2)",
        of_square(lambda r: (mp.sin(r) - r) / r**3),
        of_square(lambda r: r**3 / mp.sin(r)),
        trig_interval,
        by_width(3, 6),
    )
    yield Fit(
        "COS",
        "cos(r) = 1 + r**2 P(r**2)",
        of_square(lambda r: (mp.cos(r) - 1) / r**2),
        of_square(lambda r: r**2 / mp.cos(r)),
        trig_interval,
        by_width(4, 7),
    )
    yield Fit(
        "ERF",
        "erf(x) = x + x P(x**2)",
        of_square(lambda x: mp.erf(x) / x - 1),
        of_square(lambda x: x / mp.erf(x)),
        (0, ERF_SPLIT**2),
        by_width(7, 12),
    )
    yield Fit(
        "LOG2_ERFC",
        "erfc(ERF_SPLIT + x) = 2**P(x)",
        lambda x: mp.log(mp.erfc(ERF_SPLIT + x), 2),
        lambda x: mp.erfc(ERF_SPLIT + x) * mp.ln2,
        (0, ERF_LIMIT[width] - ERF_SPLIT),
        by_width(7, 18),
    )
    yield Fit(
        "SCALED_ERFC",
        "(1 + 2x) exp(x**2) erfc(x) = 1 + P((x - ERFC_CENTRE) / (x + ERFC_CENTRE))",
        scaled_erfc_excess,
        lambda q: 1 / (1 + scaled_erfc_excess(q)),
        (-1, (ERFC_LIMIT[width] - ERFC_CENTRE) / (ERFC_LIMIT[width] + ERFC_CENTRE)),
        by_width(11, 24),
    )
    yield Fit(
        "LOG2_NORMAL_TAIL",
        "normal_cdf(-x) = 2**(x P(x) - 1)",
        lambda x: (mp.log(mp.ncdf(-x), 2) + 1) / x,
        lambda x: x * mp.ncdf(-x) * mp.ln2,
        (0, NORMAL_LIMIT[width]),
        by_width(7, 22),
    )


# `pow` evaluates these in float64, whatever the width of its arguments.
POW_FITS = [
    Fit(
        "POW32_LOG2",
        "2 atanh(s) / ln 2 = s P(s**2)",
        of_square(lambda s: 2 * mp.atanh(s) / (s * mp.ln2)),
        lambda square: mp.ln2 / 2,
        (0, LOG_SQUARE),
        5,
    ),
    Fit(
        "POW64_LOG",
        "2 atanh(s) = 2s + 2 s**3 / 3 + s**5 P(s**2)",
        of_square(lambda s: 2 * (mp.atanh(s) - s - s**3 / 3) / s**5),
        lambda square: square**2 / 2,
        (0, LOG_SQUARE),
        8,
    ),
]


def table_lines(fit: Fit, precision: int, opening: str, indent: str) -> Iterator[str]:
    coefficients, error = solve(fit, precision)
    print(f"{fit.name:18}{precision} bits {fit.terms:3} terms  error {error:.1e}", flush=True)
    yield f"{indent}{opening}(  # error {error:.1e}"
    yield from (f"{indent}    {coefficient!r}," for coefficient in coefficients)


def module_lines() -> Iterator[str]:
    yield '"""Written by tools/fit_polynomials.py. Coefficients run from the constant term up."""'
    yield from ["", "from fractions import Fraction", ""]
    for name, constant in {"LN2": mp.ln2, "LN10": mp.ln10, "PI": mp.pi}.items():
        yield f'{name} = Fraction("{mp.nstr(+constant, 60)}")'
    yield ""
    yield from (f"{name} = {bound}" for name, bound in BOUNDS.items())
    for single, double in zip(fits_for(32), fits_for(64), strict=True):
        yield from ["", f"# {single.formula}", f"{single.name} = {{"]
        for width, fit in [(32, single), (64, double)]:
            yield from table_lines(fit, PRECISION[width], f"{width}: ", "    ")
            yield "    ),"
        yield "}"
    for fit in POW_FITS:
        yield from ["", f"# {fit.formula}"]
        yield from table_lines(fit, PRECISION[64], f"{fit.name} = ", "")
        yield ")"


if __name__ == "__main__":
    OUTPUT.write_text("\n".join(module_lines()) + "\n")
