"""Functions of integers that take a loop, in the subset of Python that every backend compiles."""


def power(base: int, exponent: int) -> int:
    if exponent < 0:
        return (base if exponent & 1 else 1) if base == 1 or base == -1 else 0
    result = 1
    while exponent:
        if exponent & 1:
            result *= base
        base *= base
        exponent >>= 1
    return result


def gcd(a: int, b: int) -> int:
    """The greatest common divisor, by Euclid's algorithm."""
    while b != 0:
        a, b = b, 0 if b == -1 else a % b
    return -a if a < 0 else a
