"""Settings shared by all tests. sampling.py chooses the cases that they run.

`--device cuda` runs the same tests on the GPU, or in the simulator: see on_device.py.
"""

import functools
import gc

import pytest
from hypothesis import HealthCheck, settings

import nbgrad
from nbgrad._check import audit
from nbgrad._core.interpreter import with_room
from nbgrad._core.state import BLOCK_SWITCHES, local
from nbgrad._ops.overriding.entry_points import intercept
from tests.support import on_device
from tests.support.sampling import EXHAUSTIVE, HOW_TO_REPEAT

# An example may have to compile a kernel, so no limit on time can hold.
settings.register_profile(
    "quick",
    max_examples=20,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.register_profile("all", settings.get_profile("quick"), max_examples=100)
settings.load_profile("all" if EXHAUSTIVE else "quick")


def pytest_addoption(parser):
    parser.addoption("--device", default="cpu", choices=["cpu", "cuda"], help="of all new tensors")
    parser.addoption("--share", default="0/1", help="with --device cuda, K/N runs every Nth test")


def pytest_configure(config):
    if config.getoption("--device") == "cuda":
        config.pluginmanager.register(on_device)


def pytest_report_header():
    return f"sample: {HOW_TO_REPEAT}"


def pytest_terminal_summary(terminalreporter, exitstatus):
    if exitstatus == pytest.ExitCode.TESTS_FAILED:
        terminalreporter.write_line(f"To run the same sample again, set {HOW_TO_REPEAT}")


def pytest_collection_finish(session):
    """Spare the tests two of CPython's costs, which take a third of a cold run."""
    for item in session.items:
        item.runtest = functools.partial(with_room, item.runtest)
    gc.freeze()
    gc.set_threshold(5000)


def modes():
    switches = {name: getattr(local.state, name) for name in ("anomaly", *BLOCK_SWITCHES)}
    return switches | {"audit": audit.running}


@pytest.fixture(autouse=True)
def restore_global_state():
    """Keep a test that fails halfway from changing the ones after it."""
    dtype, grad_enabled = nbgrad.get_default_dtype(), nbgrad.is_grad_enabled()
    before = modes()
    intercept(False)  # which a subclass of Tensor in another test has switched on
    yield
    if nbgrad.get_default_dtype() is not dtype:
        nbgrad.set_default_dtype(dtype)
    nbgrad.set_grad_enabled(grad_enabled)
    left = {k: v for k, v in modes().items() if v != before[k]}
    assert not left, "the test left modes switched, and they would change the tests after it"
