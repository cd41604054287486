"""Special functions of real scalars, in the subset of Python that every backend compiles.

They use only `math` and each other, never raise, and finish in bounded time. Whole numbers are
found with `%`, since a compiled `math.floor` overflows its integer result.

The CPU runs them in float64. For float32 tensors a GPU narrows every float in them, so no int may
take part in their arithmetic: Numba would widen the result again.
"""

import math

_SQRT_PI = math.sqrt(math.pi)
_SQRT_2 = math.sqrt(2.0)
_NEGLIGIBLE = 1e-17
_BERNOULLI = (  # B2, B4, ..., B20
    1 / 6,
    -1 / 30,
    1 / 42,
    -1 / 30,
    5 / 66,
    -691 / 2730,
    7 / 6,
    -3617 / 510,
    43867 / 798,
    -174611 / 330,
)
_DIGAMMA_SERIES = tuple(each / (2 * k) for k, each in enumerate(_BERNOULLI, 1))[::-1]
_BESSEL_SPLIT = 20.0  # beyond this, the least term of the asymptotic series is negligible
_ERFCX_SPLIT = 25.0  # erfc underflows a little further on
_COARSE = 2.0**-16  # the square of a multiple of this is exact, as far as exp can take it
IN_FLOAT32 = {"_NEGLIGIBLE": 1e-8, "_BESSEL_SPLIT": 10.0, "_ERFCX_SPLIT": 9.0, "_COARSE": 2.0**-8}


def _is_pole(x: float) -> bool:
    """Tell whether x is one of 0, -1, -2, ..., counting -inf as PyTorch does."""
    return x == -math.inf or (x <= 0.0 and -x % 1.0 == 0.0)


def digamma(x: float) -> float:
    """Logarithmic derivative of the gamma function. NaN at negative integers."""
    if x == 0.0:
        return math.copysign(math.inf, -x)
    if _is_pole(x):
        return math.nan
    total = 0.0
    if x < 0.0:
        offset = -x % 1.0  # reduce before multiplying by pi, which would round the fraction away
        total = math.pi / math.tan(math.pi * (offset - 1.0 if offset > 0.5 else offset))
        x = 1.0 - x
    while x < 8.0:
        total -= 1.0 / x
        x += 1.0
    inverse_square = 1.0 / (x * x)
    series = 0.0
    for coefficient in _DIGAMMA_SERIES:
        series = (series + coefficient) * inverse_square
    return total + (math.log(x) - 0.5 / x - series)


def _power(base: float, exponent: float, scale: float) -> float:
    """Return scale * base**exponent for a positive base, with inf where Python would raise."""
    if exponent * math.log(base) > 720.0:
        return scale * math.inf
    root = math.pow(base, 0.5 * exponent)
    return root * scale * root


def _positive_zeta(x: float, q: float, scale: float) -> float:
    """Return scale * zeta for x > 1 and q > 0: the first terms, and the rest by Euler-Maclaurin."""
    # Terms are relative to this, so that none overflows or underflows unless the result does.
    unit = _power(q, 1.0 - x if q > 1.0 else -x, scale)
    first = 1.0 / q if q > 1.0 else 1.0
    total, term, count = 0.0, first, 0.0
    while q + count < x + 12.0:
        total += term
        count += 1.0
        term = first * math.exp(-x * math.log1p(count / q))
        if term * (1.0 + (q + count) / (x - 1.0)) <= _NEGLIGIBLE * total:
            return unit * total

    start = q + count
    factor, corrections, k = 0.5 * x / start, 0.5, 0.0
    for number in _BERNOULLI:
        k += 2.0
        corrections += number * factor
        factor *= (x + k - 1.0) / start * ((x + k) / start) / ((k + 1.0) * (k + 2.0))
    return unit * (total + term * corrections + term * start / (x - 1.0))


