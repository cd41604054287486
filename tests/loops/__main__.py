"""Check many random programs, and print each failure cut down to the lines that it needs."""

import argparse
import collections
import contextlib
import dataclasses
import itertools
import random
import sys

from .checks import MODES, check, expectation, load, random_call
from .schedules import at_random
from .uncompiled import uncompiled


def failure(call, modes, expected):
    """The error of a call's check, or None."""
    try:
        if expected:
            check(call, modes, expected)
    except Exception as error:
        return error
    return None


def shorter(source):
    """The source without one statement, in each way."""
    lines = source.splitlines(keepends=True)
    indents = [len(line) - len(line.lstrip()) for line in lines] + [0]
    for start in range(len(lines) - 1, 2, -1):
        end = next(n for n in range(start + 1, len(indents)) if indents[n] <= indents[start])
        # Without its counter, a `while` would not end.
        if not lines[start].lstrip().startswith(("count", "if count", "break", "@")):
            start -= lines[start - 1].startswith("@")
            yield "".join(lines[:start] + lines[end:])


def shrunk(call, modes, error):
    """A shortest call that fails alike, and its error."""
    for source in shorter(call.source):
        try:
            smaller = dataclasses.replace(call, function=load(source), source=source)
            found = failure(smaller, modes, expectation(smaller))
        except Exception:  # it is no longer a valid program
            continue
        if type(found) is type(error) and str(found)[:20] == str(error)[:20]:
            return shrunk(smaller, modes, found)
    return call, error


def main():
    parser = argparse.ArgumentParser(prog="python -m loops", description=__doc__)
    parser.add_argument("count", type=int)
    parser.add_argument("--seed", type=int, default=0, help="of the first program")
    parser.add_argument("--size", type=int, default=10, help="about how many statements")
    parser.add_argument("--hessians", type=int, default=3, help="check one in this many")
    parser.add_argument("--shrink", type=int, default=3, help="how many failures to cut down")
    parser.add_argument("--compiled", type=int, default=0, help="compile the first so many")
    options = parser.parse_args()
    tally = collections.Counter(programs=0, failed=0)
    for seed in itertools.count(options.seed):
        if tally["programs"] == options.count:
            break
        call = random_call(random.Random(seed), options.size)
        if not (expected := expectation(call)):
            tally["passed over, at a kink or too large"] += 1
            continue
        modes = MODES[:-1] if seed % options.hessians else MODES
        tally["programs"] += 1
        tally["with Hessian-vector products"] += modes == MODES
        compiled = tally["programs"] <= options.compiled
        tally["compiled"] += compiled
        lanes = at_random(seed, 3) if seed % 4 else contextlib.nullcontext()
        with lanes, contextlib.nullcontext() if compiled else uncompiled():
            if error := failure(call, modes, expected):
                tally["failed"] += 1
                print(f"seed {seed}: {error!r:.200}", flush=True)
                if tally["failed"] <= options.shrink:
                    print(*shrunk(call, modes, error), sep="\n", flush=True)
        if tally["programs"] % 100 == 0 or tally["programs"] == options.count:
            print(", ".join(f"{name}: {count}" for name, count in tally.items()), flush=True)
    sys.exit(bool(tally["failed"]))


if __name__ == "__main__":
    main()
