"""Check many random programs against the oracle. Program n has the seed SEED + n."""

import argparse
import sys
from collections import Counter

from .check import Mismatch, shrink
from .generate import check_seed


def main():
    parser = argparse.ArgumentParser("python -m tests.programs", description=__doc__)
    parser.add_argument("--count", type=int, default=1000, help="how many programs")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--show", type=int, default=3, help="how many failures to print")
    options = parser.parse_args()
    counts = Counter(programs=options.count, failures=0)
    for seed in range(options.seed, options.seed + options.count):
        try:
            found = check_seed(seed).counts
        except Mismatch as mismatch:
            counts["failures"] += 1
            if counts["failures"] <= options.show:
                print(f"seed {seed}, {shrink(mismatch)}\n", flush=True)
        else:
            counts.update(found)
            raised = found["right errors in backward"] or found["right errors at the write"]
            counts["programs with a right InplaceError"] += bool(raised)
    for name, count in sorted(counts.items()):
        print(f"{count:10,}  {name}")
    return bool(counts["failures"])


if __name__ == "__main__":
    sys.exit(main())
