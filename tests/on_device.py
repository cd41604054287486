"""The pytest plugin behind `--device cuda`, which runs the CPU's tests with CUDA tensors.

It makes cuda the default device. Tests look at results with `numpy()`, so here that gives a
read-only copy, and `from_numpy` copies too. A test that needs shared memory is skipped.
"""

import os
import random
from collections import defaultdict

import numpy as np
import pytest
from hypothesis import settings

import nbgrad

EXHAUSTIVE = os.environ.get("NBGRAD_TEST_ALL") == "1"
SIMULATED = os.environ.get("NUMBA_ENABLE_CUDASIM") == "1"

# For each file, how many cases of each test are run, unless all are asked for. The simulator is
# slow, and a GPU compiles each kernel anew.
CASES_PER_TEST = {
    "pointwise_table": 25,
    "pointwise_calls": 25,
    "checker_errors": 25,
    "function": 25,
    "engine": 6,
    "indexing": 8,
    "views": 8,
    "joining": 6,
    "reductions": 6,
    "products": 4,
    "losses": 3,
    "layers": 3,
    "optim": 3,
    "random": 3,
    "constructors": 6,
    "random_programs": 3,
}
NEVER_SAMPLED = ("test_values", "test_in_place_values")  # so that every op runs

# Parts of the names of tests that cannot hold on a GPU.
CPU_ONLY = [
    "test_unseen_writes_neither_raise_nor_corrupt[numba",
    "reduce='multiply'",
]

# The simulator takes 0.3 ms over a launch and 10 us over an element, so it skips larger tests.
MOST_BYTES, MOST_ALLOCATIONS = 8192, 4000
_allocations = [0]


def _within_budget(take):
    def limited(size):
        _allocations[0] += 1
        if size > MOST_BYTES or _allocations[0] > MOST_ALLOCATIONS:
            pytest.skip("too large for the simulator")
        return take(size)

    return limited


def pytest_configure(config):
    if not nbgrad.cuda.is_available():
        raise pytest.UsageError("--device cuda needs a GPU, or NUMBA_ENABLE_CUDASIM=1")
    nbgrad.set_default_device("cuda")
    to_array = nbgrad.Tensor.__array__

    def host_copy(tensor, dtype=None, **options):
        values = to_array(tensor.detach().cpu(), dtype, copy=True)
        values.flags.writeable = False
        return values

    nbgrad.Tensor.numpy = nbgrad.Tensor.__array__ = host_copy
    nbgrad.from_numpy = lambda array: nbgrad.tensor(np.asarray(array))
    nbgrad.borrow = lambda *args, **options: pytest.skip("shares memory with NumPy")
    if SIMULATED:
        from nbgrad._backend.cuda.memory import pool

        pool.take = _within_budget(pool.take)


def _topic(path):
    return path.stem.removeprefix("test_")


def pytest_ignore_collect(collection_path):
    return (
        collection_path.suffix == ".py" and _topic(collection_path) not in CASES_PER_TEST
    ) or None


def pytest_collection_modifyitems(config, items):
    tests, chosen = defaultdict(list), set()
    for item in items:
        if not any(part in item.nodeid for part in CPU_ONLY):
            tests[_topic(item.path), item.originalname].append(item)
    for (topic, name), cases in tests.items():
        count = len(cases) if EXHAUSTIVE or name in NEVER_SAMPLED else CASES_PER_TEST.get(topic, 3)
        chosen.update(random.Random(name).sample(cases, min(count, len(cases))))
        if SIMULATED and hasattr(test := cases[0].obj, "hypothesis"):
            own = test._hypothesis_internal_use_settings
            test._hypothesis_internal_use_settings = settings(own, max_examples=2)
    part, parts = map(int, config.getoption("--share").split("/"))
    items[:] = [item for item in items if item in chosen][part::parts]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    _allocations[0] = 0
    try:
        return (yield)
    except ValueError as error:
        if str(error) in ("assignment destination is read-only", "output array is read-only"):
            pytest.skip("writes through NumPy")
        raise
