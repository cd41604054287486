"""The pytest plugin behind `--device cuda`, which runs the CPU's tests with CUDA tensors.

It makes cuda the default device. Tests look at results with `numpy()`, so here that gives a
read-only copy; a test that shares memory with NumPy has no meaning on a GPU, and is skipped.
"""

import os
import re

import pytest
from hypothesis import settings

import nbgrad

SIMULATED = os.environ.get("NUMBA_ENABLE_CUDASIM") == "1"
FILES = """pointwise_table pointwise_calls reductions products indexing joining views losses layers
    optim random constructors engine checker_errors function gradcheck module""".split()

# Tests that cannot hold on a GPU, by the start of their names.
CPU_ONLY = {}
# Tests whose tensors are too large for the simulator.
TOO_LARGE = []


def _needs_shared_memory(*args, **options):
    pytest.skip("shares memory with NumPy")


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
    nbgrad.from_numpy = nbgrad.borrow = _needs_shared_memory


def _named(item, names):
    return re.sub(r".*test_(\w+)\.py::test_([^\[]*).*", r"\1.\2", item.nodeid, flags=re.S) in names


def pytest_collection_modifyitems(config, items):
    part, parts = map(int, config.getoption("--share").split("/"))
    items[:] = items[part::parts]
    for item in items:
        if _named(item, CPU_ONLY):
            item.add_marker(pytest.mark.skip("only for the CPU"))
        elif SIMULATED and _named(item, TOO_LARGE):
            item.add_marker(pytest.mark.skip("too large for the simulator"))
        elif SIMULATED and hasattr(item.obj, "hypothesis"):
            own = item.obj._hypothesis_internal_use_settings
            item.obj._hypothesis_internal_use_settings = settings(own, max_examples=2)
