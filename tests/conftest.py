"""Settings shared by all tests. NBGRAD_TEST_ALL=1 asks for the long, exhaustive run."""

import os

import pytest
from hypothesis import HealthCheck, settings

import nbgrad

# An example may have to compile a kernel, so no limit on time can hold.
settings.register_profile(
    "quick",
    max_examples=20,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.register_profile("all", settings.get_profile("quick"), max_examples=300)
settings.load_profile("all" if os.environ.get("NBGRAD_TEST_ALL") == "1" else "quick")


@pytest.fixture(autouse=True)
def restore_global_state():
    """Keep a test that fails halfway from changing the ones after it."""
    dtype, grad_enabled = nbgrad.get_default_dtype(), nbgrad.is_grad_enabled()
    yield
    if nbgrad.get_default_dtype() is not dtype:
        nbgrad.set_default_dtype(dtype)
    nbgrad.set_grad_enabled(grad_enabled)