def zeta(x: float, q: float) -> float:
    """Hurwitz zeta function: the sum of (q + k)**-x over k >= 0. NaN for q = inf, as PyTorch."""
    if x == 1.0:
        return math.inf
    if x < 1.0:
        return math.nan
    if _is_pole(q):
        return math.inf
    if math.isnan(x) or not math.isfinite(q):
        return math.nan
    if q > 0.0:
        return _positive_zeta(x, q, 1.0)
    if x % 1.0 > 0.0:
        return math.nan
    # The terms with q + k < 0 are a difference of two zetas, so the time does not grow with -q.
    sign = -1.0 if x % 2.0 == 1.0 else 1.0
    offset = -q % 1.0
    all_integers = _positive_zeta(x, 1.0 - offset, 1.0) + _positive_zeta(x, offset, sign)
    return all_integers - _positive_zeta(x, 1.0 - q, sign)


def polygamma(n: float, x: float) -> float:
    """The n-th derivative of `digamma`. As in PyTorch, n! overflows: past 170, in float64."""
    if n == 0.0:
        return digamma(x)
    if not (n > 0.0 and n % 1.0 == 0.0):
        return math.nan
    if n == 1.0 and math.isinf(x):
        return 0.0 if x > 0.0 else math.nan
    factorial = math.gamma(n + 1.0) if n <= 170.0 else math.inf
    scale = factorial if n % 2.0 == 1.0 else -factorial
    if 0.0 < x < math.inf:  # zeta alone may underflow
        return _positive_zeta(n + 1.0, x, scale)
    return scale * zeta(n + 1.0, x)


def _times_gaussian(value: float, rate: float, size: float) -> float:
    """Return value * exp(rate * size**2), without rounding the square."""
    head = size - size % _COARSE
    rest = rate * (size - head) * (size + head)
    return math.exp(rate * head * head) * (math.exp(rest) * value)


def erfcx(x: float) -> float:
    """Scaled complementary error function, exp(x**2) erfc(x)."""
    if x < -26.64:
        return math.inf
    if x < _ERFCX_SPLIT:
        return _times_gaussian(math.erfc(x), 1.0, abs(x))
    ratio = 0.5 / (x * x)
    series = 1.0
    for odd in (15.0, 13.0, 11.0, 9.0, 7.0, 5.0, 3.0, 1.0):
        series = 1.0 - odd * ratio * series
    return series / _SQRT_PI / x


def log_ndtr(x: float) -> float:
    """Logarithm of the standard normal distribution function."""
    if x == -math.inf:
        return x
    if x < -1.0:
        return math.log(0.5 * erfcx(-x / _SQRT_2)) - 0.5 * x * x
    if 3.0 < x < 40.0:  # erfc would magnify the rounding of its argument
        return math.log1p(-_times_gaussian(0.5 * erfcx(x / _SQRT_2), -0.5, x))
    return math.log1p(-0.5 * math.erfc(x / _SQRT_2))


def _central_erfinv(x: float) -> float:
    """Invert erf for |x| <= 1/2: three Taylor terms, then Halley's method."""
    linear = 0.5 * _SQRT_PI * x
    y = linear * (1.0 + linear * linear * (1 / 3 + 7 / 30 * linear * linear))
    for _ in range(2):
        step = (math.erf(y) - x) * (0.5 * _SQRT_PI) * math.exp(y * y)
        y -= step / (1.0 + y * step)
    return math.copysign(y, x)


def _tail_erfcinv(tail: float) -> float:
    """Invert erfc for tail <= 1/2, by Halley's method on its logarithm, which cannot underflow."""
    if tail == 0.0:
        return math.inf
    if not tail > 0.0:
        return math.nan
    # Winitzki's closed form, good to 0.2%.
    log_gap = math.log(tail * (2.0 - tail))
    middle = 2.0 / (math.pi * 0.147) + 0.5 * log_gap
    y = math.sqrt(math.sqrt(middle * middle - log_gap / 0.147) - middle)
    log_tail = math.log(tail)
    for _ in range(2):
        scaled = erfcx(y)
        slope = 2.0 / (_SQRT_PI * scaled)
        step = (math.log(scaled) - y * y - log_tail) / slope
        y += step / (1.0 + step * (0.5 * slope - y))
    return y


