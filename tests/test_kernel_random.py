"""Random loop programs under `@nbgrad.kernel`, against plain Python and dual numbers.

`PYTHONPATH=tests python -m loops 5000 --compiled 100` runs many more.
"""

import random
from unittest import mock

import pytest
from hypothesis import assume, given, settings
from loops.checks import MODES, calls, check, expectation, random_call
from loops.schedules import in_lanes
from loops.uncompiled import uncompiled

from nbgrad._loops import reverse

SCALE = settings().max_examples // 20


@settings(max_examples=40 * SCALE)
@given(calls(size=10))
def test_generated_source_in_every_mode(call):
    expected = expectation(call)
    assume(expected)
    with uncompiled():
        check(call, MODES, expected)
        with in_lanes():
            check(call, ["gradient"], expected)


@settings(max_examples=4 * SCALE)
@given(calls(size=4))
def test_compiled_gradient(call):
    expected = expectation(call)
    assume(expected)
    check(call, ["gradient"], expected)


def test_the_oracle_notices_when_overwritten_values_are_not_restored():
    with uncompiled(), mock.patch.object(reverse._Reversal, "_is_undone", return_value=False):
        with pytest.raises(AssertionError, match="gradient in gradient mode"):
            for seed in range(20):
                check(random_call(random.Random(seed)), ["gradient"])
