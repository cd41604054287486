"""Functions that are given as one line of text, for tables of many small cases."""

import linecache
import math
import re

import numba
import numpy as np

from tests.support.loops.features import numbers

VALUES = {
    "x": numbers(5),
    "y": numbers(5, seed=1),
    "a": numbers(3, 4),
    "b": numbers(4, 3),
    "t": numbers(2, 3, 4),
    "z": numbers(5, seed=2) + 1j * numbers(5, seed=3),
    "f": numbers(5).astype(np.float32),
    "s": np.array(1.3),
    "e": np.zeros((0, 3)),
    "i": np.array([2, 0, -1, 2]),
    "j": np.array([[0, 1], [2, 1]], np.int32),
    "m": np.array([True, False, True, True, False]),
    "n": 1,
}


def case(text, compiled=False, **names):
    """A function of the `VALUES` that some statements name, and those values.

    The statements are separated by `;`, and it returns the last.
    """
    *lines, last = text.split("; ")
    used = [name for name in VALUES if re.search(rf"(?<![\w.'\"]){name}(?![\w'\"])", text)]
    body = "".join(f"    {each}\n" for each in [*lines, f"return {last}"])
    source = f"def function({', '.join(used)}):\n{body}"
    filename = f"<case {text} {compiled}>"
    linecache.cache[filename] = len(source), None, source.splitlines(True), filename
    scope = {"np": np, "math": math, "__name__": __name__, **names}
    exec(compile(source, filename, "exec"), scope)
    function = numba.njit(scope["function"]) if compiled else scope["function"]
    return function, *(np.copy(VALUES[x]) if x != "n" else VALUES[x] for x in used)