def erfinv(x: float) -> float:
    """Inverse of the error function."""
    if abs(x) <= 0.5:
        return _central_erfinv(x)
    return math.copysign(_tail_erfcinv(1.0 - abs(x)), x)


def ndtri(p: float) -> float:
    """Inverse of the standard normal distribution function."""
    if p < 0.25:
        return -_SQRT_2 * _tail_erfcinv(2.0 * p)
    if p <= 0.75:
        return _SQRT_2 * _central_erfinv(2.0 * p - 1.0)
    return _SQRT_2 * _tail_erfcinv(2.0 * (1.0 - p))


def _bessel_series(order: float, size: float) -> float:
    """Return I(size) of order 0 or 1 from its power series, whose terms are all positive."""
    half = 0.5 * size
    total, term, k = 1.0, 1.0, 0.0
    while term > _NEGLIGIBLE * total:
        k += 1.0
        term *= half / k * (half / (k + order))
        total += term
    return total * half if order == 1.0 else total


def _scaled_bessel(order: float, size: float) -> float:
    """Return exp(-size) I(size) of order 0 or 1."""
    if size <= _BESSEL_SPLIT:
        return _bessel_series(order, size) * math.exp(-size)
    total, term, k = 0.0, 1.0, 0.0
    while abs(term) > _NEGLIGIBLE:
        k += 1.0
        term *= ((k - 0.5) * (k - 0.5) - order * order) / (2.0 * k * size)
        total += term
    return (1.0 + total) / (_SQRT_2 * _SQRT_PI * math.sqrt(size))


def _bessel(order: float, size: float) -> float:
    if size <= _BESSEL_SPLIT:
        return _bessel_series(order, size)
    root = math.exp(0.5 * size) if size < 720.0 else math.inf  # exp(size) overflows before I does
    return _scaled_bessel(order, size) * root * root


def i0(x: float) -> float:
    """Modified Bessel function of the first kind, of order 0. NaN at infinity, as PyTorch."""
    return _bessel(0.0, abs(x))


def i1(x: float) -> float:
    """Modified Bessel function of the first kind, of order 1. NaN at infinity, as PyTorch."""
    return math.copysign(_bessel(1.0, abs(x)), x)


def i0e(x: float) -> float:
    """Return exp(-|x|) i0(x)."""
    return _scaled_bessel(0.0, abs(x))


def i1e(x: float) -> float:
    """Return exp(-|x|) i1(x)."""
    return math.copysign(_scaled_bessel(1.0, abs(x)), x)


def log_gamma_slope(a: float, y: float) -> float:
    """The derivative in `a` of the log of a gamma quantile, where that log is `y`.

    Either tail's mass is `exp(a y - x) / gamma(a)` times a series or a continued fraction, which
    is differentiated term by term.
    """
    if not (0.0 < a < math.inf and -math.inf < y < 700.0):
        return math.nan
    x = math.exp(y)
    if a > 1e4:  # both converge slowly here, and this is good to about 1e-9
        gap = x / a - 1.0
        return ((math.log1p(gap) / gap if gap != 0.0 else 1.0) + (2.0 + gap) / (12.0 * x)) / a
    shift = y - digamma(a)
    if x < a + 3.0 + 2.0 * math.sqrt(a):  # further out, the series cancels
        term, harmonic, total, count = 1.0 / a, 1.0 / a, 0.0, a
        while term * a > _NEGLIGIBLE:
            total += term * (harmonic - shift)
            count += 1.0
            inverse = 1.0 / count
            term, harmonic = term * (x * inverse), harmonic + inverse
        return total
    fraction, slope = 0.0, 0.0
    for k in range(int(100.0 + 10.0 * math.sqrt(a)), -1, -1):
        below, below_slope = x + 2.0 * k + 1.0 - a + fraction, slope - 1.0
        fraction = (k * (a - k) if k else 1.0) / below
        slope = (k - fraction * below_slope) / below
    return fraction * shift + slope
